"""Runs a primitive on plain tensors, unseen by autograd."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch

from gpureduce import _core
from gpureduce._arrays.adapters.torch import (
    DTYPES,
    is_transformed,
    length_of,
    this_thread,
    untraced,
)
from gpureduce._autodiff.primitive import (
    Body,
    Primitive,
    call_of,
    shape_of_results,
    unflatten,
)
from gpureduce._autodiff.sparse import Cut, run_in_parts
from gpureduce._base.call import Call
from gpureduce._base.dtypes import BOOL
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._integrations.torch.replay import Runner, replayed
from gpureduce._map.expression import Expression, expression_over
from gpureduce._map.operands import Shape

_GROUPS = Call._fields.index("groups")
_LABEL_TYPES = (torch.int32, torch.int64)


class Arrays:
    """All of a `Framework` (gpureduce._autodiff.primitive) but its way to run a primitive."""

    xp = torch
    length = staticmethod(length_of)
    detach = staticmethod(torch.Tensor.detach)
    complex = staticmethod(torch.complex)
    repeat = staticmethod(replayed)

    def is_last_pass(self, like: torch.Tensor) -> bool:
        is_watched = is_transformed(like) or torch.autograd.forward_ad._current_level >= 0
        return not (is_watched or torch.is_grad_enabled())

    def owns(self, given: object) -> bool:
        return isinstance(given, torch.Tensor)

    def adopt(self, array: Any, like: torch.Tensor) -> torch.Tensor:
        tensor = array if self.owns(array) else torch.from_numpy(array)
        return tensor if tensor.device == like.device else tensor.to(like.device)

    def held_code(self, code: int) -> int:
        return code

    def filled(self, shape: Shape, value: int, code: int, like: torch.Tensor) -> torch.Tensor:
        return torch.full((), value, dtype=DTYPES[code], device=like.device).expand(shape)

    def unread(self, shape: Shape, like: torch.Tensor) -> torch.Tensor:
        if is_transformed(like):
            return self.filled(shape, 0, BOOL, like)
        return torch.empty((), dtype=torch.bool, device=like.device).expand(shape)

    def arange(self, length: int, like: torch.Tensor) -> torch.Tensor:
        return torch.arange(length, device=like.device)

    def can_wait(self, arrays: Sequence[torch.Tensor]) -> bool:
        return not any(map(is_transformed, arrays))

    def loop(self, function: Body, arrays: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        members = zip(*(array.unbind() for array in arrays), strict=True)
        return [torch.stack(results) for results in zip(*map(function, members), strict=True)]


def _take(array: torch.Tensor, labels: torch.Tensor, axis: int) -> torch.Tensor:
    """PyTorch's own gather takes no label that is out of range, and is slow on short rows."""
    wide = labels if labels.dtype in _LABEL_TYPES else labels.long()
    return _core.take(array.contiguous(), wide, axis + array.ndim)


def _sort(labels: torch.Tensor, size: int) -> torch.Tensor:
    call = Call(OPERATIONS["Groups"], labels, groups=Grouping(size, False))
    offsets, members = _core.sort_labels(*call)
    return torch.cat([offsets.int(), members])


def execute(
    primitive: Primitive, arrays: Sequence[torch.Tensor], size: int, drops_axes: bool = False
) -> tuple[torch.Tensor, ...]:
    if primitive.name == "broadcast":
        return (arrays[0].new_empty(shape_of_results(primitive, arrays, size)).copy_(arrays[0]),)
    with untraced():
        if primitive.name == "take":
            return (_take(arrays[0], arrays[1], primitive.axes[0]),)
        if primitive.name == "sort":
            return (_sort(arrays[0], size),)
        if primitive.name == "sampled dot":  # each slab would make its own dense copies
            arrays = [array.contiguous() for array in arrays]
        operands = unflatten(primitive, arrays)
        if primitive.is_compound:
            return (run_in_parts(_Executor(), primitive, operands, size),)
        if primitive.name == "evaluate":
            return (_core.evaluate(operands["x"], None, None, None, False),)
        found = call_of(primitive, operands, size, drops_axes).run()
    return found if isinstance(found, tuple) else (found,)


def _maker_of(operand: object, first: int) -> Callable[[tuple[Any, ...]], object]:
    """Return what makes the like of an operand from other arrays, of which its own is `first`."""
    if not isinstance(operand, Expression):
        return itemgetter(first)
    program = operand._program, operand._operations, operand._code
    own, shape = slice(first, first + len(operand._arrays)), operand._shape
    return lambda arrays: expression_over(program, arrays[own], shape)


def _maker_of_groups(groups: Grouping, roles: list[str]) -> Callable[[tuple[Any, ...]], object]:
    bare = groups._replace(offsets=None, indices=None)
    places = [(role, roles.index(role)) for role in ("offsets", "indices") if role in roles]
    return lambda arrays: bare._replace(**{role: arrays[at] for role, at in places})


def planned(
    primitive: Primitive, arrays: Sequence[torch.Tensor], size: int, drops_axes: bool
) -> Runner:
    """Return `execute` for arrays like these, with the arguments of a plain call made once."""
    operands, roles = unflatten(primitive, arrays), primitive.roles
    run: Callable[..., Any]
    fields: list[Any]
    if primitive.name == "evaluate":
        run, fields, places = _core.evaluate, [None, None, None, None, False], {"x": 0}
    elif primitive.name == "take":
        run, fields, places = _take, [None, None, primitive.axes[0]], {"x": 0, "y": 1}
    elif primitive.operation.number >= 0 and not primitive.is_compound:
        run, fields = _core.reduce, list(call_of(primitive, operands, size, drops_axes))
        places = {role: Call._fields.index(role) for role in roles if role in Call._fields}
    else:
        return lambda *given: execute(primitive, given, size)
    makers = {at: _maker_of(operands[role], roles.index(role)) for role, at in places.items()}
    if "offsets" in roles:
        makers[_GROUPS] = _maker_of_groups(fields[_GROUPS], roles)
    for at in makers:
        fields[at] = None

    def run_planned(*given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arguments = fields.copy()
        for at, make in makers.items():
            arguments[at] = make(given)
        # This is `untraced`, which costs as much as a small call.
        before, this_thread.is_in_kernel = this_thread.is_in_kernel, True
        try:
            found = run(*arguments)
        finally:
            this_thread.is_in_kernel = before
        return found if type(found) is tuple else (found,)

    return run_planned


class _Executor(Arrays):
    """The `Executor` of gpureduce._autodiff.sparse."""

    run = staticmethod(execute)

    def in_slabs(
        self, function: Callable[[Cut], torch.Tensor], length: int, step: int, axis: int
    ) -> torch.Tensor:
        def cut(start: int, array: torch.Tensor, along: int) -> torch.Tensor:
            return array.narrow(along, start, min(step, length - start))

        return torch.cat([function(partial(cut, at)) for at in range(0, length, step)], axis)

    def overwrite(self, array: torch.Tensor, terms: Expression) -> torch.Tensor:
        return _core.evaluate(terms, array, None, None, False)
