"""Counts and sums by value: `bincount` and `histogram`."""

from collections.abc import Sized
from contextlib import suppress
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gpureduce._arguments import Grouping, as_size, reduction
from gpureduce._core import OPERATIONS, copy_beside, reduce
from gpureduce._libraries import is_lazy
from gpureduce._memory import require_host_memory
from gpureduce._survey import describe, ends, label_range, on_host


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
    return reduce(operation, x, y, where, None, dtype, None, False, device, stream, grouping)


@reduction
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
    the largest value needs. Giving enough saves a pass. See `sum` for the other arguments.
    """
    size = as_size(minlength, "minlength")
    dtype = None if weights is None else np.float64
    if size > 0:
        with suppress(IndexError):
            return _reduce_bins(
                "bincount", x, weights, dtype, Grouping(size, True), where, device, stream
            )
    least, greatest = label_range(x, "x", where, device, stream)
    if least < 0:
        raise ValueError(f"x must have no negative element, and has {least}")
    grouping = Grouping(as_size(max(size, greatest + 1), "x"), False)
    return _reduce_bins("bincount", x, weights, dtype, grouping, where, device, stream)


def _given_edges(bins: object) -> NDArray[Any]:
    edges = on_host(bins, "bins")
    if edges.ndim != 1 or edges.size == 0:
        raise ValueError("bins must be a number, or a 1-D array of edges")
    if not np.all(edges[:-1] <= edges[1:]):
        raise ValueError("bins must increase monotonically")
    return edges


@reduction
def histogram(
    a: object,
    bins: Any = 10,
    range: tuple[float, float] | None = None,
    density: bool = False,
    weights: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the count in each bin, and the edges: both as NumPy's, and in the array type of ``a``.

    ``bins`` is a number of equal bins over ``range``, or over the data, or else the edges. With
    ``weights``, their exact sums replace the counts. A ``density`` is each of those over their
    total and over the bin's width, rounded once to float64. See `sum` for the other arguments.
    """
    if isinstance(bins, str):
        raise TypeError(f"bins must be a number or the edges; NumPy's rule {bins!r} is not offered")
    dtype = describe(a, "a")[1]
    if not isinstance(bins, int) and describe(bins, "bins")[0]:
        edges = _given_edges(bins)
    else:
        if isinstance(range, Sized) and len(range) != 2:
            raise ValueError(f"range must be the lower and the upper end, not {range!r}")
        # NumPy's edges depend only on the type and the ends of the data.
        outer = ends(a, "a", where, device, stream) if range is None else np.empty(0, dtype)
        outer = outer.astype(np.uint8) if outer.dtype == bool else outer
        bins = as_size(bins, "bins")
        require_host_memory(bins * 8, "the edges of the bins")
        with np.errstate(all="ignore"):
            edges = np.histogram_bin_edges(outer, bins, range)
    whole = np.result_type(dtype, edges.dtype).kind in "biu"
    compared = edges.astype(
        (np.uint64 if edges.dtype == np.uint64 else np.int64) if whole else np.float64
    )
    grouping = Grouping(len(edges) - 1, False, 0, compared, bool(density))
    counts = _reduce_bins(
        "histogram", a, weights, np.float64 if density else None, grouping, where, device, stream
    )
    if isinstance(counts, str):  # an explanation
        return counts
    if is_lazy(counts):
        return counts, np.asarray(edges, like=counts)
    return counts, copy_beside(counts, edges)
