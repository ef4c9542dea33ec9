"""`map`, which calls a function on placeholders and keeps what it did."""

from collections.abc import Callable
from functools import cache, partial
from numbers import Number
from typing import Any, cast

import numpy as np
from numpy import ndarray

from gpureduce._arrays.adapter import cached_by_type, unit_of
from gpureduce._base.public import with_dynamo_stub
from gpureduce._map import refusals
from gpureduce._map.expression import OPERAND, Expression, Program, expression_over
from gpureduce._map.lowering import as_term
from gpureduce._map.operands import broadcast, common_indexes, describe, is_plain
from gpureduce._map.placeholder import Placeholder, as_operand
from gpureduce._map.program import SOURCE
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


@cache
def program_of(function: Callable[..., Any], code: int, *of_arrays: int) -> Program:
    """Trace one of our own functions, which takes a type's code and then arrays of some types."""
    trace = Trace()
    sources = [
        Placeholder(trace, trace.leaf(SOURCE, own, at, 0)) for at, own in enumerate(of_arrays)
    ]
    term = function(code, *sources)._term
    return *trace.program_of(term), term[1]


def map_fixed(function: Callable[..., Any], code: int, *given: object) -> Expression:
    """As `map`, for a function that `program_of` takes."""
    arrays = tuple([np.asarray(a) if isinstance(a, np.generic) else a for a in given])
    if not all(is_plain(type(a)) for a in arrays):
        return map(partial(function, code), *given)
    shapes, codes = zip(*[describe(a, OPERAND) for a in arrays], strict=True)
    return expression_over(program_of(function, code, *codes), arrays, broadcast(shapes))
