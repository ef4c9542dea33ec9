"""Counts and truth tests. None of them builds a mask."""

from typing import Any

from gpureduce._base.arguments import Axis, Strategy, reduction
from gpureduce._base.operations import OPERATIONS
from gpureduce._core import reduce


@reduction
def count_leq(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    strategy: Strategy = "auto",
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x <= y``, as int64.

    ``x`` and ``y`` broadcast, and are compared exactly whatever their types. A built-in number
    against a float array is first rounded to the array's type. NaN compares false.

    ``strategy`` names a CUDA kernel; all give the same answer. See `sum` for the other arguments.
    """
    return reduce(
        OPERATIONS["count_leq"],
        x,
        y,
        where,
        axis,
        None,
        out,
        keepdims,
        device,
        stream,
        strategy=strategy,
    )


@reduction
def count_lt(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x < y``. See `count_leq`."""
    return reduce(OPERATIONS["count_lt"], x, y, where, axis, None, out, keepdims, device, stream)


@reduction
def count_geq(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x >= y``. See `count_leq`."""
    return reduce(OPERATIONS["count_geq"], x, y, where, axis, None, out, keepdims, device, stream)


@reduction
def count_gt(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x > y``. See `count_leq`."""
    return reduce(OPERATIONS["count_gt"], x, y, where, axis, None, out, keepdims, device, stream)


@reduction
def count_eq(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x == y``. See `count_leq`."""
    return reduce(OPERATIONS["count_eq"], x, y, where, axis, None, out, keepdims, device, stream)


@reduction
def count_neq(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x != y``, NaNs included. See `count_leq`."""
    return reduce(OPERATIONS["count_neq"], x, y, where, axis, None, out, keepdims, device, stream)


@reduction
def count_nonzero(
    a: object,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the nonzero elements, NaNs included. See `sum` for the arguments."""
    return reduce(
        OPERATIONS["count_nonzero"], a, None, where, axis, None, None, keepdims, device, stream
    )


@reduction
def any(
    a: object,
    axis: Axis = None,
    out: object = None,
    keepdims: bool = False,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return whether any element is nonzero. See `sum` for the arguments."""
    return reduce(OPERATIONS["any"], a, None, where, axis, None, out, keepdims, device, stream)


@reduction
def all(
    a: object,
    axis: Axis = None,
    out: object = None,
    keepdims: bool = False,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return whether no element is zero; True if there is none. See `sum` for the arguments."""
    return reduce(OPERATIONS["all"], a, None, where, axis, None, out, keepdims, device, stream)
