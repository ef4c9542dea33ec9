"""Sizes past 32 bits, past one slab and past the staging ring."""

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from gpureduce import _core
from oracle import assert_same_bits

PAST_32_BITS = 2**32 + 24


@pytest.mark.large
@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_more_than_2_to_the_32_host_elements(device):
    # Pages that are never written all map to one page of zeros.
    array = np.zeros(PAST_32_BITS, np.uint8)
    array[[0, 2**31 + 7, 2**32 - 1, -1]] = [1, 2, 4, 8]
    assert gr.sum(array, device=device) == 15
    assert gr.count_leq(array, 0, device=device) == PAST_32_BITS - 4
    assert gr.argmax(array, device=device) == PAST_32_BITS - 1


@pytest.mark.hardware
def test_more_than_2_to_the_32_device_elements(cupy):
    array = cupy.ones(PAST_32_BITS, np.float16)
    array[2**31 + 7], array[-1] = 1000, -3
    total = PAST_32_BITS + 999 - 4
    assert gr.sum(array, dtype=np.float64).item() == total
    assert gr.mean(array, dtype=np.float64).item() == total / PAST_32_BITS
    assert gr.count_leq(array, 1).item() == PAST_32_BITS - 1
    pairs = array.reshape(-1, 2)
    halves = [PAST_32_BITS // 2, total - PAST_32_BITS // 2]
    assert gr.sum_columns(pairs, dtype=np.float64).tolist() == halves
    rows = gr.sum(pairs, axis=1)
    assert (rows[2**30 + 3].item(), rows[-1].item()) == (1001, -2)
    assert gr.sum(rows, dtype=np.float64).item() == total
    assert [end.item() for end in gr.minmax(array)] == [-3, 1000]
    assert (gr.argmax(array).item(), gr.argmin(array).item()) == (2**31 + 7, PAST_32_BITS - 1)
    assert gr.argmin(array[::-1]).item() == 0
    assert gr.argmax(pairs.T).item() == PAST_32_BITS // 2 + 2**30 + 3
    squares = PAST_32_BITS - 2 + 1000**2 + 9
    assert gr.dot(array, array, dtype=np.float64).item() == squares
    variance = (PAST_32_BITS * squares - total**2) / PAST_32_BITS**2
    assert gr.var(array, dtype=np.float64).item() == variance


@pytest.mark.large
def test_a_position_past_31_bits(place):
    array = np.zeros(2**31 + 8, np.uint8)
    array[-1] = 1
    array = gr.to_device(array) if place.name == "resident" else array
    assert place(gr.argmax, array) == 2_147_483_655


@pytest.mark.hardware
@pytest.mark.parametrize("strategy", ["auto", "atomic", "thread", "shared", "tree"])
def test_limbs_do_not_overflow(cupy, strategy):
    """The largest digits, many times over: past 2^31 of them for all but the slow strategies."""
    rows = 2**24 if strategy in ("atomic", "shared") else 2**31 + 2**20
    column = cupy.broadcast_to(cupy.asarray([2**64 - 1], np.uint64), (rows, 1))
    actual = gr.sum_columns(column, dtype=np.float64, strategy=strategy)
    assert actual.tolist() == [float(rows * (2**64 - 1))]


@pytest.mark.hardware
@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize("values", [bank.ordinary, bank.cancelling], ids=["ordinary", "cancelling"])
def test_the_whole_gpu_gives_the_bits_of_the_cpu(values, dtype):
    """Grids far larger than the oracle can check, against the back end that it has checked."""
    flat = bank.make(values, (2**23,), dtype)
    resident = gr.to_device(flat)
    for width in (1, 2, 3, 7, 16, 33, 64, 100, 257, 4096, 16385, 2**19 + 1, 2**21):
        array = flat[: len(flat) // width * width].reshape(-1, width)
        view = gr.to_device(array)
        for axis in (0, 1):
            if values is bank.cancelling and array.size // array.shape[axis] > 2**20:
                continue
            outputs = array.size // array.shape[axis]
            for function in [gr.sum, gr.minmax, gr.argmax, *[gr.std] * (outputs < 2**17)]:
                expected = function(array, axis, device="cpu")
                assert_same_bits(function(view, axis), expected, (function, width, axis))
            if outputs < 2**17:
                expected = gr.vecdot(array, array[::-1], axis=axis, device="cpu")
                assert_same_bits(gr.vecdot(view, view[::-1], axis=axis), expected, (width, axis))
    assert len({gr.sum(resident).tobytes() for _ in range(100)}) == 1


@pytest.mark.gpu
@pytest.mark.parametrize("threads", [1, 5])
def test_staging_many_outputs_and_many_chunks(threads):
    gr.set_num_threads(threads)
    block = bank.make(bank.ordinary, (125, 8), np.dtype("float64"))
    tall = np.tile(block, (800, 1))
    assert_same_bits(gr.sum(tall, 1, device="cuda"), np.tile(oracle.total(block, 1), 800))
    assert_same_bits(gr.mean(tall, 0, device="cuda"), oracle.mean(block, 0))
    wide = np.tile(block, (1, 800))
    assert_same_bits(gr.sum(wide, 0, device="cuda"), np.tile(oracle.total(block, 0), 800))
    ends = oracle.of_one_array("minmax", block, 1)
    assert_same_bits(gr.minmax(tall, 1, device="cuda"), tuple(np.tile(end, 800) for end in ends))
    rising = np.arange(600_000.0).reshape(-1, 3)
    assert gr.argmax(rising, 0, device="cuda").tolist() == [199_999] * 3
    assert gr.argmax(rising.T[:, ::-1], device="cuda") == 400_000
    resident = gr.to_device(tall)
    assert gr.count_leq(resident, tall[::-1]) == oracle.count_leq(block, block[::-1]) * 800
    assert_same_bits(resident.copy_to_host(), tall)


@pytest.mark.hardware
@pytest.mark.exclusive
def test_counting_arrays_that_nearly_fill_the_gpu(cupy):
    cupy.get_default_memory_pool().free_all_blocks()
    length = (cupy.cuda.Device().mem_info[0] - 2**30) // 2
    x, y = cupy.zeros(length, np.int8), cupy.zeros(length, np.int8)
    x[[0, length // 2, length - 1]] = 1
    assert gr.count_leq(x, y).item() == length - 3
    del x, y
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize("length", [1, 2, 3, 6, 11])
def test_enough_short_outputs_to_fill_the_device(request, place, length, dtype):
    kinds = [bank.ordinary, bank.cancelling, bank.special, bank.extreme, bank.ties]
    block = np.concatenate([bank.make(values, (25, length), dtype) for values in kinds])
    repeats = 210 if request.config.standin or place.name != "resident" else 20_000
    rows = np.tile(block, (repeats, 1))
    for function, right in [(gr.sum, oracle.total), (gr.mean, oracle.mean)]:
        expected = np.tile(right(block, 1), repeats)
        assert_same_bits(place(function, rows, 1), expected)
        assert_same_bits(place(function, np.ascontiguousarray(rows.T), 0), expected)


@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
@pytest.mark.parametrize("dtype", ["int8", "int16", "float32", "float64"])
@pytest.mark.parametrize("width", [37, 1100, 70_001])
def test_past_the_cache_rows_are_read_in_pieces(monkeypatch, isa, dtype, width):
    if isa not in _core.instruction_sets():
        pytest.skip(f"this processor lacks {isa}")
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    gr.set_num_threads(1)
    shape = (2, (5 << 20) // np.dtype(dtype).itemsize // width, width)
    # Integer arithmetic is exact, and so is every result in float32.
    x, y = np.random.default_rng(0).integers(-12, 12, shape, np.int8)
    x[np.arange(len(x)), np.arange(len(x)) * 997 % width] = 100
    given, other = x.astype(dtype), y.astype(dtype)
    for axis in (0, 1):
        for found, expected in [
            (gr.sum(given, axis), x.sum(axis)),
            (gr.max(given, axis), x.max(axis)),
            (gr.argmax(given, axis), x.argmax(axis)),
            (gr.count_leq(given, other, axis=axis), (x <= y).sum(axis)),
            (gr.vecdot(given, other, axis=axis), (x.astype(np.int16) * y).sum(axis)),
        ]:
            assert np.array_equal(found, expected)


@pytest.mark.large
def test_a_median_of_more_than_2_to_the_31_host_elements():
    array = np.zeros(2**31 + 9, np.uint8)
    array[[5, 2**31 + 1, -1]] = [7, 9, 3]
    last_ranks = 1 - np.array([3, 1.5, 0]) / (array.size - 1)
    assert gr.quantile(array, last_ranks, method="lower", device="cpu").tolist()[1:] == [3, 9]


@pytest.mark.hardware
def test_lines_of_more_than_2_to_the_31_device_elements(cupy):
    length = 2**31 + 2**20
    array = cupy.ones(length, np.float32)
    array[: length // 2] = 3
    assert gr.median(array).item() == 2
    assert gr.quantile(array, [0.49, 0.51]).tolist() == [1, 3]
    places = np.r_[bank.generator().integers(0, length, 5000), length - 1]
    exact = places + 1 + 2 * np.minimum(places + 1, length // 2)
    assert_same_bits(gr.cumsum(array)[places].get(), exact.astype(np.float32))
