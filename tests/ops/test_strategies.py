"""The four strategies give the same bits, and escape the races of hand-written kernels."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from checks import check_counts, expected_sum, mask_of
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")

STRATEGIES = ["atomic", "thread", "shared", "tree"]
f32, f64 = np.float32, np.float64
strategies = pytest.mark.parametrize("strategy", ["auto", "atomic", "thread", "shared", "tree"])


@pytest.mark.sweep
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
