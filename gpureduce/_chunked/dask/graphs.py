"""Builds the lazy result of a call, from Dask's own blockwise operations and tree reductions."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from gpureduce._arrays.adapter import Annotated
from gpureduce._base.call import OPERAND_ROLES, Call
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._chunked.blocks import BlockPlan, Origin, units_of_operands
from gpureduce._chunked.dask.blockwise import Blocks, flattened, origins
from gpureduce._chunked.dask.operands import as_dask_operand, empty_like_chunks
from gpureduce._chunked.dask.quantiles import quantiles
from gpureduce._chunked.dask.scans import raveled, running_sums
from gpureduce._chunked.dask.windows import rolling_windows
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._rewrites.operands import needs_dask
from gpureduce._rewrites.result_spec import check_on


def _needs_positions(call: Call) -> bool:
    return call.operation.finds_positions or bool(call.groups and call.groups.offsets is not None)


def _round(plan: BlockPlan, which: int, like: object, nested: object, *origins: Origin) -> object:
    """Dask puts the merged part in a list for each axis that the result lacks."""
    (merged,) = flattened(nested)
    return plan.round(which, like, merged, *origins)


def _round_onto(
    plan: BlockPlan, _which: int, like: object, nested: object, initial: object
) -> object:
    return _round(plan.starting_from(initial), 0, like, nested)


def _reduce_onto(plan: BlockPlan, operands: Sequence[object], initial: object) -> object:
    return plan.starting_from(initial).reduce_whole(operands)


def _initial_in_blocks(plan: BlockPlan, blocks: Blocks, given: object) -> list[Any]:
    """Return an array of initial elements that is cut as the results are, and its axes."""
    whole = plan.as_results(as_dask_operand(given, "initial"))
    is_cut = [n > 1 and axis not in plan.reduced for axis, n in enumerate(whole.shape)]
    chunks = [blocks.chunks[axis] if own else -1 for axis, own in enumerate(is_cut)]
    return [whole.rechunk(chunks), tuple(range(whole.ndim))]


def _through_states(
    plan: BlockPlan, name: str, blocks: Blocks, like: object, initial: list[Any]
) -> list[da.Array]:
    call, reduced = plan.call, plan.reduced
    if _needs_positions(call) and any(np.isnan(blocks.chunks[a][:-1]).any() for a in reduced):
        raise ValueError("positions need known chunk sizes; call compute_chunk_sizes() first")
    if _needs_positions(call) or (call.groups and call.groups.raises):
        blocks = blocks.beside(*origins(blocks.chunks, reduced))
    merged = blocks.map_and_merge(plan.reduce_part, plan.merge, reduced, name)

    result_axes = axes = tuple(range(merged.ndim))
    options = {"meta": like, "token": f"{name}-round", "align_arrays": False}
    if call.groups and call.operation.has_labelled_axis:
        options["adjust_chunks"] = {reduced[0]: call.groups.size}
    elif call.groups:
        result_axes, options["new_axes"] = (len(axes),), {len(axes): call.groups.size}
    given = [merged, axes, *blocks.origins_of_outputs(plan), *initial]
    rounding: Callable[..., object] = _round_onto if initial else _round
    return [
        da.blockwise(partial(rounding, plan, which, like), result_axes, *given, **options)
        for which in range(plan.spec.results)
    ]


def _directly(
    plan: BlockPlan, name: str, blocks: Blocks, like: object, initial: list[Any]
) -> list[da.Array]:
    if initial:
        return [blocks.beside(*initial).reduce_whole(plan, name, like, partial(_reduce_onto, plan))]
    whole, count = blocks.reduce_whole(plan, name, like), plan.spec.results
    pair = (whole.map_blocks(operator.itemgetter(which), meta=like) for which in range(count))
    return [whole] if count == 1 else list(pair)


def _squeezed(array: da.Array, axes: Sequence[int]) -> da.Array:
    index = tuple(0 if axis in axes else slice(None) for axis in range(array.ndim))
    return array[index] if axes else array


def reduce_lazily(call: Call) -> object:
    """Take a call with a Dask array in it, and return Dask arrays."""
    if call.out is not None or call.stream is not None:
        raise TypeError("out= and stream= cannot be used with a Dask array, whose result is lazy")
    if call.weighs_indices and needs_dask(call.weights):
        raise TypeError("the weights of indices are needed whole; compute them first")
    operation, units = call.operation, units_of_operands(call.operands)
    operands = list(map(as_dask_operand, call.operands, OPERAND_ROLES))
    spec = check_on(call, operands)
    if operation.scans and len(spec.reduced) != 1:
        shape = tuple(math.nan if a in spec.unknown else n for a, n in enumerate(spec.shape))
        x, _, _, where = (raveled(operand, shape) for operand in operands)
        x = x if isinstance(x, Expression) else Annotated(x, [], units[0])
        return reduce_lazily(call._replace(x=x, where=where, axis=0))
    plan = BlockPlan.of(call, spec, operands)
    blocks = Blocks.aligned(call.operands, operands, plan.places)
    if call.groups and _needs_positions(call):  # a block's positions must follow one another
        blocks = blocks.joined_along(plan.spare_axes)
    parts = math.prod(len(blocks.chunks[axis]) for axis in spec.reduced)
    if is_explaining():
        note(f"Dask: each output comes from {parts} chunk(s), reduced by their own tasks")
        return None

    plan = replace(plan, blocks=math.prod(map(len, blocks.chunks.values())), units=units)
    name, first = operation.name.replace(" ", "-"), len(plan.quantile_axes)
    ndim = 1 if operation.is_binned else first + len(spec.shape)
    arrays = [*arrays_of(operands[0]), *arrays_of(operands[1])]
    like = empty_like_chunks(arrays, numpy_dtype(spec.code), ndim)
    if operation.scans:
        return running_sums(plan, name, blocks, like)
    if operation.rolls:
        return rolling_windows(plan, name, blocks, like)
    initial = _initial_in_blocks(plan, blocks, call.initial) if call.has_initial_array else []
    if call.fractions is not None:
        results = [quantiles(plan, name, blocks, like)]
    elif parts == 1 and not operation.is_binned:
        results = _directly(plan, name, blocks, like, initial)
    else:
        results = _through_states(plan, name, blocks, like, initial)
    if not call.keepdims:
        results = [_squeezed(result, [first + a for a in plan.spare_axes]) for result in results]
    return results[0] if len(results) == 1 else tuple(results)
