"""Maps of masked arrays, frames, labelled arrays and quantities."""

import operator

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr

import gpureduce as gr
from gpureduce._arrays import frames
from oracle import assert_same_bits

X, Y = np.array([1.5, -2, 0.25, 8]), np.array([3.0, 7, -1, 0.5])
MISSING = np.array([False, True, False, False])
MASKED = np.ma.MaskedArray(X, MISSING)
WITH_NULL = [1.5, None, 0.25, 8]
WITH_A_MASK = {
    "numpy": lambda: MASKED,
    "pandas": lambda: pd.Series(WITH_NULL, dtype="Float64"),
    "polars": lambda: pytest.importorskip("polars").Series(WITH_NULL),
    "arrow": lambda: pa.array(WITH_NULL),
}


@pytest.mark.parametrize("library", WITH_A_MASK)
def test_a_mask_masks_the_term(library):
    masked = WITH_A_MASK[library]()
    for terms in [gr.map(operator.mul, masked, Y), gr.map(lambda y: y * masked, Y)]:
        assert_same_bits(gr.mean(terms), gr.mean(X * Y, where=~MISSING))
        stored = terms.evaluate()
        assert_same_bits(stored.mask, MISSING)
        assert_same_bits(stored.compressed(), (X * Y)[~MISSING])
    assert gr.sum(Y, where=gr.map(lambda x: x < 1, masked)) == -1
    with pytest.raises(TypeError, match="mask"):
        terms.evaluate(np.empty(4))


def test_the_arrays_of_where_are_read_as_values():
    flags = np.ma.MaskedArray([True, True, False, True], MISSING)
    assert gr.sum(Y, where=gr.map(np.logical_not, flags)) == -1
    assert gr.sum(Y, where=gr.map(lambda n: n > 1, [2, 1, 0, 3])) == 3.5


def test_the_masks_of_where_count_as_arrays():
    arrays = [MASKED.copy() for _ in range(7)]
    assert gr.sum(Y, where=gr.map(lambda *xs: sum(xs) < 3, *arrays[:6])) == -1
    with pytest.raises(ValueError, match="at most 12 arrays and masks"):
        gr.sum(Y, where=gr.map(lambda *xs: sum(xs) < 3, *arrays))


def test_a_container_on_the_left_of_an_operator():
    series = pd.Series(WITH_NULL, dtype="Float64")
    assert_same_bits(gr.sum(gr.map(lambda y: series - y, Y)), gr.sum(X - Y, where=~MISSING))
    with pytest.raises(TypeError, match="arguments of map"):
        gr.map(lambda y: MASKED - y, Y)


def test_range_passes_see_the_masks():
    weights, labels = gr.map(abs, MASKED), np.array([0, 9, 1, 1])
    assert gr.bincount(labels, weights).tolist() == [1.5, 8.25]
    found = gr.histogram(Y, 2, weights=weights, where=gr.map(lambda y: y > 0, Y))
    assert_same_bits(found, gr.histogram(Y, 2, weights=abs(MASKED), where=Y > 0))
    assert_same_bits(
        gr.histogram(Y, gr.map(np.square, labels[[0, 2, 1]])), gr.histogram(Y, [0, 1, 81])
    )
    with pytest.raises(ValueError, match="masked"):
        gr.histogram(Y, gr.map(abs, np.ma.MaskedArray([0, 1, 2, 3], MISSING)))


def test_a_map_selects_records():
    records = np.rec.fromarrays([X, Y])
    found = gr.mean_vector(records, where=gr.map(lambda x: x < 2, MASKED))
    assert found.tolist() == [0.875, 1]


def test_a_stream_is_read_once():
    table = pa.table({"x": X, "y": Y})
    terms = gr.map(np.square, table.to_reader())
    assert gr.sum(terms, 0).tolist() == gr.sum(terms, 0).tolist() == [gr.dot(X, X), gr.dot(Y, Y)]


def test_large_frames(monkeypatch):
    pl = pytest.importorskip("polars")
    monkeypatch.setattr(frames, "MOST_JOINED_BYTES", 16)
    frame, matrix = pl.DataFrame({"x": X, "y": Y}), np.stack([X, Y], 1)
    assert_same_bits(gr.sum(gr.map(np.square, frame), 0), gr.sum(matrix**2, 0))
    assert_same_bits(gr.vecdot(frame, gr.map(abs, matrix)), gr.vecdot(matrix, abs(matrix)))


def test_indexes_must_line_up():
    first, shuffled = pd.Series(X), pd.Series(Y, index=[3, 2, 1, 0])
    terms = gr.map(operator.mul, Y, first)
    assert_same_bits(gr.dot(terms, first), gr.dot(X * Y, X))
    for call in [
        lambda: gr.map(operator.add, first, shuffled),
        lambda: gr.map(operator.add, terms, shuffled),
        lambda: gr.dot(terms, shuffled),
        lambda: gr.group_sum(shuffled, gr.map(lambda x: (x > 0).astype(int), first)),
        lambda: gr.sum(terms, where=gr.map(lambda y: y > 0, shuffled)),
    ]:
        with pytest.raises(ValueError, match="do not line up"):
            call()


def test_dimensions_must_line_up():
    square, row = xr.DataArray(np.outer(X, Y), dims=["a", "b"]), xr.DataArray(Y, dims="b")
    assert_same_bits(gr.map(operator.sub, square, row).evaluate(), np.outer(X, Y) - Y)
    with pytest.raises(ValueError, match="do not line up"):
        gr.map(operator.sub, square.T, row)
    with pytest.raises(ValueError, match="do not line up"):
        gr.count_lt(square.T, gr.map(operator.mul, X[:, None], row))


@pytest.fixture(params=["astropy.units", "pint", "unyt"])
def quantity(request):
    module = pytest.importorskip(request.param)
    return module.unyt_array if request.param == "unyt" else module.Quantity


def test_units_that_agree_are_read_as_magnitudes(quantity):
    length, time = quantity(X, "m"), quantity(Y, "s")
    for function in [
        lambda x, t: x / t + 1,
        lambda x, t: np.sqrt(x**2 + x * x) - x,
        lambda x, t: np.where(t > 0, x**3, x * x * x),
        lambda x, t: np.floor(x / x) * t,
    ]:
        assert_same_bits(gr.sum(gr.map(function, length, time)), gr.sum(function(X, Y)))
    speed = gr.map(operator.truediv, length, time)
    assert gr.count_eq(speed, quantity(X / Y, "m/s")) == 4
    assert gr.sum(gr.map(lambda a, x: np.sin(a) * np.log(x / x), quantity(Y, "rad"), length)) == 0


def test_units_that_differ_are_refused(quantity):
    metres, kilometres = quantity(X, "m"), quantity(Y, "km")
    for call in [
        lambda: gr.map(operator.sub, metres, kilometres),
        lambda: gr.map(lambda a, b: a * a < a * b, metres, kilometres),
        lambda: gr.map(lambda a: np.where(a > 0, a, kilometres), metres),
        lambda: gr.map(np.maximum, gr.map(abs, metres), kilometres),
        lambda: gr.count_lt(gr.map(abs, metres), kilometres),
        lambda: gr.histogram(gr.map(abs, metres), quantity(np.arange(3.0), "km")),
        lambda: gr.map(abs, metres).evaluate(kilometres),
        lambda: gr.Accumulator().add(gr.map(abs, metres)).add(kilometres),
    ]:
        with pytest.raises(ValueError, match="unit"):
            call()
    with pytest.raises(ValueError, match="would have to convert"):
        gr.map(np.sin, quantity(X, "degree"))
    with pytest.raises(ValueError, match="exp in a map"):
        gr.map(lambda a, b: np.exp(a / b), metres, kilometres)


def test_a_refusal_that_a_library_hides_is_raised_again():
    metres = pytest.importorskip("unyt").unyt_array(X, "m")
    with pytest.raises(TypeError, match="arguments of map"):
        gr.map(lambda x: metres == x, X)
