"""The same kernel with an exact add and with the float atomic, in Numba and in CUDA C."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import gpureduce
from benchmarks.contenders import Call
from benchmarks.libraries import installed
from benchmarks.rows import Row

_BLOCK = 256
_SOURCE = """
extern "C" __global__ void exact(const REAL *value, const int *index, int64_t *cells) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    gr_atomic_add(cells, index[i], value[i]);
}

extern "C" __global__ void inexact(const REAL *value, const int *index, REAL *grid) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(grid + index[i], value[i]);
}
"""


@cache
def _numba_kernels() -> dict[str, Any]:
    cuda, atomic_add = installed("numba.cuda"), installed("gpureduce.numba").atomic_add

    def exact(value: Any, index: Any, cells: Any) -> None:
        i = cuda.grid(1)
        atomic_add(cells, index[i], value[i])

    def inexact(value: Any, index: Any, grid: Any) -> None:
        i = cuda.grid(1)
        cuda.atomic.add(grid, index[i], value[i])

    return {"exact": cuda.jit(exact), "inexact": cuda.jit(inexact)}


def _launch(row: Row, name: str, *arrays: Any) -> Call:
    cupy, blocks = installed("cupy"), row.shape[0] // _BLOCK
    if row.library == "numba":
        arguments = map(installed("numba.cuda").as_cuda_array, arrays)
        return partial(_numba_kernels()[name][blocks, _BLOCK], *arguments)
    # With the header's text in the source, CuPy's cache cannot hand back a stale kernel.
    header = Path(gpureduce.get_include(), "gpureduce/tally.h").read_text("utf-8")
    real = "float" if row.dtype == "float32" else "double"
    kernel = cupy.RawKernel(header + _SOURCE.replace("REAL", real), name)
    return partial(kernel, (blocks,), (_BLOCK,), tuple(map(cupy.asarray, arrays)))


def _and_wait(call: Callable[[], object]) -> None:
    call()
    installed("cupy").cuda.runtime.deviceSynchronize()


def tally_calls(row: Row) -> dict[str, Call]:
    """Check the exact kernel's sums against `group_sum`, and return all that is to be timed."""
    cupy = installed("cupy")
    random = cupy.random.default_rng(0)
    value = random.standard_normal(row.shape, row.dtype)
    index = random.integers(0, row.groups, row.shape, np.int32)
    tally, grid = gpureduce.Tally(row.groups, row.dtype), cupy.zeros(row.groups, row.dtype)
    exact = _launch(row, "exact", value, index, tally.cells)
    exact()
    if tally.sum(out=grid).tobytes() != gpureduce.group_sum(value, index, row.groups).tobytes():
        raise AssertionError(f"{row.name}: the tally's sums are wrong")
    calls: dict[str, Call] = {
        "gpureduce": exact,
        "atomic": _launch(row, "inexact", value, index, grid),
        "sum()": partial(tally.sum, out=grid),
        "clear()": tally.clear,
    }
    return {name: partial(_and_wait, call) for name, call in calls.items()}
