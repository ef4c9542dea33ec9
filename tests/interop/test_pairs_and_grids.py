"""Covariances and histograms of several dimensions take the arrays of every library."""

import numpy as np
import pytest
from oracle_covariance import matrix

import bank
import gpureduce as gr
from gpureduce._arrays.stored import Stored
from oracle import assert_same_bits
from places import on_host

F64 = np.dtype("float64")
COLUMNS = bank.make(bank.offset, (700, 3), F64)
HOLED = np.where(np.arange(2100).reshape(700, 3) % 500 == 1, np.nan, COLUMNS)
POINTS = bank.make(bank.ordinary, (300, 3), F64)
GRID = {"bins": [np.geomspace(0.01, 2, 40), 3], "range": [None, (-1, 1)]}


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


@pytest.mark.parametrize("chunks", [-1, (7, 1), (200, 2), ((0, 1, 450, 0, 249), 3)], ids=str)
def test_covariances_of_any_chunks(da, chunks):
    lazy = da.from_array(HOLED, chunks)
    for skipna in (False, True):
        found = gr.corrcoef(lazy, rowvar=False, skipna=skipna)
        assert_same_bits(found.compute(), matrix(HOLED, F64, True, skipna=skipna))
    found = gr.cov(gr.map(np.negative, lazy.T[0]), COLUMNS.T.astype("f4"), ddof=3, dtype="f4")
    expected = matrix(-HOLED[:, :1], np.dtype("f4"), ddof=3, more=COLUMNS.astype("f4"))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_same_bits(found.compute(), expected)
    assert_same_bits(gr.cov(lazy[:, 0]).compute(), gr.var(HOLED[:, 0], ddof=1))


def test_chunks_of_unknown_length_and_some_with_masks(da):
    lazy = da.from_array(COLUMNS, (200, 3))
    kept = COLUMNS[:, 0] > COLUMNS[0, 0]
    assert_same_bits(gr.cov(lazy[da.from_array(kept, 200)].T).compute(), matrix(COLUMNS[kept], F64))
    spoilt = HOLED.copy()
    spoilt[-1, 0] = np.inf
    lazy = da.from_array(spoilt, (200, 3))
    masked = lazy.map_blocks(lambda a: np.ma.MaskedArray(a, a != a) if len(a) == 200 else a)
    missing = np.isnan(spoilt) & (np.arange(700) < 600)[:, None]
    assert_same_bits(gr.cov(masked.T).compute(), matrix(spoilt, F64, missing=missing))


def test_many_lazy_variables_are_taken_in_groups(da, monkeypatch):
    monkeypatch.setattr("gpureduce._chunked.dask.covariances._GROUP", 2)
    lazy = da.from_array(COLUMNS, (300, 2))
    found = gr.cov(lazy, lazy[:, 1:] * 3, rowvar=False)
    assert_same_bits(found.compute(), matrix(COLUMNS, F64, more=COLUMNS[:, 1:] * 3))


def test_lazy_refusals(da):
    lazy = da.ones((2, 6), chunks=2)
    for second, options, message in [
        (None, {"out": np.ones((2, 2))}, "out="),
        (np.ones(5), {}, "6 and 5 obs"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            gr.cov(lazy, second, **options)
    wider = da.ones((2, 600), "f4", chunks=200).map_blocks(np.float64, dtype="f4")
    with pytest.raises(TypeError, match="a chunk has type float64"):
        gr.cov(wider).compute()
    with pytest.raises(ValueError, match="range="):
        gr.histogramdd(lazy.T)


@pytest.mark.parametrize("density", [False, True])
def test_lazy_histograms(da, density):
    lazy, kept = da.from_array(POINTS, (70, 2)), POINTS[:, 2] > -1
    for weights, where in [(None, True), (lazy[:, 2], True), (POINTS[:, 2], kept)]:
        options = {"density": density, "where": where, **GRID}
        found = gr.histogram2d(lazy[:, 0], lazy[:, 1].rechunk(99), weights=weights, **options)
        weights = None if weights is None else POINTS[:, 2]
        expected = gr.histogram2d(*POINTS.T[:2], weights=weights, **options)
        assert_same_bits(tuple(part.compute() for part in found), expected)


def test_frames_have_missing_nans_and_labels(large_frames, monkeypatch):
    pd = pytest.importorskip("pandas")
    monkeypatch.setattr("gpureduce._chunked.covariances.MOST_JOINED_BYTES", 64)
    frame, expected = pd.DataFrame(HOLED), matrix(HOLED, F64, skipna=True)
    for given in (frame, frame.astype({1: "Float64"})):
        assert_same_bits(gr.cov(given, rowvar=False), expected)
        assert_same_bits(gr.cov(given[[0, 1]], given[2], rowvar=False), expected)
    assert_same_bits(
        gr.cov(frame[0], HOLED[:, 1]), np.array([[expected[0, 0], np.nan], [np.nan] * 2])
    )
    with pytest.raises(ValueError, match="do not line up"):
        gr.cov(frame[0], frame[1][::-1])
    assert_same_bits(gr.histogramdd(frame, 2)[0], np.histogramdd(frame.dropna().values, 2)[0])


@pytest.mark.parametrize("name", ["weights", "where"])
def test_the_rows_of_a_sample_pair_with_labels_that_agree(name):
    frame = pytest.importorskip("pandas").DataFrame(HOLED)
    other = frame[0] > frame[0].median()
    expected = gr.histogramdd(frame, 2, **{name: other.values})[0]
    assert_same_bits(gr.histogramdd(frame, 2, **{name: other})[0], expected)
    with pytest.raises(ValueError, match=f"{name} and sample do not line up"):
        gr.histogramdd(frame, 2, **{name: other[::-1]})


def test_each_of_many_coordinates_has_a_mask():
    points = np.ma.MaskedArray(COLUMNS.reshape(-1, 14), np.eye(150, 14))
    found, expected = gr.histogramdd(points, 2), np.histogramdd(points.data[14:], 2)
    assert_same_bits((found[0], *found[1]), (expected[0], *expected[1]))


def test_polars_frames_with_columns_of_their_own():
    frame = pytest.importorskip("polars").DataFrame(HOLED).fill_nan(None)
    found = gr.cov(frame[:, :2], frame[:, 2:], rowvar=False)
    assert_same_bits(found, matrix(HOLED, F64, skipna=True))


def test_xarray_in_memory_and_lazy(da):
    array = pytest.importorskip("xarray").DataArray(HOLED, dims=["time", "place"])
    for given in (array, array.chunk(time=300)):
        found = gr.cov(given[:, :2], given[:, 2], rowvar=False)
        assert_same_bits(np.asarray(found), matrix(HOLED, F64, skipna=True))
        counts, _ = gr.histogramdd(given, 2, [(0, 1e9)] * 3)
        assert np.asarray(counts).sum() == np.isfinite(HOLED).all(axis=1).sum()


@pytest.mark.hardware
def test_a_graph_can_capture_both_passes(cupy):
    held, stream = cupy.zeros((40, 700)), cupy.cuda.Stream(non_blocking=True)
    cupy.cuda.Device().synchronize()
    with stream:
        gr.cov(held)
        stream.begin_capture()
        found = gr.cov(held)
        graph = stream.end_capture()
        for values in (bank.ordinary, bank.cancelling):
            held.set(plain := bank.make(values, held.shape, F64))
            graph.launch()
            assert_same_bits(found.get(), gr.cov(plain))


@pytest.fixture
def on_disk(tmp_path, monkeypatch):
    """A function that writes an array in chunks. Reading it whole fails the test."""
    h5py = pytest.importorskip("h5py")
    monkeypatch.setattr("gpureduce._chunked.covariances.MOST_JOINED_BYTES", 64)
    monkeypatch.setattr("gpureduce._arrays.stored.MOST_READ_BYTES", 800)
    monkeypatch.setattr(Stored, "__array__", lambda *_, **__: pytest.fail("read whole"))
    with h5py.File(tmp_path / "data.h5", "w") as file:
        yield lambda data, *chunks: file.create_dataset(str(len(file)), data=data, chunks=chunks)


def test_covariances_of_an_array_on_disk(on_disk):
    stored = on_disk(COLUMNS.T, 1, 50)
    assert "pieces" in gr.explain(gr.cov, stored)
    assert_same_bits(gr.cov(stored), matrix(COLUMNS, F64))
    for factors in (COLUMNS[:3, :1], COLUMNS[:, 0], np.array(3.0)):
        found = gr.cov(gr.map(np.multiply, stored, factors), gr.map(np.negative, COLUMNS[:, 1]))
        assert_same_bits(found, gr.cov(COLUMNS.T * factors, -COLUMNS[:, 1]))


@pytest.mark.parametrize("density", [False, True])
def test_histograms_of_arrays_on_disk(on_disk, density):
    points, weights = on_disk(POINTS, 50, 2), on_disk(COLUMNS[:300, 0], 50)
    options = {"bins": 3, "density": density, "where": POINTS[:, 0] < 1}
    for view in (lambda a: a, lambda a: gr.map(np.multiply, a, POINTS[0])):
        expected = gr.histogramdd(view(POINTS), weights=COLUMNS[:300, 0], **options)
        found = gr.histogramdd(view(points), weights=weights, **options)
        assert_same_bits((found[0], *found[1]), (expected[0], *expected[1]))


def test_the_masks_of_netcdf_have_no_say_in_a_range(on_disk, tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    points = np.ma.MaskedArray(POINTS, abs(POINTS) > np.median(abs(POINTS)))
    with netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        names = [file.createDimension(name, n).name for name, n in [("point", 300), ("axis", 3)]]
        variable = file.createVariable("a", "f8", names)
        variable[:] = points
        found, expected = gr.histogramdd(variable, 2), gr.histogramdd(points, 2)
        assert_same_bits((found[0], *found[1]), (expected[0], *expected[1]))
        assert_same_bits(*(gr.histogram(POINTS, 3, weights=own) for own in (variable, points)))


def test_quantities():
    units = pytest.importorskip("pint").UnitRegistry()
    x, y = POINTS[:, 0] * units.m, POINTS[:, 1] * units.s
    found = gr.cov(x, 2 * x)
    assert found.units == units.m**2
    assert_same_bits(found.magnitude, gr.cov(x.magnitude, 2 * x.magnitude))
    assert_same_bits(gr.corrcoef(x, y), gr.corrcoef(POINTS.T[:2]))
    with pytest.raises(ValueError, match="unit"):
        gr.cov(x, y)
    density, along_x, along_y = gr.histogram2d(x, y, density=True)
    assert (density.units, along_x.units, along_y.units) == (
        (units.m * units.s) ** -1,
        units.m,
        units.s,
    )
    assert_same_bits(density.magnitude, gr.histogram2d(*POINTS.T[:2], density=True)[0])


@pytest.mark.parametrize(
    "library", ["torch", "jax", pytest.param("cupy", marks=pytest.mark.hardware)]
)
def test_results_are_of_the_inputs_library(request, library):
    module = request.getfixturevalue(library)
    plain = POINTS.astype("f4")
    held = (module.numpy if library == "jax" else module).asarray(plain)
    held = held.cuda() if library == "torch" and module.cuda.is_available() else held
    found = gr.corrcoef(held, rowvar=False)
    assert type(found) is type(held)
    assert_same_bits(on_host(found), gr.corrcoef(plain, rowvar=False))
    for density in (False, True):
        with module.enable_x64() if library == "jax" else np.errstate():
            counts, edges = gr.histogramdd(held[:, :2], density=density, **GRID)
        assert type(counts) is type(edges[0]) is type(held)
        assert_same_bits(on_host(counts), gr.histogramdd(plain[:, :2], density=density, **GRID)[0])
