"""Covariances of Dask arrays: the exact states of each chunk of rows, merged and rounded once."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import Any

import dask.array as da
import numpy as np

from gpureduce import _core
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._chunked import covariances
from gpureduce._chunked.covariances import NATURAL, ROWS_OF_STATES, Matrices, Options
from gpureduce._chunked.dask.operands import as_dask_operand, empty_like_chunks
from gpureduce._map.expression import Expression

# A task takes at most two groups of so many variables, which bounds the size of its states.
_GROUP = 96


def _as_columns(given: object, name: str, row_axis: int) -> da.Array:
    lazy = as_dask_operand(given, name)
    array = lazy._magnitudes() if isinstance(lazy, Expression) else da.asarray(lazy)
    return array.T if row_axis else array[(..., *[None] * (2 - array.ndim))]


def _boxed(states: object) -> Any:
    """Dask moves a box as one element, whatever the length of the states in it."""
    box = np.empty((1, 1), object)
    box[0, 0] = states
    return box


def _states(options: Options, device: str | None, *blocks: object) -> Any:
    return _boxed(covariances.covariances(blocks, options, NATURAL, device))


def _merge(boxes: Any, axis: object = None, keepdims: bool = True) -> Any:
    return _boxed(covariances.merge(boxes.flat)) if boxes.size > 1 else boxes


def _round(options: Options, variables: int, code: int, like: object, box: Any) -> Any:
    matrix = covariances.rounded(box[0, 0], options, variables, code)
    return matrix if isinstance(like, np.ndarray) else _core.copy_beside(like, matrix)


def _directly(options: Options, code: int, device: str | None, *blocks: object) -> Any:
    found = covariances.covariances(blocks, options, code, device)
    return found if found.ndim else found.reshape(1, 1)


def _matrix_of(
    parts: Sequence[da.Array], options: Options, found: Matrices, device: str | None, like: Any
) -> da.Array:
    """Return the matrix of one or two arrays, which are cut alike and only between rows."""
    variables, code = sum(part.shape[1] for part in parts), found.code
    given = [item for part in parts for item in (part, "ij")]
    square = {"adjust_chunks": {"i": variables, "j": variables}, "meta": like}
    blockwise = partial(da.blockwise, align_arrays=False, token="cov")
    if parts[0].numblocks[0] == 1:
        return blockwise(partial(_directly, options, code, device), "ij", *given, **square)
    options, boxes = options._replace(state_types=found.types), np.empty((0, 0), object)
    task = partial(_states, options, device)
    states = blockwise(task, "ij", *given, adjust_chunks={"i": 1, "j": 1}, meta=boxes)
    merged = da.reduction(states, _merge, _merge, 0, True, object, split_every=4, meta=boxes)
    return blockwise(partial(_round, options, variables, code, like), "ij", merged, "ij", **square)


def _cut_alike(arrays: list[da.Array], variables: int) -> list[da.Array]:
    """Join chunks that are smaller than their states would be."""
    rows = max((array.chunks[0] for array in arrays), key=len)
    if math.isnan(sum(rows)):
        if len({array.numblocks[0] for array in arrays}) > 1:
            raise ValueError("the chunks of the inputs differ; call compute_chunk_sizes()")
        return arrays
    least = ROWS_OF_STATES * min(variables, 2 * _GROUP)
    return [array.rechunk({0: rows if max(rows) >= least else least}) for array in arrays]


def covariances_lazily(
    inputs: Sequence[object], names: Sequence[str], options: Options, code: int, device: str | None
) -> da.Array | None:
    found = Matrices.of(inputs, options, code)
    variables, options = sum(found.variables), options._replace(rowvar=False)
    arrays = _cut_alike(list(map(_as_columns, inputs, names, found.row_axes)), variables)
    if is_explaining():
        note(f"Dask: each entry comes from {arrays[0].numblocks[0]} chunk(s) of observations")
        return None
    like = empty_like_chunks(arrays, numpy_dtype(found.code), 2)
    matrix_of = partial(_matrix_of, options=options, found=found, device=device, like=like)
    if variables <= 2 * _GROUP or arrays[0].numblocks[0] == 1:
        matrix = matrix_of([array.rechunk({1: -1}) for array in arrays])
        return matrix[0, 0] if variables == 1 else matrix
    groups = [
        array[:, start : start + _GROUP].rechunk({1: -1})
        for array in arrays
        for start in range(0, array.shape[1], _GROUP)
    ]
    blocks: list[list[Any]] = [[None] * len(groups) for _ in groups]
    for pair in combinations(range(len(groups)), 2):
        matrix, split = matrix_of([groups[at] for at in pair]), groups[pair[0]].shape[1]
        halves = list(zip(pair, (slice(split), slice(split, None)), strict=True))
        for row, rows in halves:
            for column, columns in halves:
                blocks[row][column] = matrix[rows, columns]
    return da.concatenate([da.concatenate(row, axis=1) for row in blocks])
