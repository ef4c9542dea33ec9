"""polars, through its own calls, since it may be installed without pyarrow. Nulls are masked."""

from typing import Any

import polars as pl

from gpureduce._arrays.adapter import Adapter, AxisIndex
from gpureduce._arrays.frames import Column, Frame, all_null, column_name, export_frame
from gpureduce._arrays.masks import export_masked
from gpureduce._base.dtypes import not_numbers

_INTEGERS = (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64)


def _vectors(series: pl.Series, name: str) -> Column:
    """Read a column of arrays of one size, which become its further axes."""
    if series.null_count():
        raise TypeError(f"{name} has nulls in place of whole arrays; use drop_nulls() first")
    shape = (len(series), *series.dtype.shape)
    values, missing, _ = _column(series.explode().head(len(series) * series.dtype.size), name)
    return Column(values.reshape(shape), None if missing is None else missing.reshape(shape), name)


def _column(series: pl.Series, name: str) -> Column:
    dtype = series.dtype
    if dtype == pl.Null:
        return all_null(len(series), name)
    if dtype == pl.Array:
        return _vectors(series, name)
    if dtype == pl.Duration or dtype == pl.Date or (dtype == pl.Datetime and not dtype.time_zone):
        return Column(series.to_numpy(), series.is_null().to_numpy(), name)
    if not (dtype in _INTEGERS or dtype.is_float() or dtype == pl.Boolean):
        raise not_numbers(name, dtype)
    if not series.null_count():
        return Column(series.to_numpy(), None, name)
    # With its nulls, polars would turn integers into floats.
    return Column(series.fill_null(strategy="zero").to_numpy(), series.is_null().to_numpy(), name)


def export(given: Any, name: str, _stream: int) -> object:
    if name == "out":
        raise TypeError(f"out must be an array to write to, not a polars {type(given).__name__}")
    if isinstance(given, pl.LazyFrame):
        raise TypeError(f"{name} is a polars LazyFrame; collect() it first")
    if isinstance(given, pl.Series):
        if given.dtype != pl.Struct:
            values, missing, _ = _column(given, name)
            return export_masked(values, missing, name)
        given = given.struct.unnest()
    columns = [_column(series, column_name(series.name, name)) for series in given.get_columns()]
    return export_frame(Frame(columns, len(given)), name)


def axis_indexes(given: Any) -> list[AxisIndex]:
    if isinstance(given, pl.Series) and given.dtype != pl.Struct:
        return []
    names = given.struct.fields if isinstance(given, pl.Series) else given.collect_schema().names()
    return [AxisIndex(None, None), AxisIndex(None, tuple(names))]


def category_codes(labels: object) -> tuple[object, int | None]:
    """The codes of a Categorical are shared with other columns, so only an Enum's are taken."""
    if isinstance(labels, pl.Series) and labels.dtype == pl.Enum:
        return labels.to_physical(), len(labels.dtype.categories)
    if isinstance(labels, pl.Series) and labels.dtype == pl.Categorical:
        raise TypeError(
            "labels is a polars Categorical, whose codes are shared with other columns; "
            "cast it to a pl.Enum, which lists the groups in order"
        )
    return labels, None


ARRAY_TYPES = (pl.Series, pl.DataFrame, pl.LazyFrame)
ADAPTER = Adapter(export, indexes=axis_indexes, category_codes=category_codes)
