"""Random inputs for a row: NumPy arrays on the host, CuPy arrays on the GPU."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from benchmarks.formulas import FORMULAS
from benchmarks.libraries import installed
from benchmarks.rows import Row

HISTOGRAM_RANGE = (-4.0, 4.0)
_DRAWN_AT_ONCE = 2**26  # rounding up to this lets rows of like size share their values


class Members(NamedTuple):
    """The groups of a row that has no labels. The last two may be None."""

    offsets: Any
    indices: Any
    weights: Any


class Inputs(NamedTuple):
    xp: Any  # the module that holds them
    arrays: tuple[Any, ...]
    where: Any
    members: Members | None = None

    @property
    def nbytes(self) -> int:
        read = (*self.arrays, self.where, *(self.members or ()))
        return int(sum(getattr(array, "nbytes", 0) for array in read))


@lru_cache(maxsize=2)
def _draw(xp: Any, dtype: str, count: int, seed: int) -> Any:
    rng = xp.random.default_rng(seed)
    if dtype == "bool":
        return xp.full(count, False)
    if dtype.startswith("int"):
        limit = min(np.iinfo(dtype).max, 2**30)
        return rng.integers(-limit, limit, count, dtype="int32").astype(dtype)
    if dtype == "bfloat16":
        single = installed("torch").from_dlpack(_draw(xp, "float32", count, seed))
        return xp.from_dlpack(single.bfloat16())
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
    if row.function == "histogram" and row.twist == "skewed":
        return xp.where(_labels(xp, row) == row.groups // 2, values.dtype.type(0.5), values)
    if row.twist == "centred":
        return values - values.mean()
    if row.twist in ("constant", "two-valued"):
        return ((values > 0) | (row.twist == "constant")).astype(dtype)
    if row.twist == "sorted" and not row.groups:
        return xp.sort(values.ravel()).reshape(row.shape)
    if row.twist == "cancelling":
        _cancel(xp, values := values.copy(), row.axes[0])
    elif row.twist == "decided":
        (values := values.copy())[0] = True
    elif row.twist in ("nan", "infinity") or row.function.startswith("nan"):
        values = values.copy()
        values.reshape(-1)[::1000] = np.inf if row.twist == "infinity" else np.nan
    return values


def _labels(xp: Any, row: Row) -> Any:
    rng = xp.random.default_rng(4)
    labels = rng.integers(0, row.groups, row.shape[0], dtype="int32")
    if row.twist == "skewed":
        labels[rng.random(len(labels), dtype="float32") < 0.9] = row.groups // 2
    return xp.sort(labels) if row.twist == "sorted" else labels


def _members(xp: Any, row: Row) -> Members:
    entries = row.groups * row.members or row.shape[0]
    if row.grouped == "offsets" or row.twist == "skewed":
        labels = xp.sort(_labels(xp, replace(row, shape=(entries,))))
        offsets = xp.searchsorted(labels, xp.arange(row.groups + 1)).astype("int32")
    else:
        offsets = xp.arange(0, entries + 1, row.members, "int32")
    if row.grouped == "offsets":
        return Members(offsets, None, None)
    if row.grouped == "bags":
        rng = xp.random.default_rng(6)
        return Members(offsets, rng.integers(0, row.shape[0], entries, dtype="int32"), None)
    stencil = xp.array([-(128**2), -128, -1, 0, 1, 128, 128**2], "int32")
    indices = (xp.arange(row.groups, dtype="int32")[:, None] + stencil) % row.shape[0]
    return Members(offsets, indices.ravel(), _draw(xp, row.dtype, entries, 7))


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
    if row.grouped not in ("", "Groups"):
        return Inputs(xp, tuple(arrays), True, _members(xp, row))
    if row.groups and row.function != "histogram":
        arrays.append(_labels(xp, row))
    masked = row.twist == "masked"
    where = xp.random.default_rng(5).random(row.shape, dtype="float32") < 0.7 if masked else True
    return Inputs(xp, tuple(a[..., 1:-1] if row.twist == "view" else a for a in arrays), where)
