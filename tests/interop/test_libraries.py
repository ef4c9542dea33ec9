"""Numba, CuPy, PyTorch and JAX themselves: their result types, and the traps in their exports."""

import ml_dtypes
import numpy as np
import pytest
import xarray as xr

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import OnlyDlpack

pytestmark = pytest.mark.hardware

VALUES = bank.make(bank.ordinary, (300, 70), np.dtype("float32"))


def on_host(array):
    if hasattr(array, "copy_to_host") and not hasattr(array, "devices"):
        return array.copy_to_host()
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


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


def test_operands_of_different_libraries(cupy, torch, cuda):
    out = cuda.to_device(np.zeros(70))
    gr.count_leq(cupy.asarray(VALUES), torch.zeros(70, device="cuda"), out, axis=0)
    assert_same_bits(out.copy_to_host(), oracle.count_leq(VALUES, 0, 0).astype(float))


def test_numba_arrays_as_its_users_pass_them(cuda):
    five, out = cuda.to_device(np.arange(5)), cuda.to_device(np.ones(1))
    assert gr.count_leq(five, five, out) is out
    assert out.copy_to_host().tolist() == [5]
    sums = cuda.device_array(2, np.float32)
    gr.sum_columns(cuda.to_device(np.tile(np.float32([1, -1]), (1024, 1))), sums)
    assert sums.copy_to_host().tolist() == [1024, -1024]


def test_numba_broadcast_array(cuda):
    broadcast = cuda.to_device(np.broadcast_to(np.array([10.0, 20, 30, 40]), (1000, 4)))
    assert gr.sum_columns(broadcast).copy_to_host().tolist() == [1e4, 2e4, 3e4, 4e4]


def test_numba_records(cuda):
    field = np.zeros((100, 100, 100), [("x", "f8"), ("y", "f8"), ("z", "f8")])
    field["y"], field["z"][0] = 1, 100
    resident = cuda.to_device(field)
    assert gr.mean_vector(resident).copy_to_host().tolist() == [0, 1, 1]
    where = cuda.to_device(field["z"] == 0)
    assert gr.mean_vector(resident, where=where).copy_to_host().tolist() == [0, 1, 0]


@pytest.mark.parametrize("kind", ["managed_array", "mapped_array", "pinned_array"])
def test_numba_memory_that_both_sides_reach(cuda, kind):
    array = getattr(cuda, kind)((10, 3), np.float32)
    array[...] = 2
    assert gr.sum(array) == 60
    assert on_host(gr.sum(array[1:], 0)).tolist() == [18] * 3
    assert on_host(gr.sum(array[1:][::-2, 1:].copy(), 0)).tolist() == [10] * 2
    assert ("device: cpu" in gr.explain(gr.sum, array)) == (kind == "pinned_array")


def test_numba_kernels_take_our_arrays(cuda):
    @cuda.jit
    def double(values):
        values[cuda.grid(1)] *= 2

    own, result = gr.to_device(np.ones(4)), gr.sum(cuda.to_device(np.ones((3, 4))), 0)
    double[1, 4](own)
    double[1, 4](result)
    assert (own.copy_to_host().tolist(), result.copy_to_host().tolist()) == ([2] * 4, [6] * 4)


def test_cupy_reversed_views_by_either_protocol(cupy):
    view = cupy.asarray(VALUES)[::-1, ::-2]
    expected = oracle.total(VALUES[::-1, ::-2], 0)
    assert_same_bits(gr.sum(view, 0).get(), expected)
    assert_same_bits(gr.sum(OnlyDlpack(view), 0), expected)


def test_cupy_bfloat16_and_managed_memory(cupy):
    values = np.array([1, 2**-8, 2**-30], ml_dtypes.bfloat16)
    assert_same_bits(gr.sum(cupy.asarray(values)).get(), ml_dtypes.bfloat16(1 + 2**-7))
    managed = cupy.ndarray(8, np.float32, cupy.cuda.malloc_managed(32))
    managed.fill(3)
    assert gr.sum(managed).item() == 24


def test_xarray_over_cupy(cupy):
    labelled = xr.DataArray(cupy.asarray(VALUES))
    assert_same_bits(gr.sum(labelled, 0).get(), oracle.total(VALUES, 0))


@pytest.fixture(params=["table", "capsule"])
def torch_route(request, monkeypatch, torch):
    from gpureduce._libraries import torch as adapter

    assert adapter._TABLE is not None
    if request.param == "capsule":
        monkeypatch.setattr(adapter, "_TABLE", None)


@pytest.mark.usefixtures("torch_route")
@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_torch_views_types_and_out(torch, where):
    tensor = torch.from_numpy(VALUES).to(where)
    result = gr.sum(tensor.T[3:, ::2], 1, torch.float64)
    assert (result.device, result.dtype) == (tensor.device, torch.float64)
    assert_same_bits(on_host(result), oracle.total(VALUES.T[3:, ::2], 1, np.float64))
    narrow = torch.tensor([1, 2**-8, 2**-30], dtype=torch.bfloat16, device=where)
    assert (gr.sum(narrow).dtype, gr.sum(narrow).item()) == (torch.bfloat16, 1 + 2**-7)
    out = torch.zeros(2, 70, device=where)
    gr.sum_columns(tensor, out[1])
    assert_same_bits(on_host(out[1]), oracle.total(VALUES, 0))
    negated = torch.tensor([1 + 2j], device=where).conj().imag
    assert negated.is_neg()
    assert gr.sum(negated).item() == -2
    assert gr.sum(torch.tensor([1 + 2j], device=where).conj()).item() == 1 - 2j
    assert gr.sum(tensor[:1].expand(5, 70)).shape == ()


def test_torch_pinned_memory_stays_on_the_host(torch):
    pinned = torch.from_numpy(VALUES).pin_memory()
    for device in (None, "cuda"):
        result = gr.sum_columns(pinned, device=device)
        assert_same_bits(result.numpy(), oracle.total(VALUES, 0))


def test_torch_tensors_that_the_table_would_misread(torch):
    weights = torch.nn.Parameter(torch.ones(3, device="cuda"))
    emptied = torch.ones(8, device="cuda")[2:]
    emptied.untyped_storage().resize_(0)
    for error, message, tensor in [
        (TypeError, "detach", weights),
        (TypeError, "float8", torch.ones(2).to(torch.float8_e5m2)),
        (TypeError, "sparse", torch.eye(2).to_sparse()),
        (TypeError, "nested", torch.nested.nested_tensor([[1.0], [1.0, 2]], layout=torch.jagged)),
        ((TypeError, ValueError), "^a ", torch.ones(2, device="meta")),
        (ValueError, "no memory", torch._efficientzerotensor(3, device="cuda")),
        (ValueError, "no memory|does not know", emptied),
    ]:
        with pytest.raises(error, match=message):
            gr.sum(tensor)
    with torch.no_grad():
        assert gr.sum(weights).item() == 3


def test_jax_never_narrows_a_result(jax):
    array = jax.numpy.asarray(np.int32([2**30] * 1024 + [5]))
    assert_same_bits(gr.sum(array), np.int64(2**40 + 5))
    assert type(gr.sum(array)) is np.int64
    with jax.enable_x64():
        result = gr.sum(array)
        assert isinstance(result, jax.Array)
        assert result.item() == 2**40 + 5


def test_jax_on_the_cpu_bfloat16_and_refusals(jax):
    on_cpu = jax.device_put(VALUES, jax.devices("cpu")[0])
    result = gr.sum_columns(on_cpu)
    assert result.devices() == on_cpu.devices()
    assert_same_bits(result, oracle.total(VALUES, 0))
    narrow = jax.numpy.asarray([1, 2**-8, 2**-30], "bfloat16")
    assert_same_bits(gr.sum(narrow), ml_dtypes.bfloat16(1 + 2**-7))
    with pytest.raises(TypeError, match="immutable"):
        gr.sum_columns(VALUES, jax.numpy.zeros(70))
    with pytest.raises(TypeError, match="traced"):
        jax.jit(gr.sum)(narrow)
    narrow.delete()
    with pytest.raises(ValueError, match="deleted"):
        gr.sum(narrow)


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
