"""Running sums of a Dask array: each block starts from the exact states of those before it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import is_lazy
from gpureduce._chunked.blocks import Job
from gpureduce._chunked.dask import planning
from gpureduce._chunked.dask.blockwise import Blocks
from gpureduce._map.expression import Expression

# A state is as large as about a hundred elements. So blocks of many short lines are joined instead.
_FEW_LINES = 1024
_LONG_LINE = 1024


def raveled(operand: Any, shape: tuple[float, ...]) -> Any:
    if isinstance(operand, Expression):
        return operand._over(raveled(array, shape) for array in operand._arrays)
    if not is_lazy(operand):
        return operand
    return planning.raveled(operand, shape)


def _from_bases(job: Job, *blocks: Any) -> Any:
    return replace(job, options=job.options | {"bases": blocks[-1]}).reduce_whole(*blocks[:-1])


def running_sums(job: Job, name: str, blocks: Blocks, like: Any) -> Any:
    (axis,), chunks = job.reduced, blocks.chunks
    lines = math.prod(max(chunks[other]) for other in chunks if other != axis)
    if len(chunks[axis]) == 1 or (lines > _FEW_LINES and max(chunks[axis]) < _LONG_LINE):
        return blocks.in_whole_lines((axis,)).map(job.reduce_whole, {}, meta=like, token=name)
    adding = replace(job, kind=(_core.OPERATIONS[name.replace("cumsum", "sum")], *job.kind[1:]))
    word_axis = len(chunks)
    totals = blocks.map(
        adding.carried_states,
        {axis: 1},
        new_axes={word_axis: _core.state_words(job.kind)},
        meta=np.empty((0,) * (word_axis + 1), np.int64),
        token=f"{name}-total",
    )
    # States add word by word, and each chunk of these has just one along the axis.
    bases = planning.running_totals(totals, axis) - totals
    return blocks.beside(bases, tuple(range(word_axis + 1))).map(
        partial(_from_bases, job), {}, concatenate=True, meta=like, token=name
    )
