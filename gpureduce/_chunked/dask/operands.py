"""Makes Dask arrays of a call's operands, without touching a chunk."""

from collections.abc import Iterable
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from gpureduce._arrays.adapter import is_from, is_lazy, unwrapped
from gpureduce._arrays.masks import as_numpy
from gpureduce._chunked.blocks import is_scalar_operand
from gpureduce._chunked.dask import query_planning
from gpureduce._map.expression import OPERAND, Expression, viewed
from gpureduce._rewrites.operands import needs_dask


def _without_empty_chunks(array: da.Array) -> da.Array:
    """Dask broadcasts an axis of length 1 as if it had one chunk, even if it has empty ones too."""
    for axis, lengths in enumerate(array.chunks):
        kept = [number for number, length in enumerate(lengths) if length != 0] or [0]
        if len(kept) < len(lengths):
            array = query_planning.blocks_along(array, axis, kept)
    return array


def as_dask_operand(given: object, name: str) -> Any:
    """Return a Dask array or a map of them, or else a built-in number or None, as it is."""
    if isinstance(given, Expression):
        return given._over(as_dask_operand(array, OPERAND) for array in given._arrays)
    array = unwrapped(given)
    if is_scalar_operand(array):
        return array
    if is_lazy(array):
        return _without_empty_chunks(array)
    array = as_numpy(array, name)
    if not isinstance(array, np.ndarray) and not is_from(array, "cupy"):
        raise TypeError(f"beside a Dask array, {name} must be a Dask, NumPy or CuPy array")
    return da.from_array(array, -1, name=False, asarray=False)


def read_after(operand: object, earlier: da.Array) -> Any:
    """Return the same operand, with new chunks that wait until ``earlier`` is computed.

    A second pass then computes its chunks again, instead of keeping all those of the first.
    """
    if not needs_dask(operand):
        return operand
    lazy = as_dask_operand(operand, OPERAND)
    return viewed(lazy, lambda array: query_planning.bind(array, earlier))


def empty_like_chunks(arrays: Iterable[object], dtype: DTypeLike, ndim: int) -> Any:
    """Return Dask's ``meta`` for a result of these arrays: on a GPU if any array's chunks are."""
    metas = (getattr(array, "_meta", None) for array in arrays)
    on_gpu = [meta for meta in metas if hasattr(meta, "__cuda_array_interface__")]
    return np.empty_like(on_gpu[0] if on_gpu else np.empty(0), dtype, shape=(0,) * ndim)
