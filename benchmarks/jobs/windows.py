"""Rolling windows. CuPy and PyTorch have none, so their peers are the usual ways around that."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import gpureduce
from benchmarks.arrays import Shape, Source, cast, installed
from benchmarks.data import DATA
from benchmarks.exact import holds_for_sample, is_statistic
from benchmarks.job import Job, Trial
from benchmarks.peers import Peers, written_in
from benchmarks.timing import Call

_LONGEST_UNFOLDED = 100  # Reducing a view of the windows costs their length.


@dataclass
class _Unconverted:
    """A result of polars. Its nulls become NaN when it is compared, and not while it is timed."""

    series: Any

    def __array__(self, *_: object, **__: object) -> Any:
        return self.series.to_numpy()


@dataclass(frozen=True)
class Windows(Job):
    """``function`` is a statistic, such as "mean"."""

    window: int
    axis: int = 0
    data: str = ""

    def describe(self) -> tuple[str, list[str]]:
        along = f", axis={self.axis}" * (len(self.shape) > 1)
        return f"rolling_{self.function}(a, {self.window}{along})", [self.data] * bool(self.data)

    def is_right(self, array: Any, index: Shape, result: Any) -> bool:
        end = index[self.axis] + 1
        if end < self.window:
            return math.isnan(result)
        window = (*index[: self.axis], slice(end - self.window, end), *index[self.axis + 1 :])
        return is_statistic(result, self.function, array[window])

    def _sums(self, xp: Any, lines: Any) -> Any:
        sums = xp.cumsum(lines, self.axis)
        moved = xp.moveaxis(sums, self.axis, 0)
        moved[self.window :] = moved[self.window :] - moved[: -self.window]
        return sums

    def _by_running_sums(self, xp: Any, a: Any) -> Any:
        """Differences of running sums, which lose more digits the further they go."""
        if self.function == "sum":
            return self._sums(xp, a)
        mean = self._sums(xp, a) / self.window
        if self.function == "mean":
            return mean
        variance = self._sums(xp, a * a) / self.window - mean * mean
        return variance if self.function == "var" else xp.sqrt(xp.abs(variance))

    def _by_doubling(self, xp: Any, a: Any) -> Any:
        found, covered = xp.moveaxis(a + 0, self.axis, 0), 1
        while step := min(covered, self.window - covered):
            found[step:] = getattr(xp, f"{self.function}imum")(found[step:], found[:-step])
            covered += step
        return xp.moveaxis(found, 0, self.axis)

    def _unfolded(self, xp: Any, a: Any) -> Any:
        padding = (0, 0) * (a.ndim - 1 - self.axis) + (self.window - 1, 0)
        windows = xp.nn.functional.pad(a, padding).unfold(self.axis, self.window, 1)
        if self.function in ("var", "std"):
            return getattr(windows, self.function)(-1, correction=0)
        return getattr(windows, {"min": "amin", "max": "amax"}.get(self.function, self.function))(
            -1
        )

    def _on_host(self, library: str, a: Any) -> Call:
        ddof = {"ddof": 0} if self.function in ("var", "std") else {}
        module = installed(library)
        if library == "bottleneck":
            return partial(getattr(module, f"move_{self.function}"), a, self.window, axis=self.axis)
        if library == "polars":
            rolling = getattr(module.Series(a), f"rolling_{self.function}")
            return lambda: _Unconverted(rolling(self.window, **ddof))
        table = module.Series(a) if a.ndim == 1 else module.DataFrame(a.T if self.axis else a)
        method = getattr(table.rolling(self.window), self.function)
        return lambda: method(**ddof).to_numpy().T if self.axis else method(**ddof).to_numpy()

    def peers(self, array: Any) -> Peers:
        if not self.on_gpu:
            libraries = ["pandas", "bottleneck"] + ["polars"] * (array.ndim == 1)
            return {name: partial(self._on_host, name, array) for name in libraries}

        def way(method: Callable[[Any, Any], Any]) -> Callable[[Any], Callable[[Any], Any]]:
            return lambda xp: partial(method, xp)

        usual = self._by_doubling if self.function in ("min", "max") else self._by_running_sums
        peers = written_in(["CuPy", "PyTorch"], way(usual), array)
        if self.window <= _LONGEST_UNFOLDED:
            peers |= written_in(["PyTorch, unfolded"], way(self._unfolded), array)
        return peers

    def prepare(self, source: Source) -> Trial:
        array = cast(DATA[self.data](source, self.shape, self.dtype, self.axis), self.dtype)
        ours = partial(
            getattr(gpureduce, f"rolling_{self.function}"), array, self.window, self.axis
        )
        is_right = partial(holds_for_sample, partial(self.is_right, array))
        copying: Peers = {"only copying": lambda: array.clone} if self.on_gpu else {}
        return Trial(ours, is_right, [array], self.peers(array), copying)
