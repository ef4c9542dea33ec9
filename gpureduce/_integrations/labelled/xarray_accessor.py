"""``DataArray.exact`` and ``Dataset.exact``. Their arrays may be NumPy's, Dask's or CuPy's."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import xarray as xr

from gpureduce._api import counts, groupby, moments
from gpureduce._arrays.adapter import is_lazy
from gpureduce._integrations.labelled.methods import (
    METHODS,
    REDUCTIONS,
    Function,
    Options,
    bind,
    with_methods,
)
from gpureduce._integrations.labelled.xarray_windows import Rolling

Labelled: TypeAlias = Any  # a DataArray or a Dataset
Array: TypeAlias = Any  # of NumPy, Dask or CuPy

_ARGUMENTS = {"dim", "skipna", "keep_attrs"}
_MORE_ARGUMENTS = {
    "sum": {"min_count", "dtype"},
    "mean": {"dtype"},
    "var": {"ddof", "dtype"},
    "std": {"ddof", "dtype"},
    "cumsum": {"dtype"},
    "quantile": {"q", "method", "numeric_only"},
}
_RESAMPLED = "__resample_dim__"  # what xarray calls a dimension while it is resampled
_SAMPLE = 2**16  # elements that are searched for NaN
_MOST_SPREAD = 2**17  # weights, which must stay in the cache
_OF_ANY_TYPE = ("min", "max", "count")  # A Dataset's other methods drop what is not numeric.


def _bind(host: object, name: str, args: tuple[Any, ...], kwargs: Options, *more: str) -> Options:
    """Return the arguments that are not None."""
    known = {*_ARGUMENTS, *_MORE_ARGUMENTS.get(name, ()), *more}
    options = bind(host, name, args, kwargs, known, known)
    return {key: value for key, value in options.items() if value is not None}


def _variable(data: Array) -> xr.Variable:
    return xr.Variable([str(axis) for axis in range(data.ndim)], data)


def _skips(data: Array, name: str, skipna: bool | None) -> bool:
    """Whether xarray leaves out NaN and NaT. Refuse a type that is not a number or a time."""
    if data.dtype.kind not in "biufcmM":
        raise TypeError(f"there is no exact {name} of an array of type {data.dtype}")
    by_default = data.dtype.kind in ("fcM" if name == "mean" else "fc")
    return by_default if skipna is None else skipna


def _reduce(
    name: str,
    data: Array,
    axis: Any = None,
    skipna: bool | None = None,
    min_count: int = 0,
    **options: Any,
) -> Array:
    """Reduce an array by xarray's rules, as the function that its ``reduce`` calls."""
    if name == "count":
        if data.dtype.kind in "biuf":
            return counts.count_eq(data, data, axis=axis)
        return counts.count_nonzero(_variable(data).notnull().data, axis=axis)
    if axis == () and name not in ("var", "std", "quantile"):
        return data  # a variable of a Dataset that lacks the dimensions
    skips = _skips(data, name, skipna)
    function = METHODS[name].skipping if skips else METHODS[name].plain
    if name == "cumsum":
        axes = range(data.ndim) if axis is None else np.atleast_1d(axis).tolist()
        if len(axes) > 1:
            raise TypeError("an exact cumsum runs along one dimension; name it with dim=")
        return function(data, axes[0], **options) if axes else data
    found = function(data, axis=axis, **options)
    if min_count and skips:
        return _where(found, _reduce("count", data, axis) >= min_count)
    return found


def _where(data: Array, condition: Array) -> Array:
    return _variable(data).where(_variable(condition)).data


def _through_reduce(host: Any, is_dataset: bool, name: str, options: Options) -> Labelled:
    """Have the host's ``reduce`` call us, and label the results."""
    own: Options = {k: options.pop(k) for k in ("dim", "keep_attrs", "keepdims") if k in options}
    if is_dataset:
        own["numeric_only"] = name not in _OF_ANY_TYPE
    return host.reduce(partial(_reduce, name, **options), **own)


def _dimensions(dim: Any, every: Any) -> list[Hashable]:
    """Return ``dim`` as a list, and check that it is among ``every``."""
    if dim is None or dim is ...:
        return list(every)
    dims = [dim] if isinstance(dim, str) or not np.iterable(dim) else list(dim)
    if unknown := [d for d in dims if d not in every]:
        raise ValueError(f"dimensions {unknown} are not among {tuple(every)}")
    return dims


def _rebuilt(
    host: Labelled,
    dims: list[Hashable],
    compute: Function,
    keep_attrs: bool | None,
    numeric_only: bool,
) -> Labelled:
    """Return ``compute`` of each variable, under what xarray keeps of ``host`` without ``dims``."""

    def placeholder(data: Array, axis: Any = None) -> Array:
        shape = () if axis is None else np.delete(data.shape, np.array(axis, int))
        return np.broadcast_to(False, shape)

    if isinstance(host, xr.DataArray):
        kept, found = host.reduce(placeholder, dims, keep_attrs=keep_attrs), compute(host.variable)
        return xr.DataArray(found, kept.coords, name=kept.name, attrs=kept.attrs)
    kept = host.reduce(placeholder, dims, keep_attrs=keep_attrs, numeric_only=numeric_only)
    variables = {name: compute(host.variables[name]) for name in kept.data_vars}
    return kept.assign({n: (v.dims, v.data, kept.variables[n].attrs) for n, v in variables.items()})


def _quantile(host: Labelled, options: Options) -> Labelled:
    if "q" not in options:
        raise TypeError("quantile() needs q")
    q, dims = np.asarray(options["q"], np.float64), _dimensions(options.get("dim"), host.dims)
    method = options.get("method", "linear")
    if method not in ("linear", "lower", "higher", "nearest", "midpoint"):
        raise TypeError(f"there is no exact quantile by method={method!r}")

    def compute(variable: xr.Variable) -> xr.Variable:
        axes = tuple(at for at, dim in enumerate(variable.dims) if dim in dims)
        if variable.ndim and not axes:
            return variable
        data = variable.data
        if data.dtype.kind == "f" and method in ("linear", "midpoint"):
            data = data.astype(np.float64, copy=False)  # the type of xarray's result
        found = _reduce("quantile", data, axes, options.get("skipna"), q=q, method=method)
        kept = [dim for dim in variable.dims if dim not in dims]
        return xr.Variable(["quantile"] * q.ndim + kept, found)

    numeric_only = options.get("numeric_only", False)
    result = _rebuilt(host, dims, compute, options.get("keep_attrs"), numeric_only)
    # xarray's quantile drops the coordinates that have no dimension.
    scalars = [name for name, coordinate in host.coords.items() if not coordinate.ndim]
    return result.drop_vars(scalars).assign_coords(quantile=q)


@with_methods(*REDUCTIONS, "quantile", "cumsum")
class Exact:
    """xarray's reductions, with the exact answer rounded once. Only the numbers differ."""

    def __init__(self, host: Labelled) -> None:
        self._host = host

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Labelled:
        host = self._host
        if name == "quantile":
            return _quantile(host, _bind(host, name, args, kwargs))
        options = _bind(host, name, args, kwargs, "keepdims")
        result = _through_reduce(host, isinstance(host, xr.Dataset), name, options)
        return result.assign_coords(host.coords) if name == "cumsum" else result

    def weighted(self, weights: xr.DataArray) -> "Weighted":
        """Weight as xarray's ``weighted`` does."""
        return Weighted(self._host.weighted(weights))

    def groupby(self, *args: Any, **kwargs: Any) -> "GroupBy":
        """Group as xarray's ``groupby`` does."""
        return GroupBy(self._host, self._host.groupby(*args, **kwargs))

    def groupby_bins(self, *args: Any, **kwargs: Any) -> "GroupBy":
        """Group as xarray's ``groupby_bins`` does."""
        return GroupBy(self._host, self._host.groupby_bins(*args, **kwargs))

    def resample(self, *args: Any, **kwargs: Any) -> "GroupBy":
        """Group by time as xarray's ``resample`` does."""
        return GroupBy(self._host, self._host.resample(*args, **kwargs))

    def rolling(self, *args: Any, **kwargs: Any) -> Rolling:
        """Make windows as xarray's ``rolling`` does."""
        return Rolling(self._host.rolling(*args, **kwargs))

    def coarsen(self, *args: Any, **kwargs: Any) -> "Coarsen":
        """Make blocks as xarray's ``coarsen`` does."""
        return Coarsen(self._host.coarsen(*args, **kwargs))


@with_methods(*REDUCTIONS)
class Coarsen:
    """xarray's blocks, with exact reductions."""

    def __init__(self, host: Any) -> None:
        self._host = host

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Labelled:
        options = _bind(self._host, name, args, kwargs)
        return _through_reduce(self._host, False, name, options)


def _reduce_weighted(
    name: str, data: Array, weights: Array, axis: tuple[int, ...], skipna: bool | None
) -> Array:
    skips = _skips(data, name, skipna)
    is_filled = skips and data.dtype.kind in "biu"  # xarray then makes floats of integers.
    common = np.dtype(np.float64) if is_filled else np.result_type(data.dtype, weights.dtype)
    dtype = common if common.kind == "f" else None
    rows = (*weights.shape[:-1], *data.shape[-1:])
    if isinstance(weights, np.ndarray) and math.prod(rows) <= min(_MOST_SPREAD, data.size // 8):
        # The engine would repeat a weight along each row anew, as for the latitudes of a map.
        weights = np.ascontiguousarray(np.broadcast_to(weights, rows))

    def reduced(skips: bool) -> Array:
        if name == "mean":
            return moments.average(data, axis, weights, skipna=skips, dtype=dtype)
        # The first factor is conjugated.
        pair = (weights, data) if data.dtype.kind == "c" else (data, weights)
        return moments.vecdot(*pair, axis=axis, dtype=dtype, where=data == data if skips else True)

    # Skipping is slow, and data that has NaN mostly has some at its start.
    if skips and isinstance(data, np.ndarray) and data.dtype.kind == "f":
        start = data.flat[:_SAMPLE]
        if not counts.count_neq(start, start) and not np.isnan(found := reduced(False)).any():
            return found
    return reduced(skips)


@with_methods("sum", "mean")
class Weighted:
    """xarray's weights, with exact products."""

    def __init__(self, host: Any) -> None:
        self._host = host

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Labelled:
        options = bind(self._host, name, args, kwargs, _ARGUMENTS)
        host, weights, dim = self._host.obj, self._host.weights, options["dim"]

        def of_variable(array: xr.DataArray) -> xr.DataArray:
            array, factors = xr.align(array, weights, join="inner", copy=False)
            sizes = dict(array.sizes) | dict(factors.sizes)
            dims = _dimensions(dim, sizes)
            axis = tuple(at for at, d in enumerate(sizes) if d in dims)
            data = array.variable.set_dims(sizes).data
            spread = factors.variable.set_dims(list(sizes)).data
            found = _reduce_weighted(name, data, spread, axis, options["skipna"])
            coords = array.coords.merge(factors.coords).drop_dims(dims, errors="ignore").coords
            keeps = options["keep_attrs"]
            keeps = xr.get_options()["keep_attrs"] is not False if keeps is None else keeps
            kept_dims = [d for d in sizes if d not in dims]
            result = xr.DataArray(found, coords, kept_dims, array.name, array.attrs)
            result = result.transpose(*kept_dims)  # which orders the coordinates' axes too
            return result if keeps else result.drop_attrs()

        if isinstance(host, xr.DataArray):
            return of_variable(host)
        return host.map(of_variable, keep_attrs=options["keep_attrs"])


@with_methods(*REDUCTIONS, "quantile", "cumsum")
class GroupBy:
    """xarray's groups, with exact reductions."""

    def __init__(self, whole: Labelled, host: Any) -> None:
        self._whole, self._host = whole, host

    def _apply(self, name: str, args: tuple[Any, ...], kwargs: Options) -> Labelled:
        whole, host = self._whole, self._host
        options = _bind(host, name, args, kwargs)
        codes = host.encoded.codes.variable
        dims = _dimensions(options["dim"], whole.dims) if "dim" in options else list(codes.dims)
        # At once, each chunk of a Dask array would hold exact sums for all groups and outputs.
        is_wide = codes.ndim == 1 and not codes.chunks and _has_lazy_outputs(whole, dims)
        # If each element of a dimension is a group, xarray keeps more of the coordinates.
        is_identity = [(g.name, len(g.full_index)) for g in host.groupers] == [*codes.sizes.items()]
        # Groups that overlap, as seasons may, have labels along a dimension of their own.
        reduces_labels = set(codes.dims) <= set(dims) & set(whole.dims)
        if name in REDUCTIONS and reduces_labels and not (is_wide or is_identity):
            return self._all_at_once(name, options, codes, dims)
        # xarray takes the groups one by one, and puts the results together.
        if name == "quantile":
            options.setdefault("dim", host.group1d.dims)
            return host.map(_quantile, args=(options,), shortcut=False)
        result = _through_reduce(host, isinstance(whole, xr.Dataset), name, options)
        return result.assign_coords(whole.coords) if name == "cumsum" else result

    def _all_at_once(
        self, name: str, options: Options, codes: xr.Variable, dims: list[Hashable]
    ) -> Labelled:
        whole, groupers = self._whole, self._host.groupers
        names = [codes.dims[0] if g.name == _RESAMPLED else g.name for g in groupers]
        shape = tuple(len(grouper.full_index) for grouper in groupers)
        size, keep_attrs = math.prod(shape), options.pop("keep_attrs", None)
        options.pop("dim", None)
        members = groupby.group_count(codes.data, codes.data, size, mode="drop")
        occupied = members.reshape(shape) > 0
        is_full = not is_lazy(members) and bool(occupied.all())

        def compute(variable: xr.Variable) -> xr.Variable:
            kept = [dim for dim in variable.dims if dim not in dims]
            reduced = [dim for dim in variable.dims if dim in dims]
            sizes = dict(zip(names, shape, strict=True)) | {d: variable.sizes[d] for d in kept}
            if set(codes.dims).isdisjoint(reduced):
                found = variable.reduce(partial(_reduce, name, **options), reduced).set_dims(sizes)
            else:
                along = dict(codes.sizes) | {dim: variable.sizes[dim] for dim in reduced}
                data = variable.set_dims(along | {dim: sizes[dim] for dim in kept}).data
                labels = codes.set_dims(along).data
                data = _reduce_groups(name, data, labels, size, **options)
                found = xr.Variable(list(sizes), data.reshape(tuple(sizes.values())))
            if not is_full:
                beside = occupied if is_lazy(occupied) else np.asarray(occupied, like=found.data)
                found = found.where(xr.Variable(names, beside))
            return found.transpose(..., *names) if len(names) > 1 else found

        if isinstance(whole, xr.Dataset):
            whole = whole.drop_vars([key for key in names if key in whole.data_vars])
        result = _rebuilt(whole, dims, compute, keep_attrs, name not in _OF_ANY_TYPE)
        for grouper, dim in zip(groupers, names, strict=True):
            result = result.assign_coords(_coordinates(whole, grouper, dim))
        if isinstance(whole, xr.Dataset):
            return result
        # A DataArray has the groups where the dimension was that they came from.
        places = {dim: at for at, dim in enumerate(whole.dims)}
        if codes.ndim == 1 and len(names) == 1:
            places[names[0]] = places[codes.dims[0]]
        else:
            places |= dict.fromkeys(names, whole.ndim)
        order = sorted(result.dims, key=places.__getitem__)
        return result.transpose(*order, transpose_coords=False)


def _has_lazy_outputs(whole: Labelled, dims: list[Hashable]) -> bool:
    arrays = whole.data_vars.values() if isinstance(whole, xr.Dataset) else [whole]
    return any(array.chunks and not set(array.dims) <= set(dims) for array in arrays)


def _coordinates(whole: Labelled, grouper: Any, dim: Hashable) -> xr.Coordinates:
    index = grouper.full_index
    if dim in whole.dims and dim not in whole.coords:
        return xr.Coordinates()
    if index.nlevels > 1:
        return xr.Coordinates.from_pandas_multiindex(index, dim)
    unique = grouper.unique_coord
    values = unique.values if unique.size == len(index) else index
    return xr.Coordinates({dim: (dim, values, unique.attrs)})


def _reduce_groups(
    name: str,
    data: Array,
    labels: Array,
    size: int,
    skipna: bool | None = None,
    min_count: int = 0,
    **options: Any,
) -> Array:
    """Reduce the first axes of an array by xarray's rules. A label of -1 is in no group."""
    if name == "count":
        if data.dtype.kind in "biuf":
            return groupby.group_count(data, labels, size, skipna=True, mode="drop")
        return groupby.group_sum(_variable(data).notnull().data, labels, size, mode="drop")
    skips, function = _skips(data, name, skipna), METHODS[name].grouped
    if name in ("min", "max") and data.dtype.kind in "biu":
        options["fill"] = 0  # An empty group is masked afterwards.
    assert function is not None
    found = function(data, labels, size, skipna=skips, mode="drop", **options)
    if min_count and skips:
        return _where(found, _reduce_groups("count", data, labels, size) >= min_count)
    return found
