"""``cov`` and ``corr`` of pandas' Series and DataFrames, and of their groups."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gpureduce._api import counts
from gpureduce._api.covariance import matrix_of_pairs, whole_ddof
from gpureduce._chunked.covariances import Options as Wanted
from gpureduce._integrations.labelled.methods import Options, bind
from gpureduce._integrations.labelled.pandas_columns import read, read_matrix
from gpureduce._map.mapping import map

PAIR_METHODS = ("cov", "corr")
_ARGUMENTS = ("min_periods", "ddof", "numeric_only")


def _options(host: object, name: str, args: tuple[Any, ...], kwargs: Options) -> Options:
    """A Series' ``other`` has no default, so `bind` knows it only as an extra name."""
    return bind(host, name, args, kwargs, _ARGUMENTS, ["other"] * isinstance(host, pd.Series))


def _require_real(name: str, label: object, dtype: Any) -> None:
    if dtype.kind not in "biuf":
        raise TypeError(f"there is no exact {name} of column {label!r}, whose type is {dtype}")


def _masked(values: Any) -> Any:
    return values.data if values.where is True else np.ma.MaskedArray(values.data, ~values.where)


def _matrix(name: str, options: Options, ddof: Any, first: object, second: object = None) -> Any:
    ddof = whole_ddof(1 if ddof is None else ddof)
    wanted = Wanted(name == "corr", False, True, ddof, int(np.ceil(options["min_periods"] or 0)))
    return np.atleast_2d(matrix_of_pairs(first, second, wanted, np.float64))


def _of_series(series: pd.Series, name: str, options: Options) -> Any:
    if not isinstance(other := options.get("other"), pd.Series):
        raise TypeError(f"exact.{name}() of a Series needs another, not {type(other).__name__}")
    pair = series.align(other, join="inner")
    for own in pair:
        _require_real(name, own.name, own.dtype)
    return _matrix(name, options, options.get("ddof"), *(_masked(read(own, name)) for own in pair))[
        0, 1
    ]


def _of_frame(frame: pd.DataFrame, name: str, options: Options) -> pd.DataFrame:
    data = frame
    if options["numeric_only"]:
        data = frame.loc[:, [is_numeric_dtype(dtype) for dtype in frame.dtypes]]
    for label, dtype in data.dtypes.items():
        _require_real(name, label, dtype)
    found = np.empty((0, 0))
    if len(data.columns):
        values, where = read_matrix(data, name, tuple(dict.fromkeys(data.dtypes.values)))
        is_real, ddof = values.dtype.kind == "f", options.get("ddof")
        is_whole = where is True or counts.all(where)
        matrix = values if is_whole else np.ma.MaskedArray(values, ~where)
        has_odd = is_real and not counts.all(map(np.isfinite, values))
        # pandas has another routine for corr, and for cov with a missing value. It leaves out
        # infinities too, and takes no ddof.
        if name == "corr" or not is_whole or (has_odd and counts.count_neq(values, values)):
            ddof = 1
            if has_odd and counts.any(map(np.isinf, values)):
                matrix = np.ma.MaskedArray(values, ~(np.isfinite(values) & where))
        found = _matrix(name, options, ddof, matrix)
    return pd.DataFrame(found, data.columns.copy(), data.columns, copy=False).__finalize__(frame)


def of_pairs(host: Any, name: str, args: tuple[Any, ...], kwargs: Options) -> Any:
    return (_of_series if host.ndim == 1 else _of_frame)(
        host, name, _options(host, name, args, kwargs)
    )


def of_pairs_in_groups(
    groups: Any, selected: Any, as_index: bool, name: str, args: tuple[Any, ...], kwargs: Options
) -> Any:
    """pandas cuts out each group and labels the results, as it does for its own methods."""
    if isinstance(groups, pd.api.typing.Resampler) or not as_index:
        raise TypeError(f"exact.{name}() is offered after groupby, and only with as_index=True")
    _options(selected, name, args, kwargs)
    if selected is not groups.obj:
        groups = groups[selected.name if selected.ndim == 1 else list(selected.columns.unique())]
    return groups.apply(of_pairs, name, args, kwargs)
