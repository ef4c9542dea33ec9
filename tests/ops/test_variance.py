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
