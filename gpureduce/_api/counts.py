"""Counts and truth tests. None of them builds a mask."""

from typing import Any

from gpureduce._base.arguments import Axis, Strategy
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, from_template, reduction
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


count_lt = from_template(_count, "count_lt", "Count the elements with ``x < y``. See `count_leq`.")
count_geq = from_template(
    _count, "count_geq", "Count the elements with ``x >= y``. See `count_leq`."
)
count_gt = from_template(_count, "count_gt", "Count the elements with ``x > y``. See `count_leq`.")
count_eq = from_template(_count, "count_eq", "Count the elements with ``x == y``. See `count_leq`.")
count_neq = from_template(
    _count, "count_neq", "Count the elements with ``x != y``, NaNs included. See `count_leq`."
)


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


any = from_template(
    _truth_test, "any", "Return whether any element is nonzero. See `sum` for the arguments."
)
all = from_template(
    _truth_test,
    "all",
    "Return whether no element is zero; True if there is none. See `sum` for the arguments.",
)
