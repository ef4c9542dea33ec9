"""NumPy's operations as nodes, whose operands have been cast to one type."""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from gpureduce._base.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT8,
    INT64,
    RANGES,
    SIGNED,
    UINT64,
)
from gpureduce._core import OPERATORS, TYPE_NAMES
from gpureduce._map.promotion import OperandType, common_type
from gpureduce._map.trace import Operand, Term, Trace

Unary: TypeAlias = Callable[[Trace, Term], Term]
Binary: TypeAlias = Callable[[Trace, Operand, Operand], Term]

_BOOL_ADVICE = {"subtract": "^", "negative": "~"}
_OF_INTEGERS = {"bitwise_and", "bitwise_or", "bitwise_xor", "left_shift", "right_shift"}


def _type_of(operand: Operand) -> OperandType:
    return operand[1] if isinstance(operand, tuple) else type(operand)


def _refuse_bools(name: str) -> TypeError:
    other = f"{_BOOL_ADVICE[name]}, or " if name in _BOOL_ADVICE else ""
    return TypeError(f"np.{name} does not take bools; write {other}.astype(int) first")


def _require_integers(name: str, code: int) -> None:
    if code >= FLOAT16:
        raise TypeError(
            f"np.{name} takes bools and integers, and its operands' common type is "
            f"{TYPE_NAMES[code]}; put each comparison in brackets, or write .astype(int) first"
        )


def _type_of_binary(name: str, least: int, a: OperandType, b: OperandType) -> int:
    code = common_type(least, a, b)
    if name == "subtract" and code == BOOL:
        raise _refuse_bools(name)
    if name in _OF_INTEGERS:
        _require_integers(name, code)
    return FLOAT64 if name == "divide" and code < FLOAT16 else code


def _binary(name: str, least: int = BOOL) -> Binary:
    """``least`` is the first type for which NumPy has a loop."""
    number = OPERATORS[name]
    codes: dict[tuple[OperandType, OperandType], int] = {}

    def lower(trace: Trace, a: Any, b: Any) -> Term:
        # Most formulas spend their time here, so this calls as little as it can.
        of_a = a[1] if type(a) is tuple else type(a)
        of_b = b[1] if type(b) is tuple else type(b)
        code = codes.get((of_a, of_b))
        if code is None:
            code = codes[of_a, of_b] = _type_of_binary(name, least, of_a, of_b)
        return trace.node(
            number,
            code,
            a if of_a == code else trace.as_type(a, code),
            b if of_b == code else trace.as_type(b, code),
        )

    return lower


def _unary(name: str, least: int = BOOL, takes_bools: bool = True) -> Unary:
    number = OPERATORS[name]

    def lower(trace: Trace, a: Term) -> Term:
        if a[1] == BOOL and not takes_bools:
            raise _refuse_bools(name)
        code = common_type(least, a[1])
        return trace.node(number, code, trace.as_type(a, code))

    return lower


def _rounding(name: str) -> Unary:
    number = OPERATORS[name]
    return lambda trace, a: a if a[1] < FLOAT16 else trace.node(number, a[1], a)


def _comparison(name: str, holds: Callable[[Any, Any], bool]) -> Binary:
    number = OPERATORS[name]

    def lower(trace: Trace, a: Operand, b: Operand) -> Term:
        of_a, of_b = _type_of(a), _type_of(b)
        code = common_type(BOOL, of_a, of_b)
        if code < FLOAT16:
            # A number outside the type's range compares alike with every element.
            if isinstance(a, int) and a not in RANGES[code]:
                return trace.truth(holds(a, 0))
            if isinstance(b, int) and b not in RANGES[code]:
                return trace.truth(holds(0, b))
        elif of_a in RANGES and of_b in RANGES:
            # No type holds both, so a negative one decides, and otherwise both fit uint64.
            signed, answer = (a, holds(-1, 0)) if of_a in SIGNED else (b, holds(0, -1))
            unsigned = trace.node(number, BOOL, trace.as_type(a, UINT64), trace.as_type(b, UINT64))
            if answer:
                return BINARY["bitwise_or"](trace, BINARY["less"](trace, signed, 0), unsigned)
            return BINARY["bitwise_and"](trace, BINARY["greater_equal"](trace, signed, 0), unsigned)
        return trace.node(number, BOOL, trace.as_type(a, code), trace.as_type(b, code))

    return lower


def _logical(name: str) -> Binary:
    number = OPERATORS[name]
    return lambda trace, a, b: trace.node(number, BOOL, trace.truth(a), trace.truth(b))


def _power(trace: Trace, base: Operand, exponent: Operand) -> Term:
    code = common_type(INT8, _type_of(base), _type_of(exponent))
    base = trace.as_type(base, code)
    known = trace.scalars.get(exponent) if isinstance(exponent, tuple) else exponent
    if known == 1:
        return base
    if known == 2:
        return trace.node(OPERATORS["square"], code, base)
    if known == 0.5:
        return trace.node(OPERATORS["sqrt"], code, base)
    if known == -1 and code >= FLOAT16:
        return _reciprocal(trace, base)
    exponent = trace.as_type(exponent, code)
    if known is not None and known < 0 and code < FLOAT16:
        raise ValueError(
            "Integers to negative integer powers are not allowed; make the exponent a float"
        )
    return trace.node(OPERATORS["power"], code, base, exponent)


def power_operator(trace: Trace, base: Operand, exponent: Operand) -> Term:
    """``** 2`` is NumPy's square, whose type for bools is not that of its power."""
    if type(exponent) is int and exponent == 2 and isinstance(base, tuple):
        code = base[1] if base[1] != BOOL else INT8
        return trace.node(OPERATORS["square"], code, trace.as_type(base, code))
    return _power(trace, base, exponent)


_copysign_of_like_types = _binary("copysign", FLOAT16)


def _copysign(trace: Trace, a: Operand, b: Operand) -> Term:
    """A NaN may lose its sign when it is widened, so the sign is first moved to a 1."""
    if isinstance(b, tuple) and FLOAT16 <= b[1] != common_type(FLOAT16, _type_of(a), b[1]):
        b = _copysign_of_like_types(trace, 1, b)
    return _copysign_of_like_types(trace, a, b)


def _reciprocal(trace: Trace, a: Term) -> Term:
    """The reciprocal of an integer is a float64 quotient, cast back."""
    return trace.as_type(BINARY["divide"](trace, 1, a), common_type(INT8, a[1]))


def _positive(_trace: Trace, a: Term) -> Term:
    if a[1] == BOOL:
        raise _refuse_bools("positive")
    return a


def _invert(trace: Trace, a: Term) -> Term:
    _require_integers("invert", a[1])
    return trace.node(OPERATORS["invert"], a[1], a)


def _isnan(trace: Trace, a: Term) -> Term:
    return BINARY["not_equal"](trace, a, a)


def _beside_infinity(comparison: str, of_integers: bool) -> Unary:
    def lower(trace: Trace, a: Term) -> Term:
        if a[1] < FLOAT16:
            return trace.truth(of_integers)
        return BINARY[comparison](trace, UNARY["absolute"](trace, a), math.inf)

    return lower


def where(trace: Trace, condition: Operand, a: Operand, b: Operand) -> Term:
    code = common_type(BOOL, _type_of(a), _type_of(b))
    terms = trace.truth(condition), trace.as_type(a, code), trace.as_type(b, code)
    return trace.node(OPERATORS["where"], code, *terms)


def as_term(trace: Trace, operand: Operand) -> Term:
    """Give a Python number the type that it has as an array."""
    if isinstance(operand, tuple):
        return operand
    if isinstance(operand, float):
        return trace.as_type(operand, FLOAT64)
    return trace.as_type(operand, INT64 if operand < RANGES[INT64].stop else UINT64)


def clip(trace: Trace, a: Operand, low: Operand | None, high: Operand | None) -> Term:
    a = as_term(trace, a)
    if BOOL < a[1] < FLOAT16:  # NumPy drops a Python integer that limits nothing
        low = None if isinstance(low, int) and low <= RANGES[a[1]][0] else low
        high = None if isinstance(high, int) and high >= RANGES[a[1]][-1] else high
    if low is not None and high is not None:
        code = common_type(BOOL, a[1], _type_of(low), _type_of(high))
        a = trace.as_type(a, FLOAT32 if code == BFLOAT16 else code)  # ml_dtypes has no clip
    a = a if low is None else BINARY["maximum"](trace, a, low)
    return a if high is None else BINARY["minimum"](trace, a, high)


# A user's formula cannot name the next five operators. exp_of_gap is the exponential of a
# difference, times GR_GAP_SCALE (csrc/expr/exponentials.h).
exp_of_gap, GAP_SCALE = _binary("exp_of_gap", FLOAT32), 2.0**40
# In the chain rule's product and quotient a zero wins, even against an infinity or a NaN.
chain_multiply, chain_divide = _binary("chain_multiply", FLOAT32), _binary("chain_divide", FLOAT32)
# logsumexp_term is exp_of_gap, and logsumexp_rest is the chain_multiply that takes its scale out of
# a sum. Both derivatives leave the scale out, since a small gradient would underflow between them.
logsumexp_term = _binary("logsumexp_term", FLOAT32)
logsumexp_rest = _binary("logsumexp_rest", FLOAT32)

# The keys are the names of NumPy's ufuncs.
UNARY: dict[str, Unary] = {
    **{name: _unary(name, FLOAT16) for name in ("sqrt", "rint", "sin", "cos", "tanh")},
    **{name: _unary(name, FLOAT16) for name in ("exp", "expm1", "log", "log1p")},
    **{name: _unary(name, takes_bools=False) for name in ("negative", "sign")},
    **{name: _rounding(name) for name in ("floor", "ceil", "trunc")},
    "absolute": _unary("absolute"),
    "square": _unary("square", INT8),
    "reciprocal": _reciprocal,
    "positive": _positive,
    "invert": _invert,
    "logical_not": lambda trace, a: _invert(trace, trace.truth(a)),
    "isnan": _isnan,
    "isinf": _beside_infinity("equal", of_integers=False),
    "isfinite": _beside_infinity("less", of_integers=True),
}
BINARY: dict[str, Binary] = {
    **{name: _binary(name) for name in ("add", "subtract", "multiply", "divide")},
    **{name: _binary(name) for name in ("minimum", "maximum")},
    **{name: _binary(name) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")},
    **{name: _binary(name, INT8) for name in ("floor_divide", "remainder")},
    **{name: _binary(name, INT8) for name in ("left_shift", "right_shift")},
    **{f"logical_{name}": _logical(f"bitwise_{name}") for name in ("and", "or", "xor")},
    "copysign": _copysign,
    "power": _power,
    "less": _comparison("less", operator.lt),
    "less_equal": _comparison("less_equal", operator.le),
    "greater": _comparison("greater", operator.gt),
    "greater_equal": _comparison("greater_equal", operator.ge),
    "equal": _comparison("equal", operator.eq),
    "not_equal": _comparison("not_equal", operator.ne),
}
