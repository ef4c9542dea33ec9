"""A call and its derivative that are replayed have the bits of those that are derived."""

import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import calls
import gpureduce as gr
from calls import DIFFERENTIABLE, WITH_MAPS, parts
from oracle import assert_same_bits

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
CALLS = DIFFERENTIABLE | WITH_MAPS
ROUNDS = 4  # one derives, one records, and two replay


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def put(request, torch):
    return lambda array: torch.from_numpy(np.array(array)).to(request.param)


@pytest.fixture
def replay(torch, monkeypatch):
    from gpureduce._integrations.torch import replay

    monkeypatch.setattr(replay, "_tapes", {})
    return replay


@pytest.fixture
def compare(replay, monkeypatch):
    """Run a function that returns tensors, with tapes and without."""

    def check(function, *arguments):
        found = function(*arguments)
        with monkeypatch.context() as patch:
            patch.setattr(replay, "_situation_of", lambda _: None)
            expected = function(*arguments)
        for ours, derived in zip(found, expected, strict=True):
            assert (ours is None) == (derived is None)
            if ours is not None:
                assert (ours.dtype, ours.device) == (derived.dtype, derived.device)
                assert ours.requires_grad == derived.requires_grad
                assert_same_bits(*(t.detach().cpu().double().numpy() for t in (ours, derived)))

    return check


@pytest.fixture
def passes(torch):
    """Return the results of a call, and its derivatives up to some order."""

    def run(function, tensors, order=1):
        found = level = list(parts(function(*tensors)))
        varying = [tensor for tensor in tensors if tensor.requires_grad]
        for left in reversed(range(order)):
            level = [own for own in level if own is not None and own.requires_grad]
            seeds = [torch.cos(own.detach() + 1) for own in level]
            options = {"create_graph": left > 0, "allow_unused": True}
            level = list(torch.autograd.grad(level, varying, seeds, **options)) if level else []
            found = found + level
        return found

    return run


@pytest.mark.parametrize("name", CALLS)
def test_every_function_with_other_values_strides_and_groups(put, compare, passes, name):
    rng = np.random.default_rng(3)
    for order, turn in itertools.product((1, 2), range(ROUNDS)):
        held = calls.constants(put)
        held.labels.copy_(held.labels.roll(turn))
        held.mask.copy_(held.mask.roll(turn, 0))
        x = put(rng.normal(size=(3, 7))).T if turn % 2 else put(rng.normal(size=(7, 3)))
        w = put(rng.uniform(0.5, 2, 14))[:: 1 + turn % 2][:7]
        tensors = [x.requires_grad_(), w.requires_grad_()]
        if order == 1 or name != "a long formula":
            compare(passes, lambda x, w, held=held: CALLS[name](x, w, held), tensors, order)


def test_shapes_types_options_and_wanted_gradients_in_turn(torch, put, compare, passes):
    rng = np.random.default_rng(4)
    functions = [
        *(lambda x, y, axis=axis: gr.mean(x, axis) * gr.sum(y) for axis in (0, 1, None)),
        *(lambda x, y, ddof=ddof: gr.var(x, 1, ddof=ddof) * gr.sum(y) for ddof in (0, 1)),
        *(lambda x, y, top=top: gr.max(x, 0, initial=top) * gr.sum(y) for top in (0.0, -0.0, 1)),
        lambda x, y: gr.vecdot(x, y, dtype="float64"),
        lambda x, y: gr.vecdot(x, y),
        lambda x, y: gr.vecdot(x, x) * gr.sum(y),
        lambda x, y: gr.logsumexp(gr.map(np.multiply, x, y), 1),
        lambda x, y: gr.logsumexp(gr.map(np.add, x, y), 1),
        lambda x, y: gr.logsumexp(x, 1, keepdims=True, dtype="float64") * gr.sum(y),
    ]
    types = (torch.float32, torch.bfloat16)
    wanted = [(True, True), (True, False), (False, True)]
    for _, shape, dtype, varies in itertools.product(range(3), [(3, 3), (1, 3)], types, wanted):
        tensors = [put(rng.normal(size=shape)).to(dtype).requires_grad_(own) for own in varies]
        for function in functions:
            compare(passes, function, tensors)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("skipna", [False, True])
def test_the_share_of_a_groups_mean_is_rounded_once_from_float32(torch, put, replay, dtype, skipna):
    rng = np.random.default_rng(6)
    labels, upstream = rng.integers(0, 5, 60), rng.normal(size=(6, 3)).astype(np.float32)
    x = put(rng.normal(size=(60, 3))).to(getattr(torch, dtype)).requires_grad_()
    seed, counts = put(upstream).to(x.dtype), put(np.bincount(labels).astype(np.float32))
    expected = (seed.float()[labels] / counts[labels, None]).to(x.dtype)
    for _, is_last in itertools.product(range(ROUNDS), (True, False)):
        means = gr.group_mean(x, put(labels), 6, skipna=skipna)
        assert torch.equal(*torch.autograd.grad(means, x, seed, create_graph=not is_last), expected)


def test_the_second_derivative_of_a_groups_mean_does_not_overflow(torch, put):
    x, seed = (put(np.ones(n, np.float16)).requires_grad_() for n in (4, 1))
    (first,) = torch.autograd.grad(gr.group_mean(x, put([0] * 4)), x, seed, create_graph=True)
    assert torch.autograd.grad(first, seed, torch.full_like(x, 60_000))[0].item() == 60_000


def test_a_reduction_is_one_node_whose_result_may_be_written_to(torch, put, replay):
    x = put(np.ones((2, 3))).requires_grad_()
    for _ in range(ROUNDS):
        sums = gr.sum(x, 1)
        assert [node.variable for node, _ in sums.grad_fn.next_functions if node] == [x]
        sums *= put([2.0, 3])
        assert torch.autograd.grad(sums.sum(), x)[0].tolist() == [[2] * 3, [3] * 3]


def test_a_replay_still_refuses_a_place_and_explain(torch, put, replay):
    x = put([1.0, 2.0]).requires_grad_()
    terms = gr.map(np.square, x)
    for _ in range(ROUNDS):
        gr.sum(x), terms.evaluate()
    for refused in (lambda: gr.sum(x, out=put(0.0)), lambda: terms.evaluate(device=x.device.type)):
        with pytest.raises(TypeError, match="cannot be given"):
            refused()
    with pytest.raises(TypeError, match="explain takes no"):
        gr.explain(gr.sum, x)


def test_the_options_of_group_logsumexp_in_turn(put, compare, passes):
    tensors, labels = [put([1.0, np.nan, 3, 4]).requires_grad_()], put([0, 0, 2, 7])
    options = [{}, {"skipna": True}, {"fill": 0.0}, {"fill": -0.0}, {"dtype": "float32"}]
    for _, size, own in itertools.product(range(ROUNDS), (3, 4), options):
        function = partial(gr.group_logsumexp, labels=labels, size=size, mode="drop", **own)
        compare(passes, function, tensors)
    with pytest.raises(IndexError):
        gr.group_logsumexp(*tensors, labels, 3)


def test_autocast_is_heeded_each_time(torch, put, replay):
    x = put(np.ones(5, np.float32)).bfloat16().requires_grad_()
    for is_on in [False] * ROUNDS + [True] * ROUNDS + [False]:
        with torch.autocast(x.device.type, torch.bfloat16, is_on):
            assert gr.sum(x).dtype == (torch.float32 if is_on else torch.bfloat16)


def test_a_mapped_function_is_called_each_time(torch, put, replay):
    x, closure, seen = put([1.0, 2.0]).requires_grad_(), {}, []

    def function(own):
        seen.append(1)
        return own * own * closure["factor"]

    factors = [2.0] * ROUNDS + [3.0, 0.0, -0.0] + [put([n, n + 1.0]) for n in range(ROUNDS)] + [x]
    for closure["factor"] in factors:
        (gradient,) = torch.autograd.grad(gr.sum(gr.map(function, x)), x)
        (expected,) = torch.autograd.grad((x * x * closure["factor"]).sum(), x)
        assert gradient.tolist() == expected.tolist()
    assert len(seen) == len(factors)


@pytest.mark.parametrize(
    "name",
    [
        "sum",
        "std",
        "vecdot",
        "median",
        "cumsum",
        "logsumexp",
        "group_logsumexp",
        "group_mean",
        "waves",
        "evaluate",
        "sorted group_sum",
        "ranges group_var",
    ],
)
def test_a_repeated_call_is_not_derived_again(put, replay, passes, monkeypatch, name):
    from gpureduce._autodiff.builder import Builder

    held, tensors = calls.constants(put), [put(a).requires_grad_() for a in (calls.X, calls.W)]
    for _ in range(2):
        passes(lambda x, w: CALLS[name](x, w, held), tensors)
    monkeypatch.delattr(Builder, "run_all")
    assert passes(lambda x, w: CALLS[name](x, w, held), tensors)[1].shape == calls.X.shape


def test_the_derivative_of_a_sparse_product_follows_its_indices(put, replay, compare, passes):
    """With no memo, a CPU takes the steps that a GPU always takes."""
    rng = np.random.default_rng(5)
    for _ in range(ROUNDS):
        offsets = np.r_[0, np.sort(rng.integers(0, 9, 3)), 9]
        groups = gr.Groups.from_offsets(put(offsets), put(rng.integers(0, 7, 9)), mode="drop")
        groups._grouping = groups._grouping._replace(memo=None)
        tensors = [put(rng.normal(size=shape)).requires_grad_() for shape in [(7, 3), 9]]
        compare(passes, lambda x, w, groups=groups: gr.group_sum(x, groups, weights=w), tensors)
    assert [callable(tape) for tape in replay._tapes.values()] == [True] * 2


def test_sorted_labels_of_another_shape_are_another_call(put, compare, passes):
    tensors = [put(np.arange(72.0).reshape(6, 6, 2)).requires_grad_()]
    for shape in [(6,), (6, 6)] * ROUNDS:
        groups = gr.Groups(put(np.arange(np.prod(shape)).reshape(shape) % 3))
        compare(passes, lambda x, groups=groups: gr.group_mean(x, groups), tensors)
    for _ in range(ROUNDS):
        gr.group_sum(tensors[0], gr.Groups.from_offsets(put([0, 2, 6])))
    with pytest.raises((IndexError, ValueError)):
        gr.group_sum(tensors[0], gr.Groups.from_offsets(put([0, 2, 7])))


def test_a_replay_still_checks_the_labels_and_the_saved_tensors(torch, put, replay):
    x, labels = put([1.0, 2.0]).requires_grad_(), put([0, 1])
    for _ in range(ROUNDS):
        gr.group_sum(x, labels, 2)
        gr.norm(x * 1).backward()
    with pytest.raises(IndexError):
        gr.group_sum(x, labels + 1, 2)
    norm = gr.norm(changed := x * 1)
    changed += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        norm.backward()


def test_a_checkpoint_may_derive_a_call_and_replay_its_recomputation(torch, put, replay):
    from torch.utils.checkpoint import checkpoint

    def loss(x):
        return gr.logsumexp(gr.map(np.multiply, x, gr.std(x * x, 0)))

    x = put(calls.X).requires_grad_()
    found = [torch.autograd.grad(checkpoint(loss, x, use_reentrant=False), x) for _ in range(3)]
    assert all(torch.equal(own, *torch.autograd.grad(loss(x), x)) for (own,) in found)


def test_no_tape_holds_a_tensor(torch, put, replay, passes):
    def count_tensors():
        gc.collect()
        return sum(issubclass(type(held), torch.Tensor) for held in gc.get_objects())

    before = count_tensors()
    for name, _ in itertools.product(CALLS, range(2)):
        held, tensors = calls.constants(put), [put(a).requires_grad_() for a in (calls.X, calls.W)]
        passes(lambda x, w, name=name, held=held: CALLS[name](x, w, held), tensors)
    last = weakref.ref(tensors[0])
    del held, tensors
    assert count_tensors() <= before
    assert last() is None


def test_work_that_reads_data_or_another_tensor_is_never_replayed(torch, replay):
    outside = torch.zeros(())
    works = [lambda x: x + x.item(), lambda x: x + outside, lambda x: torch.stack([x, x]).sum()]
    for (key, work), turn in itertools.product(enumerate(works), range(ROUNDS)):
        x, outside = torch.tensor(float(turn)), torch.tensor(float(turn))
        assert replay.replayed(key, [x], lambda f, x: [f(x)], work, x)[0] == 2 * turn


def test_threads_share_a_bounded_number_of_tapes(torch, put, replay, monkeypatch):
    monkeypatch.setattr(replay, "_MOST_TAPES", 12)

    def train(seed):
        for step in range(150):
            x = put(np.arange(2.0 + step // 10) + seed).requires_grad_()
            assert torch.equal(torch.autograd.grad(gr.vecdot(x, x), x)[0], 2 * x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(train, range(4)))
    assert len(replay._tapes) < 12 + 4


@pytest.mark.hardware
@pytest.mark.parametrize("earlier_calls", range(ROUNDS))
@pytest.mark.parametrize("function", [gr.sum, gr.std, gr.max, gr.logsumexp])
def test_a_capture_may_derive_record_or_replay(torch, replay, function, earlier_calls):
    def gradient_of(x):
        return torch.autograd.grad(gr.sum(function(x, 1)), x)[0]

    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    first, second = torch.from_numpy(np.random.default_rng(5).normal(size=(2, 9, 40))).cuda()
    expected = gradient_of(second.clone().requires_grad_()).cpu().numpy()
    replay._tapes.clear()
    for _ in range(earlier_calls):
        gradient_of(first.clone().requires_grad_())
    x = first.clone().requires_grad_()
    torch.cuda.synchronize()
    with torch.cuda.graph(graph, stream=stream):
        gradient = gradient_of(x)
    x.detach().copy_(second)
    graph.replay()
    assert_same_bits(gradient.cpu().numpy(), expected)
    assert_same_bits(gradient_of(second.clone().requires_grad_()).cpu().numpy(), expected)


def test_vjp_of_constants_does_not_cost_a_later_call_its_second_derivative(torch, put, replay):
    def function(x):
        return sum(gr.mean_var(x))

    for _ in range(ROUNDS):
        torch.func.vjp(function, put([1.0, 3.0]))[1](put(1.0))
    x = put([1.0, 3.0]).requires_grad_()
    (plain,) = torch.autograd.grad(function(x), x, create_graph=True)
    (wrapped,) = torch.func.vjp(function, x)[1](put(1.0))
    for gradient in (plain, wrapped):
        assert torch.autograd.grad(gradient[0] + x[0], x)[0].tolist() == [1.5, -0.5]


@pytest.mark.parametrize("is_in_mode", [False, True])
def test_inference_does_not_cost_a_later_call_its_gradient(torch, put, replay, is_in_mode):
    """There a reshaped tensor records no gradients, although the tensor itself does."""
    x = put(np.ones((2, 2))).requires_grad_()
    with torch.inference_mode():
        frozen = x.clone().requires_grad_()
    for _ in range(ROUNDS):
        with torch.inference_mode(is_in_mode), torch.enable_grad():
            gr.cumsum(x.T if is_in_mode else frozen)
    (gradient,) = torch.autograd.grad(gr.cumsum(x).sum() + x.sum(), x)
    assert gradient.tolist() == [[5, 4], [3, 2]]


@pytest.mark.parametrize("name", [name for name in CALLS if name != "a long formula"])
def test_the_function_of_vjp_serves_after_its_transform_has_ended(torch, put, replay, passes, name):
    def function(x, w):
        return tuple(parts(CALLS[name](x, w, held)))

    held, tensors = calls.constants(put), [put(a).requires_grad_() for a in (calls.X, calls.W)]
    expected = passes(function, tensors)[-2:]
    for _ in range(ROUNDS):
        results, pull_back = torch.func.vjp(function, put(calls.X), put(calls.W))
        found = pull_back(tuple(torch.cos(own + 1) for own in results))
        for ours, derived in zip(found, expected, strict=True):
            derived = torch.zeros_like(ours) if derived is None else derived
            assert_same_bits(ours.cpu().numpy(), derived.cpu().numpy())


def test_the_function_of_vjp_serves_after_two_transforms_have_ended(torch, put, replay):
    def outer(x):
        result, pull_back = torch.func.vjp(lambda own: gr.vecdot(own, own), x)
        kept.append(pull_back)
        return result

    kept = []
    torch.func.grad(outer)(put([1.0, 3.0]))
    assert kept[0](put(1.0))[0].tolist() == [2, 6]


@pytest.mark.parametrize("compiles_autograd", [False, True])
def test_a_compiled_step_may_call_backward(torch, put, replay, compiles_autograd):
    def step(x):
        gr.sum(gr.map(np.square, x)).backward()

    torch.compiler.reset()
    with torch._dynamo.config.patch(compiled_autograd=compiles_autograd):
        compiled = torch.compile(step, backend="eager")
        for turn in range(ROUNDS):
            compiled(x := put([turn, 4.0]).requires_grad_())
            assert x.grad.tolist() == [2 * turn, 8]


@pytest.mark.parametrize("function", [gr.sum, gr.var, gr.logsumexp])
def test_a_trace_before_dispatch_sees_the_backward_pass(torch, replay, function):
    from torch.fx.experimental.proxy_tensor import make_fx

    def gradient_of(x):
        return torch.autograd.grad(function(x), x)[0]

    first, second = (torch.tensor(own, requires_grad=True) for own in ([1.0, 4, 2], [7.0, 3, 9]))
    for _ in range(ROUNDS):
        graph = make_fx(gradient_of, pre_dispatch=True)(first)
        assert_same_bits(graph(second).detach().numpy(), gradient_of(second).numpy())
