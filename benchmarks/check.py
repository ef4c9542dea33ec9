"""Checks a result before it is timed, by exact integer arithmetic on a sample of its outputs."""

import math
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np

import gpureduce
from benchmarks.formulas import FORMULAS
from benchmarks.inputs import HISTOGRAM_RANGE, Inputs
from benchmarks.rows import Row

_CHUNK = 2**25
_DIGIT_BITS = 36  # so that a chunk of digits fits an int64


def exact_sum(xp: Any, values: Any) -> Fraction:
    if values.dtype == "int64":
        return sum((exact_sum(xp, part) for part in _parts(values)), Fraction(0))
    total = Fraction(0)
    for start in range(0, len(values), _CHUNK):
        rest = values[start : start + _CHUNK].astype("float64")
        while largest := float(xp.abs(rest).max()):
            unit = 2.0 ** (math.frexp(largest)[1] - _DIGIT_BITS)
            digits = xp.trunc(rest / unit)
            total += int(digits.astype("int64").sum()) * Fraction(unit)
            rest -= digits * unit
    return total


def _parts(values: Any) -> list[Any]:
    """Parts of at most 26 bits, whose products float64 holds exactly (Veltkamp's split)."""
    if values.dtype.kind == "i" and values.itemsize > 2:
        wide, low = values.astype("int64"), 2**22 - 1
        return [part.astype("float64") for part in (wide & low, wide & low << 22, wide >> 44 << 44)]
    if values.itemsize < 8:
        return [values.astype("float64")]
    scaled = values * (2.0**27 + 1)
    upper = scaled - (scaled - values)
    return [upper, values - upper]


def exact_dot(xp: Any, x: Any, y: Any) -> Fraction:
    total = Fraction(0)
    for start in range(0, len(x), _CHUNK):
        parts = [_parts(values[start : start + _CHUNK]) for values in (x, y)]
        total += sum(exact_sum(xp, a * b) for a, b in product(*parts))
    return total


def is_nearest(result: Any, exact: Fraction, power: int = 1) -> bool:
    """Whether the result is the `power`th root of `exact`, rounded."""
    if result.dtype.kind in "biu":
        return bool(int(result) == exact)
    neighbours = [np.nextafter(result, result.dtype.type(end)) for end in (-np.inf, np.inf)]
    low, high = (((Fraction(float(result)) + Fraction(float(n))) / 2) ** power for n in neighbours)
    return low < exact < high or (exact in (low, high) and result.tobytes()[0] % 2 == 0)


def _widened(values: Any) -> Any:
    """CuPy holds bfloat16, but computes little with it."""
    is_bfloat16 = values.dtype.name == "bfloat16"
    return (values.view("uint16").astype("uint32") << 16).view("float32") if is_bfloat16 else values


def _is_right_group(row: Row, inputs: Inputs, result: Any, group: int, *rest: int) -> bool:
    values, labels = inputs.arrays[0], inputs.arrays[-1]
    if row.function == "histogram":
        edges = np.linspace(*HISTOGRAM_RANGE, row.groups + 1, dtype=row.dtype)
        edges[-1] = np.nextafter(edges[-1], np.inf)
        return bool(result == int(((values >= edges[group]) & (values < edges[group + 1])).sum()))
    xp, column = inputs.xp, values[:, *rest]
    if inputs.members:
        offsets, indices, weights = inputs.members
        entries = slice(int(offsets[group]), int(offsets[group + 1]))
        members = column[entries] if indices is None else column[indices[entries]]
        if weights is not None:
            return is_nearest(result, exact_dot(xp, members, weights[entries]))
    else:
        members = _widened(column.copy())[labels == group]
    if row.function == "bincount":
        return bool(result == len(members))
    if len(members) == 0:
        return bool(result == 0 if row.function == "group_sum" else np.isnan(result))
    if row.function == "group_max":
        return bool(result == members.max().item())
    total, count = exact_sum(xp, members), len(members)
    if row.function == "group_std":
        return is_nearest(result, exact_dot(xp, members, members) / count - (total / count) ** 2, 2)
    return is_nearest(result, total / count if row.function == "group_mean" else total)


def _terms(row: Row, xp: Any, operands: list[Any]) -> Any:
    formula = FORMULAS[row.formula]
    terms = formula.written_with(xp)(*operands)
    if not formula.is_elementary:
        return terms
    # The last bits of these functions are our own, so the library's can only be near them.
    own = gpureduce.map(formula.written_with(np), *operands).evaluate()
    if float(xp.abs(own - terms).max()) > 1e-5:
        raise AssertionError(f"{row.name}: the terms are wrong")
    return own


def _is_right(row: Row, inputs: Inputs, result: Any, output: tuple[Any, ...]) -> bool:
    if row.groups:
        return _is_right_group(row, inputs, result, *map(int, output))
    places = iter(output)
    index = tuple(
        slice(None) if d in row.axes else int(next(places)) for d in range(len(row.shape))
    )
    xp = inputs.xp
    values, *others = (
        (xp.broadcast_to(array, row.shape) if row.formula else array)[index].ravel()
        for array in inputs.arrays
    )
    if row.formula:
        values = _terms(row, xp, [values, *others])
    if inputs.where is not True:
        values = values[inputs.where[index].ravel()]
    if row.function == "count_leq":
        return bool(result == int((values <= others[0]).sum()))
    if row.function in ("max", "argmax", "any"):
        return bool(result == getattr(values, row.function)().item())
    if row.function == "nansum":
        values = values[~xp.isnan(values)]
    if row.twist in ("nan", "infinity"):
        return bool(np.isnan(result) if row.twist == "nan" else result == np.inf)
    if row.function in ("dot", "norm"):
        products = exact_dot(xp, values, others[0] if others else values)
        return is_nearest(result, products, 1 if others else 2)
    total, count = exact_sum(xp, values), len(values)
    if row.function in ("var", "std"):
        variance = exact_dot(xp, values, values) / count - (total / count) ** 2
        return is_nearest(result, variance, 2 if row.function == "std" else 1)
    return is_nearest(result, total / count if row.function.startswith("mean") else total)


def on_host(array: Any) -> Any:
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def check(row: Row, inputs: Inputs, result: Any) -> None:
    """Raise unless the first, the last and two random outputs are the exact answer."""
    size = math.prod(result.shape)
    for flat in {0, size - 1, *np.random.default_rng(2).integers(size, size=2).tolist()}:
        output = tuple(map(int, np.unravel_index(flat, result.shape)))
        if not _is_right(row, inputs, on_host(result[output])[()], output):
            raise AssertionError(f"{row.name}: output {flat} is wrong")


def check_peer(row: Row, name: str, result: Any, right: Any) -> None:
    """Raise unless a peer's result is roughly ours, since otherwise it does another job."""
    found, wanted = (on_host(array).astype(float) for array in (result, right))
    if np.abs(found - wanted).max() > 0.01 * np.abs(wanted).max():
        raise AssertionError(f"{row.name}: {name} computes something else")


def error_in_ulps(result: Any, right: Any) -> float:
    """The mean distance of the first 4,096 from the right results, in units in the last place."""
    found, wanted = (on_host(array.reshape(-1)[:4096]) for array in (result, right))
    return float(np.mean(np.abs(found.astype(float) - wanted) / np.abs(np.spacing(wanted))))
