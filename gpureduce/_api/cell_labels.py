"""Labels each point with the cell of a grid that it falls in, as a formula of its coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from itertools import accumulate
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._api.gathers import take
from gpureduce._arrays.adapter import is_lazy, is_on_gpu
from gpureduce._base.dtypes import BFLOAT16, numpy_dtype
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe, is_plain
from gpureduce._rewrites.operands import needs_dask

_MOST_COMPARED = 16  # edges that a formula compares with one by one
_MOST_ARRAYS = 12  # of a formula


class _EqualBins(NamedTuple):
    """Edges that are a start and multiples of a step, rounded as `np.linspace` rounds them."""

    start: np.floating[Any]
    step: np.floating[Any]
    bins: int

    def edge(self, number: Any) -> Any:
        return number.astype(self.step.dtype) * self.step + self.start

    def nearest_edge(self, x: Any) -> Any:
        return np.minimum(np.rint((x - float(self.start)) * (1 / float(self.step))), self.bins - 1)

    def bin_of(self, x: Any) -> Any:
        """The guess rises with x and is right at each edge, so it is at most one too many."""
        guess = self.nearest_edge(x)
        return guess - (x < self.edge(guess))


def _as_equal_bins(edges: NDArray[Any]) -> _EqualBins | None:
    """Return a formula that gives every edge but the last, if there is one."""
    lower, bins = edges[:-1], len(edges) - 1
    numbers = np.arange(bins, dtype=np.float64)
    for kind in (np.float64, np.float32):
        with np.errstate(all="ignore"):
            start = kind(edges[0])
            equal = _EqualBins(start, (kind(edges[-1]) - start) / kind(bins), bins)
            if not 1e-300 < float(equal.step) < np.inf:
                continue
            if (equal.edge(numbers) == lower).all() and (
                equal.nearest_edge(lower) == numbers
            ).all():
                return equal
    return None


def _edges_reached(edges: NDArray[Any], x: Any) -> Any:
    return sum(((x >= edge).astype(np.int32) for edge in edges), np.int32(0))


def _searched(edges: NDArray[Any], device: str | None, stream: object, column: object) -> Any:
    """Store the bin of each element. A formula narrows it to a few, and each pass halves those."""
    inner, step = edges[1:-1], 1
    while len(inner) // step > _MOST_COMPARED:
        step *= 2
    coarse = partial(_edges_reached, inner[step - 1 :: step])
    found = map(lambda x: coarse(x.astype(edges.dtype)) * step, column)._magnitudes(device, stream)
    table = _core.copy_beside(found, edges) if is_on_gpu(found) else edges

    def advance(half: int, own: Any, x: Any, edge: Any) -> Any:
        return np.where(
            (own + half <= len(inner)) & (x.astype(edges.dtype) >= edge), own + half, own
        )

    while step := step // 2:
        next_edges = take(table, map(np.add, found, step), 0, stream)
        found = map(partial(advance, step), found, column, next_edges)._magnitudes(device, stream)
    return found


@dataclass(frozen=True, eq=False)
class Axis:
    """One coordinate's edges, in the type in which it is compared with them."""

    edges: NDArray[Any]
    bin_of: Callable[[Any], Any] | None  # for an element between the ends; None if it takes passes
    is_remembered: bool = False  # so later calls may bring it again

    @classmethod
    def of(cls, edges: NDArray[Any], dtype: np.dtype[Any]) -> "Axis":
        common = np.result_type(edges.dtype, dtype)
        if common.kind == "f":
            edges = edges.astype(np.float64)
        else:
            edges = edges.astype(np.uint64 if common == np.uint64 else np.int64)
        # Integers are compared as they are, and doubles hold them all up to 2^53.
        fits = len(edges) > 2 and (common.kind == "f" or abs(edges.astype(float)).max() < 2**53)
        if fits and (equal := _as_equal_bins(edges.astype(np.float64))):
            return cls(edges.astype(np.float64), equal.bin_of)
        return cls(
            edges,
            partial(_edges_reached, edges[1:-1]) if len(edges) <= _MOST_COMPARED + 2 else None,
        )

    def search(self, column: Any, device: str | None, stream: object) -> Any:
        search = partial(_searched, self.edges, device, stream)
        if not needs_dask(column):
            return search(column)
        lazy = column if is_lazy(column) else map(lambda x: x, column)._magnitudes()
        return lazy.map_blocks(search, meta=lazy._meta.astype(np.int32))


def _label(axes: Sequence[Axis], kind: type, *given: Any) -> Any:
    """Take a coordinate for each axis, the bins that were searched, and then any earlier label."""
    others = iter(given[len(axes) :])
    bins, betweens = [], []
    for x, axis in zip(given, axes, strict=False):
        compared = x.astype(axis.edges.dtype)
        bins.append(axis.bin_of(compared) if axis.bin_of else next(others))
        betweens.append((compared >= axis.edges[0]) & (compared <= axis.edges[-1]))
    if (cell := next(others, None)) is not None:
        betweens.append(cell >= 0)
    for own, axis in zip(bins, axes, strict=True):
        cell = own if cell is None else cell * np.float64(len(axis.edges) - 1) + own
    return np.where(reduce(np.logical_and, betweens), cast(Any, cell), -1).astype(kind)


@lru_cache(32)
def _formula(axes: tuple[Axis, ...], kind: type, codes: tuple[int, ...]) -> Expression:
    """Tracing takes longer than a small histogram. A repeated call has the very same axes."""
    samples = [np.empty(0, numpy_dtype(code)) for code in codes]
    return map(partial(_label, axes, kind), *samples)


def cell_labels(
    columns: Sequence[object], axes: Sequence[Axis], cells: int, device: str | None, stream: object
) -> Expression:
    """Return the number of each point's cell in C order, or -1 for a point outside the grid."""
    # A formula takes only so many arrays, so the labels of the first axes may have to be stored.
    taken = accumulate(len(arrays_of(own)) + 1 for own in reversed(columns))
    first = len(axes) - max(sum(count < _MOST_ARRAYS for count in taken), 1)
    pairs = zip(columns[first:], axes[first:], strict=True)
    stored = [axis.search(column, device, stream) for column, axis in pairs if not axis.bin_of]
    if first > 0:
        earlier = cell_labels(columns[:first], axes[:first], cells, device, stream)
        stored.append(earlier._magnitudes(device, stream))
    kind, arrays = np.int32 if cells < 2**31 else np.int64, [*columns[first:], *stored]
    kinds: list[type] = [type(own) for own in arrays]
    if all(axis.is_remembered for axis in axes) and all(
        k is np.ndarray or is_plain(k) for k in kinds
    ):
        codes = tuple(describe(own, "sample")[1] for own in arrays)
        if BFLOAT16 not in codes:  # which NumPy may lack
            return _formula(tuple(axes[first:]), kind, codes)._over(arrays)
    return map(partial(_label, axes[first:], kind), *arrays)
