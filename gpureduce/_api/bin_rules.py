"""NumPy's rules for the number of a histogram's bins, from statistics that are exact."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpureduce._api.moments import std
from gpureduce._api.quantiles import quantile
from gpureduce._api.sums import mean
from gpureduce._map.mapping import map
from gpureduce._rewrites.range_pass import on_host


@dataclass(frozen=True)
class Sample:
    """The elements within the histogram's range."""

    array: object
    options: dict[str, Any]  # `where`, `device` and `stream`
    size: int
    # The greatest element less the least. The spread and its divisors have the types that NumPy
    # gives them, since the number of bins is rounded up from a quotient that is often whole.
    spread: Any
    counts_in: Callable[[int], Any]  # the histogram with that number of equal bins

    def statistic(self, function: Callable[..., object], array: object, *rest: object) -> Any:
        return on_host(function(array, *rest, **self.options), "a").astype(np.float64)[()]


def _sqrt(sample: Sample) -> Any:
    return sample.spread / np.sqrt(sample.size)


def _sturges(sample: Sample) -> Any:
    return sample.spread / (np.log2(sample.size) + 1)


def _rice(sample: Sample) -> Any:
    return sample.spread / (2 * math.pow(sample.size, 1 / 3))


def _scott(sample: Sample) -> float:
    factor = math.pow(24 * math.sqrt(math.pi) / sample.size, 1 / 3)
    return factor * float(sample.statistic(std, sample.array))


def _freedman_diaconis(sample: Sample) -> float:
    lower, upper = sample.statistic(quantile, sample.array, [0.25, 0.75])
    return 2 * float(upper - lower) * math.pow(sample.size, -1 / 3)


def _doane(sample: Sample) -> Any:
    n, deviation = sample.size, sample.statistic(std, sample.array)
    if n <= 2 or deviation == 0:
        return 0
    centre = sample.statistic(mean, sample.array)
    scores = map(lambda x: (x - centre) / deviation, sample.array)
    skew = sample.statistic(mean, map(lambda z: z * z * z, scores))
    expected = math.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
    return sample.spread / (1 + np.log2(n) + math.log2(1 + abs(skew) / expected))


def _stone(sample: Sample) -> Any:
    """Tries each number of bins, for the least error under cross-validation."""
    n = sample.size
    if n <= 1 or sample.spread == 0:
        return 0

    def risk(bins: int) -> float:
        squares = sum(count * count for count in on_host(sample.counts_in(bins), "a").tolist())
        return float((2 - (n + 1) * squares / n**2) * bins)

    return sample.spread / min(range(1, max(100, math.isqrt(n)) + 1), key=risk)


def _auto(sample: Sample) -> Any:
    return min(max(_freedman_diaconis(sample), _sqrt(sample) / 2), _sturges(sample))


# Each gives the width of a bin, or zero for a single bin.
RULES = {
    "auto": _auto,
    "doane": _doane,
    "fd": _freedman_diaconis,
    "rice": _rice,
    "scott": _scott,
    "sqrt": _sqrt,
    "stone": _stone,
    "sturges": _sturges,
}
