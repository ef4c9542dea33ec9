"""Dates and time spans are reduced as their ticks, which are int64. NaT is the least int64."""

from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import adapter_for, is_lazy, unwrapped
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.call import Call, run_operation
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.operations import OPERATIONS, operation_for
from gpureduce._map.mapping import map
from gpureduce._map.placeholder import Placeholder
from gpureduce._rewrites.operands import is_lazy_call, lazy_or_numpy, only_where
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import check_on

_NAT = -(2**63)
_TAKEN = {"sum", "mean", "min", "max", "argmin", "argmax", "quantile linear"}


def _check(call: Call, dtype: np.dtype[Any]) -> None:
    operation = call.operation.nan_form(False)
    statistic, middle = operation.statistics[0], 50 if call.in_percent else 0.5
    is_taken = statistic in _TAKEN and operation == operation_for(statistic, operation.makes_groups)
    is_median = call.fractions is None or np.array_equal(call.fractions, middle)
    if not (is_taken and is_median) or (statistic, dtype.kind) == ("sum", "M"):
        raise TypeError(
            f"the input has type {dtype}. Only mean, median, min, max and their positions take "
            "dates and time spans, and sum takes the spans; view it as int64 for the others"
        )
    if operation.gives_positions:
        return
    for name in ("dtype", "fill", "initial"):
        if getattr(call, name) is not None and not (name == "initial" and call.groups):
            raise TypeError(f"{name} cannot be given with the type {dtype}")
    if call.out is not None and (type(call.out) is not np.ndarray or call.out.dtype != dtype):
        raise TypeError(f"out must be a NumPy array of type {dtype}")


def _nearest_mean(rough: Placeholder, wrapped_sum: Placeholder, count: Placeholder) -> object:
    """The float mean is so near that the sum less ``guess * count`` fits 64 bits."""
    guess = rough.astype(np.int64)
    rest = wrapped_sum - guess * count
    floor, twice = guess + rest // count, rest % count * 2
    return floor + ((twice > count) | ((twice == count) & (floor & 1 == 1)))


def _nearest_middle(lower: Placeholder, upper: Placeholder) -> object:
    floor = (lower >> 1) + (upper >> 1) + (lower & upper & 1)
    return floor + ((lower ^ upper) & floor & 1)


def _overflows(rough: Placeholder, wrapped_sum: Placeholder) -> Any:
    """A sum that wrapped around is 2^64 or more from the float sum. NaT counts as an overflow."""
    return (abs(rough - wrapped_sum) > 2.0**63) | (wrapped_sum == _NAT)


def _ticks_in(dtype: np.dtype[Any], nat_is_missing: bool, given: Any) -> Any:
    """Return time spans as ticks of the type of the sums that they join."""
    if is_lazy(given):
        return given.map_blocks(partial(_ticks_in, dtype, nat_is_missing), dtype=np.int64)
    if isinstance(given, timedelta):
        given = (
            given.to_timedelta64() if hasattr(given, "to_timedelta64") else np.timedelta64(given)
        )
    spans = np.ma.filled(as_numpy(given, "initial"), 0)
    if not isinstance(spans, np.ndarray) or spans.dtype.kind != "m":
        raise TypeError(f"initial must be time spans, as the values are {dtype}")
    is_nat, held = np.isnat(spans), spans.astype(dtype)
    if ((held.astype(spans.dtype) != spans) & ~is_nat).any():
        raise ValueError(
            f"initial has a span that {dtype} cannot hold; cast both to one unit first"
        )
    return np.where(is_nat & nat_is_missing, 0, held.view(np.int64))


def _unless_overflowed(dtype: np.dtype[Any], ticks: object, overflows: object) -> Any:
    if run_operation("any", overflows):
        raise OverflowError(f"the sum does not fit {dtype}; cast the spans to a coarser unit first")
    return ticks


def _ticks_of_result(call: Call, skips_nat: bool, dtype: np.dtype[Any]) -> Any:
    """Return the result as int64 ticks. A mean or a median that is a tie goes to the even one."""
    (statistic,), by_label = call.operation.statistics, call.operation.makes_groups
    call = call._replace(checks=False)  # an output with no element becomes NaT below

    def other(statistic: str) -> object:
        return call._replace(operation=operation_for(statistic, by_label)).run()

    def count(where: object) -> object:
        counting = call._replace(
            where=where, fractions=None, in_percent=False, checks=None, initial=None
        )
        if by_label:
            return counting._replace(operation=OPERATIONS["group_count"]).run()
        return counting._replace(operation=OPERATIONS["count_geq"], y=_NAT).run()

    elements = count(call.where)
    missing = 0 if skips_nat else count(only_where(call.where, lambda t: t == _NAT, call.x))
    if call.initial is not None:
        missing = map(lambda n, first: n + (first == _NAT), missing, call.initial)
    if statistic == "mean":
        found = map(_nearest_mean, call.run(), other("sum"), elements)
    elif statistic == "quantile linear":
        found = map(_nearest_middle, other("quantile lower"), other("quantile higher"))
    else:
        found = call.run()
    if statistic != "sum":
        found = map(lambda ticks, n: np.where(n == 0, _NAT, ticks), found, elements)
    ticks = map(lambda ticks, n: np.where(n > 0, _NAT, ticks), found, missing).evaluate()
    if statistic == "sum":
        first = None if call.initial is None else call.initial.astype(np.float64)
        rough = call._replace(dtype=np.float64, initial=first).run()
        wrong = map(lambda r, w, n: _overflows(r, w) & (n == 0), rough, found, missing).evaluate()
        if is_lazy_call(call):
            return ticks.map_blocks(partial(_unless_overflowed, dtype), wrong, meta=ticks._meta)
        _unless_overflowed(dtype, ticks, wrong)
    # The ticks follow the library of the labels, but only NumPy can hold times.
    return ticks if is_lazy_call(call) else on_host(ticks, "the result")[()]


def reduce_times(given: Call) -> object:
    values, operation = lazy_or_numpy(given.x, "a"), given.operation
    dtype = values.dtype.newbyteorder("=")
    _check(given, dtype)
    stored = np.dtype(np.int64).newbyteorder(values.dtype.byteorder)
    ticks = values.astype(np.int64) if is_lazy(values) else values.view(stored)
    call = given._replace(operation=operation.nan_form(False), x=ticks)
    if (initial := given.initial) is not None and given.groups:
        nat_is_missing = adapter_for(type(initial)).nan_is_missing
        call = call._replace(initial=_ticks_in(dtype, nat_is_missing, unwrapped(initial)))
    if not is_lazy_call(call):
        check_on(given._replace(dtype=None, out=None, initial=call.initial), call.operands)
    if operation.skips_nan:
        call = call._replace(where=only_where(call.where, lambda t: t != _NAT, ticks))
    if operation.gives_positions:
        # Taking one away wraps NaT around to the greatest tick, so that it wins as a NaN does.
        greatest_wins = operation.statistics == ("argmax",)
        return call._replace(x=map(lambda t: t - greatest_wins, ticks)).run()
    call = call._replace(out=None)
    if is_explaining():
        note("times: they are reduced as integers, below; other passes count elements and NaTs")
        return call.run()
    found = _ticks_of_result(call, operation.skips_nan, dtype)
    if given.out is None:
        return found.astype(dtype)
    map(lambda t: t, found).evaluate(given.out.view(np.int64))
    return given.out
