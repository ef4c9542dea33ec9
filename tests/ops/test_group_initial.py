"""The ``initial`` of `group_sum` in every form that users hold it, and the type of the result."""

import datetime

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from ml_dtypes import bfloat16

import bank
import gpureduce as gr
import oracle
from gpureduce._arrays.adapter import unit_of
from oracle import assert_same_bits

FLOAT64 = np.dtype("float64")
BIG, LABELS = 2.0**60, np.array([0, 0])


def onto(values, labels, initial, weights=None, dtype=None):
    """The oracle's sums along axis 0, with each row of ``initial`` as one more element."""
    weights = np.ones(len(values)) if weights is None else weights
    rows = []
    for group, first in enumerate(initial):
        terms = np.concatenate([values[labels == group], first[None]])
        own = np.r_[weights[labels == group], 1].reshape(-1, *[1] * first.ndim)
        rows.append(oracle.dot(terms, np.broadcast_to(own, terms.shape), 0, True, dtype))
    return np.stack(rows)


def cancelling(rows=12, columns=4, size=3):
    """Values and initial elements whose large parts cancel, so that two roundings would show."""
    values, labels = bank.make(bank.ordinary, (rows, columns), FLOAT64), np.arange(rows) % size
    initial = BIG * np.arange(1, size * columns + 1).reshape(size, columns)
    values[:size] = -initial
    return values, labels, initial


@pytest.mark.parametrize(
    ("values", "initial", "expected"),
    [
        ("float32", np.float64([0.1]), "float64"),
        ("float32", np.float64(0.1), "float64"),
        ("float32", [0.1], "float64"),
        ("float32", np.int32([2**24 + 1]), "float64"),
        ("float32", np.int64([2**40 + 1]), "float64"),
        ("float32", np.float16([0.5]), "float32"),
        ("float32", 0.5, "float32"),
        ("float16", np.array([3], bfloat16), "float32"),
        ("float16", 3, "float16"),
        ("int8", 1000, "int64"),
        ("int8", 0.5, "float64"),
        ("int8", True, "int64"),
        ("int8", np.float32([0.5]), "float64"),
        ("uint8", [-7], "float64"),
        ("uint8", np.uint16([7]), "uint64"),
    ],
)
def test_the_type_is_that_of_numpys_add(place, values, initial, expected):
    found = place(gr.group_sum, np.array([1, 2], values), LABELS, initial=initial)
    first = np.asarray(initial).astype(np.float64).reshape(1)
    assert_same_bits(found, (first + 3).astype(expected))


def test_weights_have_a_say_in_the_type(place):
    ones = np.ones(2, np.float32)
    found = place(gr.group_sum, ones, LABELS, weights=np.array([BIG, 1]), initial=-ones[:1] * BIG)
    assert_same_bits(found, np.array([1.0]))


def test_a_type_that_is_named_never_rounds_it(place):
    values, out = np.float32([1, 2]), np.zeros(1, np.float32)
    for options in ({"dtype": "float32"}, {"out": out}):
        with pytest.raises(TypeError, match=r"float64, which .* float32 does not hold exactly"):
            place(gr.group_sum, values, LABELS, initial=np.array([0.5]), **options)
        with pytest.raises(ValueError, match="float32 would round"):
            place(gr.group_sum, values, LABELS, initial=[0.1], **options)
        with pytest.raises(TypeError, match="complex"):
            place(gr.group_sum, values, LABELS, initial=1j, **options)
        assert not out.any()
    for initial in ([0.5, np.nan], np.float16([0.5, np.nan])):
        found = place(gr.group_sum, values, LABELS, 2, initial=initial, dtype="float32")
        assert_same_bits(found, np.float32([3.5, np.nan]))
    with pytest.raises(ValueError, match="float64 would round"):
        place(gr.group_sum, values, LABELS, initial=np.array([2**53 + 1]))
    with pytest.raises(ValueError, match="int8 would round"):
        place(gr.group_sum, np.int8([1, 2]), LABELS, initial=[300], dtype="int8")


def test_an_integer_result_is_still_checked(place):
    values = np.int32([1, 2])
    with pytest.raises(OverflowError, match="does not fit int64"):
        gr.group_sum(place.put(values), LABELS, initial=[2**63 - 2], device=place.device)
    assert place(gr.group_sum, values, LABELS, initial=[126], dtype="int8").tolist() == [-127]


def test_complex_numbers(place):
    real, both = np.array([1, -BIG]), np.array([1 + BIG * 1j, -BIG + 2j])
    for values, initial, expected in [
        (both, complex(BIG, -BIG), 1 + 2j),
        (both, [complex(BIG, -BIG)], 1 + 2j),
        (both, np.complex64([complex(BIG, -BIG)]), 1 + 2j),
        (both, BIG, 1 + BIG * 1j),
        (both, np.float32([BIG]), 1 + BIG * 1j),
        (real, BIG + 3j, 1 + 3j),
        (real, np.array([BIG + 3j]), 1 + 3j),
    ]:
        assert_same_bits(place(gr.group_sum, values, LABELS, initial=initial), np.array([expected]))
    narrow = both.astype(np.complex64)
    found = place(gr.group_sum, narrow, LABELS, initial=[complex(BIG, -BIG)], dtype="complex64")
    assert_same_bits(found, np.complex64([1 + 2j]))
    assert place(gr.group_sum, real.astype(np.float32), LABELS, initial=1j).dtype == np.complex64


def test_formulas_and_missing_elements(place):
    values, labels, initial = cancelling()
    expected = onto(values, labels, initial)
    terms = gr.map(np.negative, place.put(-initial))
    assert_same_bits(place(gr.group_sum, values, labels, initial=terms), expected)
    holes = np.where(initial > 5 * BIG, np.nan, initial)
    expected = onto(values, labels, np.nan_to_num(holes))
    frame = pd.DataFrame(holes)
    for given in (np.ma.masked_invalid(holes), frame, frame.astype("Float64"), xr.DataArray(holes)):
        assert_same_bits(place(gr.group_sum, values, labels, initial=given), expected)
    assert np.isnan(place(gr.group_sum, values, labels, initial=holes, skipna=True)[-1]).all()
    assert "device:" in place.explain(gr.group_sum, values, labels, 3, initial=terms)


def test_the_labels_of_pandas_and_xarray_must_line_up():
    sales = pd.DataFrame({"a": [1.0, 2], "b": [10.0, 20]})
    shops = pd.Series(["x", "y"], dtype="category")
    stock = pd.DataFrame({"a": [100.0, 200], "b": [0.0, 0]}, ["x", "y"])
    for initial in (stock, stock.reset_index(drop=True)):
        assert gr.group_sum(sales, shops, initial=initial).tolist() == [[101, 10], [202, 20]]
    assert gr.group_sum(sales, shops, initial=stock.loc["x"]).tolist() == [[101, 10], [102, 20]]
    for wrong in (stock[["b", "a"]], stock.loc["x"][::-1]):
        with pytest.raises(ValueError, match="values and initial do not line up"):
            gr.group_sum(sales, shops, initial=wrong)
    for labels, wrong in [(shops, stock[::-1]), ([0, 1], stock.reset_index(drop=True)[::-1])]:
        with pytest.raises(ValueError, match="not the groups in their order"):
            gr.group_sum(sales, labels, initial=wrong)
    cube = xr.DataArray(np.ones((2, 2, 2)), dims=("lat", "time", "lon"))
    initial = xr.DataArray(np.ones((2, 1, 2)), dims=("lat", "year", "lon"))
    assert (gr.group_sum(cube, LABELS, axis=1, initial=initial) == 3).all()
    with pytest.raises(ValueError, match="do not line up"):
        gr.group_sum(cube, LABELS, axis=1, initial=initial.T)


@pytest.mark.parametrize("library", ["pint", "astropy.units", "unyt"])
def test_units(library):
    module = pytest.importorskip(library)
    make = module.unyt_array if library == "unyt" else module.Quantity
    metres = make(np.array([1, -BIG]), "m")
    for values, initial in [
        (metres, make([BIG], "m")),
        (metres, BIG),
        ([1, -BIG], make([BIG], "m")),
    ]:
        found = gr.group_sum(values, LABELS, initial=initial)
        assert unit_of(found, "the result") == unit_of(metres, "values")
        assert found == metres[:1]
    out = make(np.array([BIG]), "m")
    assert gr.group_sum(metres, LABELS, initial=out, out=out) == metres[:1]
    with pytest.raises(ValueError, match="initial has"):
        gr.group_sum(metres, LABELS, initial=make([1.0], "km"))
    with pytest.raises(ValueError, match="initial has"):
        gr.group_sum(metres, LABELS, weights=metres, initial=out)


def test_lazy_quantities():
    da, pint = pytest.importorskip("dask.array"), pytest.importorskip("pint")
    values, initial = (pint.Quantity(da.from_array(own, 1), "m") for own in ([1, -BIG], [BIG]))
    assert gr.group_sum(values, LABELS, initial=initial).compute() == pint.Quantity([1], "m")
    with pytest.raises(ValueError, match="initial has"):
        gr.group_sum(values, LABELS, initial=initial.to("km"))


@pytest.mark.gpu
def test_arrays_that_stay_on_the_gpu():
    values = gr.to_device(np.array([1, -BIG]))
    for initial in (np.float32([BIG]), np.array([2**60]), np.complex64([BIG])):
        for given in (initial, gr.to_device(initial)):
            assert gr.group_sum(values, LABELS, initial=given).copy_to_host().tolist() == [1]


def test_time_spans():
    spans, labels = np.array([1, 2, 4], "m8[s]"), [0, 0, 1]
    minute = np.timedelta64(1, "m")
    for initial in (minute, [minute] * 2, datetime.timedelta(minutes=1), pd.Timedelta(minute)):
        found = gr.group_sum(spans, labels, initial=initial)
        assert (found.dtype, found.astype(int).tolist()) == (spans.dtype, [63, 64])
    out = np.array([10, "NaT"], "m8[s]")
    assert gr.group_sum(spans, labels, initial=pd.Series(out)).astype(int).tolist() == [13, 4]
    assert gr.group_sum(spans, labels, initial=out, out=out) is out
    assert out.astype(str).tolist() == ["13 seconds", "NaT"]
    huge = np.array([2**62, 2**62, 1], "m8[s]")
    assert gr.group_sum(huge, [0] * 3, initial=np.timedelta64(1 - 2**63, "s")).astype(int) == 2
    with pytest.raises(OverflowError, match="does not fit"):
        gr.group_sum(huge[1:], LABELS, initial=huge[0])
    with pytest.raises(ValueError, match="cannot hold"):
        gr.group_sum(spans, labels, initial=np.timedelta64(1, "ms"))
    with pytest.raises(TypeError, match="must be time spans"):
        gr.group_sum(spans, labels, initial=1)


@pytest.mark.parametrize("chunks", [(5, 3), (-1, 3)], ids=str)
def test_dask(chunks):
    da = pytest.importorskip("dask.array")
    values, labels, initial = cancelling()
    lazy, weights = da.from_array(values, chunks), np.r_[1, 1, 1, np.arange(9) / 7]

    def found(x, first, **options):
        result = gr.group_sum(x, labels, 3, initial=first, **options)
        computed = result.compute(scheduler="sync")
        assert (result.shape, result.dtype) == (computed.shape, computed.dtype)
        return computed

    for x, first in [
        (lazy, initial),
        (lazy, da.from_array(initial, 2)),
        (values, da.from_array(initial)),
    ]:
        assert_same_bits(found(x, first), onto(values, labels, initial))
        assert_same_bits(found(x, first, weights=weights), onto(values, labels, initial, weights))
    for first in (BIG, initial[0], initial[:, :1], initial.astype(np.float32), np.array(BIG)):
        assert_same_bits(found(lazy, first), onto(values, labels, np.broadcast_to(first, (3, 4))))
    masked = da.ma.masked_greater(da.from_array(initial, 2), 5 * BIG)
    assert_same_bits(found(lazy, masked), onto(values, labels, initial * (initial <= 5 * BIG)))
    for x, first in [(values * (1 + 1j), initial), (values, initial + 2j), (values * 0, -0.0)]:
        expected = gr.group_sum(x, labels, initial=first)
        assert_same_bits(found(da.from_array(x, chunks), first), expected)

    counts = da.ones((12, 4), chunks=chunks, dtype=int)
    assert (found(counts, 0.5) == 4.5).all()
    assert (found(counts.astype("m8[s]"), np.timedelta64(1, "m")).astype(int) == 64).all()
    with pytest.raises(OverflowError, match="does not fit"):
        found(counts, 2**63 - 2)
    with pytest.raises(ValueError, match="would round"):
        found(lazy, counts[0] * (2**53 + 1))
    with pytest.raises(ValueError, match="does not broadcast"):
        found(lazy, counts[:2])
    cube, grid = da.from_array(values.reshape(6, 2, 4), (chunks[0], -1, 3)), labels.reshape(6, 2)
    of_grid = gr.group_sum(cube, grid, 3, initial=initial).compute()
    assert_same_bits(of_grid, onto(values, labels, initial))


@pytest.mark.usefixtures("large_frames")
def test_large_frames():
    values, labels, initial = cancelling()
    expected = onto(values, labels, initial)
    for columns, axis, turn in [(values.T, 0, np.array), (values, 1, np.transpose)]:
        frame, out = pd.concat(list(map(pd.Series, columns)), axis=1), turn(initial.copy())
        assert "DataFrame:" in gr.explain(gr.group_sum, frame, labels, 3, axis=axis, initial=out)
        gr.group_sum(frame, labels, axis=axis, initial=out, out=out)
        assert_same_bits(out, turn(expected))
    column = pd.concat([pd.Series(values[:, 0])] * 2, axis=1)
    one = gr.group_sum(
        column, np.stack([labels, labels + 3], 1), 3, mode="drop", initial=initial[:, 0]
    )
    assert_same_bits(one, expected[:, 0])
