"""Checks a call on Dask arrays as any other is checked, without touching a chunk."""

import itertools
import math
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from gpureduce import _core
from gpureduce._labels import check_labels
from gpureduce._libraries import MASKED, STRIDED, is_lazy, library_for, unwrapped
from gpureduce._states import Kind


class Outline(NamedTuple):
    """What the extension makes of the arguments."""

    kind: Kind
    shape: tuple[int, ...]  # that the operands broadcast to
    reduced_mask: int
    x_places: tuple[int, ...] | None  # where its axes go, if they are not the last ones
    y_places: tuple[int, ...] | None
    result_code: int
    result_count: int
    unknown: tuple[int, ...] = ()  # the axes whose length is made up

    @property
    def reduced(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if self.reduced_mask >> axis & 1)


def _in_memory(array: Any, name: str) -> Any:
    export: Any = library_for(type(array)).export(array, name, 0)
    route = export[0] if isinstance(export, tuple) else None
    if isinstance(export, np.ndarray) or route == STRIDED:
        return array if route == STRIDED else export
    if route == MASKED:
        return np.ma.MaskedArray(*export[1:])
    raise TypeError(f"beside a Dask array, {name} must be a Dask, NumPy or CuPy array")


def as_operand(given: Any, name: str) -> Any:
    """Return a Dask array, or else a built-in number or None, which every chunk's call gets."""
    array = unwrapped(given)
    if is_lazy(array) or array is None or type(array) in (bool, int, float):
        return array
    return da.from_array(_in_memory(array, name), -1, name=False, asarray=False)


def _stand_in(operand: Any, made_up: int) -> Any:
    if not is_lazy(operand):
        return operand
    shape = [made_up if math.isnan(length) else length for length in operand.shape]
    return np.broadcast_to(np.zeros((), operand.dtype), shape)


def outline(operation: int, given: list[Any], operands: list[Any], *options: Any) -> Outline:
    """``given`` is x, y and where as they came, and ``operands`` the same from `as_operand`."""
    lengths = [length for operand in filter(is_lazy, operands) for length in operand.shape]
    # It does not broadcast, and agrees only with other unknown lengths.
    made_up = next(length for length in itertools.count(2) if length not in lengths)
    try:
        stand_ins = (_stand_in(operand, made_up) for operand in operands)
        found = Outline(*_core.outline(operation, *stand_ins, *options))
    except ValueError as error:
        if type(error) is not ValueError or not any(map(math.isnan, lengths)):
            raise
        raise ValueError(
            f"{error} (in a shape, {made_up} stands for an unknown length, "
            "which compute_chunk_sizes() finds)"
        ) from None
    places = [found.x_places, found.y_places, None]
    check_labels(len(found.shape), *zip(["x", "y", "where"], given, places, strict=True))
    return found._replace(unknown=tuple(a for a, n in enumerate(found.shape) if n == made_up))
