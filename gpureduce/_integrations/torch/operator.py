"""Registers gpureduce's operator with PyTorch, with its derivatives and its rule for batches."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from gpureduce._arrays.adapters.torch import (
    DTYPES,
    hide_from_dynamo,
    this_thread,
)
from gpureduce._autodiff.batches import run_batch
from gpureduce._autodiff.derivatives import (
    Seeds,
    pull_back,
    push_forward,
)
from gpureduce._autodiff.primitive import (
    Applied,
    Primitive,
    from_text,
    shape_of_results,
    to_text,
)
from gpureduce._integrations.torch.execution import Arrays, execute, planned
from gpureduce._integrations.torch.replay import Recorder, Runner, Tensors, replayed
from gpureduce._integrations.torch.saving import (
    Saving,
    derived,
    is_batch,
    save,
    saving_of,
    unwrapped,
    with_axes,
)

# Saved programs hold these names. A compiled program keeps the waiting one out of CUDA graphs.
# Each returns one tensor, as Inductor loses track of a list that passes from one graph to another.
_OPERATORS = {"primitive": (), "waiting_primitive": getattr(torch.Tag, "cudagraph_unsafe", ())}
_ARGUMENTS = "(Tensor[] arrays, str step, SymInt size)"


def _records(arrays: Sequence[torch.Tensor]) -> bool:
    return torch.is_grad_enabled() and any(array.requires_grad for array in arrays)


class _Torch(Arrays):
    """The `Framework` of gpureduce._autodiff.primitive."""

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
            saving = saving_of(primitive, size, arrays, drops_axes)
            results = _Recorded.apply(
                saving, lambda *given: execute(primitive, given, size, drops_axes), *arrays
            )
        elif primitive.name == "broadcast":
            results = [arrays[0].expand(shape_of_results(primitive, arrays, size))]
        else:
            results = execute(primitive, arrays, size, drops_axes)
        return results


def _run_on_tape(
    recorder: Recorder, primitive: Primitive, arrays: Tensors, size: int, drops_axes: bool
) -> Sequence[torch.Tensor]:
    """Plan a primitive, and tell the recorder of it. Nothing transforms its arrays."""

    def unplanned(*given: torch.Tensor) -> Sequence[torch.Tensor]:
        return FRAMEWORK.run(primitive, given, size, drops_axes)

    runner = planned(primitive, arrays, size, drops_axes)
    if _records(arrays):
        runner = partial(_Recorded.apply, saving_of(primitive, size, arrays, drops_axes), runner)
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


FRAMEWORK = _Torch()


def _restored(saving: Saving, saved: Tensors) -> tuple[Applied, Tensors]:
    """Return the primitive on its arrays, and its results."""
    primitive, count = saving.primitive, len(saving.primitive.roles)
    if not saving.needs_first:
        shape, dtype, device = saving.first
        saved = [torch.zeros((), dtype=dtype, device=device).expand(shape), *saved]
    results = saved[count:] or [None] * primitive.results
    if len(results) < primitive.results:  # the operator stacked them
        results = results[0].unbind()
    return Applied(FRAMEWORK, primitive, saved[:count], saving.size), with_axes(saving, results)


def _batch(
    text: str, size: int, arrays: Sequence[torch.Tensor], axes: Sequence[Any]
) -> tuple[Any, int]:
    return run_batch(Applied(FRAMEWORK, from_text(text), arrays, size), axes)


def _derive(saving: Saving, saved: Tensors, gradients: Tensors, wanted: Sequence[bool]) -> Seeds:
    if not saving.is_differentiable:
        return [None] * len(wanted)
    restored = _restored(saving, saved)
    return derived(lambda seeds: pull_back(*restored, with_axes(saving, seeds), wanted), gradients)


def _pull_back(
    saving: Saving, saved: Tensors, gradients: Tensors, wanted: tuple[bool, ...]
) -> Seeds:
    key = saving.key
    for gradient in gradients:
        if gradient is not None and (is_batch(gradient) or gradient.layout is not torch.strided):
            key = None
    if key is None:
        return _derive(saving, saved, gradients, wanted)
    return replayed((key, wanted), (*saved, *gradients), _derive, saving, saved, gradients, wanted)


class _Recorded(torch.autograd.Function):  # type: ignore[misc]
    """Serves plain autograd, and is far quicker to apply than `_Transformed`."""

    @staticmethod
    def forward(
        ctx: object, saving: Saving, run: Runner, *arrays: torch.Tensor
    ) -> Sequence[torch.Tensor]:
        results = run(*arrays)
        save(ctx, saving, arrays, results)
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        wanted = ctx.needs_input_grad[2:]
        return None, None, *_pull_back(ctx.saving, ctx.saved_tensors, gradients, wanted)


class _Transformed(torch.autograd.Function):  # type: ignore[misc]
    """Wraps the operator, whose own derivative serves neither forward mode nor `torch.func`."""

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor | None) -> tuple[Any, ...]:
        saved = [*map(unwrapped, ctx.saved_tensors)]
        return None, None, *_pull_back(ctx.saving, saved, gradients, ctx.needs_input_grad[2:])

    @staticmethod
    def forward(text: str, size: int, *arrays: torch.Tensor) -> tuple[torch.Tensor, ...]:
        if FRAMEWORK.can_wait(arrays):
            return execute(from_text(text), arrays, size)
        return tuple(_call_operator(list(arrays), text, size))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[torch.Tensor, ...]) -> None:
        text, size, *arrays = inputs
        save(ctx, saving_of(from_text(text), size, arrays), arrays, output)
        ctx.save_for_forward(*arrays, *output)

    @staticmethod
    def jvp(
        ctx: Any, _text: None, _size: None, *tangents: torch.Tensor | None
    ) -> tuple[torch.Tensor, ...]:
        if not ctx.saving.is_differentiable:
            return tuple(None for _ in range(ctx.saving.primitive.results))
        saved = _restored(ctx.saving._replace(needs_first=True), ctx.saved_tensors)
        pairs = zip(derived(partial(push_forward, *saved), tangents), saved[-1], strict=True)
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
    return _stacked(execute(from_text(text), arrays, size))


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
    saved, wanted = [*map(unwrapped, ctx.saved_tensors)], tuple(ctx.needs_input_grad[0])
    return list(_pull_back(ctx.saving, saved, gradients, wanted)), None, None


def _save_for_operator(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
    arrays, text, size = inputs
    save(ctx, saving_of(from_text(text), size, arrays), arrays, [output])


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
