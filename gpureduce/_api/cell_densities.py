"""The density in each cell of a grid: its exact sum over the total and its volume, rounded once.

The device makes the exact sums. There is one quotient for each cell, which Python's integers round.
"""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays import stored
from gpureduce._arrays.adapter import is_lazy
from gpureduce._base.call import Call
from gpureduce._chunked.frames import cuttable, sliced
from gpureduce._chunked.states import CPU, moved
from gpureduce._map.mapping import map
from gpureduce._rewrites.range_pass import on_host

_FIRST_LIMB = 4  # of a state, after its count and its counts of NaNs and of each infinity


def _exact_sums(call: Call) -> NDArray[Any]:
    """Return a column for each cell: its counts of NaN, inf and -inf, and its sum in some unit."""
    states = moved(_core.reduce_to_states(*call)[1], CPU)
    states = states.reshape(-1, states.shape[-1])
    sums = np.zeros((4, len(states)), object)
    sums[:3] = states[:, 1:_FIRST_LIMB].T
    for limb in np.flatnonzero(states[:, _FIRST_LIMB:].any(axis=0)).tolist():
        sums[3] += states[:, _FIRST_LIMB + limb].astype(object) << 32 * limb
    return sums


def _exact_sums_in_pieces(call: Call) -> Any:
    large = cuttable([call.x, call.y, call.where], ["weights", "sample", "where"])
    if large is None:
        return _exact_sums(call)
    cuts = stored.cuts_of(call.y.shape[0], stored.MOST_READ_BYTES // 8)
    return sum(_exact_sums_of_block(call, *(sliced(a, -1, cut) for a in large))[0] for cut in cuts)


def _exact_sums_of_block(call: Call, weights: object, labels: object, where: object) -> Any:
    return _exact_sums(call._replace(x=weights, y=labels, where=where))[None]


def _widths(edges: NDArray[Any]) -> tuple[NDArray[Any], int]:
    """Return the exact widths as integers, and their denominator. An infinite edge counts as 0."""
    ratios = [edge.as_integer_ratio() if math.isfinite(edge) else (0, 1) for edge in edges.tolist()]
    common = max(below for _, below in ratios)
    return np.diff(np.array([above * (common // below) for above, below in ratios], object)), common


def _quotient(above: int, below: int) -> float:
    try:
        return above / below
    except OverflowError:
        return math.inf if (above < 0) == (below < 0) else -math.inf


def _rough(sums: NDArray[Any]) -> Any:
    """Return the NaN or the infinity of each sum, or else its sign."""
    specials = zip(sums, (np.nan, np.inf, -np.inf), strict=False)
    signs = (sums[3] > 0) * 1.0 - (sums[3] < 0)
    return signs + sum(np.where(count != 0, special, 0) for count, special in specials)


def _rounded(edges: Sequence[NDArray[Any]], like: object, sums: NDArray[Any]) -> Any:
    if sums.dtype != object:  # these are counts
        counts = on_host(sums, "the counts").astype(np.int64)
        sums = np.zeros((4, counts.size), object)
        sums[3] = counts
    total = sums.sum(axis=1, keepdims=True)
    widths, scales = zip(*[_widths(own) for own in edges], strict=True)
    with np.errstate(all="ignore"):
        # Where IEEE 754 gives zero, an infinity or NaN for the signs alone, that is the result.
        sizes = [
            np.where(np.isfinite(own[1:]) & np.isfinite(own[:-1]), width != 0, np.diff(own * 1.0))
            for own, width in zip(edges, widths, strict=True)
        ]
        found = _rough(sums) / reduce(np.multiply.outer, sizes).ravel() / _rough(total) + 0.0
    plain = abs(found) == 1
    below = reduce(np.multiply.outer, widths).ravel()[plain] * total[3]
    found[plain] = np.frompyfunc(_quotient, 2, 1)(sums[3, plain] * math.prod(scales), below)
    return found if isinstance(like, np.ndarray) else _core.copy_beside(like, found)


def densities(call: Call, edges: Sequence[NDArray[Any]], sums: Any) -> Any:
    """Take the call of `bincount` that gave the rounded ``sums``, and return a like vector."""
    is_weighted = call.y is not None
    if not is_lazy(sums):
        exact = _exact_sums_in_pieces(call) if is_weighted else on_host(sums, "counts")
        return _rounded(edges, sums, exact)
    if not is_weighted:
        return sums.rechunk(-1).map_blocks(partial(_rounded, edges, sums._meta), meta=sums._meta)
    import dask.array as da

    from gpureduce._chunked.dask.operands import as_dask_operand

    given = []
    for operand in call.x, call.y, call.where:
        lazy = da.asarray(as_dask_operand(map(lambda x: x, operand), "weights")._magnitudes())
        given += [lazy, "n"[: lazy.ndim]]
    of_blocks = da.blockwise(
        partial(_exact_sums_of_block, call.with_operands([None] * 4)),
        "nwc",
        *given,
        new_axes={"w": 4, "c": len(sums)},
        adjust_chunks={"n": 1},
        meta=np.empty((0, 0, 0), object),
    )
    rounding = partial(_rounded, edges, sums._meta)
    total = of_blocks.sum(axis=0)
    return da.blockwise(rounding, "c", total, "wc", concatenate=True, meta=sums._meta)
