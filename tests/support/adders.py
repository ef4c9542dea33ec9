"""Each way in which a user's code adds to a tally, as a function of (tally, index, values)."""

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

import gpureduce as gr

SOURCE = Path(__file__).with_name("tally_adds.c")
WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
COMPILERS = {
    "c": ["cc", "-std=c11", "-O2"],
    "c++": ["c++", "-std=c++11", "-O2", "-x", "c++"],
    "clang-fast-math": ["clang", "-std=c11", "-O3", "-ffast-math"],
}


@cache
def host_library(compiler, include=None):
    with tempfile.TemporaryDirectory() as folder:
        unit, library = Path(folder, "adds.o"), Path(folder, "adds.so")
        options = [*WARNINGS, "-fPIC", "-I", include or gr.get_include()]
        subprocess.run([*COMPILERS[compiler], *options, "-c", SOURCE, "-o", unit], check=True)
        # Linking with -ffast-math would turn flush-to-zero on for the whole process.
        subprocess.run(["cc", "-shared", unit, "-o", library], check=True)
        return ctypes.CDLL(str(library))


def in_threads(add, index, values):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda part: add(index[part::3].copy(), values[part::3].copy()), range(3)))


def from_host_c(compiler, tally, index, values, times=1, include=None):
    function = getattr(host_library(compiler, include), f"add_{values.dtype}")

    def add(index, values):
        addresses = [ctypes.c_void_p(array.ctypes.data) for array in (tally.cells, index, values)]
        function(*addresses, ctypes.c_int64(len(index)), ctypes.c_int64(times))

    in_threads(add, index, values)


def from_python(tally, index, values, times=1):
    """This is what Numba's simulator runs."""
    from gpureduce.numba import atomic_add

    def add(index, values):
        for place, value in list(zip(index, values, strict=True)) * times:
            atomic_add(tally.cells, place, value)

    in_threads(add, index, values)


@cache
def _njit():
    import numba

    from gpureduce.numba import atomic_add

    @numba.njit(parallel=True, fastmath=True)
    def add(cells, index, values, times):
        for i in numba.prange(len(index) * times):
            at = np.int64(i) % len(index)
            atomic_add(cells, index[at], values[at])

    return add


def from_njit(tally, index, values, times=1):
    _njit()(tally.cells, index, values, times)


@cache
def _cuda_jit():
    from numba import cuda

    from gpureduce.numba import atomic_add

    @cuda.jit(fastmath=True)
    def add(cells, index, values, times):
        for i in range(cuda.grid(1), len(index) * times, cuda.gridsize(1)):
            atomic_add(cells, index[i % len(index)], values[i % len(index)])

    return add


def from_cuda_jit(tally, index, values, times=1):
    _cuda_jit()[300, 100](tally.cells, gr.to_device(index), gr.to_device(values), times)


@cache
def _raw_module():
    import cupy

    options = ("--use_fast_math", f"-I{gr.get_include()}")
    # CuPy's cache would not see a change to the header.
    header = Path(gr.get_include(), "gpureduce/tally.h").read_text("utf-8")
    return cupy.RawModule(code=header + SOURCE.read_text("utf-8"), options=options)


def from_nvrtc(tally, index, values, times=1, block=(7, 5, 3)):
    import cupy

    arrays = map(cupy.asarray, (tally.cells, index, values))
    kernel = _raw_module().get_function(f"add_{values.dtype}")
    kernel((300,), block, (*arrays, np.int64(len(index)), np.int64(times)))
