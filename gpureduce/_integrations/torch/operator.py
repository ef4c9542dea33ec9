"""Registers gpureduce's operator with PyTorch, with its derivatives and its rule for batches."""

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import torch

from gpureduce import _core
from gpureduce._arrays.adapters.torch import (
    DTYPES,
    hide_from_dynamo,
    is_transformed,
    length_of,
    this_thread,
    untraced,
)
from gpureduce._autodiff.batches import run_batch
from gpureduce._autodiff.derivatives import (
    Seeds,
    is_differentiable,
    pull_back,
    push_forward,
    reads_values,
)
from gpureduce._autodiff.primitive import (
    MOST_KEYED_FRACTIONS,
    Applied,
    Body,
    Framework,
    Primitive,
    call_of,
    from_text,
    shape_of_results,
    to_text,
    unflatten,
)
from gpureduce._autodiff.rules import WITHOUT_RESULT
from gpureduce._autodiff.sparse import Cut, run_in_parts
from gpureduce._autodiff.windows import require_derivative
from gpureduce._base.call import Call
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._integrations.torch.replay import Recorder, Runner, Tensors, replayed
from gpureduce._map.expression import Expression, expression_of
from gpureduce._map.operands import Shape

# Saved programs hold these names. A compiled program keeps the waiting one out of CUDA graphs.
# Each returns one tensor, as Inductor loses track of a list that passes from one graph to another.
_OPERATORS = {"primitive": (), "waiting_primitive": getattr(torch.Tag, "cudagraph_unsafe", ())}
_ARGUMENTS = "(Tensor[] arrays, str step, SymInt size)"


def _take(array: torch.Tensor, labels: torch.Tensor, axis: int) -> torch.Tensor:
    """PyTorch's own gather takes no label that is out of range, and is slow on short rows."""
    wide = labels if labels.dtype is torch.int32 else labels.long()
    return _core.take(array.contiguous(), wide, axis + array.ndim)


def _sort(labels: torch.Tensor, size: int) -> torch.Tensor:
    call = Call(OPERATIONS["Groups"], labels, groups=Grouping(size, False))
    offsets, members = _core.sort_labels(*call)
    return torch.cat([offsets.int(), members])


def _execute(
    primitive: Primitive, arrays: Sequence[torch.Tensor], size: int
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
        found = call_of(primitive, operands, size).run()
    return found if isinstance(found, tuple) else (found,)


def _maker_of(operand: object, first: int) -> Callable[[Tensors], object]:
    """Return what makes the like of an operand from other arrays, of which its own is `first`."""
    if not isinstance(operand, Expression):
        return itemgetter(first)
    program, operations, code = operand._program, operand._operations, operand._code
    own = slice(first, first + len(operand._arrays))
    return lambda arrays: expression_of(program, operations, arrays[own], code)


def _planned(primitive: Primitive, arrays: Sequence[torch.Tensor], size: int) -> Runner:
    """Return `_execute` for arrays like these, with the arguments of a plain call made once."""
    operands, roles = unflatten(primitive, arrays), primitive.roles
    is_call = primitive.operation.number >= 0 and not primitive.is_compound
    run: Callable[..., Any]
    fields: list[Any]
    if primitive.name == "evaluate":
        run, fields, places = _core.evaluate, [None, None, None, None, False], {"x": 0}
    elif is_call and "offsets" not in operands:
        run, fields = _core.reduce, list(call_of(primitive, operands, size))
        places = {role: Call._fields.index(role) for role in roles}
    else:
        return lambda *given: _execute(primitive, given, size)
    makers = [(at, _maker_of(operands[role], roles.index(role))) for role, at in places.items()]
    for at in places.values():
        fields[at] = None

    def execute(*given: torch.Tensor) -> tuple[torch.Tensor, ...]:
        arguments = fields.copy()
        for at, make in makers:
            arguments[at] = make(given)
        # This is `untraced`, which costs as much as a small call.
        before, this_thread.is_in_kernel = this_thread.is_in_kernel, True
        try:
            found = run(*arguments)
        finally:
            this_thread.is_in_kernel = before
        return found if isinstance(found, tuple) else (found,)

    return execute


class _Saving(NamedTuple):
    """A primitive, and what its derivative will read."""

    primitive: Primitive
    size: int
    first: tuple[Shape, torch.dtype, torch.device]  # describes the first array
    is_differentiable: bool
    needs_first: bool
    needs_results: bool
    key: Hashable  # of the derivative, or None if it must be derived each time


def _saving_of(primitive: Primitive, size: int, arrays: Sequence[torch.Tensor]) -> _Saving:
    if any(array.requires_grad for array in arrays):
        require_derivative(primitive)
    first = arrays[0].shape, arrays[0].dtype, arrays[0].device
    # A memo holds arrays, and there can be millions of edges or fractions.
    has_many = len(primitive.fractions or ()) > MOST_KEYED_FRACTIONS
    is_small = not (primitive.memo or primitive.edges or has_many)
    is_concrete = all(type(length) is int for length in (size, *first[0]))
    differentiable = is_differentiable(primitive)
    return _Saving(
        primitive,
        size,
        first,
        differentiable,
        differentiable and reads_values(primitive, [array.requires_grad for array in arrays]),
        not WITHOUT_RESULT.issuperset(primitive.operation.statistics),
        (primitive, size, first) if is_small and is_concrete else None,
    )


def _records(arrays: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(array.requires_grad for array in arrays)


class _Torch:
    """The `Framework` of gpureduce._autodiff.primitive."""

    xp = torch
    length = staticmethod(length_of)
    detach = staticmethod(torch.Tensor.detach)
    complex = staticmethod(torch.complex)

    def run(
        self, primitive: Primitive, arrays: Sequence[torch.Tensor], size: int
    ) -> Sequence[torch.Tensor]:
        results: Sequence[Any]
        if not self.can_wait(arrays) or torch.autograd.forward_ad._current_level >= 0:
            results = _Transformed.apply(to_text(primitive), size, *arrays)
        elif _records(arrays):
            saving = _saving_of(primitive, size, arrays)
            results = _Recorded.apply(
                saving, lambda *given: _execute(primitive, given, size), *arrays
            )
        elif primitive.name == "broadcast":
            results = [arrays[0].expand(shape_of_results(primitive, arrays, size))]
        else:
            results = _execute(primitive, arrays, size)
        return results

    def repeat(
        self, key: Hashable, arrays: Tensors, work: Callable[[Framework], Tensors]
    ) -> Tensors:
        def run(recorder: Recorder | None) -> Tensors:
            return work(self if recorder is None else _Recording(recorder))

        return replayed(key, arrays, run)

    def owns(self, given: object) -> bool:
        return isinstance(given, torch.Tensor)

    def adopt(self, array: Any, like: torch.Tensor) -> torch.Tensor:
        return (array if self.owns(array) else torch.from_numpy(array)).to(like.device)

    def held_code(self, code: int) -> int:
        return code

    def filled(self, shape: Shape, value: int, code: int, like: torch.Tensor) -> torch.Tensor:
        return torch.full((), value, dtype=DTYPES[code], device=like.device).expand(shape)

    def arange(self, length: int, like: torch.Tensor) -> torch.Tensor:
        return torch.arange(length, device=like.device)

    def can_wait(self, arrays: Sequence[torch.Tensor]) -> bool:
        return not any(map(is_transformed, arrays))

    def loop(self, function: Body, arrays: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        members = zip(*(array.unbind() for array in arrays), strict=True)
        return [torch.stack(results) for results in zip(*map(function, members), strict=True)]


class _Recording(_Torch):
    """Plans each primitive, and tells a recorder of it. Nothing transforms its arrays."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder

    def run(
        self, primitive: Primitive, arrays: Sequence[torch.Tensor], size: int
    ) -> Sequence[torch.Tensor]:
        if _records(arrays):
            saving = _saving_of(primitive, size, arrays)
            runner: Runner = partial(_Recorded.apply, saving, _planned(primitive, arrays, size))
        elif primitive.name == "broadcast":
            return self.recorder.run(lambda *given: FRAMEWORK.run(primitive, given, size), arrays)
        else:
            runner = _planned(primitive, arrays, size)
        if not torch.is_grad_enabled():
            return self.recorder.run(runner, arrays)
        varying = [array.requires_grad for array in arrays]

        # The inputs do not tell this: what is made of an inference tensor records no gradients.
        def checked(*given: torch.Tensor) -> Sequence[torch.Tensor]:
            if [array.requires_grad for array in given] == varying:
                return runner(*given)
            return FRAMEWORK.run(primitive, given, size)

        return self.recorder.run(checked, arrays)


class _Executor(_Torch):
    """The `Executor` of gpureduce._autodiff.sparse."""

    run = staticmethod(_execute)

    def in_slabs(
        self, function: Callable[[Cut], torch.Tensor], length: int, step: int, axis: int
    ) -> torch.Tensor:
        def cut(start: int, array: torch.Tensor, along: int) -> torch.Tensor:
            return array.narrow(along, start, min(step, length - start))

        return torch.cat([function(partial(cut, at)) for at in range(0, length, step)], axis)

    def overwrite(self, array: torch.Tensor, terms: Expression) -> torch.Tensor:
        return _core.evaluate(terms, array, None, None, False)


FRAMEWORK = _Torch()


def _save(
    ctx: Any, saving: _Saving, arrays: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
) -> None:
    """Keep only what the derivative reads, so that the rest may be freed or written to."""
    ctx.saving, ctx.outputs = saving, len(results)
    ctx.set_materialize_grads(False)
    if not saving.is_differentiable:
        ctx.mark_non_differentiable(*results)
        return
    kept = results if saving.needs_results else [None] * len(results)
    others = list(arrays[1:])
    if saving.primitive.has_initial_array:
        others[-1] = others[-1].new_zeros(()).expand(others[-1].shape)
    ctx.save_for_backward(arrays[0] if saving.needs_first else None, *others, *kept)


def _restored(framework: Framework, ctx: Any, saved: Tensors) -> tuple[Applied, list[Any]]:
    """Return the primitive on its arrays, and its results."""
    (first, *rest), primitive = saved, ctx.saving.primitive
    if first is None:
        shape, dtype, device = ctx.saving.first
        first = torch.zeros((), dtype=dtype, device=device).expand(shape)
    others, results = rest[: -ctx.outputs], rest[-ctx.outputs :]
    if ctx.outputs < primitive.results:  # the operator stacked them
        results = [None, None] if results[0] is None else list(results[0].unbind())
    return Applied(framework, primitive, [first, *others], ctx.saving.size), results


def _batch(
    text: str, size: int, arrays: Sequence[torch.Tensor], axes: Sequence[Any]
) -> tuple[Any, int]:
    return run_batch(Applied(FRAMEWORK, from_text(text), arrays, size), axes)


# The batches of `jacobian(vectorize=True)` are older than torch.vmap, and take no rule of ours.
_is_batch = torch._C._functorch.is_legacy_batchedtensor
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


def _is_sparse(given: torch.Tensor | None) -> bool:
    return given is not None and given.layout is not torch.strided


def _derived(derive: Callable[[object], Seeds], given: Sequence[Any]) -> Seeds:
    """Apply a derivative to the gradients or the tangents, in whichever form they arrive."""
    batches = [seed for seed in given if seed is not None and _is_batch(seed)]
    if not batches:
        return derive([seed.to_dense() if _is_sparse(seed) else seed for seed in given])
    remove, add = torch._remove_batch_dim, torch._add_batch_dim
    level = max(n for n in range(1, 64) if n == 1 or len(remove(batches[0], n, 0, 0)))
    count = len(remove(batches[0], level, 0, 0))
    plain = [None if seed is None else remove(seed, level, count, 0) for seed in given]
    members = ([None if seed is None else seed[i] for seed in plain] for i in range(count))
    found = zip(*(_derived(derive, member) for member in members), strict=True)
    return [None if batch[0] is None else add(torch.stack(batch), 0, level) for batch in found]


def _unwrapped(tensor: torch.Tensor | None) -> torch.Tensor | None:
    """`torch.func.vjp` pulls back after its transform has ended, whose wrappers have no memory."""
    while tensor is not None and (inner := _unwrap_if_dead(tensor)) is not tensor:
        tensor = inner
    return tensor


def _pull_back(ctx: Any, gradients: Sequence[torch.Tensor | None], wanted: Sequence[bool]) -> Seeds:
    if not ctx.saving.is_differentiable:
        return [None] * len(wanted)
    saved, key = [_unwrapped(tensor) for tensor in ctx.saved_tensors], ctx.saving.key

    def derive(framework: Framework) -> Seeds:
        restored = _restored(framework, ctx, saved)
        return _derived(partial(pull_back, *restored, wanted=wanted), gradients)

    for gradient in gradients:
        if gradient is not None and (_is_batch(gradient) or _is_sparse(gradient)):
            return derive(FRAMEWORK)
    if key is None:
        return derive(FRAMEWORK)
    return FRAMEWORK.repeat((key, tuple(wanted)), (*saved, *gradients), derive)


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    """Serves plain autograd, and is far quicker to apply than `_Transformed`."""

    @staticmethod
    def forward(
        ctx: object, saving: _Saving, execute: Runner, *arrays: torch.Tensor
    ) -> Sequence[torch.Tensor]:
        results = execute(*arrays)
        _save(ctx, saving, arrays, results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        return None, None, *_pull_back(ctx, gradients, ctx.needs_input_grad[2:])


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """Wraps the operator, whose own derivative serves neither forward mode nor `torch.func`."""

    backward = staticmethod(_Recorded.backward)

    @staticmethod
    def forward(text: str, size: int, *arrays: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if FRAMEWORK.can_wait(arrays):
            return _execute(from_text(text), arrays, size)
        return tuple(_call_operator(list(arrays), text, size))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        text, size, *arrays = inputs
        _save(ctx, _saving_of(from_text(text), size, arrays), arrays, output)
        ctx.save_for_forward(*arrays, *output)

    @staticmethod
    def jvp(
        ctx: Any, _text: None, _size: None, *tangents: torch.Tensor | None
    ) -> tuple[torch.Tensor, ...]:
        if not ctx.saving.is_differentiable:
            return tuple(None for _ in range(ctx.saving.primitive.results))
        saved = _restored(FRAMEWORK, ctx, ctx.saved_tensors)
        pairs = zip(_derived(partial(push_forward, *saved), tangents), saved[-1], strict=True)
        return tuple(torch.zeros_like(result) if d is None else d for d, result in pairs)

    @staticmethod
    def vmap(
        _info: object, axes: Any, text: str, size: int, *arrays: torch.Tensor
    ) -> tuple[Any, Any]:
        results, axis = _batch(text, size, arrays, axes[2:])
        return tuple(results), (axis,) * len(results)


def _stacked(results: Sequence[torch.Tensor], axis: int = 0) -> torch.Tensor:
    return results[0] if len(results) == 1 else torch.stack(results, axis)


def _unstacked(primitive: Primitive, results: torch.Tensor) -> list[torch.Tensor]:
    """Copy, because autograd lets nobody write to a view that a Function returns."""
    return [results] if primitive.results == 1 else [result.clone() for result in results.unbind()]


def _call_operator(arrays: list[torch.Tensor], text: str, size: int) -> list[torch.Tensor]:
    primitive, ours = from_text(text), torch.ops.gpureduce
    operator = ours.waiting_primitive if primitive.waits else ours.primitive
    return _unstacked(primitive, operator(arrays, text, size))


def _run_operator(arrays: list[torch.Tensor], text: str, size: int) -> torch.Tensor:
    return _stacked(_execute(from_text(text), arrays, size))


def _fake(arrays: list[torch.Tensor], text: str, size: int) -> torch.Tensor:
    primitive = from_text(text)
    shape, dtype = shape_of_results(primitive, arrays, size), DTYPES[primitive.code]
    return _stacked([arrays[0].new_empty(shape, dtype=dtype)] * primitive.results)


def _batch_operator(
    _info: object, axes: Any, arrays: list[torch.Tensor], text: str, size: int
) -> tuple[torch.Tensor, int]:
    results, axis = _batch(text, size, arrays, axes[0])
    return _stacked(results), axis % results[0].ndim + (len(results) > 1)


def _backward_of_operator(ctx: Any, gradient: torch.Tensor | None) -> tuple[Any, ...]:
    gradients = [gradient] if gradient is None else _unstacked(ctx.saving.primitive, gradient)
    return _pull_back(ctx, gradients, ctx.needs_input_grad[0]), None, None


def _save_for_operator(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    arrays, text, size = inputs
    _save(ctx, _saving_of(from_text(text), size, arrays), arrays, [output])


# A compiled function may call `backward()`, which on the CPU runs these in its own thread.
for _function in (_Recorded.backward, _backward_of_operator, _pull_back):
    hide_from_dynamo(_function)

for _short, _tags in _OPERATORS.items():
    _name = f"gpureduce::{_short}"
    torch.library.define(_name, f"{_ARGUMENTS} -> Tensor", tags=_tags)
    torch.library.impl(_name, "default", _run_operator)
    torch.library.register_fake(_name, _fake)
    torch.library.register_vmap(_name, _batch_operator)
    # An exported program holds the operator without its wrapper.
    torch.library.register_autograd(_name, _backward_of_operator, setup_context=_save_for_operator)

# Programs that version 0.2 exported hold this operator.
torch.library.define("gpureduce::step", f"{_ARGUMENTS} -> Tensor[]")
torch.library.impl("gpureduce::step", "CompositeImplicitAutograd", _call_operator)
