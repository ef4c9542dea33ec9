"""Chunks with many outputs and few elements for each, whose sums are kept as short expansions."""

import copy
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from gates import new_stream
from gpureduce._chunked import blocks, expansions
from oracle import assert_same_bits
from places import on_host, outcome

SHAPE = (12, 3, 100)
ALL = ["sum", "mean", "var", "std", "norm"]


@pytest.fixture(autouse=True)
def _small_frames(monkeypatch):
    monkeypatch.delenv("GPUREDUCE_DEVICE", raising=False)
    monkeypatch.setitem(expansions.FEWEST_OUTPUTS, "cuda", 256)


def add(place, running, chunk, where=True):
    return running.add(place.put(chunk), where=place.put(where), device=place.device)


def added(place, array, step=1, **options):
    running = gr.Accumulator(0, **options)
    for start in range(0, len(array), step):
        add(place, running, array[start : start + step])
    return running


def exact(name, array, **options):
    if name == "sum":
        return oracle.total(array, 0, **options)
    return oracle.of_one_array(name, array, 0, **options)


def check(running, array, names=ALL, **options):
    for name in names:
        found = outcome(getattr(running, name), finish=on_host, **options)
        assert_same_bits(found, exact(name, array, **options), name)


def outgrown(running):
    """Return how many outputs have a state beside their expansion."""
    sums = running._held.sums
    assert isinstance(sums, expansions.Expansions)
    return 0 if sums.states is None else int(sums.slots[-1])


def rarely_hard(rng, count, dtype):
    values = bank.ordinary(rng, count, dtype)
    chosen = rng.random(count) < 0.01
    values[chosen] = bank.any_exponent(rng, chosen.sum(), dtype)
    return values


@pytest.mark.usefixtures("both_passes")
@bank.over("dtype", bank.FLOATS)
@bank.over("values", [bank.ordinary, rarely_hard, *bank.FLOAT_VALUES])
def test_frames_of_floats(place, values, dtype):
    array = bank.make(values, SHAPE, dtype)
    check(added(place, array), array, ["sum", "mean"])
    halves = added(place, array[:7], 3, variance=True)
    halves.merge(added(place, array[7:], variance=True))
    check(halves, array)
    check(halves, array, dtype=np.float64)
    check(halves, array, ["var", "std"], ddof=1)
    check(pickle.loads(pickle.dumps(halves)), array)


@bank.over("dtype", bank.TYPES[:9])
@bank.over("values", [bank.ordinary, bank.few])
def test_frames_of_integers(place, values, dtype):
    array = bank.make(values, SHAPE, dtype)
    check(added(place, array, 5), array, ["sum", "mean"])
    check(added(place, array, variance=True), array)
    for result in (np.int8, np.float32):
        check(added(place, array, 5), array, ["sum"], dtype=result)
    found = on_host(added(place, array, 5).sum(np.complex128))
    assert_same_bits(found, oracle.total(array, 0, np.float64).astype(complex))


@pytest.mark.sanitized
@pytest.mark.parametrize("hard", [1, 70, 300])
@pytest.mark.parametrize(("dtype", "binades"), [("float32", 60), ("float64", 150)])
def test_only_outputs_that_outgrow_their_levels_get_states(place, dtype, binades, hard):
    array = np.ones((10, 300), dtype)
    array[:, :hard] = 2.0 ** (binades * np.array([2, 1, 0, -1, -2] * 2)[:, None])
    array[5:9] *= -1
    running = added(place, array[:5], variance=True)
    earlier = copy.copy(running)
    assert outgrown(running) == hard
    add(place, running, array[5:7]).merge(added(place, array[7:], variance=True))
    assert outgrown(running) == hard
    check(running, array)
    check(earlier, array[:5])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "int32"])
def test_integers_outgrow_a_head_only_after_very_many_frames(place, dtype):
    array = (np.iinfo(dtype).max - np.arange(600).reshape(2, 300) % 7).astype(dtype)
    running = added(place, array, variance=True)
    for _ in range(50):
        add(place, running.merge(running), array)
    assert outgrown(running) > 0
    assert_same_bits(on_host(running.count), np.full(300, 2**52 - 2))
    assert_same_bits(on_host(running.mean()), exact("mean", array))
    assert_same_bits(on_host(running.var()), exact("var", array))


@bank.over("layout", bank.LAYOUTS)
@bank.over("values", [bank.ordinary, rarely_hard])
def test_any_layout_and_axes(place, values, layout):
    array = bank.make(values, (20, 4, 17, 2), np.dtype("float32"))
    running = gr.Accumulator((-1, 1), variance=True)
    add(place, add(place, running, layout(array[:, :1])), layout(array[:, 1:]))
    assert_same_bits(on_host(running.std()), oracle.of_one_array("std", array, (1, 3)))


@bank.over("values", [bank.holed, bank.any_exponent])
def test_what_is_left_out_is_not_counted(place, values):
    array = bank.make(values, SHAPE, np.dtype("float64"))
    where, hidden = bank.masks(SHAPE)[1], bank.masks(SHAPE)[2]
    masked = np.ma.MaskedArray(array, np.broadcast_to(hidden, SHAPE))
    running = gr.Accumulator(0, variance=True, skipna=True)
    add(place, running, masked[:5], where).merge(
        add(place, gr.Accumulator(0, variance=True, skipna=True), masked[5:], where)
    )
    kept = where & ~hidden & ~np.isnan(array)
    assert_same_bits(on_host(running.count), kept.sum(0))
    assert_same_bits(on_host(running.mean()), exact("mean", array, where=kept))
    assert_same_bits(on_host(running.var()), exact("var", array, where=kept))


def test_only_some_chunks_have_a_mask(place):
    array = bank.make(bank.ordinary, SHAPE, np.dtype("int16"))
    where = bank.generator().random(SHAPE) < 0.5
    where[:3] = where[7:] = True
    running = add(place, added(place, array[:3]), array[3:7], where[3:7])
    add(place, running, array[7:9]).merge(added(place, array[9:]))
    assert_same_bits(on_host(running.count), where.sum(0))
    assert_same_bits(on_host(running.mean()), exact("mean", array, where=where))


def test_frames_of_terms_and_of_narrower_types(place):
    array = bank.make(rarely_hard, SHAPE, np.dtype("float32"))
    halves = bank.make(bank.any_exponent, SHAPE, np.dtype("float16"))
    small = bank.make(bank.ordinary, SHAPE, np.dtype("int8"))
    running = added(place, halves, 4, dtype="float32", variance=True)
    add(place, running, small).add(gr.map(lambda x: -x, place.put(array)), device=place.device)
    assert 0 < outgrown(running) < 300
    check(running, np.concatenate([halves, small, -array], dtype=np.float32))


@pytest.mark.parametrize("shape", [(3, 700_000), (200, 9000), (40, 20_000)])
def test_slabs_and_threads_take_whole_outputs(device, shape):
    gr.set_num_threads(3)
    array = bank.generator().integers(0, 256, shape, np.uint8)
    array = array[: 64 if device == "cuda" else None]
    where = array % 3 > 0
    running = gr.Accumulator(0).add(array, where=where, device=device)
    assert outgrown(running) == 0
    assert_same_bits(running.sum(), array.sum(0, where=where))


def test_frames_mix_with_long_chunks_and_saved_sums(place):
    array = bank.make(rarely_hard, (304, 256), np.dtype("float64"))
    running = add(place, added(place, array[:1], variance=True), array[1:300]).add(array[300:301])
    before = copy.copy(running)
    running = pickle.loads(pickle.dumps(running)).add(array[301:302])
    add(place, running, array[302:303]).add(array[303:])
    check(running, array)
    check(before, array[:301])
    assert_same_bits(on_host(running.count), np.full(256, 304))


def test_frames_are_saved_as_any_other_chunks_are(place):
    array = bank.make(rarely_hard, (300, 256), np.dtype("float64"))
    whole = gr.Accumulator(0, variance=True).add(array)
    assert pickle.dumps(added(place, array, 7, variance=True)) == pickle.dumps(whole)


def test_threads_add_frames_together(place):
    array = bank.make(rarely_hard, SHAPE, np.dtype("float64"))
    running = gr.Accumulator(0, variance=True)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda frame: add(place, running, frame[None]).mean(), array))
    check(running, array)


def test_a_refused_frame_changes_nothing(place, monkeypatch):
    array = bank.make(bank.ordinary, SHAPE, np.dtype("float32"))
    running = added(place, array)
    with pytest.raises(ValueError, match="holds float32"):
        add(place, running, array[:1].astype(float))
    with pytest.raises(ValueError, match="kept axes"):
        add(place, running, array[:1, :, :99])
    with pytest.raises(TypeError, match="float"):
        running.sum(np.int32)

    def no_room(*_):
        raise MemoryError

    monkeypatch.setattr(expansions, "empty_states", no_room)
    with pytest.raises(MemoryError):
        add(place, running, bank.make(bank.any_exponent, SHAPE, np.dtype("float32")))
    check(running, array, ["sum"])


def test_explain_describes_frames_and_adds_none(gpu_place):
    running = gr.Accumulator(0)
    text = gpu_place.explain(running.add, np.ones((2, 300)))
    assert "add_to_expansions" in text
    assert "the call waits" in text
    assert "the call waits" not in gpu_place.explain(running.add, np.ones((2, 300), np.uint16))
    assert running.count == 0


@pytest.mark.hardware
def test_frames_follow_their_stream_and_small_integers_need_no_wait(cupy, gate):
    frame = cupy.zeros((1, 300), np.uint16)
    running = gr.Accumulator(0, variance=True).add(frame).add(frame)
    floats = gr.Accumulator(0).add(frame.astype(float))
    frame.fill(1)  # loads CuPy's kernel, which would otherwise wait at the gate
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as producer:
        gate.close(producer.ptr)
        frame.fill(3)
        running.add(frame)
        assert not producer.done
        gate.open_soon()
        floats.add(gr.map(lambda n: n.astype(float), frame))
        frame.fill(9)
        assert running.sum().tolist() == floats.sum().tolist() == [3] * 300


@pytest.mark.hardware
def test_frames_refuse_a_capture_and_lose_nothing(cupy):
    frame, out = cupy.ones((1, 300)), cupy.zeros(())
    running = gr.Accumulator(0).add(frame)
    running.sum(), gr.sum(frame, out=out)
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as stream:
        stream.begin_capture()
        for use in (running.add, lambda _: running.sum()):
            with pytest.raises(ValueError, match="Accumulator cannot be captured"):
                use(frame)
        gr.sum(frame, out=out)
        stream.end_capture().launch()
    assert running.add(frame).sum().tolist() == [2] * 300


def test_the_chunk_may_change_after_it_is_added():
    frame = np.ones((1, 300))
    running = gr.Accumulator(0).add(frame)
    frame *= 2
    assert (running.add(frame).sum() == 3).all()


@pytest.mark.parametrize(
    ("dtype", "variance", "size"),
    [
        *[("uint16", False, 8), ("float32", False, 16), ("float64", False, 24)],
        *[("uint16", True, 16), ("float32", True, 40), ("float64", True, 56)],
    ],
)
def test_the_bytes_of_an_output(dtype, variance, size):
    array = bank.make(bank.ordinary, (20, 10_000), np.dtype(dtype))
    tracemalloc.start()
    running = gr.Accumulator(0, variance=variance).extend(array[:, None])
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert size <= held / running.count.size < size + 4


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


def test_dask_merges_frames_with_pieces_of_states(device, monkeypatch):
    da = pytest.importorskip("dask.array")
    monkeypatch.setenv("GPUREDUCE_DEVICE", device)
    monkeypatch.setattr(blocks, "_PIECE_BYTES", 200_000)
    array = bank.make(rarely_hard, (264, 2, 150), np.dtype("float64"))
    lazy = gr.std(da.from_array(array, ((3, 260, 1), -1, -1)), axis=0)
    assert_same_bits(lazy.compute(), exact("std", array))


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
