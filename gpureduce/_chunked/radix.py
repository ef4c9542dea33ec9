"""Quantiles of an array in blocks, by radix selection.

Each pass counts the next digit of the ordered keys (csrc/numeric/keys.h), among those that start
as the keys of the wanted ranks are known to start. So memory does not grow with the array. The
keys, the counts, the ranks and the rounding are the engine's; this module only keeps them together.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._base.call import run_operation
from gpureduce._base.dtypes import ITEM_SIZES, numpy_dtype
from gpureduce._chunked.blocks import BlockPlan, Origin
from gpureduce._map.expression import Expression
from gpureduce._rewrites.range_pass import on_host

FEW_LINES = 64  # in a block; more are joined along the reduced axes instead
_MOST_CELLS = 1 << 20  # of a block, unless even digits of 8 bits need more

_Item = TypeVar("_Item")
_Counts = NDArray[np.int64]  # of the NaNs, and then a row of cells for each distinct prefix


class _Searches(NamedTuple):
    """One output's searches: for the lower neighbour of each quantile, and then for the upper."""

    prefixes: NDArray[np.uint64]  # the known bits of the keys, at the top
    ranks: NDArray[np.int64]  # among the keys that start with those bits
    weights: list[float]  # of the upper neighbours
    is_empty: bool
    has_nan: bool


@dataclass(frozen=True)
class _OfLines(Generic[_Item]):
    """A block of outputs, with an item for each of them. Reduced axes have length 1."""

    shape: tuple[int, ...]
    lines: list[_Item]


def added(parts: list[_OfLines[_Counts]]) -> _OfLines[_Counts]:
    lines = zip(*(part.lines for part in parts), strict=True)
    totals = [run_operation("sum", np.stack(line), axis=0, device="cpu") for line in lines]
    return replace(parts[0], lines=totals)


@dataclass(frozen=True)
class Pass:
    plan: BlockPlan
    known: int  # bits of the keys
    bits: int

    def count(self, blocks: list[object], *earlier: _OfLines[_Searches]) -> _OfLines[_Counts]:
        plan = self.plan
        plan.require_known_units(blocks)
        (x, _, _, where), shape = plan.spread(blocks)
        x, where = (a.evaluate() if isinstance(a, Expression) else a for a in (x, where))
        where = np.ma.filled(where, False) if np.ma.isMA(where) else where
        kept = np.broadcast_to(on_host(where, "where"), shape)
        if np.ma.isMA(x):
            x, kept = x.data, kept & ~np.ma.getmaskarray(x)
        x = on_host(x, "a").astype(numpy_dtype(plan.kind[1]), copy=False)
        outputs, counts = plan.kept(shape), []
        for number, place in enumerate(np.ndindex(outputs)):
            line = tuple(slice(None) if axis in plan.reduced else i for axis, i in enumerate(place))
            prefixes = earlier[0].lines[number].prefixes if earlier else np.zeros(1, np.uint64)
            values, rows = x[line][kept[line]], np.unique(prefixes)
            counts.append(_core.count_digits(plan.kind, values, rows, self.known, self.bits))
        return _OfLines(outputs, counts)

    def _begin(self, nans: int, count: int) -> _Searches:
        call, kind = self.plan.call, self.plan.kind
        fractions = np.asarray(call.fractions).ravel().tolist()
        begun = [_core.begin_search(kind, count, q, call.in_percent) for q in fractions]
        ranks = [rank for rank, _ in begun] + [rank + (weight != 0) for rank, weight in begun]
        prefixes, weights = np.zeros(len(ranks), np.uint64), [weight for _, weight in begun]
        return _Searches(prefixes, np.array(ranks, np.int64), weights, count == 0, nans > 0)

    def _narrow_line(self, counts: _Counts, before: _Searches | None) -> _Searches:
        ends = run_operation("cumsum", counts[1:].reshape(-1, 1 << self.bits), axis=1, device="cpu")
        line = before or self._begin(int(counts[0]), int(ends[0, -1]))
        if line.is_empty:
            return line
        rows = np.unique(line.prefixes, return_inverse=True)[1]
        pairs = zip(rows, line.ranks, strict=True)
        digits = np.array([ends[row].searchsorted(rank, "right") for row, rank in pairs], int)
        passed = np.where(digits > 0, ends[rows, digits - 1], 0)
        prefixes = line.prefixes | digits.astype(np.uint64) << np.uint64(
            64 - self.known - self.bits
        )
        return line._replace(prefixes=prefixes, ranks=line.ranks - passed)

    def narrow(
        self, counts: _OfLines[_Counts], *earlier: _OfLines[_Searches]
    ) -> _OfLines[_Searches]:
        before = earlier[0].lines if earlier else [None] * len(counts.lines)
        return _OfLines(counts.shape, list(map(self._narrow_line, counts.lines, before)))


def passes_for(plan: BlockPlan, lines: int) -> list[Pass]:
    """Return the passes over blocks of at most so many lines."""
    key_bits, searches = 8 * ITEM_SIZES[plan.kind[1]], 2 * lines * math.prod(plan.quantile_axes)
    bits = 8 if key_bits == 8 or searches << 16 > _MOST_CELLS else 16
    return [Pass(plan, known, bits) for known in range(0, key_bits, bits)]


def results_of(plan: BlockPlan, like: object, found: _OfLines[_Searches], *origins: Origin) -> Any:
    bits = []
    for line, index in zip(found.lines, np.ndindex(found.shape), strict=True):
        if line.is_empty and plan.checks_elements:
            raise plan.nothing_to_choose(index, origins)
        lowers, uppers = line.prefixes.reshape(2, -1).tolist()
        neighbours, flags = (
            zip(lowers, uppers, line.weights, strict=True),
            (line.is_empty, line.has_nan),
        )
        bits.append([_core.round_quantile(plan.kind, *pair, *flags) for pair in neighbours])
    words = np.array(bits, np.uint64).astype(f"u{ITEM_SIZES[plan.spec.code]}")
    result = words.view(numpy_dtype(plan.spec.code)).T.reshape(plan.quantile_axes + found.shape)
    return result if isinstance(like, np.ndarray) else _core.copy_beside(like, result)
