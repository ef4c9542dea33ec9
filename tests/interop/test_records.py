"""NumPy's arrays of records, read as vectors in any layout and under any mask."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpureduce as gr
from bank import records


@pytest.mark.parametrize(
    "given",
    [
        records([0, 4, 8]),
        records([8, 4, 0]),
        records([1, 6, 11], ">f4", 17),
        records([0, 4, 12]),
        records([0, 2, 4], ml_dtypes.bfloat16),
        records([0, 4, 8]).view(np.recarray),
    ],
    ids=["packed", "reversed", "unaligned", "uneven", "bfloat16", "recarray"],
)
def test_records(device, given):
    assert gr.mean_vector(given, device=device).tolist() == [4.5, 9, 13.5]
    assert gr.mean_vector(given, where=[True, False], device=device).tolist() == [4, 8, 12]
    assert gr.sum(given["y"], device=device) == 90


def test_records_take_every_kind_of_mask():
    records = np.array([(1, 1), (3, 3)], "f8,f8")
    for where in [
        [0, 1],
        [np.ma.masked_array(True, True), True],
        np.ma.masked_array([True, True], [True, False]),
        pd.Series([None, True], dtype="boolean"),
        xr.DataArray([False, True]),
    ]:
        assert gr.mean_vector(records, where=where).tolist() == [3, 3]
    with pytest.raises(ValueError, match="do not line up"):
        gr.mean_vector(
            xr.DataArray(records, {"t": [0, 1]}), where=xr.DataArray([True, False], {"t": [1, 0]})
        )


def test_masked_records():
    masked = np.ma.array(records([0, 4, 8]))
    masked["x"][1:] = np.ma.masked
    assert gr.mean_vector(masked).tolist() == [0.5, 9, 13.5]


def test_unlike_records_are_refused():
    with pytest.raises(TypeError, match="all of one type"):
        gr.mean_vector(np.zeros(2, "f4,f8"))
