"""``cov`` and ``corr`` of pandas' Series and DataFrames, and of their groups."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from gpureduce._api import counts
from gpureduce._api.covariance import matrix_of_pairs, whole_ddof
from gpureduce._chunked.covariances import Options as Wanted
from gpureduce._integrations.labelled.methods import Options, bind
from gpureduce._integrations.labelled.pandas_columns import Values, read, read_matrix
from gpureduce._map.mapping import map

PAIR_METHODS = ("cov", "corr")
_ARGUMENTS = ("min_periods", "ddof", "numeric_only")


def _options(host: object, name: str, args: tuple[Any, ...], kwargs: Options) -> Options:
    """A Series' ``other`` has no default, so `bind` knows it only as an extra name."""
    return bind(host, name, args, kwargs, _ARGUMENTS, ["other"] * isinstance(host, pd.Series))


def _require_real(column: pd.Series, name: str) -> None:
    if (dtype := column.dtype).kind not in "biuf":
        raise TypeError(
            f"there is no exact {name} of column {column.name!r}, whose type is {dtype}"
        )


def _masked(values: Values) -> Any:
    is_whole = values.where is True or counts.all(values.where)
    return values.data if is_whole else np.ma.MaskedArray(values.data, ~values.where)


def _matrix(name: str, options: Options, ddof: Any, first: object, second: object = None) -> Any:
    ddof = whole_ddof(1 if ddof is None else ddof)
    wanted = Wanted(name == "corr", False, True, ddof, int(np.ceil(options["min_periods"] or 0)))
    return np.atleast_2d(matrix_of_pairs(first, second, wanted, np.float64))


def _of_series(series: pd.Series, name: str, options: Options) -> Any:
    if not isinstance(other := options.get("other"), pd.Series):
        raise TypeError(f"exact.{name}() of a Series needs another, not {type(other).__name__}")
    pair = series.align(other, join="inner")
    for own in pair:
        _require_real(own, name)
    return _matrix(name, options, options.get("ddof"), *(_masked(read(own, name)) for own in pair))[
        0, 1
    ]


def _of_matrix(values: Values, name: str, options: Options) -> Any:
    """pandas has another routine for corr, and for cov with a missing value.

    That one leaves out infinities too, and takes no ddof. Both cases are rare, and cost a pass.
    """
    data, where = values

    def takes_other_routine() -> bool:
        return name == "corr" or not counts.all(where) or bool(counts.count_neq(data, data))

    ddof = options.get("ddof")
    ddof = 1 if ddof in (None, 1) or takes_other_routine() else ddof
    found = _matrix(name, options, ddof, _masked(values))
    is_spoilt = np.isnan(found.diagonal()).any() and counts.any(map(np.isinf, data))
    if is_spoilt and takes_other_routine():
        return _matrix(name, options, 1, _masked(Values(data, np.isfinite(data) & where)))
    return found


def _of_frame(frame: pd.DataFrame, name: str, options: Options) -> pd.DataFrame:
    data = frame
    if options["numeric_only"]:
        data = frame.loc[:, [is_numeric_dtype(dtype) for dtype in frame.dtypes]]
    dtypes = tuple(dict.fromkeys(data.dtypes.values))
    if any(dtype.kind not in "biuf" for dtype in dtypes):
        for _, column in data.items():
            _require_real(column, name)
    found = _of_matrix(read_matrix(data, name, dtypes), name, options) if dtypes else None
    result = pd.DataFrame(found, data.columns.copy(), data.columns, np.float64, copy=False)
    return result.__finalize__(frame)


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
