"""Extremes and their positions."""

from typing import Any, SupportsIndex

from gpureduce._base.arguments import Axis, reduce_from
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import gives_int64, gives_pair, gives_same_kind
from gpureduce._core import reduce


@gives_same_kind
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

    If ``where`` leaves no element, floats give NaN and integers raise ValueError. An axis of length
    0 raises for any type. ``initial``, one more element, avoids both. See `sum` for the arguments.

    >>> gr.min([4, 2, 7])
    np.int64(2)
    """


@copy_of(_extreme)
def max() -> None:
    """Return the greatest element. See `min`.

    >>> gr.max([[4, 2], [3, 7]], axis=1)
    array([4, 7])
    """


@copy_of(_extreme)
def nanmin() -> None:
    """Return the least element that is not NaN; NaN if there is none. See `min`.

    >>> gr.nanmin([4, np.nan, 7])
    np.float64(4.0)
    """


@copy_of(_extreme)
def nanmax() -> None:
    """Return the greatest element that is not NaN; NaN if there is none. See `min`.

    >>> gr.nanmax([4, np.nan, 7])
    np.float64(7.0)
    """


@reduction
@gives_pair
def minmax(
    a: object,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the pair of `min` and `max`, from one pass.

    >>> gr.minmax([4, 2, 7])
    (np.int64(2), np.int64(7))
    """
    return reduce(OPERATIONS["minmax"], a, None, where, axis, None, None, keepdims, device, stream)


@gives_int64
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

    >>> gr.argmin([4, 2, 7, 2])
    np.int64(1)
    """


@copy_of(_position)
def argmax() -> None:
    """Return the first position of the greatest element. See `argmin`.

    >>> gr.argmax([4, 2, 7])
    np.int64(2)
    """


@copy_of(_position)
def nanargmin() -> None:
    """Return the first position of the least element that is not NaN. See `argmin`.

    >>> gr.nanargmin([np.nan, 4, 7])
    np.int64(1)
    """


@copy_of(_position)
def nanargmax() -> None:
    """Return the first position of the greatest element that is not NaN. See `argmin`.

    >>> gr.nanargmax([np.nan, 4, 7])
    np.int64(2)
    """
