"""CuPy, through its attributes: both of its exchange protocols are slower."""

import cupy
from cupy.cuda import get_current_stream

from gpureduce._arrays.adapter import STRIDED, Adapter, Made, Shape
from gpureduce._base.dtypes import numpy_dtype, type_code

_codes: dict[object, int] = {}


def export(array: cupy.ndarray, name: str, _stream: int) -> object:
    dtype, memory = array.dtype, array.data
    code = _codes.get(dtype)
    if code is None:
        if not dtype.isnative:
            return array.__cuda_array_interface__
        code = _codes[dtype] = type_code(dtype, name)
    ordinal = memory.device_id
    stream = get_current_stream(ordinal).ptr
    return STRIDED, memory.ptr, array.shape, array.strides, code, ordinal, stream


def empty(like: cupy.ndarray, shape: Shape, code: int, _ordinal: int, _stream: int) -> Made:
    if _SEVERAL_GPUS:
        with like.device:
            result = cupy.ndarray(shape, numpy_dtype(code))
    else:
        result = cupy.ndarray(shape, numpy_dtype(code))
    return result, result.data.ptr


_SEVERAL_GPUS = cupy.cuda.runtime.getDeviceCount() > 1

ARRAY_TYPES = cupy.ndarray
ADAPTER = Adapter(export, empty, stream_ordered=True)
