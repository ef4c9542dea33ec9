"""Five kernels that lose updates when they say `out[...] += ...`, each with a tally in its place.

Without a GPU they run on Numba's simulator.
"""

import os
from typing import Any

import numpy as np

import gpureduce as gr

HAS_GPU = len(gr.devices()) > 1
os.environ["NUMBA_ENABLE_CUDASIM"] = "0" if HAS_GPU else "1"

from numba import cuda  # noqa: E402

from gpureduce.numba import atomic_add  # noqa: E402


@cuda.jit
def count_leq(x: Any, y: Any, cells: Any) -> None:
    i = cuda.grid(1)
    if x[i] <= y[i]:
        atomic_add(cells, 0, 1)


@cuda.jit
def sum_columns(matrix: Any, cells: Any) -> None:
    row = cuda.grid(1)
    for column in range(matrix.shape[1]):
        atomic_add(cells, column, matrix[row, column])


@cuda.jit
def sum_columns_of_block(matrix: Any, cells: Any) -> None:
    column, row = cuda.grid(2)
    atomic_add(cells, column, matrix[row, column])


@cuda.jit
def sum_of_block(matrix: Any, cells: Any) -> None:
    row, column = cuda.grid(2)
    atomic_add(cells, 0, matrix[row, column])


@cuda.jit
def sum_vectors(field: Any, cells: Any) -> None:
    k, j, i = cuda.grid(3)
    for part in range(3):
        atomic_add(cells, part, field[i, j, k, part])


def run(kernel: Any, tally: gr.Tally, *arrays: Any) -> Any:
    kernel(*map(cuda.to_device, arrays), tally.cells)
    return np.asarray(tally.sum())


if __name__ == "__main__":
    five = np.arange(5)
    assert run(count_leq[1, 5], gr.Tally(()), five, five) == 5

    pairs = np.tile(np.float32([1, -1]), (1024, 1))
    assert run(sum_columns[4, 256], gr.Tally(2), pairs).tolist() == [1024, -1024]

    ramp = np.repeat(np.arange(128, dtype=np.float32)[:, None], 4, axis=1)
    assert run(sum_columns_of_block[1, (4, 128)], gr.Tally(4), ramp).tolist() == [8128] * 4

    assert run(sum_of_block[1, (8, 24)], gr.Tally(()), np.ones((8, 24), np.float32)) == 192

    side = 100 if HAS_GPU else 8
    field = np.tile([0.0, 1.0, 0.0], (side, side, side, 1))
    sums = run(sum_vectors[(1, side, side), side], gr.Tally(3), field)
    assert (sums / side**3).tolist() == [0, 1, 0]
    print("five kernels, and no update lost")
