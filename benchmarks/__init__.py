"""The speed board. Run it with `python -m benchmarks`."""
