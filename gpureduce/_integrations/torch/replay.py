"""Records what a plain call or its derivative does to tensors, and then only repeats those steps.

A tape is a Python function with a line for each step, since a loop over the steps would take as
long as a small step does. It holds functions and plain values, and never a tensor. Even constants
are made again at each replay, on the stream and in the graph capture of that moment. A tape is
never changed once it is kept, so threads share it with no lock.
"""

import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple, TypeAlias

import torch
from torch.overrides import TorchFunctionMode

from gpureduce._arrays.adapters.torch import (
    PLAIN_TENSORS,
    dispatch_modes,
    is_before_dispatch,
    is_in_transform,
    this_thread,
)

Tensors: TypeAlias = Sequence[Any]  # each is a tensor or None
Runner: TypeAlias = Callable[..., Sequence[torch.Tensor]]  # takes the tensors of a primitive
_Tape: TypeAlias = Callable[..., Tensors]

_forward, _is_any_autocast = torch.autograd.forward_ad, torch._C._is_any_autocast_enabled

_MOST_TAPES = 1024
_PLAIN_VALUES = (bool, int, float, str, slice, type(None), torch.dtype, torch.device)
# These tell nothing of a tensor's elements. Any other answer that is no tensor might.
_DESCRIPTIONS = frozenset(
    {"__get__", "dim", "size", "numel", "storage_offset", "untyped_storage"}
    | {"is_neg", "is_conj", "_is_zerotensor"}
)


class _Step(NamedTuple):
    call: str  # as Python's source
    reads: list[int]  # the slots of its tensors
    writes: range
    is_primitive: bool  # so it returns a sequence, and may raise an error about the data


def _listed(slots: Iterable[int | None]) -> str:
    return "".join("None, " if slot is None else f"t{slot}, " for slot in slots)


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _PLAIN_VALUES)


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Sees each of PyTorch's functions that this thread calls, and is told of each primitive."""

    def __init__(self, inputs: Tensors) -> None:
        super().__init__()
        self._steps: list[_Step] = []
        self._values: dict[str, Any] = {}  # by the names that the steps use
        # A weak reference lets a tensor be freed, and shows when another has got its id.
        self._slots: dict[int, tuple[weakref.ref[torch.Tensor], int]] = {}
        self._count, self._is_faithful = 0, True
        self._inputs = self._add(inputs)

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

    def _name_of(self, value: object) -> str:
        if isinstance(value, torch.Tensor):
            return f"t{self._slot_of(value)}"
        self._values[name := f"v{len(self._values)}"] = value
        return name

    def _call_of(
        self, function: object, arguments: Sequence[object], options: dict[str, object]
    ) -> tuple[str, list[int]]:
        given = [*map(self._name_of, arguments)]
        given += [f"{name}={self._name_of(value)}" for name, value in options.items()]
        reads = [self._slot_of(a) for a in arguments if isinstance(a, torch.Tensor)]
        return f"{self._name_of(function)}({', '.join(given)})", reads

    def __torch_function__(
        self,
        function: Callable[..., Any],
        _types: object,
        arguments: Sequence[object] = (),
        options: dict[str, object] | None = None,
    ) -> Any:
        options = options or {}
        found = function(*arguments, **options)
        if this_thread.recorder is not self:  # a primitive is running
            return found
        values = (*(a for a in arguments if not isinstance(a, torch.Tensor)), *options.values())
        if not isinstance(found, torch.Tensor):
            self._is_faithful &= function.__name__ in _DESCRIPTIONS
        elif _is_plain(values):
            call, reads = self._call_of(function, arguments, options)
            self._steps.append(_Step(call, reads, self._add([found]), False))
        else:
            self._is_faithful = False
        return found

    def are_inputs(self, tensors: Tensors) -> bool:
        return all(self._slot_of(tensor) in self._inputs for tensor in tensors)

    def run(self, runner: Runner, tensors: Tensors) -> Tensors:
        """Run a primitive, as one step."""
        call, reads = self._call_of(runner, tensors, {})
        this_thread.recorder = None
        try:
            found = runner(*tensors)
        finally:
            this_thread.recorder = self
        self._steps.append(_Step(call, reads, self._add(found), True))
        return found

    def tape(self, found: Tensors) -> _Tape | None:
        """Return the steps that the results need, or None if a replay could differ."""
        outputs = [None if tensor is None else self._slot_of(tensor) for tensor in found]
        if not self._is_faithful:
            return None
        needed, lines = {*outputs, *self._inputs}, [f"return {_listed(outputs)}"]
        for call, reads, writes, is_primitive in reversed(self._steps):
            if is_primitive or writes.start in needed:
                if spent := {*reads, *writes} - needed:
                    lines.append(f"del {_listed(spent)}")
                lines.append(f"{_listed(writes) if is_primitive else f't{writes.start}'} = {call}")
                needed.update(reads)
        source = "\n    ".join([f"def tape({_listed(self._inputs)}):", *reversed(lines)])
        exec(compile(source, "<gpureduce tape>", "exec"), self._values)
        tape: _Tape = self._values.pop("tape")
        return tape


class _NoTape(Enum):
    SEEN_ONCE = auto()
    UNFAITHFUL = auto()


_tapes: dict[Hashable, _Tape | _NoTape] = {}


def _situation_of(inputs: Tensors) -> tuple[object, ...] | None:
    """Return all that the steps may depend on besides their key, or None if something watches."""
    if (
        is_in_transform()
        or dispatch_modes()
        or is_before_dispatch()
        or _forward._current_level >= 0
    ):
        return None
    casts = _is_any_autocast() and tuple(map(torch.is_autocast_enabled, ("cpu", "cuda")))
    situation: tuple[object, ...] = torch.is_grad_enabled(), casts
    firsts: dict[int, int] = {}  # A formula reads a tensor once, however often it is given.
    for tensor in inputs:
        if type(tensor) in PLAIN_TENSORS:
            first = firsts.setdefault(id(tensor), len(firsts))
            situation += tensor.shape, tensor.dtype, tensor.device, tensor.requires_grad, first
        elif tensor is None:
            situation += (None,)
        else:
            return None
    return situation


def replayed(
    key: Hashable, inputs: Tensors, work: Callable[..., Tensors], *arguments: object
) -> Tensors:
    """Return ``work(*arguments)``, which depends only on the inputs and on what ``key`` tells.

    The work is recorded the second time, so that shapes that never return do not pay for a tape.
    Work within other work becomes a part of that one's tape.
    """
    if this_thread.recorder is not None or (situation := _situation_of(inputs)) is None:
        return work(*arguments)
    key = key, situation
    tape = _tapes.get(key)
    if callable(tape):
        return tape(*inputs)
    if tape is _NoTape.SEEN_ONCE:
        recorder = Recorder(inputs)
        try:
            with recorder:
                this_thread.recorder = recorder
                found = work(*arguments)
        finally:
            this_thread.recorder = None
        _tapes[key] = recorder.tape(found) or _NoTape.UNFAITHFUL
        return found
    if tape is None:
        if len(_tapes) >= _MOST_TAPES:
            _tapes.clear()
        _tapes[key] = _NoTape.SEEN_ONCE
    return work(*arguments)
