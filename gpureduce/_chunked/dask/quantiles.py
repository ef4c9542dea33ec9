"""Quantiles of a Dask array: of whole lines, or by passes of radix selection over its chunks."""

import math
from functools import partial
from typing import Any

import dask.array as da

from gpureduce._chunked.blocks import BlockPlan
from gpureduce._chunked.dask.blockwise import Blocks, opaque
from gpureduce._chunked.dask.operands import read_after
from gpureduce._chunked.radix import FEW_LINES, added, passes_for, results_of


def _by_passes(plan: BlockPlan, name: str, blocks: Blocks, like: object, lines: int) -> da.Array:
    axes = tuple(range(len(plan.spec.shape)))
    earlier: list[Any] = []  # the searches so far, and their axes
    for one_pass in passes_for(plan, lines):
        again = list(blocks.indexed)
        if earlier:
            again[::2] = [read_after(array, earlier[0]) for array in again[::2]]
        inputs = blocks._replace(indexed=again).beside(*earlier)
        counts = inputs.map_and_merge(one_pass.count, added, plan.reduced, name)
        options = {"meta": opaque(len(axes)), "align_arrays": False, "token": f"{name}-narrow"}
        earlier = [da.blockwise(one_pass.narrow, axes, counts, axes, *earlier, **options), axes]
    new_axes = dict(enumerate(plan.quantile_axes, -1))
    given = [*earlier, *blocks.origins_of_outputs(plan)]
    options = {"meta": like, "align_arrays": False, "token": name, "new_axes": new_axes}
    return da.blockwise(partial(results_of, plan, like), (*new_axes, *axes), *given, **options)


def quantiles(plan: BlockPlan, name: str, blocks: Blocks, like: object) -> da.Array:
    """Return the quantiles with the reduced axes kept, after any axis of the fractions."""
    chunks = blocks.chunks
    lines = math.prod(max(chunks[axis]) for axis in chunks if axis not in plan.reduced)
    is_cut = any(len(chunks[axis]) > 1 for axis in plan.reduced)
    if not is_cut or lines > FEW_LINES or plan.call.groups:
        return blocks.in_whole_lines(plan.reduced).reduce_whole(plan, name, like)
    return _by_passes(plan, name, blocks, like, lines)
