"""What the terms of a `map` must be, seeded random formulas, and checks that use them.

The terms are NumPy's, except where NumPy depends on the platform and gpureduce has made a choice.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from numpy.lib.mixins import NDArrayOperatorsMixin

import bank
import gpureduce as gr
from gpureduce import _core
from oracle import assert_same_bits, is_float
from places import outcome

ELEMENTARY = [np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tanh]
# What NumPy raises for an operation that its types, or its constant, do not allow.
REFUSALS = (TypeError, ValueError, OverflowError)


def _plain(array):
    """The same values in the machine's byte order, with bools that are 0 or 1."""
    array = np.asarray(array)
    return np.asarray(array.view(np.uint8) != 0 if array.dtype == bool else array, array.dtype.type)


def _with_one_nan(array):
    array = np.array(array)
    if is_float(array.dtype):
        array[np.isnan(array)] = np.array(math.nan).astype(array.dtype)
    return array


def _saturated(values, dtype):
    limits, whole = np.iinfo(dtype), np.trunc(values.astype(np.float64))
    too_low, too_high = whole < limits.min, whole >= float(limits.max + 1)
    result = np.where(too_low | too_high | np.isnan(whole), 0, whole).astype(dtype)
    result[too_low], result[too_high] = limits.min, limits.max
    result[np.isnan(whole)] = limits.min or limits.max
    return result


def _cast(values, dtype):
    if is_float(values.dtype) and dtype.kind in "iu":
        return _saturated(values, dtype)
    return (values.astype(np.float32) if bfloat16 in (values.dtype, dtype) else values).astype(
        dtype
    )


def _extreme(ufunc, x, y):
    """Of two zeros, the negative one is the lower."""
    takes_x = np.signbit(x) == (ufunc is np.minimum)
    return np.where(x == y, np.where(takes_x, x, y), ufunc(x, y))


def _integer_power(x, y):
    """A negative exponent gives the power truncated towards zero."""
    power = np.power(x, np.where(y < 0, y & 1, y))
    return np.where((y < 0) & (x != 1) & (x != -1), 0, power)


def _float_result(ufunc, operands, dtype):
    if ufunc in ELEMENTARY or ufunc is np.power:
        # These have our own bits, which the tests of the elementary functions put to mpmath.
        return gr.map(ufunc, *operands).evaluate(device="cpu")
    if dtype == bfloat16:
        operands = [operand.astype(np.float32) for operand in operands]
    if ufunc in (np.minimum, np.maximum):
        return _extreme(ufunc, *operands)
    return ufunc(*operands)


def _values(operands):
    """How ml_dtypes promotes a Python float depends on its release, and on the side."""
    values = [each.values if isinstance(each, Terms) else each for each in operands]
    types = {each.dtype for each in values if hasattr(each, "dtype")}
    if types - {np.dtype(bool)} != {np.dtype(bfloat16)}:
        return values
    return [bfloat16(np.float32(each)) if type(each) is float else each for each in values]


def _type_of(function, operands):
    """The type that NumPy gives, found on ones so that the values cannot be refused."""
    ones = [np.ones(1, each.dtype) if isinstance(each, np.ndarray) else each for each in operands]
    return function(*ones).dtype


def _converted(operands, dtype):
    return [np.asarray(operand).astype(dtype) for operand in operands]


class Terms(NDArrayOperatorsMixin):
    """Takes the place of an array in a formula, and computes each step at once."""

    def __init__(self, values):
        self.values, self.dtype = values, values.dtype

    @classmethod
    def computed(cls, values, dtype=None):
        return cls(_with_one_nan(np.asarray(values, dtype)))

    def astype(self, dtype):
        return self.computed(_cast(self.values, np.dtype(dtype)))

    def __pow__(self, exponent):
        shortcuts = {2: np.square, 0.5: np.sqrt, -1: np.reciprocal}
        if type(exponent) not in (int, float) or exponent not in shortcuts:
            return np.power(self, exponent)
        dtype = _type_of(pow, _values([self, exponent]))
        return shortcuts[exponent](self.astype(dtype))

    def __array_ufunc__(self, ufunc, method, *operands):
        operands = _values(operands)
        dtype = _type_of(ufunc, operands)
        if is_float(dtype):
            return self.computed(_float_result(ufunc, _converted(operands, dtype), dtype), dtype)
        if ufunc is np.reciprocal:
            return (1 / self).astype(dtype)
        if ufunc is np.power:
            return self.computed(_integer_power(*_converted(operands, dtype)))
        return self.computed(ufunc(*operands))

    def __array_function__(self, function, types, operands, options):
        first = 1 if function is np.where else 0  # the condition has no say in the type
        operands = [*_values(operands[:first]), *_values(operands[first:])]
        result = function(*operands, **options)
        if function is np.where and result.dtype.kind in "iu":
            # NumPy refuses a number that does not fit only from 2.5 on.
            np.array([each for each in operands[1:] if type(each) is int], result.dtype)
        if function is np.clip and is_float(result.dtype):
            result = Terms(np.asarray(operands[0]).astype(result.dtype))
            for ufunc, bound in zip((np.maximum, np.minimum), operands[1:], strict=True):
                result = result if bound is None else ufunc(result, bound)
            return result
        return self.computed(result)


def _is_array(operand):
    return isinstance(operand, np.ndarray)


def terms(function, *operands):
    """What `gr.map(function, *operands).evaluate()` must give."""
    with np.errstate(all="ignore"):
        result = function(*(Terms(_plain(each)) if _is_array(each) else each for each in operands))
        shape = np.broadcast_shapes(*map(np.shape, operands), result.values.shape)
        return _with_one_nan(np.broadcast_to(result.values, shape))


@cache
def edge_values(dtype):
    """Where the operations on a type, and the casts from it, change their behaviour."""
    if dtype == np.bool_:
        return np.array([0, 1, 2, 255], np.uint8).view(bool)
    rng = bank.generator("edges", dtype.name)
    if not is_float(dtype):
        limits = np.iinfo(dtype)
        sizes = [0, 1, 2, 3, 7, limits.bits - 1, limits.bits, limits.bits + 1, 100, 256, 2**24 + 1]
        values = {limits.min, limits.min + 1, limits.max - 1, limits.max, limits.max // 2 + 1}
        values |= {*sizes, *(-size for size in sizes), 2**32, 2**53, 2**53 + 1}
        held = np.array(sorted(v for v in values if limits.min <= v <= limits.max), dtype)
        return np.concatenate([held, rng.integers(limits.min, limits.max, 3, dtype)])
    limits = finfo(dtype)
    eps, whole = float(limits.eps), 2.0**limits.nmant
    sizes = [0, limits.smallest_subnormal, limits.tiny, 0.1, 0.5 - eps / 4, 0.5, 1, 1 + eps, 1.5]
    sizes += [2.5, 3, 7, whole - 0.5, whole + 1, 2.0**53, 2.0**63, limits.max, math.inf, math.nan]
    with np.errstate(over="ignore"):
        positive = np.array([*map(float, sizes), *rng.uniform(0, 50, 2)]).astype(dtype)
    bits = positive.view(f"u{dtype.itemsize}")
    signalling = np.array([math.inf], dtype).view(bits.dtype) + 1
    return np.concatenate([bits, bits | 1 << 8 * dtype.itemsize - 1, signalling]).view(dtype)


def tame(rng, count, dtype):
    """Values that stay finite through most formulas, so that a sum depends on every term."""
    if is_float(dtype) or dtype == np.bool_:
        return bank.ordinary(rng, count, dtype)
    return rng.integers(0 if dtype.kind == "u" else -9, 10, count).astype(dtype)


def wild(rng, count, dtype):
    values, chosen = tame(rng, count, dtype), rng.random(count) < 0.25
    values[chosen] = rng.choice(edge_values(dtype), count)[chosen]
    return values


_ARITHMETIC = ["{} + {}", "{} - {}", "{} * {}", "{} / {}"]
_STEPS = [
    *_ARITHMETIC * 5,
    *(f"{{}} {sign} {{}}" for sign in ("//", "%", "&", "|", "^", "<<", ">>")),
    *(f"{{}} {sign} {{}}" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *("-{}", "abs({})", "~{}", "{} ** 2", "abs({}) ** 0.5", "{} ** -1", "{} ** 3"),
    *(f"np.{name}({{}})" for name in ("square", "floor", "ceil", "trunc", "rint", "sign")),
    *(f"np.{name}({{}})" for name in ("isnan", "isinf", "isfinite", "logical_not")),
    *(f"np.{name}({{}})" for name in ("exp", "expm1", "sin", "cos", "tanh")),
    *(f"np.{name}(abs({{}}))" for name in ("sqrt", "log", "log1p")),
    *(f"np.{name}({{}}, {{}})" for name in ("minimum", "maximum", "copysign")),
    *(f"np.logical_{name}({{}}, {{}})" for name in ("and", "or", "xor")),
    *("np.where({}, {}, {})", "np.where({} < {}, {}, {})", "np.clip({}, {}, {})") * 2,
    *(f"({{}} + {{}}).astype({dtype.name!r})" for dtype in bank.TYPES),
]
_CONSTANTS = ["1", "2", "3", "(-2)", "0.1", "1.5", "(-0.75)", "np.float32(0.3)", "np.int16(5)"]


class Formula(NamedTuple):
    source: str
    types: tuple

    @property
    def function(self):
        names = {"np": np}
        exec(self.source, names)
        return names["formula"]

    def operands(self, shapes, values):
        """An array for each argument. The shapes are used in turn."""
        rng = bank.generator(self.source, shapes, values.__name__)
        shapes = [shapes[number % len(shapes)] for number in range(len(self.types))]
        return [
            values(rng, math.prod(shape), dtype).reshape(shape)
            for shape, dtype in zip(shapes, self.types, strict=True)
        ]


def _tried(step, known, types):
    """The step's terms; None if NumPy refuses it, or if they would hide what came before."""
    try:
        with np.errstate(all="ignore"):
            result = eval(step, {"np": np}, known)
    except REFUSALS:
        return None
    if not isinstance(result, Terms) or result.dtype not in (*types, bool):
        return None
    values = result.values.astype(np.float64)
    is_varied = len(np.unique(values)) > (1 if result.dtype == bool else 3)
    return result if is_varied and np.isfinite(values).all() else None


@cache
def random_formula(seed, types=tuple(bank.TYPES), arrays=3, steps=8):
    """A formula that uses every argument and every step, and whose terms are varied.

    Its arguments and its steps have those `types`, or are bools.
    """
    rng = bank.generator("formula", seed, bank.names(types), arrays, steps)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    chosen = tuple(one_of(types) for _ in range(arrays))
    known = {f"x{n}": Terms(_plain(tame(rng, 64, dtype))) for n, dtype in enumerate(chosen)}
    lines, unused = [f"def formula({', '.join(known)}):"], list(known)
    for _ in range(10_000):
        is_closing = len(lines) > steps
        if is_closing and len(unused) == 1:
            return Formula("\n    ".join([*lines, f"return {unused[0]}"]), chosen)
        template = one_of(_STEPS)
        pools = [unused, unused, list(known), _CONSTANTS]
        count = template.count("{}")
        parts = [one_of(one_of(pools)) for _ in range(count)]
        if count > 2 and len(set(parts[-3:])) < 3:
            continue
        left = [name for name in unused if name not in parts]
        if not known.keys() & parts or (is_closing and len(left) > len(unused) - 2):
            continue
        step = template.format(*parts)
        if (result := _tried(step, known, types)) is not None:
            name = f"t{len(lines)}"
            known[name], unused = result, [*left, name]
            lines.append(f"{name} = {step}")
    raise AssertionError(f"seed {seed} gives no formula")


def mapped(place, function, *operands):
    """The expression, with its arrays where the place wants them."""
    return gr.map(function, *map(place.put, operands))


def check(place, expected, function, *args, context="", **options):
    """The call gives those bits: on the CPU, with each instruction set."""
    for isa in _core.instruction_sets()[: None if place.name == "cpu" else 1]:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GPUREDUCE_ISA", isa)
            actual = place(function, *args, **options)
        shown = f"{context} {function.__name__}, axis {options.get('axis')}, {isa}"
        assert_same_bits(actual, expected, shown)


def check_terms(place, function, *operands, context=""):
    expected, expression = terms(function, *operands), mapped(place, function, *operands)
    context = f"{context} of {[getattr(each, 'dtype', each) for each in operands]}"
    described = expression.shape, expression.ndim, expression.dtype
    assert described == (expected.shape, expected.ndim, expected.dtype), context
    check(place, expected, expression.evaluate, context=context)


def check_as_stored(place, expression, stored, calls, context=""):
    """For more terms than the oracle can take, compares with a reduction that it has checked."""
    for function, axis in calls:
        expected = outcome(function, stored, axis=axis, device="cpu")
        check(place, expected, function, expression, axis=axis, context=f"{context} {stored.shape}")
