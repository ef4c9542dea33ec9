"""A Jacobi solver for the heat in a plate, whose test for convergence stores no differences.

The test has the same bits on every device, so the solver stops after the same sweep on each.
"""

from typing import Any

import numpy as np

import gpureduce as gr


def solve(plate: Any, tolerance: float) -> int:
    """Relax the inside of the plate in place, and return the number of sweeps."""
    inside, fresh = plate[1:-1, 1:-1], plate[1:-1, 1:-1].copy()
    neighbours = plate[:-2, 1:-1], plate[2:, 1:-1], plate[1:-1, :-2], plate[1:-1, 2:]
    # A map reads its arrays each time that it is used, so both are made once.
    relaxed = gr.map(lambda up, down, left, right: (up + down + left + right) / 4, *neighbours)
    change = gr.map(lambda new, old: abs(new - old), fresh, inside)

    for sweep in range(1, 100_000):
        relaxed.evaluate(fresh)
        has_converged = gr.max(change) <= tolerance
        inside[...] = fresh
        if has_converged:
            return sweep
    raise RuntimeError("the solver did not converge")


if __name__ == "__main__":
    plate = np.zeros((33, 33))
    plate[0] = 100
    sweeps = solve(plate, 1e-6)

    # By symmetry, the centre has a quarter of the hot edge's temperature.
    assert round(plate[16, 16], 2) == 25
    print(f"converged after {sweeps} sweeps; the centre is at {plate[16, 16]:.3f}")
