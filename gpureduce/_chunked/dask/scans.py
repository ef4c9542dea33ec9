"""Running sums of a Dask array: each block starts from the exact states of those before it."""

import math
from typing import Any

import dask.array as da
import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import is_lazy
from gpureduce._chunked.blocks import BlockPlan
from gpureduce._chunked.dask import query_planning
from gpureduce._chunked.dask.blockwise import Blocks
from gpureduce._map.expression import viewed

# A state is as large as about a hundred elements. So blocks of many short lines are joined instead.
_FEW_LINES = 1024
_LONG_LINE = 1024


def raveled(operand: object, shape: tuple[float, ...]) -> Any:
    """Broadcast and flatten each Dask array of an operand, for a scan with no axis."""
    return viewed(operand, lambda a: query_planning.raveled(a, shape) if is_lazy(a) else a)


def running_sums(plan: BlockPlan, name: str, blocks: Blocks, like: object) -> da.Array:
    (axis,), chunks = plan.reduced, blocks.chunks
    lines = math.prod(max(chunks[other]) for other in chunks if other != axis)
    if len(chunks[axis]) == 1 or (lines > _FEW_LINES and max(chunks[axis]) < _LONG_LINE):
        return blocks.in_whole_lines((axis,)).map(plan.reduce_whole, {}, meta=like, token=name)
    word_axis = len(chunks)
    totals = blocks.map(
        plan.carried_states,
        {axis: 1},
        new_axes={word_axis: _core.state_words(plan.kind)},
        meta=np.empty((0,) * (word_axis + 1), np.int64),
        token=f"{name}-total",
    )
    # States add word by word, and each chunk of the totals has just one along the axis.
    carry_in = query_planning.running_totals(totals, axis) - totals
    return blocks.beside(carry_in, tuple(range(word_axis + 1))).map(
        plan.scan_from, {}, concatenate=True, meta=like, token=name
    )
