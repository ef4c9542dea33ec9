"""Sums and means: the bank of awkward arrays against the oracle, and what others get wrong."""

import itertools
import math
import re
from functools import partial

import numpy as np
import pytest
from ml_dtypes import bfloat16

import bank
import gpureduce as gr
import oracle
from bank import ONE_OF_EACH_SIZE, over
from checks import SUMS, check_sums
from oracle import assert_same_bits
from places import Place

pytestmark = pytest.mark.usefixtures("both_passes")

f32, f64 = np.float32, np.float64


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_sums_of_every_type_and_layout(place, dtype):
    for shape, layout in itertools.product(bank.SMALL_SHAPES, bank.LAYOUTS):
        functions = SUMS if layout is bank.dense else [gr.sum]
        check_sums(place, bank.ordinary, shape, dtype, layout, functions=functions)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_sums_of_hard_values(place, values, dtype):
    for shape in [(3,), (40,), (150, 3), (5, 300), (36, 36)]:
        check_sums(place, values, shape, dtype)
    check_sums(place, values, (5, 67), dtype, bank.padded, mask=0)


@pytest.mark.sweep
@over("dtype", ONE_OF_EACH_SIZE)
@over("layout", [bank.dense, bank.shifted, bank.fortran, bank.unaligned])
def test_masked_sums(place, layout, dtype):
    for shape in [(), (0, 5), (1001,), (33, 4), (9, 64), (5, 67), (4, 7, 20)]:
        for mask in range(len(bank.masks(shape))):
            check_sums(place, bank.ordinary, shape, dtype, layout, mask, [gr.mean])


@pytest.mark.sweep
@over("dtype", ONE_OF_EACH_SIZE)
@over("shape", bank.SPLIT_SHAPES)
def test_sums_shared_between_blocks(place, shape, dtype):
    for layout in [bank.dense, bank.padded]:
        check_sums(place, bank.ordinary, shape, dtype, layout, functions=[gr.sum])
    check_sums(place, bank.ordinary, shape, dtype, mask=0, functions=[gr.mean])


@pytest.mark.sweep
@over("dtype", bank.FLOATS[2:])
@over("values", [bank.cancelling, bank.extreme, bank.special, bank.thick])
def test_hard_values_shared_between_blocks(place, values, dtype):
    for shape in [(70_001,), (22_001, 3), (1030, 67)]:
        check_sums(place, values, shape, dtype, functions=[gr.sum])


@pytest.mark.sweep
@over("dtype", bank.FLOATS[2:])
@over("width", [3, 100])
def test_only_some_shared_outputs_in_doubt(place, width, dtype):
    array = bank.make(bank.ordinary, (150_000 // width, width), dtype)
    for column in (1, width - 1):
        array[:, column] = bank.make(bank.cancelling, (len(array),), dtype)
    expected = oracle.total(array, 0)
    for layout in (bank.dense, bank.fortran):
        assert_same_bits(place(gr.sum_columns, layout(array)), expected)


@pytest.mark.sweep
@over("result", bank.TYPES)
def test_every_result_type(place, result):
    for dtype in bank.TYPES if oracle.is_float(result) else bank.TYPES[:-4]:
        array = bank.make(bank.any_exponent if dtype.kind == "f" else bank.ordinary, (9, 5), dtype)
        for function in SUMS if oracle.is_float(result) else [gr.sum]:
            expected = SUMS[function](array, 1, result)
            assert_same_bits(place(function, array, 1, result), expected, dtype)


@pytest.mark.sweep
def test_every_transposition_and_axis_set(place):
    array = bank.make(bank.ordinary, (3, 4, 2, 18), np.dtype("float32"))
    for order in itertools.permutations(range(4)):
        view = array.transpose(order)
        placed = place.put(view)
        for axes in bank.axis_sets(4):
            assert_same_bits(place(gr.sum, placed, axes), oracle.total(view, axes), (order, axes))


@pytest.mark.sweep
def test_more_dimensions_than_a_kernel_takes(place):
    array = bank.make(bank.any_exponent, (2,) * 15, np.dtype("float64"))
    for axes in (tuple(range(0, 15, 2)), tuple(range(1, 15, 2))):
        assert_same_bits(place(gr.mean, array, axes), oracle.mean(array, axes))


@pytest.mark.sweep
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


@pytest.mark.sweep
@pytest.mark.gpu
def test_the_bank_reaches_every_tuned_kernel():
    used = set()
    for shape, layout in itertools.product(bank.SPLIT_SHAPES, [bank.dense, bank.padded]):
        array = Place("resident").put(layout(np.zeros(shape, np.float32)))
        for axes in bank.reducing_axis_sets(shape):
            used |= set(re.findall(r"gr_(\w+)_real_sum", gr.explain(gr.sum, array, axes)))
    walks = {"row_packs", "column_packs", "column_elements"}
    assert used >= walks | {"combine", "exact_listed", "combine_and_exact"}


@pytest.mark.large
def test_narrow_accumulator(place):
    ones = place.put(np.ones((18_000_000, 2), f32))
    assert_same_bits(place(gr.sum, ones, 0), f32([18_000_000] * 2))
    assert_same_bits(place(gr.mean, ones, 0), f32([1, 1]))


@pytest.mark.parametrize(
    ("function", "values", "dtype", "expected"),
    [
        (gr.sum, f64([1e17, 3, -1e17, 2]), None, f64(5)),
        (gr.sum, f64([1e308, 1e308, -1e308]), None, f64(1e308)),
        (gr.sum, f64([1e308, 1e308, -math.inf]), None, f64(-math.inf)),
        (gr.sum, f64([1e308, 1e308]), None, f64(math.inf)),
        (gr.mean, f64([1e308, 1e308]), None, f64(1e308)),
        (gr.sum, f64([math.inf, -math.inf]), None, f64(math.nan)),
        (gr.sum, f64([1, -math.nan]), None, f64(math.nan)),
        (gr.sum, f32([1, -1]), None, f32(0)),
        (gr.sum, f64([-0.0, -0.0]), None, f64(0)),
        (gr.mean, f64([-5e-324, 0, 0]), None, f64(-0.0)),
        (gr.sum, f64([-1e-60]), f32, f32(-0.0)),
        (gr.sum, f32([1, 2**-24, 2**-60]), None, f32(1 + 2**-23)),
        (gr.sum, f64([1, 2**-24, 2**-60]), f32, f32(1 + 2**-23)),
        (gr.sum, f64([1, 2**-8, 2**-30]), bfloat16, bfloat16(1 + 2**-7)),
        (gr.sum, f64([1, 2**-53, 2**-1074]), None, f64(1 + 2**-52)),
        (gr.mean, np.int64([2**53 + 1, -(2**53)]), None, f64(0.5)),
        (gr.sum, np.int64([2**62] * 3), None, oracle.Refused(OverflowError, np.int64(-(2**62)))),
        (gr.sum, np.int64([2**62] * 3 + [-(2**62)] * 2), None, np.int64(2**62)),
        (gr.sum, np.int64([2**62] * 3), f64, f64(3 * 2**62)),
        (gr.sum, np.array([1, 2, 3, 4], ">f4"), None, f32(10)),
    ],
)
def test_traps_in_exact_arithmetic(place, function, values, dtype, expected):
    assert_same_bits(place(function, values, dtype=dtype), expected)
    for width in (4, 37):
        columns = np.repeat(values[:, None], width, axis=1)
        assert_same_bits(
            place(function, columns, 0, dtype=dtype),
            oracle.arranged(partial(np.full, width), expected),
        )


def test_empty_axes(place):
    empty = np.zeros((0, 5))
    assert_same_bits(place(gr.sum, empty, 0), np.zeros(5))
    assert_same_bits(place(gr.mean, empty, 0), np.full(5, math.nan))
    assert_same_bits(place(gr.sum, empty, 1), np.zeros(0))
    assert_same_bits(place(gr.count_leq, empty, 1), np.int64(0))
    assert_same_bits(place(gr.mean, np.ones(3), where=False), f64(math.nan))


def test_zero_strides(place):
    broadcast = np.broadcast_to(np.array([10, 20, 30]), (4, 3))
    assert_same_bits(place(gr.sum_columns, broadcast), np.array([40, 80, 120]))


def test_batch_independence(place):
    rows = bank.make(bank.ordinary, (64, 4096), np.dtype(f32))
    expected = oracle.total(rows, 1)
    assert_same_bits(place(gr.sum, rows, 1), expected)
    assert_same_bits(place(gr.sum, np.asfortranarray(rows), 1), expected)
    assert_same_bits([place(gr.sum, row) for row in rows], expected)


@pytest.mark.parametrize("strategy", ["auto", "tree"])
def test_chunks_that_cancel_each_other(place, strategy):
    """Each staged chunk, and each thread's share, holds a sum that its neighbour takes back."""
    chunks = np.zeros((4, 140_000, 2))
    chunks[0, :3] = f64([1, 2**-60, 2**-120])[:, None]
    chunks[1, -1], chunks[2, 0] = 1e300, -1e300
    chunks[3, -2:] = f64([-1, -(2**-60)])[:, None]
    actual = place(gr.sum_columns, chunks.reshape(-1, 2), strategy=strategy)
    assert_same_bits(actual, f64([2**-120] * 2))
