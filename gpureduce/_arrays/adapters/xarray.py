"""xarray, which wraps an array of another library."""

from typing import Any

import xarray

from gpureduce._arrays.adapter import WRAPPED, Adapter, AxisIndex, unit_of


def export(given: Any, name: str, _stream: int) -> object:
    if isinstance(given, xarray.Dataset):
        raise TypeError(f"{name} is an xarray Dataset; pass one of its variables")
    if name == "out":
        # Its data may be a temporary loaded from a file.
        raise TypeError("out must be an array to write to, not an xarray object; pass its .data")
    return WRAPPED, given.data


def axis_indexes(given: Any) -> list[AxisIndex]:
    indexes = getattr(given, "indexes", {})
    return [AxisIndex(dimension, indexes.get(dimension)) for dimension in given.dims]


def unit(given: Any, name: str) -> object:
    return None if isinstance(given, xarray.Dataset) else unit_of(given.data, name)


ARRAY_TYPES = (xarray.DataArray, xarray.Variable, xarray.Dataset)
ADAPTER = Adapter(
    export,
    indexes=axis_indexes,
    is_annotated=lambda given: not isinstance(given, xarray.Dataset),
    unit=unit,
    nan_is_missing=True,
)
