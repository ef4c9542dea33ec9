"""Gives each label of a Dask array the part of a table that it names."""

from collections.abc import Callable

import dask.array as da

from gpureduce._chunked.dask.operands import as_dask_operand, empty_like_chunks
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._rewrites.operands import needs_dask


def take_lazily(
    take: Callable[..., object], table: da.Array, labels: object, axis: int, like: object
) -> da.Array:
    """Labels that are not lazy are cut as ``like`` is, so that no chunk is larger than its own."""
    if isinstance(labels, Expression):
        labels = labels._magnitudes()
    lazy = as_dask_operand(labels, "labels")
    if needs_dask(like) and not needs_dask(labels):
        arrays = arrays_of(as_dask_operand(like, "values"))
        finest = max(arrays, key=lambda array: (array.ndim, array.npartitions))
        chunks = finest.chunks[axis:][: lazy.ndim]
        lazy = lazy.rechunk(chunks) if tuple(map(sum, chunks)) == lazy.shape else lazy
    of_table = tuple(range(table.ndim))
    of_labels = tuple(range(table.ndim, table.ndim + lazy.ndim))
    axes = (*of_table[:axis], *of_labels, *of_table[axis + 1 :])
    meta = empty_like_chunks([table], table.dtype, len(axes))
    indexed = table, of_table, lazy, of_labels
    return da.blockwise(take, axes, *indexed, concatenate=True, meta=meta, token="take")
