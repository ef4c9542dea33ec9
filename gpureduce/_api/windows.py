"""Reductions of rolling windows."""

import operator
from typing import Any, SupportsIndex

from gpureduce._base.operations import OPERATIONS, Window
from gpureduce._base.public import NAME, copy_of
from gpureduce._base.result_types import gives_array
from gpureduce._core import reduce

_LONGEST = 2**62  # no line is that long, so any longer window has the same elements


def _integer(given: object, name: str) -> int:
    if isinstance(given, bool) or not isinstance(given, SupportsIndex):
        raise TypeError(f"{name} must be an integer, not {given!r}")
    return operator.index(given)


def _window(window: object, min_count: object, center: object) -> Window:
    length = _integer(window, "window")
    fewest = length if min_count is None else _integer(min_count, "min_count")
    if length < 1:
        raise ValueError(f"window must be at least 1, and is {length}")
    if not 0 <= fewest <= length:
        raise ValueError(f"min_count must be from 0 to the window of {length}, and is {fewest}")
    length = min(length, _LONGEST)
    return Window(length, (length - 1) // 2 if center else 0, min(fewest, length))


@gives_array
def _rolling(
    a: object,
    window: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    min_count: SupportsIndex | None = None,
    center: bool = False,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    operation, span = OPERATIONS[NAME].nan_form(bool(skipna)), _window(window, min_count, center)
    return reduce(operation, a, None, where, axis, dtype, out, False, device, stream, window=span)


@gives_array
def _rolling_spread(
    a: object,
    window: SupportsIndex,
    axis: SupportsIndex = -1,
    *,
    ddof: float = 0,
    min_count: SupportsIndex | None = None,
    center: bool = False,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    operation, span = OPERATIONS[NAME].nan_form(bool(skipna)), _window(window, min_count, center)
    return reduce(
        operation, a, None, where, axis, dtype, out, False, device, stream, ddof=ddof, window=span
    )


@copy_of(_rolling)
def rolling_sum() -> None:
    """Return the sum of the ``window`` elements that end at each position along ``axis``.

    Each result has the bits of the `sum` of its window, at a cost that does not grow with the
    window. With ``center``, windows are centred as in pandas. One that has fewer than ``min_count``
    elements, by default ``window``, is NaN. An element does not count if ``where`` leaves it out,
    or if it is a NaN and ``skipna`` is set. Integers give float64. See `sum` for the other
    arguments.

    >>> gr.rolling_sum([123.4, 0.5, 0, 0], 2)
    array([  nan, 123.9,   0.5,   0. ])
    """


@copy_of(_rolling)
def rolling_mean() -> None:
    """Return the `mean` of each window. See `rolling_sum` for the arguments.

    >>> gr.rolling_mean([1, 2, 6, 1], 3, center=True, min_count=1)
    array([1.5, 3. , 3. , 3.5])
    """


@copy_of(_rolling)
def rolling_min() -> None:
    """Return the `min` of each window. See `rolling_sum` for the arguments.

    >>> gr.rolling_min([np.nan, np.nan, 3, 1], 2, min_count=1, skipna=True)
    array([nan, nan,  3.,  1.])
    """


@copy_of(_rolling)
def rolling_max() -> None:
    """Return the `max` of each window. See `rolling_sum` for the arguments.

    >>> gr.rolling_max([2, 5, 3, 1], 2)
    array([nan,  5.,  5.,  3.])
    """


@copy_of(_rolling_spread)
def rolling_var() -> None:
    """Return the `var` of each window. See `rolling_sum` for the other arguments.

    >>> gr.rolling_var([1e9, 1, 2, 2], 2)[2:]
    array([0.25, 0.  ])
    """


@copy_of(_rolling_spread)
def rolling_std() -> None:
    """Return the `std` of each window. See `rolling_sum` for the other arguments.

    >>> gr.rolling_std([1, 2, 3, 3, 3], 3, ddof=1)[2::2]
    array([1., 0.])
    """
