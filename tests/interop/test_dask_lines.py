"""Running sums, quantiles, logsumexp and times of Dask arrays have the plain call's bits."""

import gc
import weakref

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits

da = pytest.importorskip("dask.array")


def check(function, array, chunks, *rest, **options):
    lazy = function(da.from_array(array, chunks), *rest, **options)
    expected = function(array, *rest, **options)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    assert_same_bits(lazy.compute(), expected, (function, chunks, rest, options))


@pytest.mark.parametrize("chunks", [(4, 7), (9, 1), (2, 20), -1])
def test_running_sums(chunks):
    array = bank.make(bank.cancelling, (9, 20), np.dtype("float64"))
    for axis in (None, 0, 1):
        check(gr.cumsum, array, chunks, axis)
    check(gr.cumsum, np.ma.masked_less(array, 0), chunks, 1, where=bank.masks((20,))[0])
    check(gr.nancumsum, bank.make(bank.holed, (9, 20), np.dtype("float32")), chunks, 1)
    check(gr.cumsum, bank.make(bank.ordinary, (9, 20), np.dtype("int64")), chunks, 0, "f8")
    check(gr.cumsum, array + 1j * array[::-1], chunks, 0)
    check(lambda a: gr.cumsum(gr.map(lambda x, y: x - y, a, array[0])), array, chunks)


@bank.over("dtype", bank.TYPES)
def test_quantiles_in_passes(dtype):
    array = bank.make(bank.few, (3, 41), dtype)
    check(gr.median, array, (2, 15))
    check(gr.nanquantile, array, (2, 15), [0, 0.3, 0.5, 0.99], 1, keepdims=True)
    check(
        gr.nanquantile, bank.make(bank.ordinary, (3, 41), dtype), (2, 15), [0.3], method="nearest"
    )


@pytest.mark.parametrize("count", [0, 200])
def test_any_number_of_quantiles_in_passes(count):
    array = bank.make(bank.ordinary, (2, 2500), np.dtype("float64"))
    check(gr.percentile, array, (2, 1300), np.linspace(0, 100, count), 1)


def test_quantiles_of_masks_terms_and_unknown_sizes():
    array = bank.make(bank.any_exponent, (6, 30), np.dtype("float32"))
    check(
        gr.quantile,
        np.ma.masked_less(array, 0),
        (4, 7),
        0.3,
        1,
        where=bank.masks((30,))[0],
        method="midpoint",
    )
    check(gr.median, array.astype(">f4"), (4, 7), 0, where=False)
    check(lambda a: gr.median(gr.map(abs, a), where=gr.map(lambda x: x > 0, a)), array, (4, 7))
    lazy = da.from_array(array.ravel(), 50)
    assert_same_bits(gr.median(lazy[lazy > 0]).compute(), gr.median(array[array > 0]))
    assert_same_bits(gr.cumsum(lazy[lazy > 0]).compute(), gr.cumsum(array[array > 0]))


def test_many_lines_and_groups_are_joined():
    array = bank.make(bank.ordinary, (12, 1100), np.dtype("float32"))
    check(gr.cumsum, array, (5, -1), 0)
    check(gr.quantile, array, (5, 600), [0.2, 0.5], 0)
    check(gr.group_quantile, array, (5, 600), np.arange(12) % 3, [0.2, 0.5], 4)
    check(gr.group_median, array.reshape(3, 4, -1), 2000, np.arange(12).reshape(3, 4) % 3, 4)


@pytest.mark.parametrize("function", [gr.median, gr.logsumexp])
def test_a_pass_does_not_keep_its_chunks(function):
    made, most = [], []

    def make(block):
        made.append(weakref.ref(fresh := block + np.float32(len(block))))
        most.append(sum(chunk() is not None for chunk in made))
        return fresh

    lazy = da.arange(4000, chunks=100, dtype="f4").map_blocks(
        make, dtype="f4", meta=np.empty(0, "f4")
    )
    gc.collect()
    found = function(lazy).compute(scheduler="synchronous", optimize_graph=False)
    assert_same_bits(found, function(np.arange(100, 4100, dtype="f4")))
    assert max(most) <= 20


def test_the_other_functions_and_arguments():
    array = bank.make(bank.ordinary, (9, 20), np.dtype("float64"))
    check(gr.logsumexp, array, (4, 7), 1)
    check(gr.sum, array, (2, 20), 0, initial=1e-17)
    check(gr.max, array[:0], (4, 7), 0, initial=-1)
    check(gr.norm, array, (4, 7), ord=1)
    check(lambda a: gr.average(a, 0, array[:, 0], returned=True)[1], array, (4, 7))
    check(lambda a: gr.vecdot(a, array, axis=None), array, (4, 7))
    z = array + 1j * array[::-1]
    for function in (
        gr.std,
        gr.norm,
        gr.count_nonzero,
        lambda a: gr.vecdot(a, z[::-1]),
        lambda a: gr.group_sum(a, np.arange(9) % 2, 2),
    ):
        check(function, z, (4, 7))
    z[3, 3] = complex(1, np.nan)
    check(gr.nanmean, z, (4, 7), 0)
    times = (array * 1e15).astype("M8[ns]")
    times[2, 2] = "NaT"
    for function in (gr.mean, gr.nanmedian, gr.max, gr.nanargmin):
        found = function(da.from_array(times, (4, 7)), 0).compute()
        assert (found.dtype, found.tolist()) == (
            function(times, 0).dtype,
            function(times, 0).tolist(),
        )
