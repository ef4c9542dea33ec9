"""A failing driver, a failing allocation and an unusable GPU, through the driver's stand-in."""

import subprocess

import pytest

import standin
from places import run_python

pytestmark = [pytest.mark.starts_standin, pytest.mark.usefixtures("built_standin")]

SET_UP = """
import ctypes, sys; sys.path[:0] = ["tests", "tests/support"]
import gpureduce as gr, standin
driver = standin.load()
"""


def faults_of(kind, scenario, **environment):
    code = f"{SET_UP}import faults; faults.main('{kind}', '{scenario}')"
    return map(int, run_python(code, **environment).split())


@pytest.mark.parametrize(
    "scenario",
    [
        "resident_sums",
        "staged_sum",
        "groups",
        "sorted_groups",
        "scattered_groups",
        "accumulator",
        "frames",
    ],
)
def test_each_driver_call_may_fail(scenario):
    tried, raised = faults_of("driver", scenario)
    assert tried > raised > 30


@pytest.mark.parametrize(
    ("scenario", "least"), [("on_the_cpu", 6), ("staged_sum", 1), ("in_place", 6)]
)
def test_each_allocation_may_fail(tmp_path, scenario, least):
    shim, source = tmp_path / "shim.so", standin.ROOT / "tests/native/failing_malloc.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", shim], check=True)
    tried, raised = faults_of("allocation", scenario, LD_PRELOAD=str(shim))
    assert tried >= raised >= least


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            "ctypes.c_int.in_dll(driver, 'standin_version').value = 11080",
            "too old: it supports CUDA 11.8",
        ),
        (
            "ctypes.c_bool.in_dll(driver, 'standin_lacks_code').value = True",
            "GPUREDUCE_CUDA_ARCH=90",
        ),
        ("import os; gr.devices(); os.fork() and (os.wait(), os._exit(0))", "forked child"),
    ],
    ids=["old driver", "unsupported architecture", "fork"],
)
def test_a_gpu_that_cannot_be_used_means_the_cpu(change, cause):
    code = f"""{SET_UP}{change}
print(gr.devices(), gr.sum([1, 2]), gr.count_leq([1], [2], strategy="tree"))
try:
    gr.sum([1], device="cuda")
except gr.CudaError as error:
    print(error)
"""
    results, message = run_python(code, GPUREDUCE_DEVICE="cuda").splitlines()
    assert results == "['cpu'] 3 1"
    assert cause in message


def test_a_gpu_without_memory_pools_works_and_leaks_nothing():
    code = f"""{SET_UP}import faults
ctypes.c_bool.in_dll(driver, "standin_lacks_pools").value = True
for _ in range(2):
    right = faults.resident_sums(), faults.groups(), faults.accumulator()
    print(*right, driver.standin_allocations())
print(gr.devices())
"""
    first, second, devices = run_python(code).splitlines()
    assert first == second
    assert first.startswith("True True True")
    assert devices == "['cpu', 'cuda:0', 'cuda:1']"


def test_only_a_gpu_that_is_used_keeps_a_context():
    code = f"""{SET_UP}contexts = ctypes.c_int.in_dll(driver, "standin_contexts")
print(len(gr.devices()), contexts.value, gr.sum([1, 2], device="cuda:1"), contexts.value)
"""
    assert run_python(code) == "3 0 3 1"


def test_a_call_that_fails_waits_for_what_it_has_queued():
    """Nothing else keeps its operands alive."""
    code = f"""{SET_UP}import itertools, numpy as np
countdown = ctypes.c_int.in_dll(driver, "standin_calls_to_fault")
queued = ctypes.c_int.in_dll(driver, "standin_queued")
array, out = gr.to_device(np.ones((9000, 2))), gr.to_device([0.0, 0.0])
for number in itertools.count(1):
    countdown.value, queued.value = number, 0
    try:
        gr.sum_columns(array, out, strategy="tree")
    except (gr.CudaError, MemoryError):
        print(queued.value)
    if countdown.value > 0:
        break
"""
    left_queued = run_python(code).split()
    assert len(left_queued) > 10
    assert set(left_queued) == {"0"}
