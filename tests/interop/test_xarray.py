"""xarray in memory is read as its array. test_dask.py covers the lazy kind."""

import numpy as np
import xarray as xr

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

VALUES = bank.make(bank.ordinary, (40, 70), np.dtype("float64"))


def test_xarray_is_read_as_its_array(device):
    labelled = xr.DataArray(VALUES, dims=("y", "x"))
    assert type(gr.sum(labelled, 0, device=device)) is np.ndarray
    assert_same_bits(gr.sum(labelled.T, 1, device=device), oracle.total(VALUES, 0))
    assert_same_bits(gr.mean(labelled.variable, device=device), oracle.mean(VALUES))
