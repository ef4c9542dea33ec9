"""Reductions by label: each group's elements lie anywhere along some axes."""

from functools import lru_cache
from typing import Any, SupportsIndex

from gpureduce._api.groups import Groups, Mode, raises_in
from gpureduce._api.initial import is_ready, reduce_onto
from gpureduce._arrays.adapter import category_codes
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._base.arguments import as_size
from gpureduce._base.call import Call
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import gives_array
from gpureduce._core import reduce
from gpureduce._rewrites.range_pass import explanation_ends, label_range

_cached_grouping = lru_cache(Grouping)  # A look-up is quicker than making a Grouping.
_WITH_WEIGHTS = {name: f"{name} with weights" for name in ("group_sum", "group_mean")}


def labels_and_size(
    labels: object, size: SupportsIndex | None, device: str | None, stream: object
) -> tuple[object, SupportsIndex | None]:
    """Return the labels as integers, and the number of groups; None if `explain` ends here."""
    labels, categories = category_codes(labels)
    if size is not None or categories is not None:
        return labels, categories if size is None else size
    greatest = label_range(labels, "labels", True, device, stream)[1]
    return labels, None if explanation_ends("size=") else max(greatest + 1, 0)


def reduce_groups(
    name: str,
    values: object,
    labels: object,
    size: SupportsIndex | None,
    given: tuple[Any, ...],
    options: dict[str, Any] | None = None,
) -> Any:
    """Run a group_ function. The shared arguments come as one tuple, to keep small calls quick."""
    axis, skipna, mode, fill, dtype, out, where, device, stream = given
    raises, as_given = raises_in(mode), labels
    if isinstance(labels, Groups):
        if size is not None and as_size(size, "size") != labels.size:
            raise ValueError(f"size is {size}, but labels is a Groups of {labels.size}")
        values = rereadable(values, "values")
        labels, grouping = labels._for_call(values, axis, raises)
    else:
        labels, size = labels_and_size(labels, size, device, stream)
        if size is None:
            return None
        # A symbolic size of PyTorch's cannot be a key of the cache.
        make = _cached_grouping if type(size) is int else Grouping
        grouping = make(as_size(size, "size"), raises)
    operation = OPERATIONS[name].nan_form(True) if skipna else OPERATIONS[name]
    if options is None and fill is None:
        return reduce(
            operation, values, labels, where, axis, dtype, out, False, device, stream,
            groups=grouping,
        )  # fmt: skip
    arguments = (values, labels, where, axis, dtype, out, False, device, stream)
    options = options or {}
    initial = options.get("initial")
    if initial is None or is_ready(initial, values, options.get("weights"), dtype, out):
        return reduce(operation, *arguments, groups=grouping, fill=fill, **options)
    categories = getattr(getattr(as_given, "dtype", None), "categories", None)
    call = Call(operation, *arguments, groups=grouping, fill=fill, **options)
    return reduce_onto(call, categories)


@gives_array
def _group_with_weights(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    weights: object = None,
    fill: float | None = None,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    if weights is None:
        return reduce_groups(NAME, values, labels, size, given)
    return reduce_groups(_WITH_WEIGHTS[NAME], values, labels, size, given, {"weights": weights})


@reduction
@gives_array
def group_sum(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    weights: object = None,
    initial: object = None,
    fill: float | None = None,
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
        labels: Integers or a categorical, one for each position along ``axis``, which becomes
            ``size`` long. Labels of k dimensions lie along k axes from ``axis`` on, and those
            become one. A `Groups` may take their place.
        size: The number of groups. By default that of the categories, or else the largest label
            plus one, which takes a pass.
        axis: The first axis that is labelled.
        weights: They broadcast to the labels, or to the values if they have as many dimensions.
            With the ``indices`` of `Groups.from_offsets` they are 1-D, and broadcast to those.
            Their products with the values are exact.
        initial: A number, or an array that broadcasts to the result: one more element of each
            sum. It may be ``out`` itself, which is then `np.add.at`, rounded once.
        fill: The result of a group that has no element. NaN makes an integer result float64.
        skipna: Leave out the NaNs of ``values``.
        mode: For a label outside [0, size): "raise" an IndexError, or "drop" its elements.

    See `sum` for the other arguments.

    >>> gr.group_sum([1e17, 5, 3, -1e17], [0, 1, 0, 0])
    array([3., 5.])
    >>> gr.group_sum([1, -1e17], [0, 0], initial=[1e17])
    array([1.])
    >>> gr.group_sum([[1, 2], [3, 4]], [0, 0], weights=[[1, 10], [0, 1]])
    array([[ 1, 24]])
    """
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    options = None if initial is None else {"initial": initial}
    if weights is None:
        return reduce_groups("group_sum", values, labels, size, given, options)
    options = {"weights": weights, "initial": initial}
    return reduce_groups(_WITH_WEIGHTS["group_sum"], values, labels, size, given, options)


@copy_of(_group_with_weights)
def group_mean() -> None:
    """Return the mean of each group, by its ``weights`` if given; NaN if empty. See `group_sum`.

    >>> gr.group_mean([1, 3, 5], [0, 0, 1], weights=[3, 1, 1])
    array([1.5, 5. ])
    """


@gives_array
def _group_variance(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    fill: float | None = None,
    skipna: bool = False,
    mode: Mode = "raise",
    ddof: float = 0,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    return reduce_groups(NAME, values, labels, size, given, {"ddof": ddof})


@copy_of(_group_variance)
def group_var() -> None:
    """Return the `var` of each group. See `group_sum`.

    >>> gr.group_var([1, 5, 7], [0, 0, 1])
    array([4., 0.])
    """


@copy_of(_group_variance)
def group_std() -> None:
    """Return the `std` of each group. See `group_sum`.

    >>> gr.group_std([1, 5, 7], [0, 0, 1])
    array([2., 0.])
    """


@gives_array
def _group_reduction(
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
    given = axis, skipna, mode, fill, dtype, out, where, device, stream
    return reduce_groups(NAME, values, labels, size, given)


@copy_of(_group_reduction)
def group_min() -> None:
    """Return the `min` of each group. See `group_sum`.

    Without ``fill``, an empty group gives NaN, or in an integer type a ValueError.

    >>> gr.group_min([4.0, 2.0, 7.0], [0, 0, 2])
    array([ 2., nan,  7.])
    """


@copy_of(_group_reduction)
def group_max() -> None:
    """Return the `max` of each group. See `group_min`.

    >>> gr.group_max([4, 2, 7], [0, 0, 2], fill=0)
    array([4, 0, 7])
    """


@copy_of(_group_reduction)
def group_count() -> None:
    """Count the elements of each group that are not left out. See `group_sum`.

    >>> gr.group_count([4.0, np.nan, 7.0], [0, 0, 1], skipna=True)
    array([1, 1])
    """


@copy_of(_group_reduction)
def group_argmin() -> None:
    """Return the position of each group's least element, or -1 if it has none. See `group_sum`.

    Positions count along the labelled axes in C order. The lowest wins a tie, and a NaN wins.

    >>> gr.group_argmin([4, 2, 7], [0, 0, 2])
    array([ 1, -1,  2])
    """


@copy_of(_group_reduction)
def group_argmax() -> None:
    """Return the position of each group's greatest element. See `group_argmin`.

    >>> gr.group_argmax([4, 2, 7], [0, 0, 1])
    array([0, 2])
    """


@copy_of(_group_reduction)
def group_first() -> None:
    """Return each group's element at the lowest position. See `group_sum`.

    Without ``fill``, an empty group gives NaN, or in an integer type a ValueError.

    >>> gr.group_first([4, 2, 7], [0, 0, 1])
    array([4, 7])
    """


@copy_of(_group_reduction)
def group_last() -> None:
    """Return each group's element at the highest position. See `group_first`.

    >>> gr.group_last([4, 2, 7], [0, 0, 1])
    array([2, 7])
    """
