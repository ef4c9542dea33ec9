"""What `map` must know of its arrays without reading them: their shapes, types and indexes."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import (
    AxisIndex,
    adapter_for,
    as_frame,
    cached_by_type,
    indexes_of,
    is_lazy,
    is_stored,
    unwrapped,
)
from gpureduce._arrays.indexes import check_indexes, combined
from gpureduce._base.dtypes import FLOAT64, type_code

Shape: TypeAlias = tuple[Any, ...]  # a length that Dask does not know is NaN


def require_real(code: int, name: str) -> int:
    if code > FLOAT64:
        raise TypeError(
            f"{name} has type {_core.TYPE_NAMES[code]}, and map takes only real numbers; "
            "pass the real and the imaginary part as two arrays"
        )
    return code


@cached_by_type
def is_plain(kind: type) -> bool:
    """Whether a type shows that its arrays are in memory, with no indexes, unit or mask."""
    adapter = adapter_for(kind)
    is_bare = adapter.unit is None and adapter.indexes is None
    return kind is np.ndarray or (is_bare and not hasattr(kind, "columns"))


def describe(array: Any, name: str) -> tuple[Shape, int]:
    """Return the shape and the type's code of any array, without joining a large frame."""
    if is_plain(type(array)):
        return _core.describe(array, name)
    if is_lazy(lazy := unwrapped(array)):
        return lazy.shape, type_code(lazy.dtype, name)
    if hasattr(type(array), "_is_lazy") and (
        array._is_lazy() or any(map(is_stored, array._arrays))
    ):
        return array.shape, array._code  # of an Expression whose arrays are not in memory
    if (frame := as_frame(array, name)) is not None:
        return frame.shape, type_code(frame.dtype, name)
    return _core.describe(array, name)


def broadcast(shapes: Sequence[Shape]) -> Shape:
    """As NumPy's, but an unknown length pairs only with 1 and with another that is unknown."""
    if shapes.count(shapes[0]) == len(shapes):
        return shapes[0]
    lengths = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, length in enumerate(shape, len(lengths) - len(shape)):
            if lengths[axis] == 1:
                lengths[axis] = length
            elif length != 1 and length != lengths[axis]:
                unknown = math.isnan(length) + math.isnan(lengths[axis])
                if unknown < 2:
                    raise ValueError(
                        f"the arrays of map do not broadcast: {', '.join(map(str, shapes))}"
                        + ("; call compute_chunk_sizes() first" if unknown else "")
                    )
    return tuple(lengths)


def common_indexes(arrays: Sequence[object], ndim: int) -> list[AxisIndex]:
    """Return the names and indexes of the axes, on which all the arrays must agree."""
    found = list(filter(None, map(indexes_of, arrays)))
    if len(found) > 1:
        check_indexes(ndim, *((f"array {n} of map", a, None) for n, a in enumerate(arrays, 1)))
    common = [AxisIndex(None, None)] * ndim if found else []
    for indexes in found:
        for axis, index in enumerate(indexes, ndim - len(indexes)):
            common[axis] = combined(common[axis], index)
    return common
