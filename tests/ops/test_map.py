"""Formulas give NumPy's terms in any layout and at any size, up to the limits of a `map`."""

import functools
import itertools
import operator
import os
import sys
import threading

import numpy as np
import pytest

import bank
import formulas
import gpureduce as gr
import oracle
from bank import over
from formulas import check, check_terms, mapped, random_formula, terms
from oracle import assert_same_bits
from places import Place

pytestmark = pytest.mark.sanitized

f16, f32, f64 = map(np.dtype, ("float16", "float32", "float64"))
# A back end may have a faster way for a formula that keeps to one type.
FAMILIES = {
    "float32": (f32,),
    "float64": (f64,),
    "floats": tuple(bank.FLOATS),
    "integers": tuple(bank.INTEGERS),
    "four-bytes": (f32, np.dtype("int32"), np.dtype("uint8")),
    "mixed": tuple(bank.TYPES),
}
SEEDS = int(os.environ.get("MAP_SEEDS", 12))
# The operands take the shapes of a row in turn.
BROADCASTS = [
    [()],
    [(0,), (1,)],
    [(3, 0, 2), (2,)],
    [(1,), ()],
    [(517,)],
    [(2051,), ()],
    [(33, 4), (4,), (33, 1)],
    [(19, 1), (1, 67)],
    [(9, 130), (9, 130), (130,)],
    [(2, 3, 1, 5, 2, 3), (3, 4, 1, 2, 1), (2, 1, 4, 5, 1, 3)],
]


def check_terms_and_sums(place, function, *operands, context=""):
    check_terms(place, function, *operands, context=context)
    stored = terms(function, *operands)
    calls = [(gr.nansum, axis) for axis in [None, *{0, stored.ndim - 1}][: 1 + stored.ndim]]
    formulas.check_as_stored(place, mapped(place, function, *operands), stored, calls, context)


def test_a_row_of_constants(place):
    x, c = np.full((8, 24), 0.1, f32), np.full((8, 1), 0.5, f32)
    check(place, np.float32(1920), gr.sum, mapped(place, lambda c, x: 2 * c / x, c, x))


@pytest.mark.parametrize(("dtype", "bits"), [(f32, 12), (f64, 27)], ids=str)
def test_nothing_is_contracted(place, dtype, bits):
    x, y = np.full(100, 1 + 2.0**-bits, dtype), np.full(100, 1 + 2.0 ** (1 - bits), dtype)
    for function in (lambda x, y: x * x - y, lambda x, y: y - x**2, lambda x, y: -y + x * x):
        check(place, dtype.type(0), gr.sum, mapped(place, function, x, y))


def test_nothing_is_reordered(place):
    x = bank.make(bank.ordinary, (300,), f32)
    for function in (
        lambda x: (x + 1e6) - 1e6,
        lambda x: x * 0.1 * 10,
        lambda x: x / 3,
        lambda x: 1 / np.sqrt(x),
        lambda x: (x * 0 + 0) * -1,
        lambda x: 0 - x * 0,
    ):
        check_terms(place, function, x)


@pytest.mark.usefixtures("both_passes")
@over("dtype", [f16, f32, f64])
def test_an_array_is_read_again_after_other_steps(place, dtype):
    """A GPU does not fetch what it still has, so each kind of step between must keep that."""
    x, y = bank.make(formulas.tame, (2, 5, 300), dtype)
    for function in (
        lambda x, y: ((x * 0.1 + 0.2) * x - 0.3) * x,
        lambda x, y: (2 - x) * x / 3 * x,
        lambda x, y: np.sin(x) * x + np.exp(x) * x,
        lambda x, y: np.copysign(y, x + 1) * y + x % (y + 1) * x,
        lambda x, y: (x.astype(f32) * 3 + 1).astype(dtype) * x,
    ):
        check_terms_and_sums(place, function, x, y)


def test_a_cast_keeps_float16_from_overflowing(place):
    a, b = np.array([300, -300, 0, 0, 0, 0], f16), np.array([0, 0, 0, 0, 0, 3], f16)
    squares = mapped(place, lambda a, b: (a.astype(np.float32) - b) ** 2, a, b)
    check(place, np.float32(30001.5), gr.mean, squares)
    check(place, np.float16(np.inf), gr.mean, mapped(place, lambda a, b: (a - b) ** 2, a, b))


@pytest.mark.sweep
@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("family", FAMILIES)
def test_random_formulas(place, family):
    for seed in range(SEEDS * (5 if place.name == "cpu" else 1)):
        formula = random_formula(seed, FAMILIES[family], 1 + seed % 5, 1 + seed % 13)
        rng = bank.generator(family, seed)
        shapes = BROADCASTS[4:][seed % 6]
        operands = formula.operands(shapes, [formulas.wild, formulas.tame][rng.integers(2)])
        if rng.random() < 0.5:
            operands = [rng.choice(bank.LAYOUTS)(operand) for operand in operands]
        check_terms_and_sums(place, formula.function, *operands, context=formula.source)


@pytest.mark.sweep
@pytest.mark.parametrize("family", ["float32", "mixed"])
@over("layout", bank.LAYOUTS)
def test_layouts_and_broadcasting(place, layout, family):
    formula = random_formula(layout.__name__, FAMILIES[family], steps=4)
    for number, shapes in enumerate(BROADCASTS):
        operands = formula.operands(shapes, formulas.tame)
        # Every other time, one operand stays dense, so that the operands disagree on the order.
        operands[number % 2 :] = map(layout, operands[number % 2 :])
        check_terms_and_sums(place, formula.function, *operands, context=formula.source)


@pytest.mark.sweep
@over("dtype", [np.dtype("int8"), f16, f32, f64])
def test_every_tail(place, dtype):
    x, y = bank.make(formulas.tame, (2, 4200), dtype)
    lengths = [2**bits + step for bits in (2, 4, 5, 8, 9, 10, 12) for step in (-1, 0, 1)]
    for start, length in zip(itertools.cycle([0, 0, 1, 3]), lengths):
        # Terms past the end would not be zero, and would show in the sum.
        operands = x[start : start + length], y[:length]
        check_terms_and_sums(place, lambda x, y: x * y + 1, *operands)


def test_operands_that_repeat_their_elements(place):
    flat = bank.make(bank.ordinary, (200,), f32)
    windows = bank.windows(flat, 40)
    repeated = np.broadcast_to(flat[:40], windows.shape)
    check_terms_and_sums(place, lambda x, y, z: x * y - z, windows, repeated, windows)
    check_terms_and_sums(place, lambda x: x + 1, repeated)
    check_terms_and_sums(place, lambda x: x + 1, np.broadcast_to(flat[:1], (37, 50)))


def test_an_unused_operand_still_gives_its_shape(place):
    x, y = bank.make(bank.ordinary, (7, 1), f32), np.zeros(40, np.int8)
    check_terms_and_sums(place, lambda x, y: x * 2, x, y)
    check_terms_and_sums(place, lambda y, x: x, y, x)


@pytest.mark.parametrize("shape", [(5, 1, 1), (1, 7, 1), (5, 1, 3), (1, 1, 3)], ids=str)
def test_terms_that_repeat_are_stored_in_any_order_of_out(place, shape):
    def stored(x, order, **where):
        terms = gr.map(lambda own: own / 3, np.broadcast_to(x[::-1], (5, 7, 3)))
        return terms.evaluate(np.empty((5, 7, 3), np.float32, order)[:, ::-1], **where)

    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    for order in "CF":
        found = stored(x, order, device=place.device)
        assert_same_bits(found, np.broadcast_to(x[::-1] / np.float32(3), (5, 7, 3)))


def test_many_dimensions(place):
    x = bank.make(bank.ordinary, (2, 1) * 5 + (1,) * 20 + (2, 1), f32)
    y = bank.make(bank.ordinary, (1, 2) * 4 + (1,) * 23 + (3,), f64)
    check_terms_and_sums(place, lambda x, y: x * y - x, x, bank.fortran(y))


def test_arrays_are_read_when_the_expression_is_reduced(device):
    x = np.zeros(50)
    expression = gr.map(lambda x: x + 1, x)
    for value in (1, 2):
        x[:] = value
        assert gr.sum(expression, device=device) == 50 * (value + 1)


def with_live_temporaries(count):
    def function(x, y):
        # The sum needs every value, and each is needed again after it.
        held = [x * (number + 2) + y for number in range(count)]
        total = functools.reduce(operator.add, held)
        return functools.reduce(lambda result, value: value - result, held, total)

    return function


def longest(x, y):
    """This has 128 operations."""
    for _ in range(32):
        x = abs(x * y - y) + y
    return x


def of_twelve(*arrays):
    total = functools.reduce(operator.add, arrays)
    return functools.reduce(lambda result, array: array - result, arrays, total)


@over("dtype", [np.dtype("int16"), f32, f64])
@pytest.mark.parametrize("count", [3, 9, 32])
def test_many_live_temporaries(place, count, dtype):
    x, y = bank.make(formulas.tame, (2, 5, 140), dtype)
    check_terms_and_sums(place, with_live_temporaries(count), x, y)


@pytest.mark.usefixtures("both_passes")
def test_the_most_live_temporaries(place):
    def function(x):
        held = list(itertools.accumulate(range(63), lambda value, _: value * x, initial=x))
        return functools.reduce(operator.sub, reversed(held))

    check_terms_and_sums(place, function, bank.generator("live").uniform(0.9, 1.1, (3, 150)))


@over("dtype", [np.dtype("uint8"), f32, f64])
def test_128_operations(place, dtype):
    check_terms_and_sums(place, longest, *bank.make(formulas.tame, (2, 5, 140), dtype))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("types", [[f32] * 12, [f64] * 12, bank.TYPES[:10] + bank.FLOATS[2:]])
def test_twelve_arrays(place, types):
    rng = bank.generator("twelve")
    arrays = [formulas.tame(rng, 5 * 140, dtype).reshape(5, 140) for dtype in types]
    check_terms_and_sums(place, of_twelve, *arrays)
    arrays[3], arrays[7] = arrays[3][0], arrays[7][:, :1]
    layouts = itertools.cycle(bank.LAYOUTS)
    check_terms_and_sums(place, of_twelve, *(next(layouts)(array) for array in arrays))


@pytest.mark.sweep
@pytest.mark.parametrize("family", ["float32", "mixed"])
def test_long_random_formulas(place, family):
    for seed in range(3):
        formula = random_formula(seed, FAMILIES[family], arrays=12, steps=45)
        operands = formula.operands([(5, 70), (70,), (5, 70), (5, 1)], formulas.tame)
        check_terms_and_sums(place, formula.function, *operands, context=formula.source)


@pytest.mark.sweep
@pytest.mark.parametrize("family", ["float32", "mixed"])
def test_a_map_of_maps(place, family):
    for seed in range(4):
        formula = random_formula(seed, FAMILIES[family], steps=5)
        inner, operands = formula.function, formula.operands([(9, 1), (70,)], formulas.tame)
        other = bank.make(bank.ordinary, (2, 1, 70), f32)

        def outer(t, again, z):
            return np.where(t > z, t * z, z - again)

        expected = terms(outer, *[terms(inner, *operands)] * 2, other)
        nested = mapped(place, outer, *[mapped(place, inner, *operands)] * 2, other)
        check(place, expected, nested.evaluate, context=formula.source)
        check(place, oracle.total(expected, -1), gr.sum, nested, axis=-1, context=formula.source)


@pytest.mark.gpu
def test_operands_on_the_host_and_on_the_gpu():
    x, y = bank.make(bank.ordinary, (2, 40, 70), f32)
    expression = gr.map(lambda x, y, z: x * y - z, gr.to_device(x), y, y[0])
    expected = x * y - y[0]
    assert_same_bits(expression.evaluate(), expected)
    for axis in (None, 0, 1):
        assert_same_bits(gr.sum(expression, axis), oracle.total(expected, axis))


@over("layout", bank.LAYOUTS)
def test_evaluating_into_any_layout(place, layout):
    x, y = bank.make(bank.ordinary, (2, 9, 70), f32)
    expression = mapped(place, lambda x, y: x * y + 1, x, y[0])
    actual = place(expression.evaluate, out=layout(np.zeros_like(x)))
    assert_same_bits(actual.astype(f32), x * y[0] + 1)


def test_evaluating_writes_only_its_own_elements(place):
    x, whole = bank.make(bank.ordinary, (5, 67), f32), np.full((7, 70), 7, f32)
    held = gr.to_device(whole) if place.name == "resident" else whole.copy()
    out = held[1:-1, 2:-1]
    assert mapped(place, lambda x: x * 2, x).evaluate(out, device=place.device) is out
    whole[1:-1, 2:-1] = x * 2
    assert_same_bits(held, whole)


OVERLAPS = {
    "in-place": (np.s_[:], np.s_[:]),
    "ahead": (np.s_[:-1], np.s_[1:]),
    "behind": (np.s_[1:], np.s_[:-1]),
    "reversed": (np.s_[::-1], np.s_[:]),
    "mirrored": (np.s_[:, ::-1], np.s_[:]),
    "first-row": (np.s_[0], np.s_[:]),
    "first-column": (np.s_[:, :1], np.s_[:]),
}


@pytest.mark.parametrize("name", OVERLAPS)
def test_evaluating_into_an_operand(request, place, name):
    read, written = OVERLAPS[name]
    # Where it is affordable, this is several slabs, and enough for several threads.
    rows = 70 if request.config.standin else 9000
    whole = bank.make(bank.ordinary, (rows, 130), f32)
    held = gr.to_device(whole) if place.name == "resident" else whole.copy()
    gr.set_num_threads(3)
    expression = gr.map(lambda x, y: x * 3 - y, held[read], held[written])
    expression.evaluate(held[written], device=place.device)
    whole[written] = whole[read] * 3 - whole[written]
    assert_same_bits(held, whole)


def test_reducing_into_an_operand(place):
    whole = bank.make(bank.ordinary, (70, 70), f64)
    held = gr.to_device(whole) if place.name == "resident" else whole.copy()
    other = bank.make(bank.ordinary, (70, 1), f64)
    expression = mapped(place, operator.mul, other, held[0])
    gr.sum(expression, 1, out=held[0], device=place.device)
    whole[0] = oracle.total(other * whole[0], 1)
    assert_same_bits(held, whole)


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python itself needs a larger stack")
@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="its frames are larger")
@pytest.mark.usefixtures("both_passes")
def test_a_thread_with_a_64_kib_stack(place):
    rows = 30_000 if place.name == "cpu" else 100  # The CPU's are enough for several threads.
    x, y = bank.make(bank.ordinary, (2, rows, 6), f64)
    labels = np.arange(rows) % 7
    functions = [longest, with_live_temporaries(32), lambda x, y: np.sin(x * 1e30) + abs(x) ** y]
    stored = [terms(function, x, y) for function in functions]

    def results(run, values):
        calls = [(gr.sum, None), (gr.var, 0), (gr.argmax, 1), (gr.group_sum, labels)]
        return [run(function, values, argument) for function, argument in calls]

    def work():
        for function in functions:
            expression = mapped(place, function, x, y)
            found.append((place(expression.evaluate), *results(place, expression)))

    found, earlier = [], threading.stack_size(64 << 10)
    try:
        thread = threading.Thread(target=work)
        thread.start()
    finally:
        threading.stack_size(earlier)
    thread.join()
    for actual, values in zip(found, stored, strict=True):
        assert_same_bits(actual, (values, *results(Place("cpu"), values)))
