"""Dask and xarray: lazy results with the bits of the single call, whatever the chunks."""

import os
import signal
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import bank
import checks
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from oracle_groups import NAMES
from places import outcome, run_python

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

FLOAT64 = np.dtype("float64")


def never(*_args, **_options):
    raise AssertionError("something was computed")


def check(function, *args, chunks=3, put=np.asanyarray, **options):
    """With every array made lazy, nothing is computed at first, and then the same bits are."""

    def lazy(value):
        return (
            da.from_array(put(value), chunks, asarray=False)
            if isinstance(value, np.ndarray)
            else value
        )

    def computed(found):
        if isinstance(found, tuple):
            return tuple(map(computed, found))
        result = found.compute(scheduler="sync")
        assert (found.shape, found.dtype) == (result.shape, result.dtype)
        return result.get() if hasattr(result, "get") else result

    expected = outcome(function, *args, **options)
    options = {name: lazy(value) for name, value in options.items()}
    with dask.config.set(scheduler=never):
        found = outcome(function, *map(lazy, args), finish=computed, **options)
    assert_same_bits(found, expected, (function, options, chunks))


@pytest.mark.parametrize("name", ["sum", "mean", *checks.OF_ONE_ARRAY])
def test_every_function_of_one_array(name):
    for values, dtype in [(bank.few, "f4"), (bank.cancelling, "f8"), (bank.ordinary, "i8")]:
        array = bank.make(values, (7, 8), np.dtype(dtype))
        for axis, chunks in [(None, 3), (0, 3), (-1, (2, 8)), (1, (7, (0, 5, 0, 3)))]:
            check(getattr(gr, name), array, axis=axis, chunks=chunks, keepdims=axis == 0)


@settings(max_examples=40)
@given(
    name=st.sampled_from(["sum", "mean", "nanstd", "norm", "minmax"]),
    values=st.sampled_from(bank.FLOAT_VALUES),
    axis=st.sampled_from(bank.axis_sets(3)),
    chunks=st.tuples(*[st.integers(2, 9)] * 3),
    split_every=st.integers(2, 8),
)
def test_any_chunks_and_any_tree(name, values, axis, chunks, split_every):
    array = bank.make(values, (9, 5, 8), FLOAT64)
    with dask.config.set(split_every=split_every):
        lazy = getattr(gr, name)(da.from_array(array, chunks), axis=axis)
    assert_same_bits(dask.compute(lazy)[0], oracle.of_one_array(name, array, axis))


@pytest.mark.parametrize("chunks", [3, -1])
def test_several_operands(chunks):
    x, y = bank.make(bank.any_exponent, (2, 6, 6), np.dtype("float32"))
    where = bank.masks(x.shape)
    for name in checks.RELATIONS:
        for pair in [(x, y), (x, y[0]), (0.1, y), (x[:, :1], y[:1]), (x, np.float64(0.1))]:
            check(getattr(gr, name), *pair, axis=0, chunks=chunks)
    for mask in [*where, False]:
        check(gr.mean, x, 1, where=mask, chunks=chunks)
        check(gr.var, x, ddof=1, dtype="f8", where=mask, chunks=chunks)
    for axis, weights in [(0, y[0]), (1, y[0]), ((1, 0), y), (0, y[:1]), (None, y[:1])]:
        check(gr.average, x, axis, weights, skipna=True, chunks=chunks)
    cube = bank.make(bank.ordinary, (4, 5, 6), FLOAT64)
    check(gr.average, cube, (2, 0), cube[:, 0].T, chunks=chunks)
    check(gr.dot, x[0], y[0].astype(float), chunks=chunks)
    check(gr.vecdot, x, y[0], axis=0, chunks=chunks)
    check(gr.sum_columns, x, dtype=np.float64, chunks=chunks)
    check(gr.mean_vector, cube, chunks=chunks)
    check(gr.mean_vector, cube[..., :3].copy().view("f8,f8,f8")[..., 0], chunks=chunks)
    check(gr.mean, cube.view(complex), 0, chunks=chunks)
    check(gr.sum, np.array(2.5), chunks=chunks)


def test_operands_that_are_not_lazy():
    x = bank.make(bank.ordinary, (10,), FLOAT64)
    missing = pd.Series([None, *range(9)], dtype="Int64")
    for other in (x[::-1], x.tolist(), missing, np.ma.masked_less(x, 0)):
        assert_same_bits(gr.dot(da.from_array(x, 4), other).compute(), gr.dot(x, other))
    assert_same_bits(gr.sum(x, where=da.from_array(x > 0, 3)).compute(), gr.sum(x, where=x > 0))
    check(gr.mean, np.ma.masked_less(x, 0))


@pytest.mark.parametrize("name", NAMES)
def test_groups(name):
    function, labels = getattr(gr, f"group_{name}"), np.array([2, 0, 0, 3, 2, 2, 0, 3])
    for values, dtype in [(bank.holed, "f4"), (bank.cancelling, "f8"), (bank.few, "i1")]:
        array = bank.make(values, (8, 8), np.dtype(dtype))
        check(function, array[0], labels, 4)
        check(function, array, labels, 5, axis=1, skipna=True, chunks=4)
        check(function, array, labels, 3, mode="drop", where=bank.masks((8, 8))[0], chunks=-1)


def test_bins():
    values, weights = bank.make(bank.ordinary, (2, 6, 7), FLOAT64)
    for density in (False, True):
        check(gr.histogram, values, 5, (-1, 2), density)
        check(gr.histogram, values, [-1, 0, 0.1, 3], None, density, weights)
    check(gr.histogram, np.array(0.5), 2, (0, 1))
    check(gr.bincount, np.arange(7) % 3, minlength=4)
    check(gr.bincount, np.arange(7) % 3, weights[0], 3)


def test_many_outputs_are_taken_in_pieces():
    array = bank.make(bank.ordinary, (4, 3, 21_000), FLOAT64)
    check(gr.var, array, 0, chunks=(2, -1, -1))
    labels = np.array([1, 0, 1, 1])
    lazy = gr.group_mean(da.from_array(array, (2, -1, -1)), labels, 2)
    assert_same_bits(lazy.compute(), gr.group_mean(array, labels))


def test_chunks_of_unknown_size():
    array = bank.make(bank.cancelling, (30, 4), FLOAT64)
    lazy, picked = da.from_array(array, (7, 2)), array[array[:, 0] > 0]
    lazy = lazy[lazy[:, 0] > 0]
    for function, axis in [(gr.sum, None), (gr.max, 0), (gr.std, 1), (gr.argmax, 1)]:
        assert_same_bits(function(lazy, axis).compute(), function(picked, axis))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.argmax(lazy, 0)


def test_chunks_of_unknown_size_are_never_paired_wrongly():
    lazy = da.arange(4.0, chunks=2)
    assert gr.dot(lazy[lazy != 2], lazy[lazy != 2]).compute() == 10
    assert gr.count_leq(lazy[lazy != 2], [1]).compute() == 2
    with pytest.raises(ValueError, match="chunks differ"):
        gr.dot(lazy[lazy != 2], lazy[lazy != 1]).compute()
    for known in ([2], [1, 2], [1, 2, 3]):
        with pytest.raises(ValueError, match="compute_chunk_sizes"):
            gr.dot(lazy[lazy > 0], known)


def test_selections_from_chunks_of_unknown_size():
    lazy = da.arange(4.0, chunks=2)
    assert gr.min(lazy[lazy > 2]).compute() == 3
    with pytest.raises(ValueError, match="nothing to choose from"):
        gr.min(lazy[lazy > 9]).compute()
    matrix = da.arange(20).reshape(5, 4).rechunk((5, 2))
    assert gr.argmax(matrix[matrix[:, 0] > 0]).compute() == 15


def test_empty_chunks_left_by_a_selection():
    x = da.arange(12, chunks=4)
    y = x[x == 5].compute_chunk_sizes()
    assert y.chunks == ((0, 1, 0),)
    assert gr.group_sum(y, [0], 1).compute().tolist() == [5]
    assert gr.bincount(y, minlength=6).compute().tolist() == [0, 0, 0, 0, 0, 1]
    assert gr.argmax(y).compute() == 0
    rows = x.reshape(4, 3).rechunk((1, 3))
    assert gr.sum(rows[rows[:, 0] == 3].compute_chunk_sizes(), 1).compute().tolist() == [12]


@settings(max_examples=25)
@given(data=st.data(), shape=st.tuples(st.integers(0, 3), st.integers(0, 3)))
def test_empty_chunks_anywhere(data, shape):
    def lazy(array):
        cuts = [sorted(data.draw(st.lists(st.integers(0, n), max_size=3))) for n in array.shape]
        chunks = [np.diff([0, *at, n]).tolist() for at, n in zip(cuts, array.shape, strict=True)]
        return da.from_array(array, tuple(map(tuple, chunks)))

    x, y = bank.make(bank.ordinary, (2, *shape), FLOAT64)
    labels, row = np.arange(shape[0]) % 2, np.ones((1, shape[1]))
    calls = [
        lambda put: gr.sum(put(x), 0, where=put(row > 0)),
        lambda put: gr.var(put(x), 1),
        lambda put: gr.count_leq(put(x), put(row)),
        lambda put: gr.count_leq(put(row), y, axis=1),
        lambda put: gr.vecdot(put(x), put(y)),
        lambda put: gr.group_sum(put(x), put(labels), 2),
        lambda put: gr.bincount(put(labels), minlength=2),
        lambda put: gr.histogram(put(x), 2, (-1, 1), weights=put(y))[0],
    ]
    if x.size:
        calls += [lambda put: gr.argmax(put(x)), lambda put: gr.min(put(x), 0)]
    for call in calls:
        assert_same_bits(call(lazy).compute(scheduler="sync"), call(np.asarray))


def test_a_subclass_of_a_data_array_stays_lazy():
    class Own(xr.DataArray):
        __slots__ = ()

    given = Own(da.arange(4, chunks=2))
    assert gr.sum(given).compute() == 6
    with pytest.raises(TypeError, match="list of Dask arrays"):
        gr.sum([given])


def test_nothing_is_loaded_by_accident():
    lazy = da.arange(6, chunks=2)
    for error, message, call in [
        (ValueError, "size= for groups", lambda: gr.group_sum(lazy, lazy)),
        (ValueError, "minlength= for bincount", lambda: gr.bincount(lazy)),
        (ValueError, "range= for histogram", lambda: gr.histogram(lazy)),
        (ValueError, "bins is a Dask array", lambda: gr.histogram([1], lazy)),
        (TypeError, "not loaded whole", lambda: gr.Accumulator().add(lazy)),
        (TypeError, "not loaded whole", lambda: gr.to_device(lazy)),
        (TypeError, "list of Dask arrays", lambda: gr.sum([lazy, lazy])),
        (TypeError, "to_dask_array", lambda: gr.sum(dask.delayed(1))),
        (TypeError, "out=", lambda: gr.sum(lazy, out=np.zeros(()))),
        (TypeError, "cannot hold", lambda: gr.mean(lazy, dtype=int)),
        (np.exceptions.AxisError, "bounds", lambda: gr.sum(lazy, 1)),
        (ValueError, "nothing to choose", lambda: gr.max(lazy[:0])),
    ]:
        with dask.config.set(scheduler=never), pytest.raises(error, match=message):
            call()
    with dask.config.set(scheduler=never):
        assert "3 chunks" in gr.explain(gr.sum, lazy)


def test_errors_in_the_data_come_when_it_is_computed():
    labels = da.from_array(np.array([0, 1, 0, 1, 7, 0]), 2)
    with pytest.raises(IndexError, match="label 7, at position 4,"):
        gr.bincount(labels, minlength=2).compute()
    with pytest.raises(ValueError, match="no position"):
        gr.nanargmax(da.full(4, np.nan, chunks=2)).compute()


@pytest.mark.parametrize("chunks", [None, {"time": 5, "x": 2}])
def test_xarray(chunks):
    array = bank.make(bank.cancelling, (12, 3, 4), FLOAT64)
    cube = xr.DataArray(array, dims=["time", "y", "x"])
    cube = cube.chunk(chunks) if chunks else cube
    with dask.config.set(scheduler=never):
        found = [
            cube.reduce(gr.mean),
            cube.reduce(gr.mean, dim=["x", "time"]),
            cube.coarsen(time=3, x=2).reduce(gr.mean),
            cube.rolling(time=3).reduce(gr.mean)[2:],
            gr.mean(cube, 0),
        ]
    windows = np.lib.stride_tricks.sliding_window_view(array, 3, 0)
    expected = [
        (array, None),
        (array, (0, 2)),
        (array.reshape(4, 3, 3, 2, 2), (1, 4)),
        (windows, 3),
        (array, 0),
    ]
    for result, (values, axis) in zip(found, expected, strict=True):
        assert dask.is_dask_collection(result) == bool(chunks)
        assert_same_bits(result, oracle.mean(values, axis))
    with pytest.raises(ValueError, match="do not line up"):
        gr.count_leq(cube, cube.rename(x="z"))


@pytest.mark.gpu
def test_host_chunks_through_the_gpu():
    array, labels = bank.make(bank.cancelling, (8, 8), FLOAT64), np.arange(8) % 3
    for function in (gr.mean, gr.std, gr.argmin, gr.minmax, gr.any):
        check(function, array, axis=0, device="cuda")
    for name in NAMES:
        for dtype in ("f4", "f8"):
            values = bank.make(bank.ordinary, (8, 8), np.dtype(dtype))
            check(getattr(gr, f"group_{name}"), values, labels, 4, device="cuda", chunks=5)


@pytest.mark.hardware
def test_cupy_chunks(cupy):
    array = bank.make(bank.cancelling, (3000, 40), FLOAT64)
    options = {"put": cupy.asarray, "chunks": 700}
    for function in (gr.sum, gr.mean_var, gr.argmax, gr.minmax, gr.norm):
        for axis in (None, 0, 1):
            check(function, array, axis=axis, **options)
    check(gr.average, array, 0, array[:, 0], **options)
    check(gr.group_mean, array, np.arange(3000) % 7, 7, **options)
    check(gr.histogram, array, 9, (-1, 1), True, **options)
    lazy = gr.sum(da.from_array(cupy.asarray(array), 700, asarray=False), 0)
    assert type(lazy._meta) is type(lazy.compute()) is cupy.ndarray


def test_a_cluster_gives_the_same_bits_when_a_worker_is_killed():
    distributed = pytest.importorskip("distributed")
    array = bank.make(bank.cancelling, (4000, 5), FLOAT64)
    expected = oracle.of_one_array("mean_var", array, 0)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        lazy = da.from_array(array, (250, -1))
        assert_same_bits(dask.compute(*gr.mean_var(lazy, 0)), expected)

        # The last chunks wait, so that the worker dies with partial results that are still needed.
        def hold(block, block_id):
            if block_id[0] >= 12:
                distributed.Event("reached").set()
                distributed.Event("killed").wait()
            return block

        futures = client.compute(list(gr.mean_var(lazy.map_blocks(hold, meta=array[:0]), 0)))
        assert distributed.Event("reached").wait(60)
        deadline = time.monotonic() + 60
        while not (busy := [worker for worker, keys in client.processing().items() if keys]):
            assert time.monotonic() < deadline
        os.kill(client.run(os.getpid, workers=busy[:1])[busy[0]], signal.SIGKILL)
        assert not any(future.done() for future in futures)
        distributed.Event("killed").set()
        assert_same_bits(tuple(client.gather(futures)), expected)


@pytest.mark.parametrize("chunks", [3, (-1, -1, 2)], ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_groups_of_several_axes(name, chunks):
    values = bank.make(bank.few, (7, 5, 4), FLOAT64)
    labels, function = bank.generator().integers(0, 9, (7, 5)), getattr(gr, f"group_{name}")
    options = {"fill": 3, "skipna": True}
    if name in ("sum", "mean"):
        options["weights"] = np.arange(5)
    expected = function(values, labels, 11, **options)
    for groups in (da.from_array(labels, -1 if chunks != 3 else 2), gr.Groups(labels, 11)):
        lazy = function(da.from_array(values, chunks), groups, 11, **options)
        assert lazy.chunks == ((11,), da.from_array(values, chunks).chunks[2])
        assert_same_bits(lazy.compute(), expected)


@pytest.mark.parametrize("name", ["sum", "max", "argmin", "last", "count"])
def test_groups_from_offsets(name):
    values, function = bank.make(bank.few, (4, 9), FLOAT64), getattr(gr, f"group_{name}")
    for indices in (None, [8, 0, 8, 3, 4, 2, 1, 7, 7]):
        groups = gr.Groups.from_offsets([0, 4, 4, 9], indices)
        options = {"weights": np.arange(9.0)} if name == "sum" else {}
        lazy = function(da.from_array(values, 3), groups, axis=1, **options)
        assert_same_bits(lazy.compute(), function(values, groups, axis=1, **options))


def test_lazy_weights_and_labels():
    values, labels, weights = np.arange(6), np.arange(6) % 2, da.arange(6, chunks=4)
    assert gr.group_sum(values, labels, 2, weights=weights).compute().tolist() == [20, 35]
    groups = gr.Groups(da.from_array(labels, 4), 3)
    assert_same_bits(gr.group_max(values, groups, dtype=float, fill=0.5).compute(), [4, 5, 0.5])
    with pytest.raises(TypeError, match="compute them first"):
        gr.group_sum(values, gr.Groups.from_offsets([0, 6], values), weights=weights)
    with pytest.raises(TypeError, match="compute it first"):
        gr.Groups.from_offsets(weights)


PLANNED = """
import dask
dask.config.set({"array.query-planning": True})
import dask.array as da, numpy as np, gpureduce as gr
plain, labels = np.arange(24.0).reshape(6, 4), np.arange(6) % 2
for call in [
    gr.sum, gr.median, gr.logsumexp, gr.cumsum,
    lambda x: gr.argmax(x, 0),
    lambda x: gr.minmax(x, 1)[1],
    lambda x: gr.count_lt(x, plain[::-1]),
    lambda x: gr.group_var(x, labels),
    lambda x: gr.rolling_var(x, 4, 0, center=True),
    lambda x: gr.histogram(x, 3, (0, 9))[0],
    lambda x: gr.histogramdd(x, 2, [(0, 23)] * 4)[0],
    gr.cov,
    lambda x: gr.map(np.exp, x).evaluate(),
]:
    print(call(da.from_array(plain, 2)).compute().tobytes() == call(plain).tobytes())
"""


def test_query_planning():
    assert run_python(PLANNED).split() == ["True"] * 13
