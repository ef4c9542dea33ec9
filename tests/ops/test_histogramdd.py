"""`histogramdd` and `histogram2d` have NumPy's edges and bins, and exact sums and densities."""

import math
from fractions import Fraction

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits, round_to
from places import on_host

UNEVEN = np.r_[-2, -2, np.geomspace(0.01, 2, 70), 2]
GRIDS = [
    (7, None),
    ([3, 100], [(-1, 1.1), None]),
    ([1, 2], [(0, 0), (np.float32(-0.3), np.float32(0.7))]),
    ([np.linspace(-1, 2, 31), [-np.inf, 0, 0.1, np.inf]], None),
    ([UNEVEN, np.arange(-3, 40)], None),
]


def points(dtype, bins, range):
    """Ordinary points, and those on each edge and beside it."""
    rng = bank.generator(dtype.name)
    sample = (rng.standard_normal((200, 2)) * (1 if dtype.kind == "f" else 9)).astype(dtype)
    if dtype.kind != "f":
        return sample
    edges = [own[np.isfinite(own)].astype(dtype) for own in np.histogramdd(sample, bins, range)[1]]
    near = [np.r_[own, np.nextafter(own[1:], -9), np.nextafter(own[:-1], 9)] for own in edges]
    count = 2 * max(map(len, near))
    return np.r_[sample, np.stack([rng.permutation(np.resize(own, count)) for own in near], 1)]


def assert_like_numpy(found, expected):
    assert_same_bits((on_host(found[0]), *map(on_host, found[1])), (expected[0], *expected[1]))


@over("dtype", [np.dtype(name) for name in ("float32", "float64", "int16")])
def test_edges_and_counts_are_numpys(place, dtype):
    for bins, range in GRIDS:
        sample = points(dtype, bins, range)
        assert_like_numpy(
            place(gr.histogramdd, sample, bins, range), np.histogramdd(sample, bins, range)
        )


def test_a_point_just_beyond_the_last_edge_is_not_counted(place):
    x, y = np.array([1 + 2.0**-52, 1, np.nan, np.inf, 0.5]), np.array([0.5, 0.5, 0.5, 0.5, np.nan])
    counts, *_ = place(gr.histogram2d, x, y, 2, [(0, 1), (0, 1)])
    assert_same_bits(counts, np.array([[0.0, 0], [0, 1]]))


def test_a_repeated_grid_serves_other_arrays_and_types():
    x, y = bank.make(bank.ordinary, (2, 50), np.dtype("float64"))
    for pair in [(x, y), (y, x), (x, x), (x.astype("f4"), y), (x, y.astype("i1"))]:
        grid = 5, [(-1, 1), (-1, 1)]
        assert_same_bits(gr.histogram2d(*pair, *grid), np.histogram2d(*pair, *grid))


def test_the_forms_of_the_arguments():
    x, y, z = bank.make(bank.ordinary, (3, 50), np.dtype("float64"))
    for bins in (3, [2, 3], [-1, 0, 2], np.array([4, 2]), [[-1, 0, 1], 2]):
        assert_same_bits(
            gr.histogram2d(x.astype("f4"), y, bins), np.histogram2d(x.astype("f4"), y, bins)
        )
    for sample in (x, list(x), (x, y, z), [list(x), list(y)], np.empty((0, 2)), x[:, None] > 0):
        expected = np.histogramdd(sample * 1 if isinstance(sample, np.ndarray) else sample, 2)
        assert_like_numpy(gr.histogramdd(sample, 2), expected)
    terms = gr.map(np.multiply, x[:, None], np.array([1.0, 3]))
    assert_like_numpy(gr.histogramdd(terms, 4), np.histogramdd((x, x * 3), 4))
    many = bank.make(bank.ordinary, (99, 13), x.dtype)
    grid = [2, *[1] * 10, 3, 2], [(-2, 2)] * 13
    assert_like_numpy(gr.histogramdd(many, *grid), np.histogramdd(many, *grid))
    large = 2**62 + np.arange(40)
    assert_like_numpy(gr.histogramdd(large, [large[::3]]), np.histogramdd(large, [large[::3]]))


def test_a_point_with_a_masked_coordinate_or_weight_is_left_out():
    x, y, weights = bank.make(bank.ordinary, (3, 50), np.dtype("float64")).round(1) * 10
    masked = np.ma.masked_greater(x, 9), np.ma.masked_less(y, -9), np.ma.masked_equal(weights, 1)
    kept = (x <= 9) & (y >= -9) & (weights != 1) & (x != 2)
    for bins in (3, [UNEVEN, 3]):
        found = gr.histogram2d(*masked[:2], bins, weights=masked[2], where=x != 2)
        assert_same_bits(found, np.histogram2d(x[kept], y[kept], bins, weights=weights[kept]))


def exact_cells(sample, edges, weights, density):
    cells = np.zeros([len(own) - 1 for own in edges], object)
    for point, weight in zip(sample, weights.tolist(), strict=True):
        cells += np.histogramdd(point[None], edges)[0].astype(int).astype(object) * Fraction(weight)
    if density:
        widths = [np.diff([Fraction(edge) for edge in own.tolist()]) for own in edges]
        cells = cells / cells.sum() / np.multiply.outer(*widths)
    return np.vectorize(round_to, [float])(cells, "float64")


@pytest.mark.parametrize("density", [False, True])
def test_weights_and_densities_are_rounded_once(place, density):
    sample = bank.make(bank.ordinary, (40, 2), np.dtype("float64"))
    hard = [bank.make(bank.cancelling, (40,), np.dtype(name)) for name in ("float32", "float64")]
    for weights in [None, *hard, np.arange(40) * 2**57 + 1]:
        found, edges = place(gr.histogramdd, sample, (3, 2), [(-1, 1.1), None], density, weights)
        weights = np.ones(40) if weights is None else weights
        assert_same_bits(found, exact_cells(sample, list(map(on_host, edges)), weights, density))


def test_densities_that_are_not_finite():
    x, y = [0.5, 1, 3], [0.5] * 3
    for bins, weights in [
        ([[0, 1, 1], 1], None),
        ([[0, 2, math.inf], 1], None),
        (2, [1, -1, 0]),
        (2, [1, math.inf, 0]),
    ]:
        with np.errstate(all="ignore"):
            expected = np.histogram2d(x, y, bins, density=True, weights=weights)[0]
        np.testing.assert_allclose(
            gr.histogram2d(x, y, bins, density=True, weights=weights)[0], expected
        )


@pytest.mark.parametrize(
    ("sample", "options", "error", "message"),
    [
        ([[1, 2], [1]], {}, ValueError, "vectors of one length"),
        (np.ones((2, 2, 2)), {}, ValueError, "a row for each point"),
        (np.ones((4, 2)), {"bins": [1, 2, 3]}, ValueError, "one entry for each of the 2"),
        (np.ones((4, 2)), {"range": 5}, ValueError, "one entry for each of the 2"),
        (np.ones((4, 2), complex), {}, TypeError, "a coordinate has type complex128"),
        (np.ones((4, 2)), {"range": [(0, 1)]}, ValueError, "one entry for each of the 2"),
        (np.ones((4, 2)), {"range": (0, 1)}, ValueError, "the lower and the upper end"),
        (np.ones((4, 2)), {"bins": 0}, ValueError, "positive"),
        (np.ones((4, 2)), {"bins": "auto"}, TypeError, "only histogram takes a rule"),
        (np.ones((4, 1)), {"bins": [[1, 0]]}, ValueError, "monotonically"),
        (np.ones((4, 2)), {"weights": np.ones(3)}, ValueError, "weights"),
        (np.full((4, 2), np.nan), {}, ValueError, "not finite"),
        (np.ones((4, 2), complex), {}, TypeError, "complex"),
        (np.ones((4, 9)), {"bins": 1000}, MemoryError, "cells"),
    ],
)
def test_refusals(sample, options, error, message):
    with pytest.raises(error, match=message):
        gr.histogramdd(sample, **options)
