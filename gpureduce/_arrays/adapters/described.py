"""A GPU array read through a description of our own, whose results are still its library's."""

from typing import Any, NamedTuple

from gpureduce._arrays.adapter import Adapter, Made, Shape, adapter_for


class Described(NamedTuple):
    """``array``, as if its CUDA Array Interface were ``interface``."""

    array: Any
    interface: Any  # a dict, or for the host arrays of Numba's simulator a NumPy view


def export(described: Described, _name: str, _stream: int) -> object:
    return described.interface


def empty(like: Described, shape: Shape, code: int, ordinal: int, stream: int) -> Made:
    make = adapter_for(type(like.array)).empty
    return make(like.array, shape, code, ordinal, stream) if make else None


ADAPTER = Adapter(export, empty)
