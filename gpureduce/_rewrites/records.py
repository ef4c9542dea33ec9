"""Views an array of records, such as (x, y, z), as vectors along a new last axis."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from gpureduce._arrays.adapter import Annotated, adapter_for, is_lazy, unit_of, unwrapped
from gpureduce._arrays.adapters.described import Described
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.masks import as_numpy, values_and_mask
from gpureduce._arrays.units import common_unit
from gpureduce._map.expression import Expression


class _Fields(NamedTuple):
    dtype: np.dtype[Any]
    offsets: list[int]

    @property
    def stride(self) -> int | None:
        """Bytes from one field to the next, or None if they are unevenly spaced."""
        gaps = {after - before for before, after in pairwise(self.offsets)}
        return None if len(gaps) > 1 else next(iter(gaps), 0)


def _fields_of(dtype: np.dtype[Any]) -> _Fields:
    described: Mapping[str, Any] = dtype.fields or {}
    fields = [described[name][:2] for name in dtype.names or ()]
    types = {field for field, _ in fields}
    if len(types) != 1 or fields[0][0].shape or fields[0][0].names:
        raise TypeError(f"field must hold records of numbers that are all of one type, not {dtype}")
    return _Fields(types.pop(), [offset for _, offset in fields])


def _host_vectors(records: Any) -> NDArray[Any]:
    fields = _fields_of(records.dtype)
    columns = [np.asarray(records)[name] for name in records.dtype.names]
    if fields.stride is None:
        return np.stack(columns, axis=-1)
    shape, strides = (*records.shape, len(columns)), (*records.strides, fields.stride)
    # as_strided cannot carry a user-defined type such as bfloat16, so it is given plain bytes.
    first = columns[0].view(f"V{fields.dtype.itemsize}")
    return as_strided(first, shape, strides, writeable=False).view(fields.dtype)


def _stacked_fields(table: Any, stored: NDArray[Any]) -> Any:
    """A table may scale a field as it hands it out, as FITS does, or give it a mask or a unit."""
    columns = [table[name] for name in table.dtype.names]
    unit = common_unit((unit_of(column, "field") for column in columns), "field")
    arrays = [as_numpy(column, "field") for column in columns]
    are_stored = all(
        type(a) is np.ndarray and a.dtype == stored.dtype and np.may_share_memory(a, stored)
        for a in arrays
    )
    if len({array.dtype.newbyteorder("=") for array in arrays}) > 1:
        raise TypeError("field scales its columns to several types; stack them into one")
    return Annotated(stored if are_stored else np.ma.stack(arrays, axis=-1), [], unit)


def _with_last_axis(array: Any, name: str, length: int, stride: int) -> Described:
    interface = adapter_for(type(array)).export(array, name, 0)
    if not isinstance(interface, dict):
        interface = array.__cuda_array_interface__
    layout = {"shape": (*array.shape, length), "strides": (*array.strides, stride)}
    return Described(array, interface | layout)


def _device_vectors(records: Any) -> Described:
    fields = _fields_of(records.dtype)
    if fields.stride is None:
        raise TypeError("field must have evenly spaced record fields to be read on a GPU")
    vectors = _with_last_axis(records, "field", len(fields.offsets), fields.stride)
    pointer, read_only = vectors.interface["data"]
    vectors.interface["data"] = (pointer and pointer + fields.offsets[0], read_only)
    vectors.interface["typestr"] = fields.dtype.str
    return vectors


def _mask_of_vectors(where: Any) -> object:
    if isinstance(where, Expression):  # it takes a byte for each record
        where = where.evaluate()
    # Numba's arrays cannot be indexed with None.
    if hasattr(where, "__cuda_array_interface__") and hasattr(where, "strides"):
        return _with_last_axis(where, "where", 1, 0)
    where = where if is_lazy(where) else as_numpy(where, "where")
    return where[..., None]


def as_vectors(field: object, where: object) -> tuple[object, object]:
    """Give records a last axis over their fields, and ``where`` one to match; others pass."""
    if getattr(getattr(field, "dtype", None), "names", None) is None:
        return field, where
    if where is not True:
        ndim = max(len(getattr(array, "shape", ())) for array in (field, where))
        check_indexes(ndim, ("field", field, None), ("where", where, None))
        where = _mask_of_vectors(unwrapped(where))
    field = unwrapped(field)
    if is_lazy(field):
        _fields_of(field.dtype)
        return np.stack([field[name] for name in field.dtype.names], axis=-1), where
    if hasattr(field, "__cuda_array_interface__"):
        return _device_vectors(field), where
    records, missing = values_and_mask(field, "field")
    vectors = _host_vectors(records)
    if adapter_for(type(field)).empty:
        return Described(field, vectors), where
    if type(field) not in (np.ndarray, np.recarray, np.void, np.ma.MaskedArray):
        return _stacked_fields(field, vectors), where
    return vectors if missing is None else np.ma.MaskedArray(vectors, _host_vectors(missing)), where
