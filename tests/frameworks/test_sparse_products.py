"""Sparse products under PyTorch and JAX, and a `Groups` that is pickled or passed to `jax.jit`."""

import math
import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from gpureduce._autodiff import sparse
from oracle import assert_same_bits
from oracle_groups import grouped, segmented
from places import run_python

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
FLOAT32 = np.dtype("float32")
ROWS, COLUMNS, WIDTH = 6, 9, 5
OFFSETS = np.int32([1, 4, 4, 30, 31, 45, 58])
INDICES = bank.generator().integers(-1, COLUMNS + 1, 61).astype(np.int32)
LABELS = np.r_[-1, np.repeat(np.arange(ROWS), np.diff(OFFSETS)), -1, -1, -1].astype(np.int32)


@pytest.fixture(params=["torch", "jax"])
def library(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def framework(request, library):
    """`pull_back` gives the gradients of a call at some arrays, given that of its result."""

    def to_torch(array):
        return library.from_numpy(np.array(array)).to(request.param)

    def of_torch(call, arrays, seed):
        inputs = [to_torch(array).requires_grad_() for array in arrays]
        found = library.autograd.grad(call(*inputs), inputs, to_torch(seed))
        return tuple(gradient.cpu().numpy() for gradient in found)

    def of_jax(call, arrays, seed):
        found = library.jit(lambda own, d: library.vjp(call, *own)[1](d))(arrays, seed)
        return tuple(map(np.asarray, found))

    if library.__name__ == "torch":
        yield SimpleNamespace(put=to_torch, pull_back=of_torch)
        return
    with library.default_device(library.devices(request.param)[0]):
        yield SimpleNamespace(put=library.numpy.asarray, pull_back=of_jax)


def made(*shapes):
    return [bank.make(bank.ordinary, shape, FLOAT32) for shape in shapes]


def rows_at(array, places):
    is_inside = (places >= 0) & (places < len(array))
    return np.where(is_inside[:, None], array[np.where(is_inside, places, 0)], 0)


def transposed_product(seed, indices, weights=None):
    places = np.where(LABELS >= 0, indices, -1)
    return grouped("sum", rows_at(seed, LABELS), places, COLUMNS, weights=weights)


@pytest.mark.parametrize("slab", [1 << 22, 7 * WIDTH])
def test_the_gradients_are_the_oracles(framework, library, monkeypatch, slab):
    monkeypatch.setattr(sparse, "_LEAST_SLAB", slab)
    getattr(library, "clear_caches", list)()
    x, weights, seed = made((COLUMNS, WIDTH), INDICES.shape, (ROWS, WIDTH))
    groups = gr.Groups.from_offsets(*map(framework.put, (OFFSETS, INDICES)), mode="drop")
    of_weights = oracle.total(rows_at(x, INDICES) * rows_at(seed, LABELS), 1)
    expected = transposed_product(seed, INDICES, weights), of_weights

    def turned(x, w):
        return gr.group_sum(x.T, groups, axis=1, weights=w).T

    for call in (lambda x, w: gr.group_sum(x, groups, weights=w), turned):
        assert_same_bits(framework.pull_back(call, [x, weights], seed), expected)

    (rows,) = made((len(LABELS), WIDTH))
    spread = rows_at(seed, LABELS)
    expected = spread * weights[:, None] + 0, oracle.total(rows * spread, 1)
    for labels in (framework.put(LABELS), gr.Groups(framework.put(LABELS), ROWS, mode="drop")):

        def by_labels(x, w, labels=labels):
            return gr.group_sum(x, labels, ROWS, weights=w, mode="drop")

        assert_same_bits(framework.pull_back(by_labels, [rows, weights], seed), expected)


def test_bags_and_their_means(framework):
    x, seed = made((COLUMNS, WIDTH), (ROWS, WIDTH))
    groups = gr.Groups.from_offsets(*map(framework.put, (OFFSETS, INDICES)), mode="drop")
    counts = np.maximum(segmented("count", x, OFFSETS, INDICES), 1).astype(np.float32)
    for function, own in [(gr.group_sum, seed), (gr.group_mean, seed / counts)]:
        (found,) = framework.pull_back(lambda x, f=function: f(x, groups, fill=0), [x], seed)
        assert_same_bits(found, transposed_product(own, INDICES))


def test_a_zero_wins_against_an_infinity(framework):
    inf, groups = math.inf, gr.Groups.from_offsets(*map(framework.put, ([0, 2, 3], [0, 1, 1])))
    x, weights = np.float32([[1, inf], [math.nan, 2]]), np.float32([inf, 3, 0])
    seed = np.float32([[0, 1], [0, inf]])
    found = framework.pull_back(lambda x, w: gr.group_sum(x, groups, weights=w), [x, weights], seed)
    assert [own.tolist() for own in found] == [[[0, inf], [0, 3]], [inf, 2, inf]]


def test_a_zero_weight_and_a_zero_gradient_still_have_derivatives(torch):
    groups = gr.Groups.from_offsets([0, 2], [0, 1])
    x, weights, seed = (
        torch.tensor(own, requires_grad=True) for own in ([5.0, 7], [0.0, 3], [0.0])
    )
    (first,) = torch.autograd.grad(gr.group_sum(x, groups, weights=weights), x, seed, True, True)
    assert torch.autograd.grad(first.sum(), seed, retain_graph=True)[0].tolist() == [3]
    (first,) = torch.autograd.grad(
        gr.group_sum(x, groups, weights=weights), x, seed + 2, True, True
    )
    assert torch.autograd.grad(first.sum(), weights)[0].tolist() == [2, 2]


def test_a_batch_of_gradients_with_indices_of_their_own(library):
    is_torch = library.__name__ == "torch"
    put, vjp = (library.tensor, library.func.vjp) if is_torch else (np.array, library.vjp)
    xs, ws, seed = made((2, COLUMNS, WIDTH), (2, len(INDICES)), (ROWS, WIDTH))
    each = np.stack([INDICES, INDICES[::-1]])

    def gradients(x, weights, indices):
        rows = gr.Groups.from_offsets(put(OFFSETS), indices, mode="drop")
        return vjp(lambda x, w: gr.group_sum(x, rows, weights=w), x, weights)[1](put(seed))

    for axis, indices in [(0, each), (None, INDICES)]:
        found = library.vmap(gradients, (0, 0, axis))(put(xs), put(ws), put(indices))
        for n, own in enumerate(np.broadcast_to(indices, each.shape)):
            of_weights = oracle.total(rows_at(xs[n], own) * rows_at(seed, LABELS), 1)
            expected = transposed_product(seed, own, ws[n]), of_weights
            assert_same_bits(tuple(np.asarray(part[n]) for part in found), expected)


def test_no_entries_and_no_columns(framework):
    for offsets, indices, length in [([0, 0], [], 3), ([0, 1], [0], 0)]:
        arrays = (framework.put(np.int32(own)) for own in (offsets, indices))
        groups = gr.Groups.from_offsets(*arrays, mode="drop")
        given = [np.ones(shape, np.float32) for shape in [(length, 2), len(indices)]]

        def call(x, w, groups=groups):
            return gr.group_sum(x, groups, weights=w)

        found = framework.pull_back(call, given, np.ones((1, 2), np.float32))
        assert_same_bits(found, tuple(map(np.zeros_like, given)))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def test_a_change_that_no_version_counter_sees_is_seen(torch, device):
    x, seed = made((COLUMNS, WIDTH), (ROWS, WIDTH))
    indices = torch.tensor(INDICES, device=device)
    groups = gr.Groups.from_offsets(torch.tensor(OFFSETS, device=device), indices, mode="drop")
    for step in range(3):
        indices.data.copy_(torch.tensor(np.roll(INDICES, step)))
        point = torch.tensor(x, device=device, requires_grad=True)
        gr.group_sum(point, groups).backward(torch.tensor(seed, device=device))
        assert_same_bits(point.grad.cpu().numpy(), transposed_product(seed, np.roll(INDICES, step)))


def test_on_the_host_the_entries_are_sorted_once(torch, monkeypatch):
    sorts, sort = [], sparse.Product._transpose
    monkeypatch.setattr(sparse.Product, "_transpose", lambda own: sorts.append(1) or sort(own))
    offsets = np.array([0, 2, 3])
    groups = gr.Groups.from_offsets(offsets, np.array([0, 1, 1]))

    def gradient(length):
        x = torch.ones(length, requires_grad=True)
        gr.group_sum(x, groups).backward(torch.tensor([1.0, 10]))
        return x.grad.tolist(), len(sorts)

    assert gradient(2) == gradient(2) == ([1, 11], 1)
    assert gradient(3) == ([1, 11, 0], 2)
    offsets[1] = 1
    assert gradient(3) == ([1, 20, 0], 3)


@pytest.mark.parametrize("function", [gr.group_sum, gr.group_mean])
def test_pytorch_stores_no_row_for_each_entry(torch, function):
    from torch.utils._python_dispatch import TorchDispatchMode

    entries, width, sizes = 1 << 16, 256, []

    class Sizes(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), options=None):
            found = operator(*arguments, **options or {})
            sizes.append(found.untyped_storage().nbytes() if torch.is_tensor(found) else 0)
            return found

    groups = gr.Groups.from_offsets(torch.arange(0, entries + 1, 512), torch.arange(entries) % 99)
    x, weights = torch.ones(99, width, requires_grad=True), torch.ones(entries, requires_grad=True)
    total = function(x, groups, weights=weights if function is gr.group_sum else None).sum()
    with Sizes():
        total.backward()
    assert 4 * entries <= max(sizes) <= entries * width


def test_xla_stores_no_row_for_each_entry(jax):
    entries, width, like = 1 << 20, 256, jax.ShapeDtypeStruct
    groups = gr.Groups.from_offsets(np.arange(0, entries + 1, 512), np.arange(entries) % 99)
    gradient = jax.grad(lambda x, w, rows: gr.norm(gr.group_sum(x, rows, weights=w)), (0, 1))
    lowered = jax.jit(gradient).lower(like((99, width), "f4"), like((entries,), "f4"), groups)
    assert lowered.compile().memory_analysis().temp_size_in_bytes <= entries * width


def test_one_compiled_graph_serves_every_number_of_entries(torch):
    def layer(x, weights, offsets, indices):
        rows = gr.Groups.from_offsets(offsets, indices, mode="drop")
        return gr.group_sum(x, rows, weights=weights) + gr.group_logsumexp(x, rows)

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows, stance in [(6, "default"), (11, "fail_on_recompile")]:
        found, indices = [], torch.arange(3 * rows) * 5 % (rows + 3)
        for model in (compiled, layer):
            inputs = [torch.tensor(a, requires_grad=True) for a in made((rows + 3, 4), (3 * rows,))]
            with torch.compiler.set_stance(stance):
                result = model(*inputs, torch.arange(rows + 1) * 3, indices)
            gradients = torch.autograd.grad(result, inputs, result.detach())
            found.append(tuple(own.detach().numpy() for own in (result, *gradients)))
        assert_same_bits(*found)


@pytest.mark.hardware
def test_a_graph_replays_a_backward_pass_with_new_indices(torch):
    x, seed = (torch.tensor(own).cuda() for own in made((COLUMNS, WIDTH), (ROWS, WIDTH)))
    offsets, indices = torch.tensor(OFFSETS).cuda(), torch.tensor(INDICES).cuda()
    groups, graph = gr.Groups.from_offsets(offsets, indices, mode="drop"), torch.cuda.CUDAGraph()

    def gradient():
        point = x.detach().requires_grad_()
        return torch.autograd.grad(gr.group_sum(point, groups), point, seed)[0]

    gradient()
    with torch.cuda.graph(graph):
        found = gradient()
    indices.copy_(indices.flip(0))
    graph.replay()
    assert_same_bits(found.cpu().numpy(), transposed_product(seed.cpu().numpy(), INDICES[::-1]))


def _of_each_form(put):
    return [
        gr.Groups(put(LABELS), ROWS, mode="drop"),
        gr.Groups.from_offsets(put(OFFSETS)),
        gr.Groups.from_offsets(put(OFFSETS), put(INDICES), mode="drop"),
    ]


def test_pickled_groups_return_to_their_library(framework):
    x, seed = made(LABELS.shape, (ROWS,))
    for groups in _of_each_form(framework.put):
        loaded = pickle.loads(pickle.dumps(groups))
        if groups._shape is None or hasattr(groups._grouping.offsets, "is_cuda"):
            first, second = (own._grouping.offsets for own in (groups, loaded))
            assert (type(first), first.device) == (type(second), second.device)
        calls = (lambda x, own=own: gr.group_sum(x * x, own) for own in (groups, loaded))
        assert_same_bits(*(framework.pull_back(call, [x], seed) for call in calls))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def test_groups_are_arguments_of_jit(jax, device):
    (x,), traces = made(LABELS.shape), []

    @jax.jit
    def sums(x, groups):
        traces.append(groups.size)
        return gr.group_sum(x, groups), groups

    with jax.default_device(jax.devices(device)[0]), jax.enable_x64(False):
        for put in (np.array, np.int64, jax.numpy.asarray):
            for groups in _of_each_form(put):
                found, returned = sums(x, groups)
                assert_same_bits(np.asarray(found), gr.group_sum(x, _on_host(groups)))
                assert_same_bits(np.asarray(sums(x, returned)[0]), np.asarray(found))
        assert traces == [ROWS] * 3
        inside = jax.jit(lambda own: gr.Groups(own, ROWS, mode="drop"))(LABELS)
        assert_same_bits(np.asarray(sums(x, inside)[0]), grouped("sum", x, LABELS, ROWS))


def _on_host(groups):
    forms = _of_each_form(np.array)
    return forms[0 if groups._shape else 1 if groups._grouping.indices is None else 2]


def test_jit_sees_new_indices_and_wraps_none_into_range(jax):
    indices = np.array([2**32 + 1, 0])
    groups, sums = gr.Groups.from_offsets([0, 2], indices, mode="drop"), jax.jit(gr.group_sum)
    assert sums(np.float32([1, 10]), groups).tolist() == [1]
    indices[0] = 1
    assert sums(np.float32([1, 10]), groups).tolist() == [11]
    with pytest.raises(IndexError, match="index 1 is out of range"):
        sums(np.float32([1]), gr.Groups.from_offsets([0, 2], indices))


def test_a_batch_of_groups(jax):
    each = [gr.Groups.from_offsets([0, n, 3], mode="drop") for n in (1, 2)]
    batch = jax.tree.map(lambda *own: jax.numpy.stack(own), *each)
    found = jax.vmap(gr.group_sum, (None, 0))(np.float32([1, 2, 4]), batch)
    assert found.tolist() == [[1, 6], [3, 4]]


def test_groups_from_before_jax_was_imported(jax):
    code = """
import sys, numpy as np, gpureduce as gr
groups = gr.Groups([0, 1, 0])
assert "jax" not in sys.modules
import jax, gpureduce.jax
print(jax.jit(gr.group_sum)(np.float32([1, 2, 4]), groups))
"""
    assert run_python(code) == "[5. 2.]"
