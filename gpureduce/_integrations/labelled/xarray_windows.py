"""``DataArray.exact.rolling`` and ``Dataset.exact.rolling``."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
import xarray as xr

from gpureduce._api import windows
from gpureduce._integrations.labelled.methods import (
    METHODS,
    REDUCTIONS,
    Options,
    bind,
    with_methods,
)


@cache
def _result_type(name: str, dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return the type that xarray gives without its optional accelerators, by asking it."""
    found = np.dtype(object)
    if dtype.kind in "biufc":
        with xr.set_options(use_bottleneck=False, use_numbagg=False):
            found = getattr(xr.DataArray(np.ones(2, dtype)).rolling(dim_0=2), name)().dtype
    if found.kind not in "fc":
        raise TypeError(f"there is no exact rolling {name} of an array of type {dtype}")
    return found


def _counts(host: Any) -> xr.DataArray:
    """The count in a box of several dimensions is a sum of counts along each."""
    found = host.obj.notnull()
    for dim, length, center in zip(host.dim, host.window, host.center, strict=True):
        axis = found.get_axis_num(dim)
        sums = windows.rolling_sum(found.data, length, axis, min_count=0, center=center)
        found = found.copy(data=sums)
    counts: xr.DataArray = found
    return counts


def _of_whole_windows(host: Any, name: str, dtype: np.dtype[Any], options: Options) -> Any:
    """Reduce a view of every window, which costs its size."""
    array, dims = host.obj, {dim: f"__window_of_{dim}" for dim in host.dim}
    lengths, centers = (dict(zip(dims, own, strict=True)) for own in (host.window, host.center))
    present = array.notnull().rolling(lengths, center=centers).construct(dims, fill_value=False)
    if name in ("min", "max"):  # Rounding keeps the order, and a float has a NaN for no element.
        array = array.astype(dtype)
    elif name != "median":
        options = options | {"dtype": dtype}
    values = array.rolling(lengths, center=centers).construct(dims, fill_value=array.dtype.type(0))
    axes = tuple(range(-len(dims), 0))
    found = METHODS[name].plain(values.data, axis=axes, where=present.data, **options)
    return array.copy(data=found).where(_counts(host) >= host.min_periods).data.astype(dtype)


def _numbers(host: Any, name: str, options: Options) -> Any:
    array = host.obj
    if name == "count":
        return _counts(host).data
    dtype = _result_type(name, array.dtype)
    if name == "median" or len(host.dim) > 1 or array.dtype.kind == "c":
        return _of_whole_windows(host, name, dtype, options)
    if host.min_periods > host.window[0]:
        return xr.full_like(array, np.nan, dtype).data
    return getattr(windows, f"rolling_{name}")(
        array.data,
        host.window[0],
        array.get_axis_num(host.dim[0]),
        min_count=host.min_periods,
        center=host.center[0],
        skipna=True,
        dtype=dtype,
        **options,
    )


@with_methods(*REDUCTIONS)
class Rolling:
    """xarray's windows, with exact reductions."""

    def __init__(self, host: Any) -> None:
        self._host = host

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Any:
        host, whole = self._host, self._host.obj
        extra = ["ddof"] if name in ("var", "std") else []
        options = bind(host, name, args, kwargs, ["keep_attrs"], extra)
        keeps = options.pop("keep_attrs")
        keeps = xr.get_options()["keep_attrs"] is not False if keeps is None else keeps

        def variable(key: Hashable, own: Any) -> xr.Variable:
            array = whole[key] if own is None else own.obj
            data = array.data.copy() if own is None else _numbers(own, name, options)
            return xr.Variable(array.dims, data, array.attrs if keeps else None)

        result: Any
        if isinstance(whole, xr.DataArray):
            result = xr.DataArray(variable(None, host), whole.coords, name=whole.name)
        else:
            variables = {key: variable(key, host.rollings.get(key)) for key in whole.data_vars}
            result = xr.Dataset(variables, whole.coords, whole.attrs if keeps else None)
        if name != "count":
            return result
        # xarray's count masks even the variables that have no window.
        counts = result.drop_attrs() if isinstance(whole, xr.DataArray) and not keeps else result
        return counts.where(counts >= host.min_periods)
