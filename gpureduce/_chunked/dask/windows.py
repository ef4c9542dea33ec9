"""Rolling windows of a Dask array: each block borrows the ends of its two neighbours."""

import math
from collections.abc import Sequence
from functools import partial

import dask.array as da
import numpy as np

from gpureduce._chunked.blocks import BlockPlan, Origin
from gpureduce._chunked.dask.blockwise import Blocks, origins


def _joined(lengths: Sequence[int], shortest: int) -> tuple[int, ...]:
    """Join neighbouring chunks until none is shorter than that, or only one is left."""
    joined = [0]
    for length in lengths:
        joined.append(length + (joined.pop() if joined[-1] < max(shortest, 1) else 0))
    if len(joined) > 1 and joined[-1] < shortest:
        joined[-2:] = [sum(joined[-2:])]
    return tuple(joined)


def _roll_block(
    plan: BlockPlan, lag: int, blocks: list[object], origin: Origin, length: Sequence[int]
) -> object:
    plan.require_known_units(blocks)
    first = lag if origin[0] else 0
    own = (slice(None),) * plan.reduced[0] + (slice(first, first + int(length[0])),)
    return plan.reduce_whole(blocks)[own]


def rolling_windows(plan: BlockPlan, name: str, blocks: Blocks, like: object) -> da.Array:
    (axis,), window = plan.reduced, plan.call.window
    assert window is not None
    lengths, lag = blocks.chunks[axis], window.length - 1 - window.lead
    if len(lengths) > 1 and math.isnan(sum(lengths)):
        raise ValueError("windows need known chunk sizes; call compute_chunk_sizes() first")
    joined = _joined(lengths, max(lag, window.lead))
    blocks = blocks.rechunked({axis: joined})
    if len(joined) == 1:
        found = blocks.map(plan.reduce_whole, {}, meta=like, token=name)
    else:
        indexed = list(blocks.indexed)
        for at, axes in enumerate(indexed[1::2]):
            if axis in (axes or ()) and indexed[2 * at].shape[axes.index(axis)] != 1:
                depth = {axes.index(axis): (lag, window.lead)}
                indexed[2 * at] = da.overlap.overlap(indexed[2 * at], depth, "none")
        indexed += [*origins(blocks.chunks, [axis]), da.from_array(np.array(joined), 1), (axis,)]
        task = partial(_roll_block, plan, lag)
        found = blocks._replace(indexed=indexed).map(task, {}, meta=like, token=name)
    return found if len(joined) == len(lengths) else found.rechunk({axis: lengths})
