"""Random inputs for a row: NumPy arrays on the host, CuPy arrays on the GPU."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from benchmarks.formulas import FORMULAS
from benchmarks.libraries import installed
from benchmarks.rows import Row

HISTOGRAM_RANGE = (-4.0, 4.0)
_DRAWN_AT_ONCE = 2**26  # rounding up to this lets rows of like size share their values


class Inputs(NamedTuple):
    xp: Any  # the module that holds them
    arrays: tuple[Any, ...]
    where: Any

    @property
    def nbytes(self) -> int:
        return int(sum(array.nbytes for array in self.arrays) + getattr(self.where, "nbytes", 0))


@lru_cache(maxsize=2)
def _draw(xp: Any, dtype: str, count: int, seed: int) -> Any:
    rng = xp.random.default_rng(seed)
    if np.dtype(dtype).kind == "i":
        limit = min(np.iinfo(dtype).max, 2**30)
        return rng.integers(-limit, limit, count, dtype="int32").astype(dtype)
    drawn = "float32" if dtype == "float16" else dtype
    return rng.standard_normal(count, dtype=drawn).astype(dtype, copy=False)


def _cancel(xp: Any, values: Any, axis: int) -> None:
    lines = xp.moveaxis(values, axis, 0)
    half = len(lines) // 2 - 1
    exponents = xp.random.default_rng(3).integers(-90, 90, lines[:half].shape, dtype="int32")
    lines[:half] = xp.ldexp(lines[:half], exponents)
    lines[half : 2 * half] = -lines[:half][::-1]


def _values(xp: Any, row: Row, operand: int) -> Any:
    count, start = math.prod(row.shape), int(row.twist == "shifted")
    dtype = "float64" if row.twist == "mixed" and operand == 1 else row.dtype
    drawn = count if xp is np or count < _DRAWN_AT_ONCE else count + -count % _DRAWN_AT_ONCE
    values = _draw(xp, dtype, drawn + 1, operand)[start : start + count].reshape(row.shape)
    if row.twist == "centred":
        return values - values.mean()
    if row.twist == "cancelling":
        _cancel(xp, values := values.copy(), row.axes[0])
    elif row.twist in ("nan", "infinity") or row.function == "nansum":
        values = values.copy()
        values[::1000] = np.inf if row.twist == "infinity" else np.nan
    return values


def _labels(xp: Any, row: Row) -> Any:
    rng = xp.random.default_rng(4)
    labels = rng.integers(0, row.groups, row.shape[0], dtype="int32")
    if row.twist == "skewed":
        labels[rng.random(len(labels), dtype="float32") < 0.9] = row.groups // 2
    return xp.sort(labels) if row.twist == "sorted" else labels


def _operands(xp: Any, row: Row) -> tuple[Any, ...]:
    formula = FORMULAS[row.formula]
    if row.formula == "potential":
        *places, mass = (xp.abs(_draw(xp, row.dtype, row.shape[0], seed)) for seed in range(4))
        return (*(place.reshape(-1, 1) for place in places), *places, mass)
    arrays = (_values(xp, row, operand) for operand in range(formula.arrays))
    return tuple(xp.abs(array) + 0.5 if formula.is_positive else array for array in arrays)


def make_inputs(row: Row) -> Inputs:
    xp = np if row.library == "numpy" else installed("cupy")
    if row.formula:
        return Inputs(xp, _operands(xp, row), True)
    count = {"bincount": 0, "count_leq": 2, "dot": 2}.get(row.function, 1)
    arrays = [_values(xp, row, operand) for operand in range(count)]
    if row.groups and row.function != "histogram":
        arrays.append(_labels(xp, row))
    masked = row.twist == "masked"
    where = xp.random.default_rng(5).random(row.shape, dtype="float32") < 0.7 if masked else True
    return Inputs(xp, tuple(a[..., 1:-1] if row.twist == "view" else a for a in arrays), where)
