"""The kernels for GPUs with slow float64 and little shared memory, which any GPU can imitate."""

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits
from places import Place

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("first_pass", "small_gpu")]

GPU = Place("resident")
NARROW = bank.FLOATS[:3]
# Each walk, with a thread that has more elements than it sums between flushes.
WALKS = [((3, 704), 1), ((300, 8), 0), ((300, 7), 0)]


def check(function, *arrays, **options):
    expected = function(*arrays, device="cpu", **options)
    assert_same_bits(GPU(function, *arrays, **options), expected, (function, options))


@bank.over("dtype", NARROW)
@bank.over("values", [bank.ordinary, *bank.FLOAT_VALUES])
def test_float32_enclosures_give_the_same_bits(values, dtype):
    for shape, axis in WALKS:
        x = bank.make(values, shape, dtype)
        y = np.roll(x, 1)
        for function in (gr.sum, gr.nanmean, gr.mean_var, gr.nanstd, gr.norm):
            check(function, x, axis=axis)
        check(gr.std, x, axis=axis, where=bank.masks(shape)[0], dtype=np.float32)
        check(gr.vecdot, x, y, axis=axis)
        check(gr.average, x, axis, y)


@bank.over("dtype", NARROW)
def test_narrow_results_are_enclosed_in_float32(dtype):
    for shape, axis in WALKS:
        x = np.ones(shape, dtype)
        for function, arrays in [(gr.sum, [x]), (gr.var, [x]), (gr.vecdot, [x, x])]:
            wide = np.tile(x, 80) if axis == 0 else x
            given = [wide] * len(arrays)
            assert "in_float32" in GPU.explain(function, *given, axis=axis)
            assert "in_float32" not in GPU.explain(function, *given, axis=axis, dtype=float)


@bank.over("dtype", NARROW[1:])
@bank.over("values", [bank.ordinary, bank.offset, bank.special])
def test_ordinary_data_stays_on_the_first_pass(values, dtype):
    x = GPU.put(bank.make(values, (4, 30_000), dtype))
    before = GPU.exact_outputs()
    for function in (gr.sum, gr.mean, gr.var, gr.norm):
        function(x, axis=1)
    gr.vecdot(x, x)
    assert GPU.exact_outputs() == before


@bank.over("values", [bank.ordinary, bank.cancelling, bank.special, bank.thick, bank.offset])
def test_interpreted_terms(values):
    x = bank.make(values, (40, 700), np.dtype("float32"))
    on_cpu, on_gpu = (gr.map(lambda a: a * 0.75 + a, array) for array in (x, gr.to_device(x)))
    for function in (gr.sum, gr.nanmean, gr.var):
        for axis in (None, 0, 1):
            assert_same_bits(function(on_gpu, axis), function(on_cpu, axis, device="cpu"))


@pytest.mark.usefixtures("both_plans")
@pytest.mark.parametrize("size", [3, 1500, 5000])
def test_groups_fit_half_the_shared_memory(size):
    labels = bank.generator().integers(0, size, 20_000, np.int32)
    check(gr.bincount, labels, minlength=size)
    for dtype in bank.FLOATS[2:]:
        values = bank.make(bank.ordinary, labels.shape, dtype)
        check(gr.group_sum, values, labels, size=size)
        check(gr.group_max, values, labels, size=size)
