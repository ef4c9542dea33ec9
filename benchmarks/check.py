"""Checks a result before it is timed, by exact integer arithmetic on a sample of its outputs."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from benchmarks.inputs import Inputs
from benchmarks.rows import Row

_CHUNK = 2**25
_DIGIT_BITS = 36  # so that a chunk of digits fits an int64


def _exact_sum(xp: Any, values: Any) -> Fraction:
    total = Fraction(0)
    for start in range(0, len(values), _CHUNK):
        rest = values[start : start + _CHUNK].astype("float64")
        while largest := float(xp.abs(rest).max()):
            unit = 2.0 ** (math.frexp(largest)[1] - _DIGIT_BITS)
            digits = xp.trunc(rest / unit)
            total += int(digits.astype("int64").sum()) * Fraction(unit)
            rest -= digits * unit
    return total


def _is_nearest(result: Any, exact: Fraction) -> bool:
    if result.dtype.kind != "f":
        return bool(int(result) == exact)
    error = abs(Fraction(float(result)) - exact)
    neighbours = [np.nextafter(result, result.dtype.type(end)) for end in (-np.inf, np.inf)]
    nearest_other = min(abs(Fraction(float(other)) - exact) for other in neighbours)
    return error < nearest_other or (error == nearest_other and result.tobytes()[0] % 2 == 0)


def _is_right(row: Row, inputs: Inputs, result: Any, output: tuple[Any, ...]) -> bool:
    places = iter(output)
    index = tuple(
        slice(None) if d in row.axes else int(next(places)) for d in range(len(row.shape))
    )
    values, *others = (array[index].ravel() for array in inputs.arrays)
    if inputs.where is not True:
        values = values[inputs.where[index].ravel()]
    if row.function == "count_leq":
        return bool(result == int((values <= others[0]).sum()))
    if inputs.xp.isnan(values).any():
        return bool(np.isnan(result))
    divisor = len(values) if row.function == "mean_vector" else 1
    return _is_nearest(result, _exact_sum(inputs.xp, values) / divisor)


def check(row: Row, inputs: Inputs, result: Any) -> None:
    """Raise unless the first, the last and four random outputs are the exact answer."""
    sample = {0, result.size - 1, *np.random.default_rng(2).integers(result.size, size=4).tolist()}
    for flat in sample:
        output = np.unravel_index(flat, result.shape)
        if not _is_right(row, inputs, result[output], output):
            raise AssertionError(f"{row.name}: output {flat} is wrong")
