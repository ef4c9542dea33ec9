"""Variances and standard deviations: `ddof`, constant data, and the standard library's bits."""

import statistics
from fractions import Fraction

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
import oracle
from oracle import assert_same_bits

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))
f32, f64 = np.float32, np.float64


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@pytest.mark.parametrize(
    "ddof", [1, 4, 5, 6, -3, 0.1, 5 - 2.0**-50, 5e-324, -1e308, 2**70 + 1, np.inf, Fraction(3, 2)]
)
def test_ddof_is_taken_exactly(place, ddof):
    for dtype in bank.ONE_OF_EACH_SIZE:
        array = bank.make(bank.ordinary, (9, 5), dtype)
        for name in ("var", "nanstd", "mean_var"):
            checks.check(place, name, array, axis=1, ddof=ddof)


def test_correction_is_ddof(place):
    assert_same_bits(place(gr.std, CUBE, correction=1), oracle.of_one_array("std", CUBE, ddof=1))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.large
def test_constant_columns(place):
    assert_same_bits(place(gr.std, np.tile(f32([300, -70]), (2_000_000, 1)), 0), f32([0, 0]))


@pytest.mark.usefixtures("both_passes")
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


@pytest.mark.sweep
@bank.over("dtype", bank.FLOATS[:2])
@bank.over("values", [bank.ordinary, *bank.FLOAT_VALUES])
def test_norms_of_rows_of_16_bit_floats(gpu_place, values, dtype):
    """They have kernels of their own, for threads, warps and blocks that share a row."""
    for shape in [(9, 40), (3, 1001), (70_001,)]:
        array = bank.make(values, shape, dtype)
        for options in ({}, {"dtype": "float32"}, {"where": bank.masks(shape)[0]}):
            expected = gr.norm(array, axis=-1, device="cpu", **options)
            assert_same_bits(gpu_place(gr.norm, array, axis=-1, **options), expected)


@bank.over("dtype", bank.FLOATS[:2])
def test_a_norm_of_16_bit_floats_that_is_a_tie(place, dtype):
    """The squares add up to that of a midpoint, and then a tiny one decides."""
    side, others = (2048, [1, 64, 0]) if dtype == np.float16 else (256, [1, 16, 16])
    rows = np.zeros((2, 640), dtype)
    rows[:, [0, 100, 200, 300]] = side, *others
    rows[1, 639] = 2.0**-24
    assert_same_bits(place(gr.norm, rows, axis=1), np.array([side, side + 2], dtype))
