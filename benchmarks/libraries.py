"""The optional libraries, imported once."""

import importlib
import os
from functools import cache
from typing import Any

import numpy as np

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
os.environ.setdefault("JAX_ENABLE_X64", "1")
os.environ.setdefault("NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS", "0")


@cache
def installed(name: str) -> Any:
    """Return the module, or None."""
    if name == "numba.cuda":
        # numba-cuda 0.30 still looks this name up, and NumPy 2.5 has dropped it.
        vars(np).setdefault("row_stack", np.vstack)
    try:
        return importlib.import_module(name)
    except ImportError:
        return None
