"""Devices, threads, fork, the environment variables and explain()."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from gpureduce import _core
from oracle import assert_same_bits
from places import run_python

NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_import_touches_no_driver_thread_or_other_library():
    code = """
import os, sys, numpy
before = len(os.listdir("/proc/self/task"))
import gpureduce
gpureduce.sum([1.0])
others = set("cupy dask jax ml_dtypes numba pandas torch xarray".split()) & set(sys.modules)
threads = len(os.listdir("/proc/self/task")) - before
print(threads, "libcuda" in open("/proc/self/maps").read(), others)
"""
    assert run_python(code, GPUREDUCE_DEVICE=None) == "0 False set()"


def test_without_a_gpu():
    code = """
import gpureduce as gr
print(gr.devices(), gr.count_leq((1, 5, 3), (2, 2, 3)), gr.count_leq([1], [2], strategy="tree"))
for call in (lambda: gr.sum([1], device="cuda"), lambda: gr.to_device([1])):
    try:
        call()
    except gr.CudaError as error:
        print(any(cause in str(error) for cause in ("no NVIDIA driver", "no CUDA", "without CUDA")))
"""
    assert run_python(code, **NO_GPU).splitlines() == ["['cpu'] 2 1", "True", "True"]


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


@pytest.mark.parametrize("name", ["GPUREDUCE_DEVICE", "GPUREDUCE_ISA"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "abacus")
    with pytest.raises(ValueError, match=f"{name}.*abacus"):
        gr.sum([1.0])


def test_the_instruction_set_can_be_picked(monkeypatch):
    for isa in _core.instruction_sets():
        monkeypatch.setenv("GPUREDUCE_ISA", isa)
        assert f"{isa} loops" in gr.explain(gr.sum, [1.0], device="cpu")


def test_calls_from_many_threads(place):
    gr.set_num_threads(3)
    blocks = [bank.make(bank.cancelling, (500 + n,), np.dtype("float64")) for n in range(6)]

    def work(block):
        return [place(gr.mean, np.tile(block, 600)) for _ in range(3)]

    with ThreadPoolExecutor(len(blocks)) as pool:
        for block, results in zip(blocks, pool.map(work, blocks), strict=True):
            assert_same_bits(results, [oracle.mean(block)] * 3)


def test_explain_describes_and_computes_nothing(place):
    out = np.full(2, 7.0)
    text = place.explain(gr.sum_columns, np.ones((100_000, 2)), out)
    assert f"device: {place.device}" in text
    assert "2 outputs of 100000 elements" in text
    assert "kernel: " in text
    assert "scratch: " in text
    assert_same_bits(out, [7.0, 7.0])
    with pytest.raises(TypeError, match="one of gpureduce's reductions"):
        gr.explain(np.sum, out)


@pytest.mark.parametrize(
    ("view", "axis", "plan"),
    [
        (np.s_[...], None, "1 outputs of 120 elements, in 1 kept and 1 reduced"),
        (np.s_[::-1, None, :, ::-1], (0, 2), "6 outputs of 20 .* 1 reduced .* is kept"),
        (np.s_[:, 1:], None, "in 1 kept and 2 reduced"),
        (np.s_[...], 1, "in 2 kept and 1 reduced .* is kept"),
        (np.s_[...], (0, 2), "in 1 kept and 2 reduced .* is reduced"),
    ],
)
def test_the_planner_merges_what_it_can(view, axis, plan):
    assert re.search(plan, gr.explain(gr.sum, np.zeros((4, 5, 6))[view], axis, device="cpu"))


@pytest.mark.gpu
def test_where_host_data_goes(monkeypatch):
    def device_of(**options):
        return gr.explain(gr.count_leq, [1], [2], **options).splitlines()[1].split()[1]

    monkeypatch.delenv("GPUREDUCE_DEVICE", raising=False)
    assert (device_of(), device_of(strategy="tree")) == ("cpu,", "cuda:0,")
    assert device_of(strategy="tree", device="cpu") == "cpu,"
    monkeypatch.setenv("GPUREDUCE_DEVICE", "cuda")
    assert (device_of(), device_of(device="cpu")) == ("cuda:0,", "cpu,")
    monkeypatch.setenv("GPUREDUCE_DEVICE", "cpu")
    assert gr.sum(gr.to_device([1, 2])) == 3


@pytest.mark.gpu
def test_devices_that_cannot_serve():
    assert gr.devices()[:2] == ["cpu", "cuda:0"]
    with pytest.raises(ValueError, match="device='cpu' cannot read a, which is on cuda:0"):
        gr.sum(gr.to_device([1.0]), device="cpu")
    with pytest.raises(gr.CudaError, match="there is no cuda:99"):
        gr.sum([1.0], device="cuda:99")
    with pytest.raises(MemoryError, match="no room"):
        gr.to_device(np.broadcast_to(0.0, (2**45,)))
    assert gr.sum([1.0], device="cuda:0") == 1


@pytest.mark.standin_only
def test_two_gpus():
    first, second = gr.to_device([[1, 2]], "cuda:0"), gr.to_device([[1, 2]], "cuda:1")
    assert gr.sum(second, 0).device == "cuda:1"
    with pytest.raises(ValueError, match="x is on cuda:0, but y is on cuda:1"):
        gr.count_leq(first, second)
    with pytest.raises(ValueError, match="device='cuda:0' cannot reach a"):
        gr.sum(second, device="cuda:0")


@pytest.mark.standin_only
def test_calls_leave_no_gpu_memory_behind(request):
    def work():
        array = gr.to_device(np.ones((40_000, 2)))
        return [gr.sum_columns(array, strategy=s)[0] for s in ("auto", "atomic", "tree")]

    work()
    before = request.config.standin.standin_allocations()
    assert work() == [40_000] * 3
    assert request.config.standin.standin_allocations() <= before


@pytest.mark.parametrize("shape", [(8190, 262144), (500_000, 4096), (4100, 4100), (260_000, 8200)])
def test_scratch_stays_bounded_on_many_threads(shape):
    gr.set_num_threads(1024)
    text = gr.explain(gr.sum, np.zeros(shape, np.uint8), axis=0, device="cpu")
    found = re.search(r"scratch: (\d+) bytes of tiles and (\d+)", text)
    assert 0 < sum(map(int, found.groups())) <= 256 << 20
