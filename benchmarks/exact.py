"""Exact rational arithmetic on arrays, by which each result is checked before it is timed."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

from benchmarks.arrays import Shape, cast, in_order, namespace, on_host, type_name

_DIGIT_BITS = 36  # so that the digits of a chunk add up within an int64


def _chunks(values: Any) -> Iterator[Any]:
    length = 2**15 if namespace(values) is np else 2**25  # to suit a CPU's cache, or a GPU
    return (values[start : start + length] for start in range(0, len(values), length))


def _parts(values: Any) -> list[Any]:
    """Split into parts of at most 26 bits, whose products a float64 holds exactly."""
    if type_name(values) in ("int32", "int64"):
        wide, low = cast(values, "int64"), 2**22 - 1
        return [cast(part, "float64") for part in (wide & low, wide & low << 22, wide >> 44 << 44)]
    if type_name(values) != "float64":
        return [cast(values, "float64")]
    scaled = values * (2.0**27 + 1)  # Veltkamp's split
    upper = scaled - (scaled - values)
    return [upper, values - upper]


def _sum_of_chunk(rest: Any) -> Fraction:
    total = Fraction(0)
    while largest := float(abs(rest).max()):
        if not math.isfinite(largest):
            raise ValueError(f"there is no exact sum of {largest}")
        unit = Fraction(2) ** (math.frexp(largest)[1] - _DIGIT_BITS)
        digits = namespace(rest).trunc(rest / float(unit))
        total += int(cast(digits, "int64").sum()) * unit
        rest = rest - digits * float(unit)
    return total


def exact_sum(values: Any) -> Fraction:
    split = _parts if type_name(values) == "int64" else lambda chunk: [cast(chunk, "float64")]
    parts = (part for chunk in _chunks(values) for part in split(chunk))
    return sum(map(_sum_of_chunk, parts), Fraction(0))


def exact_dot(x: Any, y: Any) -> Fraction:
    chunks = zip(map(_parts, _chunks(x)), map(_parts, _chunks(y)), strict=True)
    return sum((_sum_of_chunk(a * b) for pair in chunks for a, b in product(*pair)), Fraction(0))


def is_nearest(result: Any, exact: Fraction, power: int = 1) -> bool:
    """Whether a NumPy scalar is the `power`th root of `exact`, rounded to the nearest."""
    if result.dtype.kind in "biu":
        return bool(int(result) == exact)
    if exact == 0 or not math.isfinite(result):
        return bool(float(result) == exact)
    neighbours = [np.nextafter(result, result.dtype.type(end)) for end in (-np.inf, np.inf)]
    low, high = (((Fraction(float(result)) + Fraction(float(n))) / 2) ** power for n in neighbours)
    return low < exact < high or (exact in (low, high) and result.tobytes()[0] % 2 == 0)


def is_quantile(result: Any, values: Any, q: float) -> bool:
    ordered, position = in_order(values), Fraction((len(values) - 1) * q)
    a, b = (Fraction(float(ordered[end(position)])) for end in (math.floor, math.ceil))
    return is_nearest(result, a + position % 1 * (b - a))


def is_statistic(result: Any, name: str, values: Any, weights: Any = None) -> bool:
    """Whether a NumPy scalar is the named statistic of a vector, such as its "sum" or "std"."""
    if name in ("min", "max", "argmax", "any"):
        values = cast(values, "uint8") if type_name(values) == "bool" else values
        return bool(result.item() == getattr(values, name)().item())
    if name == "median":
        return is_quantile(result, values, 0.5)
    if name == "norm":
        return is_nearest(result, exact_dot(values, values), 2)
    total = exact_sum(values) if weights is None else exact_dot(values, weights)
    if name == "sum":
        wraps = result.dtype.kind == "i"
        return is_nearest(result, (total + 2**63) % 2**64 - 2**63 if wraps else total)
    count = len(values) if weights is None else exact_sum(weights)
    if count == 0:
        return math.isnan(result)
    if name == "mean":
        return is_nearest(result, total / count)
    variance = exact_dot(values, values) / count - (total / count) ** 2
    return is_nearest(result, variance, {"var": 1, "std": 2}[name])


def holds_for_sample(is_right: Callable[[Shape, Any], bool], results: Any) -> bool:
    """Ask `is_right(index, value)` of the first result, the last, the middle one and one more."""
    size = math.prod(results.shape)
    places = {0, size - 1, size // 2, int(np.random.default_rng(2).integers(size))}
    indexes = (tuple(map(int, np.unravel_index(at, tuple(results.shape)))) for at in places)
    return all(is_right(at, on_host(results[at] if at else results)[()]) for at in indexes)
