"""Sums, means and count_leq over the bank of awkward arrays, against the oracle."""

import itertools
import re
from functools import cache

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from bank import ONE_OF_EACH_SIZE, names, over
from oracle import assert_same_bits
from places import Place

pytestmark = pytest.mark.usefixtures("both_passes")

SUMS = {gr.sum: oracle.total, gr.mean: oracle.mean}
STRATEGIES = ["atomic", "thread", "shared", "tree"]


def mask_of(shape, number):
    return True if number is None else bank.masks(shape)[number]


@cache
def expected_sum(function, values, shape, dtype, axes, mask):
    return SUMS[function](bank.make(values, shape, dtype), axes, where=mask_of(shape, mask))


def check_sums(place, values, shape, dtype, layout=bank.dense, mask=None, functions=SUMS):
    array = place.put(layout(bank.make(values, shape, dtype)))
    where = True if mask is None else place.put(layout(mask_of(shape, mask)))
    for axes, function in itertools.product(bank.reducing_axis_sets(shape), functions):
        assert_same_bits(
            place(function, array, axes, where=where),
            expected_sum(function, values, shape, dtype, axes, mask),
            (function.__name__, shape, axes, layout.__name__, mask),
        )


@over("dtype", bank.TYPES)
def test_sums_of_every_type_and_layout(place, dtype):
    for shape, layout in itertools.product(bank.SMALL_SHAPES, bank.LAYOUTS):
        functions = SUMS if layout is bank.dense else [gr.sum]
        check_sums(place, bank.ordinary, shape, dtype, layout, functions=functions)


@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_sums_of_hard_values(place, values, dtype):
    for shape in [(3,), (40,), (150, 3), (5, 300), (36, 36)]:
        check_sums(place, values, shape, dtype)
    check_sums(place, values, (5, 67), dtype, bank.padded, mask=0)


@over("dtype", ONE_OF_EACH_SIZE)
@over("layout", [bank.dense, bank.shifted, bank.fortran, bank.unaligned])
def test_masked_sums(place, layout, dtype):
    for shape in [(), (0, 5), (1001,), (33, 4), (9, 64), (5, 67), (4, 7, 20)]:
        for mask in range(len(bank.masks(shape))):
            check_sums(place, bank.ordinary, shape, dtype, layout, mask, [gr.mean])


@over("dtype", ONE_OF_EACH_SIZE)
@over("shape", bank.SPLIT_SHAPES)
def test_sums_shared_between_blocks(place, shape, dtype):
    for layout in [bank.dense, bank.padded]:
        check_sums(place, bank.ordinary, shape, dtype, layout, functions=[gr.sum])
    check_sums(place, bank.ordinary, shape, dtype, mask=0, functions=[gr.mean])


@over("dtype", bank.FLOATS[2:])
@over("values", [bank.cancelling, bank.extreme, bank.special])
def test_hard_values_shared_between_blocks(place, values, dtype):
    for shape in [(70_001,), (22_001, 3), (1030, 67)]:
        check_sums(place, values, shape, dtype, functions=[gr.sum])


@over("dtype", bank.FLOATS[2:])
@over("width", [3, 100])
def test_only_some_shared_outputs_in_doubt(place, width, dtype):
    array = bank.make(bank.ordinary, (150_000 // width, width), dtype)
    for column in (1, width - 1):
        array[:, column] = bank.make(bank.cancelling, (len(array),), dtype)
    expected = oracle.total(array, 0)
    for layout in (bank.dense, bank.fortran):
        assert_same_bits(place(gr.sum_columns, layout(array)), expected)


@over("result", bank.TYPES)
def test_every_result_type(place, result):
    for dtype in bank.TYPES if oracle.is_float(result) else bank.TYPES[:-4]:
        array = bank.make(bank.any_exponent if dtype.kind == "f" else bank.ordinary, (9, 5), dtype)
        for function in SUMS if oracle.is_float(result) else [gr.sum]:
            expected = SUMS[function](array, 1, result)
            assert_same_bits(place(function, array, 1, result), expected, dtype)


def test_every_transposition_and_axis_set(place):
    array = bank.make(bank.ordinary, (3, 4, 2, 18), np.dtype("float32"))
    for order in itertools.permutations(range(4)):
        view = array.transpose(order)
        placed = place.put(view)
        for axes in bank.axis_sets(4):
            assert_same_bits(place(gr.sum, placed, axes), oracle.total(view, axes), (order, axes))


def test_more_dimensions_than_a_kernel_takes(place):
    array = bank.make(bank.any_exponent, (2,) * 15, np.dtype("float64"))
    for axes in (tuple(range(0, 15, 2)), tuple(range(1, 15, 2))):
        assert_same_bits(place(gr.mean, array, axes), oracle.mean(array, axes))


def test_zero_and_overlapping_strides(place):
    line = bank.make(bank.ordinary, (300,), np.dtype("float32"))
    views = [
        np.broadcast_to(line, (40, 300)),
        np.broadcast_to(line[:, None], (300, 40)),
        np.broadcast_to(line[0], (50, 70)),
        bank.windows(line, 5),
        bank.windows(line, 100),
    ]
    for view, axis in itertools.product(views, [None, 0, 1]):
        assert_same_bits(place(gr.sum, view, axis), oracle.total(view, axis), view.strides)


def comparable(shape, dtype, salt):
    """Few distinct values, so that equal pairs are common, with some from the type's ends."""
    rng = bank.generator(shape, dtype.name, salt)
    count = int(np.prod(shape))
    odd = (bank.special if oracle.is_float(dtype) else bank.ordinary)(rng, count, dtype)
    common = rng.integers(-2 * (dtype.kind not in "ub"), 3, count).astype(dtype)
    chosen = rng.random(count) < 0.7
    odd[chosen] = common[chosen]
    return odd.reshape(shape)


@cache
def expected_count(shape, y_shape, x_type, y_type, axes, mask):
    x, y = comparable(shape, x_type, "x"), comparable(y_shape, y_type, "y")
    return oracle.count_leq(x, y, axes, mask_of(shape, mask))


def check_counts(place, shape, y_shape, types, layouts=(bank.dense,) * 2, mask=None, **options):
    x = place.put(layouts[0](comparable(shape, types[0], "x")))
    y = place.put(layouts[1](comparable(y_shape, types[1], "y")))
    where = place.put(mask_of(shape, mask))
    for axes in bank.reducing_axis_sets(shape):
        assert_same_bits(
            place(gr.count_leq, x, y, axis=axes, where=where, **options),
            expected_count(shape, y_shape, *types, axes, mask),
            (shape, y_shape, types, axes, names(layouts), mask),
        )


@over("x_type", bank.TYPES)
def test_counts_of_every_pair_of_types(place, x_type):
    for y_type in bank.TYPES:
        check_counts(place, (6, 68), (6, 68), (x_type, y_type))
        check_counts(place, (6, 68), (68,), (x_type, y_type), mask=0)


@over("dtype", bank.TYPES)
def test_counts_in_every_layout(place, dtype):
    shape, types = (5, 68), (dtype, dtype)
    for layout in bank.LAYOUTS:
        check_counts(place, shape, shape, types, (layout, layout))
        check_counts(place, shape, shape, types, (bank.dense, layout), mask=0)
    for y_shape in [(), (5, 1), (68,)]:
        check_counts(place, shape, y_shape, types, (bank.shifted, bank.shifted))
        check_counts(place, shape, y_shape, types, mask=2)


@over("shape", bank.SPLIT_SHAPES)
def test_counts_shared_between_blocks(place, shape):
    check_counts(place, shape, shape, (np.dtype("float32"),) * 2)


@over("dtype", bank.TYPES)
def test_counts_against_one_value(place, dtype):
    array = comparable((90,), dtype, "x")
    placed = place.put(array)
    numbers = [0, 1, -1, 2, 0.1, -0.5, 1.5, 127, 255.5, 2**31, 2**63, -(2**63), -(2**63) - 1]
    numbers += [2**64 - 1, 2**64, 10**400, -(10**400), 1e300, 5e-324, np.inf, -np.inf, np.nan]
    numbers += [np.float64(0.1), np.float32(1 + 2**-20), np.uint64(2**64 - 1), np.int8(-1), True]
    numbers += [value.item() for value in array[:8]] + [np.float64(2.0**63), np.float64(np.nan)]
    for number in numbers:
        assert place(gr.count_leq, placed, number) == oracle.count_leq(array, number), number
        assert place(gr.count_leq, number, placed) == oracle.count_leq(number, array), number


def test_both_sides_of_a_comparison_broadcast(place):
    x, y = comparable((37, 1), np.dtype("int16"), "x"), comparable((80,), np.dtype("int16"), "y")
    for axis in (None, 0, 1):
        assert_same_bits(place(gr.count_leq, x, y, axis=axis), oracle.count_leq(x, y, axis))


@over("strategy", STRATEGIES)
def test_strategies_give_the_same_bits(gpu_place, strategy):
    cases = [(bank.ordinary, (300, 3), dtype) for dtype in bank.TYPES]
    cases += [(values, (300, 3), bank.FLOATS[3]) for values in bank.FLOAT_VALUES]
    cases += [(bank.cancelling, (20_000, 2), bank.FLOATS[2]), (bank.tiny, (0, 2), bank.FLOATS[2])]
    for (values, shape, dtype), mask in itertools.product(cases, [None, 0]):
        array, where = bank.padded(bank.make(values, shape, dtype)), mask_of(shape, mask)
        actual = gpu_place(gr.sum_columns, array, strategy=strategy, where=where)
        assert_same_bits(actual, expected_sum(gr.sum, values, shape, dtype, (0,), mask), dtype)
    types = (np.dtype("int64"), np.dtype("float32"))
    check_counts(gpu_place, (5, 7), (7,), types, mask=0, strategy=strategy)
    check_counts(gpu_place, (70_001,), (), types, strategy=strategy)


@pytest.mark.gpu
def test_the_bank_reaches_every_tuned_kernel():
    used = set()
    for shape, layout in itertools.product(bank.SPLIT_SHAPES, [bank.dense, bank.padded]):
        array = Place("resident").put(layout(np.zeros(shape, np.float32)))
        for axes in bank.reducing_axis_sets(shape):
            used |= set(
                re.findall(r"gr_(?:real_sum_float32_)?(\w+)", gr.explain(gr.sum, array, axes))
            )
    walks = {"row_packs", "column_packs", "column_elements"}
    assert used >= walks | {"combine_reals", "redo_listed_reals", "combine_and_redo_reals"}
