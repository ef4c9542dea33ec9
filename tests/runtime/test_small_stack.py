"""Every call works in a thread with a 64 KiB stack."""

import os
import sys
import threading

import numpy as np
import pytest

import bank
import gpureduce as gr
from gpureduce._base.public import REDUCTIONS
from oracle import assert_same_bits

# AddressSanitizer makes every frame several times as large.
pytestmark = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="frames are larger under AddressSanitizer"
)


def in_small_thread(work):
    found = []
    earlier = threading.stack_size(64 << 10)
    try:
        thread = threading.Thread(target=lambda: found.append(work()))
        thread.start()
    finally:
        threading.stack_size(earlier)
    thread.join()
    return found[0]


def arguments_of(function, matrix):
    name, labels = function.__name__, np.arange(len(matrix)) % 7
    fractions = [[0.25, 0.5]] if name.endswith(("quantile", "percentile")) else []
    if name.startswith("group_"):
        return matrix, labels, *fractions
    if name in ("bincount", "dot"):
        return labels, matrix[:, 0]
    if name.startswith("rolling_"):
        return matrix, 70, 0
    if name in ("cov", "corrcoef"):
        return (matrix.T,)
    if name in ("histogram2d", "histogramdd"):
        return (matrix[:, 0], matrix[:, 1]) if name == "histogram2d" else (matrix[:, :1],)
    if name == "average":
        return matrix, 0, matrix[::-1]
    takes_two = name == "vecdot" or (name.startswith("count_") and "zero" not in name)
    return (matrix, matrix[::-1]) if takes_two else (matrix, *fractions)


def results_of(place, matrix):
    functions = sorted(REDUCTIONS - {gr.Accumulator.add}, key=lambda function: function.__name__)
    found = [place(function, *arguments_of(function, matrix)) for function in functions]
    swapped = np.zeros(matrix.shape[1], ">c16")
    found.append(place(gr.sum, matrix, 0, out=swapped))
    found.append(place(gr.var, matrix.reshape(-1, *[1] * 29, 2, 3), (0, 31)))
    running = gr.Accumulator(0, variance=True).add(place.put(matrix), device=place.device)
    found.append(running.merge(running).std())
    assert "kernel" in place.explain(gr.var, matrix)
    return [part for result in found for part in (result if type(result) is tuple else [result])]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python itself needs a larger stack")
@pytest.mark.parametrize("dtype", ["float32", ">f8", "int16"])
@pytest.mark.parametrize("exact", ["0", "1"])
def test_every_call(place, dtype, exact, monkeypatch):
    monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", exact)
    rows = 90_000 if place.name == "cpu" else 600  # enough for several threads
    matrix = bank.make(bank.ordinary, (rows, 6), np.dtype(dtype).newbyteorder("=")).astype(dtype)
    expected = results_of(place, matrix)
    found = in_small_thread(lambda: results_of(place, matrix))
    for one, other in zip(found, expected, strict=True):
        assert_same_bits(one, other)


@pytest.mark.gpu
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python itself needs a larger stack")
@pytest.mark.parametrize("mode", ["background", pytest.param("wait", marks=pytest.mark.hardware)])
def test_a_formula_before_and_after_it_is_compiled(mode, monkeypatch):
    """The deepest call looks for a compiled kernel, and then stores the terms instead."""
    monkeypatch.setenv("GPUREDUCE_COMPILE", mode)
    x = gr.to_device(np.ones((50, 6)))
    terms = gr.map(lambda x: x + 1, x)
    assert in_small_thread(lambda: gr.var(terms, where=gr.map(lambda x: x > 0, x))) == 0
    assert in_small_thread(lambda: gr.histogram(terms, 1, (0, 9), weights=terms))[0].shape == (1,)
