"""Variances, norms and products: each the exact value, or its exact square root, rounded once."""

import math
from typing import Any

import numpy as np

from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._base.arguments import Axis
from gpureduce._base.dtypes import FLOAT16, SIGNED, is_complex
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import (
    gives_array,
    gives_dot,
    gives_float,
    gives_norm,
    gives_pair,
    gives_variance,
)
from gpureduce._core import TYPE_NAMES, reduce
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import is_autocast


@gives_variance
def _variance(
    a: object,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    if correction is not None:
        if ddof != 0:
            raise ValueError("ddof and correction are two names for one argument; give only one")
        ddof = correction
    return reduce(
        OPERATIONS[NAME], a, None, where, axis, dtype, out, keepdims, device, stream, ddof=ddof
    )


@copy_of(_variance)
def var() -> None:
    """Return the exact variance, rounded once: ``sum((a - mean) ** 2) / (count - ddof)``.

    It is NaN where the count is at most ``ddof``, and a float64 for integers. ``correction`` is
    another name for ``ddof``. See `sum` for the other arguments.

    >>> gr.var([1, 3, 5], ddof=1)
    np.float64(4.0)
    """


@copy_of(_variance)
def std() -> None:
    """Return the standard deviation: the square root of the exact `var`, rounded once.

    >>> gr.std([1, 5])
    np.float64(2.0)
    """


@copy_of(_variance)
def nanvar() -> None:
    """Return the `var` of the elements that are not NaN.

    >>> gr.nanvar([1, np.nan, 5])
    np.float64(4.0)
    """


@copy_of(_variance)
def nanstd() -> None:
    """Return the `std` of the elements that are not NaN.

    >>> gr.nanstd([1, np.nan, 5])
    np.float64(2.0)
    """


@reduction
@gives_pair
def mean_var(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    ddof: float = 0,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the pair of `mean` and `var`, from one pass.

    >>> gr.mean_var([1, 5])
    (np.float64(3.0), np.float64(4.0))
    """
    return reduce(
        OPERATIONS["mean_var"],
        a,
        None,
        where,
        axis,
        dtype,
        None,
        keepdims,
        device,
        stream,
        ddof=ddof,
    )


@reduction
@gives_norm
def norm(
    a: object,
    *,
    ord: float | None = 2,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the norm of the elements over any axes, taken as one vector.

    ``ord`` is 2 for the Euclidean norm, 1 for the sum of the magnitudes, or inf for the greatest.
    See `sum` for the other arguments.

    >>> gr.norm([3, 4])
    np.float64(5.0)
    """
    if ord is None or ord == 2:
        return reduce(
            OPERATIONS["norm"], a, None, where, axis, dtype, out, keepdims, device, stream
        )
    if ord not in (1, math.inf):
        raise ValueError(f"ord must be 1, 2 or inf, not {ord!r}")
    a = without_nan(rereadable(a, "a"), "a")
    code = describe(a, "a")[1]
    if is_complex(code):
        raise TypeError(f"a has type {TYPE_NAMES[code]}, and only ord=2 takes complex numbers")
    if code < FLOAT16:
        dtype = np.float64 if dtype is None else dtype
    elif dtype is None and is_autocast(a, code):
        dtype = np.float32
    # The least signed integer is its own negative, which is right when it is read without a sign.
    magnitudes = map(lambda x: abs(x).astype(f"u{x.dtype}") if code in SIGNED else abs(x), a)
    arguments = (magnitudes, None, where, axis, dtype, out, keepdims, device, stream)
    if ord == 1:
        return reduce(OPERATIONS["sum"], *arguments)
    return reduce(OPERATIONS["max"], *arguments, initial=0)


@reduction
@gives_dot
def dot(
    x: object,
    y: object,
    out: object = None,
    *,
    dtype: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact dot product of two 1-D arrays, rounded once. Integers widen as in `sum`.

    >>> gr.dot([1e17, 3, -1e17], [2, 2, 2])
    np.float64(6.0)
    """
    return reduce(OPERATIONS["dot"], x, y, where, None, dtype, out, False, device, stream)


@reduction
@gives_array
def vecdot(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = -1,
    dtype: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact dot products along ``axis``, each rounded once.

    One ``axis`` is looked up in ``x`` and in ``y`` separately, and their other axes broadcast. A
    tuple of axes, or None for all, refers to the broadcast shape. A complex ``x`` is conjugated.
    See `sum` for the other arguments.

    >>> gr.vecdot([[1, 2], [3, 4]], [10, 1])
    array([12, 34])
    """
    return reduce(OPERATIONS["vecdot"], x, y, where, axis, dtype, out, keepdims, device, stream)


@reduction
@gives_float
def average(
    a: object,
    axis: Axis = None,
    weights: object = None,
    returned: bool = False,
    *,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact weighted mean, rounded once; NaN where the weights sum to zero.

    Args:
        weights: They have the shape of ``a`` along ``axis``, or else broadcast to ``a``. Weights
            that could lie along several axes are refused. xarray's are matched by name.
        returned: Return a pair: the mean, and the sum of the weights.
        skipna: Leave out the NaNs of ``a``, and their weights.

    See `sum` for the other arguments.

    >>> gr.average([1, 3], weights=[3, 1])
    np.float64(1.5)
    """
    if returned:
        a, weights, where = (
            rereadable(a, "a"),
            rereadable(weights, "weights"),
            rereadable(where, "where"),
        )
    operation = OPERATIONS["mean" if weights is None else "average"]
    operation = operation.nan_form(True) if skipna else operation
    mean = reduce(operation, a, weights, where, axis, dtype, out, keepdims, device, stream)
    if not returned or mean is None:
        return mean
    # The weights are summed as a product with ones, which have the mask and the skipped NaNs of a.
    a = without_unit(without_nan(a, "a"), "a")
    ones = map(lambda x: np.where(skipna & (x != x), np.float32("nan"), np.float32(1)), a)
    operation = OPERATIONS["sum" if weights is None else "sum with weights"].nan_form(bool(skipna))
    dtype = TYPE_NAMES[describe(mean, "the mean")[1]]
    return mean, reduce(
        operation, ones, weights, where, axis, dtype, None, keepdims, device, stream
    )
