"""An array of h5py, zarr or netCDF4 is read by its own chunks, and gives the bits of one call."""

import numpy as np
import pytest

import gpureduce as gr
import oracle
from gpureduce._arrays import stored
from gpureduce._chunked import radix

SHAPE, MOST_BYTES = (13, 6, 10), 800
DATA = np.random.default_rng(0).normal(size=SHAPE) * 10.0 ** np.arange(-5, 15, 2)
LABELS = np.random.default_rng(1).integers(3, size=SHAPE[:2])
AXES = [None, 0, 1, 2, (0, 2), (1, 2)]
BY_PIECES = [
    *(lambda a, axis=axis: gr.sum(a, axis) for axis in AXES),
    *(lambda a, axis=axis: gr.mean_var(a, axis, keepdims=True) for axis in AXES),
    *(lambda a, axis=axis: gr.nanargmax(a, axis) for axis in AXES[:4]),
    lambda a: gr.min(a, 0, where=DATA[0] > 0, initial=5.0),
    lambda a: gr.count_leq(a, DATA[:, :1], axis=2),
    lambda a: gr.count_eq(a, a),
    lambda a: gr.norm(a, axis=1),
    lambda a: gr.average(a, 1, np.arange(6)),
    lambda a: gr.group_mean(a, LABELS[:, 0]),
    lambda a: gr.group_std(a, gr.Groups(LABELS[0]), axis=1),
    lambda a: gr.group_sum(a, LABELS[:, 0], 3, initial=DATA[:3]),
    lambda a: gr.group_last(a, LABELS[0], axis=1),
    lambda a: gr.group_sum(a, gr.Groups.from_offsets([0, 4, 13])),
    lambda a: gr.histogram(a, 4),
    lambda a: gr.histogram(gr.map(abs, a), 4),
    lambda a: gr.logsumexp(a, 2),
    lambda a: gr.logsumexp(gr.map(abs, a), 2),
    lambda a: gr.sum(gr.map(lambda x, y: x * y, a, DATA[0]), 0, where=gr.map(lambda x: x < 1, a)),
    lambda a: gr.average(DATA, weights=a),
    lambda a: gr.Accumulator().add(a).sum(),
    lambda a: gr.cumsum(a, 0),
    lambda a: gr.nancumsum(a, 2, where=DATA[0] > 0),
    lambda a: gr.median(a, (0, 1)),
    lambda a: gr.quantile(gr.map(abs, a), [0.1, 0.7], keepdims=True),
]
IN_LARGER_PIECES = [
    lambda a: gr.group_sum(a, LABELS, initial=DATA[0, :3]),
    lambda a: gr.group_argmin(a, LABELS),
    lambda a: gr.group_quantile(a, LABELS[0], [0.2, 0.5], axis=1),
    lambda a: gr.median(a, 1),
    lambda a: gr.cumsum(a),
    lambda a: gr.rolling_std(a, 3, 0, center=True),
    lambda a: gr.Accumulator(0).add(a).sum(),
]


@pytest.fixture(params=["h5py", "zarr", "netCDF4"])
def store(request, tmp_path, monkeypatch):
    """A function that writes an array in chunks, or contiguously for None."""
    library = pytest.importorskip(request.param)
    monkeypatch.setattr(stored, "MOST_READ_BYTES", MOST_BYTES)
    if request.param == "zarr":
        path = tmp_path / "a"
        yield lambda data, chunks: library.create_array(
            path, data=data, chunks=chunks or (1, 6, 10)
        )
    elif request.param == "h5py":
        with library.File(tmp_path / "a.h5", "w") as file:
            yield lambda data, chunks: file.create_dataset("a", data=data, chunks=chunks)
    else:
        with library.Dataset(tmp_path / "a.nc", "w") as file:
            yield lambda data, chunks: netcdf_variable(file, data, "f8", chunksizes=chunks)


def netcdf_variable(file, data, dtype, scale=None, **options):
    names = [file.createDimension(name, n).name for name, n in zip("tyx", SHAPE, strict=True)]
    variable = file.createVariable("a", dtype, names, **options)
    if scale:
        variable.scale_factor = scale
    variable[:] = data
    return variable


@pytest.mark.parametrize("chunks", [None, (5, 4, 3), (13, 1, 10)])
def test_reductions_read_bounded_pieces_of_whole_chunks(store, chunks, monkeypatch):
    array, pieces, read = store(DATA, chunks), [], stored.Stored.__getitem__

    def spy(self, index):
        pieces.append((index, (piece := read(self, index)).nbytes))
        return piece

    monkeypatch.setattr(stored.Stored, "__getitem__", spy)
    monkeypatch.setattr(stored.Stored, "__array__", lambda *_, **__: pytest.fail("read whole"))
    for call in BY_PIECES:
        oracle.assert_same_bits(call(array), call(DATA))
    chunks = chunks or (1, 1, 1)
    assert 0 < max(size for _, size in pieces) <= max(MOST_BYTES, 8 * np.prod(chunks))
    starts = np.array([[cut.start or 0 for cut in index] for index, _ in pieces])
    assert not (starts % chunks).any()
    monkeypatch.setattr(radix, "FEW_LINES", 1)
    for call in IN_LARGER_PIECES:
        oracle.assert_same_bits(call(array), call(DATA))


@pytest.mark.parametrize("store", ["h5py"], indirect=True)
def test_a_progress_bar_of_dask_follows_the_pieces(store):
    callbacks = pytest.importorskip("dask.callbacks")
    array = store(DATA, (1, 6, 10))
    for call, passes in [(gr.sum, 1), (gr.median, 4), (lambda a: gr.Accumulator().add(a).sum(), 1)]:
        left = []

        def note(_key, _result, _graph, state, _worker, left=left):
            left.append(len(state["ready"]) + len(state["waiting"]))

        with callbacks.Callback(posttask=note):
            oracle.assert_same_bits(call(array), call(DATA))
        assert left == list(reversed(range(13 * passes)))


@pytest.mark.parametrize("store", ["h5py"], indirect=True)
def test_a_map_keeps_its_unit_and_a_mask_may_be_on_disk(store):
    units = pytest.importorskip("astropy.units")
    mask = store(np.tile(DATA > 0, 2), (5, 4, 3))
    values = np.tile(DATA, 2)
    oracle.assert_same_bits(gr.sum(values, 1, where=mask), gr.sum(values, 1, where=mask[...]))
    lengths = gr.sum(gr.map(np.multiply, mask, values * units.m))
    assert lengths == gr.sum(values, where=mask[...]) * units.m


def test_netcdf_masks_and_scales_apply(tmp_path, monkeypatch):
    netcdf = pytest.importorskip("netCDF4")
    monkeypatch.setattr(stored, "MOST_READ_BYTES", MOST_BYTES)
    data = np.ma.MaskedArray(np.arange(DATA.size).reshape(SHAPE) / 4, DATA > 1)
    data[0, 0, 0] = np.ma.masked
    with netcdf.Dataset(tmp_path / "a.nc", "w") as file:
        variable = netcdf_variable(file, data, "i2", 0.25, chunksizes=(5, 4, 3), fill_value=-1)
        for call in BY_PIECES[:12] + BY_PIECES[-8:] + IN_LARGER_PIECES:
            oracle.assert_same_bits(call(variable), call(data))
