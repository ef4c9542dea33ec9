"""Builds the loops over the elementary functions in tests/native, and runs them on arrays."""

import ctypes
import os
import shlex
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from ctypes import byref, c_int, c_int64, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "tests" / "native" / "elementary.c"
KERNELS = SOURCE.parent / "device" / "elementary.cu"
UNARY = ["exp", "expm1", "log", "log1p", "sin", "cos", "tanh"]

# These are the flags of setup.py that bear on the arithmetic and on vectorising.
C_FLAGS = shlex.split(
    "-O3 -std=c11 -fPIC -Wall -Wextra -Werror -fopenmp-simd -fno-fast-math -ffp-contract=off "
    "-fno-math-errno -fno-trapping-math -fno-strict-aliasing"
)
NVCC_FLAGS = ["-std=c++17", "-O3", "--fmad=false", "-Werror=all-warnings"]
AVX2 = ["avx2", "fma", "f16c"]
FEATURES = {
    "baseline": [],
    "avx2": AVX2,
    "avx512": [*AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl"],
}
TUNING = {
    "baseline": [],
    "avx2": ["-mtune=haswell"],
    "avx512": ["-mtune=haswell", "-mprefer-vector-width=512"],
}

RUN_LENGTH = 2**16
FINDING = np.dtype([("digest", "u8"), ("worst_error", "f8"), ("worst_argument", "f8")])


def instruction_sets():
    """The ones that this processor runs, the fastest last."""
    present = set(Path("/proc/cpuinfo").read_text().split())
    return [name for name, needed in FEATURES.items() if present.issuperset(needed)]


def count_runs(stride):
    """How many runs cover the float32 bit patterns. The last may wrap around to the first ones."""
    return -(-(2**32) // (stride * RUN_LENGTH))


def address(array):
    return c_void_p(array.ctypes.data)


class CpuLoops:
    def __init__(self, folder, instruction_set, compiler="cc"):
        target = Path(folder, f"{compiler}_{instruction_set}.so")
        flags = [*C_FLAGS, *(f"-m{name}" for name in FEATURES[instruction_set])]
        flags += [*TUNING[instruction_set], f"-I{ROOT / 'csrc'}"]
        subprocess.run([compiler, *flags, "-shared", SOURCE, "-lm", "-o", target], check=True)
        self.library = ctypes.CDLL(str(target))

    def __call__(self, name, *arguments):
        arguments = [np.ascontiguousarray(argument) for argument in arguments]
        out = np.empty_like(arguments[0])
        self.library[f"{name}_{out.dtype}"](c_int64(out.size), *map(address, [out, *arguments]))
        return out

    def sweep(self, name, stride, reference=None):
        """A finding for each run of float32 arguments, measured against the float64 function."""
        loops = self.library[f"{name}_float32"], self.library[f"{reference or name}_float64"]
        findings = np.zeros(count_runs(stride), FINDING)
        runs_per_task = 64

        def task(run):
            part = findings[run : run + runs_per_task]
            numbers = run * RUN_LENGTH * stride, stride, part.size, RUN_LENGTH
            self.library.sweep(*loops, *map(c_uint32, numbers), address(part))

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(task, range(0, findings.size, runs_per_task)))
        return findings


class GpuLoops:
    """The same loops on the first GPU, through the CUDA driver."""

    THREADS = 128

    def __init__(self, folder):
        self.driver = ctypes.CDLL("libcuda.so.1")
        device, major, minor = c_int(), c_int(), c_int()
        self.context, self.module = c_void_p(), c_void_p()
        self.call("cuInit", 0)
        self.call("cuDeviceGet", byref(device), 0)
        for number, attribute in ((major, 75), (minor, 76)):  # These are the compute capability.
            self.call("cuDeviceGetAttribute", byref(number), attribute, device)
        self.call("cuDevicePrimaryCtxRetain", byref(self.context), device)

        target = Path(folder, "elementary.cubin")
        nvcc = shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc"
        flags = [*NVCC_FLAGS, f"-arch=sm_{major.value}{minor.value}", f"-I{ROOT / 'csrc'}"]
        subprocess.run([nvcc, "-cubin", *flags, KERNELS, "-o", target], check=True)
        self.image = target.read_bytes()
        with self.current():
            self.call("cuModuleLoadData", byref(self.module), self.image)

    def call(self, name, *arguments):
        if status := self.driver[name](*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {status}")

    @contextmanager
    def current(self):
        self.call("cuCtxPushCurrent_v2", self.context)
        try:
            yield
        finally:
            self.call("cuCtxPopCurrent_v2", byref(c_void_p()))

    def upload(self, array, cleanup):
        pointer = c_uint64()
        self.call("cuMemAlloc_v2", byref(pointer), c_size_t(array.nbytes))
        cleanup.callback(self.call, "cuMemFree_v2", pointer)
        self.call("cuMemcpyHtoD_v2", pointer, address(array), c_size_t(array.nbytes))
        return pointer

    def launch(self, name, out, arrays=(), integers=()):
        """Runs a kernel with one thread for each element of `out`."""
        with self.current(), ExitStack() as cleanup:
            kernel = c_void_p()
            self.call("cuModuleGetFunction", byref(kernel), self.module, name.encode())
            pointers = [self.upload(array, cleanup) for array in (out, *arrays)]
            values = [c_int64(out.size), *pointers, *map(c_int64, integers)]
            parameters = (c_void_p * len(values))(*map(ctypes.addressof, values))
            grid, block = (-(-out.size // self.THREADS), 1, 1), (self.THREADS, 1, 1)
            self.call("cuLaunchKernel", kernel, *grid, *block, 0, None, parameters, None)
            self.call("cuMemcpyDtoH_v2", address(out), pointers[0], c_size_t(out.nbytes))
        return out

    def __call__(self, name, *arguments):
        arguments = [np.ascontiguousarray(argument) for argument in arguments]
        return self.launch(f"{name}_{arguments[0].dtype}", np.zeros_like(arguments[0]), arguments)

    def digests(self, name, stride):
        """The digests that `CpuLoops.sweep` finds, if the devices agree."""
        out = np.zeros(count_runs(stride), np.uint64)
        return self.launch(f"{name}_digests", out, integers=(stride, RUN_LENGTH))
