"""Jobs inside PyTorch and JAX."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import gpureduce
from benchmarks.arrays import Source, installed, on_host
from benchmarks.exact import is_statistic
from benchmarks.job import Job, Trial, count_text
from benchmarks.peers import Peers, deterministic, held_by, written_in
from benchmarks.timing import Call, Under


def with_backward(forward: Call, values: Any, upstream: Any) -> Call:
    gradient = installed("torch").autograd.grad
    return lambda: gradient(forward(), values, upstream)[0]


@dataclass(frozen=True)
class InJit(Job):
    @property
    def needs(self) -> list[str]:
        return ["torch", "jax"]

    def describe(self) -> tuple[str, list[str]]:
        return f"jax.jit({self.function})(a)", []

    def prepare(self, source: Source) -> Trial:
        values = source.normal(self.shape, self.dtype)
        jitted = installed("jax").jit(getattr(gpureduce, self.function))
        return Trial(
            partial(jitted, held_by("JAX", values)),
            lambda result: is_statistic(on_host(result)[()], self.function, values),
            [values],
            written_in(["JAX"], lambda xp: getattr(xp, self.function), values),
        )


@dataclass(frozen=True)
class Backward(Job):
    """The forward and the backward pass of `sum`, or of `group_sum` if there is a size."""

    size: int = 0

    def describe(self) -> tuple[str, list[str]]:
        arguments = f'a, labels, {count_text(self.size)}, mode="drop"' if self.size else "a"
        return f"{self.function}({arguments})", ["with its backward pass"]

    def prepare(self, source: Source) -> Trial:
        torch, values = source.xp, source.normal(self.shape, self.dtype).requires_grad_()
        upstream = source.normal((self.size, *self.shape[1:]) if self.size else (), self.dtype)
        if self.size:
            labels = source.integers(0, self.size, self.shape[:1], "int64")
            ours: Call = partial(gpureduce.group_sum, values, labels, self.size, mode="drop")
            gradient = upstream[labels]
        else:
            ours, gradient = partial(gpureduce.sum, values), upstream.expand(self.shape)

        def scatter() -> Any:
            return torch.zeros_like(upstream).index_add_(0, labels, values)

        theirs = with_backward(scatter if self.size else values.sum, values, upstream)
        peers: Peers = {"PyTorch": lambda: theirs}
        if self.size:
            peers["deterministic PyTorch"] = lambda: Under(deterministic, theirs)
        ours = with_backward(ours, values, upstream)
        return Trial(ours, partial(torch.equal, gradient), [values], peers)


@dataclass(frozen=True)
class GradientNorm(Job):
    """As in a transformer, half the tensors are small vectors, and half are matrices."""

    def describe(self) -> tuple[str, list[str]]:
        return "Accumulator(variance=True).extend(tensors).norm()", ["in 300 tensors"]

    def prepare(self, source: Source) -> Trial:
        torch, unit = source.xp, self.shape[0] // 375
        tensors = [source.normal((n,), self.dtype) for n in (768, unit, 3072, 4 * unit) * 75]
        return Trial(
            lambda: gpureduce.Accumulator(variance=True).extend(tensors).norm(),
            lambda result: is_statistic(on_host(result)[()], "norm", torch.cat(tensors)),
            tensors,
            {"PyTorch": lambda: partial(torch.nn.utils.get_total_norm, tensors, foreach=True)},
        )
