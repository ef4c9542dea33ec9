"""Rewrites the calls that ask of a complex number as a whole whether it is zero, or NaN."""

from typing import Any

from gpureduce._arrays.adapter import framework_of, is_lazy, unwrapped
from gpureduce._arrays.adapters.part import Part
from gpureduce._arrays.masks import as_numpy
from gpureduce._map.mapping import map
from gpureduce._rewrites.call import Call, only_where

_AGAINST_ZERO = ("count_nonzero", "any", "all")


def needs_rewriting(call: Call) -> bool:
    return call.skips_nan or call.name in _AGAINST_ZERO


def _parts(call: Call) -> tuple[object, object]:
    if framework_of(call.x):
        return call.x.real, call.x.imag
    if not call.is_lazy:
        return Part(call.x, False), Part(call.x, True)
    array = unwrapped(call.x) if is_lazy(unwrapped(call.x)) else as_numpy(call.x, "a")
    return array.real, array.imag


def reduce_complex(call: Call) -> Any:
    if call.name in _AGAINST_ZERO:
        return call.run(call.name, x=map(lambda re, im: (re != 0) | (im != 0), *_parts(call)))
    kept = only_where(call.where, lambda re, im: (re == re) & (im == im), *_parts(call))
    return call.run(call.name, where=kept)
