"""gpureduce as a primitive of JAX."""
