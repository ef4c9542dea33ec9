"""Nested lists, whose items may be arrays with masks and units of their own."""

from collections import UserList, deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce._arrays.adapter import is_lazy, is_on_gpu, unit_of, unwrapped
from gpureduce._arrays.masks import export_masked, values_and_mask
from gpureduce._arrays.units import common_unit

LISTS = (list, tuple, deque, UserList)
_NUMBERS = {bool, int, float, complex}


def arrays_in_list(sequence: Any, depth: int = 0) -> list[Any]:
    """Return the arrays in nested lists, and anything else that is not a plain number."""
    if depth > 64 or set(map(type, sequence)) <= _NUMBERS:
        return []
    found = []
    for item in sequence:
        if isinstance(item, LISTS):
            found += arrays_in_list(item, depth + 1)
        elif type(item) not in _NUMBERS and not isinstance(item, np.generic):
            found.append(item)
    return found


def as_array(given: object, name: str) -> NDArray[Any]:
    try:
        return np.asanyarray(given)
    except ValueError as error:
        problem = "is ragged" if "inhomogeneous" in str(error) else "is not an array"
        raise ValueError(f"{name} {problem}: {error}") from error


def _split_items(item: object, name: str) -> tuple[Any, Any]:
    """Return nested lists of the values, and of their masks."""
    if isinstance(item, LISTS):
        pairs = [_split_items(part, name) for part in item]
        return [values for values, _ in pairs], [mask for _, mask in pairs]
    if type(item) in _NUMBERS:
        return item, False
    if item is np.ma.masked:  # a float64, which would round the integers beside it
        return False, True
    values, missing = values_and_mask(item, name)
    return values, np.broadcast_to(False, values.shape) if missing is None else missing


def _check_exact(values: object, array: NDArray[Any], name: str) -> None:
    """NumPy makes floats of integers that stand beside floats, or that no integer type holds."""
    large = abs(array.real) >= 2.0**53
    if not large.any():
        return
    for given, held in zip(np.array(values, object)[large], array.real[large], strict=True):
        is_integer = np.asarray(given).dtype.kind in "iu"
        if is_integer and int(given) != int(held):
            raise ValueError(
                f"{name} has the integer {given}, which {array.dtype}, the list's common type, "
                "would round; make an array of the type that you want first"
            )


def export_list(sequence: object, name: str) -> object:
    arrays = [item for item in arrays_in_list(sequence) if type(item) is not np.ndarray]
    if any(is_lazy(unwrapped(item)) for item in arrays):
        raise TypeError(f"{name} is a list of Dask arrays; stack them into one")
    if any(map(is_on_gpu, arrays)):
        raise TypeError(
            f"{name} is a list of GPU arrays; stack them into one, or feed them to an Accumulator"
        )
    common_unit((unit_of(item, name) for item in arrays), name)
    values, masks = _split_items(sequence, name) if arrays else (sequence, None)
    array = as_array(values, name)
    if array.dtype in (np.float64, np.complex128):
        _check_exact(values, array, name)
    # NumPy takes [1, 0] and [] as masks, but no array of numbers.
    if name == "where" and (array.dtype.kind == "i" or not array.size):
        array = array != 0
    missing = np.asarray(masks, bool) if arrays else None
    return export_masked(array, missing if missing is not None and missing.any() else None, name)
