"""CuPy's arrays: reversed views, bfloat16, managed memory, and inside xarray."""

import ml_dtypes
import numpy as np
import pytest
import xarray as xr

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import OnlyDlpack

pytestmark = pytest.mark.hardware

VALUES = bank.make(bank.ordinary, (300, 70), np.dtype("float32"))


def test_cupy_reversed_views_by_either_protocol(cupy):
    view = cupy.asarray(VALUES)[::-1, ::-2]
    expected = oracle.total(VALUES[::-1, ::-2], 0)
    assert_same_bits(gr.sum(view, 0).get(), expected)
    assert_same_bits(gr.sum(OnlyDlpack(view), 0), expected)


def test_cupy_bfloat16_and_managed_memory(cupy):
    values = np.array([1, 2**-8, 2**-30], ml_dtypes.bfloat16)
    assert_same_bits(gr.sum(cupy.asarray(values)).get(), ml_dtypes.bfloat16(1 + 2**-7))
    managed = cupy.ndarray(8, np.float32, cupy.cuda.malloc_managed(32))
    managed.fill(3)
    assert gr.sum(managed).item() == 24


def test_xarray_over_cupy(cupy):
    labelled = xr.DataArray(cupy.asarray(VALUES))
    assert_same_bits(gr.sum(labelled, 0).get(), oracle.total(VALUES, 0))
