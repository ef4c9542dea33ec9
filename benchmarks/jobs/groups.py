"""Reductions into groups: by labels, by bins, and by lists of members."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np

import gpureduce
from benchmarks.arrays import Shape, Source, cast, in_order, installed
from benchmarks.exact import holds_for_sample, is_statistic
from benchmarks.job import Job, Trial, count_text
from benchmarks.jobs.frameworks import with_backward
from benchmarks.peers import Peers, written_in
from benchmarks.timing import Call

Spread: TypeAlias = Literal["uniform", "sorted", "skewed", "half in one", "90% in one"]
_RANGE = (-4.0, 4.0)
_EMPTY = {"min": math.inf, "max": -math.inf}


def draw_labels(source: Source, count: int, size: int, spread: Spread, dtype: str = "int32") -> Any:
    if spread == "skewed":  # Zipf's law: a group's share falls as one over its number.
        return cast(size ** source.uniform((count,), "float64"), dtype) - 1
    labels = source.integers(0, size, (count,), dtype)
    if share := {"half in one": 0.5, "90% in one": 0.9}.get(spread):
        labels[source.uniform((count,)) < share] = size // 2
    return in_order(labels) if spread == "sorted" else labels


def _spread_notes(spread: Spread) -> list[str]:
    return [] if spread == "uniform" else [spread + (" group" if "one" in spread else " labels")]


def _along_rows(vector: Any, values: Any) -> Any:
    return vector.reshape(-1, *[1] * (values.ndim - 1))


def scatter(xp: Any, how: str, size: int, values: Any, labels: Any) -> Any:
    """Scatter rows with "min", "max", "add", or one of the library's other ways to add."""
    shape, empty = (size, *values.shape[1:]), _EMPTY.get(how, 0)
    if xp.__name__ == "torch":
        table = values.new_full(shape, empty)
        if how == "add":
            return table.index_add_(0, labels, values)
        index = _along_rows(labels, values).expand_as(values)
        if how == "scatter_add_":
            return table.scatter_add_(0, index, values)
        return table.scatter_reduce_(0, index, values, "a" + how)
    if how == "bincount":
        return xp.bincount(labels, values, size)
    table = xp.full(shape, empty, values.dtype)
    if xp.__name__ == "jax.numpy":
        return getattr(table.at[labels], how)(values)
    getattr(xp, {"min": "minimum", "max": "maximum"}.get(how, how)).at(table, labels, values)
    return table


def _count(xp: Any, size: int, labels: Any, weights: Any = None) -> Any:
    length = {"length" if xp.__name__ == "jax.numpy" else "minlength": size}
    return xp.bincount(labels, weights, **length)


@dataclass(frozen=True)
class ByLabels(Job):
    """`group_sum` and its family, with a label for each row."""

    size: int
    spread: Spread = "uniform"
    weighted: bool = False
    masked: bool = False
    drops: bool = False  # with mode="drop", for which the host does not wait
    presorted: bool = False  # with a `Groups`
    in_place: bool = False  # adds into an array that is there
    label_type: str = "int32"

    @property
    def statistic(self) -> str:
        return self.function.removeprefix("group_")

    def describe(self) -> tuple[str, list[str]]:
        size = count_text(self.size)
        arguments = ["a", f"Groups(labels, {size})" if self.presorted else f"labels, {size}"]
        arguments += ["weights=w"] * self.weighted + ["where=mask"] * self.masked
        arguments += ['mode="drop"'] * self.drops + ["initial=t, out=t"] * self.in_place
        return f"{self.function}({', '.join(arguments)})", _spread_notes(self.spread)

    def _usual_way(self, add: str, xp: Any, values: Any, labels: Any, *rest: Any) -> Any:
        """The rest are the weights and then the mask, if the job has them."""
        weights = _along_rows(rest[0], values) if self.weighted else None
        if self.masked and self.statistic == "sum":
            values = xp.where(_along_rows(rest[-1], values), values, 0)
        elif self.masked:
            values, labels = values[rest[-1]], labels[rest[-1]]
            weights = None if weights is None else weights[rest[-1]]
        total = partial(scatter, xp, self.statistic if self.statistic in _EMPTY else add, self.size)
        totals = total(values if weights is None else values * weights, labels)
        if self.statistic in ("sum", "min", "max"):
            return totals
        if weights is not None:
            return totals / total(weights, labels)
        counts = _along_rows(_count(xp, self.size, labels), values)
        if self.statistic == "mean":
            return totals / counts
        variances = total(xp.square(values - (totals / counts)[labels]), labels) / counts
        return xp.sqrt(variances) if self.statistic == "std" else variances

    def _peers(self, values: Any, labels: Any, *rest: Any) -> Peers:
        if self.statistic == "median":
            return {}
        if self.in_place:
            table = values.new_zeros(self.size, *self.shape[1:])
            return {"PyTorch": lambda: partial(table.index_add_, 0, labels, values)}

        def adding_by(add: str, *peers: str, labels: Any = labels) -> Peers:
            arrays = (values, labels, *rest)
            return written_in(list(peers), lambda xp: partial(self._usual_way, add, xp), *arrays)

        others = ["CuPy", "JAX"] if self.on_gpu else ["NumPy"]
        others = [] if self.dtype.endswith("float16") or self.masked else others
        wide = cast(labels, "int64")  # as PyTorch's scatters want them
        if self.statistic in _EMPTY:
            return adding_by("add", *others) | adding_by("add", "PyTorch", labels=wide)
        peers = adding_by("add", *others, "PyTorch")
        if self.label_type == "int32":  # The sweep has int64 labels, and times only the usual way.
            peers |= adding_by("scatter_add_", "PyTorch, scatter_add_", labels=wide)
        if others and len(self.shape) == 1:
            peers |= adding_by("bincount", f"{others[0]}, bincount")
        if self.on_gpu and self.statistic == "sum" and len(self.shape) > 1:
            peers |= adding_by("add", "deterministic PyTorch")
        return peers

    def prepare(self, source: Source) -> Trial:
        values, rows = source.normal(self.shape, self.dtype), self.shape[0]
        labels = draw_labels(source, rows, self.size, self.spread, self.label_type)
        weights = cast(source.uniform((rows,)) + 0.5, self.dtype) if self.weighted else None
        mask = source.uniform((rows,)) < 0.7 if self.masked else None
        options: dict[str, Any] = {"mode": "drop"} if self.drops else {}
        options |= {} if weights is None else {"weights": weights}
        options |= {} if mask is None else {"where": _along_rows(mask, values)}
        options |= {"fill": _EMPTY[self.statistic]} if self.statistic in _EMPTY else {}
        if self.in_place:
            table = values.new_zeros(self.size, *self.shape[1:])
            options |= {"initial": table, "out": table}

        def is_right(index: Shape, result: Any) -> bool:
            chosen = labels == index[0] if mask is None else (labels == index[0]) & mask
            members = values[:, *index[1:]][chosen]
            if len(members) == 0 and self.statistic in (*_EMPTY, "median"):
                return bool(np.array_equal(float(result), options.get("fill", np.nan), True))
            own = None if weights is None else weights[chosen]
            return is_statistic(result, self.statistic, members, own)

        groups = gpureduce.Groups(labels, self.size) if self.presorted else labels
        inputs = [array for array in (values, labels, weights, mask) if array is not None]
        return Trial(
            partial(getattr(gpureduce, self.function), values, groups, self.size, **options),
            partial(holds_for_sample, is_right),
            inputs,
            self._peers(*inputs),
        )


@dataclass(frozen=True)
class Bins(Job):
    """`histogram` and `bincount`. The type of a `bincount` with weights is that of the weights."""

    size: int
    spread: Spread = "uniform"
    on_edges: bool = False  # as whole numbers often are

    def describe(self) -> tuple[str, list[str]]:
        size, weights = count_text(self.size), "w, " * ("float" in self.dtype)
        calls = {"histogram": f"a, {size}, (-4, 4)", "bincount": f"x, {weights}minlength={size}"}
        notes = _spread_notes(self.spread) + ["values on the edges"] * self.on_edges
        return f"{self.function}({calls[self.function]})", notes

    def _histogram(self, source: Source, peers: list[str]) -> Trial:
        values = source.normal(self.shape, self.dtype)
        if self.on_edges:
            values -= values % ((_RANGE[1] - _RANGE[0]) / self.size)
        if self.spread != "uniform":
            is_hot = draw_labels(source, len(values), self.size, self.spread) == self.size // 2
            values = source.xp.where(is_hot, 0.5, values)

        def is_right(index: Shape, result: Any) -> bool:
            edges = np.linspace(*_RANGE, self.size + 1, dtype=self.dtype)
            edges[-1] = np.nextafter(edges[-1], np.inf)
            low, high = edges[index[0] : index[0] + 2].tolist()
            return bool(result == int(((values >= low) & (values < high)).sum()))

        def usual_way(xp: Any) -> Callable[..., Any]:
            if xp.__name__ == "torch":
                return lambda a: xp.histc(a, self.size, *_RANGE)
            return lambda a: xp.histogram(a, self.size, _RANGE)[0]

        return Trial(
            partial(gpureduce.histogram, values, self.size, _RANGE),
            lambda results: holds_for_sample(is_right, results[0]),
            [values],
            written_in(peers, usual_way, values),
        )

    def prepare(self, source: Source) -> Trial:
        peers = ["CuPy", "PyTorch", "JAX"] if self.on_gpu else ["NumPy"]
        if self.function == "histogram":
            return self._histogram(source, peers)
        labels = draw_labels(source, self.shape[0], self.size, self.spread)
        weights = [source.normal(self.shape, self.dtype)] if "float" in self.dtype else []

        def is_right(index: Shape, result: Any) -> bool:
            chosen = labels == index[0]
            return is_statistic(result, "sum", weights[0][chosen] if weights else chosen)

        return Trial(
            partial(gpureduce.bincount, labels, *weights, minlength=self.size),
            partial(holds_for_sample, is_right),
            [labels, *weights],
            written_in(peers, lambda xp: partial(_count, xp, self.size), labels, *weights),
        )


@dataclass(frozen=True)
class ByMembers(Job):
    """`group_sum` by `Groups.from_offsets`.

    Segments are rows that lie in the order of their groups. Bags pick rows at random, and a sparse
    matrix also weights them. A stencil is a sparse matrix of seven neighbours on a grid.
    """

    size: int
    kind: Literal["segments", "bags", "sparse matrix", "stencil"]
    entries: int
    spread: Spread = "uniform"
    backward: bool = False

    @property
    def records_memory(self) -> bool:
        return self.backward

    def describe(self) -> tuple[str, list[str]]:
        size, entries = count_text(self.size), count_text(self.entries)
        has_weights = self.kind not in ("segments", "bags")
        note = f"{size} {self.kind} of {entries} rows in all"
        note = f"a {self.kind} of {entries} entries" if has_weights else note
        notes = [note, *_spread_notes(self.spread), *["with its backward pass"] * self.backward]
        return f"group_sum(a, groups{', weights=w' * has_weights})", notes

    def _members(self, source: Source) -> tuple[Any, Any, Any]:
        """Return the group, the position and the weight of each entry. The last two may be None."""
        rows, entries = self.shape[0], source.arange(self.entries)
        is_even = self.spread == "uniform" and self.kind in ("bags", "stencil")
        drawn = in_order(draw_labels(source, self.entries, self.size, self.spread))
        owners = entries // (self.entries // self.size) if is_even else drawn
        if self.kind == "segments":
            return owners, None, None
        indices = source.integers(0, rows, (self.entries,))
        if self.kind == "stencil":
            steps = entries.new_tensor([-(128**2), -128, -1, 0, 1, 128, 128**2])
            indices = (entries // 7 + steps[entries % 7]) % rows
        elif self.kind == "sparse matrix":  # whose rows list their columns in order
            indices = indices[(cast(owners, "int64") * rows + indices).argsort()]
        weights = None if self.kind == "bags" else source.normal((self.entries,), self.dtype)
        return owners, indices, weights

    def _in_torch(self, values: Any, offsets: Any, indices: Any, weights: Any) -> Call:
        torch = installed("torch")
        if indices is None:
            return partial(torch.segment_reduce, values, "sum", offsets=offsets, unsafe=True)
        if weights is None:
            bag = torch.nn.functional.embedding_bag
            return partial(bag, indices, values, offsets[:-1], mode="sum")
        shape = (self.size, len(values))
        matrix = torch.sparse_csr_tensor(offsets, indices, weights, shape, check_invariants=False)
        return lambda: matrix @ values

    def prepare(self, source: Source) -> Trial:
        torch, values = source.xp, source.normal(self.shape, self.dtype)
        owners, indices, weights = self._members(source)
        offsets = cast(torch.searchsorted(owners, source.arange(self.size + 1)), "int32")
        groups = gpureduce.Groups.from_offsets(offsets, indices)
        ours: Call = partial(gpureduce.group_sum, values, groups, weights=weights)
        theirs = partial(self._in_torch, values, offsets, indices, weights)
        inputs = [values, offsets, indices, weights]

        def is_right(index: Shape, result: Any) -> bool:
            chosen = owners == index[0]
            members = values[:, *index[1:]][chosen if indices is None else indices[chosen]]
            return is_statistic(
                result, "sum", members, None if weights is None else weights[chosen]
            )

        if not self.backward:
            return Trial(ours, partial(holds_for_sample, is_right), inputs, {"PyTorch": theirs})
        upstream = source.normal((self.size, *self.shape[1:]), self.dtype)
        values.requires_grad_()

        def is_right_gradient(index: Shape, result: Any) -> bool:
            chosen = indices == index[0]
            x = upstream[owners[chosen], index[1]]
            w = torch.ones_like(x) if weights is None else weights[chosen]
            # The sum of a gradient is exact, and its terms may be rounded.
            return is_statistic(result, "sum", x, w) or is_statistic(result, "sum", x * w)

        peers: Peers = {"PyTorch": lambda: with_backward(theirs(), values, upstream)}
        ours = with_backward(ours, values, upstream)
        return Trial(ours, partial(holds_for_sample, is_right_gradient), inputs, peers)
