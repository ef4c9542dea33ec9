"""Numba's device, mapped and managed arrays."""

from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.cudadrv.devicearray import DeviceNDArrayBase

from gpureduce._arrays.adapter import Adapter, Made, Shape
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._base.dtypes import numpy_dtype


def _allocation_of(array: DeviceNDArrayBase) -> Any:
    """NumPy makes the views and copies of mapped and managed arrays, and leaves out their GPU side.

    Return the array that has it, or None for a copy, which is plain host memory.
    """
    while array is not None and not hasattr(array, "gpu_data"):
        array = getattr(array, "base", None)
    return array


def export(array: DeviceNDArrayBase, _name: str, _stream: int) -> object:
    allocation = _allocation_of(array)
    if allocation is None:
        return np.asarray(array)
    interface = allocation.__cuda_array_interface__
    if allocation is not array:
        start = interface["data"][0] + array.ctypes.data - allocation.ctypes.data
        data = (start, not array.flags.writeable)
        interface |= {"data": data, "shape": array.shape, "typestr": array.dtype.str}
    # The interface calls a broadcast array contiguous.
    interface["strides"] = array.strides
    if interface["typestr"] == "<V2" and array.dtype.name == "bfloat16":
        interface["typestr"] = "bfloat16"
    return interface


def empty(like: DeviceNDArrayBase, shape: Shape, code: int, ordinal: int, stream: int) -> Made:
    like = _allocation_of(like)
    if not shape or like is None:
        return None
    # Wrapping our memory is several times quicker than Numba's own allocation.
    memory = DeviceArray._empty(shape, code, ordinal, stream)
    memory._memory.lent = True
    interface = memory._interface(memory.dtype.str) | {"stream": None}
    result = cuda.from_cuda_array_interface(interface, owner=memory, sync=False)
    result.dtype = numpy_dtype(code)
    result.stream = like.stream
    return result, memory._pointer


ARRAY_TYPES = DeviceNDArrayBase
ADAPTER = Adapter(export, empty)
