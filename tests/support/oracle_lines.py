"""The right running sums and quantiles, from Python integers and fractions."""

import math
from fractions import Fraction

import numpy as np

from oracle import (
    Refused,
    _native,
    _rows,
    arranged,
    as_answer,
    as_result,
    is_float,
    python_values,
    remembered,
)

_UNIT = 1 << 1074  # every double is a whole number of these parts


def _running(values):
    total, special = 0, 0
    for value in values:
        if math.isfinite(value):
            above, below = value.as_integer_ratio()
            total += above * (_UNIT // below)
        else:
            special += value
        yield special if special != 0 else Fraction(total, _UNIT)


@remembered
def cumsum(a, axis=None, dtype=None, where=True, skipna=False):
    own = _native(a)
    natural = own if is_float(own) else np.uint64 if own.kind == "u" else np.int64
    values = np.where(np.asarray(where).view(np.uint8) != 0, python_values(a), 0)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        values = np.where(skipna & (values != values), 0, values)
    values = values.ravel() if axis is None else np.moveaxis(values, axis, -1)
    lines = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
    exact = np.array([list(_running(line)) for line in lines.tolist()], object)
    exact = exact.reshape(values.shape)
    return as_answer(exact if axis is None else np.moveaxis(exact, -1, axis), dtype, natural)


def _between(ordered, q, method):
    position = (len(ordered) - 1) * q
    below, above = math.floor(position), math.ceil(position)
    picked = {"lower": below, "higher": above, "nearest": round(position)}.get(method)
    if picked is not None or below == above:
        return ordered[below if picked is None else picked]
    a, b = ordered[below], ordered[above]
    if not (math.isfinite(a) and math.isfinite(b)) or a == b == 0:
        return a + b
    weight = Fraction(position) - below if method == "linear" else Fraction(1, 2)
    return Fraction(a) + weight * (Fraction(b) - Fraction(a))


def quantiles_of(values, fractions, method, skipna, nothing=math.nan):
    numbers = [value for value in values if value == value]
    if len(numbers) < len(values) and not skipna:
        return [math.nan] * len(fractions)
    numbers.sort(key=lambda value: (value, math.copysign(1, value)))
    return [_between(numbers, q, method) if numbers else nothing for q in fractions]


def _type_of(a, method):
    own = _native(a)
    return own if is_float(own) or method not in ("linear", "midpoint") else np.dtype(float)


@remembered
def quantile(a, q, axis=None, method="linear", where=True, skipna=False):
    rows, shape = _rows(python_values(a), axis, where)
    dtype, fractions = _type_of(a, method), np.ravel(q).tolist()
    nothing = math.nan if is_float(dtype) else 0
    exact = np.array(
        [quantiles_of(row, fractions, method, skipna, nothing) for row in rows], object
    )
    result = as_result(exact.T.reshape((*np.shape(q), *shape)), dtype)
    return result if is_float(dtype) or all(rows) or not fractions else Refused(ValueError, None)


def group_quantile(values, members, q, **options):
    """Along the first axis, for a list of each group's positions."""
    masks = np.broadcast_to(options.pop("where", True), values.shape)
    found = [quantile(values[own], q, 0, where=masks[own], **options) for own in members]
    return arranged(lambda *own: np.stack(own, np.ndim(q)), *found)
