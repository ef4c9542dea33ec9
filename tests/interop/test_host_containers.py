"""What holds across host containers: labels line up, nothing is copied, only numbers pass."""

import datetime
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpureduce as gr
from bank import records
from places import OnlyDlpack


def test_labels_must_line_up():
    series = pd.Series([1, 2], ["a", "b"])
    frame = pd.DataFrame([[1, 1], [3, 3]], ["a", "b"], ["b", "a"])
    grid = xr.DataArray([[1, 2], [3, 4]], dims=("y", "x"), coords={"x": [10, 20]})
    assert gr.count_leq(series, series + 1) == 2
    assert gr.count_leq(frame, series[::-1]) == 2
    assert gr.count_leq(grid, grid[0]) == 2
    assert gr.count_leq(series, [2, 1]) == 1
    for x, y in [(series, series[::-1]), (frame, series), (grid, grid.T), (grid, grid[:, ::-1])]:
        with pytest.raises(ValueError, match="labels of x and y do not line up"):
            gr.count_leq(x, y)
    with pytest.raises(ValueError, match="labels of a and where"):
        gr.sum(series, where=(series > 1)[::-1])


def test_one_strided_buffer_is_never_copied():
    values = np.ones((2**19, 2))
    frame, masked = pd.DataFrame(values, copy=False), np.ma.array(values, mask=values > 1)
    nullable = pd.Series(pd.array(values[:, 0], "Float64"))
    given = [frame, frame[0], masked, nullable, xr.DataArray(values), OnlyDlpack(values)]
    given += [memoryview(values), values.astype(">f8")[::-1]]
    for item in given:
        gr.sum(item)
        tracemalloc.start()
        gr.count_leq(item, item)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 100_000, type(item)


class Lazy:
    def __dask_graph__(self):
        return {}

    def __array__(self):
        raise AssertionError("it was loaded")


@pytest.mark.parametrize(
    ("error", "message", "given"),
    [
        (TypeError, "strings", ["1", "2"]),
        (TypeError, "strings", "12"),
        (TypeError, "Python objects", [1, None]),
        (TypeError, "Python objects", [10**30]),
        (TypeError, r"pass list\(a.values\(\)\)", {1: 2}),
        (TypeError, r"dict_values, and no array; pass list\(a\)", {1: 2}.values()),
        (TypeError, r"generator, and no array; pass list\(a\)", (n for n in range(3))),
        (TypeError, "Python objects", [datetime.date(2020, 1, 1)]),
        (TypeError, "dates", np.array(["2020-01-01"], "datetime64[D]")),
        (TypeError, "records", records([0, 4, 8])),
        (TypeError, "float8_e4m3fn", np.zeros(2, ml_dtypes.float8_e4m3fn)),
        (ValueError, "is ragged", [[1, 2], [3]]),
        (TypeError, "is sparse", pd.Series(pd.arrays.SparseArray([0.0, 1.0]))),
        (TypeError, "category", pd.Series([1, 2], dtype="category")),
        (TypeError, "column 'name' of a", pd.DataFrame({"n": [1], "name": ["x"]})),
        (TypeError, "dates", pd.Series(pd.to_datetime(["2020-01-01"]))),
        (TypeError, "Dataset", xr.Dataset({"v": ("x", [1])})),
        (TypeError, "Dask", Lazy()),
        (TypeError, "DLPack", OnlyDlpack(np.zeros(2, ">f8"))),
        (TypeError, "complex256", np.zeros(2, np.clongdouble)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_numbers_is_refused_by_name(error, message, given):
    with pytest.raises(error, match=message):
        gr.sum(given)
