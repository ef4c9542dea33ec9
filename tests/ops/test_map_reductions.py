"""An expression goes wherever an input array goes, and its terms are reduced exactly."""

import itertools
import operator

import numpy as np
import pytest

import bank
import checks
import formulas
import gpureduce as gr
import oracle
import oracle_groups
from bank import over
from formulas import check, check_as_stored, mapped, random_formula, terms
from oracle import assert_same_bits

pytestmark = pytest.mark.sanitized

f32, f64 = np.dtype("float32"), np.dtype("float64")
OF_ONE_ARRAY = ["sum", "mean", *checks.OF_ONE_ARRAY]
ONE_OF_EACH_KERNEL = ["sum", "nanmean", "minmax", "argmax", "nanstd", "count_nonzero"]
TERM_TYPES = [np.dtype("int16"), np.dtype("float16"), f32, f64]
both_passes = pytest.mark.usefixtures("both_passes")


def random_terms(place, seed, dtype, shapes, values=formulas.tame):
    """A random expression of that type, its terms, and its formula."""
    types = (dtype,) if dtype in (f32, f64) else tuple(bank.TYPES)
    formula = random_formula(seed, types, steps=3)
    inner, operands = formula.function, formula.operands(shapes, values)

    def function(last, *arrays):
        return (inner(*arrays) * last).astype(dtype)

    operands.insert(0, bank.make(values, shapes[0], dtype))
    return mapped(place, function, *operands), terms(function, *operands), formula.source


def check_family(place, names, expression, stored, axes, context, **options):
    for name, axis in itertools.product(names, axes):
        try:
            expected = oracle.of_one_array(name, stored, axis, **options)
        except ValueError:
            with pytest.raises(ValueError, match=r"nothing to choose|no position"):
                place(getattr(gr, name), expression, axis=axis, **options)
        else:
            function = getattr(gr, name)
            check(place, expected, function, expression, axis=axis, context=context, **options)


@pytest.mark.sweep
@both_passes
@over("dtype", bank.TYPES)
def test_every_function_of_one_array(place, dtype):
    names = OF_ONE_ARRAY if place.name == "cpu" or dtype == f32 else ONE_OF_EACH_KERNEL
    for values, shapes in [(formulas.tame, [(5, 67), (67,), (5, 1)]), (formulas.wild, [(9, 4)])]:
        expression, stored, source = random_terms(place, values.__name__, dtype, shapes, values)
        check_family(place, names, expression, stored, [None, 0, 1], source)


@pytest.mark.parametrize("shape", [(), (0,), (1,), (0, 5), (5, 0)], ids=str)
def test_no_terms_or_one(place, shape):
    expression, stored, source = random_terms(place, "few", f32, [shape, ()])
    check_family(place, OF_ONE_ARRAY, expression, stored, [None, *range(len(shape))], source)


@both_passes
def test_several_axes(place):
    shapes = [(2, 5, 3, 9), (5, 1, 9), (2, 1, 3, 1)]
    expression, stored, source = random_terms(place, "axes", f64, shapes)
    check_family(place, ["sum", "var", "max"], expression, stored, bank.axis_sets(4), source)


def test_the_other_arguments(place):
    expression, stored, _ = random_terms(place, "arguments", f32, [(33, 3)])
    check(place, oracle.total(stored, 0, f64), gr.sum, expression, 0, f64)
    check(place, oracle.mean(stored, 1)[:, None], gr.mean, expression, 1, keepdims=True)
    check(place, oracle.mean(stored, 0, f64), gr.mean, expression, 0, out=np.zeros(3))
    check(place, oracle.of_one_array("var", stored, ddof=1), gr.var, expression, ddof=1)
    check(place, oracle.mean(stored, 0), gr.mean_vector, expression)
    for strategy in ("auto", "atomic", "thread", "shared", "tree"):
        check(place, oracle.total(stored, 0), gr.sum_columns, expression, strategy=strategy)
        check(place, oracle.count_leq(stored, 0), gr.count_leq, expression, 0, strategy=strategy)


def test_a_position_counts_in_the_order_of_the_terms(place):
    """The planner flips and sorts the axes by the strides, on which the operands disagree."""
    x, y = bank.generator("positions").integers(0, 3, (2, 9, 70)).astype(f32)
    for first, second in itertools.product([bank.dense, bank.backwards, bank.fortran], repeat=2):
        expression = mapped(place, operator.add, first(x), second(y))
        check_family(place, ["argmax"], expression, x + y, [None, 0, 1], (first, second))


@pytest.mark.sweep
@both_passes
@over("dtype", TERM_TYPES)
def test_masks(place, dtype):
    for shape in [(301,), (33, 4), (5, 67)]:
        expression, stored, source = random_terms(place, "masks", dtype, [shape])
        for where in [*bank.masks(shape)[:2], np.zeros(shape, bool)]:
            names = ["mean", "argmin"] if where.any() else ["var"]
            check_family(place, names, expression, stored, range(len(shape)), source, where=where)


@both_passes
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_an_expression_as_the_mask(place, axis):
    x, y = bank.make(bank.ordinary, (2, 9, 70), f32)
    y[::2, ::3] = 0
    ratios, stored = mapped(place, operator.truediv, x, y), terms(operator.truediv, x, y)
    for function, operand in [(lambda y: y != 0, y), (lambda y: abs(y) > 0.5, y[0])]:
        where, kept = mapped(place, function, operand), function(operand)
        check(place, oracle.mean(x, axis, where=kept), gr.mean, x, axis, where=where)
        check(place, oracle.total(stored, axis, where=kept), gr.sum, ratios, axis, where=where)
        expected = oracle.count_leq(stored, x, axis, kept)
        check(place, expected, gr.count_leq, ratios, x, axis=axis, where=where)


@both_passes
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_the_masks_of_the_operands_mask_the_term(device, axis):
    x, y = bank.make(bank.ordinary, (2, 9, 70), f64)
    of_x, of_y, where = bank.generator("masked").random((3, 9, 70)) < [[[0.3]], [[0.3]], [[0.8]]]
    stored, kept = x * y[0] + 1, ~of_x & ~of_y[0]
    masked = np.ma.array(np.where(of_x, np.nan, x), mask=of_x), np.ma.array(y[0], mask=of_y[0])
    expression = gr.map(lambda x, y: x * y + 1, *masked)
    for actual, expected in [
        (gr.mean(expression, axis, device=device), oracle.mean(stored, axis, where=kept)),
        (
            gr.sum(expression, axis, where=where, device=device),
            oracle.total(stored, axis, where=kept & where),
        ),
        (
            gr.count_leq(y, gr.map(operator.neg, expression), axis=axis, device=device),
            oracle.count_leq(y, -stored, axis, kept),
        ),
    ]:
        assert_same_bits(actual, expected)


@pytest.mark.sweep
@over("dtype", TERM_TYPES)
def test_either_side_of_a_count(place, dtype):
    x, y = (checks.comparable((9, 70), dtype, salt) for salt in "xy")
    other = checks.comparable((70,), np.dtype("int64"), "other")
    left = mapped(place, operator.sub, x, y), terms(operator.sub, x, y)
    right = mapped(place, operator.neg, other), terms(operator.neg, other)
    pairs = [(left, right), (left, (y, y)), ((other, other), left), (left, (0.1, 0.1))]
    pairs += [((1, 1), left), (left, left)]
    axes = itertools.cycle([None, 0, 1, 1, None])
    for name, ((first, xs), (second, ys)) in itertools.product(checks.RELATIONS, pairs):
        axis = next(axes)
        expected = oracle.count(checks.RELATIONS[name], xs, ys, axis)
        check(place, expected, getattr(gr, name), first, second, axis=axis)


@pytest.mark.sweep
@both_passes
@over("dtype", TERM_TYPES)
def test_weights_and_products(place, dtype):
    values = random_terms(place, "values", dtype, [(9, 70), (70,)])[:2]
    weights = random_terms(place, "weights", f32, [(9, 70), (9, 1)])[:2]
    plain = [bank.make(bank.ordinary, (9, 70), f64)] * 2
    for (x, xs), (y, ys) in [(values, weights), (values, plain), (plain, values), (values, values)]:
        check(place, oracle.average(xs, ys), gr.average, x, weights=y)
        check(place, oracle.average(xs, ys, 0), gr.average, x, 0, y)
        check(place, oracle.dot(xs, ys, 1), gr.vecdot, x, y)
    line, stored, _ = random_terms(place, "line", dtype, [(9,)])
    check(place, oracle.dot(stored, stored), gr.dot, line, line)
    check(place, oracle.average(values[1], stored[:, None], 0), gr.average, values[0], 0, line)


def test_two_expressions_of_twelve_arrays_and_a_third_as_the_mask(place):
    arrays = bank.make(bank.ordinary, (3, 12, 300), f32)
    functions = [lambda *row: sum(row), lambda *row: sum(row) * 2, lambda *row: sum(row) > 0]
    pairs = list(zip(functions, arrays, strict=True))
    x, y, where = (mapped(place, function, *rows) for function, rows in pairs)
    xs, ys, kept = (terms(function, *rows) for function, rows in pairs)
    check(place, oracle.dot(xs, ys, where=kept), gr.vecdot, x, y, where=where)


def label_of(position):
    return np.floor(position * 5).astype(np.int32)


@pytest.mark.sweep
@over("dtype", TERM_TYPES)
@pytest.mark.parametrize("shape", [(300,), (70, 5)], ids=str)
def test_groups(place, shape, dtype):
    values, stored, source = random_terms(place, "groups", dtype, [shape])
    positions = bank.generator("labels").random(shape[0])
    computed, labels = mapped(place, label_of, positions), label_of(positions)
    for name in oracle_groups.NAMES:
        function = getattr(gr, f"group_{name}")
        expected = oracle_groups.grouped(name, stored, labels, 6)
        check(place, expected, function, values, labels, 6, context=source)
        check(place, expected, function, stored, computed, 6, context=source)
        five = oracle_groups.grouped(name, stored, labels, 5)
        check(place, five, function, values, computed, context=source)
    where, kept = mapped(place, lambda x: x > 0, stored), stored > 0
    expected = oracle_groups.grouped("mean", stored, labels, 3, where=kept)
    check(place, expected, gr.group_mean, values, computed, 3, mode="drop", where=where)


def test_a_computed_label_out_of_range(place):
    positions = np.array([0.1, 0.5, 1.5])
    with pytest.raises((IndexError, ValueError)) as of_stored:
        place(gr.group_sum, positions, label_of(positions), 5)
    with pytest.raises(of_stored.type):
        place(gr.group_sum, positions, mapped(place, label_of, positions), 5)


def test_bincount_and_histogram(place):
    positions = bank.generator("bins").random(400)
    computed, labels = mapped(place, label_of, positions), label_of(positions)
    weights, stored, _ = random_terms(place, "bins", f64, [(400,)])
    check(place, np.bincount(labels), gr.bincount, computed)
    check(place, oracle_groups.grouped("sum", stored, labels, 7), gr.bincount, computed, weights, 7)
    squares = mapped(place, np.square, positions)
    for options in [{"bins": 7}, {"bins": 7, "range": (0.1, 0.9)}, {"bins": [0, 0.2, 0.3, 1]}]:
        counts, edges = np.histogram(positions**2, **options)
        check(place, (counts, edges), gr.histogram, squares, **options)
        bins = oracle_groups.bins_of(positions**2, edges)
        sums = oracle_groups.grouped("sum", stored, bins, len(counts))
        check(place, (sums, edges), gr.histogram, squares, weights=weights, **options)


@both_passes
@over("dtype", TERM_TYPES)
@pytest.mark.parametrize("axis", [None, 0])
def test_an_accumulator(place, axis, dtype):
    first, head, _ = random_terms(place, "first", dtype, [(40, 7), (7,)])
    second, tail, _ = random_terms(place, "second", dtype, [(9, 7)])
    whole = np.concatenate([head, tail, head])
    kept = np.concatenate([np.ones_like(head, bool), tail > 0, np.ones_like(head, bool)])
    for variance, name in [(False, "sum"), (True, "var")]:
        running = gr.Accumulator(axis, variance=variance)
        place(running.add, first)
        place(running.add, second, where=mapped(place, lambda x: x > 0, tail))
        place(running.add, head)
        assert_same_bits(getattr(running, name)(), oracle.of_one_array(name, whole, axis, kept))


def cancelling_operands(shape, axis, dtype):
    """Their products cancel along the axis, over the whole range, and leave a few small terms."""
    length = shape[axis]
    line = bank.make(bank.cancelling, (length,), dtype)
    order = bank.generator("cancelling", shape).integers(length, size=shape[1 - axis])
    x = line[(np.arange(length)[:, None] + order) % length]
    return np.ascontiguousarray(np.moveaxis(x, 0, axis)), np.full(shape[1], 0.75, dtype)


@over("dtype", [f32, f64])
@pytest.mark.usefixtures("first_pass")
@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 3001), 1), ((9, 300), 1), ((300, 37), 0), ((200, 11), 1)], ids=str
)
def test_terms_that_really_cancel(place, shape, axis, dtype):
    x, y = cancelling_operands(shape, axis, dtype)
    expression, stored = mapped(place, operator.mul, x, y), terms(operator.mul, x, y)
    before = place.exact_outputs()
    check_family(place, ["sum", "mean"], expression, stored, [axis, None], "")
    if shape[axis] > 100:  # The first pass may well prove a short sum.
        assert place.exact_outputs() > before


# Whole, by rows, by columns and in short outputs, each shared between blocks and threads.
LARGE = [((300_001,), 0), ((3, 90_001), 1), ((1030, 260), 1), ((1030, 260), 0), ((90_001, 3), 0)]
LARGE += [((90_001, 3), 1), ((3, 90_001), 0)]


@pytest.mark.sweep
@both_passes
@over("dtype", [f32, f64])
@pytest.mark.parametrize(("shape", "axis"), LARGE, ids=str)
def test_many_blocks_threads_and_slabs(request, place, shape, axis, dtype):
    if request.config.standin:
        shape = tuple(length // 8 + 1 if length == max(shape) else length for length in shape)
    rng = bank.generator("large", shape)
    x, y = rng.standard_normal((2, *shape), dtype)
    operands = x, y, rng.integers(1, 99, shape[-1], np.int8)
    gr.set_num_threads(3)

    def function(x, y, scale):
        return (x - y) ** 2 / scale - 0.1

    expression, stored = mapped(place, function, *operands), terms(function, *operands)
    functions = [gr.sum, gr.argmax, gr.var][: 3 if stored.size < 2000 * shape[axis] else 2]
    check_as_stored(place, expression, stored, itertools.product(functions, [axis]))


@pytest.mark.large
@over("dtype", [f32, f64])
def test_more_terms_than_are_ever_stored_at_once(place, dtype):
    """Host data goes in many slabs, and so do terms that a back end stores for a while."""
    rng = bank.generator("slabs")
    x, y = rng.standard_normal((2, 2100, 1001), dtype)
    expression, stored = mapped(place, lambda x, y: x * y, x, y[::-1]), x * y[::-1]
    positions = rng.random(len(x))
    computed, labels = mapped(place, label_of, positions), label_of(positions)
    gr.set_num_threads(3)
    assert_same_bits(place(expression.evaluate), stored)
    for function, options in [
        *itertools.product([gr.sum, gr.argmin], [{"axis": axis} for axis in (None, 0, 1)]),
        (gr.histogram, {"bins": 50}),
        (gr.average, {"weights": y}),
    ]:
        expected = function(stored, device="cpu", **options)
        assert_same_bits(place(function, expression, **options), expected, function)
    expected = gr.group_sum(stored, labels, device="cpu")
    assert_same_bits(place(gr.group_sum, expression, computed), expected)


@both_passes
@over("dtype", [f32, f64])
def test_all_pairs(request, place, dtype):
    count = 70 if request.config.standin else 701
    x, mass = bank.generator("pairs").random((2, count), dtype)

    def potential(xi, xj, m):
        return m / np.sqrt((xi - xj) ** 2 + 0.01)

    expression, stored = (
        mapped(place, potential, x[:, None], x, mass),
        potential(x[:, None], x, mass),
    )
    check_as_stored(place, expression, stored, [(gr.sum, None), (gr.sum, 0), (gr.sum, 1)])


@pytest.mark.gpu
def test_explain_says_whether_terms_are_fused():
    x = gr.to_device(np.ones((40, 70), f32))
    squares, long = gr.map(np.square, x), gr.map(lambda x: sum(x * n for n in range(2, 60)), x)
    for function in (gr.sum, gr.nanmean, gr.std, gr.minmax, gr.argmin, gr.count_nonzero):
        for axis in (None, 0, 1):
            text = gr.explain(function, squares, axis)
            assert "fused into the reduction" in text
            assert "gr_fused_32bit" in text
    for reason, call in {
        "a second input or a mask": (gr.vecdot, squares, x),
        "each output has few": (gr.sum, gr.map(np.square, x[:, :3]), 1),
        "the formula is long": (gr.sum, long),
    }.items():
        text = gr.explain(*call)
        assert "stored a piece at a time, because" in text
        assert reason in text
        assert "gr_evaluate_32bit" in text


def test_the_cpu_fuses_every_reduction():
    squares = gr.map(np.square, np.ones((40, 3)))
    assert "fused into the reduction" in gr.explain(gr.vecdot, squares, squares, device="cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_slabs_of_terms_with_more_dimensions_than_a_kernel_has(axis):
    """No two of the axes can be merged, since the operands take turns at them."""
    x = bank.make(bank.ordinary, (3, 2, 1, 2, 1, 2, 1, 2, 1), f32)
    y = bank.make(bank.ordinary, (3, 1, 2, 1, 2, 1, 2, 1, 3), f32)
    for first in (x, gr.to_device(x)):
        expression = gr.map(operator.mul, first, y)
        assert_same_bits(expression.evaluate(device="cuda"), x * y)
        assert_same_bits(gr.sum(expression, axis, device="cuda"), oracle.total(x * y, axis))


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("special", [1, np.inf, np.nan])
def test_terms_of_many_sizes(place, axis, special):
    """Powers span too many binades for one exact sum in a double, and the higher ones for two."""
    x = bank.generator("sizes").standard_normal((70, 300), f32)
    x[3, 5] = special
    for function in (np.square, lambda x: x * x * x, lambda x: ((x**2) ** 2) ** 2):
        expected = oracle.total(terms(function, x), axis, f64)
        check(place, expected, gr.sum, mapped(place, function, x), axis, f64)
