"""`use_exact_sums` gives the oracle's bits, comes and goes cleanly, and suits all of PyTorch."""

import doctest
import itertools
import threading

import ml_dtypes
import numpy as np
import pytest

import bank
import oracle
import oracle_groups
import oracle_lines
from oracle import assert_same_bits
from places import run_python
from switches import DEVICES, calls_of, switch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
HARD = pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (bank.cancelling, np.dtype(np.float32)),
        (bank.ties, np.dtype(np.float32)),
        (bank.cancelling, np.dtype(np.float64)),
        (bank.ties, np.dtype(np.float16)),
        (bank.any_exponent, np.dtype(ml_dtypes.bfloat16)),
    ],
    ids=lambda given: getattr(given, "__name__", None) or given.name,
)
LOST_ONE = [1e8, 1, -1e8]  # float32 loses the 1 if it adds in this order


@pytest.fixture
def on(torch):
    """The switch is on, and must take every call on floats."""
    with switch() as state:
        yield state
    assert calls_of(state)[1] <= {"not real floats", "not a sum"}, state


@pytest.fixture
def put(torch, device):
    def put(array):
        array = np.array(array)
        if array.dtype == ml_dtypes.bfloat16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).to(device)
        return torch.from_numpy(array).to(device)

    return put


def host(tensor):
    import torch

    tensor = tensor.detach().cpu()
    if tensor.dtype is torch.bfloat16:
        return tensor.view(torch.int16).numpy().view(ml_dtypes.bfloat16)
    return tensor.numpy()


def gradient(function, x, seed):
    x = x.detach().requires_grad_()
    function(x).backward(seed)
    return host(x.grad)


def scattered(name, start, cells, terms, include_self=True):
    """What a scatter gives, where ``cells`` has the flat position in ``start`` of each term."""
    labels, terms = cells.ravel(), terms.ravel()
    is_hit = np.isin(np.arange(start.size), labels)
    if include_self:
        labels, terms = np.r_[np.arange(start.size), labels], np.concatenate([start.ravel(), terms])
    found = oracle_groups.grouped(name, terms, labels, start.size)
    return np.where(is_hit, found, start.ravel()).reshape(start.shape)


def numbered(array):
    return np.arange(array.size).reshape(array.shape)


@DEVICES
@HARD
def test_reductions_are_exact(torch, on, put, values, dtype):
    a = bank.make(values, (5, 48), dtype)
    x = put(a)
    for axis in (None, 0, 1):
        for name in ("sum", "nansum", "mean"):
            assert_same_bits(host(getattr(x, name)(axis)), oracle.of_one_array(name, a, axis), name)
        for name in ("var", "std"):
            spread = oracle.of_one_array(name, a, axis, ddof=1)
            assert_same_bits(host(getattr(x, name)(axis)), spread, name)
            both = tuple(map(host, getattr(torch, f"{name}_mean")(x, axis)))
            assert_same_bits(both, (spread, oracle.mean(a, axis)), name)
        assert_same_bits(host(x.norm(2, axis)), oracle.of_one_array("norm", a, axis))
        assert_same_bits(host(x.norm(1, axis)), oracle.total(abs(a), axis))
    assert_same_bits(host(x.sum(dtype=torch.float64)), oracle.total(a, None, np.float64))
    assert_same_bits(host(torch.sum(x, 1, out=x.new_empty(0))), oracle.total(a, 1))
    assert_same_bits(host(x[0] @ x[1]), oracle.dot(a[0], a[1]))
    assert_same_bits(host(x.cumsum(1)), oracle_lines.cumsum(a, 1))
    norms = torch.stack(torch._foreach_norm(list(x)))
    assert_same_bits(host(norms), oracle.of_one_array("norm", a, 1))


@DEVICES
@HARD
def test_the_norms_of_many_tensors(torch, on, put, values, dtype):
    """They take two launches on a GPU, and those that are not dense or of the first's type more."""
    arrays = [bank.make(values, (n,), dtype) for n in (70_001, 0, 1, 4096, *range(2, 140))]
    tensors = [put(array) for array in arrays]
    arrays += [arrays[0][1:], arrays[0][::2], arrays[3], arrays[3].astype(float), arrays[3][:1]]
    tensors += [tensors[0][1:], tensors[0][::2], tensors[3].view(64, 64).T, tensors[3].double()]
    tensors.append(tensors[3][0])
    for found, array in zip(torch._foreach_norm(tensors), arrays, strict=True):
        assert_same_bits(host(found), oracle.of_one_array("norm", array, None))
    wide = torch._foreach_norm(tensors[2:9], 2, torch.float64)
    for found, array in zip(wide, arrays[2:9], strict=True):
        assert_same_bits(host(found), oracle.of_one_array("norm", array.astype(float), None))
    special = [put(np.array([1, x, 2], dtype)) for x in (-np.inf, np.nan, 2)]
    found = host(torch.stack(torch._foreach_norm(special)))
    assert_same_bits(found, np.array([np.inf, np.nan, 3], dtype))


@DEVICES
def test_a_large_norm_of_order_1_is_exact(torch, on, device):
    x = torch.full((2**23 + 2,), -1.0, device=device)
    x[0] = 2.0**24 + 2
    assert x.norm(1) == np.float32(2**24 + 2 + 2**23 + 1)


@pytest.fixture(params=["all cells", "in batches", "only those with terms"])
def each_way(request, monkeypatch, torch):
    from gpureduce._integrations.torch.switch import cells

    if request.param == "in batches":
        monkeypatch.setattr(cells, "_CELLS_OF_BATCH", 25)
    elif request.param != "all cells":
        monkeypatch.setattr(cells, "_LARGE_TARGET", {"cpu": 0, "cuda": 0})
        monkeypatch.setattr(cells, "_CELLS_PER_LABEL", 0)


@DEVICES
@HARD
def test_scatters_are_exact(torch, on, put, each_way, values, dtype):
    start, terms = bank.make(values, (3, 6, 2), dtype), bank.make(values, (3, 20, 2), dtype)
    start[start == 0] = 1  # the sign of a zero that gets nothing is left open
    rng, x, source = np.random.default_rng(0), put(start), put(terms)
    # An index may repeat itself along any of the other axes.
    for shape in itertools.product((1, 3), (20,), (1, 2)):
        index = rng.integers(0, 5, shape)
        cells = np.take_along_axis(numbered(start), np.broadcast_to(index, terms.shape), 1)
        expanded = put(index).expand(terms.shape)
        sums = scattered("sum", start, cells, terms)
        assert_same_bits(host(x.scatter_add(1, expanded, source)), sums)
        for name, include_self in itertools.product(("sum", "mean"), (True, False)):
            found = x.scatter_reduce(1, expanded, source, name, include_self=include_self)
            assert_same_bits(host(found), scattered(name, start, cells, terms, include_self))
        assert_same_bits(host(x.put(put(cells - start.size), source, True)), sums)
        indices = tuple(map(put, np.unravel_index(cells, start.shape)))
        assert_same_bits(host(x.index_put(indices, source, True)), sums)
    index = rng.integers(0, 5, 20)
    cells = numbered(start)[:, index]
    sums = scattered("sum", start, cells, terms)
    assert_same_bits(host(x.index_add(1, put(index), source)), sums)
    assert_same_bits(host(x.index_add(1, put(index).int(), -source, alpha=-1)), sums)
    found = x.index_reduce(1, put(index), source, "mean")
    assert_same_bits(host(found), scattered("mean", start, cells, terms))


@DEVICES
@pytest.mark.parametrize("each_way", ["in batches"], indirect=True)
def test_max_pooling_and_padding_have_the_gradients_of_pytorch(torch, device, each_way):
    """Small integers add up exactly in any order."""
    from gpureduce.torch import use_exact_sums

    pad = torch.nn.functional.pad
    x = torch.rand(5, 1, 4, 9, 8, device=device, requires_grad=True)
    for y in [
        torch.nn.functional.adaptive_max_pool2d(x[:, :, 0, :3, :4], (2, 3)),
        pad(x, (2, 1, 0, 3, 1, 0), "reflect"),
        pad(x, (2, -1, 3, 3, 0, 2), "replicate"),
    ]:
        seed = torch.randint_like(y, 100)
        (expected,) = torch.autograd.grad(y, x, seed, retain_graph=True)
        with use_exact_sums():
            assert torch.equal(torch.autograd.grad(y, x, seed)[0], expected)


@DEVICES
def test_a_few_terms_leave_a_large_target_as_it_was(torch, on, device):
    """The cells with terms are written back by a maximum, which must keep NaN and -inf."""
    x = torch.full((2**23 + 1,), -3.0, device=device)
    terms = torch.tensor([*LOST_ONE, torch.nan, 1, -torch.inf], device=device)
    x.index_add_(0, torch.tensor([7, 7, 7, 8, 8, 9], device=device), terms)
    assert_same_bits(host(x[6:11].nan_to_num(5)), np.float32([-3, -2, 5, np.finfo("f").min, -3]))
    assert torch.count_nonzero(x != -3) == 3


@DEVICES
@HARD
def test_the_gradients_of_picks_are_exact(torch, on, put, values, dtype):
    table, rng = np.zeros((4, 3, 5), dtype), np.random.default_rng(0)
    i, j, mask = rng.integers(-4, 4, (6, 1)), rng.integers(0, 3, 7), rng.random((4, 3)) < 0.5
    i, j, mask = put(i), put(j), put(mask)
    rows, functional = i.flatten() % 4, torch.nn.functional
    picks = [
        lambda x: x[i],
        lambda x: x[i, j],
        lambda x: x[i, :, j],
        lambda x: x[:, j, i],
        lambda x: x[mask],
        lambda x: x[mask, j[0]],
        lambda x: x.index_select(1, j),
        lambda x: x.gather(1, j.view(1, 7, 1).expand(3, 7, 4)),
        lambda x: x.take(i * j),
        lambda x: functional.embedding(i % 4, x.flatten(1)),
        lambda x: functional.embedding_bag(rows[:, None], x.flatten(1), mode="sum"),
        lambda x: functional.embedding_bag(rows.view(3, 2), x.flatten(1) * 1, mode="max"),
    ]
    for number, pick in enumerate(picks):
        numbers = put(numbered(table).astype(dtype))
        cells = host(pick(numbers)).astype(int)
        seed = bank.make(values, cells.shape, dtype)
        expected = scattered("sum", table, cells, seed)
        assert_same_bits(gradient(pick, numbers, put(seed)), expected, number)


@DEVICES
@HARD
def test_resampling_along_one_axis_is_exact(torch, on, put, values, dtype):
    """The forward pass of a unit matrix gives the weights."""
    functional = torch.nn.functional
    grid = put(np.stack([np.arange(-10, 10) / 8, np.zeros(20)], -1).astype(dtype))[None, None]
    forwards = [
        lambda x: functional.interpolate(x, (1, 29), mode="nearest"),
        lambda x: functional.interpolate(x, (1, 64), mode="nearest-exact"),
        lambda x: functional.interpolate(x, (1, 32), mode="bilinear"),
        lambda x: functional.interpolate(x, (1, 16), mode="bicubic"),
        lambda x: functional.pad(x, (2, 3, 0, 0), "reflect"),
        lambda x: functional.pad(x, (7, 5, 0, 0), "reflect"),
        lambda x: functional.pad(x, (9, 4, 0, 0), "replicate"),
        lambda x: functional.pad(x, (9, -2, 0, 0), "replicate"),
        lambda x: functional.adaptive_avg_pool2d(x, (1, 29)),
    ]
    if dtype.itemsize > 2:
        forwards += [
            lambda x: functional.avg_pool3d(x[None], (1, 1, 4), 1, (0, 0, 2))[0],
            lambda x: functional.grid_sample(x, grid, padding_mode="border", align_corners=False),
        ]
    unit = put(np.eye(8, dtype=dtype)).view(1, 8, 1, 8)
    for number, forward in enumerate(forwards):
        weights = host(forward(unit if dtype.itemsize > 2 else unit.float()))[0, :, 0]
        seed = bank.make(values, (1, 8, 1, weights.shape[1]), dtype)
        expected = oracle.dot(seed[..., None, :], weights, dtype=dtype)
        assert_same_bits(gradient(forward, unit, put(seed)), expected, number)


@DEVICES
@pytest.mark.parametrize("mode", ["nearest", "nearest-exact", "bilinear", "bicubic"])
def test_interpolation_has_the_transpose_of_its_forward_pass(torch, on, device, mode):
    """This holds for odd factors too, where PyTorch's own two passes can disagree."""
    unit = torch.eye(7 * 11, dtype=torch.float64, device=device).view(-1, 1, 7, 11)
    choices = [{}] if "near" in mode else [{}, {"align_corners": True}, {"antialias": True}]
    for factors, options in itertools.product([(0.15, 1.7), (3.3, 0.4), (1, 0.62)], choices):

        def forward(x, factors=factors, options=options):
            return torch.nn.functional.interpolate(x, None, factors, mode, **options)

        matrix = forward(unit)
        seed = torch.randn_like(matrix[:1])
        expected = host(matrix.flatten(1) @ seed.flatten())
        found = gradient(forward, unit[:1], seed).ravel()
        np.testing.assert_allclose(found, expected, atol=1e-13, err_msg=f"{factors} {options}")


@DEVICES
@pytest.mark.parametrize("dtype", [np.dtype(np.float32), np.dtype(np.float64)], ids=str)
def test_the_other_sums_are_exact(torch, on, put, dtype):
    a, rng = bank.make(bank.cancelling, (48,), dtype), np.random.default_rng(0)
    x, labels, functional = put(a), np.sort(rng.integers(0, 3, 48)), torch.nn.functional
    sums, lengths = oracle_groups.grouped("sum", a, labels, 3), put(np.bincount(labels))
    assert_same_bits(host(torch.bincount(put(labels), x)), sums)
    assert_same_bits(host(torch.segment_reduce(x, "sum", lengths=lengths)), sums)
    means = torch.segment_reduce(x, "mean", lengths=lengths)
    assert_same_bits(host(means), oracle_groups.grouped("mean", a, labels, 3))

    matrix = rng.choice([0, 1, 1, 3.3], (5, 48)).astype(dtype)
    dense, seed = a[:, None] * np.ones(2, dtype), bank.make(bank.ties, (5, 2), dtype)
    for layout in (torch.sparse_csr, torch.sparse_csc, torch.sparse_coo):
        sparse = put(matrix).to_sparse(layout=layout)
        assert_same_bits(host(sparse @ put(dense)), oracle.dot(matrix[:, None], dense.T))
        assert_same_bits(host(sparse @ x), oracle.dot(matrix, a))
        assert_same_bits(host(put(dense.T) @ sparse.t()), oracle.dot(dense.T[:, None], matrix))
        found = gradient(lambda y, sparse=sparse: torch.sparse.mm(sparse, y), put(dense), put(seed))
        assert_same_bits(found, oracle.dot(matrix.T[:, None], seed.T))

    scores, target, weight = (
        a.reshape(2, 2, 3, 4),
        rng.integers(-1, 2, (2, 3, 4)),
        dtype.type([3, 0.1]),
    )
    losses, kept = -np.take_along_axis(scores, target[:, None], 1)[:, 0], target >= 0
    found = functional.nll_loss(put(scores), put(target), ignore_index=-1)
    assert_same_bits(host(found), oracle.mean(losses, where=kept))
    found = functional.nll_loss(put(scores), put(target), put(weight), ignore_index=-1)
    assert_same_bits(host(found), oracle.average(losses, weight[target], where=kept))

    peak = put(dtype.type([[[[0, 0, 1, 0, 0]]]]))
    seed = put(dtype.type([[[[1e30, 1, -1e30]]]]))
    found = gradient(lambda y: functional.max_pool3d(y, (1, 1, 3), 1), peak, seed)
    assert found.ravel().tolist() == [0, 0, 1, 0, 0]


@DEVICES
def test_histc_keeps_the_bins_of_pytorch_and_counts_past_2_to_the_24(torch, device):
    edges = torch.linspace(-1.3, 2.9, 38, device=device)
    x = torch.cat([edges, edges.nextafter(edges + 1), edges.nextafter(edges - 1), edges / 0])
    expected = x.histc(37, -1.3, 2.9)
    with switch():
        assert torch.equal(x.histc(37, -1.3, 2.9), expected)
        assert torch.ones(1, device=device).expand(2**24 + 2).histc(1, 0, 2) == 2**24 + 2


@DEVICES
def test_a_one_is_not_lost(torch, on, device):
    terms, zeros = torch.tensor(LOST_ONE, device=device), torch.zeros(3, device=device)
    assert zeros[:1].index_add(0, zeros.long(), terms) == 1
    assert gradient(lambda x: x[[0, 0, 0]], zeros[:1], terms) == 1
    pixel, grid = zeros[:1].view(1, 1, 1, 1), zeros.new_zeros(1, 1, 3, 2)
    for mode, corners in itertools.product(["bilinear", "nearest"], [True, False]):

        def sample(x, mode=mode, corners=corners):
            return torch.nn.functional.grid_sample(x, grid, mode, align_corners=corners)

        assert gradient(sample, pixel, terms.view(1, 1, 1, 3)) == 1


@DEVICES
def test_an_empty_batch_is_not_refused(torch, on, device):
    functional, x = torch.nn.functional, torch.zeros(0, 2, 4, 4, device=device)
    for forward in (
        lambda y: functional.interpolate(y, 7, mode="bilinear"),
        lambda y: functional.interpolate(y, 8),
        lambda y: functional.pad(y, (1, 1, 1, 1), "reflect"),
        lambda y: functional.adaptive_avg_pool2d(y, 3),
        lambda y: functional.adaptive_max_pool2d(y, 3),
        lambda y: functional.grid_sample(y, x.movedim(1, -1)),
    ):
        assert gradient(forward, x, forward(x)).shape == x.shape
    ones, nothing = torch.ones(3, device=device), x.flatten()
    assert torch.equal(ones.index_reduce(0, nothing.long(), nothing, "mean"), ones)
    assert gradient(lambda y: y.take(nothing.long()), nothing, nothing).size == 0
    assert torch.equal(ones.put(nothing.long(), nothing, True), ones)


BAD_INDICES = [
    "x.index_add_(0, index, terms)",
    "x.index_add_(0, index * 0 - 1, terms)",
    "x.scatter_add_(0, index.view(2, 1).expand(2, 2), terms)",
    "x.t().scatter_add_(1, index.view(2, 1).repeat(1, 2), terms)",
    "x.index_put_((index * 0, index), terms[0], accumulate=True)",
    "x.index_put_((-1 - index,), terms, accumulate=True)",
    "x.put_(index * 2, terms[0], accumulate=True)",
    "torch.nn.functional.nll_loss(x.view(1, 3, 1, 2), index.view(1, 1, 2))",
]
OPERANDS = "x, terms, index = torch.zeros(3, 2), torch.ones(2, 2), torch.tensor([3, 0])"


@pytest.mark.parametrize("call", BAD_INDICES)
def test_a_bad_index_raises_the_error_of_pytorch(torch, call):
    errors = []
    for mode in (False, True):
        with switch(mode, deterministic=False), pytest.raises((IndexError, RuntimeError)) as error:
            exec(f"{OPERANDS}; {call}", {"torch": torch})
        errors.append((error.type, str(error.value)))
    assert errors[0] == errors[1]


@pytest.mark.hardware
@pytest.mark.parametrize("call", BAD_INDICES)
def test_a_bad_index_fails_an_assertion_on_the_gpu(torch, call):
    printed = run_python(f"""if True:
        import torch, gpureduce.torch
        torch.set_default_device("cuda")
        gpureduce.torch.use_exact_sums(deterministic=False)
        {OPERANDS}
        try:
            {call}
            torch.cuda.synchronize()
        except RuntimeError as error:
            print(error)
    """)
    assert "device-side assert" in printed.replace("_", "-").lower() or "ERROR_ASSERT" in printed


def settings(torch):
    return (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.utils.deterministic.fill_uninitialized_memory,
        torch.backends.cudnn.benchmark,
    )


def is_on(torch):
    return bool(torch.zeros(1).index_add(0, torch.zeros(3).long(), torch.tensor(LOST_ONE)) == 1)


def test_importing_changes_nothing_and_off_restores_every_kernel(torch):
    run_python("""if True:
        import re, warnings, torch
        def state():
            names = filter(re.compile("aten::.*(sum|add|pad)").match, all_names)
            return list(map(torch._C._dispatch_dump, names)), dict(vars(torch.nn.functional))
        all_names = torch._C._dispatch_get_all_op_names()
        before = state()
        import gpureduce.torch
        assert state() == before and not torch.are_deterministic_algorithms_enabled()
        warnings.simplefilter("error")
        for _ in range(3):
            gpureduce.torch.use_exact_sums()
            assert state() != before
            gpureduce.torch.use_exact_sums(False)
            assert state() == before
        gpureduce.torch.use_exact_sums()  # and the process ends cleanly with it on
    """)


def test_it_nests_and_gives_the_settings_back(torch):
    with switch(False), torch.backends.cudnn.flags(enabled=True, benchmark=True):
        torch.use_deterministic_algorithms(True, warn_only=True)
        users, ours = settings(torch), (True, False, False, False)
        assert users == (True, True, True, True)
        with switch():
            assert (is_on(torch), settings(torch)) == (True, ours)
            with switch(False):
                assert (is_on(torch), settings(torch)) == (False, users)
                with pytest.raises(KeyError), switch():
                    raise KeyError
                assert (is_on(torch), settings(torch)) == (False, users)
            with switch(deterministic=False):
                assert (is_on(torch), settings(torch)) == (True, users)
            assert (is_on(torch), settings(torch)) == (True, ours)
        assert (is_on(torch), settings(torch)) == (False, users)
        switch(), switch(), switch(False)
        assert (is_on(torch), settings(torch)) == (False, users)
    assert not torch.are_deterministic_algorithms_enabled()


def test_its_repr_says_what_ran_where(torch):
    x = torch.ones(3)
    with switch() as on:
        x.sum(), x.sum(), x.long().sum(), x.norm(3)
    with switch():
        x.mean()
    assert repr(on).splitlines() == [
        "Operator                Calls  Ran on",
        "sum                         2  gpureduce",
        "linalg_vector_norm          1  PyTorch: an order other than 1 or 2",
        "sum                         1  PyTorch: not real floats",
    ]


def test_the_example_of_its_docstring(torch):
    import gpureduce.torch

    names = {"torch": torch, "gpureduce": gpureduce}
    (example,) = doctest.DocTestFinder().find(gpureduce.torch.use_exact_sums, globs=names)
    assert doctest.DocTestRunner().run(example) == (0, 1)


def test_refusals_change_nothing(torch, monkeypatch):
    with pytest.raises(TypeError, match="must be bools"):
        switch("off")
    monkeypatch.setattr(torch, "__version__", "2.8.0")
    with pytest.raises(RuntimeError, match=r"use_exact_sums needs PyTorch 2\.9 or later"):
        switch()
    assert not is_on(torch)


@DEVICES
def test_what_cannot_be_reproduced_raises(torch, on, device):
    x = torch.ones(1, 1, 2, 2, device=device)
    with pytest.raises(RuntimeError, match=r"max_unpool.* does not have a deterministic"):
        torch.nn.functional.max_unpool2d(x, x.long(), 2)


@DEVICES
def test_in_place_forms_keep_the_rules_of_autograd(torch, on, device):
    x = torch.ones(3, device=device, requires_grad=True)
    y = x.exp()
    version = y._version
    assert y.index_add_(0, torch.arange(3, device=device), x) is y
    assert y._version == version + 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


@DEVICES
def test_transforms_modes_and_lazy_tensors(torch, on, device):
    from torch.utils.flop_counter import FlopCounterMode

    class Marked(torch.Tensor):
        pass

    x = torch.tensor(LOST_ONE, device=device)
    assert torch.vmap(torch.sum)(torch.stack([x, x])).tolist() == [1, 1]
    assert torch.func.grad(lambda bias: (bias + x * 0) @ x)(x[0]) == 1
    assert torch.func.jvp(torch.sum, (x * 0,), (x,))[1] == 1
    assert torch.nn.Parameter(x).sum() == 1
    assert type(x.as_subclass(Marked).sum()) is Marked
    assert torch._neg_view(x).sum() == -1
    assert x @ torch._efficientzerotensor(3, device=device) == 0
    for mode in (torch.inference_mode(), torch.device("meta"), FlopCounterMode(display=False)):
        with mode:
            found = x.sum(), x[1:2].clone().index_add_(0, (x * 0).long(), x)
        assert found == (1, 2)
    assert torch.autograd.gradgradcheck(
        lambda y: torch.nn.functional.interpolate(y[:, [0, 0]], 5, mode="linear").cumsum(2).std(),
        torch.randn(1, 2, 3, dtype=torch.float64, device=device, requires_grad=True),
    )


def test_threads_share_the_switch(torch, on):
    found = []
    threads = [
        threading.Thread(target=lambda: found.extend(is_on(torch) for _ in range(200)))
        for _ in range(4)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [True] * 800


def network(torch, device):
    """Return a function that reaches every family of rows, and its input."""
    torch.manual_seed(0)
    functional = torch.nn.functional
    x, weight = torch.randn(2, 4, 9, 7, device=device), torch.randn(4, 4, device=device)
    grid = torch.rand(2, 6, 6, 2, device=device) * 2 - 1
    ends, target = (
        torch.randint(72, (2, 900), device=device),
        torch.randint(4, (2, 6, 6), device=device),
    )

    def loss(x):
        y = functional.interpolate(
            functional.pad(x, (1, 2, 1, 0), "replicate"), 20, mode="bilinear"
        )
        y = functional.grid_sample(functional.adaptive_avg_pool2d(y, 7), grid, align_corners=False)
        nodes = y.movedim(1, -1).reshape(72, 4) @ weight
        nodes = nodes.index_add(0, ends[1], nodes[ends[0]] + functional.embedding(ends[1], nodes))
        scores = nodes.view(2, 6, 6, 4).movedim(-1, 1) / nodes.std()
        return functional.cross_entropy(scores, target) + nodes.cumsum(0).mean() / 100

    return loss, x


def step(loss, x):
    x = x.detach().requires_grad_()
    found = loss(x)
    found.backward()
    return found.detach(), x.grad


@DEVICES
def test_autocast_keeps_its_types(torch, device):
    loss, x = network(torch, device)
    found = []
    for mode in (False, True):
        with switch(mode), torch.autocast(device, torch.bfloat16):
            half = x.bfloat16()
            found.append([*step(loss, x), half.sum(), half.mean(), half.cumsum(0), half.norm()])
    for theirs, ours in zip(*found, strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0.1 * float(theirs.abs().max()))


@DEVICES
@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_keeps_the_bits(torch, on, device, use_reentrant):
    from torch.utils.checkpoint import checkpoint

    loss, x = network(torch, device)
    found = step(lambda y: checkpoint(loss, y, use_reentrant=use_reentrant), x)
    assert all(map(torch.equal, found, step(loss, x)))


@DEVICES
def test_distributed_data_parallel(torch, on, device, tmp_path):
    backend = "nccl" if device == "cuda" else "gloo"
    store = torch.distributed.FileStore(str(tmp_path / "store"), 1)
    torch.distributed.init_process_group(backend, store=store, rank=0, world_size=1)
    try:
        table = torch.nn.Embedding(1, 1, device=device)
        model = torch.nn.parallel.DistributedDataParallel(table, gradient_as_bucket_view=True)
        for steps in (1, 2):
            rows = model(torch.zeros(3, dtype=torch.long, device=device))
            rows.backward(torch.tensor(LOST_ONE, device=device)[:, None])
            assert table.weight.grad == steps
    finally:
        torch.distributed.destroy_process_group()


@pytest.mark.parametrize(
    ("device", "options"),
    [
        ("cpu", {"backend": "aot_eager"}),
        pytest.param("cuda", {}, marks=pytest.mark.hardware),
        pytest.param("cuda", {"mode": "reduce-overhead"}, marks=pytest.mark.hardware),
    ],
    ids=str,
)
def test_a_compiled_network_is_reproducible(torch, on, device, options):
    loss, x = network(torch, device)
    torch.compiler.reset()
    compiled = torch.compile(loss, fullgraph=True, **options)
    runs = [[y.clone() for y in step(compiled, x)] for _ in range(5)]
    assert all(all(map(torch.equal, run, runs[0])) for run in runs)
    assert "_index_put_impl_" in calls_of(on)[0]
    torch.testing.assert_close(runs[0], list(step(loss, x)), rtol=1e-3, atol=1e-5)


def test_dynamo_does_not_compile_the_kernels(torch, on):
    graphs = []

    def backend(graph, _inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=backend)
    def weigh(labels, weights):
        return torch.bincount(labels, weights).tolist()  # which runs between graphs

    assert weigh(torch.zeros(3, dtype=torch.long), torch.tensor(LOST_ONE)) == [1]
    assert not graphs


@pytest.mark.hardware
def test_side_streams_and_graphs_keep_the_bits_and_the_host_never_waits(torch, on):
    loss, x = network(torch, "cuda")
    other = torch.randn_like(x)
    torch.cuda.set_sync_debug_mode("error")
    try:
        expected, stream = step(loss, other), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            torch.cuda._sleep(10**8)  # work on another stream would find x as it was
            on_stream = step(loss, x.copy_(other))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    stream.synchronize()
    assert all(map(torch.equal, on_stream, expected))
    graph = torch.cuda.CUDAGraph()
    x.zero_()
    with torch.cuda.graph(graph):
        replayed = step(loss, x)
    x.copy_(other)
    for _ in range(3):
        graph.replay()
        assert all(map(torch.equal, replayed, expected))


@pytest.mark.hardware
def test_deterministic_mode_takes_no_detour(torch, on):
    functional, x = torch.nn.functional, torch.randn(1, 2, 4, 4, 4, device="cuda").requires_grad_()
    results = {
        "UpsampleBilinear2D": functional.interpolate(x[0], 7, mode="bilinear"),
        "UpsampleBicubic2D": functional.interpolate(x[0], 7, mode="bicubic"),
        "UpsampleTrilinear3D": functional.interpolate(x, 7, mode="trilinear"),
        "ReplicationPad2D": functional.pad(x[0], (1, 1, 1, 1), "replicate"),
        "MaxPool3DWithIndices": functional.max_pool3d(x, 2, return_indices=True)[0],
    }
    for name, result in results.items():
        assert result.grad_fn.name() == f"{name}Backward0"
    # Our kernels take no complex numbers, so those still need the detour.
    padded = functional.pad(x[0] * 1j, (1, 1, 1, 1), "replicate")
    assert torch.autograd.grad(padded.imag.sum(), x)[0].sum() == padded.numel()
