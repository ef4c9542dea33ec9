"""Covariances, correlations and histograms of two variables."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

import gpureduce
from benchmarks.arrays import Shape, Source, cast
from benchmarks.data import DATA
from benchmarks.exact import exact_dot, exact_sum, holds_for_sample, is_nearest
from benchmarks.job import Job, Trial
from benchmarks.peers import written_in


def _comoment(x: Any, y: Any) -> Fraction:
    return exact_dot(x, y) - exact_sum(x) * exact_sum(y) / len(x)


@dataclass(frozen=True)
class Pairs(Job):
    """`cov` or `corrcoef`. The shape is observations by variables. NaNs are skipped."""

    by_variable: bool = False  # each variable's observations lie together
    data: str = ""

    def describe(self) -> tuple[str, list[str]]:
        notes = [self.data] * bool(self.data) + ["by variable"] * self.by_variable
        return f"{self.function}(a.T{', skipna=True' * ('NaN' in self.data)})", notes

    def _columns(self, source: Source) -> Any:
        if self.data != "principal components":
            return cast(DATA[self.data](source, self.shape, self.dtype, 0), self.dtype)
        values = source.normal(self.shape, self.dtype)
        centred = values - values.mean(0)
        return centred @ source.xp.linalg.eigh(centred.T @ centred)[1]

    def prepare(self, source: Source) -> Trial:
        variables, skipna = self._columns(source).T, "NaN" in self.data
        if self.by_variable:
            variables = variables.reshape(-1).reshape(variables.shape)

        def is_right(index: Shape, result: Any) -> bool:
            x, y = variables[index[0]], variables[index[1]]
            both = (x == x) & (y == y)
            x, y = x[both], y[both]
            if self.function == "cov":
                return is_nearest(result, _comoment(x, y) / (len(x) - 1))
            above, below = _comoment(x, y), _comoment(x, x) * _comoment(y, y)
            return is_nearest(abs(result), above**2 / below, 2) and (result < 0) == (above < 0)

        def usual_way(xp: Any) -> Callable[..., Any]:
            if xp.__name__ == "pandas":
                return lambda a: getattr(xp.DataFrame(a.T, copy=False), self.function[:4])().values
            return getattr(xp, self.function)  # type: ignore[no-any-return]

        peers = ["CuPy", "PyTorch"] if self.on_gpu else ["NumPy", "pandas"]
        if skipna:
            peers = [] if self.on_gpu else ["pandas"]
        return Trial(
            partial(getattr(gpureduce, self.function), variables, skipna=skipna),
            partial(holds_for_sample, is_right),
            [variables],
            written_in(peers, usual_way, variables),
        )


@dataclass(frozen=True)
class Grid(Job):
    """`histogram2d` of normal points, with `size` bins each way."""

    size: int
    uneven: bool = False

    def describe(self) -> tuple[str, list[str]]:
        return f"histogram2d(x, y, {self.size}, range)", ["uneven bins"] * self.uneven

    def prepare(self, source: Source) -> Trial:
        points = [source.normal(self.shape, self.dtype) for _ in range(2)]
        edges, ends = np.linspace(-4, 4, self.size + 1), [(-4, 4)] * 2
        edges = edges**3 / 16 if self.uneven else edges

        def is_right(index: Shape, result: Any) -> bool:
            inside: Any = True
            for at, x in zip(index, (cast(own, "float64") for own in points), strict=True):
                low, high = edges[at : at + 2].tolist()
                inside = inside & (x >= low) & (x <= high if at == self.size - 1 else x < high)
            return bool(result == int(inside.sum()))

        def bins(xp: Any) -> Any:
            return [xp.asarray(edges)] * 2 if self.uneven else self.size

        def usual_way(xp: Any) -> Callable[..., Any]:
            return partial(xp.histogram2d, bins=bins(xp), range=ends)

        return Trial(
            partial(gpureduce.histogram2d, points[0], points[1], bins(np), ends),
            lambda results: holds_for_sample(is_right, results[0]),
            points,
            written_in(["CuPy" if self.on_gpu else "NumPy"], usual_way, *points),
        )
