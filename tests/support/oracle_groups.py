"""The right answers for groups and bins: each group is picked out, and put to the oracle."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

import oracle

NAMES = ["sum", "mean", "var", "std", "min", "max", "count"]


@oracle.remembered
def grouped(name, values, labels, size, axis=0, skipna=False, where=True, dtype=None, ddof=0):
    """What `group_<name>` gives, with mode="drop"."""
    kept = np.broadcast_to(np.asarray(oracle.included(values, where, skipna)), values.shape)
    if name == "count":
        name, values = "sum", np.ones(values.shape, np.int64)
    # One more element, left out, so that no group is an empty axis.
    padding = [(0, d == axis % values.ndim) for d in range(values.ndim)]
    values, kept = (np.pad(array, np.array(padding, int)) for array in (values, kept))
    members = {group: [len(labels)] for group in range(size)}
    for position, label in enumerate(oracle.python_values(labels)):
        members.get(label, []).append(position)
    results = [
        oracle.of_one_array(name, values.take(at, axis), axis, kept.take(at, axis), dtype, ddof)
        for at in [*members.values(), [len(labels)]]
    ]
    return np.stack(results, axis).take(range(size), axis)


def bins_of(values, edges):
    """NumPy's bin for each value, or -1."""
    found = np.searchsorted(edges, values.ravel(), "right") - 1
    found[values.ravel() == edges[-1]] = len(edges) - 2
    return np.where(found < len(edges) - 1, found, -1)


def _divide(numerator, denominator):
    if denominator == 0:
        return math.nan if numerator == 0 else math.copysign(math.inf, numerator)
    return numerator / denominator


def density(weights, bins, edges):
    """For finite weights and edges."""
    weights, edges = oracle.python_values(weights).ravel(), oracle.python_values(edges)
    sums = [oracle.exact_sum(weights[bins == i].tolist()) for i in range(len(edges) - 1)]
    areas = [(Fraction(b) - Fraction(a)) * sum(sums) for a, b in pairwise(edges)]
    return oracle.as_result(list(map(_divide, sums, areas)), np.float64)
