"""Reductions by label: each group's elements lie anywhere along one axis."""

from typing import Any, Literal, SupportsIndex, TypeAlias

from gpureduce._arguments import Grouping, as_size, reduction
from gpureduce._core import OPERATIONS, reduce
from gpureduce._libraries.masks import rereadable
from gpureduce._survey import explanation_ends, label_range

Mode: TypeAlias = Literal["raise", "drop"]


def _reduce_groups(
    name: str,
    values: object,
    labels: object,
    size: SupportsIndex | None,
    axis: SupportsIndex,
    skipna: bool,
    mode: Mode,
    dtype: object,
    out: object,
    where: object,
    device: str | None,
    stream: object,
    ddof: float = 0,
) -> Any:
    if not isinstance(mode, str) or mode not in ("raise", "drop"):
        raise ValueError(f"mode must be 'raise' or 'drop', not {mode!r}")
    if size is None:
        labels = rereadable(labels, "labels")
        size = max(label_range(labels, "labels", True, device, stream)[1] + 1, 0)
        if explanation_ends("size="):
            return None
    grouping = Grouping(as_size(size, "size"), mode == "raise")
    operation = OPERATIONS[f"nan{name}" if skipna else name]
    return reduce(
        operation,
        values,
        labels,
        where,
        axis,
        dtype,
        out,
        False,
        device,
        stream,
        groups=grouping,
        ddof=ddof,
    )


@reduction
def group_sum(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact sum of each group, rounded once.

    Args:
        values: An array of any number of dimensions.
        labels: 1-D integers, one for each position along ``axis``, which becomes ``size`` long.
        size: The number of groups. By default the largest label plus one, which takes a pass.
        axis: The axis that is labelled.
        skipna: Leave out the NaNs of ``values``.
        mode: For a label outside [0, size): "raise" an IndexError, or "drop" its elements.

    See `sum` for the other arguments.
    """
    return _reduce_groups(
        "group_sum", values, labels, size, axis, skipna, mode, dtype, out, where, device, stream
    )


@reduction
def group_mean(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the mean of each group; NaN for an empty one. See `group_sum`."""
    return _reduce_groups(
        "group_mean", values, labels, size, axis, skipna, mode, dtype, out, where, device, stream
    )


@reduction
def group_var(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `var` of each group. See `group_sum`."""
    return _reduce_groups(
        "group_var",
        values,
        labels,
        size,
        axis,
        skipna,
        mode,
        dtype,
        out,
        where,
        device,
        stream,
        ddof,
    )


@reduction
def group_std(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `std` of each group. See `group_sum`."""
    return _reduce_groups(
        "group_std",
        values,
        labels,
        size,
        axis,
        skipna,
        mode,
        dtype,
        out,
        where,
        device,
        stream,
        ddof,
    )


@reduction
def group_min(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `min` of each group. See `group_sum`."""
    return _reduce_groups(
        "group_min", values, labels, size, axis, skipna, mode, dtype, out, where, device, stream
    )


@reduction
def group_max(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `max` of each group. See `group_sum`."""
    return _reduce_groups(
        "group_max", values, labels, size, axis, skipna, mode, dtype, out, where, device, stream
    )


@reduction
def group_count(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements of each group that are not left out. See `group_sum`."""
    return _reduce_groups(
        "group_count", values, labels, size, axis, skipna, mode, dtype, out, where, device, stream
    )
