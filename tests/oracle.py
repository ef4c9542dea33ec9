"""The right answers, from Python integers and fractions. Shares no code with the product.

NumPy only holds and indexes the Python objects here; none of its arithmetic decides a result.
"""

import math
from fractions import Fraction

import numpy as np

# Every finite float64 is a whole multiple of 2**-SCALE.
SCALE = 1074
# name: (significant bits, exponent of the smallest normal number, of the largest)
FORMATS = {
    "float16": (11, -14, 15),
    "bfloat16": (8, -126, 127),
    "float32": (24, -126, 127),
    "float64": (53, -1022, 1023),
}


def is_float(dtype):
    return np.dtype(dtype).name in FORMATS


def python_values(array):
    """The elements as Python ints or floats, exactly."""
    array = np.asarray(array)
    if array.dtype == np.bool_:
        array = np.asarray(array.view(np.uint8) != 0, np.int64)
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return (array.astype(np.float64) if is_float(array.dtype) else array).astype(object)


def round_to(exact, dtype):
    """The Python float that is `exact` rounded to nearest, ties to even, in a float type."""
    if isinstance(exact, float) and not math.isfinite(exact):
        return exact
    magnitude = abs(Fraction(exact))
    if magnitude == 0:
        return 0.0
    bits, lowest, highest = FORMATS[np.dtype(dtype).name]
    exponent = magnitude.numerator.bit_length() - magnitude.denominator.bit_length()
    exponent -= magnitude < Fraction(2) ** exponent
    quantum = max(exponent, lowest) - bits + 1
    steps = round(magnitude / Fraction(2) ** quantum)
    too_large = steps.bit_length() + quantum > highest + 1
    rounded = math.inf if too_large else math.ldexp(steps, quantum)
    return -rounded if exact < 0 else rounded


def as_result(exact, dtype):
    """An object array of exact values, rounded or wrapped into `dtype`."""
    exact = np.asarray(exact, object)
    dtype = np.dtype(dtype)
    if is_float(dtype):
        values = [round_to(value, dtype) for value in exact.flat]
        result = np.array(values, np.float64).astype(dtype)
        result[np.isnan(values)] = np.array(math.nan).astype(dtype)
    elif dtype == np.bool_:
        result = np.array([value != 0 for value in exact.flat], bool)
    else:
        result = np.array([int(value) % 2**64 for value in exact.flat], np.uint64).astype(dtype)
    return result.reshape(exact.shape)


def _rows(values, axis, where):
    """Each output's included elements, and the shape of the outputs."""
    axes = range(values.ndim) if axis is None else np.atleast_1d(axis).astype(int) % values.ndim
    axes = sorted(axes)
    kept = [d for d in range(values.ndim) if d not in axes]
    shape = [values.shape[d] for d in kept]
    flat = (math.prod(shape), math.prod(values.shape[d] for d in axes))
    rows = values.transpose(kept + axes).reshape(flat)
    if where is True:
        return rows.tolist(), shape
    mask = np.asarray(where).view(np.uint8) != 0
    mask = np.broadcast_to(mask, values.shape).transpose(kept + axes).reshape(flat)
    return [row[keep].tolist() for row, keep in zip(rows, mask, strict=True)], shape


def _scaled(value):
    numerator, denominator = value.as_integer_ratio()
    return numerator << SCALE + 1 - denominator.bit_length()


def exact_sum(values):
    """A Fraction, or the float NaN or infinity that IEEE 754 gives."""
    try:
        return Fraction(sum(map(_scaled, values)), 1 << SCALE)
    except (ValueError, OverflowError):
        special = sum(value for value in values if not math.isfinite(value))
        return math.nan if math.isnan(special) else special


def exact_mean(values):
    return exact_sum(values) / len(values) if values else math.nan


def _reduce(function, values, axis, where, dtype):
    rows, shape = _rows(values, axis, where)
    exact = np.empty(len(rows), object)
    exact[:] = [function(row) for row in rows]
    return as_result(exact.reshape(shape), dtype)


def _native(array):
    return np.dtype(np.asarray(array).dtype.type)


def total(a, axis=None, dtype=None, where=True):
    own = _native(a)
    natural = own if is_float(own) else np.uint64 if own.kind == "u" else np.int64
    return _reduce(exact_sum, python_values(a), axis, where, dtype or natural)


def mean(a, axis=None, dtype=None, where=True):
    natural = _native(a) if is_float(_native(a)) else np.float64
    return _reduce(exact_mean, python_values(a), axis, where, dtype or natural)


def _operand(value, other):
    """A built-in number against a float array is first rounded to the array's type."""
    if type(value) not in (int, float):
        return python_values(value)
    weak = type(other) not in (int, float) and is_float(np.asarray(other).dtype)
    return np.array(round_to(value, np.asarray(other).dtype) if weak else value, object)


def count_leq(x, y, axis=None, where=True):
    left, right = np.broadcast_arrays(_operand(x, y), _operand(y, x))
    # Python compares an int with a float exactly.
    hits = np.array([a <= b for a, b in zip(left.flat, right.flat, strict=True)], object)
    return _reduce(sum, hits.reshape(left.shape), axis, where, np.int64)


def assert_same_bits(actual, expected, context=""):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if actual.tobytes() != expected.tobytes():
        bits = f"u{actual.itemsize}"
        wrong = np.flatnonzero(actual.ravel().view(bits) != expected.ravel().view(bits))
        raise AssertionError(
            f"{context}: {len(wrong)} of {actual.size} results differ; the first, at {wrong[0]}, "
            f"is {actual.flat[wrong[0]]!r} and should be {expected.flat[wrong[0]]!r}"
        )
