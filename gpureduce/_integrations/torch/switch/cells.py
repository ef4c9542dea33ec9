"""What all scatters share: checking an index, making labels of it, and adding into the cells.

A scatter's target is seen as cells along its first axes, each of which holds a row. The terms have
one row for each label, along their first axes.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Protocol

import torch
from torch import Tensor

from gpureduce._api.groupby import group_count, group_mean, group_sum
from gpureduce._arrays.adapter import Shape
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._core import reduce
from gpureduce._integrations.torch.switch.table import checked, may_cache, overlap, require

# The engine visits every cell. Where a target has this many cells for each label, and this many
# elements, it is quicker to pick out the cells that have terms.
_CELLS_PER_LABEL = 16
_LARGE_TARGET = {"cpu": 2**16, "cuda": 2**23}
# The engine reads all labels for each window of cells whose sums fit the cache. A batch of this
# many cells is a window or two, and repays a call of its own if it has many labels.
_CELLS_OF_BATCH, _CELLS_PER_BATCHED_LABEL = 6 * 2**20, 4
_SUM, _dropping = OPERATIONS["group_sum"], lru_cache(Grouping)


class Update(Protocol):
    """A way to change a vector of cells by the terms of their labels."""

    def __call__(self, cells: Tensor, labels: Tensor, terms: Tensor, /) -> None: ...


def target_of(x: Tensor, in_place: bool, *inputs: Tensor) -> Tensor:
    """Return the tensor that a scatter is to write to."""
    if not in_place:
        return x.clone(memory_format=torch.contiguous_format)
    require(x.is_contiguous() or torch._debug_has_internal_overlap(x) != 1)
    for given in inputs:
        require(not overlap(x, given))
    return x


def _repeated_byte(shape: Shape, device: torch.device) -> Tensor:
    return torch.empty_strided(shape, (0,) * len(shape), dtype=torch.uint8, device=device)


_cached_byte = lru_cache(256)(_repeated_byte)


def one_byte_as(shape: Shape, beside: Tensor) -> Tensor:
    """Return a tensor that is there only to be indexed, so that PyTorch checks the index.

    On a GPU a bad index then fails PyTorch's usual assertion, and the host does not wait.
    """
    return (_cached_byte if may_cache(beside) else _repeated_byte)(shape, beside.device)


def check_range(index: Tensor, length: int) -> None:
    checked(one_byte_as((length, *index.shape[1:]), index).gather, 0, index)


def flat_labels(coordinates: Sequence[Tensor], lengths: Sequence[int]) -> Tensor:
    """Number the cells at some coordinates, which broadcast, in C order."""
    labels = coordinates[0]
    for coordinate, length in zip(coordinates[1:], lengths[1:], strict=False):
        labels = torch.add(coordinate, labels.long(), alpha=length)
    return labels


def positions_along(axis: int, like: Tensor) -> Tensor:
    """Return each element's coordinate along one axis, in a shape that broadcasts to ``like``."""
    positions = torch.arange(like.shape[axis], device=like.device)
    return positions.view(-1, *[1] * (like.ndim - 1 - axis))


def in_batches(cells: Tensor, labels: Tensor, terms: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Cut the three alike along their first axis, along which no term leaves its place."""
    length = max(_CELLS_OF_BATCH * len(cells) // cells.numel(), 1)
    if length >= len(cells) or cells.numel() > _CELLS_PER_BATCHED_LABEL * terms.numel():
        return iter([(cells, labels, terms)])
    return zip(cells.split(length), labels.split(length), terms.split(length), strict=True)


def add(cells: Tensor, labels: Tensor, terms: Tensor) -> None:
    """This is `group_sum` into the cells, without the Python that small scatters would feel."""
    groups = _dropping(cells.shape[0], False)
    reduce(
        _SUM, terms, labels, True, 0, None, cells, False, None, None, groups=groups, initial=cells
    )


def add_scaled(weights: Tensor, cells: Tensor, labels: Tensor, terms: Tensor) -> None:
    group_sum(terms, labels, len(cells), weights=weights, initial=cells, out=cells, mode="drop")


def average(cells: Tensor, labels: Tensor, terms: Tensor) -> None:
    """Give each cell the mean of its terms and of what it held."""
    labels = torch.cat([positions_along(0, cells).view(-1), labels.flatten()])
    terms = torch.cat([cells, terms.reshape(-1, *cells.shape[1:])])
    group_mean(terms, labels, len(cells), out=cells, mode="drop")


def overwrite(takes_mean: bool, cells: Tensor, labels: Tensor, terms: Tensor) -> None:
    """Give each cell that has terms their sum or their mean, whatever it held."""
    found = (group_mean if takes_mean else group_sum)(terms, labels, len(cells), mode="drop")
    has_terms = group_count(labels, labels, len(cells), mode="drop") > 0
    torch.where(has_terms.view(-1, *[1] * (cells.ndim - 1)), found, cells, out=cells)


def _update_few(update: Update, cells: Tensor, labels: Tensor, terms: Tensor) -> None:
    """Update only the cells that have terms, in a copy that has a slot for each label.

    Equal labels share the last of their slots. Both scatters here take a maximum, since PyTorch's
    deterministic mode would sort for a plain write.
    """
    flat = labels.flatten().long()
    last = flat.new_empty(len(cells))
    last.scatter_reduce_(0, flat, positions_along(0, flat), "amax", include_self=False)
    slots, rows = last.index_select(0, flat), cells.index_select(0, flat)
    update(rows, slots.view(labels.shape), terms)
    places = flat.view(-1, *[1] * (cells.ndim - 1)).expand_as(rows)
    cells.scatter_reduce_(0, places, rows.index_select(0, slots), "amax", include_self=False)


def scatter(update: Update, target: Tensor, axes: int, labels: Tensor, terms: Tensor) -> None:
    """Update the cells along the first ``axes`` of ``target``. All labels must be in range."""
    if not (count := labels.numel()):
        return
    cells = target if axes == 1 else target.flatten(0, axes - 1)
    if (
        cells.shape[0] > _CELLS_PER_LABEL * count
        and cells.numel() > _LARGE_TARGET[cells.device.type]
    ):
        _update_few(update, cells, labels, terms)
    else:
        update(cells, labels, terms)
    if axes != 1 and cells.data_ptr() != target.data_ptr():  # the axes did not merge in place
        target.copy_(cells.view(target.shape))
