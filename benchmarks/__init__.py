"""The speed board. Run it with `python -m benchmarks`."""

import os

# The rows where NumPy calls BLAS compare one thread with one. It reads this when it is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
