"""`use_exact_sums` gives the oracle's bits."""

import itertools

import ml_dtypes
import numpy as np
import pytest

import bank
import oracle
import oracle_groups
import oracle_lines
from oracle import assert_same_bits
from places import run_python
from switches import DEVICES, LOST_ONE, switch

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
