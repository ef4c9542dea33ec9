"""The exact states of covariances, for observations that come in blocks."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.frames import MOST_JOINED_BYTES
from gpureduce._arrays.stored import Stored
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import explaining_into, is_explaining, note
from gpureduce._chunked.frames import sliced
from gpureduce._map.expression import arrays_of
from gpureduce._map.operands import describe

NATURAL = -1  # as the code of a result's type
# The states of k variables take about as much memory as k times this many rows of them.
ROWS_OF_STATES = 64


class Options(NamedTuple):
    """What is asked of the variables. C reads the fields by position."""

    correlates: bool
    rowvar: bool
    skipna: bool
    ddof: int = 0
    least_rows: int = 0  # a pair with fewer is NaN
    # With the codes of the two inputs' types, the result is states that have room for those.
    state_types: tuple[int, int] | None = None


class Matrices(NamedTuple):
    """What the shapes and the types of the inputs say, before any element is read."""

    row_axes: list[int]  # along which each input has its observations
    variables: list[int]
    rows: Any  # NaN if Dask does not know
    types: tuple[int, int]
    code: int  # of the results

    @classmethod
    def of(cls, inputs: Sequence[object], options: Options, code: int) -> "Matrices":
        shapes, types = zip(*(describe(given, "an input") for given in inputs), strict=True)
        row_axes = [int(options.rowvar and len(shape) == 2) for shape in shapes]
        rows = (*shapes[0], 1)[row_axes[0]]
        if len(shapes[-1]) == 2 and len(shapes) == 2 and shapes[1][0] == 1 and rows != 1:
            row_axes[1] = 1
        lengths = [(*shape, 1)[axis] for shape, axis in zip(shapes, row_axes, strict=True)]
        if lengths[0] != lengths[-1] and not np.isnan(lengths).all():
            raise ValueError(f"the inputs have {lengths[0]} and {lengths[-1]} observations")
        variables = [(*shape, 1, 1)[1 - axis] for shape, axis in zip(shapes, row_axes, strict=True)]
        if np.isnan(variables).any():
            raise ValueError("the number of variables must be known; call compute_chunk_sizes()")
        # The engine checks the types and the dimensions, on one element of each.
        samples = [
            np.zeros((1,) * len(shape), numpy_dtype(kind))
            for shape, kind in zip(shapes, types, strict=True)
        ]
        with explaining_into(None):
            found = covariances(samples, options, code, "cpu")
        return cls(row_axes, variables, rows, (types[0], types[-1]), describe(found, "out")[1])


def covariances(
    inputs: Sequence[object], options: Options, code: int, device: str | None, stream: object = None
) -> Any:
    second = inputs[1] if len(inputs) > 1 else None
    return _core.covariance(inputs[0], second, options, code, device, stream)


def merge(states: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    """States of rows with no gaps are shorter, and lack only zeros."""
    total = np.zeros(0, np.int64)
    for more in states:
        if len(more) > len(total):
            total, more = more.copy(), total
        total[: len(more)] += more
    return total


def rounded(states: NDArray[np.int64], options: Options, variables: int, code: int) -> Any:
    matrix = np.empty((variables, variables), numpy_dtype(code))
    _core.round_covariances(states, options, matrix)
    return matrix


def in_pieces(inputs: Sequence[Any], options: Options, code: int, device: str | None) -> Any:
    """Read large frames and arrays on disk some rows at a time. Other arrays are NumPy's."""
    found = Matrices.of(
        [np.broadcast_to(np.zeros((), a.dtype), a.shape) for a in inputs], options, code
    )
    variables = sum(found.variables)
    step = max(MOST_JOINED_BYTES // (8 * variables), ROWS_OF_STATES * variables)
    for given, axis in zip(inputs, found.row_axes, strict=True):
        for array in arrays_of(given):
            if isinstance(array, Stored) and array.ndim == given.ndim:
                step = max(step // array.chunks[axis], 1) * array.chunks[axis]

    def piece(start: int) -> list[Any]:
        return [
            sliced(given, axis - given.ndim, slice(start, start + step))
            for given, axis in zip(inputs, found.row_axes, strict=True)
        ]

    if step >= found.rows or is_explaining():
        note(f"pieces: the lines below are for the first {step} observations")
        return covariances(piece(0), options, code, device)
    adding = options._replace(state_types=found.types)
    pieces = map(piece, range(0, found.rows, step))
    states = merge(covariances(own, adding, NATURAL, device) for own in pieces)
    matrix = rounded(states, adding, variables, found.code)
    return matrix[0, 0] if variables == 1 else matrix
