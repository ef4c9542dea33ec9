"""Memory maps, and calls that are interrupted."""

import signal
import threading

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

ON_EITHER_DEVICE = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)]
)
# Years of work, in no memory.
ENDLESS = np.broadcast_to(np.arange(2.0**20), (2**38, 2**20))


@ON_EITHER_DEVICE
def test_a_memory_map(tmp_path, device):
    block = bank.make(bank.cancelling, (1000, 3), np.dtype("float64"))
    np.tile(block, (500, 1)).byteswap().tofile(tmp_path / "data")
    mapped = np.memmap(tmp_path / "data", ">f8", "r", shape=(500_000, 3))
    assert_same_bits(
        gr.mean_var(mapped, 0, device=device), oracle.of_one_array("mean_var", block, 0)
    )


def interrupt(call):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.15, signal.raise_signal, [signal.SIGINT])
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)


@ON_EITHER_DEVICE
@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_stops_a_call_and_the_next_works(device, threads):
    gr.set_num_threads(threads)
    interrupt(lambda: gr.var(ENDLESS, device=device))
    interrupt(lambda: gr.histogram(ENDLESS, 3, (0, 1), device=device))
    assert gr.sum(ENDLESS[:3], device=device) == 3 * 2**19 * (2**20 - 1)


@ON_EITHER_DEVICE
def test_an_interrupted_chunk_is_not_added(device):
    accumulator = gr.Accumulator().add([1.0, 2.0])
    interrupt(lambda: accumulator.add(ENDLESS, device=device))
    assert (accumulator.sum(), accumulator.count) == (3, 2)
