"""`use_exact_sums` comes and goes cleanly, and suits all of PyTorch."""

import doctest
import threading

import pytest

from places import run_python
from switches import DEVICES, LOST_ONE, calls_of, switch

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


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
