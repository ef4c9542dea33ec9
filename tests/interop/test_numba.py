"""Numba's arrays on a GPU, and the same program under its simulator."""

import numpy as np
import pytest

import gpureduce as gr
from places import on_host, run_python


@pytest.mark.hardware
def test_numba_arrays_as_its_users_pass_them(cuda):
    five, out = cuda.to_device(np.arange(5)), cuda.to_device(np.ones(1))
    assert gr.count_leq(five, five, out) is out
    assert out.copy_to_host().tolist() == [5]
    sums = cuda.device_array(2, np.float32)
    gr.sum_columns(cuda.to_device(np.tile(np.float32([1, -1]), (1024, 1))), sums)
    assert sums.copy_to_host().tolist() == [1024, -1024]


@pytest.mark.hardware
def test_numba_broadcast_array(cuda):
    broadcast = cuda.to_device(np.broadcast_to(np.array([10.0, 20, 30, 40]), (1000, 4)))
    assert gr.sum_columns(broadcast).copy_to_host().tolist() == [1e4, 2e4, 3e4, 4e4]


@pytest.mark.hardware
def test_numba_records(cuda):
    field = np.zeros((100, 100, 100), [("x", "f8"), ("y", "f8"), ("z", "f8")])
    field["y"], field["z"][0] = 1, 100
    resident = cuda.to_device(field)
    assert gr.mean_vector(resident).copy_to_host().tolist() == [0, 1, 1]
    where = cuda.to_device(field["z"] == 0)
    assert gr.mean_vector(resident, where=where).copy_to_host().tolist() == [0, 1, 0]


@pytest.mark.hardware
@pytest.mark.parametrize("kind", ["managed_array", "mapped_array", "pinned_array"])
def test_numba_memory_that_both_sides_reach(cuda, kind):
    array = getattr(cuda, kind)((10, 3), np.float32)
    array[...] = 2
    assert gr.sum(array) == 60
    assert on_host(gr.sum(array[1:], 0)).tolist() == [18] * 3
    assert on_host(gr.sum(array[1:][::-2, 1:].copy(), 0)).tolist() == [10] * 2
    assert ("device: cpu" in gr.explain(gr.sum, array)) == (kind == "pinned_array")


@pytest.mark.hardware
def test_numba_kernels_take_our_arrays(cuda):
    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    own, result = gr.to_device(np.ones(4)), gr.sum(cuda.to_device(np.ones((3, 4))), 0)
    double[1, 4](own)
    double[1, 4](result)
    assert (own.copy_to_host().tolist(), result.copy_to_host().tolist()) == ([2] * 4, [6] * 4)


PROGRAM = """
import numpy as np
np.row_stack = np.vstack  # numba-cuda 0.30 looks this name up
import numba, gpureduce as gr
from numba import cuda

x, out = cuda.to_device(np.arange(5.0)), cuda.device_array(1)
assert gr.count_leq(x, x[::-1], out) is out
print(gr.sum(x), out.copy_to_host()[0], gr.sum(numba.typed.List([1, 2])))
print(gr.sum_columns(cuda.to_device(np.ones((3, 2)))).copy_to_host().tolist())
records = cuda.to_device(np.array([(1, 2), (3, 6)], "f8,f8"))
print(gr.mean_vector(records).copy_to_host().tolist())
print(gr.histogram(x, 2)[0].copy_to_host().tolist())
"""


def test_the_simulator():
    pytest.importorskip("numba")
    printed = run_python(PROGRAM, NUMBA_ENABLE_CUDASIM="1")
    assert printed.splitlines() == ["10.0 3.0 3", "[3.0, 3.0]", "[2.0, 4.0]", "[2, 3]"]


def test_a_stream_of_the_simulator():
    pytest.importorskip("numba")
    program = """
import numpy as np, gpureduce as gr
from numba import cuda
stream = cuda.stream()
print(gr.sum(cuda.to_device(np.arange(5.0), stream=stream), stream=stream))
"""
    assert run_python(program, NUMBA_ENABLE_CUDASIM="1") == "10.0"
