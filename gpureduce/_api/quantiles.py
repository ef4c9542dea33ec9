"""Medians and other quantiles, of slices and of groups."""

import math
from typing import Any, SupportsIndex, get_args

import numpy as np
from numpy.typing import NDArray

from gpureduce._api.groupby import reduce_groups
from gpureduce._api.groups import Mode
from gpureduce._arrays.adapter import unit_of
from gpureduce._base.arguments import Axis, Method
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import gives_array, gives_float, gives_quantile
from gpureduce._core import reduce
from gpureduce._rewrites.range_pass import shape_and_dtype, unmasked_on_host

_METHODS = get_args(Method)
_HALF = np.array(0.5)
_MOST_QUANTILES = 1 << 20
_IN_PERCENT = ("percentile", "nanpercentile")


def _with_method(function: str, method: object) -> str:
    if not isinstance(method, str) or method not in _METHODS:
        raise ValueError(
            f"method must be 'linear', 'lower', 'higher', 'nearest' or 'midpoint', not {method!r}"
        )
    return f"{function} {method}"


def _fractions(q: object) -> NDArray[np.float64]:
    if type(q) is not float:
        if unit_of(q[:1] if isinstance(q, list | tuple) else q, "q") is not None:
            raise TypeError("q is a quantity, and must be a plain number")
        count = (
            len(q) if isinstance(q, list | tuple | range) else math.prod(shape_and_dtype(q, "q")[0])
        )
        if count > _MOST_QUANTILES:
            raise ValueError(f"q has {count:,} numbers, and may have {_MOST_QUANTILES:,}")
        q = unmasked_on_host(q, "q")
    given = np.array(q, np.float64)
    if given.ndim > 1:
        raise ValueError(f"q must be a number or 1-D, and is {given.ndim}-D")
    return given


@gives_quantile
def _quantile(
    a: object,
    q: object,
    axis: Axis = None,
    out: object = None,
    *,
    method: Method = "linear",
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    name = "nanquantile" if NAME in ("nanquantile", "nanpercentile") else "quantile"
    operation = OPERATIONS[_with_method(name, method)]
    arguments = (a, None, where, axis, None, out, keepdims, device, stream)
    return reduce(operation, *arguments, fractions=_fractions(q), in_percent=NAME in _IN_PERCENT)


@copy_of(_quantile)
def quantile() -> None:
    """Return the value at position ``(n - 1) * q`` of the sorted elements, or NaN if one is NaN.

    The input is never changed.

    Args:
        q: A number from 0 to 1, or a 1-D array of them, which gives the result a first axis.
        method: What a position between two elements gives. "linear" and "midpoint" interpolate
            exactly and round once, to float64 for integers. The others pick an element.

    A slice with no element gives NaN, or in an integer type a ValueError. See `sum` for the
    other arguments.

    >>> gr.quantile([4, 1, 3, 2], [0, 0.5])
    array([1. , 2.5])
    """


@copy_of(_quantile)
def nanquantile() -> None:
    """Return the `quantile` of the elements that are not NaN.

    >>> gr.nanquantile([4, np.nan, 2], 0.25)
    np.float64(2.5)
    """


@copy_of(_quantile)
def percentile() -> None:
    """Return the `quantile` for a ``q`` from 0 to 100, at position ``(n - 1) * q / 100``.

    >>> gr.percentile([4, 1, 3, 2], 50)
    np.float64(2.5)
    """


@copy_of(_quantile)
def nanpercentile() -> None:
    """Return the `percentile` of the elements that are not NaN.

    >>> gr.nanpercentile([4, np.nan, 2], 25)
    np.float64(2.5)
    """


@gives_float
def _median(
    a: object,
    axis: Axis = None,
    out: object = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    operation = OPERATIONS["nanquantile linear" if NAME == "nanmedian" else "quantile linear"]
    return reduce(
        operation, a, None, where, axis, None, out, keepdims, device, stream, fractions=_HALF
    )


@copy_of(_median)
def median() -> None:
    """Return the middle element, or the exact mean of the middle two. See `quantile`.

    >>> gr.median([4, 1, 3, 2])
    np.float64(2.5)
    """


@copy_of(_median)
def nanmedian() -> None:
    """Return the `median` of the elements that are not NaN.

    >>> gr.nanmedian([4, np.nan, 2])
    np.float64(3.0)
    """


@reduction
@gives_array
def group_quantile(
    values: object,
    labels: object,
    q: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    method: Method = "linear",
    fill: float | None = None,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `quantile` of each group. See `group_sum`.

    >>> gr.group_quantile([1, 5, 7], [0, 0, 1], 0.25)
    array([2., 7.])
    """
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    name = _with_method("group_quantile", method)
    return reduce_groups(name, values, labels, size, given, {"fractions": _fractions(q)})


@reduction
@gives_array
def group_median(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    fill: float | None = None,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `median` of each group. See `group_sum`.

    >>> gr.group_median([1, 5, 7], [0, 0, 1])
    array([3., 7.])
    """
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    return reduce_groups("group_quantile linear", values, labels, size, given, {"fractions": _HALF})
