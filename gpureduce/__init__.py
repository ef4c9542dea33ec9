"""Reductions with the exact answer, rounded once: the same bits on every device."""

from gpureduce import _core, _hooks
from gpureduce._core import CudaError
from gpureduce._device_array import DeviceArray, to_device
from gpureduce._reductions import count_leq, mean, mean_vector, sum, sum_columns
from gpureduce._runtime import devices, explain, get_num_threads, set_num_threads

__version__ = "0.1.0"

__all__ = [
    "CudaError",
    "DeviceArray",
    "__version__",
    "count_leq",
    "devices",
    "explain",
    "get_num_threads",
    "mean",
    "mean_vector",
    "set_num_threads",
    "sum",
    "sum_columns",
    "to_device",
]

_core.set_hooks(_hooks)
