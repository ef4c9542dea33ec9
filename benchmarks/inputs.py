"""Random inputs for a row: NumPy arrays on the host, CuPy arrays on the GPU."""

import math
from typing import Any, NamedTuple

import numpy as np

from benchmarks.libraries import installed
from benchmarks.rows import Row


class Inputs(NamedTuple):
    xp: Any  # the module that holds them
    arrays: tuple[Any, ...]
    where: Any

    @property
    def nbytes(self) -> int:
        return int(sum(array.nbytes for array in self.arrays) + getattr(self.where, "nbytes", 0))


def _values(xp: Any, rng: Any, row: Row) -> Any:
    count = math.prod(row.shape) + (row.twist == "shifted")
    if np.dtype(row.dtype).kind == "i":
        limit = min(np.iinfo(row.dtype).max, 2**30)
        return rng.integers(-limit, limit, count, dtype="int32").astype(row.dtype)
    drawn = "float32" if row.dtype == "float16" else row.dtype
    values = rng.standard_normal(count, dtype=drawn).astype(row.dtype, copy=False)
    if row.twist == "nan" or row.function == "nansum":
        values[::1000] = np.nan
    if row.twist == "cancelling":
        half = count // 2 - 1
        values[:half] = xp.ldexp(values[:half], rng.integers(-90, 90, half, dtype="int32"))
        values[half : 2 * half] = -values[:half][::-1]
    return values[row.twist == "shifted" :]


def make_inputs(row: Row) -> Inputs:
    xp = np if row.library == "numpy" else installed("cupy")
    rng = xp.random.default_rng(1)
    count = 2 if row.function in ("count_leq", "dot") else 1
    arrays = [_values(xp, rng, row).reshape(row.shape) for _ in range(count)]
    where = rng.random(row.shape, dtype="float32") < 0.7 if row.twist == "masked" else True
    return Inputs(xp, tuple(a[..., 1:-1] if row.twist == "view" else a for a in arrays), where)
