"""Stream order, lifetimes and graph capture, with real producers that are kept busy."""

import gc
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from gates import new_stream
from oracle import assert_same_bits
from places import Described, OnlyDlpack, run_python

pytestmark = pytest.mark.hardware

LENGTH = 2**20


def zeros(cupy):
    array = cupy.zeros(LENGTH, np.float32)
    cupy.cuda.Device().synchronize()
    return array


@pytest.mark.parametrize("elsewhere", [False, True], ids=["current-stream", "other-stream"])
def test_cupy_work_follows_its_producer_without_a_host_wait(cupy, gate, elsewhere):
    array, other = zeros(cupy), new_stream(cupy)
    with new_stream(cupy) as producer:
        gate.close(producer.ptr)
        array.fill(1)
        total = gr.sum(array, stream=other if elsewhere else None)
        assert not producer.done
        gate.open_soon()
        assert total.item() == LENGTH


def test_the_same_job_goes_wrong_without_the_order(cupy, gate):
    """The control for the test above: a descriptor that hides its stream gets the stale zeros."""
    array, other = zeros(cupy), new_stream(cupy)
    hidden = Described(array, **array.__cuda_array_interface__ | {"stream": other.ptr})
    with new_stream(cupy) as producer:
        gate.close(producer.ptr)
        array.fill(1)
        assert gr.sum(hidden) == 0


def test_later_work_of_the_producer_follows_ours(cupy, gate):
    array, other = zeros(cupy), new_stream(cupy)
    with new_stream(cupy):
        gate.close(other.ptr)
        total = gr.sum(array, stream=other)
        array.fill(1)
        gate.open_soon()
        assert total.item() == 0


@pytest.mark.parametrize("wrap", [lambda a: Described(a, **a.__cuda_array_interface__), OnlyDlpack])
def test_the_bare_protocols_follow_their_producer(cupy, gate, wrap):
    array = zeros(cupy)
    with new_stream(cupy) as producer:
        gate.close(producer.ptr)
        array.fill(1)
        gate.open_soon()
        assert gr.sum(wrap(array)) == LENGTH


@pytest.mark.parametrize("elsewhere", [False, True], ids=["current-stream", "other-stream"])
def test_torch_work_follows_its_producer(torch, gate, elsewhere):
    tensor, producer = torch.ones(LENGTH, device="cuda").fill_(0), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(producer):
        gate.close(producer.cuda_stream)
        tensor.fill_(1)
        gate.open_soon()
        assert gr.sum(tensor, stream=torch.cuda.Stream() if elsewhere else None).item() == LENGTH


def test_numba_work_follows_its_producer(cuda, cupy, gate):
    producer = new_stream(cupy)
    array = cuda.to_device(
        np.zeros((LENGTH // 4, 4), np.float32), cuda.external_stream(producer.ptr)
    )
    with producer:
        view = cupy.asarray(array)
        gate.close(producer.ptr)
        view.fill(1)
    gate.open_soon()
    for stream in (cuda.stream(), cuda.default_stream(), None):
        assert gr.sum_columns(array, stream=stream).copy_to_host().tolist() == [LENGTH // 4] * 4


def test_a_numba_result_outlives_its_stream(cuda, cupy):
    code = """
import cupy, numpy, gpureduce
from numba import cuda
stream = cupy.cuda.Stream(non_blocking=True)
array = cuda.to_device(numpy.ones((3, 2)), cuda.external_stream(stream.ptr))
sums = [gpureduce.sum_columns(array) for _ in range(50)]
print(sums[-1].copy_to_host())
del stream
litter = [b"\\xff" * size for size in range(1, 4096)]
del sums
print(gpureduce.sum(cupy.ones(2)))
"""
    assert run_python(code) == "[3. 3.]\n2.0"


def test_jax_work_follows_its_producer(jax):
    @jax.jit
    def slow_ones(start):
        product = jax.lax.fori_loop(0, 300, lambda _, m: m @ m / 2048, start)
        return jax.numpy.round(product)

    start = jax.numpy.ones((2048, 2048))
    for sign in (1, 0, 1):
        assert gr.sum(slow_ones(start * sign)).item() == sign * 2048**2


def test_a_consumer_of_a_device_array_follows_us(cupy, torch, gate):
    array, other = gr.to_device(np.ones((LENGTH // 4, 4), np.float32)), new_stream(cupy)
    consumer = torch.cuda.Stream()  # PyTorch's first use waits for the whole GPU
    gate.close(other.ptr)
    sums = gr.sum_columns(array, stream=other)
    gate.open_soon()
    with torch.cuda.stream(consumer):
        assert torch.from_dlpack(sums).tolist() == [LENGTH // 4] * 4


@pytest.mark.parametrize("library", ["cupy", "jax"])
def test_operands_live_until_the_kernel_ends(request, cupy, gate, library):
    other = new_stream(cupy)
    if library == "cupy":
        array = cupy.ones(LENGTH, np.float32)
        alive = weakref.ref(array)
    else:
        # JAX keeps the DeviceArray for as long as anyone holds its buffer.
        backing = gr.to_device(np.ones(LENGTH, np.float32))
        array, alive = (
            request.getfixturevalue("jax").dlpack.from_dlpack(backing),
            weakref.ref(backing),
        )
        del backing
    out = cupy.zeros((), np.float32)
    gate.close(other.ptr)
    gr.sum(array, out=out, stream=other)
    del array
    gc.collect()
    assert alive() is not None
    gate.open()
    assert out.item() == LENGTH
    deadline = time.monotonic() + 30
    while alive() is not None and time.monotonic() < deadline:
        gc.collect()
    assert alive() is None


GRAPH_SHAPES = [(50, 4), (2**16, 4), (2**12, 100)]


@pytest.mark.parametrize("shape", GRAPH_SHAPES, ids=str)
def test_a_torch_graph_replays_on_new_data(torch, shape):
    tensor, graph = torch.zeros(shape, dtype=torch.float64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        sums, means = gr.sum_columns(tensor, strategy="tree"), gr.mean(tensor, 0)
        count, spreads, best = gr.count_leq(tensor, 0.5), gr.std(tensor, 0), gr.argmax(tensor)
        binned = gr.histogram(tensor, 7, (-1, 2))
    for values in (bank.ordinary, bank.cancelling, bank.ordinary):
        data = bank.make(values, shape, np.dtype("float64"))
        tensor.copy_(torch.from_numpy(data))
        graph.replay()
        assert_same_bits(sums.cpu().numpy(), oracle.total(data, 0))
        assert_same_bits(means.cpu().numpy(), oracle.mean(data, 0))
        assert count.item() == oracle.count_leq(data, 0.5)
        assert_same_bits(spreads.cpu().numpy(), gr.std(data, 0, device="cpu"))
        assert best.item() == data.argmax()
        assert_same_bits(tuple(own.cpu().numpy() for own in binned), np.histogram(data, 7, (-1, 2)))


def test_a_cupy_graph_replays_and_refuses_the_host(cupy):
    array, out = cupy.zeros(2**17, np.float32), cupy.zeros((), np.float32)
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as stream:
        stream.begin_capture()
        gr.sum(array, out=out)
        with pytest.raises(ValueError, match="cannot be captured"):
            gr.sum(array, out=np.zeros(()))
        graph = stream.end_capture()
        for values in (bank.cancelling, bank.ordinary):
            data = bank.make(values, array.shape, array.dtype)
            array.set(data)
            graph.launch()
            assert_same_bits(out.get(), oracle.total(data))


def test_the_first_call_of_a_process_can_be_captured(torch):
    code = """
import torch, gpureduce
tensor, graph = torch.zeros(2**20, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    total = gpureduce.sum(tensor)
tensor.fill_(2)
graph.replay()
print(total.item())
"""
    assert run_python(code) == "2097152.0"


def test_eight_threads_on_eight_streams(cupy):
    kinds = [bank.ordinary, bank.cancelling] * 4
    data = [bank.make(kind, (20_000 + n, 3), np.dtype("float64")) for n, kind in enumerate(kinds)]
    barrier = threading.Barrier(len(data))

    def work(values):
        with new_stream(cupy):
            array = cupy.asarray(values)
            barrier.wait()
            results = [gr.sum_columns(array) for _ in range(200)]
            return cupy.stack(results).get()

    with ThreadPoolExecutor(len(data)) as pool:
        for values, results in zip(data, pool.map(work, data), strict=True):
            assert_same_bits(results, np.tile(oracle.total(values, 0), (200, 1)))
