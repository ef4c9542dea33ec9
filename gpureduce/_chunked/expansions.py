"""Short exact sums, for many outputs that take a few elements at a time, such as pixels.

An output's sum is an expansion of a few doubles (csrc/cpu/exact/expansions.h). Only an output that
outgrows it also gets a state, and its sum is then the expansion plus the state.
"""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._base.call import Call, run_operation
from gpureduce._base.dtypes import type_code
from gpureduce._base.memory import require_host_memory
from gpureduce._base.operations import BY_NUMBER, StateKind
from gpureduce._chunked.states import ANY_COUNT, empty_states

# With fewer outputs their states are small, and with more elements each the chunk is larger still.
_FEWEST_OUTPUTS = 256
_MOST_ELEMENTS = 256
_WIDENED_OUTPUTS = 8192  # at a time

_Indices = NDArray[np.intp]


class Rows(NamedTuple):
    """A chunk as a matrix with a column for each output. What is left out is zero."""

    values: NDArray[Any]
    counts: NDArray[np.int64]  # of each output, or one for all

    @property
    def nbytes(self) -> int:
        return self.values.nbytes + self.counts.nbytes


def as_rows(
    kind: StateKind, chunk: Any, where: Any, axes: Sequence[int], device: str | None
) -> Rows | None:
    """Return a chunk that has been checked as rows, or None if states suit it better."""
    plain = (np.ndarray, np.ma.MaskedArray)
    if type(chunk) not in plain or not (where is True or type(where) is np.ndarray):
        return None
    elements = math.prod(chunk.shape[axis] for axis in axes)
    is_wide = 0 < elements <= _MOST_ELEMENTS and chunk.size >= elements * _FEWEST_OUTPUTS
    on_cpu = (device or os.environ.get("GPUREDUCE_DEVICE") or "cpu") == "cpu"
    if not (is_wide and on_cpu and _core.expansion_levels(kind)):
        return None
    require_host_memory(chunk.size // elements * _core.expansion_levels(kind) * 8, "the exact sums")
    require_host_memory(chunk.nbytes, "a dense copy of the chunk")

    def as_matrix(array: Any) -> Any:
        return np.moveaxis(array, axes, range(len(axes))).reshape(elements, -1)

    values = np.asarray(chunk)
    masks = [] if where is True else [where]
    if np.ma.getmask(chunk) is not np.ma.nomask:
        masks.append(~chunk.mask)
    if BY_NUMBER[kind[0]].skips_nan:
        masks.append(values == values)
    counts = np.array(elements, np.int64)
    if masks:
        keep = np.ones(values.shape, bool)
        for mask in masks:
            np.logical_and(keep, mask, out=keep)
        values = np.where(keep, values, np.zeros((), values.dtype))
        counts = run_operation("count_nonzero", as_matrix(keep), axis=0, device="cpu")
    return Rows(np.require(as_matrix(values), values.dtype.newbyteorder("="), ["C", "A"]), counts)


@dataclass(frozen=True)
class Expansions:
    """The sums of a block of outputs, in C order. No array of it is ever changed."""

    kind: StateKind
    shape: tuple[int, ...]
    levels: NDArray[np.float64]
    counts: NDArray[np.int64]  # of each output, or one for all
    outgrown: _Indices  # the outputs that also have a state, in order
    states: NDArray[np.int64]  # of the outgrown outputs; their counts mean nothing

    @classmethod
    def empty(cls, kind: StateKind, shape: tuple[int, ...]) -> Self:
        size = (_core.expansion_levels(kind), math.prod(shape))
        require_host_memory(math.prod(size) * 8, "the exact sums")
        states = empty_states((0,), _core.state_words(kind))
        return cls(kind, shape, np.zeros(size), np.zeros((), np.int64), np.arange(0), states)

    @classmethod
    def beside(cls, kind: StateKind, states: NDArray[np.int64]) -> Self:
        """Start with a state for every output."""
        flat = states.reshape(-1, states.shape[-1])
        empty = cls.empty(kind, states.shape[:-1])
        return replace(empty, counts=flat[:, 0].copy(), outgrown=np.arange(len(flat)), states=flat)

    @property
    def nbytes(self) -> int:
        return self.levels.nbytes + self.counts.nbytes + self.outgrown.nbytes + self.states.nbytes

    def _add_levels(self, outputs: _Indices, states: NDArray[np.int64]) -> None:
        counts = self.counts[outputs] if self.counts.ndim else self.counts
        _core.widen_expansions(self.kind, self.levels.take(outputs, 1), counts, states)

    def _with_states(self, outputs: _Indices, states: NDArray[np.int64]) -> Self:
        if len(outputs) == 0:
            return self
        outgrown = np.union1d(self.outgrown, outputs)
        merged = empty_states(outgrown.shape, states.shape[-1])
        merged[outgrown.searchsorted(self.outgrown)] = self.states
        places = outgrown.searchsorted(outputs)
        both = merged[places]
        _core.merge_states(self.kind, both, states)
        merged[places] = both
        return replace(self, outgrown=outgrown, states=merged)

    def plus(self, more: "Rows | Expansions") -> Self:
        levels, marks = np.empty_like(self.levels), np.empty(self.levels.shape[1], bool)
        if isinstance(more, Rows):
            marked = _core.add_to_expansions(self.kind, self.levels, more.values, levels, marks)
        else:
            marked = _core.merge_expansions(self.levels, more.levels, levels, marks)
        result = replace(self, levels=levels, counts=np.asarray(self.counts + more.counts))
        if marked:
            # All that these outputs had and were given goes to states, and their levels start anew.
            outputs = np.flatnonzero(marks)
            if isinstance(more, Rows):
                call = Call(BY_NUMBER[self.kind[0]], more.values[:, outputs], axis=0, device="cpu")
                states = _core.reduce_to_states(*call)[1]
            else:
                states = empty_states(outputs.shape, self.states.shape[-1])
                more._add_levels(outputs, states)
            self._add_levels(outputs, states)
            levels[:, outputs] = 0
            result = result._with_states(outputs, states)
        return result if isinstance(more, Rows) else result._with_states(more.outgrown, more.states)

    def states_of(self, outputs: _Indices) -> NDArray[np.int64]:
        """Return new states that hold all of these outputs' sums."""
        states: NDArray[np.int64] = empty_states(outputs.shape, self.states.shape[-1])
        if len(self.outgrown):
            places = self.outgrown.searchsorted(outputs).clip(max=len(self.outgrown) - 1)
            found = self.outgrown[places] == outputs
            states[found] = self.states[places[found]]
        self._add_levels(outputs, states)
        return states

    def as_states(self) -> NDArray[np.int64]:
        return self.states_of(np.arange(self.levels.shape[1])).reshape(*self.shape, -1)

    def saved(self) -> bytes:
        outputs = np.arange(self.levels.shape[1])
        pieces = np.split(outputs, outputs[::_WIDENED_OUTPUTS][1:])
        return b"".join(_core.save_states(self.kind, self.states_of(piece)) for piece in pieces)

    def round(
        self, operation: int, dtype: object, ddof: Any, checks: bool, which: int = 0
    ) -> NDArray[Any]:
        """Return result number ``which``. With ``checks``, an integer must not overflow."""
        kind = (operation, *self.kind[1:])
        # Rounding the states also checks the arguments, and finds the type of the result.
        states, levels = self.states_of(self.outgrown), self.levels
        of_states = _core.round_states(kind, states, None, dtype, ddof, ANY_COUNT * checks)
        of_states = of_states[which] if isinstance(of_states, tuple) else of_states
        result = np.empty(self.levels.shape[1], of_states.real.dtype)
        code = type_code(result.dtype, "dtype")
        if checks and result.dtype.kind in "iu" and len(self.outgrown):
            levels = levels.copy()  # they hold only a part of an outgrown sum, and may not fit
            levels[:, self.outgrown] = 0
        _core.round_expansions(kind, levels, self.counts, which, float(ddof), code, checks, result)
        result = result.astype(of_states.dtype, copy=False)
        result[self.outgrown] = of_states
        return result.reshape(self.shape)


def folded(
    kind: StateKind, shape: tuple[int, ...], parts: Sequence[Rows | Expansions]
) -> Expansions:
    """Return the sums of all the parts."""
    first, *rest = sorted(parts, key=lambda part: isinstance(part, Rows))
    total = Expansions.empty(kind, shape).plus(first) if isinstance(first, Rows) else first
    for part in rest:
        total = total.plus(part)
    return total


def compacted(
    kind: StateKind, shape: tuple[int, ...], parts: Sequence[Rows | Expansions]
) -> tuple[Rows | Expansions, ...]:
    """Return the parts themselves, or their sums if those take less memory."""
    level_bytes = _core.expansion_levels(kind) * math.prod(shape) * 8
    are_small = sum(part.nbytes for part in parts) <= level_bytes
    return tuple(parts) if are_small else (folded(kind, shape, parts),)
