"""The device arrays of Numba's CUDA simulator, which are in host memory."""

import numpy as np
from numba import cuda
from numba.cuda.simulator.cudadrv.devicearray import FakeCUDAArray

from gpureduce._arrays.adapter import Adapter, Made, Shape
from gpureduce._base.dtypes import numpy_dtype


def export(array: FakeCUDAArray, _name: str, _stream: int) -> object:
    return np.asarray(array).view(array.dtype)  # records arrive as plain bytes


def empty(_like: object, shape: Shape, code: int, _ordinal: int, _stream: int) -> Made:
    # Results are of the kinds that they are on a GPU, so that one program runs on both.
    if not shape:
        return None
    result = cuda.device_array(shape, numpy_dtype(code))
    return result, np.asarray(result).ctypes.data


ARRAY_TYPES = FakeCUDAArray
ADAPTER = Adapter(export, empty)
