"""The right answers for groups and bins: each group is picked out, and put to the oracle."""

import math
from fractions import Fraction
from itertools import pairwise

import numpy as np

import oracle

NAMES = ["sum", "mean", "var", "std", "min", "max", "count", "argmin", "argmax", "first", "last"]


def _by_position(name, values, kept, rows, dtype):
    """Rows are in rising order, and lie along axis 0."""
    is_end = name in ("first", "last")
    dtype = dtype or (values.dtype.newbyteorder("=") if is_end else np.int64)
    found = []
    for column in np.ndindex(values.shape[1:]):
        own = [row for row in rows if kept[row, *column]]
        numbers = oracle.python_values(values[own, *column]).tolist()
        if not own:
            found.append(-1 if not is_end else math.nan if oracle.is_float(dtype) else 0)
        elif is_end:
            found.append(numbers[0 if name == "first" else -1])
        else:
            found.append(oracle.position(min if name == "argmin" else max, numbers, own))
    return oracle.as_result(found, dtype).reshape(values.shape[1:])


def of_members(name, values, members, axis=0, weights=None, fill=None, **options):
    """What `group_<name>` gives for groups that are lists of positions, with lists of weights."""
    skipna, dtype = options.get("skipna", False), options.get("dtype")
    where = oracle.included(values, options.get("where", True), skipna)
    kept = np.broadcast_to(np.asarray(where).view(np.uint8) != 0, values.shape)
    if name == "count":
        name, values = "sum", np.ones(values.shape, np.int64)
    # One more element, left out, so that no group is an empty axis. One more group gives the type.
    values, kept = (np.moveaxis(array, axis, 0) for array in (values, kept))
    spare, padding = len(values), [(0, 1)] + [(0, 0)] * (values.ndim - 1)
    values, kept = (np.pad(array, padding) for array in (values, kept))
    results = []
    for group, rows in enumerate([*members, []]):
        at = [*rows, spare]
        if name in NAMES[-4:]:
            result = _by_position(name, values, kept, sorted(rows), dtype)
        elif weights is None:
            result = oracle.of_one_array(
                name, values[at], 0, kept[at], dtype, options.get("ddof", 0)
            )
        else:
            own = np.pad(weights[group], padding[: weights[group].ndim])
            own = own[..., *[None] * (values.ndim - own.ndim)]
            weigh = oracle.dot if name == "sum" else oracle.average
            result = weigh(values[at], np.broadcast_to(own, kept[at].shape), 0, kept[at], dtype)
        error = getattr(result, "error", None)
        result, is_empty = np.array(oracle.cured(result)), ~kept[at].any(0)
        chooses = name in ("min", "max", "first", "last") and not oracle.is_float(result.dtype)
        if fill is not None or chooses:
            result[is_empty] = 0 if fill is None else fill
            error = ValueError if fill is None and is_empty.any() else None if chooses else error
        results.append(oracle.Refused(error, result) if error and group < len(members) else result)
    return oracle.arranged(lambda *own: np.moveaxis(np.stack(own)[:-1], 0, axis), *results)


@oracle.remembered
def grouped(name, values, labels, size, axis=0, weights=None, where=True, **options):
    """What `group_<name>` gives, with mode="drop"."""
    axis %= values.ndim
    flat = (*values.shape[:axis], labels.size, *values.shape[axis + labels.ndim :])
    where = np.broadcast_to(where, values.shape).reshape(flat)
    members = {group: [] for group in range(size)}
    for position, label in enumerate(oracle.python_values(labels).flat):
        members.get(label, []).append(position)
    if weights is not None:
        if np.ndim(weights) > labels.ndim:
            weights = np.moveaxis(np.broadcast_to(weights, values.shape).reshape(flat), axis, 0)
        else:
            weights = np.broadcast_to(weights, labels.shape).ravel()
        weights = [weights[rows] for rows in [*members.values(), []]]
    values = values.reshape(flat)
    return of_members(name, values, members.values(), axis, weights, where=where, **options)


@oracle.remembered
def segmented(name, values, offsets, indices=None, axis=0, weights=None, **options):
    """What `group_<name>` gives for `Groups.from_offsets`, with mode="drop"."""
    length = values.shape[axis]
    rows = list(range(length)) if indices is None else indices.tolist()
    entries = [
        [entry for entry in range(begin, end) if 0 <= rows[entry] < length]
        if 0 <= begin <= end <= len(rows)
        else []
        for begin, end in pairwise(offsets.tolist())
    ]
    if weights is not None:
        weights = [np.broadcast_to(weights, len(rows))[own] for own in [*entries, []]]
    members = [[rows[entry] for entry in own] for own in entries]
    return of_members(name, values, members, axis, weights, **options)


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
