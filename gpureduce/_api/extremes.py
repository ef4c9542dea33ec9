"""Extremes and their positions."""

from typing import Any, SupportsIndex

from gpureduce._base.arguments import Axis, reduce_from, reduction
from gpureduce._base.operations import OPERATIONS
from gpureduce._core import reduce


@reduction
def min(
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
    """Return the least element: NaN if there is one, and -0 before +0.

    Where ``where`` leaves nothing, a float is NaN. An integer is then a ValueError, and so is any
    reduced axis of length 0, unless there is an ``initial``. See `sum` for the arguments.
    """
    if initial is None:
        return reduce(OPERATIONS["min"], a, None, where, axis, None, out, keepdims, device, stream)
    return reduce_from(initial, "min", a, where, axis, None, out, keepdims, device, stream)


@reduction
def max(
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
    """Return the greatest element. See `min`."""
    if initial is None:
        return reduce(OPERATIONS["max"], a, None, where, axis, None, out, keepdims, device, stream)
    return reduce_from(initial, "max", a, where, axis, None, out, keepdims, device, stream)


@reduction
def nanmin(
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
    """Return the least element that is not NaN; NaN if there is none. See `min`."""
    if initial is None:
        return reduce(
            OPERATIONS["nanmin"], a, None, where, axis, None, out, keepdims, device, stream
        )
    return reduce_from(initial, "nanmin", a, where, axis, None, out, keepdims, device, stream)


@reduction
def nanmax(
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
    """Return the greatest element that is not NaN; NaN if there is none. See `min`."""
    if initial is None:
        return reduce(
            OPERATIONS["nanmax"], a, None, where, axis, None, out, keepdims, device, stream
        )
    return reduce_from(initial, "nanmax", a, where, axis, None, out, keepdims, device, stream)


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


@reduction
def argmin(
    a: object,
    axis: SupportsIndex | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the first position, in C order, of the least element, or of the first NaN.

    The two zeros are equal. A slice with no element is a ValueError, so with a mask the call waits
    for the GPU. See `sum` for the arguments.
    """
    return reduce(OPERATIONS["argmin"], a, None, where, axis, None, out, keepdims, device, stream)


@reduction
def argmax(
    a: object,
    axis: SupportsIndex | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the first position of the greatest element. See `argmin`."""
    return reduce(OPERATIONS["argmax"], a, None, where, axis, None, out, keepdims, device, stream)


@reduction
def nanargmin(
    a: object,
    axis: SupportsIndex | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the first position of the least element that is not NaN. See `argmin`."""
    return reduce(
        OPERATIONS["nanargmin"], a, None, where, axis, None, out, keepdims, device, stream
    )


@reduction
def nanargmax(
    a: object,
    axis: SupportsIndex | None = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the first position of the greatest element that is not NaN. See `argmin`."""
    return reduce(
        OPERATIONS["nanargmax"], a, None, where, axis, None, out, keepdims, device, stream
    )
