"""Each operation of a `map`, on each type and its edge values, gives NumPy's terms."""

import itertools
import operator
from math import inf, nan

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import bank
import formulas
import gpureduce as gr
from bank import over
from formulas import check_terms, edge_values
from oracle import assert_same_bits, is_float

UNARY = [
    *(operator.neg, operator.pos, operator.invert, abs, np.negative, np.absolute, np.invert),
    *(np.sqrt, np.square, np.floor, np.ceil, np.trunc, np.rint, np.sign),
    *(np.isnan, np.isinf, np.isfinite, np.logical_not),
]
COMPARISONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]
OPERATORS = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.floordiv, operator.mod),
    *(operator.and_, operator.or_, operator.xor, operator.lshift, operator.rshift),
    *COMPARISONS,
]
BINARY = [
    *OPERATORS,
    *(np.minimum, np.maximum, np.copysign, np.logical_and, np.logical_or, np.logical_xor),
]
BEHIND_THE_OPERATORS = [
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.power),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift),
    *(np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal),
]
f32, i8 = np.float32, np.int8


def check_or_refuse(place, function, *operands):
    """What NumPy refuses, `map` refuses."""
    try:
        formulas.terms(function, *operands)
    except formulas.REFUSALS:
        with pytest.raises(formulas.REFUSALS):
            gr.map(function, *operands)
    else:
        check_terms(place, function, *operands, context=function.__name__)


def every_pair(x_type, y_type):
    return edge_values(x_type)[:, None], edge_values(y_type)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_one_operand(place, dtype):
    values = np.concatenate([edge_values(dtype), bank.make(bank.ordinary, (100,), dtype)])
    for function in UNARY:
        check_or_refuse(place, function, values)
    check_terms(place, np.reciprocal, values)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_two_operands(place, dtype):
    for function in [*BINARY, operator.pow]:
        check_or_refuse(place, function, *every_pair(dtype, dtype))


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
def test_rounding_over_the_whole_range(place, dtype):
    rng = bank.generator("whole range", dtype.name)
    kinds = [bank.any_exponent, bank.ordinary]
    x, y = (np.concatenate([values(rng, 500, dtype) for values in kinds]) for _ in range(2))
    for function in [*OPERATORS[:6], lambda x, y: np.sqrt(abs(x)), lambda x, y: x * y + x]:
        check_terms(place, function, x, y, context=function.__name__)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_promotion(place, dtype):
    few = [operator.add, operator.truediv, operator.lt, operator.eq]
    for other in bank.TYPES:
        for function in BINARY if place.name == "cpu" else few:
            check_or_refuse(place, function, *every_pair(dtype, other))


@pytest.mark.parametrize("function", COMPARISONS, ids=bank.names(COMPARISONS))
def test_signed_and_unsigned_integers_compare_exactly(place, function):
    x, y = every_pair(np.dtype("int64"), np.dtype("uint64"))
    check_terms(place, function, x, y)
    check_terms(place, function, y, x)


def test_the_ufuncs_behind_the_operators(place):
    for ufunc in BEHIND_THE_OPERATORS:
        check_terms(place, ufunc, *every_pair(np.dtype("int16"), np.dtype("uint8")), context=ufunc)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_constants_on_either_side(place, dtype):
    """A Python number takes the array's type if it can, and a NumPy scalar keeps its own."""
    values = edge_values(dtype)
    constants = [3, -0.1]
    if place.name == "cpu":
        constants += [True, 0, -1, 1000, -0.0, inf, nan, np.float64(0.1), np.uint8(2)]
    for function, constant in itertools.product(BINARY, constants):
        check_or_refuse(place, function, values, constant)
        check_or_refuse(place, function, constant, values)


@over("dtype", bank.INTEGERS)
def test_comparisons_with_integers_that_the_type_cannot_hold(dtype):
    values, limits = edge_values(dtype), np.iinfo(dtype)
    for function, constant in itertools.product(COMPARISONS, [limits.min - 1, limits.max + 1]):
        actual = gr.map(function, values, constant).evaluate(device="cpu")
        assert_same_bits(actual, function(values, constant), (function, constant))


@pytest.mark.sweep
@over("dtype", bank.TYPES[1:])
def test_powers_with_a_constant(place, dtype):
    for constant in (2, 2.0, 0.5, -1, -1.0, 0, 1, 3):
        check_or_refuse(place, operator.pow, edge_values(dtype), constant)
    check_terms(place, operator.pow, 2, edge_values(dtype))


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_where_and_clip(place, dtype):
    values = edge_values(dtype)
    x, y = every_pair(dtype, dtype)
    check_terms(place, np.where, x, y, y[::-1])
    check_terms(place, np.where, np.array([True, False])[:, None, None], x, y)
    check_terms(place, np.clip, values[:, None, None], values[::3, None], values[::4])
    for other in bank.ONE_OF_EACH_SIZE:
        if dtype != bfloat16:  # NumPy's `where` promotes it with only a few types.
            check_terms(place, lambda x, y: np.where(x > y, x, y), *every_pair(dtype, other))
    for constants in [(1, 0), (0.5, 2)]:
        check_terms(place, np.where, values, *constants)
    check_terms(place, lambda x: np.where(x > 1, x, 0), values)
    check_terms(place, lambda x: np.where(x > 1, 0.1, x), values)
    for bounds in [(0, 3), (0.5, 2.5), (3, 1), (None, 1), (1, None)]:
        check_terms(place, lambda x, bounds=bounds: np.clip(x, *bounds), values, context=bounds)


def values_to_cast(dtype):
    """Around the ends of each integer type, and around the ties of each float type."""
    if dtype == np.bool_:
        return edge_values(dtype)
    ends = [2**bits + step for bits in (7, 8, 15, 16, 31, 32, 63, 64) for step in (-1, 0, 1)]
    ties = [
        2**top + odd * 2 ** (top - bits) + nudge
        for top, bits, odd, nudge in itertools.product(
            (14, 30, 62, 63), (8, 11, 24, 53), (1, 3), (-1, 0, 1)
        )
        if top > bits
    ]
    whole = [sign * size for size in [*ends, *ties, 65519, 65520] for sign in (1, -1)]
    if is_float(dtype):
        fractions = [
            1 + odd * 2.0**-bits + nudge
            for bits, odd, nudge in itertools.product((8, 11, 24), (1, 3), (-(2**-45), 0, 2**-45))
        ]
        underflows = [
            size * 2.0**lowest
            for size, lowest in itertools.product((0.5, 0.500001, 1.5, 2.5), (-24, -133, -149))
        ]
        sizes = [*map(float, whole), *fractions, *underflows, 127.9, -128.9, 255.9, -0.9]
        with np.errstate(over="ignore"):
            near = np.array(sizes).astype(dtype)
        bits = near.view(f"u{dtype.itemsize}")
        near = np.concatenate([bits, bits - 1]).view(dtype)
    else:
        limits = np.iinfo(dtype)
        near = np.array([value for value in whole if limits.min <= value <= limits.max], dtype)
    return np.concatenate([edge_values(dtype), near, bank.make(bank.ordinary, (50,), dtype)])


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_casts(place, dtype):
    values = values_to_cast(dtype)
    for target in bank.TYPES:
        check_terms(place, lambda x, to=target: x.astype(to), values, context=target)
        # Storing a narrow type rounds or wraps it, and would hide a cast that had not.
        check_terms(place, lambda x, to=target: x.astype(to).astype(float), values, context=target)


@pytest.mark.sweep
@over("dtype", [*bank.INTEGERS[:6], *bank.FLOATS[:3]])
def test_each_step_rounds_or_wraps_to_its_type(place, dtype):
    steps = [*OPERATORS[:6], lambda x, y: -x, lambda x, y: abs(x), lambda x, y: x**2]
    if is_float(dtype):
        steps += [lambda x, y: np.sqrt(x), lambda x, y: x**-1, lambda x, y: np.exp(x)]
    else:
        steps += [operator.lshift, operator.pow, lambda x, y: ~x]
    for step in steps:
        check_terms(
            place,
            lambda x, y, step=step: step(x, y).astype(float),
            *every_pair(dtype, dtype),
            context=step,
        )


CHOICES = {
    "casts saturate": (
        lambda x: x.astype(i8),
        [f32([nan, inf, -inf, 128, -129, -0.9, 126.9])],
        i8([-128, 127, -128, 127, -128, 0, 126]),
    ),
    "wide casts saturate": (
        lambda x: x.astype(np.uint64),
        [f32([nan, -1, 2**63, 2**64])],
        np.uint64([2**64 - 1, 0, 2**63, 2**64 - 1]),
    ),
    "the reciprocal of 0 saturates": (np.reciprocal, [i8([0, 1, -1, 2])], i8([127, 1, -1, 0])),
    "the lower zero": (np.minimum, [f32([0.0, -0.0]), f32([-0.0, 0.0])], f32([-0.0, -0.0])),
    "the higher zero": (np.maximum, [f32([0.0, -0.0]), f32([-0.0, 0.0])], f32([0.0, 0.0])),
    "negative exponents": (
        operator.pow,
        [i8([1, -1, -1, 2, -2, 0]), i8([-3, -3, -2, -1, -1, -1])],
        i8([1, -1, 1, 0, 0, 0]),
    ),
    "a computed NaN is positive": (
        lambda x: np.copysign(1, x - x),
        [f32([inf, -inf, nan, -nan])],
        f32([1, 1, 1, 1]),
    ),
    "one NaN is stored": (lambda x: x, [np.uint32([2**32 - 1]).view(f32)], f32([nan])),
    "bfloat16 by way of float32": (
        lambda x: x.astype(bfloat16),
        [np.float64([1 + 2**-8 + 2**-40])],
        np.ones(1, bfloat16),
    ),
}


@pytest.mark.parametrize("name", CHOICES)
def test_our_choices_where_numpy_depends_on_the_platform(place, name):
    function, operands, expected = CHOICES[name]
    assert_same_bits(formulas.terms(function, *operands), expected)
    check_terms(place, function, *operands)


@over("dtype", [dtype for dtype in bank.TYPES if dtype != bfloat16])
def test_the_oracle_is_numpy_elsewhere(dtype):
    rng = bank.generator("oracle", dtype.name)
    x, y = (rng.integers(0, 2 if dtype == np.bool_ else 9, 200).astype(dtype) for _ in range(2))
    calls = [*((function, [y]) for function in UNARY), *((function, [x, y]) for function in BINARY)]
    for function, operands in [*calls, (np.where, [x, x, y]), (np.clip, [x, y[::-1], y])]:
        try:
            with np.errstate(all="ignore"):
                expected = function(*operands)
        except TypeError:
            continue
        if is_float(expected.dtype):
            expected[np.isnan(expected)] = nan
        assert_same_bits(formulas.terms(function, *operands), expected, function)


@over("dtype", bank.FLOATS)
def test_constants_that_allow_a_cheaper_step(place, dtype):
    limits = finfo(dtype)
    exponents = [limits.minexp - 1, limits.minexp, -1, 0, 3, limits.maxexp - 2, limits.maxexp - 1]
    for size in [0.0, inf, *(2.0**exponent for exponent in exponents)]:
        for constant in (size, -size):
            check_terms(place, operator.truediv, edge_values(dtype), constant)
            check_terms(place, operator.sub, edge_values(dtype), constant)
