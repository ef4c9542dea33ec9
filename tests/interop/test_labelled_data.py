"""Labels, missing values and stored forms mean to us what they mean to their own library."""

import pickle
from math import nan

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpureduce as gr
from gpureduce._arrays.adapter import Annotated
from oracle import assert_same_bits

GAPPED = np.array([1, nan, 3])


def lazy(values):
    return xr.DataArray(pytest.importorskip("dask.array").from_array(values, 2))


def on_gpu(values):
    return xr.DataArray(pytest.importorskip("cupy").asarray(values))


@pytest.mark.parametrize(
    "labelled",
    [pd.Series, pd.Index, xr.DataArray, lazy, pytest.param(on_gpu, marks=pytest.mark.hardware)],
)
def test_nan_is_a_missing_element(labelled):
    def value(result):
        return (result.compute() if hasattr(result, "compute") else result).tolist()

    given, labels = labelled(GAPPED), np.zeros(3, int)
    assert value(gr.group_count(given, labels)) == [2]
    assert value(gr.argmax(given)) == value(gr.mean(given)) == value(gr.median(given)) == 2
    assert [value(own) for own in (*gr.minmax(given), *gr.mean_var(given))] == [1, 3, 2, 1]
    assert value(gr.cumsum(given)) == [1, 1, 4]
    assert value(gr.count_nonzero(given)) == value(gr.count_neq(given, 0)) == 2
    assert value(gr.dot(np.ones(3), given)) == value(gr.bincount(labels, given))[0] == 4
    assert value(gr.average(np.array([4.0, 99, 8]), weights=given)) == 7
    assert value(gr.logsumexp(given)) == gr.logsumexp([1.0, 3])
    assert value(gr.count_nonzero(gr.map(np.isnan, given))) == 1


@pytest.mark.gpu
def test_a_map_of_masked_data_on_a_gpu_leaves_its_result_there():
    values = np.array([GAPPED, GAPPED[::-1]])
    masked = Annotated(gr.to_device(values), [], None, gr.to_device(np.isnan(values)))
    assert gr.sum(gr.map(lambda x: x * 2, masked), 0).copy_to_host().tolist() == [8, 0, 8]


def test_nan_is_missing_in_frames_and_accumulators():
    frame = pd.DataFrame({"a": GAPPED, "b": [1, 2, 3], "c": np.float32([nan, nan, 1])})
    assert gr.sum_columns(frame).tolist() == [4, 6, 1]
    assert gr.Accumulator(0).add(frame).count.tolist() == [2, 3, 1]


def frame_of(library):
    module = pytest.importorskip(library)
    return module.table if library == "pyarrow" else module.DataFrame


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_columns_in_another_order_are_refused(library):
    make = frame_of(library)
    first, swapped = make({"temp": [20.0], "rain": [1.0]}), make({"rain": [2.0], "temp": [30.0]})
    running = gr.Accumulator(axis=0).add(first)
    for own in (running, pickle.loads(pickle.dumps(running))):
        with pytest.raises(ValueError, match="labels"):
            own.add(swapped)
        with pytest.raises(ValueError, match="labels"):
            gr.Accumulator(axis=0).add(swapped).merge(own)
        assert own.add(first).add(np.zeros((1, 2))).sum().tolist() == [40, 2]
    with pytest.raises(ValueError, match=r"label|index|column"):
        gr.count_eq(first, swapped)
    assert gr.Accumulator().add(first).add(swapped).sum() == 53


def test_an_accumulator_keeps_the_coordinates_of_its_kept_axes():
    def chunk(time, x):
        return xr.DataArray(np.ones((1, 2)), coords={"time": [time], "x": x})

    running = gr.Accumulator(axis=0).add(chunk(0, [5, 6])).add(chunk(1, [5, 6]))
    with pytest.raises(ValueError, match="labels"):
        running.add(chunk(2, [6, 5]))
    assert running.count.tolist() == [2, 2]


def test_weights_do_not_guess_their_axis():
    grid, weights = np.array([[1.0, 2], [30, 40]]), np.array([1.0, 0])
    with pytest.raises(TypeError, match="more than one axis"):
        gr.average(grid, weights=weights)
    assert gr.average(grid, 0, weights).tolist() == [1, 2]
    named = xr.DataArray(grid, dims=("lat", "lon"))
    for dim, expected in [("lat", 1.5), ("lon", 15.5)]:
        assert gr.average(named, weights=xr.DataArray(weights, dims=dim)) == expected
    with pytest.raises(ValueError, match="dimensions"):
        gr.average(named, weights=xr.DataArray(weights, dims="time"))


def test_a_fits_table_gives_its_real_values(tmp_path):
    fits, table = pytest.importorskip("astropy.io.fits"), pytest.importorskip("astropy.table")
    table.Table({"a": np.uint16([1, 3]), "b": np.uint16([10, 30])}).write(tmp_path / "t.fits")
    with fits.open(tmp_path / "t.fits") as file:
        assert gr.mean_vector(file[1].data).tolist() == [2, 20]


def test_a_null_inside_a_dictionary_is_no_group():
    labels = pytest.importorskip("pyarrow").array(["a", None, "b"]).dictionary_encode("encode")
    assert gr.group_sum([1, 2, 4], labels).tolist() == [1, 4]


def test_times_that_pandas_keeps_in_arrow():
    pytest.importorskip("pyarrow")
    times = pd.Series(
        pd.to_datetime(["2024-01-01", None, "2024-01-03"]), dtype="timestamp[s][pyarrow]"
    )
    assert_same_bits(gr.mean(times), np.datetime64("2024-01-02", "s"))


def test_awkward_arrays():
    awkward = pytest.importorskip("awkward")
    assert gr.mean(awkward.Array([1, None, 3])) == 2
    with pytest.raises(TypeError, match=r"ak\.flatten"):
        gr.sum(awkward.Array([[1, 2], [3]]))
