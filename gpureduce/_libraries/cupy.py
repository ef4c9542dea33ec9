"""CuPy, through its CUDA Array Interface: its DLPack export is slower."""

from typing import Any

import cupy

from gpureduce._dtypes import numpy_dtype
from gpureduce._libraries import Library, Made, Shape


def export(array: Any, _name: str, _stream: int) -> object:
    interface = array.__cuda_array_interface__
    if interface["typestr"] == "<V2" and array.dtype.name == "bfloat16":
        interface["typestr"] = "bfloat16"
    if not array.size:
        interface["ordinal"] = array.device.id
    # The interface names the current stream of the current GPU, which may not be the array's.
    if _SEVERAL_GPUS or "stream" not in interface:
        interface["stream"] = cupy.cuda.get_current_stream(array.device.id).ptr
    return interface


def empty(like: Any, shape: Shape, code: int, _ordinal: int, _stream: int) -> Made:
    if _SEVERAL_GPUS:
        with like.device:
            result = cupy.ndarray(shape, numpy_dtype(code))
    else:
        result = cupy.ndarray(shape, numpy_dtype(code))
    return result, result.data.ptr


_SEVERAL_GPUS = cupy.cuda.runtime.getDeviceCount() > 1

ARRAY_TYPES = cupy.ndarray
LIBRARY = Library(export, empty, stream_ordered=True)
