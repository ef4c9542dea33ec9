"""The right results of rolling windows, from running sums of Python integers."""

import math
from collections import deque
from fractions import Fraction
from itertools import accumulate

import numpy as np

from oracle import _float_type, as_result, exact_root, included, python_values, remembered

STATISTICS = ["sum", "mean", "min", "max", "var", "std"]


def _between(terms, ranges):
    running = [0, *accumulate(terms)]
    return [running[end] - running[begin] for begin, end in ranges]


def _extremes(sign, line, ranges):
    """Keeps the positions of the elements that no later one beats. None is no element."""
    keys = [x is not None and x == x and (sign * x, sign * math.copysign(1, x)) for x in line]
    leaders, seen = deque(), 0
    for begin, end in ranges:
        for at in filter(keys.__getitem__, range(seen, end)):
            while leaders and keys[leaders[-1]] <= keys[at]:
                leaders.pop()
            leaders.append(at)
        while leaders and leaders[0] < begin:
            leaders.popleft()
        seen = end
        yield line[leaders[0]] if leaders else math.nan


def _moments(statistic, line, ranges, counts, ddof):
    ratios = [x.as_integer_ratio() if x and math.isfinite(x) else (0, 1) for x in line]
    unit = max((below for _, below in ratios), default=1)
    whole = [above * (unit // below) for above, below in ratios]
    infinities = [_between((x == end for x in line), ranges) for end in (math.inf, -math.inf)]
    sums, squares = _between(whole, ranges), _between((x * x for x in whole), ranges)
    for n, s, q, plus, minus in zip(counts, sums, squares, *infinities, strict=True):
        special = (math.inf if plus else 0) - (math.inf if minus else 0)
        if statistic == "sum":
            yield special or Fraction(s, unit)
        elif statistic == "mean":
            yield special or (Fraction(s, unit * n) if n else math.nan)
        elif special or n == 0 or n <= ddof:
            yield math.nan
        else:
            variance = Fraction(n * q - s * s, n * unit * unit) / (n - Fraction(ddof))
            yield variance if statistic == "var" else exact_root(variance)


def _line(statistic, line, ranges, min_count, ddof):
    counts = _between((x is not None for x in line), ranges)
    nans = _between((x != x for x in line), ranges)
    if statistic in ("min", "max"):
        exact = _extremes(1 if statistic == "max" else -1, line, ranges)
    else:
        exact = _moments(statistic, line, ranges, counts, ddof)
    cases = zip(exact, counts, nans, strict=True)
    return [math.nan if nan or n < min_count else value for value, n, nan in cases]


@remembered
def rolling(statistic, a, window, axis=-1, *, min_count=None, center=False, ddof=0, **options):
    kept = included(a, options.get("where", True), options.get("skipna", False))
    values = np.where(np.asarray(kept).view(np.uint8) != 0, python_values(a), None)
    values = np.moveaxis(values, axis, -1)
    length, lead = values.shape[-1], (window - 1) // 2 * center
    ranges = [(max(i + lead + 1 - window, 0), min(i + lead + 1, length)) for i in range(length)]
    fewest = window if min_count is None else min_count
    lines = values.reshape(math.prod(values.shape[:-1]), length).tolist()
    exact = np.array([_line(statistic, line, ranges, fewest, ddof) for line in lines], object)
    exact = np.moveaxis(exact.reshape(values.shape), -1, axis)
    return as_result(exact, options.get("dtype") or _float_type(a))
