"""`map`, which calls a function on placeholders and keeps what it did."""

from collections.abc import Callable, Hashable
from numbers import Number
from typing import Any, cast

import numpy as np
from numpy import ndarray

from gpureduce._arrays.adapter import cached_by_type, unit_of
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._base.public import with_dynamo_stub
from gpureduce._map import refusals
from gpureduce._map.expression import OPERAND, Expression, expression_of
from gpureduce._map.lowering import as_term
from gpureduce._map.operands import broadcast, common_indexes, is_plain
from gpureduce._map.placeholder import Placeholder, as_operand
from gpureduce._map.trace import Trace
from gpureduce._map.units import unit_of_terms


@cached_by_type
def _is_array(kind: type) -> bool:
    """Whether `map` takes a type as an array. This is cached, since `Number` is slow to ask."""
    return not issubclass(kind, Number | np.generic | Expression | Placeholder)


def _argument(trace: Trace, given: object) -> object:
    if isinstance(given, int | float | Number) and not isinstance(given, np.generic):
        return given
    return Placeholder(trace, as_term(trace, as_operand(trace, given, OPERAND)))


def _expression(trace: Trace, result: object) -> Expression:
    if trace.was_refused:
        raise TypeError(refusals.ARRAY)
    if type(result) is Placeholder and result._trace is trace:
        term = result._term
    elif result is None or isinstance(result, tuple | list):
        raise TypeError(
            f"function must return one value, not {'None' if result is None else 'several'}; "
            "make a map for each"
        )
    else:
        term = as_term(trace, as_operand(trace, result, "the function's result"))
    if not trace.arrays:  # the extension takes the shape from the arrays
        trace.source(np.zeros((), bool), OPERAND)
    made = object.__new__(Expression)
    made._program, made._operations = trace.program_of(term)
    made._arrays, made._shape, made._code = tuple(trace.arrays), broadcast(trace.shapes), term[1]
    made._indexes, made._unit = (), None
    if not trace.is_plain:
        made._indexes = common_indexes(made._arrays, made.ndim)
        made._unit = unit_of_terms(made._program, [unit_of(a, OPERAND) for a in made._arrays])
    return made


@with_dynamo_stub
def map(function: Callable[..., Any], *arrays: object) -> Expression:
    """Return the terms ``function(*arrays)``, to be computed as they are reduced.

    Each term is what NumPy 2 computes, and none is stored. The arrays are read at each reduction.

    Args:
        function: It is called once, now, on placeholders for the arrays. It may use operators,
            ``.astype``, and NumPy's `where`, `clip`, `sqrt`, `exp` and the like, but not ``if``.
        arrays: Arrays of any library, or other expressions, which broadcast. Python numbers reach
            the function as they are.

    >>> gr.sum(gr.map(lambda x, y: (x - y) ** 2, [1, 5], [2, 2]))
    np.int64(10)
    """
    if not callable(function):
        raise TypeError(f"function must be callable, not {type(function).__name__}")
    if not arrays:
        raise TypeError("map needs at least one array after the function")
    trace = Trace()
    arguments: list[object] = []
    for given in arrays:
        kind: type = type(given)
        if kind is ndarray or _is_array(kind):
            arguments.append(Placeholder(trace, trace.source(given, OPERAND)))
        elif type(given) is Placeholder:
            # A map that is called inside another map's function joins the outer trace.
            trace = given._trace
            return cast(Expression, function(*[_argument(trace, array) for array in arrays]))
        else:
            arguments.append(_argument(trace, given))
    return _expression(trace, function(*arguments))


# The keys are names of our own functions, and types, so there are only so many.
_programs: dict[Hashable, tuple[bytes, int, int]] = {}


def map_fixed(key: Hashable, function: Callable[..., Any], x: Any, y: Any) -> Expression:
    """As `map`, for one of our own functions, which is traced once for each key and pair of types.

    The function closes over no array, and the key tells all else on which its formula depends.
    """
    arrays = [np.asarray(a) if isinstance(a, np.generic) else a for a in (x, y)]
    if x is y or not (is_plain(type(arrays[0])) and is_plain(type(arrays[1]))):
        return map(function, x, y)
    # Without ml_dtypes, a DeviceArray of bfloat16 has no `dtype`.
    key = key, *[a._code if isinstance(a, DeviceArray) else a.dtype for a in arrays]
    if (known := _programs.get(key)) is None:
        made = map(function, *arrays)
        known = _programs[key] = made._program, made._operations, made._code
    return expression_of(known[0], known[1], arrays, known[2])
