"""Dates and time spans are reduced as their ticks, which are int64. NaT is the least of those."""

from functools import partial
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import is_lazy, unwrapped
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.operations import run_operation
from gpureduce._map.mapping import map
from gpureduce._rewrites.call import Call, only_where
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import outline_of

_NAT = -(2**63)
_TAKEN = {"sum", "mean", "min", "max", "argmin", "argmax", "quantile linear"}


def _check(call: Call, dtype: np.dtype[Any], action: str) -> None:
    middle = 50 if call.options.get("in_percent") else 0.5
    is_median = action != "quantile linear" or np.array_equal(call.options["fractions"], middle)
    if action not in _TAKEN or not is_median or (action, dtype.kind) == ("sum", "M"):
        raise TypeError(
            f"the input has type {dtype}. Only mean, median, min, max and their positions take "
            "dates and time spans, and sum takes the spans; view it as int64 for the others"
        )
    if action.startswith("arg"):
        return
    for name, given in {"dtype": call.dtype, **call.options}.items():
        if name in ("dtype", "fill", "initial") and given is not None:
            raise TypeError(f"{name} cannot be given with the type {dtype}")
    if call.out is not None and (type(call.out) is not np.ndarray or call.out.dtype != dtype):
        raise TypeError(f"out must be a NumPy array of type {dtype}")


def _nearest_mean(rough: Any, wrapped_sum: Any, count: Any) -> Any:
    """The float mean is so near that what it leaves of the sum fits 64 bits."""
    guess = rough.astype(np.int64)
    rest = wrapped_sum - guess * count
    floor, twice = guess + rest // count, rest % count * 2
    return floor + ((twice > count) | ((twice == count) & (floor & 1 == 1)))


def _nearest_middle(lower: Any, upper: Any) -> Any:
    floor = (lower >> 1) + (upper >> 1) + (lower & upper & 1)
    return floor + ((lower ^ upper) & floor & 1)


def _overflows(rough: Any, wrapped_sum: Any) -> Any:
    """The float sum settles it, unless it was rounded to an end of the range. NaT is no span."""
    turned = (wrapped_sum < 0) != (rough < 0)
    return (abs(rough) > 2.0**63) | turned | (wrapped_sum == _NAT)


def _unless_overflowed(dtype: np.dtype[Any], ticks: Any, overflows: Any) -> Any:
    if run_operation("any", overflows):
        raise OverflowError(f"the sum does not fit {dtype}; cast the spans to a coarser unit first")
    return ticks


def _ticks_of_result(call: Call, action: str, dtype: np.dtype[Any]) -> Any:
    """Ties go to the even tick."""
    group = call.name.removesuffix(action)
    call = call.with_options(checks=False)  # an output with no element becomes NaT below

    def count(where: object) -> Any:
        if group:
            return call.run("group_count", where=where, options={"groups": call.options["groups"]})
        return call.run("count_geq", y=_NAT, where=where, options={})

    elements = count(call.where)
    missing = 0 if call.skips_nan else count(only_where(call.where, lambda t: t == _NAT, call.x))
    if action == "mean":
        found = map(_nearest_mean, call.run(call.name), call.run(f"{group}sum"), elements)
    elif action == "quantile linear":
        ends = (call.run(f"{group}quantile {method}") for method in ("lower", "higher"))
        found = map(_nearest_middle, *ends)
    else:
        found = call.run(call.name)
    if action != "sum":
        found = map(lambda ticks, n: np.where(n == 0, _NAT, ticks), found, elements)
    ticks = map(lambda ticks, n: np.where(n > 0, _NAT, ticks), found, missing).evaluate()
    if action == "sum":
        rough = call.run(call.name, dtype=np.float64)
        wrong = map(lambda r, w, n: _overflows(r, w) & (n == 0), rough, found, missing).evaluate()
        check = partial(_unless_overflowed, dtype)
        ticks = (
            ticks.map_blocks(check, wrong, meta=ticks._meta)
            if call.is_lazy
            else check(ticks, wrong)
        )
    # Labels of another library have made the ticks its own, and only NumPy holds times.
    return ticks if call.is_lazy else on_host(ticks, "the result")[()]


def reduce_times(given: Call) -> Any:
    values = unwrapped(given.x) if is_lazy(unwrapped(given.x)) else as_numpy(given.x, "a")
    dtype, action = values.dtype.newbyteorder("="), given.name.removeprefix("group_")
    _check(given, dtype, action)
    stored = np.dtype(np.int64).newbyteorder(values.dtype.byteorder)
    call = given._replace(x=values.astype(np.int64) if is_lazy(values) else values.view(stored))
    if not action.startswith("arg") and call.out is not None:
        call = call._replace(out=call.out.view(np.int64))
    if not call.is_lazy:
        rest = (call.axis, None, None, call.keepdims, call.device, call.stream)
        found = outline_of(
            call.operation, [call.x, call.y, call.where, None], *rest, **call.options
        )
        found.check_indexes([given.x, call.y, call.where, None])
    if call.skips_nan:
        call = call._replace(where=only_where(call.where, lambda t: t != _NAT, call.x))
    if action.startswith("arg"):
        # Taking one away wraps NaT around to the greatest tick, so that it wins as a NaN does.
        return call.run(call.name, x=map(lambda t: t - (action == "argmax"), call.x))
    if is_explaining():
        note("times: other passes count the elements and the NaTs, beside this one over the ticks")
        return call.run(call.name, out=None)
    ticks = _ticks_of_result(call._replace(out=None), action, dtype)
    if call.out is None:
        return ticks.astype(dtype)
    map(lambda own: own, ticks).evaluate(call.out)
    return given.out
