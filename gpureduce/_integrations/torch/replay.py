"""Records what a plain call or its derivative does to tensors, and then only repeats those steps.

A tape holds functions and plain values, and never a tensor. Even constants are made again at each
replay, on the stream and in the graph capture of that moment. A tape is never changed once it is
kept, so threads share it with no lock.
"""

import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.overrides import TorchFunctionMode

from gpureduce._arrays.adapters.torch import is_before_dispatch

Tensors: TypeAlias = Sequence[Any]  # each is a tensor or None
Runner: TypeAlias = Callable[..., Sequence[torch.Tensor]]  # takes the tensors of a primitive

_MOST_TAPES = 1024
_PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)
_PLAIN_VALUES = (bool, int, float, str, slice, type(None), torch.dtype, torch.device)
# These tell nothing of a tensor's elements. Any other answer that is no tensor might.
_DESCRIPTIONS = frozenset(
    {"__get__", "dim", "size", "numel", "storage_offset", "untyped_storage"}
    | {"is_neg", "is_conj", "_is_zerotensor"}
)


class _Step(NamedTuple):
    function: Callable[..., Any]
    reads: tuple[int, ...]  # the slots of its tensors
    is_primitive: bool  # so it returns a sequence, and may raise an error about the data
    writes: range
    frees: tuple[int, ...] = ()  # the slots that no later step reads


class _Tape(NamedTuple):
    steps: tuple[_Step, ...]
    room: tuple[None, ...]  # the slots after those of the inputs
    outputs: tuple[int | None, ...]

    def play(self, inputs: Tensors) -> Tensors:
        slots: list[Any] = [*inputs, *self.room]
        for function, reads, is_primitive, writes, frees in self.steps:
            if is_primitive:
                slots[writes.start : writes.stop] = function(*[slots[slot] for slot in reads])
            else:
                slots[writes.start] = function(*[slots[slot] for slot in reads])
            for slot in frees:
                slots[slot] = None
        return [None if slot is None else slots[slot] for slot in self.outputs]


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN_VALUES)


def _with_values(
    function: Callable[..., Any], arguments: Sequence[object], options: dict[str, object]
) -> Callable[..., Any] | None:
    """Return a call as a function of its tensors alone, or None if a tape cannot hold the rest."""
    places = [at for at, value in enumerate(arguments) if isinstance(value, torch.Tensor)]
    values = [None if at in places else value for at, value in enumerate(arguments)]
    if not _is_plain((*values, *options.values())):
        return None

    def call(*tensors: torch.Tensor) -> Any:
        filled = values.copy()
        for at, tensor in zip(places, tensors, strict=True):
            filled[at] = tensor
        return function(*filled, **options)

    return call


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Sees each of PyTorch's functions that this thread calls, and is told of each primitive."""

    def __init__(self, inputs: Tensors) -> None:
        super().__init__()
        self._steps: list[_Step] = []
        # A weak reference lets a tensor be freed, and shows when another has got its id.
        self._slots: dict[int, tuple[weakref.ref[torch.Tensor], int]] = {}
        self._count, self._is_paused, self._is_faithful = 0, False, True
        self._inputs = len(self._add(inputs))

    def _add(self, tensors: Tensors) -> range:
        slots = range(self._count, self._count + len(tensors))
        for slot, tensor in zip(slots, tensors, strict=True):
            if tensor is not None:
                self._slots[id(tensor)] = weakref.ref(tensor), slot
        self._count = slots.stop
        return slots

    def _slot_of(self, tensor: torch.Tensor) -> int:
        """A tensor that no step has made came from elsewhere, and may differ the next time."""
        held, slot = self._slots.get(id(tensor), (None, 0))
        self._is_faithful &= held is not None and held() is tensor
        return slot

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        arguments: Sequence[object] = (),
        options: dict[str, object] | None = None,
    ) -> Any:
        found = function(*arguments, **(options or {}))
        if self._is_paused:
            return found
        if not isinstance(found, torch.Tensor):
            self._is_faithful &= function.__name__ in _DESCRIPTIONS
        elif (call := _with_values(function, arguments, dict(options or {}))) is None:
            self._is_faithful = False
        else:
            reads = tuple(self._slot_of(a) for a in arguments if isinstance(a, torch.Tensor))
            self._steps.append(_Step(call, reads, False, self._add([found])))
        return found

    @contextmanager
    def _paused(self) -> Iterator[None]:
        self._is_paused = True
        try:
            yield
        finally:
            self._is_paused = False

    def run(self, runner: Runner, tensors: Tensors) -> Tensors:
        """Run a primitive, as one step."""
        reads = tuple(map(self._slot_of, tensors))
        with self._paused():
            found = runner(*tensors)
        self._steps.append(_Step(runner, reads, True, self._add(found)))
        return found

    def tape(self, found: Tensors) -> _Tape | None:
        """Return the steps that the results need, or None if a replay could differ."""
        outputs = tuple(None if tensor is None else self._slot_of(tensor) for tensor in found)
        needed, steps = set(outputs), []
        for step in reversed(self._steps):
            if step.is_primitive or step.writes.start in needed:
                steps.append(step._replace(frees=tuple({*step.reads, *step.writes} - needed)))
                needed.update(step.reads)
        room = (None,) * (self._count - self._inputs)
        return _Tape(tuple(reversed(steps)), room, outputs) if self._is_faithful else None


class _NoTape(Enum):
    UNSEEN = auto()
    SEEN_ONCE = auto()
    UNFAITHFUL = auto()


_tapes: dict[Hashable, _Tape | _NoTape] = {}


def _situation_of(inputs: Tensors) -> tuple[object, ...] | None:
    """Return all that the steps may depend on besides their key, or None if something watches."""
    if (
        torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or is_before_dispatch()
        or torch.autograd.forward_ad._current_level >= 0
    ):
        return None
    situation: list[object] = [torch.is_grad_enabled()]
    firsts: dict[int, int] = {}  # A formula reads a tensor once, however often it is given.
    for at, tensor in enumerate(inputs):
        if tensor is None:
            situation.append(None)
        elif type(tensor) in _PLAIN_TENSORS:
            first = firsts.setdefault(id(tensor), at)
            situation.append(
                (tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad, first)
            )
        else:
            return None
    return tuple(situation)


def replayed(key: Hashable, inputs: Tensors, work: Callable[[Recorder | None], Tensors]) -> Tensors:
    """Return the results of some work on the inputs, of which ``key`` tells all else.

    The work is recorded the second time, so that shapes that never return do not pay for a tape.
    """
    if (situation := _situation_of(inputs)) is None:
        return work(None)
    key = key, situation
    tape = _tapes.get(key, _NoTape.UNSEEN)
    if isinstance(tape, _Tape):
        return tape.play(inputs)
    if tape is _NoTape.SEEN_ONCE:
        with Recorder(inputs) as recorder:
            found = work(recorder)
        _tapes[key] = recorder.tape(found) or _NoTape.UNFAITHFUL
        return found
    if tape is _NoTape.UNSEEN:
        if len(_tapes) >= _MOST_TAPES:
            _tapes.clear()
        _tapes[key] = _NoTape.SEEN_ONCE
    return work(None)
