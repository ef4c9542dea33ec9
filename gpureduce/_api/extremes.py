"""Extremes and their positions."""

from typing import Any, SupportsIndex

from gpureduce._base.arguments import Axis, reduce_from
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._core import reduce


def _extreme(
    a: object,
    axis: Axis = None,
    out: object = None,
    keepdims: bool = False,
    *,
    initial: float | None = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    if initial is None:
        return reduce(OPERATIONS[NAME], a, None, where, axis, None, out, keepdims, device, stream)
    return reduce_from(initial, NAME, a, where, axis, None, out, keepdims, device, stream)


@copy_of(_extreme)
def min() -> None:
    """Return the least element: NaN if there is one, and -0 before +0.

    Where ``where`` leaves nothing, a float is NaN. An integer is then a ValueError, and so is any
    reduced axis of length 0, unless there is an ``initial``. See `sum` for the arguments.
    """


@copy_of(_extreme)
def max() -> None:
    """Return the greatest element. See `min`."""


@copy_of(_extreme)
def nanmin() -> None:
    """Return the least element that is not NaN; NaN if there is none. See `min`."""


@copy_of(_extreme)
def nanmax() -> None:
    """Return the greatest element that is not NaN; NaN if there is none. See `min`."""


@reduction
def minmax(
    a: object,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the pair of `min` and `max`, from one pass."""
    return reduce(OPERATIONS["minmax"], a, None, where, axis, None, None, keepdims, device, stream)


def _position(
    a: object,
    axis: SupportsIndex | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    return reduce(OPERATIONS[NAME], a, None, where, axis, None, out, keepdims, device, stream)


@copy_of(_position)
def argmin() -> None:
    """Return the first position, in C order, of the least element, or of the first NaN.

    The two zeros are equal. A slice with no element is a ValueError, so with a mask the call waits
    for the GPU. See `sum` for the arguments.
    """


@copy_of(_position)
def argmax() -> None:
    """Return the first position of the greatest element. See `argmin`."""


@copy_of(_position)
def nanargmin() -> None:
    """Return the first position of the least element that is not NaN. See `argmin`."""


@copy_of(_position)
def nanargmax() -> None:
    """Return the first position of the greatest element that is not NaN. See `argmin`."""
