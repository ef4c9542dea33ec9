"""Host input as people have it, against the real libraries."""

import array
import datetime
import tracemalloc

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import OnlyDlpack

VALUES = bank.make(bank.ordinary, (40, 70), np.dtype("float64"))
MISSING, OTHER, WHERE = bank.generator("host").random((3, 40, 70)) < 0.3


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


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


def test_buffers_and_lists(tmp_path):
    mapped = np.memmap(tmp_path / "values", np.int16, "w+", shape=3)
    mapped[:] = [1, 2, 4]
    for given in [
        array.array("h", [1, 2, 4]),
        memoryview(array.array("q", [1, 9, 2, 9, 4]))[::2],
        [[1], (2,), np.array([4])],
        np.memmap(tmp_path / "values", np.int16, "r"),
        range(3, 5),
    ]:
        assert_same_bits(gr.sum(given), np.int64(7))
    assert_same_bits(gr.sum(bytearray([1, 2, 4])), np.uint64(7))
    out = array.array("d", [9, 9])
    assert gr.sum_columns([[1, 2], [3, 4]], out) is out
    assert out.tolist() == [4, 6]


@pytest.mark.parametrize("spelling", ["bfloat16", ml_dtypes.bfloat16])
def test_bfloat16(spelling):
    values = np.array([1, 2**-8, 2**-30], spelling)
    assert_same_bits(gr.sum(values), ml_dtypes.bfloat16(1 + 2**-7))
    assert_same_bits(gr.sum([1, 2], dtype=spelling), ml_dtypes.bfloat16(3))


def records(offsets, dtype="<f4", itemsize=None):
    layout = {"names": list("xyz"), "formats": [dtype] * 3, "offsets": offsets}
    found = np.zeros((5, 2), np.dtype(layout | ({"itemsize": itemsize} if itemsize else {})))
    for number, name in enumerate("xyz"):
        found[name] = np.arange(10).reshape(5, 2) * (number + 1)
    return found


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


def test_lists_keep_the_masks_of_their_items():
    assert gr.sum([pd.Series([1, None], dtype="Int64"), pd.Series([2, 4])]) == 7
    assert gr.sum([2**53 + 1, np.ma.masked, -(2**53)]) == 1


def test_bytes_are_a_buffer():
    assert gr.sum(b"abc") == 294


def test_masked_records():
    masked = np.ma.array(records([0, 4, 8]))
    masked["x"][1:] = np.ma.masked
    assert gr.mean_vector(masked).tolist() == [0.5, 9, 13.5]


def test_pandas_nan_is_a_value_and_na_is_masked(device):
    assert np.isnan(gr.sum(pd.Series([1, np.nan]), device=device))
    for dtype, total in [
        ("Int8", np.int64(5)),
        ("UInt64", np.uint64(5)),
        ("Float32", np.float32(5)),
    ]:
        series = pd.Series([1, None, 4], dtype=dtype)
        for given in (series, series.array, pd.Index(series)):
            assert_same_bits(gr.sum(given, device=device), total)
        assert gr.mean(series, device=device) == 2.5
        assert gr.sum([1, 2, 4], where=series < 9, device=device) == 5
    assert gr.sum(pd.Series([2**60 + 1, None], dtype="Int64"), device=device) == 2**60 + 1


def test_data_frames(device):
    assert_same_bits(gr.sum_columns(pd.DataFrame(VALUES), device=device), oracle.total(VALUES, 0))
    mixed = pd.DataFrame(
        {"a": [1, 2], "b": [0.5, 0.25], "c": [True, True], "d": pd.array([None, 7], "Int64")}
    )
    assert_same_bits(gr.mean(mixed, 0, device=device), [1.5, 0.375, 1, 7])
    assert_same_bits(gr.sum(pd.DataFrame(), device=device), 0.0)
    with pytest.raises(ValueError, match=r"column 'big' of a has integers that float64.* round"):
        gr.sum(pd.DataFrame({"big": [2**60 + 1], "small": [0.5]}))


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


def test_xarray_is_read_as_its_array(device):
    labelled = xr.DataArray(VALUES, dims=("y", "x"))
    assert type(gr.sum(labelled, 0, device=device)) is np.ndarray
    assert_same_bits(gr.sum(labelled.T, 1, device=device), oracle.total(VALUES, 0))
    assert_same_bits(gr.mean(labelled.variable, device=device), oracle.mean(VALUES))


class OnlyOldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.array.__dlpack__(stream=stream)


@pytest.mark.parametrize("wrap", [OnlyDlpack, OnlyOldDlpack])
def test_dlpack_from_numpy(wrap):
    for dtype in [dtype for dtype in bank.TYPES if dtype != ml_dtypes.bfloat16]:
        values = bank.make(bank.ordinary, (6, 7), dtype)
        for layout in [bank.dense, bank.fortran, bank.backwards, bank.padded]:
            assert_same_bits(gr.sum(wrap(layout(values)), 0), oracle.total(values, 0), dtype)
    out = np.zeros(2)
    gr.sum_columns([[1, 2]], wrap(out))
    assert out.tolist() == [1, 2]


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
        (TypeError, "Python objects", {1: 2}),
        (TypeError, "Python objects", [datetime.date(2020, 1, 1)]),
        (TypeError, "dates", np.array(["2020-01-01"], "datetime64[D]")),
        (TypeError, "time spans", np.array([1], "timedelta64[s]")),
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


def test_unlike_records_are_refused():
    with pytest.raises(TypeError, match="all of one type"):
        gr.mean_vector(np.zeros(2, "f4,f8"))
