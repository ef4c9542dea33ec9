"""``Series.exact`` and ``DataFrame.exact``."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like, is_numeric_dtype

from gpureduce._integrations.labelled.methods import REDUCTIONS, Options, bind, with_methods
from gpureduce._integrations.labelled.pandas_columns import (
    Dtype,
    Values,
    box,
    check_type,
    is_matrix,
    keeps_attrs,
    read,
    read_matrix,
    result_type,
    stored_type,
)
from gpureduce._integrations.labelled.pandas_groups import GroupBy, Grouping, method_name
from gpureduce._integrations.labelled.pandas_pairs import PAIR_METHODS, of_pairs
from gpureduce._integrations.labelled.pandas_statistics import (
    ARGUMENTS,
    Axis,
    check_positions,
    running_sum,
    statistic,
)
from gpureduce._integrations.labelled.pandas_windows import Rolling

_METHODS = (*REDUCTIONS, "quantile", "idxmin", "idxmax", "cumsum")
_GROUPBY_ARGUMENTS = ("by", "level", "as_index", "sort", "group_keys", "observed", "dropna")
_NULLABLE = pd.arrays.IntegerArray | pd.arrays.FloatingArray
_AXES = {0: 0, "index": 0, "rows": 0, 1: 1, "columns": 1, None: None}


@with_methods(*PAIR_METHODS)
@with_methods(*_METHODS)
class Exact:
    """pandas' reductions, with the exact answer rounded once. Only the numbers differ."""

    def __init__(self, host: pd.Series | pd.DataFrame) -> None:
        self._host = host

    def groupby(self, *args: Any, **kwargs: Any) -> GroupBy:
        """Group as pandas' ``groupby`` does."""
        options = bind(self._host, "groupby", args, kwargs, _GROUPBY_ARGUMENTS)
        as_index = options.pop("as_index")
        if not as_index and self._host.ndim == 1:
            raise TypeError("as_index=False is only valid with a DataFrame")
        return GroupBy(Grouping(self._host.groupby(**options)), as_index)

    def resample(self, *args: Any, **kwargs: Any) -> GroupBy:
        """Group by time as pandas' ``resample`` does."""
        host = self._host.resample(*args, **kwargs)
        if isinstance(host.ax, pd.PeriodIndex):
            raise TypeError("exact.resample() does not take a PeriodIndex; use to_timestamp()")
        return GroupBy(Grouping(host))

    def rolling(self, *args: Any, **kwargs: Any) -> Rolling:
        """Make windows as pandas' ``rolling`` does."""
        return Rolling(self._host.rolling(*args, **kwargs))

    def agg(self, func: Any = None, axis: Any = 0, *args: Any, **kwargs: Any) -> Any:
        """Aggregate by a method's name, a list or a dict of names, or named aggregates."""
        host = self._host
        if func is not None and not is_list_like(func):
            along = {"axis": axis} if _axis_of(host, axis) != 0 else {}
            return self._apply(method_name(func, _METHODS), args, kwargs | along)
        if _axis_of(host, axis) == 1:
            return Exact(host.T).agg(func, 0, *args, **kwargs).T

        def exactly(wanted: Any) -> Any:
            """Put functions in the place of names. pandas calls them, and labels the results."""
            if isinstance(wanted, dict):
                return {label: exactly(names) for label, names in wanted.items()}
            if is_list_like(wanted):
                return [exactly(name) for name in wanted]
            name = method_name(wanted, _METHODS)

            def method(column: pd.Series, *args: Any, **kwargs: Any) -> Any:
                return Exact(column)._apply(name, args, kwargs)

            method.__name__ = name
            return method

        if func is not None:
            result = host.agg(exactly(func), 0, *args, **kwargs)
            if host.ndim == 1 or isinstance(func, dict):
                return result
            for at, dtype in enumerate(host.dtypes):
                if not isinstance(dtype, np.dtype) and is_numeric_dtype(dtype):
                    # The results of functions are scalars, which have lost the nullable type.
                    types = [_type_of(name, (dtype,), 0, kwargs) for name in func]
                    common = pd.concat([pd.Series(dtype=own) for own in types]).dtype
                    result.isetitem(at, result.iloc[:, at].astype(common))
            return result.__finalize__(host) if keeps_attrs("count", in_groups=False) else result
        if host.ndim == 1:
            return host.agg(**exactly(kwargs))
        return host.agg(**{label: (pair[0], exactly(pair[1])) for label, pair in kwargs.items()})

    aggregate = agg

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Any:
        host = self._host
        if name in PAIR_METHODS:
            return of_pairs(host, name, args, kwargs)
        options = bind(host, name, args, kwargs, ARGUMENTS)
        axis = _axis_of(host, options.get("axis", 0))
        if host.ndim == 1:
            return _of_series(host, name, options)
        if options.get("numeric_only"):
            host = host.loc[:, [is_numeric_dtype(dtype) for dtype in host.dtypes]]
        if axis is None and name not in REDUCTIONS[:-1]:
            raise ValueError(f"{name}() needs axis 0 or 1, and not None")
        if not len(host.columns):
            return getattr(self._host, name)(*args, **kwargs)  # There is no number to compute.
        return _of_frame(host, name, options, axis)


def _axis_of(host: Any, axis: object) -> int | None:
    if axis not in _AXES or _AXES[axis] == host.ndim:
        raise ValueError(f"No axis named {axis} for object type {type(host).__name__}")
    return _AXES[axis]


def _type_of(name: str, dtypes: tuple[Dtype, ...], axis: int, options: Options) -> Dtype:
    if name in ("count", "idxmin", "idxmax"):
        return np.dtype(np.int64)
    return result_type(name, dtypes, axis, options.get("interpolation"))


def _reduce(values: Values, axis: int, name: str, options: Options, dtype: Dtype) -> list[Any]:
    """Return a list of one array of pandas' type, or of one for each quantile."""
    over = Axis(values, axis)
    if name.startswith("idx"):
        check_positions(over, name, options)
    found, missing = statistic(over, name, options, stored_type(dtype))
    return [box(row, missing, dtype) for row in (found if name == "quantile" else [found])]


def _reduce_column(column: pd.Series, name: str, options: Options, dtype: Dtype = None) -> Any:
    values = read(column, name)
    if dtype is None:
        dtype = _type_of(name, (column.dtype,), 0, options)
    if name == "cumsum":
        return box(*running_sum(values, options["skipna"], stored_type(dtype)), dtype)
    return _reduce(values, 0, name, options, dtype)


def _nullable_scalar(series: pd.Series, name: str, options: Options) -> Any:
    """An array of one nullable number would take longer to make than the reduction does."""
    dtype = stored_type(_type_of(name, (series.dtype,), 0, options))
    found, missing = statistic(Axis(read(series, name)), name, options, dtype)
    value = box(found, False, dtype)[0]
    return pd.NA if value != value or (missing is not False and missing[0]) else value


def _of_series(series: pd.Series, name: str, options: Options) -> Any:
    if name == "count":
        return Axis(read(series, name)).count[0]
    check_type(series, name, options)
    if name in REDUCTIONS and isinstance(series.array, _NULLABLE):
        return _nullable_scalar(series, name, options)
    found = _reduce_column(series, name, options)
    if name == "cumsum":
        return pd.Series(found, series.index, name=series.name, copy=False).__finalize__(series)
    if name == "quantile" and is_list_like(options["q"]):
        parts = [pd.Series(array) for array in found] or [series.iloc[:0]]
        index = pd.Index(options["q"], float)
        return pd.concat(parts).set_axis(index).rename(series.name)
    return series.index[found[0][0]] if name.startswith("idx") else found[0][0]


def _of_frame(frame: pd.DataFrame, name: str, options: Options, axis: int | None) -> Any:
    dtypes = tuple(dict.fromkeys(frame.dtypes.values))
    if any(dtype.kind not in "biufc" for dtype in dtypes):
        for _, column in frame.items():
            check_type(column, name, options)
    if axis == 0 and (name == "cumsum" or not is_matrix(dtypes)):
        return _by_columns(frame, name, options, dtypes)
    values = read_matrix(frame, name, dtypes)
    dtype = _type_of(name, dtypes, 1 if axis is None else axis, options)
    if axis is None:
        flat = Values(values.data.ravel(), values.where is True or values.where.ravel())
        return _reduce(flat, 0, name, options, dtype)[0][0]
    if name == "cumsum":
        sums, missing = running_sum(values, options["skipna"], stored_type(dtype), 1)
        arrays = [box(*column, dtype) for column in zip(sums.T, missing.T, strict=True)]
        return _like(frame, arrays)
    return _labelled(frame, _reduce(values, axis, name, options, dtype), name, options, axis)


def _by_columns(frame: pd.DataFrame, name: str, options: Options, dtypes: tuple[Dtype, ...]) -> Any:
    columns = [column for _, column in frame.items()]
    if name == "cumsum":
        return _like(frame, [_reduce_column(column, name, options) for column in columns])
    if name == "quantile" and is_list_like(options["q"]):
        by_q = pd.concat([_of_series(column, name, options) for column in columns], axis=1)
        return by_q.set_axis(frame.columns, axis=1).__finalize__(frame)
    dtype = _type_of(name, dtypes, 0, options)
    # Each result is rounded once, so straight to the type that the columns have in common.
    common = dtype if dtype.kind == "f" else None
    found = [
        _reduce_column(c, name, options, common if is_numeric_dtype(c) else None) for c in columns
    ]
    arrays = [own[0] for own in found]
    if all(isinstance(array, np.ndarray) for array in arrays) and dtype.kind != "O":
        return _labelled(frame, [np.concatenate(arrays)], name, options, 0)
    row = pd.Series([array[0] for array in arrays], dtype=dtype).array
    return _labelled(frame, [row], name, options, 0)


def _like(frame: pd.DataFrame, arrays: list[Any]) -> pd.DataFrame:
    result = pd.DataFrame(dict(enumerate(arrays)), frame.index, copy=False)
    return result.set_axis(frame.columns, axis=1).__finalize__(frame)


def _labelled(frame: pd.DataFrame, rows: list[Any], name: str, options: Options, axis: int) -> Any:
    index = frame.axes[1 - axis]
    if name.startswith("idx"):
        rows = [frame.axes[axis].to_flat_index().take(rows[0]).array]
    if name == "quantile" and is_list_like(options["q"]):
        by_q = pd.DataFrame(dict(enumerate(rows)), index).T
        return by_q.set_axis(pd.Index(options["q"], float)).__finalize__(frame)
    result = pd.Series(rows[0], index, rows[0].dtype, options.get("q"), copy=False)
    return result.__finalize__(frame)
