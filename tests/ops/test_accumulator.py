"""`Accumulator`: any chunks, in any order, give the bits of the single call."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bank
import gpureduce as gr
import oracle
from bank import over
from gpureduce import _core
from oracle import assert_same_bits
from places import Place, outcome, run_python

RESULTS = ["sum", "mean", "var", "std", "norm"]


def check(accumulator, array, axis=None, where=True, skipna=False, names=RESULTS):
    kept = oracle.included(array, where, skipna)
    for name in names:
        expected = oracle.of_one_array(name, array, axis, kept)
        assert_same_bits(
            outcome(getattr(accumulator, name)), expected, (name, array.dtype, array.shape)
        )
    assert_same_bits(accumulator.count, oracle.total(np.ones(array.shape, int), axis, None, kept))


def test_chunks_that_cancel(place):
    accumulator = gr.Accumulator()
    place(accumulator.add, np.array([1, 2**-60, 2**-120]))
    place(accumulator.add, np.array([-1, -(2**-60)]))
    assert accumulator.sum() == 2**-120


@pytest.mark.usefixtures("both_passes")
@over("dtype", bank.TYPES)
def test_every_type_and_axis(place, dtype):
    for shape, axis in [((700,), None), ((70, 5), 0), ((9, 4, 33), (0, -1)), ((4, 600), 1)]:
        array = bank.make(bank.ordinary, shape, dtype)
        chunks = np.array_split(array, [0, 1, 3], np.ravel(axis or 0)[0])
        for variance in (False, True):
            accumulator = gr.Accumulator(axis, variance=variance)
            for chunk, layout in zip(chunks, bank.LAYOUTS[::2], strict=True):
                place(accumulator.add, layout(chunk))
            check(accumulator, array, axis, names=RESULTS[: 5 if variance else 2])


@over("dtype", bank.FLOATS)
@over("values", [bank.ordinary, *bank.FLOAT_VALUES])
def test_hard_values(place, values, dtype):
    for shape, skipna in itertools.product([(9001, 1), (300, 40)], [False, True]):
        array = bank.make(values, shape, dtype)
        accumulator = gr.Accumulator(0, variance=True, skipna=skipna)
        place(place(accumulator.add, array[:7]).add, array[7:])
        check(accumulator, array, 0, skipna=skipna)


@over("dtype", bank.FLOATS[2:])
@pytest.mark.parametrize("binades", [10, 30, 33, 36, 39, 42, 45, 60])
def test_squares_lose_no_bit(dtype, binades):
    """The saved sums show every bit, where a result would round the low ones away."""
    rng = bank.generator(binades)
    for shape in [(5000, 1), (64, 70), (3000, 3)]:
        small = np.ldexp(rng.uniform(1, 2, shape), -rng.integers(0, binades, shape)).astype(dtype)
        whole, single = gr.Accumulator(0, variance=True), gr.Accumulator(0, variance=True)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("GPUREDUCE_FORCE_EXACT", "1")
            single.add(small)
        assert pickle.dumps(whole.add(small)) == pickle.dumps(single)


@over("dtype", bank.FLOATS[2:])
@pytest.mark.parametrize("isa", _core.instruction_sets())
def test_squares_that_fill_every_level(monkeypatch, isa, dtype):
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    limits = np.finfo(dtype)
    strays = [[], [0], [0, limits.smallest_subnormal], [np.nan, np.inf], [-np.inf], [limits.max]]
    for rows, width, stray in itertools.product([3, 63, 255, 8160], [1, 70], strays):
        array = (2 - limits.eps * bank.generator(rows).integers(1, 99, (rows, width))).astype(dtype)
        array[: len(stray), 0] = stray
        found = []
        for forced in "01":
            monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", forced)
            running = gr.Accumulator(0, variance=True).add(array, device="cpu")
            found.append(
                pickle.dumps(running) if np.isfinite(stray).all() else running.norm().tobytes()
            )
        assert found[0] == found[1], (rows, width, stray)


@over("dtype", bank.FLOATS[2:])
@pytest.mark.usefixtures("first_pass")
def test_ordinary_squares_need_no_exact_pass_on_the_cpu(dtype):
    place, array = Place("cpu"), bank.make(bank.ordinary, (2000, 100), dtype)
    before = place.exact_outputs()
    for axis in (None, 0, 1):
        place(gr.Accumulator(axis, variance=True).add, array)
    assert place.exact_outputs() == before


@settings(max_examples=60)
@given(
    values=st.sampled_from([bank.ordinary, *bank.FLOAT_VALUES]),
    dtype=st.sampled_from(bank.FLOATS),
    cuts=st.lists(st.integers(0, 120), max_size=6),
    random=st.randoms(use_true_random=False),
)
@pytest.mark.parametrize(
    "places", [["cpu"], pytest.param(["cpu", "staged", "resident"], marks=pytest.mark.gpu)]
)
def test_any_chunks_merged_in_any_order(places, values, dtype, cuts, random):
    array = bank.make(values, (120, 3), dtype)
    parts = [
        Place(random.choice(places))(gr.Accumulator(0, variance=True).add, chunk)
        for chunk in np.split(array, sorted(cuts))
    ]
    while len(parts) > 1:
        taken = parts.pop(random.randrange(len(parts)))
        random.choice(parts).merge(
            pickle.loads(pickle.dumps(taken)) if random.random() < 0.3 else taken
        )
    check(parts[0], array, 0)


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize("values", [bank.ordinary, bank.cancelling], ids=["ordinary", "cancelling"])
def test_cupy_chunks_give_the_single_call(cupy, values, dtype):
    rng = bank.generator()
    for width in (1, 3, 64, 1024):
        array = cupy.asarray(bank.make(values, (2**23 // width, width), dtype))
        for variance in (False, True):
            chunks = cupy.split(array, np.sort(rng.integers(0, len(array), 5)).tolist())
            parts = [gr.Accumulator(0, variance=variance) for _ in range(2)]
            for number in rng.permutation(len(chunks)):
                with cupy.cuda.Stream(non_blocking=True):
                    cupy.cuda.Device().synchronize()
                    parts[number % 2].add(chunks[number])
            parts[0].merge(parts[1])
            for name in RESULTS[: 5 if variance else 2]:
                expected = getattr(gr, name)(array, axis=0)
                assert_same_bits(getattr(parts[0], name)().get(), expected.get(), (name, width))


@pytest.mark.hardware
def test_results_are_of_the_first_library_on_a_gpu(cupy, torch, jax, cuda):
    chunk = np.float32([[1, 2], [3, 4]])
    for put in (cupy.asarray, lambda a: torch.tensor(a).cuda(), jax.numpy.asarray, cuda.to_device):
        for axis in (None, 0):
            accumulator = gr.Accumulator(axis).add(torch.tensor(chunk)).add(put(chunk))
            assert type(accumulator.add(cupy.asarray(chunk)).add(chunk).sum()) is type(
                gr.sum(put(chunk), axis)
            )
            assert type(accumulator.count) is type(gr.count_nonzero(put(chunk), axis))
            assert_same_bits(gr.to_device(accumulator.mean()), gr.mean(chunk, axis))
    assert gr.Accumulator().add(torch.ones(3)).sum().device.type == "cpu"


@pytest.mark.gpu
def test_device_arrays_give_device_arrays():
    accumulator = gr.Accumulator(0).add([[1, 2]]).add(gr.to_device([[3, 4]])).add([[5, 6]])
    assert accumulator.sum().copy_to_host().tolist() == [9, 12]
    assert accumulator.count.copy_to_host().tolist() == [3, 3]
    assert type(copy.copy(accumulator).sum()) is gr.DeviceArray
    assert type(pickle.loads(pickle.dumps(accumulator)).sum()) is np.ndarray


@pytest.mark.standin_only
def test_two_gpus():
    accumulator = gr.Accumulator(0).add(gr.to_device([[1, 2]], "cuda:1"))
    total = accumulator.add(gr.to_device([[3, 4]], "cuda:0")).sum()
    assert (total.device, total.copy_to_host().tolist()) == ("cuda:1", [4, 6])


def test_masks_and_result_types(place):
    array = bank.make(bank.any_exponent, (50, 4), np.dtype("float32"))
    where = bank.masks(array.shape)[0]
    accumulator = place(gr.Accumulator(0, variance=True).add, array, where=where)
    check(accumulator, array, 0, where)
    for dtype in bank.FLOATS:
        assert_same_bits(accumulator.sum(dtype), oracle.total(array, 0, dtype, where))
        expected = oracle.of_one_array("std", array, 0, where, dtype, 1.5)
        assert_same_bits(accumulator.std(dtype, 1.5), expected)
    assert_same_bits(accumulator.mean(complex), oracle.mean(array, 0, float, where) + 0j)
    missing = (
        gr.Accumulator().add(pd.Series([1, None], dtype="Int64")).add(np.ma.masked_equal([4, 9], 9))
    )
    assert (missing.mean(), missing.count) == (2.5, 2)


def test_complex_chunks(place):
    array = bank.make(bank.cancelling, (40, 6), np.dtype("float64")).view(complex)
    accumulator = place(place(gr.Accumulator(0).add, array[:9]).add, array[9:])
    accumulator = pickle.loads(pickle.dumps(accumulator))
    assert_same_bits(accumulator.mean(), oracle.mean(array.view(float), 0).view(complex))
    assert accumulator.count.tolist() == [40] * 3


def test_nothing_added():
    check(gr.Accumulator(variance=True).merge(gr.Accumulator(variance=True)), np.zeros(0))
    check(gr.Accumulator(0, variance=True).add(np.zeros((3, 0))), np.zeros((3, 0)), 0)


def test_a_refused_chunk_changes_nothing(place):
    accumulator = place(gr.Accumulator(0).add, np.ones((2, 3)))
    before = pickle.dumps(accumulator)
    for error, message, chunk in [
        (ValueError, r"kept axes \(4,\), but .* \(3,\)", np.ones((2, 4))),
        (ValueError, "is float32 .* holds float64", np.ones((2, 3), np.float32)),
        (TypeError, "strings", [["a"] * 3]),
    ]:
        with pytest.raises(error, match=message):
            place(accumulator.add, chunk)
    for error, other in [
        (ValueError, gr.Accumulator(0).add([[1.0]])),
        (ValueError, gr.Accumulator(0, variance=True)),
        (ValueError, gr.Accumulator(0, skipna=True)),
        (TypeError, np.ones(3)),
    ]:
        with pytest.raises(error, match="other"):
            accumulator.merge(other)
    assert pickle.dumps(accumulator) == before


def test_bad_arguments():
    for error, axis in [(TypeError, 1.0), (TypeError, [0]), (ValueError, (0, 0)), (ValueError, 99)]:
        with pytest.raises(error, match="axis"):
            gr.Accumulator(axis)
    with pytest.raises(np.exceptions.AxisError):
        gr.Accumulator(1).add([1])
    with pytest.raises(ValueError, match="variance=True"):
        gr.Accumulator().add([1]).norm()
    with pytest.raises(TypeError, match="cannot hold"):
        gr.Accumulator().add([1.0]).sum(int)
    with pytest.raises(TypeError, match="complex"):
        gr.Accumulator(variance=True).add([1j])


def test_merging_with_itself_up_to_the_largest_count():
    largest = np.finfo(float).max
    accumulator = gr.Accumulator(variance=True).add([largest, -largest / 2])
    for _ in range(61):
        accumulator.merge(accumulator)
    with pytest.raises(OverflowError):
        accumulator.merge(accumulator)
    accumulator = pickle.loads(pickle.dumps(accumulator))
    assert accumulator.count == 2**62
    assert (accumulator.mean(), accumulator.std()) == (largest / 4, largest * 0.75)


def test_a_copy_is_its_own():
    original = gr.Accumulator().add([1])
    assert (copy.copy(original).add([2]).sum(), copy.deepcopy(original).add([4]).sum()) == (3, 5)
    assert original.sum() == 1


def test_threads_share_one(place):
    accumulator = gr.Accumulator(0)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: place(accumulator.add, np.full((50, 2), n)), range(40)))
    assert accumulator.sum().tolist() == [50 * 780] * 2


def test_a_forked_child_can_add_while_a_thread_of_its_parent_was_adding():
    code = """
import os, signal, threading, gpureduce as gr
from gpureduce import _core
running, merge = gr.Accumulator().add([1]), _core.merge_states
inside, forked = threading.Event(), threading.Event()
_core.merge_states = lambda *states: (inside.set(), forked.wait(), merge(*states))
threading.Thread(target=running.add, args=([10],)).start()
inside.wait()
_core.merge_states = merge
if os.fork() == 0:
    signal.alarm(20)
    os._exit(running.add([2]).sum())
forked.set()
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert run_python(code, GPUREDUCE_DEVICE="cpu") == "3"


def test_results_are_of_the_first_library_that_is_not_numpy(torch):
    chunks = [np.ones((2, 3)), torch.ones((2, 3), dtype=torch.float64), np.ones((2, 3))]
    running = gr.Accumulator(0)
    kinds = [type(running.add(chunk).sum()) for chunk in chunks]
    assert kinds == [np.ndarray, torch.Tensor, torch.Tensor]
