"""Rows for the operators that add terms into the cells that an index names.

The backward passes of ``x[i]``, `gather` and `index_select` are among them.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
import torch
from torch import Tensor

from gpureduce._api.extremes import minmax
from gpureduce._api.groupby import group_count, group_mean, group_sum
from gpureduce._api.groups import Groups
from gpureduce._arrays.adapter import Shape
from gpureduce._integrations.torch.switch.cells import (
    Update,
    add,
    add_scaled,
    average,
    flat_labels,
    in_batches,
    one_byte_as,
    overwrite,
    positions_along,
    scatter,
    target_of,
)
from gpureduce._integrations.torch.switch.table import (
    Kernel,
    add_row,
    checked,
    replaces,
    require,
    require_floats,
    require_index,
)
from gpureduce._map.mapping import map

_NOT_A_SUM = "not a sum"
# By the reduction's name, and by whether what a cell held counts.
_UPDATES: dict[tuple[str, bool], Update] = {
    ("sum", True): add,
    ("mean", True): average,
    ("sum", False): partial(overwrite, False),
    ("mean", False): partial(overwrite, True),
}


def updates(operator: str, out: str) -> Callable[[Kernel], Kernel]:
    """Add all three forms of an operator. The row's first argument says if it works in place."""

    def decorate(function: Kernel) -> Kernel:
        name, dot, overload = operator.partition(".")
        add_row(operator, partial(function, False), out)
        add_row(f"{name}_{dot}{overload}", partial(function, True))
        return function

    return decorate


def _with_an_axis(x: Tensor) -> Tensor:
    """PyTorch's scatters take a scalar for a vector of one element."""
    return x if x.ndim else x.view(1)


def _by_rows(
    update: Update, in_place: bool, x: Tensor, dim: int, index: Tensor, source: Tensor
) -> Tensor:
    """Scatter whole slices along ``dim``, by a vector of indices."""
    require_floats(x, source)
    require_index(index, x)
    require(index.ndim <= 1 and source.ndim == x.ndim)
    labels, terms = _with_an_axis(index), _with_an_axis(source)
    shape = list(x.shape or [1])
    length, shape[dim] = shape[dim], labels.numel()
    require(list(terms.shape) == shape)
    checked(one_byte_as((length,), labels).gather, 0, labels)
    target = target_of(x, in_place, index, source)
    cells = _with_an_axis(target)
    if dim % len(shape):
        cells, terms = cells.movedim(dim, 0), terms.movedim(dim, 0)
    scatter(update, cells, 1, labels, terms)
    return target


@updates("index_add", out="out")
def index_add(
    in_place: bool, x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: float = 1
) -> Tensor:
    require(not isinstance(alpha, complex))
    update = add if alpha == 1 else partial(add_scaled, checked(x.new_full, (), alpha))
    return _by_rows(update, in_place, x, dim, index, source)


@updates("index_reduce", out="out")
def index_reduce(
    in_place: bool,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    require(reduce == "mean", _NOT_A_SUM)
    return _by_rows(_UPDATES[reduce, include_self], in_place, x, dim, index, source)


@lru_cache(256)
def _axes_of_scatter(
    dim: int, target: Shape, index: Shape, index_strides: Shape, source: Shape
) -> tuple[Shape, Shape, Shape]:
    """Return the part of the target that is reached, the labelled axes, and all with those first.

    Along an axis where the index only repeats itself, a whole row shares one label.
    """
    require(len(target) == len(index) == len(source))
    axes = range(len(index))
    dim = axes[dim]
    require(all(index[a] <= source[a] and (a == dim or index[a] <= target[a]) for a in axes))
    labelled = tuple(a for a in axes if a == dim or (index[a] > 1 and index_strides[a]))
    order = labelled + tuple(a for a in axes if a not in labelled)
    return (*index[:dim], target[dim], *index[dim + 1 :]), labelled, order


def _arranged(x: Tensor, shape: Shape, axes: Shape) -> Tensor:
    """View the first ``shape`` of a tensor along some of its axes, in their order."""
    if x.shape == shape and axes == tuple(range(len(shape))):
        return x
    strides = x.stride()
    return x.as_strided([shape[axis] for axis in axes], [strides[axis] for axis in axes])


def _by_elements(update: Update, place: int, cells: Tensor, index: Tensor, terms: Tensor) -> None:
    """The index gives each term's coordinate along one axis, and the term keeps its others."""
    axes = range(index.ndim)
    coordinates = [index if axis == place else positions_along(axis, index) for axis in axes]
    scatter(update, cells, index.ndim, flat_labels(coordinates, cells.shape), terms)


@updates("scatter_add", out="out")
@updates("scatter_reduce.two", out="two_out")
def scatter_reduce(
    in_place: bool,
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str = "sum",
    *,
    include_self: bool = True,
) -> Tensor:
    require(reduce in ("sum", "mean"), _NOT_A_SUM)
    require_floats(x, source)
    require(index.numel(), "no elements")
    require_index(index, x)
    index, source = _with_an_axis(index), _with_an_axis(source)
    shape = index.shape
    reached, labelled, order = _axes_of_scatter(
        dim, x.shape or (1,), shape, index.stride(), source.shape
    )
    labels, place = _arranged(index, shape, labelled), labelled.index(dim % len(shape))
    checked(one_byte_as(tuple([reached[axis] for axis in labelled]), x).gather, place, labels)
    target = target_of(x, in_place, index, source)
    cells, terms = _arranged(_with_an_axis(target), reached, order), _arranged(source, shape, order)
    update = _UPDATES[reduce, include_self]
    if len(labelled) == 1:
        scatter(update, cells, 1, labels, terms)
    elif place == 0:
        _by_elements(update, place, cells, labels, terms)
    else:
        for batch in in_batches(cells, labels, terms):
            _by_elements(update, place, *batch)
    return target


@updates("scatter.reduce", out="reduce_out")
def scatter_with_reduce(
    in_place: bool, x: Tensor, dim: int, index: Tensor, source: Tensor, *, reduce: str
) -> Tensor:
    require(reduce == "add", _NOT_A_SUM)
    return scatter_reduce(in_place, x, dim, index, source)


def _integer_indices(x: Tensor, indices: Sequence[Tensor | None]) -> dict[int, Tensor]:
    """Return the index of each axis that has one. A mask makes the host wait, as in PyTorch."""
    found, axis = {}, 0
    for index in indices:
        if index is None:
            axis += 1
            continue
        require(index.is_cpu or index.device == x.device)
        vectors = [index]
        if index.dtype is torch.bool:
            require(index.ndim and index.shape == x.shape[axis : axis + index.ndim])
            vectors = index.nonzero().unbind(1)
        for vector in vectors:
            found[axis] = vector.to(x.device) if vector.is_cpu else vector
            require_index(found[axis], x)
            axis += 1
    require(found and axis <= x.ndim)
    return found


@replaces("_index_put_impl_")
def index_put_(
    x: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
) -> Tensor:
    """Every form of `index_put` ends here. ``unsafe`` says that a forward pass did the checks."""
    require(accumulate, _NOT_A_SUM)
    values = values.to(x.device) if values.is_cpu and not values.ndim else values
    require_floats(x, values)
    by_axis = _integer_indices(x, indices)
    axes, given = list(by_axis), list(by_axis.values())
    lengths = tuple(x.shape[axis] for axis in axes)
    if not unsafe or x.is_cpu:
        checked(torch.ops.aten.index.Tensor, one_byte_as(lengths, x), given)
    wrapped = [index.remainder(length) for index, length in zip(given, lengths, strict=True)]
    labels = checked(flat_labels, wrapped, lengths) if len(axes) > 1 else wrapped[0]
    require(labels.numel(), "no elements")

    others = [axis for axis in range(x.ndim) if axis not in by_axis]
    # Indices that stand side by side put their shape in their own place, and others put it first.
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    cells = _arranged(target_of(x, True, values, *given), x.shape, (*axes, *others))
    row = cells.shape[len(axes) :]
    shape = (*row[:first], *labels.shape, *row[first:])
    terms = values if values.shape == shape else checked(values.expand, shape)
    if first:
        terms = terms.movedim(tuple(range(first, first + labels.ndim)), tuple(range(labels.ndim)))
    if not labels.ndim:
        labels, terms = labels.unsqueeze(0), terms.unsqueeze(0)
    scatter(add, cells, len(axes), labels, terms)
    return x


@replaces("put_")
def put_(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    require(accumulate, _NOT_A_SUM)
    require_floats(x, source, takes_empty=True)
    require(index.dtype is torch.int64 and index.device == x.device)
    require(index.numel() == source.numel())
    checked(torch.ops.aten.index.Tensor, one_byte_as((x.numel(),), x), [index])
    cells = _with_an_axis(target_of(x, True, index, source))
    scatter(add, cells, cells.ndim, index.flatten().remainder(x.numel()), source.flatten())
    return x


@replaces("segment_reduce")
def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    require(reduce in ("sum", "mean"), _NOT_A_SUM)
    require_floats(data)
    given = lengths if offsets is None else offsets
    require(given is not None and indices is None and data.ndim)
    assert given is not None
    require_index(given, data)
    require(given.ndim == 1 and axis in (0, -data.ndim), "segments along a later axis")
    require(reduce == "sum" or not initial, "a mean with an initial value")
    if offsets is None:
        require(len(given), "no elements")
        offsets = torch.constant_pad_nd(given.cumsum(0), (1, 0))
        require(unsafe or (given.min() >= 0) & (offsets[-1] == len(data)))
    segments = Groups.from_offsets(offsets, mode="drop")
    if reduce == "mean":
        return group_mean(data, segments, fill=initial, mode="drop")
    start = None if initial is None else checked(data.new_full, (), initial)
    return group_sum(data, segments, initial=start, mode="drop")


@replaces("bincount")
def bincount(x: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    require(weights is not None, "not real floats")
    assert weights is not None
    require_floats(weights)
    require(x.dtype in (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8))
    require(x.ndim == 1 and x.shape == weights.shape and x.device == weights.device)
    least, greatest = torch.stack(minmax(x)).tolist()
    require(least >= 0 and minlength >= 0 and greatest < 2**40)
    dtype = torch.float32 if weights.dtype is torch.float32 else torch.float64
    return group_sum(weights, x, max(greatest + 1, minlength), dtype=dtype, mode="drop")


@replaces("histc", out="out")
def histc(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Tensor:
    """Count by PyTorch's formula for a value's bin, which is not always NumPy's bin."""
    require_floats(x)
    require(x.element_size() > 2, "16-bit floats")
    require(bins > 0 and isinstance(low, int | float) and isinstance(high, int | float))
    if low == high:
        low, high = torch.stack(minmax(x)).tolist()
    if low == high:
        low, high = low - 1, high + 1
    real = np.float32 if x.dtype is torch.float32 else np.float64
    require(max(abs(low), abs(high), high - low) < float(np.finfo(real).max))
    start, stop = real(low), real(high)
    require(start < stop and math.isfinite(stop - start))

    def bin_of(value: Tensor) -> object:
        place = ((value - start) * real(bins) / (stop - start)).astype(np.int32)
        return np.where((value >= start) & (value <= stop), np.minimum(place, bins - 1), -1)

    labels = map(bin_of, _with_an_axis(x)).evaluate()
    return group_count(labels, labels, bins, dtype=x.dtype, mode="drop")
