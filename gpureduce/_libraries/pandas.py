"""pandas: values are read as they are stored. NaN is a value, and pd.NA is masked."""

from typing import Any

import numpy as np
import pandas as pd

from gpureduce._dtypes import type_code
from gpureduce._libraries import Label, Library
from gpureduce._libraries.generic import export_masked


def _column(column: Any, name: str) -> tuple[Any, Any]:
    """Return one column's values, and its mask or None."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return column.to_numpy(), None
    array = getattr(column, "array", column)
    if isinstance(array, pd.arrays.NumpyExtensionArray):
        return array.to_numpy(), None
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        # pandas has no public way to these two without a copy.
        return array._data, array._mask
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind in "biuf":
        stored = dtype.numpy_dtype
        return array.to_numpy(dtype=stored, na_value=stored.type(0)), np.asarray(array.isna())
    kind = "is sparse" if isinstance(dtype, pd.SparseDtype) else "does not hold plain numbers"
    raise TypeError(f"{name} {kind}: its type is {dtype}")


def _check_exact(values: Any, missing: Any, converted: Any, name: str) -> None:
    with np.errstate(invalid="ignore"):
        beyond = converted >= float(np.iinfo(values.dtype).max + 1)
        rounded = beyond | (converted.astype(values.dtype) != values)
    if np.any(rounded if missing is None else rounded & ~missing):
        raise ValueError(
            f"{name} has integers that {converted.dtype}, the frame's common type, would round; "
            "reduce that column on its own"
        )


def _frame(frame: Any, name: str) -> tuple[Any, Any]:
    dtypes = set(frame.dtypes)
    if len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return frame.to_numpy(), None
    names = [f"column {label!r} of {name}" for label in frame.columns]
    columns = [_column(frame.iloc[:, place], names[place]) for place in range(len(names))]
    for (values, _), column_name in zip(columns, names, strict=True):
        type_code(values.dtype, column_name)
    joined = np.empty(frame.shape, np.result_type(*{v.dtype for v, _ in columns}), order="F")
    masked = any(missing is not None for _, missing in columns)
    mask = np.zeros(frame.shape, bool, order="F") if masked else None
    for place, (values, missing) in enumerate(columns):
        joined[:, place] = values
        if mask is not None and missing is not None:
            mask[:, place] = missing
        if values.dtype.kind in "iu" and values.dtype.itemsize == 8 and joined.dtype.kind == "f":
            _check_exact(values, missing, joined[:, place], names[place])
    return joined, mask


def export(given: Any, name: str, _stream: int) -> object:
    if name == "out":
        raise TypeError(f"out must be an array to write to, not a pandas {type(given).__name__}")
    values, missing = (_frame if isinstance(given, pd.DataFrame) else _column)(given, name)
    return values if missing is None else export_masked(values, missing, name)


def labels(given: Any) -> list[Label]:
    return [Label(None, index) for index in getattr(given, "axes", ())]


ARRAY_TYPES = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
LIBRARY = Library(export, labels=labels)
