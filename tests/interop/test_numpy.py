"""NumPy's arrays of bfloat16, and those that come through DLPack."""

import ml_dtypes
import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import OnlyDlpack, outcome


@pytest.mark.parametrize("spelling", ["bfloat16", ml_dtypes.bfloat16])
def test_bfloat16(spelling):
    values = np.array([1, 2**-8, 2**-30], spelling)
    assert_same_bits(gr.sum(values), ml_dtypes.bfloat16(1 + 2**-7))
    assert_same_bits(gr.sum([1, 2], dtype=spelling), ml_dtypes.bfloat16(3))


class OnlyOldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [OnlyDlpack, OnlyOldDlpack])
def test_dlpack_from_numpy(wrap):
    for dtype in [dtype for dtype in bank.TYPES if dtype != ml_dtypes.bfloat16]:
        values = bank.make(bank.ordinary, (6, 7), dtype)
        for layout in [bank.dense, bank.fortran, bank.backwards, bank.padded]:
            assert_same_bits(
                outcome(gr.sum, wrap(layout(values)), 0), oracle.total(values, 0), dtype
            )
    out = np.zeros(2)
    gr.sum_columns([[1, 2]], wrap(out))
    assert out.tolist() == [1, 2]
