"""Inputs that hand-written kernels and other libraries get wrong."""

import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")

f32, f64 = np.float32, np.float64
strategies = pytest.mark.parametrize("strategy", ["auto", "atomic", "thread", "shared", "tree"])


@strategies
def test_race_of_the_count(place, strategy):
    five = np.arange(5)
    assert_same_bits(place(gr.count_leq, five, five, strategy=strategy), np.int64(5))
    assert_same_bits(place(gr.count_leq, five, five, np.ones(1), strategy=strategy), [5.0])


@strategies
def test_races_of_the_columns(place, strategy):
    pairs = np.tile(f32([1, -1]), (1024, 1))
    assert_same_bits(place(gr.sum_columns, pairs, strategy=strategy), f32([1024, -1024]))
    filled = place(gr.sum_columns, pairs, f32([7, 7]), strategy=strategy)
    assert_same_bits(filled, f32([1024, -1024]))
    ramp = np.repeat(np.arange(128, dtype=f32)[:, None], 4, axis=1)
    assert_same_bits(place(gr.sum_columns, ramp, strategy=strategy), f32([8128] * 4))


def test_race_of_the_block_shape(place):
    ones = np.ones(192, f32)
    assert_same_bits(place(gr.sum, ones), f32(192))
    assert_same_bits(place(gr.sum, ones.reshape(8, 24)), f32(192))
    assert_same_bits(place(gr.sum_columns, ones.reshape(192, 1), strategy="tree"), f32([192]))
    assert_same_bits(place(gr.sum, np.full(192, f32(2) * f32(0.5) / f32(0.1))), f32(1920))


@pytest.mark.large
def test_race_of_the_mean_vector(place):
    field = np.zeros((100, 100, 100, 3))
    field[..., 1] = 1
    assert_same_bits(place(gr.mean_vector, field), [0.0, 1.0, 0.0])
    records = field.view([("x", f64), ("y", f64), ("z", f64)])[..., 0]
    assert_same_bits(gr.mean_vector(records, device=place.device), [0.0, 1.0, 0.0])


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
        (gr.sum, np.int64([2**62] * 3), None, np.int64(-(2**62))),
        (gr.sum, np.int64([2**62] * 3), f64, f64(3 * 2**62)),
        (gr.sum, np.array([1, 2, 3, 4], ">f4"), None, f32(10)),
    ],
)
def test_traps_in_exact_arithmetic(place, function, values, dtype, expected):
    assert_same_bits(place(function, values, dtype=dtype), expected)
    for width in (4, 37):
        columns = np.repeat(values[:, None], width, axis=1)
        assert_same_bits(place(function, columns, 0, dtype), np.full(width, expected))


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


def test_byte_order_in_a_comparison(place):
    assert place(gr.count_leq, np.array([1, 2, 3, 4], ">f4"), 2) == 2


def test_lossy_promotion(place):
    x, y = np.int64([2**60 + 1] * 2), f64([2**60] * 2)
    assert place(gr.count_leq, x, y) == 0
    assert place(gr.count_leq, y, x) == 2
    assert place(gr.count_leq, np.int64([-1, 2**63 - 1]), np.uint64([2**64 - 1, 2**63 - 2])) == 1


def test_only_a_built_in_number_is_rounded_to_the_array(place):
    tenth = f32([0.1, 0.1])
    assert place(gr.count_leq, tenth, 0.1) == 2
    assert place(gr.count_leq, tenth, f64(0.1)) == 0
    # Through a double, this int would be rounded twice, and down.
    assert place(gr.count_leq, f32([2**100 + 2**77] * 2), 2**100 + 2**76 + 1) == 2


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
