"""``Series.exact.rolling`` and ``DataFrame.exact.rolling``."""

import copy
import math
from fractions import Fraction
from typing import Any, NamedTuple, get_args

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from pandas.api.indexers import BaseIndexer
from pandas.api.types import is_integer, is_list_like, is_number
from pandas.tseries.frequencies import to_offset

from gpureduce._api import counts
from gpureduce._base.arguments import Method
from gpureduce._base.call import run_operation
from gpureduce._base.operations import Window
from gpureduce._integrations.labelled.methods import REDUCTIONS, Options, bind, with_methods
from gpureduce._integrations.labelled.pandas_columns import Array, Values, read
from gpureduce._integrations.labelled.pandas_groups import method_name
from gpureduce._map.mapping import map

_METHODS = (*REDUCTIONS, "quantile")
_ARGUMENTS = ("numeric_only", "ddof", "interpolation")
_NOT_EXACT = ("apply", "corr", "cov", "first", "kurt", "last", "nunique", "rank", "sem", "skew")


class Reach(NamedTuple):
    """The window of row i has the rows from i - lag to i + lead. A lead of -1 leaves out row i."""

    lag: int
    lead: int
    min_count: int


def _spacing(times: pd.Index) -> int:
    """Return the nanoseconds from each row to the next."""
    if not isinstance(times, pd.DatetimeIndex | pd.TimedeltaIndex):
        raise TypeError(f"an exact window in time needs NumPy's times, and not {times.dtype}")
    steps = np.diff(times.asi8)
    if len(steps) and (not steps[0] or counts.count_neq(steps, steps[0])):
        raise TypeError(
            "an exact window in time needs an even index, and this one is uneven; "
            "use asfreq() first, or a number of rows as the window"
        )
    return abs(int(steps[0])) * int(pd.Timedelta(1, times.unit).value) if len(steps) else 1


def _reach_of(host: Any) -> Reach:
    if isinstance(host.window, BaseIndexer) or host.win_type or host.method != "single":
        raise TypeError("exact.rolling() takes no indexer, no win_type and no method='table'")
    has_first, has_last = host.closed in ("left", "both"), host.closed in (None, "right", "both")
    if is_integer(host.window):
        length = int(host.window)
        lead = (length - 1) // 2 if host.center or length == 0 else 0
        fewest = length if host.min_periods is None else int(host.min_periods)
        return Reach(length - 1 - lead + has_first, lead - (not has_last), fewest)
    on = host.obj.index if host.on is None else host.on
    times = on if isinstance(on, pd.Index) else pd.Index(host.obj[on])
    rows = Fraction(to_offset(host.window).nanos, _spacing(times) * (2 if host.center else 1))

    def within(reach: Fraction | int, is_closed: bool) -> int:
        return math.floor(reach) if is_closed else math.ceil(reach) - 1

    fewest = 1 if host.min_periods is None else int(host.min_periods)
    return Reach(within(rows, has_first), within(rows if host.center else 0, has_last), fewest)


def _quantiles(values: Values, window: Window, q: float, method: str) -> Array:
    """No quantile follows from that of the window before, so each window is read whole."""
    ends = window.length - 1 - window.lead, window.lead
    kept = np.broadcast_to(values.where, values.data.shape) & np.isfinite(values.data)
    data = values.data if values.data.dtype.kind != "f" else values.data.astype(np.float64)
    data, kept = (sliding_window_view(np.pad(a, ends), window.length) for a in (data, kept))
    found = run_operation(
        f"quantile {method}", data, where=kept, axis=1, dtype=np.float64, fractions=np.array(q)
    )
    enough = counts.count_nonzero(kept, axis=1) >= window.min_count
    return np.where(enough, found, np.nan)


def _rolled(values: Values, name: str, options: Options, window: Window) -> Array:
    data, where = values
    if name == "count":
        present = np.broadcast_to(where, data.shape) & (data == data)
        return np.asarray(run_operation("rolling_sum", present, axis=0, window=window))
    if name in ("median", "quantile"):
        return _quantiles(
            values, window, options.get("q", 0.5), options.get("interpolation", "linear")
        )
    # pandas takes an infinity in a window as missing.
    if data.dtype.kind == "f" and counts.any(map(np.isinf, data)):
        where = ~np.isinf(data) & where
    own: Options = {"where": where, "ddof": options.get("ddof", 0), "window": window}
    found: Array = run_operation(f"nanrolling_{name}", data, axis=0, dtype=np.float64, **own)
    return found


def _of_column(column: pd.Series, name: str, options: Options, reach: Reach) -> Array:
    if column.dtype.kind not in "biuf" and name != "count":
        raise TypeError(
            f"there is no exact rolling {name} of column {column.name!r}, "
            f"whose type is {column.dtype}"
        )
    rows, (lag, lead, fewest) = len(column), reach
    lag, lead = min(lag, rows), min(lead, rows)
    of_nothing = 0.0 if name in ("sum", "count") and fewest == 0 else np.nan
    if rows == 0 or lag + 1 + lead < max(fewest, 1):
        return np.full(rows, of_nothing)
    found = _rolled(read(column, name), name, options, Window(lag + 1 + lead, max(lead, 0), fewest))
    return found if lead >= 0 else np.append(of_nothing, found[:-1])


@with_methods(*_METHODS)
class Rolling:
    """pandas' windows, with exact reductions."""

    def __init__(self, host: Any) -> None:
        self._host, self._reach = host, _reach_of(host)
        self._data: Any = host.obj
        self._on = None if isinstance(host.on, pd.Index) else host.on  # a column that is passed on

    def __getitem__(self, key: object) -> "Rolling":
        chosen = copy.copy(self)
        if isinstance(key, list) and self._on not in (None, *key):
            key = [*key, self._on]
        chosen._data = self._data[key] if self._data.ndim > 1 else self._host[key].obj
        return chosen

    def __getattr__(self, name: str) -> "Rolling":
        if name in _NOT_EXACT:
            raise TypeError(f"there is no exact rolling {name}")
        if name.startswith("_") or name not in getattr(self._data, "columns", ()):
            raise AttributeError(f"exact.rolling() has no method or column {name!r}")
        return self[name]

    def agg(self, func: Any, *args: Any, **kwargs: Any) -> Any:
        """Aggregate by a method's name, or by a list or a dict of names."""
        if not is_list_like(func):
            return self._apply(method_name(func, _METHODS), args, kwargs)
        data = self._data
        if data.ndim == 1:
            named = func if isinstance(func, dict) else {name: name for name in func}
            return pd.concat({k: self.agg(v, *args, **kwargs) for k, v in named.items()}, axis=1)
        wanted = func if isinstance(func, dict) else {c: func for c in data if c != self._on}
        if any(is_list_like(names) for names in wanted.values()):
            wanted = {k: names if is_list_like(names) else [names] for k, names in wanted.items()}
        found = {label: self[label].agg(names, *args, **kwargs) for label, names in wanted.items()}
        return pd.concat(found, axis=1, names=data.columns.names)

    aggregate = agg

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Any:
        host = self._host
        options = bind(host, name, args, kwargs, _ARGUMENTS, ["q"] * (name == "quantile"))
        if name == "quantile" and not (is_number(q := options.get("q", np.nan)) and 0 <= q <= 1):
            raise ValueError(f"quantile value {q!r} not in [0, 1]")
        if options.get("interpolation", "linear") not in get_args(Method):
            raise ValueError(f"Interpolation {options['interpolation']!r} is not supported")
        data = self._data
        rows = slice(None, None, host.step if len(data) > 1 else None)
        if data.ndim == 1:
            found = _of_column(data, name, options, self._reach)[rows]
            return pd.Series(found, data.index[rows], name=data.name, copy=False)
        is_on = [self._on is not None and label == self._on for label in data.columns]
        numbers = data.iloc[:0].set_axis(range(data.shape[1]), axis=1)
        if options["numeric_only"]:
            numbers = numbers.select_dtypes("number", "timedelta")
        taken = [at for at in range(data.shape[1]) if is_on[at] or at in numbers.columns]
        if not taken:
            return data.iloc[:, :0]
        columns = {
            at: data.iloc[rows, at].array
            if is_on[at]
            else _of_column(data.iloc[:, at], name, options, self._reach)[rows]
            for at in taken
        }
        result = pd.DataFrame(columns, data.index[rows], copy=False)
        return result.set_axis(data.columns[taken], axis=1)
