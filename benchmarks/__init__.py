"""Times gpureduce beside other libraries. Run it with `python -m benchmarks`."""
