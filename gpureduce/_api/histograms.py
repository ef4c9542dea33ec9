"""Counts and sums by value: `bincount` and `histogram`."""

import math
from collections.abc import Callable, Sized
from contextlib import suppress
from functools import lru_cache, partial
from numbers import Number
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gpureduce._api.bin_rules import RULES, Sample
from gpureduce._arrays.adapter import framework_of, is_lazy, unit_of, unwrapped
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.masks import mask_of
from gpureduce._arrays.units import ask_library, quantity, require_same, units_of_results
from gpureduce._base.arguments import as_size
from gpureduce._base.dtypes import BFLOAT16, FLOAT16, FLOAT32, numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._base.operations import OPERATIONS, Grouping, Spacing
from gpureduce._base.public import reduction
from gpureduce._base.result_types import gives_array, gives_histogram
from gpureduce._core import copy_beside, edges_beside, reduce
from gpureduce._map.expression import plain_code
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import detached, needs_dask, only_where
from gpureduce._rewrites.range_pass import (
    explanation_ends,
    label_range,
    least_and_greatest,
    on_host,
    shape_and_dtype,
    unmasked_on_host,
    where_weighted,
)

# A list of more edges than this would take longer to make than the histogram.
_MOST_LISTED_BINS = 1 << 14
_HISTOGRAM = OPERATIONS["histogram"]
_NUMBERS = frozenset({int, float})


def _reduce_bins(
    name: str,
    array: object,
    weights: object,
    dtype: object,
    grouping: Grouping,
    where: object,
    device: str | None,
    stream: object,
) -> Any:
    x, y = (array, None) if weights is None else (weights, array)
    operation = OPERATIONS[name if weights is None else f"weighted {name}"]
    return reduce(operation, x, y, where, None, dtype, None, False, device, stream, groups=grouping)


@reduction
@gives_array
def bincount(
    x: object,
    weights: object = None,
    minlength: SupportsIndex = 0,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count each value of the 1-D array ``x``, of integers from zero up.

    With ``weights``, sum those instead, to float64. The result is ``minlength`` long, or as long as
    the largest value needs. A ``minlength`` that is enough saves a pass over ``x``. See `sum` for
    the other arguments.

    >>> gr.bincount([0, 2, 2])
    array([1, 0, 2])
    """
    size = as_size(minlength, "minlength")
    x, weights = rereadable(x, "x"), without_nan(rereadable(weights, "weights"), "weights")
    where = rereadable(where, "where")
    dtype = None if weights is None else np.float64
    if size > 0:
        with suppress(IndexError):
            return _reduce_bins(
                "bincount", x, weights, dtype, Grouping(size, True), where, device, stream
            )
    least, greatest = label_range(x, "x", where_weighted(x, "x", weights, where), device, stream)
    if explanation_ends("minlength="):
        return None
    if least < 0:
        raise ValueError(f"x must have no negative element, and has {least}")
    grouping = Grouping(as_size(max(size, greatest + 1), "x"), False)
    return _reduce_bins("bincount", x, weights, dtype, grouping, where, device, stream)


def _given_edges(bins: object) -> NDArray[Any]:
    edges = unmasked_on_host(bins, "bins")
    if edges.ndim != 1 or edges.size == 0:
        raise ValueError("bins must be a number, or a 1-D array of edges")
    if not (edges[:-1] <= edges[1:]).all():
        raise ValueError("bins must increase monotonically")
    return edges


def _in_unit(unit: object, chunk: object) -> object:
    """Pass a Dask chunk on if it suits the edges. Dask may not have known the chunk's unit."""
    require_same("a", unit_of(chunk, "a"), "each bin edge", unit)
    return chunk


def _are_numbers(range: object) -> bool:
    return type(range) is tuple and _NUMBERS.issuperset(map(type, range))


def _plain_end(end: object) -> Any:
    if unit_of(end, "range") is None and mask_of(end) is None:
        return end  # as it is, since NumPy's edges depend on the type of the ends
    return unmasked_on_host(end, "range")[()]


def _spacing(outer: NDArray[Any], bins: int, range: Any) -> Spacing | None:
    """Return a formula for NumPy's edges, or None if its edges might fail to increase."""
    ends = tuple(outer) if range is None else tuple(range)
    if bins < 1 or len(ends) != 2 or not (range is None or _are_numbers(ends)):
        return None
    final = _equal_edges(outer, 1, range).dtype
    with np.errstate(all="ignore"):
        start, stop = line = np.linspace(*ends, 2)
        if not {line.dtype.name, final.name} <= {"float32", "float64"}:
            return None
        step, largest = (stop - start) / line.dtype.type(bins), max(abs(line))
        ulps = sum(float(np.spacing(x)) for x in (stop - start, largest, final.type(largest)))
        last = final.type(line.dtype.type(bins - 1) * step + start)
    if not (float(step) > max(ulps, float(np.finfo(final).tiny)) and last < final.type(stop)):
        return None
    narrow = (line.dtype == np.float32, final == np.float32)
    return Spacing(float(start), float(step), float(stop), ulps / 2, *narrow)


def _equal_edges(outer: NDArray[Any], bins: int, range: Any) -> NDArray[Any]:
    """Return NumPy's edges, which depend only on the type and the ``outer`` values of the data."""
    require_host_memory(bins * 8, "the edges of the bins")
    outer = outer.astype(np.uint8) if outer.dtype == bool else outer
    with np.errstate(all="ignore"):
        edges = np.histogram_bin_edges(outer, bins, range)
    if not (math.isfinite(edges[0]) and math.isfinite(edges[-1])):  # an overflow shows at an end
        raise ValueError(
            f"the range of the histogram overflows {edges.dtype}, the type of its edges; "
            "give the edges as bins="
        )
    return edges


@lru_cache(32)
def _remembered(
    find: Callable[..., Any], dtype: np.dtype[Any], bins: int, range: Any, _: str
) -> Any:
    """Spare repeated calls NumPy's time. The text of the range tells 1 from 1.0, and 0 from -0."""
    return find(np.empty(0, dtype), bins, range)


@lru_cache(32)
def _usual_bins(
    code: int, bins: int, range: tuple[float, ...], _: str
) -> tuple[Grouping, NDArray[Any] | None] | None:
    """Return equal bins for data of a type, and their edges if listed. See `_remembered`."""
    outer = np.empty(0, numpy_dtype(FLOAT32 if code == BFLOAT16 else code))
    if spacing := _spacing(outer, as_size(bins, "bins"), range):
        return Grouping(bins, False, spacing), None
    if code != FLOAT16 or bins > _MOST_LISTED_BINS or len(range) != 2:
        return None
    edges = _equal_edges(outer, bins, range)
    return Grouping(bins, False, edges.astype(np.float64)), edges


def _bins_by_rule(rule: str, a: object, range: Any, options: dict[str, Any]) -> int:
    if rule not in RULES:
        raise ValueError(
            f"bins must be a number, the edges or one of {', '.join(RULES)}, not {rule!r}"
        )
    if needs_dask(a) or needs_dask(options["where"]):
        raise ValueError(
            f"the rule {rule!r} needs the data now; give a Dask array a number of bins"
        )
    if is_explaining():
        note(f"bins: the rule {rule!r} must read the data first, so the lines below assume one bin")
        return 1
    counts, edges = (on_host(found, "a") for found in histogram(a, 1, range, **options))
    if counts[0] == 0:
        return 1
    first, last = edges
    where = only_where(options["where"], lambda x: (x >= first) & (x <= last), a)
    least, greatest = least_and_greatest(a, "a", where, options["device"], options["stream"])
    is_whole = least.dtype.kind in "biu"
    sample = Sample(
        a,
        options | {"where": where},
        int(counts[0]),
        int(greatest) - int(least) if is_whole else greatest - least,
        lambda bins: histogram(a, bins, range, **options)[0],
    )
    width = RULES[rule](sample)
    if width and is_whole:
        width = max(width, 1)
    return math.ceil((last - first) / width) if width else 1


@reduction
@gives_histogram
def histogram(
    a: object,
    bins: object = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the count in each bin, and the edges: both as NumPy's, and in the array type of ``a``.

    ``bins`` is a number of equal bins over ``range`` or over the data, one of NumPy's rules for
    that number, such as "auto", or else the edges. With ``weights``, their exact sums replace the
    counts. With ``density``, each is divided by their total and by the bin's width, and rounded
    once to float64. See `sum` for the other arguments.

    >>> gr.histogram([0.1, 0.2, 0.9], bins=2, range=(0, 1))
    (array([2, 1]), array([0. , 0.5, 1. ]))
    """
    # A small call has no time for the questions below, so the usual one is answered first.
    is_usual = weights is None and where is True and not density and type(bins) is int
    code = plain_code(a, "a") if is_usual and _are_numbers(range) and not framework_of(a) else None
    if code is not None and (usual := _usual_bins(code, bins, range, repr(range))):
        grouping, listed = usual
        counts = reduce(
            _HISTOGRAM, a, None, True, None, None, None, False, device, stream, groups=grouping
        )
        if counts is None:  # within explain
            return None
        if listed is None:
            return counts, edges_beside(counts, grouping)
        return counts, copy_beside(counts, listed)
    a, weights = (
        without_nan(rereadable(array, name), name)
        for array, name in [(a, "a"), (weights, "weights")]
    )
    bins, where = rereadable(bins, "bins"), rereadable(where, "where")
    of_data = unit_of(a, "a")
    name, given = (
        ("range", range)
        if isinstance(bins, int | str) or not shape_and_dtype(bins, "bins")[0]
        else ("bins", bins)
    )
    of_edges = unit_of(given, name)
    require_same("a", of_data, name, of_edges)
    if of_data is None and of_edges is not None and is_lazy(lazy := unwrapped(a)):
        a = lazy.map_blocks(partial(_in_unit, of_edges), meta=lazy._meta)
    unit = of_edges if of_data is None else of_data
    (of_counts,) = units_of_results(OPERATIONS["sum"], unit_of(weights, "weights"), None)
    if density:
        of_counts = None if unit is None else ask_library(np.reciprocal, [unit])[0]
    a, weights = detached(without_unit(a, "a")), without_unit(weights, "weights")
    found = _histogram(a, bins, range, density, weights, where, device, stream)
    return found and (quantity(found[0], of_counts), quantity(found[1], unit))


def _histogram(
    a: object,
    bins: object,
    range: Any,
    density: bool,
    weights: object,
    where: object,
    device: str | None,
    stream: object,
) -> Any:
    """Make the histogram of data and weights that have no units."""
    dtype = shape_and_dtype(a, "a")[1]
    if dtype.kind == "c":
        raise TypeError(f"a has type {dtype}, and histogram needs real numbers there")
    if isinstance(bins, str):
        if weights is not None:
            raise TypeError(f"the rule {bins!r} for bins takes no weights; give a number of bins")
        bins = _bins_by_rule(bins, a, range, {"where": where, "device": device, "stream": stream})

    def count(grouping: Grouping) -> Any:
        result_type = np.float64 if density else None
        return _reduce_bins("histogram", a, weights, result_type, grouping, where, device, stream)

    if not isinstance(bins, int) and shape_and_dtype(bins, "bins")[0]:
        edges = _given_edges(bins)
    else:
        is_fixed, outer = _are_numbers(range), np.empty(0, dtype)
        if isinstance(range, Number) or (isinstance(range, Sized) and len(range) != 2):
            raise ValueError(f"range must be the lower and the upper end, not {range!r}")
        if range is None:
            outer = least_and_greatest(
                a, "a", where_weighted(a, "a", weights, where), device, stream
            )
        elif not is_fixed:
            range = tuple(map(_plain_end, range))
        size = as_size(bins, "bins")
        key = dtype, size, range, repr(range)
        # A formula that is remembered costs nothing, and spares a GPU two copies from the host.
        if (is_fixed or size > _MOST_LISTED_BINS) and not any(
            needs_dask(array) or framework_of(array) for array in (a, weights, where)
        ):
            spacing = _remembered(_spacing, *key) if is_fixed else _spacing(outer, size, range)
            if spacing:
                grouping = Grouping(size, False, spacing, bool(density))
                counts = count(grouping)
                return None if counts is None else (counts, edges_beside(counts, grouping))
        if is_fixed and size <= _MOST_LISTED_BINS:
            edges = _remembered(_equal_edges, *key).copy()
        else:
            edges = _equal_edges(outer, size, range)
    # Comparing as floats is quicker, and rounding carries no integer across an edge that is small.
    integral = np.result_type(dtype, edges.dtype).kind in "biu" and (
        max(-int(edges[0]), int(edges[-1])) >= 2**53
    )
    compared = edges.astype(
        (np.uint64 if edges.dtype == np.uint64 else np.int64) if integral else np.float64
    )
    counts = count(Grouping(len(edges) - 1, False, compared, bool(density)))
    if counts is None:  # within explain
        return None
    if is_lazy(counts):
        from dask.array import from_array

        return counts, from_array(edges)
    if framework := framework_of(counts) or framework_of(a):
        return counts, framework.adopt(edges, counts)
    return counts, copy_beside(counts, edges)
