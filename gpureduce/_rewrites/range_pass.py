"""The range pass, and all else that the host must learn of an array to size a grouped result."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import TRACED, exported, framework_of, unwrapped
from gpureduce._arrays.masks import mask_of, missing_in
from gpureduce._arrays.stored import as_stored
from gpureduce._base.call import run_operation
from gpureduce._base.dtypes import BFLOAT16, numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.operations import OPERATIONS
from gpureduce._map import mapping
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._map.operands import describe
from gpureduce._rewrites.operands import needs_dask, only_where


def shape_and_dtype(array: object, name: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """Return the shape of any array, and a type of NumPy's own that holds its elements."""
    shape, code = describe(array, name)
    return shape, np.dtype(np.float32) if code == BFLOAT16 else numpy_dtype(code)


def on_host(array: object, name: str) -> NDArray[Any]:
    """Return a copy of a small array, wherever it lives, without its mask."""
    if needs_dask(array):
        raise ValueError(f"{name} is a Dask array, and is needed now; compute it first")
    if framework_of(array) and (export := exported(array, name)[1])[0] == TRACED:
        raise TypeError(export[1])
    copy = np.empty(*shape_and_dtype(array, name))
    _core.copy_into(copy, array)
    return copy


def unmasked_on_host(array: object, name: str) -> NDArray[Any]:
    """As `on_host`, for an array of which no element can be left out."""
    copy = on_host(array, name)
    if copy.dtype.kind == "c":
        raise TypeError(f"{name} has type {copy.dtype}, and must be real")
    if missing_in(array, name) is not None:
        raise ValueError(f"{name} has a masked or null element, and needs all of its values")
    return copy


def _missing(weights: object) -> object:
    """An array on disk is not read yet. Its stand-in is false, or masked where the array is."""
    if (stored := as_stored(weights)) is None:
        return missing_in(weights, "weights")
    return mapping.map(lambda own: own < own, weights) if stored.may_have_mask else None


def where_weighted(array: object, name: str, weights: object, where: object) -> object:
    """Return ``where``, without the elements of ``array`` whose weight is masked."""
    if weights is None or is_explaining():
        return where
    if needs_dask(weights):
        lazy = weights._magnitudes() if isinstance(weights, Expression) else unwrapped(weights)
        if mask_of(lazy._meta) is not None:
            raise _needs_size("the mask of weights")
        return where
    # A lazy `where`, and shapes that differ, are refused by the calls that follow.
    if needs_dask(where):
        return where
    for own in arrays_of(weights) if any(map(as_stored, arrays_of(weights))) else [weights]:
        missing = _missing(own)
        if missing is not None and describe(weights, "weights")[0] == describe(array, name)[0]:
            where = only_where(where, np.logical_not, missing)
    return where


def _needs_size(name: str) -> ValueError:
    return ValueError(
        f"{name} is not computed yet, so the result's size must be given: size= for groups, "
        "minlength= for bincount, and the edges or range= for histogram"
    )


def least_and_greatest(
    array: object, name: str, where: object, device: str | None, stream: object
) -> NDArray[Any]:
    """Return the least and the greatest element, or nothing if there is none or within explain."""
    if needs_dask(array) or needs_dask(where):
        raise _needs_size(name)
    shape, dtype = shape_and_dtype(array, name)
    if math.prod(shape) == 0:
        return np.empty(0, dtype)
    note(f"range pass: the lines below find the least and greatest value of `{name}`")
    # Without the check, integers with no element give the greatest and then the least of all.
    arguments = (array, None, where, None, None, None, False, device, stream)
    both = _core.reduce(OPERATIONS["minmax"], *arguments, checks=False)
    if both is None:
        return np.empty(0, dtype)
    found = np.array([on_host(end, name) for end in both])
    if np.isnan(found[0]):
        kept = run_operation(
            "count_neq",
            array,
            np.nan,
            out=np.zeros((), int),
            where=where,
            device=device,
            stream=stream,
        )
        return found if kept else found[:0]
    return found if found[0] <= found[1] else found[:0]


def label_range(
    labels: object, name: str, where: object, device: str | None, stream: object
) -> tuple[int, int]:
    """Return the least and the greatest label; 0 and -1 if there is none."""
    shape, dtype = shape_and_dtype(labels, name)
    if dtype.kind not in "biu" and math.prod(shape) > 0:
        raise TypeError(f"{name} must be integers, not {dtype}")
    found = least_and_greatest(labels, name, where, device, stream)
    return (int(found[0]), int(found[1])) if found.size else (0, -1)


def explanation_ends(option: str) -> bool:
    """Whether `explain` must stop after a range pass, as the rest depends on what that finds."""
    note(f"next: the reduction itself; give {option} to see it here, and to skip the range pass")
    return is_explaining()
