"""Times gpureduce beside other libraries. Run it with `python -m benchmarks`."""

import os

# The libraries read these settings when they are imported.
os.environ.setdefault(
    "OPENBLAS_NUM_THREADS", "1"
)  # jobs that call BLAS compare one thread with one
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS", "0")
os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")  # or its workers start while we time
