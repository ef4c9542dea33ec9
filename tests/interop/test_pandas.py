"""pandas: missing values, mixed columns, and large frames read in bounded memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bank
import gpureduce as gr
import oracle
from gpureduce._arrays import frames
from gpureduce._arrays.adapters import pandas as adapter
from gpureduce._chunked import frames as chunked
from oracle import assert_same_bits
from places import run_python

VALUES = bank.make(bank.ordinary, (40, 70), np.dtype("float64"))


def test_nan_and_na_are_missing(device):
    assert gr.sum(pd.Series([1, np.nan]), device=device) == 1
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


def column_by_column(matrix):
    frame = pd.DataFrame(index=range(len(matrix)))
    for place, column in enumerate(matrix.T):
        frame[place] = column
    return frame


def peak_bytes(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(params=[8, 200])
def small_pieces(request, monkeypatch):
    for module in (frames, adapter, chunked):
        monkeypatch.setattr(module, "MOST_JOINED_BYTES", request.param)


@pytest.mark.usefixtures("small_pieces")
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("nullable", [False, True])
def test_pieces_give_the_bits_of_one_matrix(device, nullable):
    matrix, other = bank.make(bank.cancelling, (2, 9, 5), np.dtype("float64"))
    frame, where = column_by_column(matrix), np.arange(45).reshape(9, 5) % 7 > 0
    if nullable:
        frame = frame.astype("Float64")
        frame.iloc[2, 3] = pd.NA
        matrix = np.ma.masked_array(matrix, frame.isna().to_numpy())

    def check(function, *args, **options):
        def call(given):
            return function(*(given if a is ... else a for a in args), device=device, **options)

        assert_same_bits(call(frame), call(matrix), (function, options))

    for axis in (None, 0, 1):
        for function in (gr.sum, gr.mean_var, gr.argmax, gr.minmax, gr.any):
            check(function, ..., axis=axis, where=where, keepdims=axis == 0)
        check(gr.std, ..., axis=axis, ddof=1, dtype="f4")
        for y in (..., 0.5, other[0], other[:, :1], np.stack([other, -other])):
            check(gr.count_leq, ..., y, axis=axis)
        check(gr.average, other, axis, ...)
    check(gr.vecdot, other[:, 0], ..., axis=0)
    check(gr.sum_columns, ...)
    check(gr.mean_vector, ...)
    check(gr.group_mean, ..., np.arange(9) % 3)
    check(gr.group_var, ..., np.arange(5) % 2, axis=1, ddof=1)
    check(gr.histogram, ..., 4, density=True)
    out = np.zeros(5, np.float32)
    assert gr.sum(frame, 0, out=out, device=device) is out
    assert_same_bits(out, gr.sum(matrix, 0, np.float32))
    assert_same_bits(gr.Accumulator().add(frame).sum(), gr.sum(matrix))


@pytest.mark.usefixtures("small_pieces")
def test_pieces_are_checked_as_a_whole_is():
    frame, out = column_by_column(np.ones((30, 2))), np.zeros(2)
    with pytest.raises(ValueError, match="do not line up"):
        gr.count_leq(frame, frame[::-1])
    with pytest.raises(IndexError, match="label 5, at position 1,"):
        gr.group_sum(frame, [0, 5], 2, axis=1)
    frame[1] = 2**53 + 1
    with pytest.raises(ValueError, match="would round"):
        gr.sum(frame, 0, out=out)
    assert not out.any()


def test_a_frame_with_a_column_added_later_is_not_copied():
    rows = 6_000_000
    frame = pd.DataFrame(np.ones((rows, 2)), copy=False)
    frame[2] = 2.0
    for call, expected in [
        (lambda: gr.sum(frame), 4 * rows),
        (lambda: gr.sum_columns(frame)[2], 2 * rows),
        (lambda: gr.any(frame, 1).all(), True),
        (lambda: gr.histogram(frame, 2)[0][1], rows),
    ]:
        found, peak = peak_bytes(call)
        assert found == expected
        assert peak < 48 << 20


def test_long_indexes_are_compared_in_bounded_memory():
    length = 12_000_000
    values = np.zeros(length, np.int8)
    x = pd.Series(values, copy=False)
    y = pd.Series(values, np.arange(length, dtype=float), copy=False)
    found, peak = peak_bytes(lambda: gr.count_eq(x, y))
    assert found == length
    assert peak < 32 << 20
    y.index = np.minimum(y.index, length - 2)
    with pytest.raises(ValueError, match="do not line up"):
        gr.count_eq(x, y)


def test_pandas_before_numpy_extension_array_had_that_name():
    code = """
import pandas as pd, gpureduce as gr
vars(pd.arrays).pop("NumpyExtensionArray", None)
print(gr.sum(pd.Series([1, None, 2], dtype="Int64")), gr.sum(pd.Series([4]).array))
"""
    assert run_python(code) == "3 4"


@pytest.mark.parametrize("size", [None, 2])
@pytest.mark.parametrize("kind", [list, np.array, pd.Series])
def test_string_labels_are_told_to_factorize(kind, size):
    with pytest.raises(TypeError, match=r"^labels .*pd\.factorize"):
        gr.group_sum([1, 2], kind(["a", "b"]), size)


@pytest.mark.parametrize("kind", [pd.Categorical, pd.CategoricalIndex, pd.Series])
def test_categorical_labels_are_their_codes(kind):
    labels = kind(pd.Categorical([None, "x", "y"], ["x", "y", "z"]))
    assert gr.group_sum([1, 2, 4], labels).tolist() == [2, 4, 0]
    assert gr.group_last([1, 2, 4], gr.Groups(labels), fill=-1).tolist() == [2, 4, -1]
    assert gr.group_sum([1, 2, 4], labels, 1, mode="drop").tolist() == [2]


def test_labels_and_weights_keep_their_index():
    labels, other = pd.Series(["x", "y"], dtype="category"), pd.Series([1, 2], index=[1, 0])
    for call in [
        lambda: gr.group_sum(other, labels),
        lambda: gr.group_sum(other, gr.Groups(labels)),
        lambda: gr.group_sum([1, 2], labels, weights=other),
    ]:
        with pytest.raises(ValueError, match="do not line up"):
            call()
