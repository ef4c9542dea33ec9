"""Checks a call on Dask arrays as any other is checked, without touching a chunk."""

import itertools
import math
from typing import Any

import dask.array as da
import numpy as np

from gpureduce._arrays.adapter import is_from, is_lazy, unwrapped
from gpureduce._arrays.masks import as_numpy
from gpureduce._chunked.dask import planning
from gpureduce._map.expression import OPERAND, Expression
from gpureduce._rewrites.result_spec import ResultSpec, is_scalar_operand, outline_of, stand_in


def _without_empty_chunks(array: Any) -> Any:
    """Dask broadcasts an axis of length 1 as if it had one chunk, even if it has empty ones too."""
    for axis, lengths in enumerate(array.chunks):
        kept = [number for number, length in enumerate(lengths) if length != 0] or [0]
        if len(kept) < len(lengths):
            array = planning.blocks_along(array, axis, kept)
    return array


def as_operand(given: Any, name: str) -> Any:
    """Return a Dask array or a map of them, or else a built-in number or None, as it is."""
    if isinstance(given, Expression):
        return given._over(as_operand(array, OPERAND) for array in given._arrays)
    array = unwrapped(given)
    if is_scalar_operand(array):
        return array
    if is_lazy(array):
        return _without_empty_chunks(array)
    array = as_numpy(array, name)
    if not isinstance(array, np.ndarray) and not is_from(array, "cupy"):
        raise TypeError(f"beside a Dask array, {name} must be a Dask, NumPy or CuPy array")
    return da.from_array(array, -1, name=False, asarray=False)


def _stand_in(operand: Any, made_up: int) -> Any:
    if is_scalar_operand(operand):
        return operand
    return stand_in([made_up if math.isnan(n) else n for n in operand.shape], operand.dtype)


def outline(
    operation: int, given: list[Any], operands: list[Any], *rest: Any, **options: Any
) -> ResultSpec:
    """``given`` is the operands as they came, and ``operands`` the same from `as_operand`."""
    lengths = [n for operand in operands if not is_scalar_operand(operand) for n in operand.shape]
    # This stands for an unknown length. It does not broadcast, and equals no known length.
    made_up = next(length for length in itertools.count(2) if length not in lengths)
    try:
        stand_ins = [_stand_in(operand, made_up) for operand in operands]
        found = outline_of(operation, stand_ins, *rest, **options)
    except ValueError as error:
        if type(error) is not ValueError or not any(map(math.isnan, lengths)):
            raise
        raise ValueError(
            f"{error} (in a shape, {made_up} stands for an unknown length, "
            "which compute_chunk_sizes() finds)"
        ) from None
    found.check_indexes(given)
    return found._replace(unknown=tuple(a for a, n in enumerate(found.shape) if n == made_up))
