"""Jobs inside PyTorch and JAX."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import gpureduce
from benchmarks.arrays import Shape, Source, cast, installed, on_host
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
class Gradient(Job):
    """Both passes of a reduction along an axis, or of one into `size` groups, on either device."""

    axis: int = 0
    size: int = 0

    @property
    def needs(self) -> list[str]:
        return ["torch"]

    def describe(self) -> tuple[str, list[str]]:
        rest = f'labels, {self.size}, mode="drop"' if self.size else f"axis={self.axis}"
        operands = "a, b" if self.function == "vecdot" else "a"
        return f"{self.function}({operands}, {rest})", ["with its backward pass"]

    def usual_way(self, values: Any, other: Any) -> Any:
        """`other` is the second operand, or the labels."""
        torch, name = installed("torch"), self.function
        if self.size:
            sums = values.new_zeros((self.size, *self.shape[1:])).index_add(0, other, values)
            if name == "group_sum":
                return sums
            counts = other.new_zeros(self.size).index_add(0, other, torch.ones_like(other))
            return sums / counts.clamp(min=1)[:, None]
        if name == "vecdot":
            return torch.linalg.vecdot(values, other, dim=self.axis)
        function = torch.linalg.vector_norm if name == "norm" else getattr(torch, name)
        return function(values, dim=self.axis, **({"correction": 0} if name == "var" else {}))

    def prepare(self, source: Source) -> Trial:
        torch, function = installed("torch"), getattr(gpureduce, self.function)

        def draw(shape: Shape) -> Any:
            return cast(torch.asarray(source.normal(shape, "float32"), copy=True), self.dtype)

        values = draw(self.shape).requires_grad_()
        if self.size:
            other = torch.asarray(source.integers(0, self.size, self.shape[:1], "int64"))
            ours: Call = partial(function, values, other, self.size, mode="drop")
        else:
            others = [draw(self.shape)] if self.function == "vecdot" else []
            ours = partial(function, values, *others, axis=self.axis)
            other = others[0] if others else None
        upstream = draw(tuple(ours().shape))

        def is_right(gradient: Any) -> bool:
            """A gradient is not rounded once, so it is held to PyTorch's in float64."""
            wide = values.detach().double().requires_grad_()
            second = other.double() if self.function == "vecdot" else other
            true = with_backward(partial(self.usual_way, wide, second), wide, upstream.double())()
            limits = torch.finfo(values.dtype)
            unit = max(limits.eps, 2**-40) * (true.abs().max() + limits.smallest_normal)
            return bool((gradient - true).abs().max() <= 32 * unit)

        theirs = with_backward(partial(self.usual_way, values, other), values, upstream)
        ours = with_backward(ours, values, upstream)
        return Trial(ours, is_right, [values], {"PyTorch": lambda: theirs})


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
