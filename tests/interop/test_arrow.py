"""Arrow and polars: nulls are masked, integers stay integers, and frames follow pandas' rule."""

import numpy as np
import pytest

import gpureduce as gr
from oracle import assert_same_bits
from places import run_python


class OnlyArray:
    def __init__(self, array):
        self.__arrow_c_array__ = array.__arrow_c_array__


class OnlyStream:
    """Its stream can be read once, as a database's can."""

    def __init__(self, chunked):
        self.left = [chunked[:0], chunked]

    def __arrow_c_stream__(self, requested_schema=None):
        return self.left.pop().__arrow_c_stream__(requested_schema)


@pytest.fixture
def pa():
    return pytest.importorskip("pyarrow")


@pytest.fixture
def pl():
    return pytest.importorskip("polars")


@pytest.fixture(params=["polars", "array", "sliced", "chunked", "only-array", "only-stream"])
def column(request):
    if request.param == "polars":
        return request.getfixturevalue("pl").Series
    pa = request.getfixturevalue("pa")

    def chunked(values):
        array = pa.array(values)
        return pa.chunked_array([array[:1], array[:0], array[1:]])

    return {
        "array": pa.array,
        "sliced": lambda values: pa.array([None, *values, None])[1:-1],
        "chunked": chunked,
        "only-array": lambda values: OnlyArray(pa.array(values)),
        "only-stream": lambda values: OnlyStream(chunked(values)),
    }[request.param]


@pytest.fixture(params=["polars", "table", "batch", "reader"])
def frame(request):
    if request.param == "polars":
        return request.getfixturevalue("pl").DataFrame
    pa = request.getfixturevalue("pa")
    return {
        "table": pa.table,
        "batch": pa.record_batch,
        "reader": lambda columns: pa.table(columns).to_reader(1),
    }[request.param]


def test_nulls_are_masked_and_integers_stay_integers(column):
    assert_same_bits(gr.nansum(column([2**53 + 1, None, 2])), np.int64(2**53 + 3))
    assert gr.count_nonzero(column([0, None, 2])) == 1
    assert gr.mean(column([True, None, False])) == 0.5
    assert gr.min(column([3.5, None])) == 3.5
    assert np.isnan(gr.sum(column([1.0, np.nan, None])))
    assert gr.sum(column([None, None])) == gr.sum(column([])) == 0


def test_columns_in_every_role(column):
    assert gr.sum([1, 2, 4], where=column([True, None, False])) == 1
    assert gr.average([1, 50, 3], weights=column([1, None, 1])) == 2
    assert gr.group_sum([1, 2, 4], column([1, None, 0])).tolist() == [4, 1]
    assert gr.bincount(column([0, 9, None]), column([1, None, 1])).tolist() == [1]
    assert gr.histogram(column([0, None, 2]), 2)[0].tolist() == [1, 1]
    assert gr.sum([column([2**53 + 1, None]), [2, 4]], 0).tolist() == [2**53 + 3, 4]
    assert gr.Accumulator().add(column([1, None])).count == 1
    with pytest.raises(ValueError, match="null"):
        gr.histogram([1], column([None, 1, 2]))
    with pytest.raises(TypeError, match=r"^out "):
        gr.sum([[1.0]], 0, out=column([0.0]))
    with pytest.raises(TypeError, match=r"pd\.factorize"):
        gr.group_sum([1], column(["a"]))


def test_frames(frame):
    mixed = {"a": [1, None], "b": [0.5, 0.25], "c": [True, True]}
    assert_same_bits(gr.mean(frame(mixed), 0), [1, 0.375, 1])
    whole = {"a": [2**53 + 1, None], "b": [1, 2]}
    assert_same_bits(gr.sum_columns(frame(whole)), np.array([2**53 + 1, 3]))
    with pytest.raises(ValueError, match=r"column 'a' of a has integers that float64.* round"):
        gr.sum_columns(frame({"a": [2**53 + 1, -(2**53)], "b": [0.5, 0.25]}))
    with pytest.raises(TypeError, match="column 'name' of a"):
        gr.sum(frame({"n": [1], "name": ["x"]}))


def test_other_arrow_types(pa):
    assert gr.sum(pa.chunked_array([pa.array([5, None, 5]).dictionary_encode()])) == 10
    halves = pa.array(np.float16([1, 9]), mask=np.array([False, True]))
    assert_same_bits(gr.sum(halves), np.float16(1))
    with pytest.raises(TypeError, match="timestamp"):
        gr.sum(pa.array([1], pa.timestamp("s", "UTC")))
    with pytest.raises(TypeError, match="dates"):
        gr.sum(pa.array([1], pa.timestamp("s")))


def test_a_dictionary_as_labels_is_its_codes(pa):
    chunks = [pa.array(words).dictionary_encode() for words in (["b", None], ["a", "b"])]
    assert gr.group_sum([1, 2, 4, 8], pa.chunked_array(chunks)).tolist() == [9, 4]
    assert gr.group_sum([1, 2], pa.array([70, 50]).dictionary_encode()).tolist() == [1, 2]
    assert gr.Groups(pa.chunked_array([], chunks[0].type)).size == 0


def test_a_polars_enum_as_labels_is_its_codes(pl):
    labels = pl.Series(["y", None, "x"], dtype=pl.Enum(["x", "y", "z"]))
    assert gr.group_sum([1, 2, 4], labels).tolist() == [4, 1, 0]
    with pytest.raises(TypeError, match=r"pl\.Enum"):
        gr.group_sum([1, 2, 4], labels.cast(pl.Categorical))


def test_other_polars_types(pl):
    vectors = pl.Series([[2**53 + 1, None], [2, 4]], dtype=pl.Array(pl.Int64, 2))
    assert gr.sum(vectors, 0).tolist() == [2**53 + 3, 4]
    assert gr.sum(vectors[:0], 0).tolist() == [0, 0]
    assert gr.sum(pl.Series([{"a": 1, "b": None}, None, {"a": 2, "b": 4}]), 0).tolist() == [3, 4]
    for message, given in [
        ("Int128", pl.Series([1], dtype=pl.Int128)),
        ("drop_nulls", pl.Series([[1], None], dtype=pl.Array(pl.Int64, 1))),
        ("collect", pl.LazyFrame({"a": [1]})),
    ]:
        with pytest.raises(TypeError, match=message):
            gr.sum(given)


@pytest.mark.usefixtures("pl")
def test_only_the_bare_interface_needs_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import gpureduce as gr, polars as pl
column = pl.Series([1, None, 2])
print(gr.sum(column))
class Bare:
    __arrow_c_stream__ = column.__arrow_c_stream__
try:
    gr.sum(Bare())
except TypeError as error:
    print(error)
"""
    assert run_python(code) == "3\na is Arrow data; install pyarrow to read it"
