"""Chunks with many outputs and few elements for each, whose sums are kept as short expansions."""

import copy
import pickle
import tracemalloc

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits
from places import outcome

SHAPE = (12, 3, 100)
SPREADS = {"var": gr.var, "std": gr.std, "norm": gr.norm}
ALL = {"sum": gr.sum, "mean": gr.mean, **SPREADS}


@pytest.fixture(autouse=True)
def _on_cpu(monkeypatch):
    monkeypatch.delenv("GPUREDUCE_DEVICE", raising=False)


def added(array, step=1, **options):
    running = gr.Accumulator(0, **options)
    for start in range(0, len(array), step):
        running.add(array[start : start + step])
    return running


def check(running, array, names=ALL, **options):
    for name in names:
        assert_same_bits(
            outcome(getattr(running, name), **options),
            outcome(ALL[name], array, axis=0, **options),
            name,
        )


def rarely_hard(rng, count, dtype):
    values = bank.ordinary(rng, count, dtype)
    chosen = rng.random(count) < 0.01
    values[chosen] = bank.any_exponent(rng, chosen.sum(), dtype)
    return values


@pytest.mark.usefixtures("both_passes")
@bank.over("dtype", bank.FLOATS)
@bank.over("values", [bank.ordinary, rarely_hard, *bank.FLOAT_VALUES])
def test_frames_of_floats(values, dtype):
    array = bank.make(values, SHAPE, dtype)
    check(added(array), array, ["sum", "mean"])
    halves = added(array[:7], 3, variance=True).merge(added(array[7:], variance=True))
    check(halves, array)
    check(halves, array, dtype=np.float64)
    check(halves, array, ["var", "std"], ddof=1)
    check(pickle.loads(pickle.dumps(halves)), array)


@bank.over("dtype", bank.TYPES[:9])
@bank.over("values", [bank.ordinary, bank.few])
def test_frames_of_integers(values, dtype):
    array = bank.make(values, SHAPE, dtype)
    check(added(array, 5), array, ["sum", "mean"])
    check(added(array, variance=True), array)
    for result in (np.int8, np.float32, np.complex128):
        check(added(array, 5), array, ["sum"], dtype=result)


@bank.over("layout", bank.LAYOUTS)
def test_any_layout_and_axes(layout):
    array = bank.make(bank.ordinary, (20, 4, 15, 2), np.dtype("float32"))
    running = gr.Accumulator((-1, 1), variance=True)
    running.add(layout(array[:, :1])).add(layout(array[:, 1:]))
    assert_same_bits(running.std(), gr.std(array, (1, 3)))


def test_what_is_left_out_is_not_counted():
    array = bank.make(bank.holed, SHAPE, np.dtype("float64"))
    where, hidden = bank.masks(SHAPE)[1], bank.masks(SHAPE)[2]
    masked = np.ma.MaskedArray(array, np.broadcast_to(hidden, SHAPE))
    running = gr.Accumulator(0, variance=True, skipna=True)
    running.add(masked[:5], where=where).add(masked[5:], where=where)
    assert_same_bits(running.count, (where & ~hidden & ~np.isnan(array)).sum(0))
    assert_same_bits(running.mean(), gr.nanmean(masked, 0, where=where))
    assert_same_bits(running.var(), gr.nanvar(masked, 0, where=where))


def test_frames_mix_with_long_chunks_and_saved_sums(place):
    array = bank.make(rarely_hard, (304, 256), np.dtype("float64"))
    running = gr.Accumulator(0, variance=True).add(array[:1]).add(array[1:300]).add(array[300:301])
    before = copy.copy(running)
    running = pickle.loads(pickle.dumps(running)).add(array[301:302])
    running.add(place.put(array[302:303]), device=place.device).add(array[303:])
    check(running, array)
    check(before, array[:301])
    assert_same_bits(running.count, np.full(256, 304))


def test_frames_are_saved_as_any_other_chunks_are():
    array = bank.make(rarely_hard, (300, 256), np.dtype("float64"))
    assert pickle.dumps(added(array, 7, variance=True)) == pickle.dumps(
        added(array, 300, variance=True)
    )


def test_a_refused_frame_changes_nothing():
    array = bank.make(bank.ordinary, SHAPE, np.dtype("float32"))
    running = added(array)
    with pytest.raises(ValueError, match="holds float32"):
        running.add(array[:1].astype(float))
    with pytest.raises(ValueError, match="kept axes"):
        running.add(array[:1, :, :99])
    with pytest.raises(TypeError, match="float"):
        running.sum(np.int32)
    check(running, array, ["sum"])


def test_the_chunk_may_change_after_it_is_added():
    frame = np.ones((1, 300))
    running = gr.Accumulator(0).add(frame)
    frame *= 2
    assert (running.add(frame).sum() == 3).all()


@pytest.mark.parametrize("variance", [False, True])
def test_an_output_takes_at_most_64_bytes(variance):
    array = bank.make(bank.ordinary, (20, 10_000), np.dtype("float64"))
    tracemalloc.start()
    running = added(array, variance=variance)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert 16 < held / running.count.size <= 64


@bank.over("values", [bank.ordinary, rarely_hard, bank.holed])
@pytest.mark.parametrize("lengths", [(1,) * 9, (5, 5, 5, 5, 20), (3, 260, 1)])
def test_dask_over_time(values, lengths):
    da = pytest.importorskip("dask.array")
    array = bank.make(values, (sum(lengths), 2, 300), np.dtype("float64"))
    lazy = da.from_array(array, (lengths, 1, -1))
    for function in (gr.sum, gr.nanmean, gr.std, gr.norm):
        assert_same_bits(function(lazy, axis=0).compute(), function(array, axis=0), function)
    where = bank.masks(array.shape)[1]
    found = da.compute(*gr.mean_var(lazy, 0, ddof=1, where=where))
    assert_same_bits(found, gr.mean_var(array, 0, ddof=1, where=where))


@pytest.mark.parametrize("frames", [1, 5, 40])
def test_no_dask_task_returns_more_than_its_chunks(frames):
    da = pytest.importorskip("dask.array")
    from dask.callbacks import Callback

    lazy = da.from_array(
        bank.make(bank.ordinary, (2 * frames, 5000), np.dtype("float32")), (frames, -1)
    )
    sizes = []
    with Callback(posttask=lambda _, result, *__: sizes.append(len(pickle.dumps(result)))):
        gr.std(lazy, 0).compute(scheduler="sync", optimize_graph=False)
    assert len(sizes) > 2
    assert max(sizes) < lazy.nbytes + 2000
