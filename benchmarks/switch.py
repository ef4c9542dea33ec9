"""Times unmodified PyTorch code as it is, in its deterministic mode, and with `use_exact_sums`.

    python -m benchmarks.switch [models] [operators] [calls] [--only PATTERN]

A model's time is that of a whole training step. Each model is also trained five times from one
seed, and the hashes of its final weights are compared. Graph networks need PyG, and the ResNet
needs torchvision.
"""

import argparse
import copy
import hashlib
import re
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from gpureduce.torch import use_exact_sums

Job: TypeAlias = Callable[[], object]
Training: TypeAlias = tuple[nn.Module, Callable[[Any], Tensor]]  # a model, and its loss

RUNS, STEPS = 5, 2
ROUNDS, SECONDS_A_ROUND = 3, 0.03
NODES, EDGES = 170_000, 2_400_000


@contextmanager
def deterministic_mode() -> Iterator[None]:
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


MODES: list[Callable[[], AbstractContextManager[object]]] = [
    partial(use_exact_sums, False),
    deterministic_mode,
    use_exact_sums,
]


def random_edges(nodes: int, edges: int) -> Tensor:
    """As in real graphs, a few nodes have far more edges than the rest."""
    return torch.randperm(nodes)[(torch.rand(2, edges) ** 2 * nodes).long()]


def graph_network(kind: str, nodes: int, edges: int, is_sparse: bool = False) -> Training:
    from torch_geometric import nn as layers
    from torch_geometric import utils

    x, classes, graph = (
        torch.randn(nodes, 128),
        torch.randint(40, (nodes,)),
        random_edges(nodes, edges),
    )
    options = {"heads": 4} if kind == "GAT" else {}
    if is_sparse:
        graph, options = utils.to_torch_csr_tensor(graph, size=nodes), {"cached": True}
    model = getattr(layers, kind)(128, 256, 3, 40, **options)
    return model, lambda model: functional.cross_entropy(model(x, graph), classes)


def recommender() -> Training:
    batch, rows = 8192, 100_000
    bags = nn.ModuleList(nn.EmbeddingBag(rows, 64, mode="sum") for _ in range(8))
    top = nn.Sequential(
        nn.Linear(512, 1024), nn.ReLU(), nn.Linear(1024, 512), nn.ReLU(), nn.Linear(512, 1)
    )
    items, clicks = (torch.rand(8, batch, 20) ** 3 * rows).long(), torch.rand(batch, 1).round()

    def loss(model: Any) -> Tensor:
        features = torch.cat([bag(own) for bag, own in zip(model[0], items, strict=True)], 1)
        return functional.binary_cross_entropy_with_logits(model[1](features), clicks)

    return nn.ModuleList([bags, top]), loss


class ExpertBlock(nn.Module):  # type: ignore[misc]
    """Causal attention, and then two of eight experts for each token."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2))
        self.qkv, self.mix = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.router = nn.Linear(width, 8)
        self.experts = nn.ModuleList(
            nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width))
            for _ in range(8)
        )

    def forward(self, x: Tensor) -> Tensor:
        heads = self.qkv(self.norms[0](x)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.mix(attended.transpose(1, 2).flatten(2))
        tokens = self.norms[1](x).flatten(0, 1)
        shares, chosen = self.router(tokens).softmax(1).topk(2)
        mixed = torch.zeros_like(tokens)
        for number, expert in enumerate(self.experts):
            rows, ranks = torch.where(chosen == number)
            mixed.index_add_(0, rows, expert(tokens[rows]) * shares[rows, ranks, None])
        return x + mixed.view_as(x)


def transformer() -> Training:
    words, width = 16_000, 512
    blocks = [ExpertBlock(width) for _ in range(4)]
    model = nn.Sequential(nn.Embedding(words, width), *blocks, nn.Linear(width, words))
    text = (torch.rand(16, 513) ** 3 * words).long()
    given, wanted = text[:, :-1], text[:, 1:].flatten()
    return model, lambda model: functional.cross_entropy(model(given).flatten(0, 1), wanted)


def resnet() -> Training:
    from torchvision.models import resnet50

    images, classes = torch.randn(64, 3, 224, 224), torch.randint(1000, (64,))
    return resnet50(), lambda model: functional.cross_entropy(model(images), classes)


def segmenter() -> Training:
    """A pyramid of poolings over a small encoder, and a learnt flow that aligns its features."""

    def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, stride, 1)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())

    def resized(x: Tensor, side: int) -> Tensor:
        return functional.interpolate(x, side, mode="bilinear")

    encoder = nn.Sequential(block(3, 64, 2), block(64, 128, 2), block(128, 128))
    pyramid = nn.ModuleList(
        nn.Sequential(nn.AdaptiveAvgPool2d(side), nn.Conv2d(128, 32, 1)) for side in (1, 2, 3, 6)
    )
    parts = [encoder, pyramid, block(256, 128), nn.Conv2d(128, 2, 3, 1, 1), nn.Conv2d(128, 21, 1)]
    images, classes = torch.randn(16, 3, 256, 256), torch.randint(21, (16, 256, 256))
    identity = functional.affine_grid(torch.eye(2, 3).expand(16, 2, 3), [16, 1, 64, 64], False)

    def loss(model: Any) -> Tensor:
        encode, levels, fuse, flow, classify = model
        x = encode(images)
        x = fuse(torch.cat([x, *(resized(level(x), 64) for level in levels)], 1))
        x = functional.grid_sample(x, identity + flow(x).movedim(1, -1) / 8, align_corners=False)
        return functional.cross_entropy(resized(classify(x), 256), classes)

    return nn.ModuleList(parts), loss


def compiled_messages() -> Training:
    x, classes = torch.randn(NODES, 128), torch.randint(40, (NODES,))
    sources, targets = random_edges(NODES, EDGES)

    @torch.compile  # type: ignore[untyped-decorator]
    def loss(model: Any) -> Tensor:
        nodes = model[0](x).relu()
        nodes = torch.zeros_like(nodes).index_add(0, targets, nodes[sources])
        return functional.cross_entropy(model[1](nodes), classes)

    return nn.ModuleList([nn.Linear(128, 128), nn.Linear(128, 40)]), loss


MODELS: dict[str, Callable[[], Training]] = {
    "GCN": partial(graph_network, "GCN", NODES, EDGES),
    "GraphSAGE": partial(graph_network, "GraphSAGE", NODES, EDGES),
    "GAT": partial(graph_network, "GAT", NODES, EDGES),
    "GCN on a sparse matrix": partial(graph_network, "GCN", NODES, EDGES, is_sparse=True),
    "GCN on 2,700 nodes": partial(graph_network, "GCN", 2700, 10_500),
    "Eight embedding bags and an MLP": recommender,
    "Transformer with experts": transformer,
    "ResNet-50": resnet,
    "Segmentation network": segmenter,
    "Gather and scatter, compiled": compiled_messages,
}


def with_backward(function: Callable[[Tensor], Tensor], *shape: int) -> Job:
    x = torch.randn(shape, requires_grad=True)
    seed = torch.randn_like(function(x))
    return lambda: torch.autograd.grad(function(x), x, seed)


def operators() -> Iterator[tuple[str, Job]]:
    """Yield a job for each replaced operator, with its backward pass if it has one."""
    images, volumes, matrix = (32, 64, 128, 128), (8, 32, 48, 48, 48), (8192, 8192)
    rows, nodes = (2**21, 64), 2**17
    by_row, by_element = torch.randint(nodes, rows[:1]), torch.randint(8192, (4096, 4096))
    table, cells = torch.zeros(nodes, 64), torch.zeros(4096, 8192)
    expanded, lengths = by_row[:, None].expand(rows), torch.bincount(by_row)
    picks, few = torch.randint(100, (500_000,)), torch.randint(32_000, (8192, 1))
    grid, flow = torch.rand(32, 128, 128, 2) * 2 - 1, torch.rand(8, 48, 48, 48, 3) * 2 - 1
    classes, values = torch.randint(64, (32, 128, 128)), torch.randn(2**26)
    entries = torch.randint(nodes, (2, 2**21))
    sparse = torch.sparse_coo_tensor(entries, values[: 2**21], (nodes, nodes)).to_sparse_csr()
    resize, pad = functional.interpolate, functional.pad
    jobs: dict[str, tuple[Callable[[Tensor], Tensor], tuple[int, ...]]] = {
        "sum": (torch.sum, matrix),
        "sum of columns": (lambda x: x.sum(0), matrix),
        "nansum": (torch.nansum, matrix),
        "mean of rows": (lambda x: x.mean(1), matrix),
        "var": (lambda x: x.var((0, 2, 3)), images),
        "std of rows": (lambda x: x.std(1), matrix),
        "norm": (torch.norm, matrix),
        "norm of order 1": (lambda x: x.norm(1), matrix),
        "dot": (values.dot, values.shape),
        "cumsum": (lambda x: x.cumsum(0), values.shape),
        "cumsum of rows": (lambda x: x.cumsum(1), matrix),
        "index_add": (lambda x: table.index_add(0, by_row, x), rows),
        "scatter_add of rows": (lambda x: table.scatter_add(0, expanded, x), rows),
        "scatter_add of elements": (lambda x: cells.scatter_add(1, by_element, x), (4096, 4096)),
        "scatter_reduce by mean": (lambda x: table.scatter_reduce(0, expanded, x, "mean"), rows),
        "index_reduce by mean": (lambda x: table.index_reduce(0, by_row, x, "mean"), rows),
        "index_put": (lambda x: table.index_put((by_row,), x, True), rows),
        "put": (lambda x: table.put(by_row, x, True), rows[:1]),
        "segment_reduce": (lambda x: torch.segment_reduce(x, "sum", lengths=lengths), rows),
        "sparse matrix times dense": (partial(torch.sparse.mm, sparse), (nodes, 128)),
        "x[i]": (lambda x: x[by_row], table.shape),
        "x[i], 500,000 picks of 100 rows": (lambda x: x[picks], (100, 64)),
        "gather": (lambda x: x.gather(1, by_element), cells.shape),
        "gather, one of each row": (lambda x: x.gather(1, few), (8192, 32_000)),
        "index_select": (lambda x: x.index_select(0, by_row), table.shape),
        "embedding": (partial(functional.embedding, by_row), table.shape),
        "embedding_bag": (partial(functional.embedding_bag, by_row.view(-1, 32)), table.shape),
        "adaptive_avg_pool2d": (nn.AdaptiveAvgPool2d(7), images),
        "adaptive_avg_pool3d": (nn.AdaptiveAvgPool3d(7), volumes),
        "adaptive_max_pool2d": (nn.AdaptiveMaxPool2d(50), images),
        "fractional_max_pool2d": (nn.FractionalMaxPool2d(3, 80), images),
        "avg_pool3d": (nn.AvgPool3d(3, 2), volumes),
        "max_pool3d": (nn.MaxPool3d(3, 2), volumes),
        "grid_sample": (lambda x: functional.grid_sample(x, grid), images),
        "grid_sample of volumes": (lambda x: functional.grid_sample(x, flow), volumes),
        "nearest": (lambda x: resize(x, 128), (32, 64, 64, 64)),
        "linear": (lambda x: resize(x, 16_000, mode="linear"), (32, 64, 4000)),
        "bilinear": (lambda x: resize(x, 128, mode="bilinear"), (32, 64, 64, 64)),
        "bilinear, antialiased": (lambda x: resize(x, 50, mode="bilinear", antialias=True), images),
        "bicubic": (lambda x: resize(x, 128, mode="bicubic"), (32, 64, 64, 64)),
        "trilinear": (lambda x: resize(x, 48, mode="trilinear"), (8, 32, 24, 24, 24)),
        "reflection padding": (lambda x: pad(x, (3, 3, 3, 3), "reflect"), images),
        "replication padding": (lambda x: pad(x, (3, 3, 3, 3), "replicate"), images),
        "replication padding of volumes": (lambda x: pad(x, [1] * 6, "replicate"), volumes),
        "nll_loss of images": (lambda x: functional.nll_loss(x, classes), images),
    }
    for name, (function, shape) in jobs.items():
        yield name, with_backward(function, *shape)
    yield "_foreach_norm of 64 tensors", partial(torch._foreach_norm, values.chunk(64))
    yield "weighted bincount", partial(torch.bincount, by_row, values[: len(by_row)])
    yield "histc", partial(torch.histc, values, 100, -4, 4)


def small_calls() -> Iterator[tuple[str, Job]]:
    x, index = torch.randn(1000), torch.randint(1000, (1000,))
    y = x.clone()
    yield "sum", x.sum
    yield "mean", x.mean
    yield "var", x.var
    yield "norm", partial(torch.linalg.vector_norm, x)
    yield "dot", partial(x.dot, x)
    yield "cumsum", partial(x.cumsum, 0)
    yield "index_add_", partial(y.index_add_, 0, index, x)
    yield "scatter_add_", partial(y.scatter_add_, 0, index, x)
    yield "sum of integers, left to PyTorch", index.sum
    yield (
        "scatter_reduce_ by amax, left to PyTorch",
        partial(y.scatter_reduce_, 0, index, x, "amax"),
    )


TABLES = {
    "operators": ("Forward and backward, µs", operators),
    "calls": ("Call on 1,000 elements, µs", small_calls),
}


def seconds_of(job: Job, calls: int) -> float:
    torch.accelerator.synchronize()
    start = time.perf_counter()
    for _ in range(calls):
        job()
    torch.accelerator.synchronize()
    return (time.perf_counter() - start) / calls


def times_in_each_mode(job: Job) -> list[float | None]:
    """Return the median of some rounds in each mode, or None where the mode refuses the job."""
    times: list[float | None] = []
    for mode in MODES:
        with mode():
            try:
                job()
            except RuntimeError as error:
                if "does not have a deterministic implementation" not in str(error):
                    raise
                times.append(None)
                continue
            calls = int(SECONDS_A_ROUND / seconds_of(job, 1)) + 1
            times.append(statistics.median(seconds_of(job, calls) for _ in range(ROUNDS)))
    return times


def training_step(model: nn.Module, loss: Callable[[Any], Tensor]) -> Job:
    optimizer = torch.optim.Adam(model.parameters())

    def step() -> None:
        optimizer.zero_grad()
        loss(model).backward()
        optimizer.step()

    return step


def hash_after_training(model: nn.Module, loss: Callable[[Any], Tensor]) -> str:
    model = copy.deepcopy(model)
    step = training_step(model, loss)
    for _ in range(STEPS):
        step()
    weights = nn.utils.parameters_to_vector(model.parameters()).detach()
    return hashlib.sha256(weights.cpu().numpy()).hexdigest()[:8]


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(first: str, *more: str) -> None:
    names = [first, "PyTorch", "Deterministic", "Exact", "Speed", "Against deterministic", *more]
    print()
    print_row(*names)
    print_row("---", *["--:"] * (len(names) - 1))


def cells_of(times: list[float | None], unit: float) -> list[str]:
    *theirs, ours = times
    ratios = [f"{one / ours:.2f}" if one and ours else "" for one in theirs]
    return [f"{one / unit:,.1f}" if one else "refused" for one in times] + ratios


def compare_model(name: str, device: torch.device) -> None:
    torch.manual_seed(0)
    try:
        with device:
            model, loss = MODELS[name]()
    except ImportError as error:
        print_row(name, f"needs {error.name}")
        return
    times = times_in_each_mode(training_step(copy.deepcopy(model), loss))
    hashes = []
    for mode, seconds in zip(MODES, times, strict=True):
        with mode():
            hashes.append({hash_after_training(model, loss) for _ in range(RUNS if seconds else 0)})
    counts = ", ".join(str(len(found) or "-") for found in hashes)
    print_row(name, *cells_of(times, 1e-3), counts, " ".join(hashes[-1]))


def compare_job(name: str, job: Job) -> None:
    print_row(name, *cells_of(times_in_each_mode(job), 1e-6))


def comparisons(part: str, device: torch.device) -> list[tuple[str, Job]]:
    """Print the header of one table, and return what prints each of its rows."""
    if part == "models":
        print_header("Training step, ms", f"Results in {RUNS} runs", "Hash")
        return [(name, partial(compare_model, name, device)) for name in MODELS]
    title, make_jobs = TABLES[part]
    print_header(title)
    torch.manual_seed(0)
    with device:
        return [(name, partial(compare_job, name, job)) for name, job in make_jobs()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["models", *TABLES])
    parser.add_argument("--only", default="", help="a pattern for the names of the rows")
    arguments = parser.parse_args()
    if not {*arguments.parts} <= {"models", *TABLES}:
        parser.error("the parts are models, operators and calls")
    if not torch.cuda.is_available():
        parser.error("PyTorch finds no GPU")
    warnings.simplefilter("ignore")
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}")
    status = 0
    for part in arguments.parts:
        for name, compare in comparisons(part, torch.device("cuda")):
            try:
                if re.search(arguments.only, name):
                    compare()
            except Exception as error:  # the other rows are still worth having
                print_row(name, f"FAILED: {error!r}")
                status = 1
    return status


if __name__ == "__main__":
    raise SystemExit(main())
