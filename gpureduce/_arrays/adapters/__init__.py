"""One adapter for each array library. gpureduce._arrays.adapter says what an adapter is."""
