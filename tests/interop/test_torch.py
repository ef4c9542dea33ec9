"""PyTorch's tensors, autograd, transforms and subclasses: right, or refused by name."""

import sys
from contextlib import nullcontext

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import on_host

VALUES = bank.make(bank.ordinary, (300, 70), np.dtype("float32"))
ignores_warnings = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(params=["table", "capsule"])
def torch_route(request, monkeypatch, torch):
    from gpureduce._arrays.adapters import torch as adapter

    assert adapter._TABLE is not None
    if request.param == "capsule":
        monkeypatch.setattr(adapter, "_TABLE", None)
    # Under any mode, the extension leaves a tensor to the adapter.
    with torch.overrides.BaseTorchFunctionMode() if request.param == "capsule" else nullcontext():
        yield


@pytest.mark.hardware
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


@pytest.mark.hardware
def test_torch_pinned_memory_stays_on_the_host(torch):
    pinned = torch.from_numpy(VALUES).pin_memory()
    for device in (None, "cuda"):
        result = gr.sum_columns(pinned, device=device)
        assert_same_bits(result.numpy(), oracle.total(VALUES, 0))


@pytest.mark.hardware
def test_torch_tensors_that_the_table_would_misread(torch):
    weights = torch.nn.Parameter(torch.ones(3, device="cuda"))
    emptied = torch.ones(8, device="cuda")[2:]
    emptied.untyped_storage().resize_(0)
    for error, message, tensor in [
        (TypeError, "float8", torch.ones(2).to(torch.float8_e5m2)),
        (TypeError, "sparse", torch.eye(2).to_sparse()),
        (TypeError, "sparse", torch.eye(2, device="cuda").to_sparse_csr()),
        (TypeError, "sparse", torch.empty(0, 2).to_sparse()),
        (TypeError, "sparse", torch.eye(2).to_mkldnn()),
        (TypeError, "nested", torch.nested.nested_tensor([[1.0, 2], [1.0, 2]])),
        (TypeError, "nested", torch.nested.nested_tensor([[1.0], [1.0, 2]], layout=torch.jagged)),
        ((TypeError, ValueError), "^a ", torch.ones(2, device="meta")),
        (ValueError, "storage has been freed", emptied),
    ]:
        with pytest.raises(error, match=message):
            gr.sum(tensor)
    with torch.no_grad():
        assert gr.sum(weights).item() == 3
    assert gr.count_eq(torch._efficientzerotensor(3, device="cuda"), 0).item() == 3


@pytest.mark.hardware
@pytest.mark.parametrize("watched", [False, True])
def test_labels_that_were_sorted_on_another_stream(torch, gate, watched):
    labels, side = torch.arange(300, device="cuda") % 7, torch.cuda.Stream()
    values = torch.from_numpy(VALUES).cuda().requires_grad_(watched)
    with torch.cuda.stream(side):
        side.wait_stream(torch.cuda.default_stream())
        gr.group_sum(values, gr.Groups(6 - labels, 7, mode="drop"))  # loads the kernels
        torch.cuda.synchronize()
        gate.close(side.cuda_stream)
        groups = gr.Groups(labels, 7, mode="drop")
    gate.open_soon()
    found = on_host(gr.group_sum(values, groups).detach())
    assert_same_bits(found, gr.group_sum(VALUES, np.arange(300) % 7))


@ignores_warnings
@pytest.mark.parametrize("where", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def test_a_plain_tensor_is_reduced_without_python_into_an_ordinary_one(torch, where):
    tensor, frames = torch.ones(2, 0, 3, 4, device=where), []
    gr.sum(tensor)
    sys.setprofile(lambda frame, event, _: event == "call" and frames.append(frame.f_code.co_name))
    try:
        sums = gr.sum(tensor, 1)
    finally:
        sys.setprofile(None)
    assert frames == ["sum"]
    for found, axis in [(sums, 1), (gr.sum(tensor, 2), 2)]:
        own = tensor.sum(axis)
        assert (type(found), found.stride(), found.device) == (type(own), own.stride(), own.device)
    assert sums.resize_(100).fill_(1).sum().item() == 100
    with torch.inference_mode():
        assert gr.sum(tensor).is_inference()
    assert gr.count_eq(torch._efficientzerotensor(3, device=where), 0).item() == 3


def test_autograd_is_told_of_a_write(torch):
    weights, saved = torch.ones(2, requires_grad=True), torch.ones(2)
    loss = (weights * saved).sum()
    gr.explain(gr.sum, torch.ones(3, 2), 0, out=saved)
    with pytest.raises(ValueError, match="shape"):
        gr.sum(torch.ones(3, 2), 1, out=saved)
    loss.backward(retain_graph=True)
    gr.sum([[5.0]], 0, out=saved[1:])
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@ignores_warnings
def test_out_in_inference_mode(torch):
    with torch.inference_mode():
        assert gr.sum(torch.ones(3), out=torch.zeros(())).item() == 3


@ignores_warnings
def test_the_advice_to_detach_warns_of_the_loss(torch):
    with pytest.raises(TypeError, match=r"detach.*loses the gradient"):
        gr.sum([torch.ones(2, requires_grad=True)])


@ignores_warnings
def test_function_transforms(torch):
    x = torch.ones(2, 3)
    assert torch.vmap(gr.sum)(x).tolist() == [3, 3]
    assert torch.func.grad(gr.sum)(x).tolist() == x.tolist()
    assert [own.item() for own in torch.func.jvp(gr.sum, (x,), (2 * x,))] == [6, 12]
    with pytest.raises(RuntimeError, match="Functionalize"):
        torch.func.functionalize(gr.sum)(x)


@ignores_warnings
def test_a_constant_inside_a_transform(torch):
    x = torch.ones(3)
    assert torch.vmap(lambda a: a * gr.sum(x))(x).tolist() == [3, 3, 3]
    assert torch.func.functionalize(lambda a: a * gr.sum(x))(x).tolist() == [3, 3, 3]
    assert torch.func.grad(lambda a: a.sum() * gr.sum(x))(x).tolist() == [3, 3, 3]


@ignores_warnings
def test_traces_are_replayed_on_new_data(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    class Total(torch.nn.Module):
        def forward(self, a):
            return gr.sum(a)

    for trace in [
        make_fx(Total()),
        make_fx(Total(), pre_dispatch=True),
        make_fx(Total(), tracing_mode="fake"),
        make_fx(Total(), tracing_mode="symbolic"),
        lambda x: torch.export.export(Total(), (x,), strict=False).module(),
        lambda x: torch.export.export(Total(), (x,), strict=True).module(),
    ]:
        assert trace(torch.ones(4))(torch.full((4,), 5.0)).item() == 20


@ignores_warnings
def test_a_jit_trace_is_refused(torch):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this release has no torch.jit.trace")
    with pytest.raises(TypeError, match="traced"):
        torch.jit.trace(lambda a: gr.sum(a), torch.ones(4))


@ignores_warnings
def test_a_tangent_is_never_dropped(torch):
    forward_ad, x = torch.autograd.forward_ad, torch.ones(4)
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(x, x.clone())
        assert forward_ad.unpack_dual(gr.sum(dual) + dual[0]).tangent.item() == 5
        with pytest.raises(TypeError, match="forward-mode tangent"):
            gr.sum([dual])
        assert gr.sum(x).item() == gr.sum(dual.detach()).item() == 4


@ignores_warnings
def test_fake_tensors_give_fake_results_and_masked_ones_are_refused(torch):
    from torch._subclasses import FakeTensor, FakeTensorMode

    x, mode = torch.ones(2), FakeTensorMode(allow_non_fake_inputs=True)
    assert type(gr.sum(mode.from_tensor(x))) is FakeTensor
    with mode:
        assert type(gr.sum(x)) is FakeTensor
    masked = torch.masked.masked_tensor(x, torch.tensor([True, False]))
    for given in (masked, [masked]):
        with pytest.raises(TypeError, match=r"MaskedTensor with a mask.*where="):
            gr.sum(given)


@ignores_warnings
def test_harmless_subclasses_and_modes_work(torch):
    from torch.utils.flop_counter import FlopCounterMode

    class Tagged(torch.Tensor):
        pass

    x = torch.ones(3)
    assert gr.sum(x.as_subclass(Tagged)).item() == 3
    assert gr.sum(torch.nn.Parameter(x, requires_grad=False)).item() == 3
    with torch.device("cpu"), FlopCounterMode(display=False):
        assert gr.sum(x).item() == 3


@ignores_warnings
def test_compiled_code(torch):
    compiled = torch.compile(lambda a: gr.sum(a * 2) + 1, backend="aot_eager")
    assert [compiled(torch.full((4,), n)).item() for n in (1.0, 5.0)] == [9, 41]
    assert torch.compile(gr.sum, backend="aot_eager")(torch.ones(4, requires_grad=True)) == 4


def test_dates_by_a_tensor_of_labels(torch):
    days = np.array(["2024-01-01", "2024-01-03", "2024-02-01"], "M8[D]")
    assert gr.group_mean(days, torch.tensor([0, 0, 1])).tolist() == [
        np.datetime64(day).item() for day in ("2024-01-02", "2024-02-01")
    ]


def test_a_formula_is_told_what_to_write(torch):
    tensor = torch.ones(3)
    for message, formula in [
        (r"np\.exp", lambda a: a.exp()),
        (r"np\.exp", torch.exp),
        ("index", lambda a: tensor[a]),
    ]:
        with pytest.raises((TypeError, AttributeError), match=message):
            gr.map(formula, torch.arange(3))
    assert gr.sum(gr.map(lambda a: tensor * a + tensor, tensor)) == 6


def test_a_view_of_freed_storage_is_refused(torch):
    tensor = torch.ones(9)
    view = tensor[4:]
    tensor.untyped_storage().resize_(0)
    with pytest.raises(ValueError, match="freed"):
        gr.sum(view)


@pytest.mark.hardware
@pytest.mark.exclusive
def test_scratch_comes_from_a_cache_that_holds_all_free_memory(torch):
    values, hoard = torch.arange(2**26, device="cuda", dtype=torch.float32), []
    labels = torch.arange(2**26, device="cuda") % 2**20
    try:
        while (free := torch.cuda.mem_get_info()[0]) > 2**27:
            hoard.append(torch.empty(free - 2**26, dtype=torch.uint8, device="cuda"))
        hoard.clear()
        found = gr.group_median(values, labels, 2**20)
        assert torch.equal(found, gr.median(values.view(64, -1), 0))
    finally:
        torch.cuda.empty_cache()
