"""Every function under autograd, vmap, torch.compile and torch.export."""

import io
from pathlib import Path

import numpy as np
import pytest

import calls
import gpureduce as gr
import oracle
from calls import DIFFERENTIABLE, DROP, EVERY, FLAT, WITH_MAPS, W, X, parts
from oracle import assert_same_bits
from places import run_python

SAVED = Path(__file__).parents[1] / "support" / "saved"
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def put(request, torch):
    return lambda array: torch.from_numpy(np.array(array)).to(request.param)


def host(results):
    return tuple(part.detach().cpu().numpy() for part in parts(results))


def bound(name, put):
    held = calls.constants(put)
    return lambda x, w: parts(EVERY[name](x, w, held))


def plain(name, x=X, w=W):
    return tuple(map(np.asarray, parts(EVERY[name](x, w, calls.constants(np.array)))))


def test_the_calls_leave_out_no_function():
    from gpureduce._base.public import REDUCTIONS

    named = {word for name in EVERY for word in name.split()}
    named |= {"cov", "corrcoef", "histogram2d", "histogramdd"}  # test_pairs_and_grids_traced.py
    named |= {
        f"rolling_{name}" for name in ("min", "max", "var", "std")
    }  # test_window_gradients.py
    assert {function.__name__ for function in REDUCTIONS} - named == {"add"}


@pytest.mark.parametrize("name", DIFFERENTIABLE | WITH_MAPS)
def test_gradients_of_both_modes_and_of_the_second_order(torch, put, name):
    call, inputs = bound(name, put), (put(X).requires_grad_(), put(W).requires_grad_())
    assert_same_bits(host(call(*inputs)), plain(name))
    assert torch.autograd.gradcheck(call, inputs, check_forward_ad=True, fast_mode=True)
    if name != "a long formula":
        assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


@pytest.mark.parametrize("name", FLAT)
def test_counts_and_positions_of_tensors_with_gradients(put, name):
    results = bound(name, put)(put(X).requires_grad_(), put(W).requires_grad_())
    assert_same_bits(host(results), plain(name))
    assert not any(result.requires_grad for result in results)


@pytest.mark.parametrize("name", EVERY)
def test_vmap(torch, put, name):
    xs, ws = np.stack([X, X[::-1] * 3], 1), np.stack([W, W[::-1]])
    for axes, x, w in [((1, 0), xs, ws), ((1, None), xs, W), ((None, 0), X, ws)]:
        members = [plain(name, X if x is X else x[:, n], W if w is W else w[n]) for n in (0, 1)]
        found = torch.vmap(bound(name, put), axes)(put(x), put(w))
        assert_same_bits(host(found), tuple(map(np.stack, zip(*members, strict=True))))


def _loss(call):
    return lambda x, w: sum(gr.sum(part * part) for part in call(x, w))


def _gradients(torch, loss, put):
    inputs = put(X).requires_grad_(), put(W).requires_grad_()
    return host(torch.autograd.grad(loss(*inputs), inputs, materialize_grads=True))


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_a_whole_graph_has_the_same_results_and_gradients(torch, put, name):
    torch.compiler.reset()
    call = bound(name, put)
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert_same_bits(host(compiled(put(X).requires_grad_(), put(W).requires_grad_())), plain(name))
    assert_same_bits(*(_gradients(torch, _loss(own), put) for own in (compiled, call)))


def test_counts_and_positions_in_a_whole_graph(torch, put):
    each = [bound(name, put) for name in FLAT]
    compiled = torch.compile(
        lambda x, w: [call(x, w) for call in each], fullgraph=True, backend="aot_eager"
    )
    for name, found in zip(FLAT, compiled(put(X), put(W)), strict=True):
        assert_same_bits(host(found), plain(name))


@pytest.mark.parametrize("name", EVERY)
def test_export(torch, put, name):
    call = bound(name, put)

    class Model(torch.nn.Module):
        def forward(self, x, w):
            return call(x, w)

    exported = torch.export.export(Model(), (put(X * 2), put(W + 1))).module()
    assert_same_bits(host(exported(put(X), put(W))), plain(name))
    if name not in FLAT:
        assert_same_bits(*(_gradients(torch, _loss(own), put) for own in (exported, call)))


def _layer(torch):
    class Layer(torch.nn.Module):
        def forward(self, x, labels):
            means = gr.group_mean(x, labels, x.shape[0] // 2, mode="drop", fill=0)
            return gr.logsumexp(means, 1), gr.std(x.T, 1)

    return Layer()


def _batch_of(put, rows):
    values = np.random.default_rng(rows).normal(size=(rows, 5)).astype(np.float32)
    return put(values).requires_grad_(), put(np.arange(rows) * 7 % rows // 2)


def test_one_compiled_graph_serves_every_length(torch, put):
    layer = _layer(torch)
    compiled = torch.compile(layer, fullgraph=True, dynamic=True)
    for rows, stance in [(12, "default"), (30, "fail_on_recompile"), (101, "fail_on_recompile")]:
        found = []
        for model in (compiled, layer):
            x, labels = _batch_of(put, rows)
            with torch.compiler.set_stance(stance):
                results = model(x, labels)
            found.append(host((*results, *torch.autograd.grad(gr.sum(results[0]), x))))
        assert_same_bits(*found)


def test_an_exported_program_is_saved_and_takes_other_lengths(torch, put):
    layer, rows, file = _layer(torch), {0: torch.export.Dim.DYNAMIC}, io.BytesIO()
    exported = torch.export.export(layer, _batch_of(put, 12), dynamic_shapes=(rows, rows))
    torch.export.save(exported, file)
    loaded, batch = torch.export.load(file).module(), _batch_of(put, 40)
    assert_same_bits(host(loaded(*batch)), host(layer(*batch)))


def test_groups_types_and_numbers_that_change_in_a_whole_graph(torch, put):
    def model(x, labels, dtype, q):
        rows = gr.Groups.from_offsets(torch.arange(8, device=x.device), labels, mode="drop")
        groups = gr.Groups(labels, **DROP)
        return gr.group_quantile(gr.group_sum(x, rows), groups, q, dtype=dtype, fill=0)

    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for step, dtype, q in [(1, np.float32, 0.5), (2, np.float16, 0.25), (3, torch.float64, 0.75)]:
        given = put(X), put(np.arange(7) * step % 5), dtype, q
        assert_same_bits(host(compiled(*given)), host(model(*given)))
    with pytest.raises(TypeError, match="positional"):
        torch.compile(lambda x: gr.mean(x, 0, None, None, False, True), backend="eager")(put(X))


def test_calls_that_need_their_data_break_the_graph(torch, put):
    def model(x, labels, out):
        terms = gr.map(lambda a: np.exp(a), x * 2)
        gr.sum(x.detach(), 0, out=out)
        groups = gr.Groups(labels)
        return gr.group_sum(terms, labels) + gr.group_max(x, groups) + out, gr.bincount(labels)

    found = []
    for own in (torch.compile(model, backend="aot_eager"), model):
        x = put(X).requires_grad_()
        results = own(x, put(np.arange(7) % 3), put(np.zeros(3)))
        found.append(host((*results, *torch.autograd.grad(gr.sum(results[0]), x))))
    assert_same_bits(*found)


def test_torch_func(torch, put):
    loss = _loss(bound("weighted group_mean", put))
    expected = _gradients(torch, loss, put)
    assert_same_bits(host(torch.func.grad(loss, (0, 1))(put(X), put(W))), expected)
    each = torch.vmap(torch.func.grad(loss, (0, 1)), (0, None))(put(np.stack([X, X])), put(W))
    assert_same_bits(tuple(part[1] for part in host(each)), expected)
    hessian = torch.func.hessian(lambda a: gr.var(a, ddof=1))(put(np.arange(2.0)))
    assert hessian.tolist() == [[1, -1], [-1, 1]]


def test_labels_may_differ_within_a_batch(torch, put):
    labels = np.array([[0, 1, 0, 1, 3, 3, 8], [2, 2, 2, 0, 0, 0, 0]])
    x = put(X).requires_grad_()
    sums = torch.vmap(lambda own: gr.group_sum(x, own, **DROP))(put(labels))
    assert_same_bits(host(sums), (np.stack([gr.group_sum(X, own, **DROP) for own in labels]),))
    gr.sum(sums).backward()
    assert x.grad[:, 0].tolist() == [2] * 6 + [1]


CANCELLING = np.float32([2**30, 3, -(2**30), 2**-10, 1, -4])


def test_the_sums_of_a_backward_pass_are_exact(torch, put):
    ones, exact = put(np.ones(6, np.float32)), oracle.total(CANCELLING)
    repeated = gr.Groups.from_offsets(put(np.arange(7)), put(np.zeros(6, int)))
    for forward in [
        lambda b: gr.map(np.add, ones, b).evaluate(),
        lambda b: gr.group_sum(b, repeated),
        lambda b: gr.cumsum(torch.cat([b, ones[1:]])),
        lambda b: gr.vecdot(ones[:, None], b),
        lambda b: torch.vmap(lambda a: gr.dot(a, b))(ones[:, None]),
    ]:
        shared = put(np.ones(1, np.float32)).requires_grad_()
        forward(shared).backward(put(CANCELLING))
        assert_same_bits(host(shared.grad), (exact.reshape(1),))


@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        (gr.max, [3, 1, 3, 3, 3], [0.25, 0, 0.25, 0.25, 0.25]),
        (gr.min, [3, np.nan, 1], [0, 1, 0]),
        (gr.median, [5, 1, 5, 1], [0.25] * 4),
        (lambda a: gr.max(a, initial=3), [3, 1], [0.5, 0]),
        (lambda a: gr.group_max(a, [0, 0, 0], dtype="float16")[0], [1.0001, 1, 0], [1, 0, 0]),
        (gr.norm, [0, 0], [0, 0]),
        (gr.std, [2, 2], [0, 0]),
        (gr.nansum, [np.nan, 2], [0, 1]),
        (gr.logsumexp, [-np.inf, 7], [0, 1]),
        (lambda a: gr.sum(gr.map(np.sqrt, a), where=a > 0), [-1, 4], [0, 0.25]),
        (lambda a: gr.group_sum(gr.map(np.sqrt, a), [7, 0], **DROP)[0], [-1, 4], [0, 0.25]),
        (lambda a: gr.histogram([0, 1, 2, 3], 2, (0, 2), weights=a)[0][1], [1] * 4, [0, 1, 1, 0]),
        (gr.sum, [], []),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_ties_and_elements_that_are_left_out(put, call, values, expected, dtype):
    tensor = put(np.array(values, dtype)).requires_grad_()
    call(tensor).backward()
    assert tensor.grad.tolist() == expected


@pytest.mark.parametrize("name", ["bfloat16", "float16"])
def test_narrow_types_are_differentiated_in_float32(torch, put, name):
    narrow = put(np.arange(3000) % 7).to(getattr(torch, name)).requires_grad_()
    wide = narrow.detach().float().requires_grad_()
    for tensor in (narrow, wide):
        gr.var(tensor, dtype=torch.float32).backward()
    assert torch.equal(narrow.grad, wide.grad.to(narrow.dtype))


def test_offsets_that_decrease_give_no_gradient_that_looks_right(put):
    x = put(np.ones(5)).requires_grad_()
    gr.sum(gr.group_sum(x, gr.Groups.from_offsets(put([0, 4, 2, 5]), mode="drop"))).backward()
    assert x.grad.isnan().all()


def test_a_sum_saves_neither_its_values_nor_its_result(put):
    x = put(X).requires_grad_()
    values = x * 2
    sums = gr.group_sum(values, put(np.arange(7) % 2))
    values += 1
    sums += 1
    gr.sum(sums).backward()
    assert (x.grad == 2).all()


def test_a_repeated_call_follows_its_arguments(put):
    x, labels = put(X).requires_grad_(), np.zeros(7, int)
    for _ in range(2):
        for fill, size, axis, rows in [
            (0.0, 2, 0, 7),
            (-0.0, 2, 0, 7),
            (0.0, 3, 0, 5),
            (0, 2, 1, 3),
        ]:
            found = gr.group_sum(x[:rows], put(labels[:rows]), size, axis=axis, fill=fill)
            expected = gr.group_sum(X[:rows], labels[:rows], size, axis=axis, fill=fill)
            assert_same_bits(host(found), (expected,))


def test_what_would_lose_a_gradient_or_wait_in_a_trace_is_refused(torch, put):
    x, labels = put(X).requires_grad_(), put(np.arange(7) % 2)
    for message, call in [
        ("out= cannot", lambda: gr.sum(x, 0, out=put(np.zeros(3)))),
        ("out is recording", lambda: gr.sum(X, 0, out=x[0])),
        ("q is recording", lambda: gr.quantile(x, x[0, 0].abs() / 9)),
        ("detach", lambda: gr.Accumulator().add(x)),
        ("detach", lambda: gr.explain(gr.sum, x)),
        ('mode="drop"', lambda: torch.vmap(lambda a: gr.group_sum(a, labels, 2), 1)(x)),
        ("size=", lambda: torch.vmap(lambda own: gr.group_sum(x, own))(labels[None])),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
    with pytest.raises(IndexError, match="label 1"):
        gr.group_sum(x, labels, 1)


def test_a_gradient_may_arrive_as_a_slice_of_zeros_that_are_not_stored(torch, put):
    def second_derivative(xp):
        x = put(X).requires_grad_()
        loss = torch.cat([xp.mean(x, 0), xp.var(x, 0, correction=0)]).abs().sum()
        (first,) = torch.autograd.grad(loss, x, create_graph=True)
        return torch.autograd.grad((first * put(X[::-1])).sum(), x)[0]

    torch.testing.assert_close(second_derivative(gr), second_derivative(torch))


@pytest.mark.parametrize("name", ["var", "mean_var", "group_median", "sparse product", "waves"])
@pytest.mark.parametrize("strategy", ["reverse-mode", "forward-mode"])
def test_vectorized_jacobians(torch, put, name, strategy):
    call, point, jacobian = bound(name, put), (put(X), put(W)), torch.autograd.functional.jacobian
    found = jacobian(call, point, vectorize=True, strategy=strategy)
    torch.testing.assert_close(found, jacobian(call, point), rtol=1e-12, atol=1e-14)


def test_batched_and_sparse_gradients(torch, put):
    x = put(np.ones((2, 3, 2))).requires_grad_()
    (batched,) = torch.autograd.grad(gr.sum(x, (0, 1)), x, put(np.eye(2)), is_grads_batched=True)
    assert batched[:, 0, 0].tolist() == [[1, 0], [0, 1]]
    torch.nn.functional.embedding(put([2, 2, 0]), gr.mean(x, 0), sparse=True).sum().backward()
    assert x.grad[0, :, 0].tolist() == [0.5, 0, 1]


@pytest.mark.parametrize("watched", [False, True])
def test_autocast_gives_float32(torch, put, watched):
    x, labels = (
        put(np.full(70_000, 8, np.float16)).requires_grad_(watched),
        put(np.zeros(70_000, int)),
    )
    widened = [gr.sum, gr.mean, gr.norm, gr.logsumexp, gr.cumsum, gr.var, lambda a: gr.dot(a, a)]
    widened.append(lambda a: gr.group_sum(a, labels))
    assert all(call(x).dtype == torch.float16 for call in widened)
    with torch.autocast(x.device.type, torch.float16):
        assert gr.sum(x) == 560_000
        assert all(call(x).dtype == torch.float32 for call in widened)
        assert torch.compile(lambda a: gr.sum(a), fullgraph=True, backend="aot_eager")(x) == 560_000
        assert gr.max(x).dtype == gr.sum(x, dtype="float16").dtype == torch.float16


def test_a_compiled_call_checks_its_integers(torch, put):
    def compiled(call, values):
        torch.compiler.reset()
        return torch.compile(call, fullgraph=True, backend="aot_eager")(put(values))

    assert compiled(lambda a: gr.sum(a, dtype=torch.int64), [2**62] * 4) == 0
    with pytest.raises(OverflowError, match="dtype="):
        compiled(lambda a: gr.sum(a), [2**62] * 4)
    with pytest.raises(ValueError, match="fill="):
        compiled(lambda a: gr.group_min(a, a, **DROP), [1, 2])
    assert compiled(lambda a: gr.percentile(a, 29, method="lower"), np.arange(101)) == 29


@pytest.mark.hardware
def test_reduce_overhead_leaves_a_call_that_waits_out_of_its_graphs(torch):
    def model(x, n):
        return (
            gr.sum(x * 2)
            + gr.sum(n + 1)
            + gr.mean_var(x + 3)[1]
            + gr.bincount(n, minlength=9)[1]
            + gr.argmax(x, where=x > 0)
        )

    torch.compiler.reset()
    compiled = torch.compile(model, mode="reduce-overhead", fullgraph=True)
    for step in range(5):
        given = torch.arange(9.0, device="cuda") + step, torch.arange(4, device="cuda") + step
        assert compiled(*given).item() == model(*given).item()


@pytest.mark.hardware
@pytest.mark.parametrize("name", ["median", "quantile linear", "group_quantile", "std", "norm"])
def test_a_backward_pass_is_captured(torch, name):
    def put(array):
        return torch.from_numpy(np.array(array)).cuda()

    loss, graph, stream = _loss(bound(name, put)), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    expected = _gradients(torch, loss, put)[0]
    x, w = put(X * X).requires_grad_(), put(W)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        (gradient,) = torch.autograd.grad(loss(x, w), x)
    x.detach().copy_(put(X))
    graph.replay()
    assert_same_bits(host(gradient), (expected,))


def test_what_release_0_2_exported_opens(torch):
    import gpureduce.torch  # noqa: F401

    x = torch.from_numpy(X).requires_grad_()
    found = []
    for model in (torch.export.load(SAVED / "exported-0.2.pt2").module(), exported_model):
        results = model(x, torch.arange(7) % 3)
        found.append(host((*results, *torch.autograd.grad(sum(map(gr.sum, results)), x))))
    assert_same_bits(found[0][:-1], found[1][:-1])
    np.testing.assert_allclose(found[0][-1], found[1][-1], rtol=1e-13)


def exported_model(x, labels):
    return (
        gr.sum(x, 0),
        gr.logsumexp(x, 1),
        gr.percentile(x, [25, 50], 0),
        gr.group_std(gr.map(lambda a: np.tanh(a) * a, x), labels, fill=0, **DROP),
        gr.count_gt(x, 0),
        gr.sum(labels),
    )


def test_an_older_pytorch_is_told_the_least_version(torch):
    code = """
import torch, gpureduce as gr
torch.__version__ = "{}"
try:
    {}(torch.ones(1))
except Exception as error:
    print(error)
"""
    assert "needs PyTorch 2.6 or later" in run_python(code.format("2.5.1+cpu", "gr.sum"))
    compiled = "torch.compile(lambda x: gr.sum(x), backend='eager')"
    assert "needs PyTorch 2.7 or later" in run_python(code.format("2.6.0", compiled))
