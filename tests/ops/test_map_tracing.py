"""What `map` makes of a function: types, sharing, limits, its text, and what it refuses."""

import functools
import gc
import itertools
import math
import operator
import pickle
import weakref

import ml_dtypes
import numpy as np
import pytest

import gpureduce as gr
from gpureduce._map.lowering import BINARY, UNARY
from gpureduce._map.program import nodes_of
from oracle import assert_same_bits

TYPES = [np.dtype(name) for name in [*"?bBhHiIlLefd", ml_dtypes.bfloat16]]
# Only in newer releases of ml_dtypes does bfloat16 follow NumPy 2's rule for Python numbers.
HAS_WEAK_NUMBERS = (np.ones(1, ml_dtypes.bfloat16) + 0.5).dtype == ml_dtypes.bfloat16
AS_IN_NUMPY = TYPES if HAS_WEAK_NUMBERS else TYPES[:-1]
X, Y = np.array([1.5, -2, 0.25, 8]), np.array([3.0, 7, -1, 0.5])


def type_or_error(function, *arguments):
    try:
        with np.errstate(all="ignore"):
            return function(*arguments).dtype
    except (TypeError, OverflowError, ValueError) as error:
        return next(k for k in (TypeError, OverflowError, ValueError) if isinstance(error, k))


def check(function, *arguments):
    with np.errstate(all="ignore"):
        expected = function(*arguments)
    assert_same_bits(gr.map(function, *arguments).evaluate(), expected)


def names_in(expression):
    return [node.name for node in nodes_of(expression._program)]


needs_numpy_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.3.0", reason="earlier releases have other rules"
)


@needs_numpy_2
@pytest.mark.parametrize("name", [*UNARY, *BINARY])
def test_types_are_numpys(name):
    ufunc, arrays = getattr(np, name), [np.ones(2, dtype) for dtype in AS_IN_NUMPY]
    others = [*arrays, True, 3, -1, 300, 2.5, np.float32(3), np.int8(3)]
    cases = [(a,) for a in arrays]
    if ufunc.nin == 2:
        cases = [
            *itertools.product(arrays, others),
            *itertools.product(others[len(arrays) :], arrays),
        ]
    for case in cases:
        assert type_or_error(gr.map, ufunc, *case) == type_or_error(ufunc, *case), case


@needs_numpy_2
def test_types_of_where_clip_and_powers_are_numpys():
    arrays = [np.ones(2, dtype) for dtype in AS_IN_NUMPY]
    functions = [
        lambda a, b: np.where(a, a, b),
        lambda a, b: np.where(a, b, 1),
        lambda a, b: np.clip(a, b, None),
        lambda a, b: np.clip(a, 0, b),
        lambda a, b: a.clip(b, b),
        operator.pow,
    ]
    for function, a, b in itertools.product(functions, arrays, [*arrays, True, 1, 2, 2.0, 0.5]):
        assert type_or_error(gr.map, function, a, b) == type_or_error(function, a, b), (a, b)


@needs_numpy_2
@pytest.mark.parametrize("dtype", AS_IN_NUMPY[9:], ids=str)
def test_python_numbers_are_rounded_as_numpy_rounds_them(dtype):
    ties = [1 + 2.0**-n + tiny for n in (8, 11, 24) for tiny in (0, 2.0**-40)]
    for number in [*ties, 0.1, -0.0, 65519.9, 65520, 3.4e38, -1e39, 1e-8, 1e-45, 2**60 + 2**36 + 1]:
        check(operator.mul, np.ones(1, dtype), number)


@needs_numpy_2
@pytest.mark.parametrize("name", ["lt", "le", "gt", "ge", "eq", "ne"])
def test_integers_compare_exactly(name):
    signed = np.array([-(2**63), -1, 0, 2**53 + 1, 2**63 - 1])[:, None]
    unsigned = np.array([0, 2**53, 2**53 + 1, 2**63, 2**64 - 1], np.uint64)
    for a, b in [
        (signed, unsigned),
        (signed.astype("i1"), unsigned),
        (unsigned, -1),
        (signed, 2**70),
    ]:
        check(getattr(operator, name), a, b)
        check(getattr(operator, name), b, a)


@needs_numpy_2
def test_operations_that_are_made_of_others():
    floats = np.array([-np.inf, -2.5, 0.5, 1, 3, np.inf, np.nan], np.float32)
    for array, function in itertools.product(
        [floats, np.array([-128, -1, 1, 2, 127], np.int8)],
        [
            *(np.isnan, np.isinf, np.isfinite, np.logical_not, np.floor, np.positive),
            lambda x: np.logical_xor(x, x > 1),
            lambda x: np.logical_and(x, 0.5),
            lambda x: np.clip(x, -1, 2),
            lambda x: np.clip(x, min=-1000, max=1000),
            lambda x: np.reciprocal(x) == 1,
            lambda x: abs(x.astype("f8")) ** 0.5 > 1,
        ],
    ):
        check(function, array)
    assert names_in(gr.map(lambda x: ((x**2) ** 0.5) ** -1, X)) == [
        *("source", "square", "sqrt", "constant", "divide")
    ]


@needs_numpy_2
def test_operations_in_place_keep_the_type_and_are_seen_by_other_names():
    def function(x, y, scale):
        total = alias = x * 1
        total += y / 3
        scale *= y
        return alias * scale

    check(function, X.astype("f4"), Y, np.float32(2))
    for a, b in itertools.product(TYPES[:-1], repeat=2):
        arrays = np.ones(2, a), np.ones(2, b)
        assert type_or_error(gr.map, operator.imul, *arrays) == type_or_error(
            operator.imul, *arrays
        )


def test_the_function_is_called_once_and_numbers_pass_through():
    calls = []
    for _ in range(2):
        terms = gr.map(lambda x, *rest: calls.append(rest) or x, X, 2, 0.5, True)
        assert gr.sum(terms) == gr.sum(terms) == gr.sum(X)
    assert calls == [(2, 0.5, True)] * 2
    assert list(map(type, calls[0])) == [int, float, bool]


def test_arrays_are_read_when_they_are_reduced():
    x, scale = np.zeros(3), np.zeros(())
    terms = gr.map(lambda x: x * scale, x)
    x[:], scale[()] = 1, 2
    assert gr.sum(terms) == 6


def test_arrays_are_freed_with_the_expression():
    x = np.zeros(3)
    alive, terms = weakref.ref(x), gr.map(lambda x: x + 1, x)
    gc.disable()
    try:
        del x, terms
        assert alive() is None
    finally:
        gc.enable()


def test_every_array_shapes_the_result():
    check(lambda x, y: x + 0 * y, X[:, None], Y)
    terms = gr.map(lambda x, y: x, X[:, None], Y)
    assert (terms.shape, terms.ndim, terms.dtype) == ((4, 4), 2, X.dtype)
    assert_same_bits(gr.sum(terms), 4 * gr.sum(X))
    assert_same_bits(gr.sum(gr.map(lambda x: 2, X)), np.int64(8))
    assert_same_bits(gr.sum(gr.map(operator.add, np.float32(1), 2)), np.float32(3))
    assert gr.map(operator.add, np.ones((0, 1)), X).shape == (0, 4)


def test_closures_and_other_maps_become_part_of_it():
    inner = gr.map(lambda x, y: x - y, X, Y)
    for terms in [
        gr.map(lambda d: d * Y, inner),
        gr.map(lambda y: inner * y, Y),
        gr.map(lambda x: Y * (x - Y), X),
        gr.map(lambda x, y: gr.map(operator.sub, x, Y) * y, X, Y),
    ]:
        assert_same_bits(terms.evaluate(), (X - Y) * Y)
        assert sorted(names_in(terms)) == ["multiply", "source", "source", "subtract"]


def test_repeats_are_shared_and_what_is_unused_is_dropped():
    terms = gr.map(lambda a, b, y: [np.exp(y), (a + 1) * (b + 1), a / 3][1], X, X, Y)
    assert names_in(terms) == ["source", "constant", "add", "multiply"]
    assert_same_bits(terms.evaluate(), (X + 1) * (X + 1))


def test_limits():
    def chain(count):
        return lambda x: functools.reduce(lambda total, n: total + n, range(count), x)

    arrays = [X + n for n in range(13)]
    check(lambda *a: functools.reduce(operator.add, a), *arrays[:12], arrays[0])
    with pytest.raises(ValueError, match="at most 12 arrays"):
        gr.map(lambda *a: a[0] + arrays[12], *arrays[:12])
    check(chain(128), X)
    half = gr.map(chain(100), X)
    assert gr.map(operator.mul, half, gr.map(np.negative, half)).shape == X.shape
    for count, array in [(129, X), (10**6, X), (29, half)]:
        with pytest.raises(ValueError, match="at most 128 operations"):
            gr.map(chain(count), array)


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda o, e: (o - e) ** 2 / e, "(x0 - x1) ** 2 / x1"),
        (lambda x, y: x - (y - 0.1) * -x, "x0 - (x1 - 0.1) * -x0"),
        (
            lambda x, y: np.where((x < y) & ~(y > 1), x, -2),
            "where((x0 < x1) & ~(x1 > 1.0), x0, -2.0)",
        ),
        (lambda x, y: abs(x.astype("f4")) + y, "float64(abs(float32(x0))) + x1"),
        (lambda x, y: (x + y) * (x + y), "t0 = x0 + x1; t0 * t0"),
    ],
)
def test_repr(function, text):
    assert repr(gr.map(function, X, Y)) == f"Expression({text}, shape=(4,), dtype=float64)"


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (lambda x: x if x > 0 else 0, "np.where"),
        (lambda x: x > 0 and x < 1, r"& \| ~"),
        (lambda x: max(x, 0), "np.maximum"),
        (math.sqrt, "np.sqrt"),
        (math.floor, "NumPy's function"),
        (np.float32, "astype"),
        (np.asarray, "astype"),
        (round, "np.rint"),
        (np.tan, r"np.sin\(x\) / np.cos\(x\)"),
        (np.arctan, "cannot compute arctan; write it with .* tanh"),
        (np.sort, "cannot compute sort"),
        (lambda x: x - x.mean(), r"gr.mean\(gr.map"),
        (np.add.reduce, r"gr.sum\(gr.map"),
        (lambda x: x[0], "outside the function"),
        (lambda x: Y[x.astype(int)], "arguments? of map"),
        (lambda x: np.add(x, 1, dtype="f4"), "astype"),
        (lambda x: np.where(x > 0), r"np.where\(condition, a, b\)"),
        (lambda x: x > 0 & x, "brackets"),
        (lambda x: -(x > 0), "~"),
        (lambda x: x * 1j, "real numbers"),
        (lambda x: x.astype(complex), "real numbers"),
        (lambda x: x + "1", "strings"),
        (lambda x: (x, x), "a map for each"),
        (lambda x: None, "not None"),
        (lambda x: gr.map(lambda y: x + y, Y), "another call of map"),
    ],
)
def test_errors_say_what_to_write(function, advice):
    with pytest.raises(TypeError, match=advice):
        gr.map(function, X)


def test_bad_arguments():
    with pytest.raises(TypeError, match="callable"):
        gr.map(X, abs)
    with pytest.raises(TypeError, match="at least one array"):
        gr.map(abs)
    with pytest.raises(TypeError, match="real numbers"):
        gr.map(abs, X.astype(complex))
    with pytest.raises(ValueError, match=r"do not broadcast: \(4,\), \(3,\)"):
        gr.map(operator.add, X, Y[:3])
    with pytest.raises(ValueError, match="negative integer powers"):
        gr.map(lambda n: n**-1, np.arange(3))
    with pytest.raises(OverflowError, match="300 out of bounds for uint8"):
        gr.map(lambda n: n + 300, np.ones(3, np.uint8))


def test_an_expression_is_not_taken_for_its_values():
    terms = gr.map(abs, X)
    for misuse in [bool, np.asarray, np.sum, lambda e: e == 0, lambda e: e != 0, X.__eq__]:
        with pytest.raises(TypeError, match="an Expression"):
            misuse(terms)
    with pytest.raises(TypeError, match="made by map"):
        gr.Expression()
    assert_same_bits(pickle.loads(pickle.dumps(terms)).evaluate(), abs(X))


@pytest.mark.parametrize("compare", [operator.lt, operator.ge, operator.eq, operator.ne])
def test_a_scalar_on_the_left_of_a_comparison_is_a_constant(compare):
    expression = gr.map(lambda x: compare(np.float32(0.25), x), X)
    assert len(expression._arrays) == 1
    assert_same_bits(expression.evaluate(), compare(0.25, X))


def test_an_array_with_no_axes_on_the_left_of_a_comparison_is_read_each_time():
    limit = np.zeros((), ">f8")
    expression = gr.map(lambda x: (limit < x) & (np.int8(8) > x), X)
    for limit[()] in (1, -3):
        assert_same_bits(expression.evaluate(), (limit < X) & (X < 8))
