"""pandas: values are read as they are stored, and pd.NA is masked."""

from typing import Any

import numpy as np
import pandas as pd

from gpureduce._arrays.adapter import Adapter, AxisIndex
from gpureduce._arrays.arrow_streams import arrow_reader
from gpureduce._arrays.frames import MOST_JOINED_BYTES, Column, Frame, column_name, export_frame
from gpureduce._arrays.masks import export_masked
from gpureduce._base.dtypes import not_numbers

_WRAPS_NUMPY = type(pd.Series([0]).array)  # its name depends on the release


def as_column(column: Any, name: str) -> Column:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return Column(column.to_numpy(), None, name)
    array = getattr(column, "array", column)
    if isinstance(array, _WRAPS_NUMPY):
        return Column(array.to_numpy(), None, name)
    if isinstance(array, pd.arrays.IntegerArray | pd.arrays.FloatingArray | pd.arrays.BooleanArray):
        # pandas has no public way to these two without a copy.
        return Column(array._data, array._mask, name)
    if isinstance(dtype, pd.ArrowDtype):
        found: Column = arrow_reader(name).as_column(array.__arrow_array__(), name)
        return found
    if isinstance(dtype, pd.SparseDtype):
        raise TypeError(f"{name} is sparse: its type is {dtype}")
    raise not_numbers(name, dtype)


def _is_cheap_as_matrix(frame: pd.DataFrame) -> bool:
    """Whether `to_numpy` converts nothing, and gives a view or a small copy."""
    dtypes = set(frame.dtypes)
    if len(dtypes) > 1 or not all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return False
    if not dtypes or frame.size * dtypes.pop().itemsize <= MOST_JOINED_BYTES:
        return True
    return np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:1, 0].to_numpy())


def export(given: object, name: str, _stream: int) -> object:
    if name == "out":
        raise TypeError(f"out must be an array to write to, not a pandas {type(given).__name__}")
    if not isinstance(given, pd.DataFrame):
        values, missing, _ = as_column(given, name)
        return export_masked(values, missing, name)
    if _is_cheap_as_matrix(given):
        return given.to_numpy()
    columns = [as_column(column, column_name(label, name)) for label, column in given.items()]
    return export_frame(Frame(columns, len(given)), name)


def axis_indexes(given: object) -> list[AxisIndex]:
    return [AxisIndex(None, index) for index in getattr(given, "axes", ())]


def _may_hold_nan(given: Any) -> bool:
    return isinstance(given, pd.DataFrame) or getattr(given.dtype, "kind", "O") in "fcmM"


def category_codes(labels: Any) -> tuple[object, int | None]:
    if not isinstance(getattr(labels, "dtype", None), pd.CategoricalDtype):
        return labels, None
    categorical = getattr(labels, "array", labels)
    found = pd.arrays.IntegerArray(categorical.codes, categorical.codes < 0)
    indexed = pd.Series(found, labels.index, copy=False) if isinstance(labels, pd.Series) else found
    return indexed, len(categorical.categories)


ARRAY_TYPES = (pd.DataFrame, pd.Series, pd.Index, pd.api.extensions.ExtensionArray)
ADAPTER = Adapter(
    export,
    indexes=axis_indexes,
    is_annotated=_may_hold_nan,
    nan_is_missing=True,
    category_codes=category_codes,
)
