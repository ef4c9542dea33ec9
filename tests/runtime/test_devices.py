"""Which device and instruction set serve a call, and what a call leaves untouched."""

import numpy as np
import pytest

import gpureduce as gr
from gpureduce import _core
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


@pytest.mark.parametrize("name", ["GPUREDUCE_DEVICE", "GPUREDUCE_ISA"])
def test_a_bad_variable_is_named(monkeypatch, name):
    monkeypatch.setenv(name, "abacus")
    with pytest.raises(ValueError, match=f"{name}.*abacus"):
        gr.sum([1.0])


def test_the_instruction_set_can_be_picked(monkeypatch):
    for isa in _core.instruction_sets():
        monkeypatch.setenv("GPUREDUCE_ISA", isa)
        assert f"{isa} loops" in gr.explain(gr.sum, [1.0], device="cpu")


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
