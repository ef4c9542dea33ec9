"""Registers gpureduce's operator with PyTorch, with its derivatives and its rule for batches."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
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
from gpureduce._base.dtypes import BOOL
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._integrations.torch.replay import Recorder, Runner, Tensors, replayed
from gpureduce._map.expression import Expression, expression_over
from gpureduce._map.operands import Shape

# Saved programs hold these names. A compiled program keeps the waiting one out of CUDA graphs.
# Each returns one tensor, as Inductor loses track of a list that passes from one graph to another.
_OPERATORS = {"primitive": (), "waiting_primitive": getattr(torch.Tag, "cudagraph_unsafe", ())}
_ARGUMENTS = "(Tensor[] arrays, str step, SymInt size)"
_GROUPS = Call._fields.index("groups")
_LABEL_TYPES = (torch.int32, torch.int64)


def _take(array: torch.Tensor, labels: torch.Tensor, axis: int) -> torch.Tensor:
    """PyTorch's own gather takes no label that is out of range, and is slow on short rows."""
    wide = labels if labels.dtype in _LABEL_TYPES else labels.long()
    return _core.take(array.contiguous(), wide, axis + array.ndim)


def _sort(labels: torch.Tensor, size: int) -> torch.Tensor:
    call = Call(OPERATIONS["Groups"], labels, groups=Grouping(size, False))
    offsets, members = _core.sort_labels(*call)
    return torch.cat([offsets.int(), members])


def _execute(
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


def _planned(
    primitive: Primitive, arrays: Sequence[torch.Tensor], size: int, drops_axes: bool
) -> Runner:
    """Return `_execute` for arrays like these, with the arguments of a plain call made once."""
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
        return lambda *given: _execute(primitive, given, size)
    makers = {at: _maker_of(operands[role], roles.index(role)) for role, at in places.items()}
    if "offsets" in roles:
        makers[_GROUPS] = _maker_of_groups(fields[_GROUPS], roles)
    for at in makers:
        fields[at] = None

    def execute(*given: torch.Tensor) -> tuple[torch.Tensor, ...]:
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

    return execute


class _Saving(NamedTuple):
    """A primitive, and what its derivative will read."""

    primitive: Primitive
    size: int
    first: tuple[Shape, torch.dtype, torch.device]  # describes the first array
    dropped: tuple[int, ...]  # the reduced axes that the results lack, from the last
    is_differentiable: bool
    needs_first: bool
    needs_results: bool
    key: Hashable  # of the derivative, or None if it must be derived each time


@lru_cache(1024)
def _token_of(*_description: Hashable) -> Hashable:
    """Return a key that is quick to hash, and that only equal descriptions share."""
    return object()


def _saving_of(
    primitive: Primitive, size: int, arrays: Sequence[torch.Tensor], drops_axes: bool = False
) -> _Saving:
    if any(array.requires_grad for array in arrays):
        require_derivative(primitive)
    dropped = tuple(sorted(primitive.axes, reverse=True)) if drops_axes else ()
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
        dropped,
        differentiable,
        differentiable and reads_values(primitive, [array.requires_grad for array in arrays]),
        not WITHOUT_RESULT.issuperset(primitive.operation.statistics),
        _token_of(primitive, size, first, dropped) if is_small and is_concrete else None,
    )


def _records(arrays: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(array.requires_grad for array in arrays)


class _Torch:
    """The `Framework` of gpureduce._autodiff.primitive."""

    xp = torch
    length = staticmethod(length_of)
    detach = staticmethod(torch.Tensor.detach)
    complex = staticmethod(torch.complex)
    repeat = staticmethod(replayed)

    def run(
        self,
        primitive: Primitive,
        arrays: Sequence[torch.Tensor],
        size: int,
        drops_axes: bool = False,
    ) -> Sequence[torch.Tensor]:
        results: Sequence[Any]
        if (recorder := this_thread.recorder) is not None:
            results = _run_on_tape(recorder, primitive, arrays, size, drops_axes)
        elif not self.can_wait(arrays) or torch.autograd.forward_ad._current_level >= 0:
            results = _Transformed.apply(to_text(primitive), size, *arrays)
        elif _records(arrays):
            saving = _saving_of(primitive, size, arrays, drops_axes)
            results = _Recorded.apply(
                saving, lambda *given: _execute(primitive, given, size, drops_axes), *arrays
            )
        elif primitive.name == "broadcast":
            results = [arrays[0].expand(shape_of_results(primitive, arrays, size))]
        else:
            results = _execute(primitive, arrays, size, drops_axes)
        return results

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


def _run_on_tape(
    recorder: Recorder, primitive: Primitive, arrays: Tensors, size: int, drops_axes: bool
) -> Sequence[torch.Tensor]:
    """Plan a primitive, and tell the recorder of it. Nothing transforms its arrays."""

    def unplanned(*given: torch.Tensor) -> Sequence[torch.Tensor]:
        return FRAMEWORK.run(primitive, given, size, drops_axes)

    runner = _planned(primitive, arrays, size, drops_axes)
    if _records(arrays):
        runner = partial(_Recorded.apply, _saving_of(primitive, size, arrays, drops_axes), runner)
    elif primitive.name == "broadcast":
        runner = unplanned
    if not torch.is_grad_enabled() or recorder.are_inputs(arrays):
        return recorder.run(runner, arrays)
    varying = [array.requires_grad for array in arrays]

    # The inputs do not tell this: what is made of an inference tensor records no gradients.
    def checked(*given: torch.Tensor) -> Sequence[torch.Tensor]:
        is_alike = [array.requires_grad for array in given] == varying
        return (runner if is_alike else unplanned)(*given)

    return recorder.run(checked, arrays)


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
    ctx.saving = saving
    ctx.set_materialize_grads(False)
    if not saving.is_differentiable:
        ctx.mark_non_differentiable(*results)
        return
    kept = list(arrays if saving.needs_first else arrays[1:])
    if kept and saving.primitive.has_initial_array:
        kept[-1] = kept[-1].new_zeros(()).expand(kept[-1].shape)
    if saving.needs_results:
        kept += results
    if kept:
        ctx.save_for_backward(*kept)


def _with_axes(saving: _Saving, results: Tensors) -> Tensors:
    """Give results or their gradients the axes that they lack. Broadcasting gives leading ones."""
    for axis in saving.dropped:
        results = [r if r is None or r.ndim < -axis else r.unsqueeze(axis) for r in results]
    return results


def _restored(saving: _Saving, saved: Tensors) -> tuple[Applied, Tensors]:
    """Return the primitive on its arrays, and its results."""
    primitive, count = saving.primitive, len(saving.primitive.roles)
    if not saving.needs_first:
        shape, dtype, device = saving.first
        saved = [torch.zeros((), dtype=dtype, device=device).expand(shape), *saved]
    results = saved[count:] or [None] * primitive.results
    if len(results) < primitive.results:  # the operator stacked them
        results = results[0].unbind()
    return Applied(FRAMEWORK, primitive, saved[:count], saving.size), _with_axes(saving, results)


def _batch(
    text: str, size: int, arrays: Sequence[torch.Tensor], axes: Sequence[Any]
) -> tuple[Any, int]:
    return run_batch(Applied(FRAMEWORK, from_text(text), arrays, size), axes)


# The batches of `jacobian(vectorize=True)` are older than torch.vmap, and take no rule of ours.
_is_batch = torch._C._functorch.is_legacy_batchedtensor
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


def _is_sparse(given: torch.Tensor | None) -> bool:
    return given is not None and given.layout is not torch.strided


def _derived(derive: Callable[[Tensors], Seeds], given: Sequence[Any]) -> Seeds:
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


def _unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """`torch.func.vjp` pulls back after its transform has ended, whose wrappers have no memory."""
    while (inner := _unwrap_if_dead(tensor)) is not tensor:
        tensor = inner
    return tensor


def _derive(saving: _Saving, saved: Tensors, gradients: Tensors, wanted: Sequence[bool]) -> Seeds:
    if not saving.is_differentiable:
        return [None] * len(wanted)
    restored = _restored(saving, saved)
    return _derived(
        lambda seeds: pull_back(*restored, _with_axes(saving, seeds), wanted), gradients
    )


def _pull_back(
    saving: _Saving, saved: Tensors, gradients: Tensors, wanted: tuple[bool, ...]
) -> Seeds:
    key = saving.key
    for gradient in gradients:
        if gradient is not None and (_is_batch(gradient) or gradient.layout is not torch.strided):
            key = None
    if key is None:
        return _derive(saving, saved, gradients, wanted)
    return replayed((key, wanted), (*saved, *gradients), _derive, saving, saved, gradients, wanted)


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
        wanted = ctx.needs_input_grad[2:]
        return None, None, *_pull_back(ctx.saving, ctx.saved_tensors, gradients, wanted)


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """Wraps the operator, whose own derivative serves neither forward mode nor `torch.func`."""

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        saved = [*map(_unwrapped, ctx.saved_tensors)]
        return None, None, *_pull_back(ctx.saving, saved, gradients, ctx.needs_input_grad[2:])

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
        saved = _restored(ctx.saving._replace(needs_first=True), ctx.saved_tensors)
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
    saved, wanted = [*map(_unwrapped, ctx.saved_tensors)], tuple(ctx.needs_input_grad[0])
    return list(_pull_back(ctx.saving, saved, gradients, wanted)), None, None


def _save_for_operator(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    arrays, text, size = inputs
    _save(ctx, _saving_of(from_text(text), size, arrays), arrays, [output])


# A compiled function may call `backward()`, which on the CPU runs these in its own thread.
for _function in (_Recorded.backward, _Transformed.backward, _backward_of_operator, _pull_back):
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
