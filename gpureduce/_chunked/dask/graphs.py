"""Builds the lazy result of a call, from Dask's own blockwise operations and tree reductions."""

import math
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from gpureduce._arrays.adapter import Annotated, is_lazy, unit_of
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.operations import traits_of
from gpureduce._chunked.blocks import Job
from gpureduce._chunked.dask.blockwise import Blocks, origins
from gpureduce._chunked.dask.operands import as_operand, outline
from gpureduce._chunked.dask.quantiles import quantiles
from gpureduce._chunked.dask.scans import raveled, running_sums
from gpureduce._map.expression import Expression
from gpureduce._rewrites.range_pass import as_lazy
from gpureduce._rewrites.result_spec import ROLES, take_weights, with_checks, with_units


def _needs_positions(job: Job) -> bool:
    return job.traits.finds_positions or bool(job.grouping and job.grouping.offsets is not None)


def _like(operands: list[Any], dtype: np.dtype[Any], ndim: int) -> Any:
    """An empty array of the kind that the result's chunks are."""
    arrays = [a for o in operands[:2] for a in (o._arrays if isinstance(o, Expression) else [o])]
    metas = [array._meta for array in arrays if is_lazy(array)]
    on_gpu = [meta for meta in metas if hasattr(meta, "__cuda_array_interface__")]
    return np.empty_like(on_gpu[0] if on_gpu else np.empty(0), dtype, shape=(0,) * ndim)


def _of_each_block(function: Any, job: Job, blocks: Blocks, size: int = 1, **options: Any) -> Any:
    """``size`` is the length that the first reduced axis gets."""
    lengths = dict.fromkeys(job.reduced, 1) | dict.fromkeys(job.reduced[:1], size)
    return blocks.map(function, lengths, **options)


def _through_states(job: Job, name: str, blocks: Blocks, like: Any, count: int) -> list[Any]:
    axes, opaque = tuple(range(len(job.shape))), np.empty((0,) * len(job.shape), object)
    if _needs_positions(job) or (job.grouping and job.grouping.raises):
        if _needs_positions(job) and any(
            np.isnan(blocks.chunks[a][:-1]).any() for a in job.reduced
        ):
            raise ValueError("positions need known chunk sizes; call compute_chunk_sizes() first")
        blocks = blocks.beside(*origins(blocks.chunks, job.reduced))
    parts = _of_each_block(job.reduce_part, job, blocks, meta=opaque, token=f"{name}-part")
    tree = {"keepdims": True, "dtype": object, "concatenate": False, "meta": opaque}
    merged = da.reduction(parts, job.merge, job.merge, job.reduced, name=name, **tree)

    result_axes = axes
    options = {"meta": like, "token": f"{name}-round"}
    if job.grouping and job.traits.has_labelled_axis:
        options["adjust_chunks"] = {job.reduced[0]: job.grouping.size}
    elif job.grouping:
        result_axes, options["new_axes"] = (len(axes),), {len(axes): job.grouping.size}
    options |= {"align_arrays": False}
    given = [merged, axes, *blocks.origins_of_outputs(job)]
    return [
        da.blockwise(partial(job.round, which, like), result_axes, *given, **options)
        for which in range(count)
    ]


def _directly(job: Job, name: str, blocks: Blocks, like: Any, count: int) -> list[Any]:
    size = job.grouping.size if job.grouping else 1
    blocks = blocks.beside(*blocks.origins_of_outputs(job))
    whole = _of_each_block(job.reduce_whole, job, blocks, size, meta=like, token=name)
    pair = (whole.map_blocks(operator.itemgetter(which), meta=like) for which in range(count))
    return [whole] if count == 1 else list(pair)


def _squeezed(array: Any, axes: Sequence[int]) -> Any:
    return (
        array[tuple(0 if axis in axes else slice(None) for axis in range(array.ndim))]
        if axes
        else array
    )


def reduce_lazily(
    operation: int,
    x: Any,
    y: Any,
    where: Any,
    axis: Any,
    dtype: Any,
    out: Any,
    keepdims: Any,
    device: Any,
    stream: Any,
    **options: Any,
) -> Any:
    """Take the arguments of `gpureduce._core.reduce`, and return Dask arrays."""
    if out is not None or stream is not None:
        raise TypeError("out= and stream= cannot be used with a Dask array, whose result is lazy")
    given = [x, y, where, take_weights(options)]
    if as_lazy(options.get("weights")) is not None:
        raise TypeError("the weights of indices are needed whole; compute them first")
    first, second = map(unit_of, with_units(given), ROLES)
    units, operands = (first, second), list(map(as_operand, given, ROLES))
    found = outline(
        operation, given, operands, axis, dtype, None, keepdims, device, None, **options
    )
    name, reduced = traits_of(operation).name.replace(" ", "-"), found.reduced
    if name.endswith("cumsum") and len(reduced) != 1:
        shape = tuple(math.nan if a in found.unknown else n for a, n in enumerate(found.shape))
        x, where = raveled(operands[0], shape), raveled(operands[2], shape)
        x = x if isinstance(x, Expression) else Annotated(x, [], first)
        return reduce_lazily(operation, x, None, where, 0, dtype, None, False, device, None)
    blocks = Blocks.aligned(given, operands, found.places(operands))
    job = Job.of(found, operands, axis, device, with_checks(options, dtype, None))
    if job.grouping and _needs_positions(job):  # a block's positions must follow one another
        blocks = blocks.joined_along(job.spare_axes)
    chunks = blocks.chunks
    parts = math.prod(len(chunks[axis]) for axis in reduced)
    if is_explaining():
        note(f"Dask: each output is merged from {parts} chunk(s), each reduced where it lives")
        return None

    job = replace(job, blocks=math.prod(map(len, chunks.values())), units=units)
    is_binned = job.grouping is not None and not job.traits.has_labelled_axis
    like = _like(operands, numpy_dtype(found.result_code), 1 if is_binned else len(found.shape))
    if name.endswith("cumsum"):
        return running_sums(job, name, blocks, like)
    if "fractions" in options:
        first = options["fractions"].ndim
        result = quantiles(job, name, blocks, _like(operands, like.dtype, like.ndim + first))
        return result if keepdims else _squeezed(result, [first + a for a in job.spare_axes])
    build = _directly if parts == 1 and not is_binned else _through_states
    results = build(job, name, blocks, like, found.result_count)
    if not keepdims:
        results = [_squeezed(result, job.spare_axes) for result in results]
    return results[0] if len(results) == 1 else tuple(results)
