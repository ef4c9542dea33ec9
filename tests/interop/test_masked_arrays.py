"""The masks of `numpy.ma` are honoured on every operand."""

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

VALUES = bank.make(bank.ordinary, (40, 70), np.dtype("float64"))
MISSING, OTHER, WHERE = bank.generator("host").random((3, 40, 70)) < 0.3


@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_every_mask_is_honoured(device, axis):
    x, y = np.ma.array(VALUES, mask=MISSING), np.ma.array(VALUES[::-1], mask=OTHER)
    assert_same_bits(gr.mean(x, axis, device=device), oracle.mean(VALUES, axis, where=~MISSING))
    actual = gr.sum(x, axis, where=WHERE, device=device)
    assert_same_bits(actual, oracle.total(VALUES, axis, where=WHERE & ~MISSING))
    actual = gr.count_leq(x, y, axis=axis, where=WHERE[0], device=device)
    keep = WHERE[0] & ~MISSING & ~OTHER
    assert_same_bits(actual, oracle.count_leq(VALUES, VALUES[::-1], axis, keep))
    actual = gr.count_leq(0, y[0], axis=axis and 0, device=device)
    assert_same_bits(actual, oracle.count_leq(0, VALUES[-1], None, ~OTHER[0]))


def test_masked_corner_cases(device):
    hidden_nan = np.ma.masked_invalid([[1, np.nan], [2, np.inf]])
    assert_same_bits(gr.sum_columns(hidden_nan, device=device, strategy="shared"), [3.0, 0.0])
    assert_same_bits(gr.mean_vector(hidden_nan, device=device), [1.5, np.nan])
    assert gr.sum(np.ma.array([1, 2]), device=device) == 3
    assert gr.count_leq([1, 2], np.ma.masked, device=device) == 0
    assert gr.sum([1, 2, 4], where=np.ma.array([True] * 3, mask=[0, 1, 0]), device=device) == 5
    assert gr.sum([np.ma.array([1, 2], mask=[0, 1]), [4, 8]], device=device) == 13
