"""The energy of N bodies, from all N² pairs, of which none is stored.

It has the same bits in whatever order the bodies come. Pass GPU arrays to run it on the GPU.
"""

from typing import Any

import numpy as np

import gpureduce as gr

SOFTENING = 1e-4


def pair_energy(xi: Any, yi: Any, zi: Any, mi: Any, xj: Any, yj: Any, zj: Any, mj: Any) -> Any:
    squared = (xi - xj) ** 2 + (yi - yj) ** 2 + (zi - zj) ** 2
    # A body does not attract itself, and each pair comes twice.
    return np.where(squared > 0, -0.5 * (mi * mj) / np.sqrt(squared + SOFTENING), 0)


def energy(position: Any, velocity: Any, mass: Any) -> float:
    bodies = [position[:, 0], position[:, 1], position[:, 2], mass]
    total = gr.Accumulator()
    total.add(gr.map(pair_energy, *(column[:, None] for column in bodies), *bodies))
    total.add(gr.map(lambda v, m: 0.5 * m * v**2, velocity, mass[:, None]))
    return float(total.sum())


if __name__ == "__main__":
    rng, count = np.random.default_rng(0), 1000
    position, velocity = rng.normal(size=(2, count, 3))
    mass = rng.uniform(0, 2 / count, count)

    found, order = energy(position, velocity, mass), rng.permutation(count)
    assert energy(position[order], velocity[order], mass[order]) == found
    print(f"energy of {count} bodies, in any order: {found!r}")
