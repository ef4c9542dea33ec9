"""Numba's device, mapped and managed arrays."""

from typing import Any

from numba import cuda
from numba.cuda.cudadrv.devicearray import DeviceNDArrayBase

from gpureduce._device_array import DeviceArray
from gpureduce._dtypes import numpy_dtype
from gpureduce._libraries import Library, Made, Shape


def export(array: Any, _name: str, _stream: int) -> object:
    interface = array.__cuda_array_interface__
    # The interface calls a broadcast array contiguous.
    interface["strides"] = array.strides
    if interface["typestr"] == "<V2" and array.dtype.name == "bfloat16":
        interface["typestr"] = "bfloat16"
    return interface


def empty(like: Any, shape: Shape, code: int, ordinal: int, stream: int) -> Made:
    if not shape:
        return None
    # Wrapping our memory is several times quicker than Numba's own allocation.
    memory = DeviceArray._empty(shape, code, ordinal, stream)
    memory._memory.stream_owner = like.stream
    interface = memory._interface(memory.dtype.str) | {"stream": None}
    result = cuda.from_cuda_array_interface(interface, owner=memory, sync=False)
    result.dtype = numpy_dtype(code)
    result.stream = like.stream
    return result, memory._pointer


ARRAY_TYPES = DeviceNDArrayBase
LIBRARY = Library(export, empty)
