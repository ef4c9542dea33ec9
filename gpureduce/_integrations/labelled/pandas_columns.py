"""pandas' columns as NumPy arrays with a mask, and results back in pandas' types."""

from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpureduce._arrays.adapters.pandas import as_column
from gpureduce._arrays.frames import Frame
from gpureduce._integrations.labelled.methods import Options

Array: TypeAlias = NDArray[Any]
Dtype: TypeAlias = Any  # NumPy's, or one of pandas' extension types

_OF_ORDER = ("min", "max", "idxmin", "idxmax")
_OF_ANY_TYPE = ("count", "size", "first", "last")


class Values(NamedTuple):
    """A column, or a matrix of columns. Times are UTC, and categories are their codes."""

    data: Array
    where: Any = True  # false where an element is missing; a NaN is missing too


def stored_type(dtype: Dtype) -> np.dtype[Any]:
    """Return the NumPy type that holds the values of one of pandas' types."""
    if isinstance(dtype, pd.CategoricalDtype):
        return np.dtype(np.int64)
    found = getattr(dtype, "numpy_dtype", getattr(dtype, "base", None))
    return found if isinstance(found, np.dtype) else np.dtype(object)


def check_type(column: pd.Series, name: str, options: Options) -> None:
    """Refuse a column of which the method ``name`` has no exact result."""
    dtype = column.dtype
    if dtype.kind in "biufc" or name in _OF_ANY_TYPE:
        return
    if stored_type(dtype).kind in "mM":
        interpolates = name == "quantile" and options["interpolation"] in ("linear", "midpoint")
        if name not in ("var", "std") and not interpolates:
            return
    elif getattr(dtype, "ordered", False) and name in _OF_ORDER:
        return
    raise TypeError(f"there is no exact {name} of column {column.name!r}, whose type is {dtype}")


def read(column: pd.Series, name: str) -> Values:
    """Return what the method ``name`` needs of a column that `check_type` has passed."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biufc":
        return Values(column.values)
    if name in _OF_ANY_TYPE:
        present = ~np.asarray(column.array.isna())
        return Values(present, present)
    if isinstance(dtype, pd.CategoricalDtype):
        return Values(column.array.codes, column.array.codes >= 0)
    if dtype.kind in "mM":
        is_arrow = isinstance(dtype, pd.ArrowDtype)
        times = np.asarray(
            column.array.__arrow_array__() if is_arrow else column, stored_type(dtype)
        )
        return Values(times, ~np.isnat(times))
    data, missing, _ = as_column(column, f"column {column.name!r}")
    return Values(data, True if missing is None else ~missing)


def is_matrix(dtypes: tuple[Dtype, ...]) -> bool:
    """Whether a DataFrame with these distinct types is one NumPy array of numbers."""
    return len(dtypes) == 1 and isinstance(dtypes[0], np.dtype) and dtypes[0].kind in "biufc"


def read_matrix(frame: pd.DataFrame, name: str, dtypes: tuple[Dtype, ...]) -> Values:
    """Join the columns in their common type, unless that would round an integer."""
    if is_matrix(dtypes):
        return Values(frame.to_numpy())
    if name == "count":
        return Values(present := frame.notna().to_numpy(), present)
    parts = [read(column, name) for _, column in frame.items()]
    where = np.stack([np.broadcast_to(part.where, len(frame)) for part in parts], 1)
    if len(dtypes) == 1:
        return Values(np.stack([part.data for part in parts], 1), where)
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        raise TypeError(f"there is no exact {name} across columns of {sorted(map(str, dtypes))}")
    columns = [as_column(column, f"column {label!r}") for label, column in frame.items()]
    return Values(np.ma.getdata(Frame(columns, len(frame))[:, :]), where)


def box(data: Array, missing: Any, dtype: Dtype) -> Any:
    """Return a vector of results as an array of pandas' type ``dtype``.

    As in pandas, integers stay wide if they do not fit, and NumPy's become float64 to hold a NaN.
    """
    stored = stored_type(dtype)
    if stored.kind in "iu" and data.dtype.kind in "iu" and data.itemsize > stored.itemsize:
        stored = stored if np.array_equal(data, data.astype(stored)) else data.dtype
    if isinstance(dtype, np.dtype) and dtype.kind not in "mM":
        if missing is False or not missing.any():
            return data.astype(stored, copy=False)
        return np.where(missing, np.nan, data).astype(stored if stored.kind in "fcO" else float)
    if isinstance(dtype, pd.CategoricalDtype):
        return pd.Categorical.from_codes(np.where(missing, -1, data), dtype=dtype)
    data = data.astype(stored, copy=False)
    missing = missing | (data != data)
    if isinstance(dtype, pd.ArrowDtype):
        import pyarrow

        arrow_type = dtype.pyarrow_dtype if stored.kind in "mM" else None
        return pd.arrays.ArrowExtensionArray(pyarrow.array(data, arrow_type, mask=missing))
    if stored.kind in "mM":
        times = pd.array(np.where(missing, np.array("NaT", stored), data))
        return times.tz_localize("UTC").tz_convert(dtype.tz) if hasattr(dtype, "tz") else times
    arrays = pd.arrays
    masked = {"b": arrays.BooleanArray, "f": arrays.FloatingArray}.get(stored.kind)
    return (masked or arrays.IntegerArray)(data, missing)


def _sample(dtype: Dtype) -> Any:
    return box(np.array([0, 1 - isinstance(dtype, pd.CategoricalDtype)]), False, dtype)


@lru_cache(1024)
def result_type(name: str, dtypes: tuple[Dtype, ...], how: object, interpolation: object) -> Dtype:
    """Return the type that pandas gives, by asking it about two rows.

    ``how`` is "groupby", or a DataFrame's axis.
    """
    frame = pd.DataFrame({at: _sample(dtype) for at, dtype in enumerate(dtypes)})
    options = {} if interpolation is None else {"interpolation": interpolation}
    if how == "groupby":
        return getattr(frame[0].groupby([0, 0]), name)(**options).dtype
    found = getattr(frame, name)(axis=how, **options)
    return found.iloc[:, 0].dtype if name == "cumsum" else found.dtype


@lru_cache
def keeps_attrs(name: str, in_groups: bool = True) -> bool:
    """Return whether pandas passes ``attrs`` on, which depends on the method and on its version.

    Without groups, the question is about a list in ``agg``.
    """
    frame = pd.DataFrame([0.0, 1.0])
    frame.attrs = {"kept": True}
    return bool((frame.groupby([0, 0]).agg(name) if in_groups else frame.agg([name])).attrs)
