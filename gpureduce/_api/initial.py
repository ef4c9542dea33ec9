"""Brings the ``initial`` of `group_sum` into the one form that every route takes.

That is a built-in real number, or an array with no mask, unit or index, whose type the result's
type holds exactly. The result's type is the one that `np.add` gives for the sums and ``initial``.
"""

from functools import cache, partial
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import (
    Annotated,
    AxisIndex,
    framework_of,
    indexes_of,
    is_lazy,
    unit_of,
)
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.indexes import check_indexes, disagree
from gpureduce._arrays.lists import LISTS
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.units import quantity, require_same, units_of_results
from gpureduce._base.call import Call, run_operation
from gpureduce._base.dtypes import (
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    is_complex,
    part_of,
    type_code,
)
from gpureduce._base.explaining import explaining_into
from gpureduce._base.operations import Grouping, Operation
from gpureduce._chunked.widening import holds
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import Expression
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe, is_plain
from gpureduce._map.promotion import OperandType, common_type
from gpureduce._rewrites.annotated import without_nan
from gpureduce._rewrites.operands import is_autocast, lazy_or_numpy
from gpureduce._rewrites.result_spec import check

_NUMBERS = (int, float, complex)


def is_ready(initial: Any, values: Any, weights: Any, dtype: object, out: object) -> bool:
    """Whether the commonest calls can skip all that follows: those with arrays of one type."""
    kind: Any = type(initial)
    if not (kind is np.ndarray or (hasattr(kind, "dtype") and is_plain(kind))):
        return False
    if initial is out:
        return True
    arrays = (values,) if weights is None else (values, weights)
    is_alike = all(type(array) is kind and array.dtype == initial.dtype for array in arrays)
    return is_alike and dtype is None and out is None


def _check_indexes(call: Call, categories: Any) -> None:
    """Along the groups, an index must be their numbers or their categories."""
    indexes, ndim = indexes_of(call.initial), getattr(call.x, "ndim", None)
    ndim = len(describe(call.x, "values")[0]) if ndim is None else ndim
    if type(call.axis) is not int and not isinstance(call.axis, np.integer):
        return  # the call says what is wrong with the axis
    own = [*[AxisIndex(None, None)] * ndim, *indexes_of(call.x)][-ndim:]
    first = call.axis % max(ndim, 1)
    after = own[first + len(describe(call.y, "labels")[0]) :]
    of_result = Annotated(None, [*own[:first], AxisIndex(None, None), *after], None)
    most = max(len(of_result.indexes), len(indexes))
    check_indexes(most, ("values", of_result, None), ("initial", call.initial, None))
    if len(indexes) <= len(after) or (found := indexes[-1 - len(after)].values) is None:
        return
    known = [range(len(found))] if categories is None else [range(len(found)), categories]
    if all(disagree(AxisIndex(None, found), AxisIndex(None, tuple(own))) for own in known):
        raise ValueError(
            "the labels of initial are not the groups in their order; reindex, or pass its values"
        )


def _unmasked(array: Any) -> Any:
    return array.filled(0) if isinstance(array, np.ma.MaskedArray) else array


def _plain_chunk(unit: object, chunk: object) -> Any:
    known = "no unit" if unit is None else unit
    require_same("a chunk", unit_of(chunk, "initial"), "initial", known)
    return _unmasked(as_numpy(chunk, "initial"))


def _as_plain(call: Call) -> Any:
    """Return ``initial`` as a bare array. A missing element adds nothing, so it becomes zero."""
    given, unit = without_nan(call.initial, "initial"), unit_of(call.initial, "initial")
    if isinstance(given, Expression):
        given = given._magnitudes(None, call.stream)
    if isinstance(given, Annotated) and given.missing is not None:
        return np.where(given.missing, 0, given.array)
    if is_lazy(array := lazy_or_numpy(given, "initial")):
        return array.map_blocks(partial(_plain_chunk, unit), meta=_plain_chunk(unit, array._meta))
    return _unmasked(array)


@cache
def _natural_code(operation: Operation, *codes: int) -> int:
    """Return the type of the sums of values, and of any weights, of these types."""

    def sample(code: int) -> object:
        if is_complex(code):
            return np.zeros(1, TYPE_NAMES[code])
        return map(lambda x: x.astype(TYPE_NAMES[code]), np.zeros(1))

    x, *weights = (sample(code) for code in codes)
    call = Call(operation, x, np.zeros(1, int), axis=0, groups=Grouping(1, False))
    return check(call._replace(weights=weights[0] if weights else None)).code


def _promoted(natural: int, other: OperandType) -> int:
    has_parts = other is complex or (isinstance(other, int) and is_complex(other))
    part = float if other is complex else part_of(other) if isinstance(other, int) else other
    real = common_type(BOOL, part_of(natural), part)
    if not (has_parts or is_complex(natural)):
        return real
    return COMPLEX128 if real == FLOAT64 else COMPLEX64


def _exactly(code: int, stream: object, array: Any) -> Any:
    """Cast an array whose type does not show that this is exact, and check each element."""
    if is_lazy(array):
        return array.map_blocks(partial(_exactly, code, None), dtype=TYPE_NAMES[code])
    if is_complex(describe(array, "initial")[1]):
        real, imaginary = (_exactly(part_of(code), stream, own) for own in (array.real, array.imag))
        both = np.empty(array.shape, TYPE_NAMES[code])
        both.real, both.imag = real, imaginary
        return both
    cast = map(lambda x: x.astype(TYPE_NAMES[code]), array)
    is_number = map(lambda x: x == x, array)
    rounded = run_operation("count_neq", cast, array, where=is_number, stream=stream)
    if (framework := framework_of(rounded)) and not framework.can_wait([rounded]):
        raise TypeError(
            f"a trace cannot check that {TYPE_NAMES[code]} holds initial; cast it first"
        )
    if run_operation("any", rounded, out=np.zeros((), bool)):
        raise ValueError(
            f"initial has a value that the result's type {TYPE_NAMES[code]} would round; "
            "cast it first, or ask for a wider result"
        )
    return cast._magnitudes(None, stream)


def _held_in(code: int, array: Any, is_literal: bool, stream: object) -> Any:
    """Return an array in a type that ``code`` holds, and that is complex if that is."""
    own = describe(array, "initial")[1]
    if not holds(code, own):
        # NumPy promotes 64-bit integers to float64, which does not hold them all.
        may_fit = is_literal or (own < FLOAT16 and part_of(code) == FLOAT64)
        if not may_fit or (is_complex(own) and not is_complex(code)):
            raise TypeError(
                f"initial has type {TYPE_NAMES[own]}, which the result's type {TYPE_NAMES[code]} "
                "does not hold exactly; cast it first, or ask for a wider result"
            )
        array = _exactly(code if is_complex(own) else part_of(code), stream, array)
    if is_complex(code) and not is_complex(own):
        return run_operation("sum", array, axis=(), dtype=TYPE_NAMES[code], stream=stream)
    return array


def _typed(call: Call, codes: list[int]) -> Call:
    given = call.initial
    is_number = type(given) in _NUMBERS
    initial = given if is_number else _as_plain(call)
    if call.out is not None:
        code = describe(call.out, "out")[1]
    elif call.dtype is not None:
        code = type_code(call.dtype, "dtype")
    else:
        natural = _natural_code(call.operation, *codes)
        natural = FLOAT32 if is_autocast(call.x, natural) else natural
        code = _promoted(natural, type(given) if is_number else describe(initial, "initial")[1])
        call = call._replace(dtype=TYPE_NAMES[code], checks=call.checks_once_typed)
    if is_number and is_complex(code):
        initial = np.array(given, TYPE_NAMES[code])
    elif type(given) is complex:
        raise TypeError(f"initial is complex, and the result's type is {TYPE_NAMES[code]}")
    elif not is_number:
        initial = _held_in(code, initial, isinstance(given, (*LISTS, np.generic)), call.stream)
    return call._replace(initial=initial)


def reduce_onto(call: Call, categories: object) -> Any:
    """Run a grouped sum with any ``initial``. ``categories`` are those of the labels, or None."""
    x, weights = rereadable(call.x, "values"), rereadable(call.weights, "weights")
    call = call._replace(x=x, weights=weights, initial=rereadable(call.initial, "initial"))
    if indexes_of(call.initial):
        _check_indexes(call, categories)
    try:
        codes = [describe(own, "values")[1] for own in (x, weights) if own is not None]
    except TypeError:  # the call takes time spans, and says what is wrong with anything else
        return call.run()
    unit = unit_of(call.initial, "initial")
    (of_sums,) = units_of_results(call.operation, unit_of(x, "values"), unit_of(weights, "weights"))
    require_same("the result", of_sums, "initial", unit)
    require_same("initial", unit, "out", unit_of(call.out, "out"))
    with explaining_into(None):
        call = _typed(call, codes)
    found = call.run()
    return quantity(found, unit) if of_sums is None and call.out is None else found
