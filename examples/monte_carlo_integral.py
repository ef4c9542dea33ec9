"""The integral of exp(-x² - y²) over the unit disc, by Monte Carlo, with its standard error.

The samples come in batches, and the result does not depend on how they are cut.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

import gpureduce as gr

AREA = 4  # of the square from which the points are drawn


def integrand(x: Any, y: Any) -> Any:
    squared = x * x + y * y
    return np.where(squared <= 1, AREA * np.exp(-squared), 0)


def integrate(batches: Iterable[Any]) -> tuple[float, float]:
    samples = gr.Accumulator(variance=True)
    for points in batches:
        samples.add(gr.map(integrand, points[:, 0], points[:, 1]))
    return float(samples.mean()), float(samples.std(ddof=1)) / math.sqrt(samples.count)


if __name__ == "__main__":
    points = np.random.default_rng(0).uniform(-1, 1, (500_000, 2))
    estimate, error = integrate([points])

    assert integrate(np.array_split(points, 7)) == (estimate, error)
    exact = math.pi * (1 - 1 / math.e)
    assert abs(estimate - exact) < 4 * error
    print(f"{estimate:.4f} ± {error:.4f}; the integral is {exact:.4f}")
