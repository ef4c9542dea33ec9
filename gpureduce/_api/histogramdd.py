"""`histogramdd` and `histogram2d`: a `bincount` over labels that a formula computes."""

import builtins
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._api import gathers, sums
from gpureduce._api.cell_densities import densities
from gpureduce._api.cell_labels import Axis, cell_labels
from gpureduce._arrays.adapter import (
    TRACED,
    Annotated,
    exported,
    framework_of,
    indexes_of,
    is_lazy,
    unit_of,
)
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.stored import Column, as_stored
from gpureduce._arrays.units import ask_library, quantity, require_same, units_of_results
from gpureduce._base.arguments import as_size
from gpureduce._base.call import Call
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._base.public import reduction
from gpureduce._map.expression import Expression
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import detached, lazy_or_numpy
from gpureduce._rewrites.range_pass import (
    least_and_greatest,
    shape_and_dtype,
    unmasked_on_host,
    where_weighted,
)

_MOST_JOINED_MASKS = 5  # More are stored as one, since a formula takes only so many arrays.


def _column(array: Any, number: int, stream: object) -> Any:
    """Return a column of a matrix, or of what broadcasts to one."""
    if isinstance(array, Expression):
        return array._over(_column(own, number, stream) for own in array._arrays)
    if isinstance(array, Annotated) and array.missing is not None:
        values, missing = (_column(own, number, stream) for own in (array.array, array.missing))
        return Annotated(values, [], None, missing)
    if (stored := as_stored(array)) is not None and stored.ndim == 2:
        return Column(stored, min(number, stored.shape[1] - 1))
    array = array if framework_of(array) else lazy_or_numpy(array, "sample")
    shape = gathers.lengths_of(array, "sample")
    if not shape:
        return array
    number = min(number, shape[-1] - 1)
    if hasattr(array, "__getitem__"):
        return array[..., number]
    dense = map(lambda own: own, array)._magnitudes(None, stream)
    return gathers.take(dense, np.array(number), len(shape) - 1, stream)


def _coordinates(
    sample: object, stream: object, **others: object
) -> tuple[list[Any], list[object]]:
    """Return a vector for each coordinate of the points, and its unit."""
    is_list = isinstance(sample, list | tuple)
    if is_list and sample and not isinstance(sample[0], int | float | np.generic):  # type: ignore[index]
        columns = [without_nan(rereadable(own, "sample"), "sample") for own in sample]  # type: ignore[attr-defined]
        units = [unit_of(own, "sample") for own in columns]
        return [detached(without_unit(own, "sample")) for own in columns], units
    sample = without_nan(rereadable(sample, "sample"), "sample")
    unit, sample = unit_of(sample, "sample"), detached(without_unit(sample, "sample"))
    shape = gathers.lengths_of(sample, "sample")
    if len(shape) == 1:
        return [sample], [unit]
    if len(shape) != 2 or not shape[1] > 0:
        raise ValueError(f"sample must have a row for each point, and has shape {shape}")
    for name, other in others.items():  # The columns will have no labels.
        if len(indexes_of(other)) == 1:
            check_indexes(2, (name, other, (0,)), ("sample", sample, None))
    if not (
        isinstance(sample, Expression | Annotated) or framework_of(sample) or as_stored(sample)
    ):
        sample = lazy_or_numpy(sample, "sample")  # once, since a frame's columns are joined
    return [_column(sample, at, stream) for at in builtins.range(shape[1])], [unit] * shape[1]


def _length(bins: Any) -> int | None:
    """Return the length of a sequence or an array, or None for a number."""
    if isinstance(bins, str):
        raise TypeError(f"bins must be numbers or edges; only histogram takes a rule like {bins!r}")
    if isinstance(bins, list | tuple):
        return len(bins)
    return None if isinstance(bins, int) else (*describe(bins, "bins")[0], None)[0]


def _each(given: Any, name: str, count: int) -> list[Any]:
    if given is None or (name == "bins" and _length(given) is None):
        return [given] * count
    if not hasattr(given, "__len__") or len(given) != count:
        raise ValueError(f"{name} must have one entry for each of the {count} coordinates")
    return [given[at] for at in builtins.range(count)]


def _equal_edges(outer: NDArray[Any], bins: int, range: Any) -> NDArray[Any]:
    """Return NumPy's edges, which depend only on the type and the ``outer`` values of the data."""
    require_host_memory(bins * 64, "the edges of the bins")
    outer = outer.astype(np.uint8) if outer.dtype == bool else outer
    with np.errstate(all="ignore"):
        (edges,) = np.histogramdd(outer[:, None], [bins], [range])[1]
    if not np.isfinite(edges).all():
        raise ValueError(
            f"the range of the histogram overflows {edges.dtype}; give the edges as bins="
        )
    return edges


@lru_cache(32)
def _remembered(dtype: np.dtype[Any], bins: int, range: Any, _: str) -> tuple[NDArray[Any], Axis]:
    """Spare repeated calls NumPy's time. The text of the range tells 1 from 1.0, and 0 from -0."""
    edges = _equal_edges(np.empty(0, dtype), bins, range)
    return edges, replace(Axis.of(edges, dtype), is_remembered=True)


def _axis(
    column: object, dtype: np.dtype[Any], bins: Any, range: Any, shared: tuple[Any, ...]
) -> tuple[NDArray[Any], Axis]:
    """Return the edges of one coordinate, as the caller gets them and as they are searched."""
    if _length(bins) is not None:
        edges = unmasked_on_host(bins, "bins")
        if edges.ndim != 1 or edges.size == 0 or not (edges[:-1] <= edges[1:]).all():
            raise ValueError("each of bins must be a number, or edges that increase monotonically")
        return edges, Axis.of(edges, dtype)
    size, outer = as_size(bins, "bins"), np.empty(0, dtype)
    if range is None:
        outer = least_and_greatest(column, "sample", *shared).astype(dtype)
    elif not hasattr(range, "__len__") or len(range) != 2:
        raise ValueError(f"each of range must be the lower and the upper end, not {range!r}")
    elif {type(end) for end in range} <= {int, float}:
        if size <= 1 << 14:
            edges, axis = _remembered(dtype, size, tuple(range), repr(range))
            return edges.copy(), axis
    else:
        range = [
            end if type(end) in (int, float) else unmasked_on_host(end, "range")[()]
            for end in range
        ]
    edges = _equal_edges(outer, size, range)
    return edges, Axis.of(edges, dtype)


def _beside(counts: Any, edges: NDArray[Any]) -> Any:
    if is_lazy(counts):
        from dask.array import from_array

        return from_array(edges)
    framework = framework_of(counts)
    return framework.adopt(edges, counts) if framework else _core.copy_beside(counts, edges)


def _as_grid(cells: Any, shape: tuple[int, ...]) -> Any:
    if not is_lazy(cells):
        return gathers.reshaped(cells, shape)
    from dask.array import blockwise  # With query planning, a Dask array has no reshape.

    axes, meta = dict(enumerate(shape, 1)), cells._meta.reshape((0,) * len(shape))
    reshape = methodcaller("reshape", shape)
    return blockwise(reshape, tuple(axes), cells, (0,), new_axes=axes, concatenate=True, meta=meta)


def _density(call: Call, axes: Sequence[Axis], found: Any) -> Any:
    """The derivative is that of the plain formula, and the value is the exact one."""
    edges = [axis.edges for axis in axes]
    counts = detached(found)
    if framework_of(counts) and exported(counts, "counts")[1][0] == TRACED:
        raise TypeError(
            "density=True divides on the host, and a trace cannot wait for that; "
            "divide the counts yourself, or make the call outside the trace"
        )
    exact = densities(call._replace(x=detached(call.x)), edges, counts)
    if not framework_of(found):
        return exact
    volumes = reduce(np.multiply.outer, [np.diff(own * 1.0) for own in edges]).ravel()
    factors = found, sums.sum(found, stream=call.stream), _beside(found, volumes)
    rough = map(lambda own, total, volume: own / total / volume, *factors).evaluate()
    return map(
        lambda value, own, fixed: np.where(np.isfinite(fixed), value - (fixed - own), value),
        *(exact, rough, detached(rough)),
    ).evaluate()


@reduction
def histogramdd(
    sample: object,
    bins: object = 10,
    range: object = None,
    density: bool = False,
    weights: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> tuple[Any, list[Any]]:
    """Return the float64 count in each cell of a grid, and a list of its edges, as NumPy does.

    Args:
        sample: A matrix with a row for each point, or a list with a vector for each coordinate.
        bins: A number of equal bins, or for each coordinate such a number or its edges.
        range: For each coordinate, the two ends of its equal bins, or None for those of the data.
        density: Divide each count by their total and by the cell's volume, and round once.
        weights: One for each point. Their exact sums replace the counts.
        where: One bool for each point. See `sum` for this and the other arguments.

    >>> gr.histogramdd(np.array([[0, 0, 1], [1, 1, 1]]), bins=(2, 1, 1))[0].ravel()
    array([1., 1.])
    """
    weights, where = (
        without_nan(rereadable(weights, "weights"), "weights"),
        rereadable(where, "where"),
    )
    columns, units = _coordinates(sample, stream, weights=weights, where=where)
    (of_counts,) = units_of_results(OPERATIONS["sum"], unit_of(weights, "weights"), None)
    weights = without_unit(weights, "weights")
    shapes, dtypes = zip(*[shape_and_dtype(own, "sample") for own in columns], strict=True)
    if len(shapes[0]) != 1 or len({repr(shape) for shape in shapes}) > 1:
        raise ValueError(f"the coordinates must be vectors of one length, and have shapes {shapes}")
    if (dtype := np.result_type(*dtypes)).kind == "c":
        raise TypeError(f"a coordinate has type {dtype}, and a histogram needs real numbers there")
    each = list(
        zip(_each(bins, "bins", len(columns)), _each(range, "range", len(columns)), strict=True)
    )
    kept = where
    if any(_length(own) is None and ends is None for own, ends in each):
        # A point that lacks a coordinate or its weight has no say in any range.
        for other in [weights, *columns]:
            if isinstance(kept, Expression) and len(kept._arrays) > _MOST_JOINED_MASKS:
                kept = kept._magnitudes(device, stream)
            kept = where_weighted(columns[0], "sample", other, kept)
    pairs = []
    for at, (own, ends) in enumerate(each):
        name, given = ("range", ends) if _length(own) is None else ("bins", own)
        require_same("sample", units[at], name, unit_of(given, name))
        units[at] = unit_of(given, name) if units[at] is None else units[at]
        pairs.append(_axis(columns[at], dtype, own, ends, (kept, device, stream)))
    edges, axes = zip(*pairs, strict=True)
    shape = tuple(len(own) - 1 for own in edges)
    cells = as_size(math.prod(shape), "the number of cells")
    if is_explaining() and not all(axis.bin_of for axis in axes):
        note("bins: uneven edges are searched in passes first, which the lines below leave out")
        axes = tuple(axis if axis.bin_of else Axis.of(axis.edges[[0, -1]], dtype) for axis in axes)
    labels = cell_labels(columns, axes, cells, device, stream)
    name, x, y = (
        ("bincount", labels, None) if weights is None else ("weighted bincount", weights, labels)
    )
    call = Call(OPERATIONS[name], x, y, where, None, np.float64, None, False, device, stream)
    call = call._replace(groups=Grouping(cells, False))
    if (found := call.run()) is None:
        return None  # type: ignore[return-value]  # within explain
    if density:
        found, given_units = (
            _density(call, axes, found),
            [unit for unit in units if unit is not None],
        )
        volume = reduce(lambda a, b: a * b, given_units) if given_units else None  # type: ignore[operator]
        of_counts = None if volume is None else ask_library(np.reciprocal, [volume])[0]
    listed = [quantity(_beside(found, own), unit) for own, unit in zip(edges, units, strict=True)]
    return quantity(_as_grid(found, shape), of_counts), listed


@reduction
def histogram2d(
    x: object,
    y: object,
    bins: object = 10,
    range: object = None,
    density: bool = False,
    weights: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> tuple[Any, Any, Any]:
    """Return the count in each cell of a grid, and its edges along x and along y, as NumPy does.

    ``bins`` is a number or the edges for both coordinates, or a pair of those. See `histogramdd`.

    >>> gr.histogram2d([0.1, 0.9, 0.9], [0.1, 0.1, 0.2], 2, [(0, 1), (0, 1)])[0]
    array([[1., 0.],
           [2., 0.]])
    """
    bins = bins if _length(bins) in (None, 1, 2) else [bins, bins]
    if isinstance(x, int | float | np.generic):
        raise ValueError("x and y must be vectors of one length")
    found = histogramdd(
        [x, y], bins, range, density, weights, where=where, device=device, stream=stream
    )
    return found and (found[0], *found[1])
