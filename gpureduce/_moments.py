"""Variances, norms and products: each the exact value, or its exact square root, rounded once."""

from typing import Any, SupportsIndex

from gpureduce._arguments import Axis, reduction
from gpureduce._core import OPERATIONS, reduce


def _either(ddof: float, correction: float | None) -> float:
    if correction is None:
        return ddof
    if ddof != 0:
        raise ValueError("ddof and correction are two names for one argument; give only one")
    return correction


@reduction
def var(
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
    """Return the sum of squared deviations from the mean, over the count less ``ddof``.

    It is NaN where the count is at most ``ddof``, and a float64 for integers. ``correction`` is
    another name for ``ddof``. See `sum` for the other arguments.
    """
    ddof = _either(ddof, correction)
    return reduce(
        OPERATIONS["var"], a, None, where, axis, dtype, out, keepdims, device, stream, ddof=ddof
    )


@reduction
def std(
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
    """Return the square root of the exact `var`."""
    ddof = _either(ddof, correction)
    return reduce(
        OPERATIONS["std"], a, None, where, axis, dtype, out, keepdims, device, stream, ddof=ddof
    )


@reduction
def nanvar(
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
    """Return the `var` of the elements that are not NaN."""
    ddof = _either(ddof, correction)
    return reduce(
        OPERATIONS["nanvar"], a, None, where, axis, dtype, out, keepdims, device, stream, ddof=ddof
    )


@reduction
def nanstd(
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
    """Return the `std` of the elements that are not NaN."""
    ddof = _either(ddof, correction)
    return reduce(
        OPERATIONS["nanstd"], a, None, where, axis, dtype, out, keepdims, device, stream, ddof=ddof
    )


@reduction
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
    """Return the pair of `mean` and `var`, from one pass."""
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
def norm(
    a: object,
    *,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the Euclidean norm over any axes. See `sum` for the arguments."""
    return reduce(OPERATIONS["norm"], a, None, where, axis, dtype, out, keepdims, device, stream)


@reduction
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
    """Return the dot product of two 1-D arrays. Integers and bools widen as in `sum`."""
    return reduce(OPERATIONS["dot"], x, y, where, None, dtype, out, False, device, stream)


@reduction
def vecdot(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: SupportsIndex = -1,
    dtype: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the dot products along ``axis``, which is counted in ``x`` and in ``y`` on their own.

    The other axes broadcast. See `dot`, and `sum` for the other arguments.
    """
    return reduce(OPERATIONS["vecdot"], x, y, where, axis, dtype, out, keepdims, device, stream)


@reduction
def average(
    a: object,
    axis: Axis = None,
    weights: object = None,
    *,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the weighted mean; NaN where the weights sum to zero.

    ``weights`` has the shape of ``a`` along ``axis``, or else broadcasts to ``a``. With ``skipna``,
    the NaNs of ``a`` are left out, and so are their weights. See `sum` for the other arguments.
    """
    name = ("nan" if skipna else "") + ("mean" if weights is None else "average")
    return reduce(OPERATIONS[name], a, weights, where, axis, dtype, out, keepdims, device, stream)
