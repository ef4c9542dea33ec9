"""`logsumexp` and `group_logsumexp`: a maximum, an exact sum of terms, and a formula of the two."""

import math
from collections.abc import Callable, Hashable
from functools import cache, partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from gpureduce import _core
from gpureduce._api import counts, gathers
from gpureduce._api.extremes import max
from gpureduce._api.groupby import group_count, group_max, group_sum, labels_and_size
from gpureduce._api.groups import Groups, Mode, raises_in
from gpureduce._api.sums import sum
from gpureduce._arrays.adapter import adapter_for, cached_by_type, framework_of, is_lazy, unit_of
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.units import quantity, require_same
from gpureduce._base.arguments import Axis
from gpureduce._base.call import Call
from gpureduce._base.dtypes import FLOAT16, FLOAT32, FLOAT64, is_float, type_code
from gpureduce._base.explaining import note
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._base.public import reduction
from gpureduce._base.result_types import gives_array, gives_float
from gpureduce._core import TYPE_NAMES, reduce
from gpureduce._map.expression import Expression, expression_over
from gpureduce._map.lowering import GAP_SCALE, logsumexp_rest, logsumexp_term
from gpureduce._map.mapping import map, map_fixed, program_of
from gpureduce._map.operands import describe, is_plain
from gpureduce._map.placeholder import Placeholder
from gpureduce._map.promotion import number_bits, value_of
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import detached, is_autocast, only_where

_MAX, _SUM = OPERATIONS["max"], OPERATIONS["sum"]


def _term(working: int, x: Placeholder, greatest: Placeholder) -> Placeholder:
    x, greatest = x.astype(TYPE_NAMES[working]), greatest.astype(TYPE_NAMES[working])
    return Placeholder(x._trace, logsumexp_term(x._trace, x._term, greatest._term))


def _result(code: int, greatest: Placeholder, total: Placeholder) -> object:
    # The greatest term is left out of the sum, so that a tiny rest is not rounded away.
    wide = greatest.astype(np.float64)
    scale: Any = np.where(np.isfinite(wide), 1 / GAP_SCALE, 0)
    rest = Placeholder(wide._trace, logsumexp_rest(wide._trace, total._term, scale._term))
    return (wide + np.log1p(rest)).astype(TYPE_NAMES[code])


class _Formulas(NamedTuple):
    """The types of a call, and the formulas on either side of its sum."""

    working: int  # of the terms
    code: int  # of the results
    unit: object = None

    def terms(self, x: object, greatest: object) -> Expression:
        return map_fixed(_term, self.working, x, greatest)

    def results(self, greatest: object, total: object) -> Expression:
        return map_fixed(_result, self.code, greatest, total)


@cache
def _formulas_for(name: str, of_input: int, asked: int | None, of_out: int | None) -> _Formulas:
    natural = of_input if of_input >= FLOAT16 else FLOAT64
    asked = natural if asked is None else asked
    code = asked if of_out is None else of_out
    for argument, found in [(name, natural), ("dtype", asked), ("out", code)]:
        if not is_float(found):
            raise TypeError(f"logsumexp needs real floats, and {argument} is {TYPE_NAMES[found]}")
    is_narrow = FLOAT16 <= of_input < FLOAT64 and code < FLOAT64
    return _Formulas(FLOAT32 if is_narrow else FLOAT64, code)


def _prepared(a: object, name: str, dtype: object, out: object) -> tuple[Any, _Formulas]:
    """Return the elements as floats with no unit, and the formulas for them."""
    unit = None
    if not is_plain(type(a)):
        a = without_nan(rereadable(a, name), name)
        if unit_of(a, name) is not None:
            unit, a = map(lambda x: np.log(np.exp(x)), a)._unit, without_unit(a, name)
    of_input = describe(a, name)[1]
    dtype = "float32" if dtype is None and is_autocast(a, of_input) else dtype
    asked = None if dtype is None else type_code(dtype, "dtype")
    formulas = _formulas_for(
        name, of_input, asked, None if out is None else describe(out, "out")[1]
    )
    if of_input < FLOAT16:
        a = map(lambda x: x.astype(TYPE_NAMES[formulas.working]), a)
    return a, formulas if unit is None or out is not None else formulas._replace(unit=unit)


@cached_by_type
def _has_views(kind: type) -> bool:
    """Whether `reshape` is a quick way to drop axes. Numba's loses the array's stream."""
    return kind is np.ndarray or (adapter_for(kind).stream_ordered and hasattr(kind, "reshape"))


def _composed(name: Hashable, call: Call, work: Callable[[], Any]) -> Any:
    """Let a framework replay all the steps at once."""
    from gpureduce._autodiff import entry

    return entry.compose_traced(name, call, work)


def _for_second_pass(a: object, top: object) -> Any:
    """Return the elements, or None if `explain` has described the first pass."""
    if top is None:
        note("next: the pass above finds the maximum, and a second pass sums the exponentials")
        return None
    if not is_lazy(top):
        return a
    from gpureduce._chunked.dask.operands import read_after

    return read_after(a, top)


@reduction
@gives_float
def logsumexp(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return ``log(sum(exp(a)))`` with no overflow; -inf where there is no element.

    It has the same bits on every device, but **is not rounded once**. Its error is at most 4 units
    in the last place of the result, or of the greatest element if that is larger. See `sum` for
    the arguments.

    >>> gr.logsumexp([1000, 1000])
    np.float64(1000.6931471805599)
    """
    arguments = where, axis, dtype, out, keepdims, device, stream
    if framework_of(a):
        call = Call(_SUM, a, None, *arguments)
        return _composed("logsumexp", call, lambda: _logsumexp(a, *arguments))
    if where is True and dtype is out is None and _has_views(type(a)):
        return _usual_logsumexp(a, axis, keepdims, device, stream)
    return _logsumexp(a, *arguments)


def _usual_logsumexp(a: Any, axis: Axis, keepdims: bool, device: str | None, stream: object) -> Any:
    """Take the steps of `_logsumexp` without its questions, for which a small call has no time."""
    code = _core.describe(a, "a")[1]
    if not is_float(code) or is_autocast(a, code) or _core.explanations() is not None:
        return _logsumexp(a, True, axis, None, None, keepdims, device, stream)
    working = _formulas_for("a", code, None, None).working
    top = reduce(_MAX, a, None, True, axis, None, None, True, device, stream, initial=-math.inf)
    terms = expression_over(program_of(_term, working, code, code), (a, top), a.shape)
    rest = reduce(
        _SUM, terms, None, True, axis, None, None, keepdims, device, stream, initial=-GAP_SCALE
    )
    arrays = top.reshape(rest.shape), np.asarray(rest) if isinstance(rest, np.generic) else rest
    results = expression_over(program_of(_result, code, code, working), arrays, rest.shape)
    return _core.evaluate(results, None, None, stream, False)


def _logsumexp(a: object, *arguments: Any) -> Any:
    where, axis, dtype, out, keepdims, device, stream = arguments
    (a, formulas), where = _prepared(a, "a", dtype, out), rereadable(where, "where")
    place: dict[str, Any] = {"where": where, "device": device, "stream": stream}
    # Any shift gives the same result, so the gradient need not pass through the maximum.
    top = max(detached(a), axis, keepdims=True, initial=-math.inf, **place)
    if (a := _for_second_pass(a, top)) is None:
        return None
    rest = sum(formulas.terms(a, top), axis, keepdims=keepdims, initial=-GAP_SCALE, **place)
    if not keepdims:
        is_viewed = _has_views(type(top)) and type(top) is type(rest)
        top = top.reshape(rest.shape) if is_viewed else max(top, axis, stream=stream)
    return quantity(formulas.results(top, rest).evaluate(out, stream=stream), formulas.unit)


class _Members(NamedTuple):
    """The elements of groups, in a form that gives each of them one label."""

    values: object
    where: object
    labels: object
    groups: object  # what is to sum them
    overlaps: object = None  # whether offsets decrease, so that an element may be in two groups


def _members(values: Any, groups: Any, axis: int, where: object, stream: object) -> _Members:
    if not isinstance(groups, Groups):
        return _Members(values, where, groups, groups)
    if groups._grouping.offsets is None:
        return _Members(values, where, groups._labels, groups)
    offsets, indices = groups._members()
    if groups._shape is not None:
        flat = gathers.labels_of_positions(offsets, indices, stream)
        return _Members(values, where, gathers.reshaped(flat, groups._shape), groups)
    entries = gathers.lengths_of(values, "values")[axis]
    if indices is not None:  # a position may be in several groups, each with its own maximum
        both = map(lambda x: x, values), only_where(where, lambda x: True, detached(values))
        values, where = (gathers.take_terms(terms, indices, axis, stream) for terms in both)
        entries = gathers.lengths_of(indices, "indices")[0]
        groups = Groups.from_offsets(offsets, mode="drop")
    starts = gathers.starts_of(offsets, entries, stream)
    labels = gathers.labels_of_entries(starts, entries, stream)
    overlaps = counts.any(map(np.less, starts[1:], starts[:-1]), stream=stream)
    return _Members(values, where, labels, groups, overlaps)


@reduction
@gives_array
def group_logsumexp(
    values: object,
    labels: object,
    size: SupportsIndex | None = None,
    *,
    axis: SupportsIndex = 0,
    fill: float | None = None,
    skipna: bool = False,
    mode: Mode = "raise",
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `logsumexp` of each group, with its bits; -inf if empty. See `group_sum`.

    >>> gr.group_logsumexp([1000, 5, 1000], [0, 2, 0])
    array([1000.69314718,          -inf,    5.        ])
    """
    (values, formulas), where = _prepared(values, "values", dtype, out), rereadable(where, "where")
    if (unit := unit_of(fill, "fill")) is not None:
        require_same("the result", formulas.unit, "fill", unit)
        fill = as_numpy(fill, "fill")
    filling = None if fill is None else number_bits(fill, "fill", formulas.code)
    if not isinstance(labels, Groups):
        labels, size = labels_and_size(labels, size, device, stream)
        if size is None:
            return None
    arguments = values, labels, size, axis, skipna, mode, where, out, device, stream
    work = partial(_group_logsumexp, formulas, filling, *arguments)
    if isinstance(labels, Groups) or type(size) is not int or not framework_of(values):
        return work()
    groups = Grouping(size, raises_in(mode))
    call = Call(_SUM, values, labels, where, axis, None, out, False, device, stream, groups=groups)
    return _composed(("group_logsumexp", formulas, filling, bool(skipna)), call, work)


def _group_logsumexp(formulas: _Formulas, filling: int | None, *arguments: Any) -> Any:
    values, labels, size, axis, skipna, mode, where, out, device, stream = arguments
    if skipna:
        where = only_where(where, lambda x: x == x, detached(values))
    shared: dict[str, Any] = {"axis": axis, "where": where, "device": device, "stream": stream}
    top = group_max(detached(values), labels, size, fill=-math.inf, mode=mode, **shared)
    if (again := _for_second_pass(values, top)) is None:
        return None
    first = range(len(describe(values, "values")[0]))[axis]
    members = _members(again, labels, first, where, stream)
    tops = gathers.take(top, members.labels, first, stream, like=members.values)
    terms = formulas.terms(members.values, tops)
    summing: dict[str, Any] = {**shared, "where": members.where}
    rest = group_sum(terms, members.groups, size, initial=-GAP_SCALE, mode="drop", **summing)
    found = formulas.results(top, rest)
    if filling is not None:
        count = group_count(detached(values), labels, size, mode="drop", dtype=np.float32, **shared)
        number = float(value_of(filling, formulas.code))
        found = map(lambda own, n: np.where(n > 0, own, number), found, count)
    if members.overlaps is not None:
        found = map(lambda own, wrong: np.where(wrong, math.nan, own), found, members.overlaps)
    return quantity(found.evaluate(out, stream=stream), formulas.unit)
