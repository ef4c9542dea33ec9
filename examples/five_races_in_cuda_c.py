"""Runs the kernels of five_races.cu through CuPy, which needs a GPU."""

from pathlib import Path
from typing import Any

import cupy as cp
import numpy as np

import gpureduce as gr

source = Path(__file__).with_name("five_races.cu").read_text()
kernels = cp.RawModule(code=source, options=(f"-I{gr.get_include()}",))


def run(name: str, grid: Any, block: Any, tally: gr.Tally, *arguments: Any) -> Any:
    kernels.get_function(name)(grid, block, (*arguments, cp.asarray(tally.cells)))
    return np.asarray(tally.sum())


if __name__ == "__main__":
    five = cp.arange(5)
    assert run("count_leq", (1,), (5,), gr.Tally(()), five, five) == 5

    pairs = cp.tile(cp.array([1, -1], cp.float32), (1024, 1))
    assert run("sum_columns", (4,), (256,), gr.Tally(2), pairs, 2).tolist() == [1024, -1024]

    ramp = cp.repeat(cp.arange(128, dtype=cp.float32), 4)
    assert run("sum_columns_of_block", (1,), (4, 128), gr.Tally(4), ramp).tolist() == [8128] * 4

    assert run("sum_of_block", (1,), (8, 24), gr.Tally(()), cp.ones(192, cp.float32)) == 192

    field = cp.tile(cp.array([0.0, 1.0, 0.0]), (100, 100, 100, 1))
    sums = run("sum_vectors", (100, 100), (100,), gr.Tally(3), field)
    assert (sums / 100**3).tolist() == [0, 1, 0]
    print("five kernels, and no update lost")
