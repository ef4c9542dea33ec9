"""A million calls leave nothing behind, and the caller's floating-point mode changes nothing."""

import ctypes
import ctypes.util
import gc
import platform
import sys
from contextlib import contextmanager, suppress

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits
from oracle_groups import grouped

LIBC = ctypes.CDLL(None)


class Mallinfo(ctypes.Structure):
    _fields_ = [("words", ctypes.c_size_t * 10)]


def host_bytes():
    LIBC.mallinfo2.restype = Mallinfo
    mapped, in_heap = (LIBC.mallinfo2().words[i] for i in (4, 7))
    return mapped + in_heap


def growth(work, calls, watched, *gauges):
    """What `calls` calls add to references, Python's blocks, malloc's bytes and other gauges."""

    def read():
        gc.collect()
        references = sum(map(sys.getrefcount, watched))
        return np.array(
            [references, sys.getallocatedblocks(), host_bytes(), *(g() for g in gauges)]
        )

    per_round = work()
    for _ in range(2000):
        work()
    before = read()
    for _ in range(calls // per_round):
        work()
    return read() - before


@pytest.mark.large
@pytest.mark.skipif(not hasattr(LIBC, "mallinfo2"), reason="it reads glibc's counters")
def test_a_million_calls_on_the_cpu():
    x, labels, out = np.arange(6.0), np.arange(6) % 2, np.zeros((), ">f8")
    masked, running = np.ma.masked_less(x, 1), gr.Accumulator()

    def work():
        gr.sum(x, out=out), gr.count_leq(x, 2**70), gr.mean_var(x, ddof=1), gr.nanargmax(x)
        gr.group_sum(x, labels, 2), gr.max(masked), gr.vecdot(x, x, dtype="float32"), running.add(x)
        with suppress(ValueError):
            gr.dot(x, x[1:])
        with suppress(IndexError):
            gr.group_sum(x, labels, 1)
        return 10

    references, blocks, size = growth(work, 10**6, [x, labels, out, masked, x.dtype])
    assert (references, blocks < 1000, size < 2**20) == (0, True, True)


@pytest.mark.hardware
@pytest.mark.exclusive
def test_a_million_calls_on_the_gpu(cupy):
    x, long, out = cupy.arange(6.0), cupy.ones(2**16), cupy.zeros(())
    own, labels = gr.to_device([[1.0]]), cupy.arange(6) % 2

    def work():
        for _ in range(4):
            gr.sum(x), gr.count_leq(x, x, out), gr.argmax(x), gr.dot(x, x)
        gr.sum(long), gr.sum(own, 0), gr.max(long), gr.group_sum(x, labels, 2, mode="drop")
        return 20

    def gpu_bytes():
        cupy.cuda.Device().synchronize()
        return -cupy.cuda.Device().mem_info[0]

    references, blocks, size, on_gpu = growth(work, 10**6, [x, long, out, own], gpu_bytes)
    assert (references, blocks < 1000, size < 2**20, on_gpu <= 0) == (0, True, True, True)


@contextmanager
def sse_mode(bits):
    """Set bits of the MXCSR register, which is the last word of glibc's fenv_t."""
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    libm.fegetenv(environment)
    usual = bytes(environment)
    environment[7] |= bits
    libm.fesetenv(environment)
    try:
        yield
        libm.fegetenv(environment)
    finally:
        libm.fesetenv(usual)
    assert environment[7] & bits == bits


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the constants are x86's")
@pytest.mark.parametrize(
    "bits", [0x2000, 0x4000, 0x6000, 0x8040], ids=["down", "up", "to zero", "flush"]
)
@pytest.mark.parametrize("dtype", bank.FLOATS, ids=str)
def test_the_callers_floating_point_mode_is_ignored_and_kept(place, bits, dtype):
    labels, edges = np.arange(40) % 3, np.array([-1, -5e-324, 0, 1e-42, 0.3, 1])
    functions = [gr.sum, gr.mean, gr.std, gr.norm, gr.minmax, gr.argmin, gr.count_nonzero]

    def results(array):
        return (
            *(place(function, array, axis=1) for function in functions),
            *(place(gr.count_lt, array, limit) for limit in (0, 1e-320, 0.1)),
            place(gr.vecdot, array, array, dtype=float),
            place(gr.Accumulator(0, variance=True).add, array).std(float),
            place(gr.histogram, array, edges, density=True)[0],
            place(gr.group_mean, array, labels),
        )

    for values in (bank.ordinary, bank.tiny, bank.any_exponent):
        array = bank.make(values, (40, 9), dtype)
        with sse_mode(bits):
            found = results(array)
        assert_same_bits(found, results(array), values)
        assert_same_bits(found[-1], grouped("mean", array, labels, 3))
