"""Counts and truth tests. None of them builds a mask."""

from typing import Any

from gpureduce._base.arguments import Axis, Strategy
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import gives_bool, gives_count, gives_int64
from gpureduce._core import reduce


@reduction
@gives_count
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

    >>> gr.count_leq([1, 5, 3], [2, 2, 3])
    np.int64(2)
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


@gives_count
def _count(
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
    return reduce(OPERATIONS[NAME], x, y, where, axis, None, out, keepdims, device, stream)


@copy_of(_count)
def count_lt() -> None:
    """Count the elements with ``x < y``. See `count_leq`.

    >>> gr.count_lt([1, 5, 3], 3)
    np.int64(1)
    """


@copy_of(_count)
def count_geq() -> None:
    """Count the elements with ``x >= y``. See `count_leq`.

    >>> gr.count_geq([1, 5, 3], 3)
    np.int64(2)
    """


@copy_of(_count)
def count_gt() -> None:
    """Count the elements with ``x > y``. See `count_leq`.

    >>> gr.count_gt([[1, 5], [3, 4]], 2, axis=1)
    array([1, 2])
    """


@copy_of(_count)
def count_eq() -> None:
    """Count the elements with ``x == y``. See `count_leq`.

    >>> gr.count_eq([1, 5, 3], 3)
    np.int64(1)
    """


@copy_of(_count)
def count_neq() -> None:
    """Count the elements with ``x != y``, NaNs included. See `count_leq`.

    >>> gr.count_neq([1, np.nan, 3], 3)
    np.int64(2)
    """


@reduction
@gives_int64
def count_nonzero(
    a: object,
    axis: Axis = None,
    *,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the nonzero elements, NaNs included. See `sum` for the arguments.

    >>> gr.count_nonzero([0, 7, np.nan])
    np.int64(2)
    """
    return reduce(
        OPERATIONS["count_nonzero"], a, None, where, axis, None, None, keepdims, device, stream
    )


@gives_bool
def _truth_test(
    a: object,
    axis: Axis = None,
    out: object = None,
    keepdims: bool = False,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    return reduce(OPERATIONS[NAME], a, None, where, axis, None, out, keepdims, device, stream)


@copy_of(_truth_test)
def any() -> None:
    """Return whether any element is nonzero. See `sum` for the arguments.

    >>> gr.any([0, 0, 7])
    np.True_
    """


@copy_of(_truth_test)
def all() -> None:
    """Return whether no element is zero; True if there is none. See `sum` for the arguments.

    >>> gr.all([0, 0, 7])
    np.False_
    """
