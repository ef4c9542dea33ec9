"""Rewrites a call on arrays that mean more than their numbers, as a call on plain ones.

A quantity has a unit, the NaNs of pandas and xarray are missing, and xarray's axes have names.
"""

import copy
import importlib
from functools import partial
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import (
    Annotated,
    AxisIndex,
    adapter_for,
    as_frame,
    indexes_of,
    is_from,
    is_lazy,
    is_on_gpu,
    unit_of,
    unwrapped,
)
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.units import quantity, require_same, units_of_results
from gpureduce._base.call import Call, run_operation
from gpureduce._base.explaining import explaining_into, is_explaining
from gpureduce._map.expression import OPERAND, Expression
from gpureduce._map.operands import describe


def _nan_masked(array: object, name: str) -> Any:
    """Return an array with a mask over its NaNs, or None if it has none."""
    array = as_numpy(array, name)
    values = array.data if isinstance(array, np.ma.MaskedArray) else array
    if values.dtype.kind in "biumM":
        return None
    parts = (values.real, values.imag) if values.dtype.kind == "c" else (values,)
    with explaining_into(None):
        if not any(run_operation("count_neq", part, part) for part in parts):
            return None
    if is_on_gpu(values):
        raise TypeError(f"{name} has a NaN in a Dask chunk on a GPU, which cannot be masked there")
    return np.ma.MaskedArray(values, np.ma.getmask(array) | (values != values))


def _nan_masked_chunk(name: str, chunk: object) -> Any:
    masked = _nan_masked(chunk, name)
    return chunk if masked is None else quantity(masked, unit_of(chunk, name))


def _has_missing_nans(operand: object) -> bool:
    adapter = adapter_for(type(operand))
    return adapter.nan_is_missing and bool(adapter.is_annotated and adapter.is_annotated(operand))


def without_nan(operand: object, name: str) -> Any:
    """Return a pandas or xarray object with its NaNs masked, and any other operand as it is."""
    if not _has_missing_nans(operand):
        return operand
    array, missing = unwrapped(operand), None
    if (frame := as_frame(operand, name)) is not None:
        array, frame.masks_nan = frame, True
    elif is_lazy(array):
        if array.dtype.kind in "biumM":
            return operand
        array = array.map_blocks(partial(_nan_masked_chunk, name), meta=array._meta)
    elif is_on_gpu(array):
        missing = None if array.dtype.kind in "biu" else array != array
    elif (array := _nan_masked(operand, name)) is None:
        return operand
    return Annotated(array, indexes_of(operand), unit_of(operand, name), missing)


def without_unit(operand: object, name: str) -> Any:
    """Return the magnitudes of a quantity, with its indexes and its mask."""
    if unit_of(operand, name) is None:
        return operand
    if isinstance(operand, Expression):
        bare = copy.copy(operand)
        bare._arrays, bare._unit = tuple(without_unit(a, OPERAND) for a in operand._arrays), None
        return bare
    array, missing = unwrapped(operand), None
    if isinstance(operand, Annotated):
        array, missing = operand.array, operand.missing
    if is_lazy(array):
        array = array.map_blocks(as_numpy, name, meta=as_numpy(array._meta, name))
    return Annotated(array, indexes_of(operand), None, missing)


def _names_of(operand: object) -> list[object] | None:
    names = [index.name for index in indexes_of(operand)]
    return names if names and None not in names else None


def _placed_by_name(weights: Any, present: list[object], names: list[object]) -> Any:
    """Give weights whose last axes have the ``present`` names the axes that have ``names``."""
    if isinstance(weights, Expression):
        placed = weights._over(_placed_by_name(array, present, names) for array in weights._arrays)
        known = dict(zip(present, weights._indexes, strict=True))
        placed._indexes = [known.get(name, AxisIndex(name, None)) for name in names]
        placed._unit = weights._unit
        return placed
    if not is_from(weights, "xarray"):
        dims = present[len(present) - len(describe(weights, "weights")[0]) :]
        weights = importlib.import_module("xarray").DataArray(weights, dims=dims)
    if not hasattr(weights, "expand_dims"):  # a Variable, which has no indexes to keep
        return weights.set_dims(names)
    return weights.expand_dims([name for name in names if name not in weights.dims]).transpose(
        *names
    )


def _matched(weights: object, names: list[object] | None, to: str) -> object:
    present = _names_of(weights)
    if names is None or present is None or present == names:
        return weights
    if not set(present) <= set(names):
        raise ValueError(
            f"weights has the dimensions {tuple(present)}, and {to} only {tuple(names)}"
        )
    return _placed_by_name(weights, present, names)


def _with_weights_by_name(call: Call) -> Call:
    if call.operation.is_weighted_by_y:
        return call._replace(y=_matched(call.y, _names_of(call.x), "a"))
    if call.groups is None or call.weighs_indices or not (present := _names_of(call.weights)):
        return call
    names, whole = _names_of(call.y), _names_of(call.x)
    if names is None and whole and type(call.axis) is int:
        names = whole[call.axis :][: len(describe(call.y, "labels")[0])]
    if names and not set(present) <= set(names) and (whole or len(present) > len(names)):
        return call._replace(weights=_matched(call.weights, whole, "values"))
    return call._replace(weights=_matched(call.weights, names, "labels"))


def _without_nans(call: Call) -> Call:
    operation, x = call.operation, call.x
    if operation.compares_x_with_y and not operation.counts_nan:
        return call
    if _has_missing_nans(x):
        operation = operation.nan_form(True)
        x = x if operation.skips_nan else without_nan(x, "x")
    # Labels are integers, and a histogram counts no NaN.
    y = call.y if operation.makes_groups else without_nan(call.y, "y")
    weights = without_nan(call.weights, "weights")
    return call._replace(operation=operation, x=x, y=y, weights=weights)


def _result_if_no_nan(call: Call) -> object:
    """Try a plain sum first, which on a CPU is three times as fast. Any NaN would show in it."""
    operation, array = call.operation, unwrapped(call.x)
    is_alone = call.y is None and call.where is True and call.out is None
    is_sum = operation.statistics in [("sum",), ("mean",)] and not operation.keeps_shape
    if not (is_alone and is_sum and not operation.skips_nan and _has_missing_nans(call.x)):
        return None
    if is_lazy(array) or is_on_gpu(array) or is_explaining():
        return None
    found = call.run()
    return None if np.isnan(found).any() else found


def reduce_annotated(call: Call) -> object:
    second = call.weights if call.operation.makes_groups else call.y
    units = units_of_results(call.operation, unit_of(call.x, "x"), unit_of(second, "y"))
    if (of_out := unit_of(call.out, "out")) is not None:
        is_count = units[0] is None and unit_of(call.x, "x") is not None
        require_same("the result", "dimensionless" if is_count else units[0], "out", of_out)
    numbers = {"initial": call.initial, "fill": call.fill}
    for name, number in numbers.items():
        if (unit := unit_of(number, name)) is not None:
            require_same("the result", units[0], name, unit)
            numbers[name] = as_numpy(number, name)
    call = call._replace(initial=numbers["initial"], fill=numbers["fill"], as_plain=True)
    call = _with_weights_by_name(call)
    if (found := _result_if_no_nan(call)) is None:
        found = _without_nans(call).run()
    if call.out is not None:
        return found
    if isinstance(found, tuple):
        return tuple(map(quantity, found, units))
    return quantity(found, units[0])
