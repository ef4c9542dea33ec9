"""``exact.groupby`` and ``exact.resample`` of pandas."""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.extensions import take
from pandas.api.types import is_list_like, is_numeric_dtype

from gpureduce._integrations.labelled.methods import REDUCTIONS, Options, bind, with_methods
from gpureduce._integrations.labelled.pandas_columns import (
    box,
    check_type,
    keeps_attrs,
    read,
    result_type,
    stored_type,
)
from gpureduce._integrations.labelled.pandas_pairs import PAIR_METHODS, of_pairs_in_groups
from gpureduce._integrations.labelled.pandas_statistics import (
    ARGUMENTS,
    Grouped,
    Rows,
    check_positions,
    running_sum_in_groups,
    statistic,
)

_AGGREGATES = (*REDUCTIONS, "quantile", "first", "last", "size", "idxmin", "idxmax")
_BY_POSITION = ("first", "last", "idxmin", "idxmax")
_BINS = type(pd.Grouper(freq="D"))
_LEAST_TO_GATHER = 3  # aggregates of one column that repay copying its groups together


class Aggregate(NamedTuple):
    """One column of a result."""

    column: pd.Series
    name: str
    options: Options


def method_name(function: object, offered: tuple[str, ...]) -> str:
    if not isinstance(function, str) or function not in offered:
        raise TypeError(f"{function!r} cannot be made exact; name one of {', '.join(offered)}")
    return function


class Grouping:
    """The groups that pandas finds. They are found once, when they are first needed."""

    def __init__(self, host: Any) -> None:
        self.host = host

    @cached_property
    def sizes(self) -> pd.Series:
        return self.host.size()

    @cached_property
    def rows(self) -> Rows:
        sizes = self.sizes.to_numpy(np.int64)
        if isinstance(self.host, pd.api.typing.Resampler) or isinstance(self.host.keys, _BINS):
            # pandas has sorted the rows by time, with NaT first.
            return Rows(sizes, skipped=len(self.host.obj) - int(sizes.sum()))
        # The groups of one column are the same, and spare pandas a copy of the frame.
        first = next(iter(getattr(self.host.obj, "columns", ())), None)
        labels = (self.host[first] if isinstance(first, str) else self.host).ngroup().to_numpy()
        if labels.dtype.kind == "f":
            labels = np.fmax(labels, -1).astype(np.int64)
        if not sizes.all() and labels.max(initial=-1) < np.count_nonzero(sizes):
            # ngroup() does not count the categories that have no row.
            labels = np.append(np.flatnonzero(sizes), -1)[labels]
        return Rows(sizes, labels)


@with_methods(*_AGGREGATES, "cumsum", *PAIR_METHODS)
class GroupBy:
    """pandas' groups, with exact aggregates."""

    def __init__(self, grouping: Grouping, as_index: bool = True, selection: Any = None) -> None:
        self._grouping, self._as_index, self._selection = grouping, as_index, selection
        self._whole = grouping.host.obj

    def __getitem__(self, key: Any) -> Self:
        if self._whole.ndim == 1:
            raise KeyError(f"a Series has no column {key!r}")
        return type(self)(self._grouping, self._as_index, self._whole[key])

    def __getattr__(self, name: str) -> Self:
        if name.startswith("_") or name not in getattr(self._whole, "columns", ()):
            raise AttributeError(f"exact groups have no method or column {name!r}")
        return self[name]

    @cached_property
    def _selected(self) -> Any:
        if self._selection is not None:
            return self._selection
        keys = self._grouping.host.exclusions
        return self._whole.drop(columns=list(keys)) if self._whole.ndim > 1 else self._whole

    def _aggregate(self, column: pd.Series, name: object, *args: Any, **kwargs: Any) -> Aggregate:
        name, host = method_name(name, _AGGREGATES), self._grouping.host
        options = bind(
            host, name, args, kwargs, ARGUMENTS, ["interpolation"] * (name == "quantile")
        )
        return Aggregate(column, name, {"interpolation": "linear"} | options)

    def _compute(self, aggregates: list[Aggregate]) -> list[Any]:
        """Return an array for each aggregate. Neighbours with one column share their work."""
        rows, arrays = self._grouping.rows, []
        passes = Counter(id(column) for column, name, _ in aggregates if name not in _BY_POSITION)
        shared: dict[int, Grouped] = {}
        for column, name, options in aggregates:
            if name == "size":
                arrays.append(box(rows.sizes.copy(), False, _type_of(column, name, options)))
                continue
            check_type(column, name, options)
            key = id(column)
            if name in _BY_POSITION or (name == "count" and key not in shared):
                over = Grouped(read(column, name), rows)
            elif key not in shared:
                over = Grouped(read(column, name), rows, passes[key] >= _LEAST_TO_GATHER)
                shared = {key: over}
            else:
                over = shared[key]
            arrays.append(_finish(over, column, name, options))
        return arrays

    def _labelled(self, arrays: list[Any], labels: Any, index: pd.Index) -> Any:
        """Return a DataFrame with the columns ``labels``, or a Series if those are None."""
        if labels is None:
            return pd.Series(arrays[0], index, arrays[0].dtype, self._selected.name, copy=False)
        frame = pd.DataFrame(dict(enumerate(arrays)), index, copy=False)
        frame.columns = labels
        return frame

    def _with_keys(self, result: Any) -> Any:
        """Move the keys into columns, if ``as_index`` is false."""
        if self._as_index:
            return result
        frame = result.to_frame() if result.ndim == 1 else result
        moved = [at for at, name in enumerate(frame.index.names) if name not in frame.columns]
        return frame.reset_index(moved).reset_index(drop=True)

    def _columns(self, numeric_only: bool = False) -> tuple[list[pd.Series], Any]:
        """Return the selected columns, and their labels or None for a Series."""
        selected = self._selected
        if selected.ndim == 1:
            return [selected], None
        if numeric_only:
            selected = selected.loc[:, [is_numeric_dtype(dtype) for dtype in selected.dtypes]]
        return [column for _, column in selected.items()], selected.columns

    def _each(
        self, name: str, args: tuple[Any, ...], kwargs: Options, **more: bool
    ) -> tuple[list[Any], Any]:
        """Apply one method to each column. Return the arrays and their labels."""
        options = self._aggregate(self._whole, name, *args, **kwargs).options | more
        columns, labels = self._columns(options.get("numeric_only", False))
        if name == "size":
            columns, labels = [self._selected], None
        return self._compute([Aggregate(column, name, options) for column in columns]), labels

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Any:
        if name == "cumsum":
            return self._cumsum(
                bind(self._grouping.host, name, args, kwargs, ARGUMENTS, ["skipna"])
            )
        if name in PAIR_METHODS:
            host, selected = self._grouping.host, self._selected
            return of_pairs_in_groups(host, selected, self._as_index, name, args, kwargs)
        index = self._grouping.sizes.index
        if name == "size":
            sizes = pd.Series(self._each(name, args, kwargs)[0][0], index)
            sizes.name = self._selected.name if self._selected.ndim == 1 else None
            return self._with_keys(sizes if self._as_index else sizes.rename("size"))
        arrays, labels = self._each(name, args, kwargs)
        q: Any = args[0] if args else kwargs.get("q")
        if name == "quantile" and is_list_like(q):
            repeated = index.repeat(len(q))
            levels = [repeated.get_level_values(at) for at in range(index.nlevels)]
            index = pd.MultiIndex.from_arrays([*levels, np.tile(np.array(q, float), len(index))])
            return self._with_keys(self._labelled(arrays, labels, index))
        result = self._labelled(arrays, labels, index)
        return self._with_keys(self._with_attrs(result, keeps_attrs(name)))

    def _with_attrs(self, result: Any, kept: bool) -> Any:
        return result.__finalize__(self._whole) if kept else result

    def _cumsum(self, options: Options) -> Any:
        columns, labels = self._columns(options.get("numeric_only", False))
        arrays, skipna = [], options.get("skipna", True)
        for column in columns:
            check_type(column, "cumsum", options)
            values, dtype = read(column, "cumsum"), _type_of(column, "cumsum", options)
            found = running_sum_in_groups(values, self._grouping.rows, skipna, stored_type(dtype))
            arrays.append(box(*found, dtype))
        return self._labelled(arrays, labels, self._whole.index)

    def agg(self, func: Any = None, *args: Any, **kwargs: Any) -> Any:
        """Aggregate by a method's name, a list or a dict of names, or named aggregates."""
        if func is not None and not is_list_like(func):
            return self._apply(method_name(func, (*_AGGREGATES, "cumsum")), args, kwargs)
        selected = self._selected
        wanted: list[tuple[Hashable, Any, object]]  # the result's label, the column's, the method
        if func is None:
            if not kwargs or not all(selected.ndim == 1 or _is_pair(v) for v in kwargs.values()):
                raise TypeError("agg() needs func, or aggregates such as total=(column, 'sum')")
            pairs = {k: _pair(v) if selected.ndim > 1 else (None, v) for k, v in kwargs.items()}
            wanted = [(label, column, name) for label, (column, name) in pairs.items()]
            kwargs = {}
        elif isinstance(func, dict):
            if selected.ndim == 1:
                raise TypeError("a Series takes a list or named aggregates, and not a dict")
            nested = any(map(is_list_like, func.values()))
            wanted = [
                ((column, label) if nested else column, column, name)
                for column, names in func.items()
                for label, name in _named(names if is_list_like(names) else [names])
            ]
        elif selected.ndim == 1:
            wanted = [(label, None, name) for label, name in _named(func)]
        else:
            wanted = [((c, label), c, name) for c in selected for label, name in _named(func)]
        if not wanted:
            raise ValueError("agg() needs a column and a method")
        source = self._whole if self._selection is None else selected
        columns = {c: selected if selected.ndim == 1 else source[c] for _, c, _ in wanted}
        if any(column.ndim > 1 for column in columns.values()):
            raise TypeError("exact.agg() needs a label of its own for each column")
        aggregates = [self._aggregate(columns[c], name, *args, **kwargs) for _, c, name in wanted]
        labels = pd.Index([label for label, _, _ in wanted])
        if selected.ndim > 1 and func is not None:
            labels = _with_column_names(labels, selected.columns)
        result = self._labelled(self._compute(aggregates), labels, self._grouping.sizes.index)
        kept = isinstance(func, dict) and not nested
        kept = kept and all(keeps_attrs(own.name) for own in aggregates)
        return self._with_keys(self._with_attrs(result, kept))

    aggregate = agg

    def transform(self, func: object, *args: Any, **kwargs: Any) -> Any:
        """Give each row the aggregate of its group, by a method's name."""
        name = method_name(func, (*_AGGREGATES, "cumsum"))
        if name == "cumsum":
            return self._apply(name, args, kwargs)
        # pandas leaves out the categories that have no row, but not the empty bins of time.
        arrays, labels = self._each(name, args, kwargs, observed=not self._grouping.rows.in_order)
        if any(len(array) != len(self._grouping.sizes) for array in arrays):
            raise TypeError("transform() takes one quantile, and not a list")
        arrays = [take(array, self._grouping.rows.labels, allow_fill=True) for array in arrays]
        if name == "size" and self._selected.ndim > 1:
            return pd.Series(arrays[0], self._whole.index)
        result = self._labelled(arrays, labels, self._whole.index)
        return self._with_attrs(result, result.ndim > 1 and keeps_attrs(name))


def _is_pair(given: object) -> bool:
    return isinstance(given, pd.NamedAgg) or (isinstance(given, tuple) and len(given) == 2)


def _pair(given: Any) -> tuple[Hashable, object]:
    if getattr(given, "args", None) or getattr(given, "kwargs", None):
        raise TypeError(f"exact.agg() does not take the arguments of {given!r}")
    return given[0], given[1]


def _named(methods: Any) -> list[tuple[Hashable, object]]:
    return [method if isinstance(method, tuple) else (method, method) for method in methods]


def _with_column_names(labels: pd.Index, columns: pd.Index) -> pd.Index:
    """Name the levels of agg()'s columns as pandas does."""
    if columns.nlevels > 1 and isinstance(labels[0][0], tuple):
        labels = pd.Index([(*column, name) for column, name in labels])
    if labels.nlevels == columns.nlevels:
        return labels.set_names(columns.names)
    return labels.set_names([*columns.names, None])


def _type_of(column: pd.Series, name: str, options: Options) -> Any:
    if column.ndim > 1:
        return np.dtype(np.int64)  # the size of a DataFrame's groups
    if stored_type(column.dtype).kind == "O":
        return getattr(column.iloc[:0].groupby(level=0), name)().dtype  # its size or its count
    interpolation = options["interpolation"] if name == "quantile" else None
    return result_type(name, (column.dtype,), "groupby", interpolation)


def _finish(over: Grouped, column: pd.Series, name: str, options: Options) -> Any:
    """Return one aggregate as an array of the type that pandas gives it."""
    if name in _BY_POSITION:
        positions, missing = statistic(over, name, options)
        if name.startswith("idx"):
            check_positions(over, name, options)
            return column.index.to_flat_index().take(positions).array
        array = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
        positions = np.where(missing, -1, positions)
        if options.get("observed") and len(column):
            positions[over.sizes == 0] = 0
        if column.dtype == bool and (positions < 0).any():
            array = array.astype(np.float64)
        return take(array, positions, allow_fill=True)
    dtype = _type_of(column, name, options)
    found, missing = statistic(over, name, options, stored_type(dtype))
    if name == "quantile":
        missing = missing if missing is False else missing.repeat(len(found))
        found = found.T.ravel()
    return box(found.copy() if name == "count" else found, missing, dtype)
