"""Jobs inside PyTorch and JAX. Each checks its result, and returns the calls to be timed."""

from functools import partial
from typing import Any

import numpy as np

import gpureduce as gr
from benchmarks.check import exact_sum, is_nearest
from benchmarks.contenders import Call, then_synchronise
from benchmarks.libraries import installed
from benchmarks.rows import Row
from benchmarks.scatter_peers import deterministically


def _require(row: Row, is_right: Any) -> None:
    if not is_right:
        raise AssertionError(f"{row.name}: a result is wrong")


def _in_jit(row: Row) -> dict[str, Call]:
    jax, cupy = installed("jax"), installed("cupy")
    array = jax.random.normal(jax.random.key(0), row.shape, row.dtype)
    ours, theirs = jax.jit(gr.sum), jax.jit(jax.numpy.sum)
    _require(row, is_nearest(np.asarray(ours(array))[()], exact_sum(cupy, cupy.from_dlpack(array))))
    return {
        "gpureduce": lambda: ours(array).block_until_ready(),
        "jax": lambda: theirs(array).block_until_ready(),
    }


def _with_backward(row: Row) -> dict[str, Call]:
    torch = installed("torch")
    values = torch.randn(row.shape, device="cuda", requires_grad=True)
    labels = torch.randint(row.groups, row.shape[:1], device="cuda")
    upstream = torch.randn(row.groups, row.shape[1], device="cuda")

    def ours() -> Any:
        sums = gr.group_sum(values, labels, row.groups, mode="drop")
        return torch.autograd.grad(sums, values, upstream)[0]

    def theirs() -> Any:
        sums = torch.zeros_like(upstream).index_add_(0, labels, values)
        return torch.autograd.grad(sums, values, upstream)[0]

    _require(row, torch.equal(ours(), upstream[labels]))
    calls: dict[str, Call] = {
        "gpureduce": ours,
        "torch": theirs,
        "deterministic": partial(deterministically, theirs),
    }
    return {name: then_synchronise(call) for name, call in calls.items()}


def _of_many_tensors(row: Row) -> dict[str, Call]:
    """As in a transformer, half are small vectors and half are matrices of two sizes."""
    torch = installed("torch")
    unit = row.shape[0] // 375
    tensors = [torch.randn(n, device="cuda") for n in (768, unit, 3072, 4 * unit) * 75]

    def ours() -> Any:
        return gr.Accumulator(variance=True).extend(tensors).norm()

    _require(row, torch.equal(ours(), gr.norm(torch.cat(tensors))))
    theirs = partial(torch.nn.utils.get_total_norm, tensors, foreach=True)
    return {"gpureduce": then_synchronise(ours), "torch": then_synchronise(theirs)}


def framework_calls(row: Row) -> dict[str, Call]:
    jobs = {"in jit": _in_jit, "and backward": _with_backward, "in 300 tensors": _of_many_tensors}
    return jobs[row.twist](row)
