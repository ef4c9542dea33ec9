"""Quantiles of a Dask array, by radix selection over its chunks.

Each pass counts the next digit of the ordered keys (csrc/numeric/keys.h), among those that start
as the keys of the wanted ranks are known to start. So memory does not grow with the array.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._base.dtypes import FLOAT16, numpy_dtype
from gpureduce._base.operations import Grouping, run_operation
from gpureduce._chunked.blocks import Job, flattened
from gpureduce._chunked.dask.blockwise import Blocks
from gpureduce._chunked.dask.passes import read_after
from gpureduce._map.expression import Expression
from gpureduce._map.mapping import map
from gpureduce._map.promotion import SIGNED
from gpureduce._rewrites.range_pass import on_host

_FEW_LINES = 64  # in a block; more are joined along the reduced axes instead
_MOST_CELLS = 1 << 20  # of a block, unless even digits of 8 bits need more


class _Line(NamedTuple):
    """One output's searches: for the lower neighbour of each quantile, and then for the upper."""

    prefixes: NDArray[np.uint64]
    ranks: NDArray[np.int64]  # among the keys that start with them
    weights: NDArray[np.float64]
    is_nan: bool


@dataclass(frozen=True)
class _OfLines:
    """A block of outputs, with something for each of them. Reduced axes have length 1."""

    shape: tuple[int, ...]
    lines: list[Any]


@dataclass(frozen=True)
class _Pass:
    job: Job
    known: int  # bits of the keys
    bits: int

    @property
    def dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.job.kind[1])

    def _flips(self) -> tuple[int, int]:
        """Return the bits that differ between a key and an element, with and without a sign bit."""
        code, sign = self.job.kind[1], 1 << 8 * self.dtype.itemsize - 1
        if code >= FLOAT16:
            return 2 * sign - 1, sign
        return (sign, sign) if code in SIGNED else (0, 0)

    def _count_line(self, values: Any, prefixes: Any) -> NDArray[np.int64]:
        """The first cell counts NaNs, and a row for each distinct prefix follows."""
        width, (negative, positive) = 8 * self.dtype.itemsize, self._flips()
        numbers = values[values == values] if self.job.kind[1] >= FLOAT16 else values
        bits = numbers.view(f"u{width // 8}")
        keys = map(lambda b: np.where(b >> width - 1, b ^ negative, b ^ positive), bits)
        digits = map(lambda k: (k >> width - self.known - self.bits).astype(np.uint64), keys)
        starts = np.unique(prefixes)
        found = digits.evaluate()
        if self.known > 0:
            found = found[np.isin(found >> self.bits, starts, kind="sort")]
            rows = np.searchsorted(starts, found >> self.bits).astype(np.uint64)
            found = rows << self.bits | found & (1 << self.bits) - 1
        bins = Grouping(len(starts) << self.bits, True)
        cells = run_operation("bincount", found, device="cpu", groups=bins)
        return np.append(len(values) - len(numbers), cells)

    def count(self, x: Any, y: Any, where: Any, weights: Any, *earlier: _OfLines) -> _OfLines:
        self.job.require_known_units((x, y, where, weights))
        (x, _, where, _), shape = self.job.spread((x, y, where, weights))
        x = x.evaluate() if isinstance(x, Expression) else x
        where = where.evaluate() if isinstance(where, Expression) else where
        kept = np.broadcast_to(
            on_host(np.ma.filled(where, False) if np.ma.isMA(where) else where, "where"), shape
        )
        if np.ma.isMA(x):
            x, kept = x.data, kept & ~np.ma.getmaskarray(x)
        x = on_host(x, "a").astype(self.dtype, copy=False)
        outputs = tuple(1 if axis in self.job.reduced else n for axis, n in enumerate(shape))
        counts = []
        for number, place in enumerate(np.ndindex(outputs)):
            line = tuple(
                slice(None) if axis in self.job.reduced else i for axis, i in enumerate(place)
            )
            prefixes = earlier[0].lines[number].prefixes if earlier else [0]
            counts.append(self._count_line(x[line][kept[line]], prefixes))
        return _OfLines(outputs, counts)

    def _begin(self, nans: int, count: int) -> _Line:
        """This follows gr_begin_search, in csrc/acc/quantile.h."""
        name = self.job.traits.name
        method = name.split()[1]
        last = max(count - 1, 0)
        position = last * self.job.options["fractions"].ravel()
        if self.job.options.get("in_percent"):
            position = np.minimum(position / 100, last)
        lower = {"higher": np.ceil, "nearest": np.rint}.get(method, np.floor)(position)
        weights = {"linear": position - lower, "midpoint": (position != lower) / 2}.get(
            method, 0 * position
        )
        ranks = np.append(lower, lower + (weights != 0)).astype(np.int64)
        is_nan = count == 0 or (nans > 0 and not name.startswith("nan"))
        return _Line(np.zeros(len(ranks), np.uint64), ranks, weights, is_nan)

    def _narrow_line(self, counts: NDArray[np.int64], before: _Line | None) -> _Line:
        ends = run_operation("cumsum", counts[1:].reshape(-1, 1 << self.bits), axis=1, device="cpu")
        line = before or self._begin(int(counts[0]), int(ends[0, -1]))
        if line.is_nan:
            return line
        rows = ends[np.unique(line.prefixes, return_inverse=True)[1]]
        digits = np.array(
            [row.searchsorted(rank, "right") for row, rank in zip(rows, line.ranks, strict=True)],
            int,
        )
        passed = np.where(digits > 0, rows[np.arange(len(rows)), digits - 1], 0)
        prefixes = line.prefixes << self.bits | digits.astype(np.uint64)
        return line._replace(prefixes=prefixes, ranks=line.ranks - passed)

    def narrow(self, nested: Any, *earlier: _OfLines) -> _OfLines:
        (counts,) = flattened(nested, _OfLines)
        before = earlier[0].lines if earlier else [None] * len(counts.lines)
        lines = [self._narrow_line(*pair) for pair in zip(counts.lines, before, strict=True)]
        return _OfLines(counts.shape, lines)

    def results(self, like: Any, found: _OfLines, *origins: Any) -> Any:
        for line, index in zip(found.lines, np.ndindex(found.shape), strict=True):
            if line.is_nan and self.job.checks_elements:
                raise self.job.nothing_to_choose(index, origins)
        negative, positive = self._flips()
        count, dtype = self.job.options["fractions"].size, numpy_dtype(self.job.result_code)
        results = np.full(
            (len(found.lines), count), np.nan if self.job.result_code >= FLOAT16 else 0, dtype
        )
        operation = _core.OPERATIONS[
            "quantile linear" if self.job.result_code >= FLOAT16 else "quantile lower"
        ]
        for line, row in zip(found.lines, results, strict=True):
            keys = line.prefixes.astype(f"u{self.dtype.itemsize}")
            is_positive = keys >> 8 * self.dtype.itemsize - 1
            pairs = (
                np.where(is_positive, keys ^ positive, keys ^ negative)
                .view(self.dtype)
                .reshape(2, -1)
            )
            for which in range(0 if line.is_nan else count):
                # Between two elements, the position is the weight itself.
                arguments = (
                    pairs[:, which],
                    None,
                    True,
                    None,
                    None,
                    row[which, ...],
                    False,
                    "cpu",
                    None,
                )
                _core.reduce(operation, *arguments, fractions=np.array(line.weights[which]))
        result = results.T.reshape(self.job.options["fractions"].shape + found.shape)
        return result if isinstance(like, np.ndarray) else _core.copy_beside(like, result)


def _added(nested: Any, computing_meta: bool = False, **_reduction: object) -> Any:
    if computing_meta or isinstance(nested, _OfLines):
        return nested
    first, *others = flattened(nested, _OfLines)
    for other in others:
        first = replace(first, lines=[a + b for a, b in zip(first.lines, other.lines, strict=True)])
    return first


def _by_passes(job: Job, name: str, blocks: Blocks, like: Any, bits: int) -> Any:
    axes, opaque = tuple(range(len(job.shape))), np.empty((0,) * len(job.shape), object)
    tree = {"keepdims": True, "dtype": object, "concatenate": False, "meta": opaque}
    earlier: list[Any] = []
    for known in range(0, 8 * numpy_dtype(job.kind[1]).itemsize, bits):
        step, again = _Pass(job, known, bits), list(blocks.indexed)
        if earlier:
            again[::2] = [read_after(array, earlier[0]) for array in again[::2]]
        counts = (
            blocks._replace(indexed=again)
            .beside(*earlier)
            .map(step.count, dict.fromkeys(job.reduced, 1), meta=opaque, token=f"{name}-count")
        )
        merged = da.reduction(counts, _added, _added, job.reduced, name=name, **tree)
        searches = da.blockwise(
            step.narrow,
            axes,
            merged,
            axes,
            *earlier,
            meta=opaque,
            align_arrays=False,
            token=f"{name}-narrow",
        )
        earlier = [searches, axes]
    new_axes = dict(zip([-1], job.options["fractions"].shape, strict=False))
    return da.blockwise(
        partial(step.results, like),
        (*new_axes, *axes),
        *earlier,
        *blocks.origins_of_outputs(job),
        align_arrays=False,
        new_axes=new_axes,
        meta=like,
        token=name,
    )


def quantiles(job: Job, name: str, blocks: Blocks, like: Any) -> Any:
    """Return them with the reduced axes kept, after any axis of the fractions."""
    chunks, fractions = blocks.chunks, job.options["fractions"]
    lines = math.prod(max(chunks[axis]) for axis in chunks if axis not in job.reduced)
    is_cut = any(len(chunks[axis]) > 1 for axis in job.reduced)
    if is_cut and lines <= _FEW_LINES and not job.grouping:
        is_narrow = numpy_dtype(job.kind[1]).itemsize == 1
        bits = 8 if is_narrow or 2 * lines * fractions.size << 16 > _MOST_CELLS else 16
        return _by_passes(job, name, blocks, like, bits)
    lengths = dict.fromkeys(job.reduced, 1)
    if job.grouping:
        lengths[job.reduced[0]] = job.grouping.size
    new_axes = dict(zip([-1], fractions.shape, strict=False))
    whole = blocks.in_whole_lines(job.reduced)
    return whole.beside(*whole.origins_of_outputs(job)).map(
        job.reduce_whole, lengths, new_axes=new_axes, meta=like, token=name
    )
