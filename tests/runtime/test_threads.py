"""The thread count, calls from many threads, and fork."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import run_python

FORK = """
import os, numpy as np, gpureduce as gr
gr.set_num_threads(4)
ones = np.ones(2**21)
def in_child(report):
    if os.fork() == 0:
        print(report(), flush=True)
        os._exit(0)
    os.wait()
def try_gpu():
    try:
        return gr.sum(ones, device="cuda")
    except gr.CudaError as error:
        return "forked" in str(error), gr.devices(), gr.count_leq(1, 2, strategy="tree")
"""


def test_fork_before_and_after_threads():
    code = "in_child(lambda: gr.sum(ones)); gr.sum(ones); in_child(lambda: gr.sum(ones))"
    assert run_python(FORK + code).split() == ["2097152.0"] * 2


@pytest.mark.hardware
def test_fork_before_and_after_the_gpu():
    code = "in_child(try_gpu); try_gpu(); in_child(lambda: gr.sum(ones)); in_child(try_gpu)"
    expected = ["2097152.0", "2097152.0", "(True, ['cpu'], np.int64(1))"]
    assert run_python(FORK + code).splitlines() == expected


@pytest.mark.parametrize(
    ("own", "openmp", "expected"), [("1", None, "1"), (None, "1,4", "1"), ("1", "2", "1")]
)
def test_variables_cap_the_threads(own, openmp, expected):
    code = "import gpureduce; print(gpureduce.get_num_threads())"
    assert run_python(code, GPUREDUCE_NUM_THREADS=own, OMP_NUM_THREADS=openmp) == expected


def test_threads_follow_the_affinity_mask():
    code = """
import os, gpureduce
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
print(gpureduce.get_num_threads())
"""
    assert run_python(code, GPUREDUCE_NUM_THREADS="64", OMP_NUM_THREADS=None) == "1"


def test_setting_the_thread_count():
    gr.set_num_threads(np.int64(3))
    assert "threads: 3 of 3" in gr.explain(gr.sum, np.zeros(2**20), device="cpu")
    for error, bad in [(ValueError, 0), (ValueError, 10**30), (TypeError, 2.0), (TypeError, True)]:
        with pytest.raises(error, match="n must be"):
            gr.set_num_threads(bad)
    assert gr.get_num_threads() == 3


def test_calls_from_many_threads(place):
    gr.set_num_threads(3)
    blocks = [bank.make(bank.cancelling, (500 + n,), np.dtype("float64")) for n in range(6)]

    def work(block):
        return [place(gr.mean, np.tile(block, 600)) for _ in range(3)]

    with ThreadPoolExecutor(len(blocks)) as pool:
        for block, results in zip(blocks, pool.map(work, blocks), strict=True):
            assert_same_bits(results, [oracle.mean(block)] * 3)


@pytest.mark.parametrize("shape", [(8190, 262144), (500_000, 4096), (4100, 4100), (260_000, 8200)])
def test_scratch_stays_bounded_on_many_threads(shape):
    gr.set_num_threads(1024)
    text = gr.explain(gr.sum, np.zeros(shape, np.uint8), axis=0, device="cpu")
    found = re.search(r"scratch: (\d+) bytes for the threads' buffers, and (\d+)", text)
    assert 0 < sum(map(int, found.groups())) <= 256 << 20
