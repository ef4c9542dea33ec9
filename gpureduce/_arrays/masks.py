"""Masks: whatever has an array as its ``mask`` is missing where that is true, as in numpy.ma."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce._arrays.adapter import (
    COMPUTED,
    MASKED,
    TRACED,
    exported,
    is_lazy,
    is_on_gpu,
    offered,
)


def export_masked(values: NDArray[Any], missing: NDArray[np.bool_] | None, name: str) -> object:
    """Export NumPy values with their mask, or None. A missing ``where`` is false."""
    if missing is None:
        return values
    if name == "where" and values.dtype == np.bool_:
        return np.asarray(values & ~missing)
    return MASKED, values, missing


def mask_of(given: object) -> Any:
    """Return the mask that an object offers, or None. Some libraries use the name for a method."""
    mask = offered(given, "mask")
    if type(mask) is bool and hasattr(given, "set_auto_mask"):
        return None  # in netCDF4, this only says whether slices of it get masks
    is_array = hasattr(mask, "shape") or hasattr(mask, "__array__")
    return mask if is_array or isinstance(mask, int | list | tuple) else None


def _export_numpy_masked(given: Any, name: str) -> object:
    if name == "out":
        raise TypeError("out cannot be a masked array, whose mask would be left as it was")
    missing = np.ma.getmask(given)
    return export_masked(
        np.asarray(given), None if missing is np.ma.nomask else np.asarray(missing), name
    )


def _as_flags(mask: object, values: NDArray[Any], name: str) -> Any:
    """Return a mask as bools in the shape of the values, or None if it hides nothing."""
    mask = np.asarray(mask)
    if mask.dtype.names and mask.dtype.names == values.dtype.names:
        return mask
    if mask.dtype.kind in "biu" and not mask.any():
        return None
    if mask.dtype.kind not in "biu" or mask.shape != values.shape:
        raise TypeError(
            f"{name} has a mask of type {mask.dtype} and shape {mask.shape}, which is not one bool "
            "for each element; pass its values, and the elements to keep as where="
        )
    return mask.astype(bool, copy=False)


def export_with_mask(given: object, mask: object, name: str) -> object:
    """Export an object that offers ``mask``."""
    if isinstance(given, np.ma.MaskedArray):
        return _export_numpy_masked(given, name)
    data = offered(given, "data")
    if any(is_on_gpu(part) or is_lazy(part) for part in (given, data, mask)):
        raise TypeError(
            f"{name} has a mask, and is not in host memory; "
            "pass its values, and the elements to keep as where="
        )
    if isinstance(given, np.ndarray):
        data = np.asarray(getattr(given, "unmasked", given))
    elif not hasattr(data, "dtype"):
        if name == "out":
            raise TypeError(f"out must be an array to write to, not {type(given).__name__}")
        data = np.asanyarray(given)
        if isinstance(data, np.ma.MaskedArray):  # it has applied its mask itself
            return _export_numpy_masked(data, name)
    values, inner = values_and_mask(data, name)
    missing = _as_flags(mask, values, name)
    if inner is not None:
        missing = inner if missing is None else missing | inner
    if name == "out" and missing is not None:
        raise TypeError("out cannot be a masked array, whose mask would be left as it was")
    return export_masked(values, missing, name)


def values_and_mask(given: object, name: str) -> tuple[Any, Any]:
    """Return any array in host memory as NumPy values, and their mask or None."""
    array, export = exported(given, name)
    if isinstance(export, tuple) and export[0] == TRACED:
        raise TypeError(export[1])
    if isinstance(export, tuple) and export[0] == MASKED:
        return export[1], export[2]
    return np.asarray(export if isinstance(export, np.ndarray) else array), None


def missing_in(given: object, name: str) -> Any:
    """Return where any array but Dask's is masked, or None if it is nowhere."""
    if type(given) is np.ndarray:
        return None
    array, export = exported(given, name)
    if isinstance(export, tuple) and export[0] == COMPUTED:
        found = [m for a in export[2] if (m := missing_in(a, "an array of map")) is not None]
        return np.broadcast_to(reduce(np.logical_or, found), array.shape) if found else None
    is_masked = isinstance(export, tuple) and export[0] == MASKED and export[2].any()
    return export[2] if is_masked else None


def as_numpy(given: object, name: str) -> Any:
    """Return a host container as a NumPy array, plain or masked, and other arrays unwrapped."""
    array, export = exported(given, name)
    if isinstance(export, tuple) and export[0] == MASKED:
        return np.ma.MaskedArray(export[1], export[2])
    return np.asarray(export) if isinstance(export, np.ndarray) else array
