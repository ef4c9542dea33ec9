"""Inputs whose extremes, variances and products other libraries get wrong."""

import statistics
from math import inf, nan

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")

f32, f64, i64 = np.float32, np.float64, np.int64


def check_alone_and_as_columns(place, function, arrays, expected):
    assert_same_bits(place(function, *arrays), expected)
    for width in (4, 37):
        columns = [np.repeat(array[:, None], width, axis=1) for array in arrays]
        along = gr.vecdot if function is gr.dot else function
        assert_same_bits(place(along, *columns, axis=0), np.full(width, expected))


@pytest.mark.parametrize(
    ("function", "values", "expected"),
    [
        (gr.var, np.tile(np.float16([2, -2]), 20_000), np.float16(4)),
        (gr.var, f64([0.1] * 7), f64(0)),
        (gr.var, 1e9 + f64([1, 2, 3]), f64(2 / 3)),
        (gr.var, f64([0.1, 0.7]), f64(0.08999999999999998)),
        (gr.var, f64([1e308, -1e308]), f64(inf)),
        (gr.var, f64([1, inf]), f64(nan)),
        (gr.var, i64([2**62 + 1, 2**62 - 1]), f64(1)),
        (gr.std, f64([0, 1, 10]), f64(4.4969125210773475)),
        (gr.std, f64([1e308, -1e308]), f64(1e308)),
        (gr.std, f64([0, 1e-323]), f64(5e-324)),
        (gr.norm, f64([3, 4]) * 2.0**-600, f64(5 * 2.0**-600)),
        (gr.norm, f64([3, 4]) * 2.0**600, f64(5 * 2.0**600)),
        (gr.norm, f64([inf, -inf]), f64(inf)),
        (gr.norm, f64([inf, nan]), f64(nan)),
        (gr.min, f64([4, nan, 9, nan]), f64(nan)),
        (gr.max, f64([4, nan, 9, nan]), f64(nan)),
        (gr.max, f64([1, -nan]), f64(nan)),
        (gr.argmin, f64([4, nan, 9, nan]), i64(1)),
        (gr.argmax, f64([4, nan, 9, nan]), i64(1)),
        (gr.argmax, f64([-inf] * 5), i64(0)),
        (gr.argmin, f64([0.0, -0.0]), i64(0)),
        (gr.argmax, f64([-0.0, 0.0]), i64(0)),
        (gr.nanargmax, f64([nan, -inf]), i64(1)),
        (gr.min, f64([0.0, -0.0]), f64(-0.0)),
        (gr.min, f64([-0.0, 0.0]), f64(-0.0)),
        (gr.max, f64([0.0, -0.0]), f64(0.0)),
        (gr.max, f64([-0.0, 0.0]), f64(0.0)),
        (gr.nanmax, f64([nan, nan]), f64(nan)),
        (gr.nansum, f64([nan, nan]), f64(0)),
        (gr.count_nonzero, f64([nan, -0.0, 5e-324]), i64(2)),
    ],
)
def test_traps_of_one_array(place, function, values, expected):
    check_alone_and_as_columns(place, function, [values], expected)


@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (f64([1, 1, 2**-600]), f64([1, 2**-53, 2**-600]), f64(1 + 2**-52)),
        (np.int32([2**31 - 1, 1 - 2**31]), f32([1 + 2**-23, 1]), f64(256 - 2**-23)),
        (f64([1e300, 1e300, 3]), f64([1e300, -1e300, 2]), f64(6)),
        (f64([1e300, 1]), f64([1e300, -inf]), f64(-inf)),
        (f64([0, 1]), f64([inf, 1]), f64(nan)),
        (f64([1e-300]), f64([-1e-300]), f64(-0.0)),
        (f64([0.1] * 200), f64([0.1] * 200), f64(2 + 2**-51)),
        (i64([2**62 + 1, 3]), i64([4, 5]), i64(19)),
        (np.int8([127] * 3), np.int8([127] * 3), i64(48387)),
    ],
)
def test_traps_of_products(place, x, y, expected):
    check_alone_and_as_columns(place, gr.dot, [x, y], expected)


def test_weights(place):
    values = f64([1, 2, 3])
    assert_same_bits(place(gr.average, values, weights=f64([1e17, 1, -1e17])), f64(-2e17))
    assert_same_bits(place(gr.average, values, weights=f64([1, -2, 1])), f64(nan))
    holed = f64([1, nan, 4])
    assert_same_bits(place(gr.average, holed, weights=f64([2, inf, 1]), skipna=True), f64(2))
    assert_same_bits(place(gr.average, holed, skipna=True), f64(2.5))
    assert_same_bits(place(gr.average, values), f64(2))


@pytest.mark.large
def test_constant_columns(place):
    assert_same_bits(place(gr.std, np.tile(f32([300, -70]), (2_000_000, 1)), 0), f32([0, 0]))


def test_empty_axes(place):
    empty = np.zeros((0, 5))
    assert_same_bits(place(gr.max, empty, 1), np.zeros(0))
    with pytest.raises(ValueError, match="max has nothing to choose from: axis 0"):
        place(gr.max, empty, 0)
    assert_same_bits(place(gr.minmax, np.int8([1]), where=False), (np.int8(127), np.int8(-128)))
    assert_same_bits((place(gr.any, empty), place(gr.all, empty)), (np.False_, np.True_))


def test_layout_does_not_leak(place):
    rows = np.asfortranarray([[5, 6, 9], [0, 7, 8]])
    assert (place(gr.argmax, rows), place(gr.argmin, rows)) == (2, 3)


@pytest.mark.parametrize("values", [bank.ordinary, bank.offset, bank.ties, bank.tiny])
def test_the_bits_of_the_statistics_module(place, values):
    for length in (1, 2, 3, 16, 100, 3001):
        array = bank.make(values, (length,), np.dtype(f64))
        for ours, theirs in [
            (gr.mean, statistics.mean),
            (gr.var, statistics.pvariance),
            (gr.std, statistics.pstdev),
        ]:
            assert_same_bits(place(ours, array), f64(theirs(array.tolist())), (ours, length))
