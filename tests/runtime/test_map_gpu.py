"""A `map` on a real GPU: stream order, graph capture, full grids and more terms than memory."""

import gc
import re
import weakref

import numpy as np
import pytest

import bank
import formulas
import gpureduce as gr
import oracle
from gates import new_stream
from oracle import assert_same_bits

pytestmark = pytest.mark.hardware

LENGTH = 2**20
f32, f64 = np.dtype("float32"), np.dtype("float64")


def affine(x, y):
    return x * 2 + y


def totals(expression, **options):
    """Each is the sum of the terms, by another way through the engine."""
    return [
        gr.sum(expression, **options),
        gr.dot(expression, gr.map(lambda term: term * 0 + 1, expression), **options),
        expression.evaluate(**options),
    ]


@pytest.fixture
def zeros(cupy):
    """Two arrays, after a use that has loaded the kernels, since loading may wait for the GPU."""
    x, y = cupy.zeros(LENGTH, f32), cupy.zeros(LENGTH, f32)
    totals(gr.map(affine, x, y))
    cupy.cuda.Device().synchronize()
    return x, y


def on_host(results):
    return [result.get().sum().item() for result in results]


@pytest.mark.parametrize("elsewhere", [False, True], ids=["current-stream", "other-stream"])
def test_the_work_follows_its_producer_without_a_host_wait(cupy, zeros, gate, elsewhere):
    expression, other = gr.map(affine, *zeros), new_stream(cupy)
    with new_stream(cupy) as producer:
        gate.close(producer.ptr)
        zeros[1].fill(1)
        results = totals(expression, stream=other if elsewhere else None)
        assert not producer.done
        gate.open_soon()
        assert on_host(results) == [LENGTH] * 3


def test_later_work_of_the_producer_follows_ours(cupy, zeros, gate):
    other = new_stream(cupy)
    with new_stream(cupy):
        gate.close(other.ptr)
        results = totals(gr.map(affine, *zeros), stream=other)
        zeros[1].fill(1)
        gate.open_soon()
        assert on_host(results) == [0] * 3


def test_every_operand_lives_until_the_kernel_ends(cupy, zeros, gate):
    other, out, last = new_stream(cupy), cupy.zeros((), f32), cupy.ones(LENGTH, f32)
    alive = weakref.ref(last)
    cupy.cuda.Device().synchronize()
    gate.close(other.ptr)
    gr.sum(gr.map(affine, zeros[0], last), out=out, stream=other)
    del last
    gc.collect()
    assert alive() is not None
    gate.open()
    assert out.item() == LENGTH


@pytest.mark.parametrize("shape", [(50, 4), (2**12, 100)], ids=str)
def test_a_torch_graph_replays_on_new_data(torch, shape):
    x = torch.zeros(shape, dtype=torch.float64, device="cuda")
    y, graph = torch.zeros_like(x[0]), torch.cuda.CUDAGraph()

    def results(values, positive, **options):
        return (
            gr.sum(values, **options),
            gr.mean(values, 0, **options),
            gr.argmax(values, 1, **options),
            gr.vecdot(values, values, axis=0, where=positive, **options),
        )

    with torch.cuda.graph(graph):
        expression = gr.map(lambda x, y: x * 0.5 * y, x, y)
        captured = (expression.evaluate(), *results(expression, gr.map(lambda x: x > 0, x)))
    for values, scale in [(bank.ordinary, 0.1), (bank.cancelling, 1.0), (bank.ordinary, -3.0)]:
        data = bank.make(values, shape, f64)
        x.copy_(torch.from_numpy(data))
        y.fill_(scale)
        graph.replay()
        stored = formulas.terms(lambda x, y: x * 0.5 * y, data, np.array(scale))
        expected = (stored, *results(stored, data > 0, device="cpu"))
        assert_same_bits(tuple(result.cpu().numpy() for result in captured), expected)


def test_a_cupy_graph_keeps_each_formula(cupy):
    """The formulas are gone by the time of the launch, and a later one must not replace them."""
    array, outs = cupy.zeros(2**15, f32), [cupy.zeros((), f32) for _ in range(2)]
    functions = [lambda x: x * 0.75, lambda x: abs(x) - 3]
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as stream:
        stream.begin_capture()
        for function, out in zip(functions, outs, strict=True):
            gr.sum(gr.map(function, array), out=out)
        graph = stream.end_capture()
        assert gr.sum(gr.map(lambda x: x + 1, array)).item() == array.size
        for values in (bank.cancelling, bank.ordinary):
            data = bank.make(values, array.shape, f32)
            array.set(data)
            graph.launch()
            for function, out in zip(functions, outs, strict=True):
                assert_same_bits(out.get(), oracle.total(formulas.terms(function, data)))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
def test_the_whole_gpu_gives_the_bits_of_the_cpu(dtype):
    x, y = bank.generator("whole").standard_normal((2, 2**22), dtype)
    for width in (3, 64, 1001, 2**19 + 1):
        operands = [flat[: len(flat) // width * width].reshape(-1, width) for flat in (x, y)]
        expression, stored = gr.map(affine, *map(gr.to_device, operands)), affine(*operands)
        assert_same_bits(expression.evaluate(), stored, width)
        for axis in (None, 0, 1):
            for function in (gr.sum, gr.argmax):
                expected = function(stored, axis, device="cpu")
                assert_same_bits(function(expression, axis), expected, (function, width, axis))


@pytest.mark.exclusive
def test_2_to_the_33_pairs_within_the_scratch_limit(cupy):
    rng = bank.generator("pairs")
    x, y = rng.integers(0, 1000, 2**17), rng.integers(0, 1000, 2**16)
    # Each term is an integer below 2^24, so the sums follow exactly from those of x and y.
    rows = len(y) * x**2 - 2 * x * y.sum() + (y**2).sum()
    columns = len(x) * y**2 - 2 * y * x.sum() + (x**2).sum()
    operands = cupy.asarray(x.astype(f32)[:, None]), cupy.asarray(y.astype(f32))
    squares = gr.map(lambda x, y: (x - y) ** 2, *operands)

    cupy.get_default_memory_pool().free_all_blocks()
    ballast = cupy.empty(cupy.cuda.Device().mem_info[0] - 2**30, np.int8)
    try:
        for axis, expected in [(None, rows.sum()), (1, rows), (0, columns)]:
            asked = re.findall(r"scratch: (\d+) bytes", gr.explain(gr.sum, squares, axis))
            assert max(map(int, asked), default=0) <= 256 << 20
            assert_same_bits(gr.sum(squares, axis, f64).get(), expected.astype(f64), axis)
        equal = np.bincount(x, minlength=1000) @ np.bincount(y, minlength=1000)
        assert gr.count_nonzero(squares).item() == 2**33 - equal
    finally:
        del ballast
        cupy.get_default_memory_pool().free_all_blocks()
