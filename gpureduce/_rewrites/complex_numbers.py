"""Rewrites the calls that ask of a complex number as a whole whether it is zero, or NaN."""

from gpureduce._arrays.adapter import framework_of
from gpureduce._arrays.adapters.part import Part
from gpureduce._base.call import Call
from gpureduce._map.mapping import map
from gpureduce._rewrites.operands import is_lazy_call, lazy_or_numpy, only_where


def _parts(call: Call) -> tuple[object, object]:
    if framework_of(call.x):
        return call.x.real, call.x.imag
    if not is_lazy_call(call):
        return Part(call.x, False), Part(call.x, True)
    array = lazy_or_numpy(call.x, "a")
    return array.real, array.imag


def reduce_complex(call: Call) -> object:
    """Take a call on complex numbers whose operation `tests_both_parts`."""
    if not call.operation.skips_nan:
        return call._replace(x=map(lambda re, im: (re != 0) | (im != 0), *_parts(call))).run()
    kept = only_where(call.where, lambda re, im: (re == re) & (im == im), *_parts(call))
    return call._replace(operation=call.operation.nan_form(False), where=kept).run()
