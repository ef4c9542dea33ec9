"""Short exact sums, for many outputs that take a few elements at a time, such as pixels.

An output's sum is an expansion of a few doubles (csrc/reducers/expansions.h). Only an output that
outgrows it also gets a state, and its sum is then the expansion plus the state.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpureduce import _core
from gpureduce._base.call import Call
from gpureduce._base.dtypes import RANGES
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.operations import BY_NUMBER, StateKind
from gpureduce._chunked.states import CPU, States, empty_states, empty_words, moved, ordinal_of

# With fewer outputs their states are small, and with more elements each the chunk is larger still.
# A GPU gives an output one thread, so it needs more of them.
FEWEST_OUTPUTS = {"cpu": 256, "cuda": 16384}
_MOST_ELEMENTS = {"cpu": 256, "cuda": 64}
_MOST_AXES = 6  # reduced ones, of a kernel
_WIDENED_OUTPUTS = 8192  # at a time


class Frames(NamedTuple):
    """A chunk that has been checked and not yet read, since states would be many times larger."""

    call: Call
    shape: tuple[int, ...]  # of the outputs
    elements: int  # offered to each
    ordinal: int  # of the device that is to read it
    is_masked: bool

    @property
    def nbytes(self) -> float:
        """What it takes to keep, which is infinite unless NumPy arrays hold it for the CPU."""
        arrays = [array for array in (self.call.x, self.call.where) if array is not True]
        if self.ordinal != CPU or not all(isinstance(array, np.ndarray) for array in arrays):
            return math.inf
        return float(sum(array.nbytes + np.ma.getmask(array).nbytes for array in arrays))


def _as_frames(
    call: Call, kind: StateKind, shape: tuple[int, ...], elements: int, ordinal: int, masked: bool
) -> Frames | None:
    device = "cpu" if ordinal == CPU else "cuda"
    suits = (
        0 < elements <= _MOST_ELEMENTS[device]
        and math.prod(shape) >= FEWEST_OUTPUTS[device]
        and np.size(call.axis) <= _MOST_AXES
        and _core.expansion_levels(kind)
    )
    return Frames(call, shape, elements, ordinal, masked) if suits else None


def states_or_frames(*arguments: Any) -> Any:
    """This is `_core.reduce_to_states`, but it gives `Frames` in place of states that are large."""
    return _core.reduce_unless_frames(partial(_as_frames, Call(*arguments)), *arguments)


def as_frames(*arguments: Any) -> Frames | None:
    """The same, but it reads no element, and gives None in place of states."""
    call = Call(*arguments)
    sums = _core.reduce_unless_frames(lambda *found: _as_frames(call, *found) or (), *call)[1]
    return sums if isinstance(sums, Frames) else None


def _may_outgrow(kind: StateKind, elements: int) -> bool:
    """A head holds every integer below 2^53."""
    if kind[1] not in RANGES:
        return True
    power = 1 if {*BY_NUMBER[kind[0]].statistics} <= {"sum", "mean"} else 2
    largest = RANGES[kind[1]][-1] + 1
    return bool(elements * largest**power > 2**53)


class Expansions(NamedTuple):
    """The sums of a block of outputs, on one device. No array of it is ever changed.

    C reads the fields by position, as those of a gr_expansions.
    """

    kind: StateKind
    planes: States  # one for each level, and then one of counts if any element was left out
    elements: int  # offered to each output
    states: States | None = None  # of the outputs that have outgrown their levels
    slots: States | None = None

    @classmethod
    def beside(cls, kind: StateKind, states: States, elements: int) -> Self:
        """Start with a state for every output."""
        *shape, _ = states.shape
        rows = _core.expansion_levels(kind) + 1
        planes = empty_words((rows, *shape), ordinal_of(states), zeros=True)
        _core.copy_into(planes[-1], states[..., 0])
        return cls(kind, planes, elements, states)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.planes.shape[1:]

    @property
    def ordinal(self) -> int:
        return ordinal_of(self.planes)

    @property
    def is_masked(self) -> bool:
        return self.planes.shape[0] > _core.expansion_levels(self.kind)

    @property
    def counts(self) -> Any:
        if self.is_masked:
            return self.planes[-1]
        return np.broadcast_to(np.int64(self.elements), self.shape)

    @property
    def nbytes(self) -> int:
        arrays = (self.planes, self.states, self.slots)
        return sum(8 * math.prod(array.shape) for array in arrays if array is not None)

    def on(self, ordinal: int) -> Self:
        planes, states, slots = (
            None if array is None else moved(array, ordinal)
            for array in (self.planes, self.states, self.slots)
        )
        return self._replace(planes=planes, states=states, slots=slots)  # type: ignore[arg-type]

    def with_room(self, marked: int) -> Self:
        """Return the same planes, with a copy of the states that has room for so many more."""
        outputs, words = math.prod(self.shape), _core.state_words(self.kind)
        if self.states is not None and self.slots is None:
            return self._replace(states=_copied(self.states))
        used = 0 if self.slots is None else int(self.slots[-1])
        states = empty_states((min(used + marked, outputs),), words, self.ordinal)
        if self.states is None or self.slots is None:
            slots = empty_words((outputs + 1,), self.ordinal, zeros=True)
        else:
            slots = _copied(self.slots)
            _core.copy_into(states[:used], self.states[:used])
        return self._replace(states=states, slots=slots)

    def states_of(self, first: int, shape: tuple[int, ...]) -> Any:
        """Return new states with all the sums of the outputs from ``first`` on, in C order."""
        states = empty_states(shape, _core.state_words(self.kind), self.ordinal)
        _core.widen_expansions(self, first, states)
        return states

    def saved(self) -> bytes:
        sums, outputs = self.on(CPU), math.prod(self.shape)
        pieces = (
            sums.states_of(first, (min(_WIDENED_OUTPUTS, outputs - first),))
            for first in range(0, outputs, _WIDENED_OUTPUTS)
        )
        return b"".join(_core.save_states(self.kind, states) for states in pieces)


def _copied(words: States) -> Any:
    copy = empty_words(words.shape, ordinal_of(words))
    _core.copy_into(copy, words)
    return copy


def plus(kind: StateKind, before: Expansions | None, more: Frames | Expansions) -> Expansions:
    """Return the sums of both, on the device of ``more``."""
    if before is None and isinstance(more, Expansions):
        return more
    ordinal, elements = more.ordinal, more.elements
    is_masked, states, slots = more.is_masked, None, None
    if before is not None:
        before = before.on(ordinal)
        elements += before.elements
        is_masked, states, slots = is_masked or before.is_masked, before.states, before.slots
    planes = empty_words((_core.expansion_levels(kind) + is_masked, *more.shape), ordinal)
    after = Expansions(kind, planes, elements, states, slots)

    def run(after: Expansions, marked: States | None, is_second_pass: bool) -> None:
        if isinstance(more, Frames):
            _core.add_to_expansions((before, None, after, marked, is_second_pass), *more.call)
        else:
            _core.merge_expansions(before, more, after, marked, is_second_pass)

    brings_states = isinstance(more, Expansions) and more.states is not None
    if not (brings_states or _may_outgrow(kind, elements)):
        run(after, None, False)
        return after
    marked = empty_words((1,), ordinal, zeros=True)
    run(after, marked, False)
    if ordinal != CPU and is_explaining():
        note("check: an output could outgrow the short form, so the call waits for the GPU")
    # On a GPU, reading this count makes the host wait.
    if count := int(marked[0]):
        after = after.with_room(count)
        run(after, None, True)
    return after


def folded(kind: StateKind, parts: Sequence[Frames | Expansions]) -> Expansions:
    """Return the sums of all the parts, on the host."""
    first, *rest = sorted(parts, key=lambda part: isinstance(part, Frames))
    total = plus(kind, None, first)
    for part in rest:
        total = plus(kind, total, part)
    return total.on(CPU)


def compacted(
    kind: StateKind, parts: Sequence[Frames | Expansions]
) -> tuple[Frames | Expansions, ...]:
    """Return the parts themselves, or their sums if those take less memory."""
    level_bytes = _core.expansion_levels(kind) * math.prod(parts[0].shape) * 8
    are_small = sum(part.nbytes for part in parts) <= level_bytes
    return tuple(parts) if are_small else (folded(kind, parts),)
