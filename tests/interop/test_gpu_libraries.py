"""What holds for Numba, CuPy, PyTorch and JAX alike: result types, and sharing memory."""

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
import oracle_lines
from oracle import assert_same_bits
from places import on_host

pytestmark = pytest.mark.hardware

VALUES = bank.make(bank.ordinary, (300, 70), np.dtype("float32"))


@pytest.fixture(params=["cuda", "cupy", "torch", "jax"])
def upload(request):
    library = request.getfixturevalue(request.param)
    return {
        "cuda": lambda values: library.to_device(values),
        "cupy": lambda values: library.asarray(values),
        "torch": lambda values: library.from_numpy(values.copy()).cuda(),
        "jax": lambda values: library.numpy.asarray(values),
    }[request.param]


def test_a_result_has_the_type_of_its_input(upload):
    array = upload(VALUES)
    for axis in (0, 1):
        result = gr.mean(array, axis, where=upload(VALUES > 0))
        assert type(result) is type(array)
        assert_same_bits(on_host(result), oracle.mean(VALUES, axis, where=VALUES > 0))
    whole = gr.sum(array)
    assert type(whole) is (np.float32 if "numba" in str(type(array)) else type(array))
    assert_same_bits(on_host(whole), oracle.total(VALUES))
    assert_same_bits(on_host(gr.count_leq(VALUES[0], array)), oracle.count_leq(VALUES[0], VALUES))
    assert_same_bits(on_host(gr.sum(upload(VALUES[:0]), 0)), np.zeros(70, np.float32))
    assert_same_bits(on_host(gr.sum(upload(VALUES[:0]), 1)), np.zeros(0, np.float32))
    assert_same_bits(gr.to_device(array), VALUES)
    with pytest.raises(TypeError, match="Accumulator"):
        gr.sum([array, array])


def test_every_type(upload):
    for dtype in [dtype for dtype in bank.TYPES if dtype.name != "bfloat16" and dtype.itemsize < 8]:
        values = bank.make(bank.ordinary, (9, 5), dtype)
        values = values.view(np.uint8) != 0 if dtype == np.bool_ else values
        assert_same_bits(on_host(gr.sum(upload(values), 0)), oracle.total(values, 0), dtype)


def test_pairs_positions_truths_and_complex_numbers(upload):
    array = upload(VALUES)
    pair = gr.mean_var(array, 0)
    assert {type(result) for result in pair} == {type(array)}
    assert_same_bits(tuple(map(on_host, pair)), oracle.of_one_array("mean_var", VALUES, 0))
    for name in ("nanargmax", "any"):
        assert_same_bits(on_host(getattr(gr, name)(array, 1)), oracle.of_one_array(name, VALUES, 1))
    result = gr.sum(upload(VALUES.view(np.complex64)), 0)
    assert type(result) is type(array)
    assert_same_bits(on_host(result), oracle.total(VALUES, 0).view(np.complex64))


def test_running_sums_quantiles_and_logsumexp(upload):
    array, labels = upload(VALUES), np.arange(300, dtype=np.int32) % 4
    results = [
        (gr.cumsum(array, 0), oracle_lines.cumsum(VALUES, 0)),
        (gr.quantile(array, [0.1, 0.5], 1), oracle_lines.quantile(VALUES, [0.1, 0.5], 1)),
        (gr.group_median(array, upload(labels), 4), gr.group_median(VALUES, labels)),
        (gr.logsumexp(array, 1), gr.logsumexp(VALUES, 1)),
        (gr.nanvar(upload(VALUES.view(np.complex64)), 0), gr.nanvar(VALUES.view(np.complex64), 0)),
    ]
    for actual, expected in results:
        assert type(actual) is type(array)
        assert_same_bits(on_host(actual), expected)


@pytest.mark.parametrize("name", ["cumsum", "median", "quantile", "logsumexp"])
@pytest.mark.parametrize("shape", [(300, 70), (2, 200_000)])
def test_a_graph_of_lines_reads_its_input_afresh(torch, name, shape):
    tensor = torch.zeros(shape, device="cuda")

    def function(array, axis):
        fractions = [np.linspace(0, 1, 20)] * (name == "quantile")
        return getattr(gr, name)(array, *fractions, axis)

    function(tensor, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function(tensor, 1)
    for scale in (1, 3):
        values = bank.make(bank.ordinary, shape, np.dtype("float32")) * scale
        tensor.copy_(torch.from_numpy(values))
        graph.replay()
        assert_same_bits(on_host(result), function(values, 1))


def test_operands_of_different_libraries(cupy, torch, cuda):
    out = cuda.to_device(np.zeros(70))
    gr.count_leq(cupy.asarray(VALUES), torch.zeros(70, device="cuda"), out, axis=0)
    assert_same_bits(out.copy_to_host(), oracle.count_leq(VALUES, 0, 0).astype(float))


def test_every_library_takes_a_device_array_without_a_copy(cuda, cupy, torch, jax):
    array = gr.to_device(VALUES)
    for view, address in [
        (cupy.asarray(array), lambda view: view.data.ptr),
        (cupy.from_dlpack(array), lambda view: view.data.ptr),
        (torch.as_tensor(array, device="cuda"), torch.Tensor.data_ptr),
        (torch.from_dlpack(array), torch.Tensor.data_ptr),
        (jax.dlpack.from_dlpack(array), lambda view: view.unsafe_buffer_pointer()),
        (cuda.as_cuda_array(array), lambda view: view.__cuda_array_interface__["data"][0]),
    ]:
        assert address(view) == array.__cuda_array_interface__["data"][0]
        assert_same_bits(on_host(view), VALUES)
