"""gpureduce's DeviceArray."""

from gpureduce._arrays.adapter import Adapter, Made, Shape
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._base.dtypes import BFLOAT16


def export(array: DeviceArray, _name: str, _stream: int) -> object:
    interface = array._interface("bfloat16" if array._code == BFLOAT16 else array.dtype.str)
    interface["ordinal"] = array._memory.ordinal
    return interface


def empty(_like: DeviceArray, shape: Shape, code: int, ordinal: int, stream: int) -> Made:
    if not shape:
        return None
    result = DeviceArray._empty(shape, code, ordinal, stream)
    return result, result._pointer


ADAPTER = Adapter(export, empty, stream_ordered=True)
