"""Saves what a derivative will read, and readies the gradients that arrive for it."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import torch

from gpureduce._autodiff.derivatives import (
    Seeds,
    is_differentiable,
    reads_values,
)
from gpureduce._autodiff.primitive import (
    MOST_KEYED_FRACTIONS,
    Primitive,
)
from gpureduce._autodiff.rules import WITHOUT_RESULT
from gpureduce._autodiff.windows import require_derivative
from gpureduce._integrations.torch.replay import Tensors
from gpureduce._map.operands import Shape


class Saving(NamedTuple):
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


def saving_of(
    primitive: Primitive, size: int, arrays: Sequence[torch.Tensor], drops_axes: bool = False
) -> Saving:
    if any(array.requires_grad for array in arrays):
        require_derivative(primitive)
    dropped = tuple(sorted(primitive.axes, reverse=True)) if drops_axes else ()
    first = arrays[0].shape, arrays[0].dtype, arrays[0].device
    # A memo holds arrays, and there can be millions of edges or fractions.
    has_many = len(primitive.fractions or ()) > MOST_KEYED_FRACTIONS
    is_small = not (primitive.memo or primitive.edges or has_many)
    is_concrete = all(type(length) is int for length in (size, *first[0]))
    differentiable = is_differentiable(primitive)
    return Saving(
        primitive,
        size,
        first,
        dropped,
        differentiable,
        differentiable and reads_values(primitive, [array.requires_grad for array in arrays]),
        not WITHOUT_RESULT.issuperset(primitive.operation.statistics),
        _token_of(primitive, size, first, dropped) if is_small and is_concrete else None,
    )


def save(
    ctx: Any, saving: Saving, arrays: Sequence[torch.Tensor], results: Sequence[torch.Tensor]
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


def with_axes(saving: Saving, results: Tensors) -> Tensors:
    """Give results or their gradients the axes that they lack. Broadcasting gives leading ones."""
    for axis in saving.dropped:
        results = [r if r is None or r.ndim < -axis else r.unsqueeze(axis) for r in results]
    return results


# The batches of `jacobian(vectorize=True)` are older than torch.vmap, and take no rule of ours.
is_batch = torch._C._functorch.is_legacy_batchedtensor
_unwrap_if_dead = torch._C._functorch.unwrap_if_dead


def _is_sparse(given: torch.Tensor | None) -> bool:
    return given is not None and given.layout is not torch.strided


def derived(derive: Callable[[Tensors], Seeds], given: Sequence[Any]) -> Seeds:
    """Apply a derivative to the gradients or the tangents, in whichever form they arrive."""
    batches = [seed for seed in given if seed is not None and is_batch(seed)]
    if not batches:
        return derive([seed.to_dense() if _is_sparse(seed) else seed for seed in given])
    remove, add = torch._remove_batch_dim, torch._add_batch_dim
    level = max(n for n in range(1, 64) if n == 1 or len(remove(batches[0], n, 0, 0)))
    count = len(remove(batches[0], level, 0, 0))
    plain = [None if seed is None else remove(seed, level, count, 0) for seed in given]
    members = ([None if seed is None else seed[i] for seed in plain] for i in range(count))
    found = zip(*(derived(derive, member) for member in members), strict=True)
    return [None if batch[0] is None else add(torch.stack(batch), 0, level) for batch in found]


def unwrapped(tensor: torch.Tensor) -> torch.Tensor:
    """`torch.func.vjp` pulls back after its transform has ended, whose wrappers have no memory."""
    while (inner := _unwrap_if_dead(tensor)) is not tensor:
        tensor = inner
    return tensor
