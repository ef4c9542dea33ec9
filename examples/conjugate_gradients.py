"""Conjugate gradients on a SciPy sparse matrix, with the same iterates on every device.

Each row of A @ p and each dot product is rounded once, so every device gives the same bits.
"""

from typing import Any

import numpy as np
import scipy.sparse

import gpureduce as gr


def add_multiple(a: Any, factor: float, b: Any) -> Any:
    return gr.map(lambda a, b: a + factor * b, a, b).evaluate()


def solve(matrix: Any, b: Any, device: str) -> list[np.ndarray]:
    """Return every iterate, up to the first whose residual is below 1e-10 of ``b``."""
    arrays = matrix.indptr, matrix.indices, matrix.data, b, np.zeros_like(b)
    offsets, columns, entries, residual, x = (
        array if device == "cpu" else gr.to_device(array, device) for array in arrays
    )
    rows = gr.Groups.from_offsets(offsets, columns)
    direction, iterates = residual, []
    square = first_square = float(gr.dot(residual, residual))
    while square > 1e-20 * first_square:
        product = gr.group_sum(direction, rows, weights=entries)  # matrix @ direction
        step = square / float(gr.dot(direction, product))
        x, residual = add_multiple(x, step, direction), add_multiple(residual, -step, product)
        earlier, square = square, float(gr.dot(residual, residual))
        direction = add_multiple(residual, square / earlier, direction)
        iterates.append(np.asarray(x))
    return iterates


if __name__ == "__main__":
    # This is Poisson's equation on a grid of 20 by 20 points.
    line = scipy.sparse.diags_array([-1.0, 2, -1], offsets=[-1, 0, 1], shape=(20, 20))
    laplacian = scipy.sparse.kronsum(line, line, format="csr")
    source = np.random.default_rng(0).normal(size=400)

    on_cpu = solve(laplacian, source, "cpu")
    assert np.allclose(laplacian @ on_cpu[-1], source)
    for gpu in gr.devices()[1:]:
        assert np.array_equal(solve(laplacian, source, gpu), on_cpu)
    print(f"{len(on_cpu)} iterations, each the same on {', '.join(gr.devices())}")
