"""Counts of comparisons: every relation and pair of types is compared exactly."""

import itertools
import operator

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
import oracle
from bank import over
from checks import check_counts, comparable
from oracle import assert_same_bits

f32, f64 = np.float32, np.float64


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@over("x_type", bank.TYPES)
def test_counts_of_every_pair_of_types(place, x_type):
    for y_type in bank.TYPES:
        check_counts(place, (6, 68), (6, 68), (x_type, y_type))
        check_counts(place, (6, 68), (68,), (x_type, y_type), mask=0)


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_counts_in_every_layout(place, dtype):
    shape, types = (5, 68), (dtype, dtype)
    for layout in bank.LAYOUTS:
        check_counts(place, shape, shape, types, (layout, layout))
        check_counts(place, shape, shape, types, (bank.dense, layout), mask=0)
    for y_shape in [(), (5, 1), (68,)]:
        check_counts(place, shape, y_shape, types, (bank.shifted, bank.shifted))
        check_counts(place, shape, y_shape, types, mask=2)


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@over("shape", bank.SPLIT_SHAPES)
def test_counts_shared_between_blocks(place, shape):
    check_counts(place, shape, shape, (np.dtype("float32"),) * 2)


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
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


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
def test_both_sides_of_a_comparison_broadcast(place):
    x, y = comparable((37, 1), np.dtype("int16"), "x"), comparable((80,), np.dtype("int16"), "y")
    for axis in (None, 0, 1):
        assert_same_bits(place(gr.count_leq, x, y, axis=axis), oracle.count_leq(x, y, axis))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@over("dtype", bank.TYPES)
@pytest.mark.parametrize("name", list(checks.RELATIONS)[1:])
def test_every_comparison(place, name, dtype):
    function, relation = getattr(gr, name), checks.RELATIONS[name]
    x, y = bank.make(bank.few, (2, 5, 68), dtype)
    others = [y, y[0], bank.make(bank.few, (5, 68), np.dtype("float64")), 1, 0.5, -1, np.nan, 2**70]
    for other, where in itertools.product(others, [True, bank.masks(x.shape)[0]]):
        for pair, axis in [((x, other), 0), ((other, x), 1)]:
            actual = place(function, *pair, axis=axis, where=where)
            assert_same_bits(actual, oracle.count(relation, *pair, axis, where), other)


@pytest.mark.usefixtures("both_passes")
def test_byte_order_in_a_comparison(place):
    assert place(gr.count_leq, np.array([1, 2, 3, 4], ">f4"), 2) == 2


@pytest.mark.usefixtures("both_passes")
def test_lossy_promotion(place):
    x, y = np.int64([2**60 + 1] * 2), f64([2**60] * 2)
    assert place(gr.count_leq, x, y) == 0
    assert place(gr.count_leq, y, x) == 2
    assert place(gr.count_leq, np.int64([-1, 2**63 - 1]), np.uint64([2**64 - 1, 2**63 - 2])) == 1


@pytest.mark.usefixtures("both_passes")
def test_only_a_built_in_number_is_rounded_to_the_array(place):
    tenth = f32([0.1, 0.1])
    assert place(gr.count_leq, tenth, 0.1) == 2
    assert place(gr.count_leq, tenth, f64(0.1)) == 0
    # Through a double, this int would be rounded twice, and down.
    assert place(gr.count_leq, f32([2**100 + 2**77] * 2), 2**100 + 2**76 + 1) == 2


@pytest.mark.sanitized
@pytest.mark.parametrize("name", ["lt", "leq", "eq", "neq", "geq", "gt"])
def test_two_built_in_numbers_compare_exactly(name):
    numbers = [2**70, 2**70 + 1, 2.0**70, -(2**70), 10**400, np.inf, np.nan, 2**53 + 1, 2.0**53, 0]
    relation = getattr(operator, name[:2] if name.endswith("eq") else name)
    for x, y in itertools.product(numbers, repeat=2):
        assert getattr(gr, f"count_{name}")(x, y) == relation(x, y), (x, y)
