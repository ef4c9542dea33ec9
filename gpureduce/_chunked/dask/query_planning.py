"""Replacements for the methods that Dask's arrays lack while ``array.query-planning`` is on."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask import graph_manipulation

from gpureduce._base.call import run_operation
from gpureduce._chunked.blocks import broadcast_block


def _is_planned(array: da.Array) -> bool:
    return not hasattr(array, "blocks")


def blocks_along(array: da.Array, axis: int, kept: list[int]) -> da.Array:
    """Leave out the other blocks, which are empty."""
    if _is_planned(array):
        return array.rechunk({axis: tuple(array.chunks[axis][number] for number in kept)})
    return array.blocks[(slice(None),) * axis + (kept,)]


def bind(array: da.Array, earlier: da.Array) -> da.Array:
    """A planned array cannot be made to wait, so Dask keeps its chunks for the next pass."""
    return array if _is_planned(array) else graph_manipulation.bind(array, earlier)


def running_totals(totals: da.Array, axis: int) -> da.Array:
    """Each chunk has one total along the axis. These are the words of states, and so small."""
    if not _is_planned(totals):
        return totals.cumsum(axis)
    summing = partial(run_operation, "cumsum", axis=axis, dtype=np.int64, device="cpu")
    return totals.rechunk({axis: -1}).map_blocks(summing, meta=totals._meta).rechunk({axis: 1})


def _flat_block(block: object, like: Any) -> Any:
    return broadcast_block(like.shape, block).reshape(-1)


def raveled(array: da.Array, shape: tuple[Any, ...]) -> da.Array:
    """Broadcast an array, and flatten it."""
    if not _is_planned(array):
        return (array if array.shape == shape else da.broadcast_to(array, shape)).ravel()
    shape = shape or (1,)
    axes, row = tuple(range(len(shape))), math.prod(shape[1:])
    rows = da.zeros(shape, chunks=("auto",) + (-1,) * len(shape[1:]))
    aligned = array.rechunk(
        tuple(
            chunks if n > 1 else -1
            for chunks, n in zip(rows.chunks[rows.ndim - array.ndim :], array.shape, strict=True)
        )
    )
    return da.blockwise(
        _flat_block,
        (0,),
        *(aligned, axes[len(axes) - aligned.ndim :], rows, axes),
        adjust_chunks={0: tuple(length * row for length in rows.chunks[0])},
        concatenate=True,
        align_arrays=False,
        meta=array._meta,
    )
