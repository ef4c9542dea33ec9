"""A program for Numba's GPU arrays runs under its simulator too."""

import pytest

from places import run_python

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
