"""The right answers, from Python integers and fractions. Shares no code with the product.

NumPy only holds and indexes the Python objects here; none of its arithmetic decides a result.
"""

import hashlib
import math
import operator
from fractions import Fraction
from functools import cache, partial, wraps
from typing import NamedTuple

import numpy as np

# name: (significant bits, exponent of the smallest normal number, of the largest)
FORMATS = {
    "float16": (11, -14, 15),
    "bfloat16": (8, -126, 127),
    "float32": (24, -126, 127),
    "float64": (53, -1022, 1023),
}


class Refused(NamedTuple):
    """An integer result that is an error, and what the call gives once its cure is applied.

    An overflow is cured by naming the type, and a choice from nothing by ``fill=0`` or an
    ``initial`` that is the type's end. Where there is no cure, ``cured`` is None.
    """

    error: type
    cured: object


def cured(answer):
    return answer.cured if isinstance(answer, Refused) else answer


def arranged(arrange, *answers):
    """Move the elements of some answers about. The result is refused if any of them is."""
    errors = [answer.error for answer in answers if isinstance(answer, Refused)]
    parts = [cured(answer) for answer in answers]
    result = None if any(part is None for part in parts) else arrange(*parts)
    return Refused(errors[0], result) if errors else result


def remembered(function):
    """A test asks the same questions on each device and pass, and the oracle is slow."""
    answers = {}

    def identity(value):
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, hashlib.sha1(value.tobytes()).digest()
        return type(value), repr(value)

    @wraps(function)
    def answer(*args, **options):
        key = (*map(identity, args), *((name, identity(value)) for name, value in options.items()))
        if key not in answers:
            if len(answers) > 5000:
                answers.clear()
            answers[key] = function(*args, **options)
        return answers[key]

    return answer


@cache
def _format_of(dtype):
    return FORMATS.get(np.dtype(dtype).name)


def is_float(dtype):
    return _format_of(dtype) is not None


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
    numerator, denominator = exact.as_integer_ratio()
    if numerator == 0:
        return exact if isinstance(exact, float) else 0.0
    bits, lowest, highest = _format_of(dtype)

    def over_power_of_two(power):
        return abs(numerator) << max(-power, 0), denominator << max(power, 0)

    exponent = numerator.bit_length() - denominator.bit_length()
    exponent -= operator.lt(*over_power_of_two(exponent))
    quantum = max(exponent, lowest) - bits + 1
    magnitude, step = over_power_of_two(quantum)
    steps, rest = divmod(magnitude, step)
    steps += 2 * rest > step or (2 * rest == step and steps % 2 == 1)
    too_large = steps.bit_length() + quantum > highest + 1
    rounded = math.inf if too_large else math.ldexp(steps, quantum)
    return -rounded if numerator < 0 else rounded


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


def as_answer(exact, dtype, natural):
    """The same in the type that was named, or else in the natural one, which must hold them."""
    result = as_result(exact, dtype or natural)
    wraps_around = result.dtype.kind in "iu" and result.tolist() != np.asarray(exact).tolist()
    return Refused(OverflowError, result) if wraps_around and not dtype else result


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


def _numerators(values):
    """Of finite values over their common denominator, a power of two; and that denominator."""
    ratios = [value.as_integer_ratio() for value in values]
    common = max(map(operator.itemgetter(1), ratios), default=1)
    bits = common.bit_length()
    return [above << bits - below.bit_length() for above, below in ratios], common


def exact_sum(values):
    """A Fraction, or the float NaN or infinity that IEEE 754 gives."""
    try:
        numerators, common = _numerators(values)
        return Fraction(sum(numerators), common)
    except (ValueError, OverflowError):
        special = sum(value for value in values if not math.isfinite(value))
        return math.nan if math.isnan(special) else special


def exact_mean(values):
    return exact_sum(values) / len(values) if values else math.nan


def _reduce(function, values, axis, where, dtype, natural=None):
    """`values` is an array, or a tuple of them, whose rows `function` then gets side by side."""
    arrays = np.broadcast_arrays(*values) if isinstance(values, tuple) else [values]
    rows, shapes = zip(*(_rows(array, axis, where) for array in arrays), strict=True)
    exact = np.array(list(map(function, *rows)), object).reshape(shapes[0])
    return as_answer(exact, dtype, natural)


def _native(array):
    return np.dtype(np.asarray(array).dtype.type)


def total(a, axis=None, dtype=None, where=True):
    own = _native(a)
    natural = own if is_float(own) else np.uint64 if own.kind == "u" else np.int64
    return _reduce(exact_sum, python_values(a), axis, where, dtype, natural)


def mean(a, axis=None, dtype=None, where=True):
    natural = _native(a) if is_float(_native(a)) else np.float64
    return _reduce(exact_mean, python_values(a), axis, where, dtype, natural)


def _operand(value, other):
    """A built-in number against a float array is first rounded to the array's type."""
    if type(value) not in (int, float):
        return python_values(value)
    weak = type(other) not in (int, float) and is_float(np.asarray(other).dtype)
    return np.array(round_to(value, np.asarray(other).dtype) if weak else value, object)


@remembered
def count(relation, x, y, axis=None, where=True):
    left, right = np.broadcast_arrays(_operand(x, y), _operand(y, x))
    # Python compares an int with a float exactly.
    hits = np.array(list(map(relation, left.flat, right.flat)), object)
    return _reduce(sum, hits.reshape(left.shape), axis, where, np.int64)


def count_leq(x, y, axis=None, where=True):
    return count(operator.le, x, y, axis, where)


def _is_finite(values):
    return all(map(math.isfinite, values))


def exact_root(value):
    """A Fraction that rounds as the square root does, in every float type."""
    if isinstance(value, float):
        return value
    scale = 80 + value.denominator.bit_length()
    root = math.isqrt((value.numerator << 2 * scale) // value.denominator)
    inexact = root * root * value.denominator != value.numerator << 2 * scale
    return Fraction(2 * root + inexact, 2 << scale)


def exact_variance(values, ddof=0):
    n = len(values)
    if n == 0 or n <= ddof or not _is_finite(values):
        return math.nan
    numerators, common = _numerators(values)
    whole = sum(numerators)
    deviations = [n * numerator - whole for numerator in numerators]
    squares = Fraction(sum(map(operator.mul, deviations, deviations)), (n * common) ** 2)
    return squares / (n - Fraction(ddof))


def complex_spread(name, parts, ddof):
    """The `var` or `std` of each row of complex numbers, whose parts lie along a last axis."""
    exact = [
        sum(exact_variance(part.tolist(), ddof) for part in row.T) for row in python_values(parts)
    ]
    return as_result(list(map(exact_root, exact)) if name == "std" else exact, parts.dtype)


def exact_dot(xs, ys):
    if not (_is_finite(xs) and _is_finite(ys)):
        pairs = zip(xs, ys, strict=True)
        return exact_sum([float(x) * y for x, y in pairs if not _is_finite((x, y))])
    (xs, x_common), (ys, y_common) = _numerators(xs), _numerators(ys)
    return Fraction(sum(map(operator.mul, xs, ys)), x_common * y_common)


def exact_average(values, weights):
    weight, products = exact_sum(weights), exact_dot(values, weights)
    if weight == 0 or isinstance(weight, float):
        return math.nan
    return (
        products * (1 if weight > 0 else -1) if isinstance(products, float) else products / weight
    )


def _extreme(choose, values, dtype):
    if any(map(math.isnan, values)) or (not values and is_float(dtype)):
        return math.nan
    if not values:
        ends = (0, 1) if dtype == np.bool_ else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return ends[choose is min]
    best = choose(values)
    if best != 0:
        return best
    return choose((value for value in values if value == 0), key=partial(math.copysign, 1))


def position(choose, values, places):
    """The first NaN, or else the first of equals. An empty slice raises ValueError."""
    nans = list(map(math.isnan, values))
    return places[nans.index(True) if any(nans) else values.index(choose(values))]


def included(a, where, skips_nan):
    """`where`, without the NaNs of `a` if those are skipped."""
    if not skips_nan:
        return where
    values = python_values(a)
    numbers = ~np.array(list(map(math.isnan, values.flat)), bool).reshape(values.shape)
    return np.asarray((np.asarray(where).view(np.uint8) != 0) & numbers)


def _float_type(a):
    return _native(a) if is_float(_native(a)) else np.float64


def _selection(name, a, axis, where, dtype):
    values, choose = python_values(a), min if name.endswith("min") else max
    if 0 in (
        values.shape if axis is None else [values.shape[d] for d in np.atleast_1d(axis).astype(int)]
    ):
        raise ValueError("an empty axis")
    if name.startswith("arg"):
        places = np.arange(values.size).reshape(values.shape)
        places = places if axis is None else np.indices(values.shape)[axis]
        numbered = values, places
        return _reduce(partial(position, choose), numbered, axis, where, dtype or np.int64)
    dtype = np.dtype(dtype or _native(a))
    own = dtype if is_float(dtype) else _native(a)
    found = _reduce(lambda row: _extreme(choose, row, own), values, axis, where, dtype)
    return (
        found
        if is_float(dtype) or all(_rows(values, axis, where)[0])
        else Refused(ValueError, found)
    )


@remembered
def of_one_array(name, a, axis=None, where=True, dtype=None, ddof=0):
    """What the function of that name gives."""
    where, name = included(a, where, name.startswith("nan")), name.removeprefix("nan")
    halves = {"minmax": ("min", "max"), "mean_var": ("mean", "var")}
    if name in halves:
        both = tuple(of_one_array(half, a, axis, where, dtype, ddof) for half in halves[name])
        return Refused(ValueError, None) if isinstance(both[0], Refused) else both
    if name in ("sum", "mean"):
        return (total if name == "sum" else mean)(a, axis, dtype, where)
    if name.endswith(("min", "max")):
        return _selection(name, a, axis, where, dtype)
    function, natural = {
        "count_nonzero": (lambda row: sum(map(bool, row)), np.int64),
        "any": (any, bool),
        "all": (all, bool),
        "var": (lambda row: exact_variance(row, ddof), _float_type(a)),
        "std": (lambda row: exact_root(exact_variance(row, ddof)), _float_type(a)),
        "norm": (lambda row: exact_root(exact_dot(row, row)), _float_type(a)),
    }[name]
    return _reduce(function, python_values(a), axis, where, dtype, natural)


def _common_type(*types):
    try:
        return np.result_type(*types)
    except TypeError:  # NumPy does not promote bfloat16 with a type that it cannot hold
        return np.result_type(*(np.float32 if kind.name == "bfloat16" else kind for kind in types))


@remembered
def dot(x, y, axis=-1, where=True, dtype=None):
    """Along any axes of the broadcast pair."""
    common = _common_type(_native(x), _native(y))
    natural = common if is_float(common) else np.uint64 if common.kind == "u" else np.int64
    return _reduce(exact_dot, (python_values(x), python_values(y)), axis, where, dtype, natural)


@remembered
def average(a, weights, axis=None, where=True, dtype=None, skipna=False):
    natural = _common_type(_native(a), _native(weights)) if is_float(_native(a)) else np.float64
    pairs = python_values(a), python_values(weights)
    return _reduce(exact_average, pairs, axis, included(a, where, skipna), dtype or natural)


def assert_same_bits(actual, expected, context=""):
    if isinstance(actual, Refused) or isinstance(expected, Refused):
        errors = [getattr(own, "error", None) for own in (actual, expected)]
        assert errors[0] is errors[1], (context, errors)
        if expected.cured is not None:
            assert_same_bits(actual.cured, expected.cured, context)
        return
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple), context
        for pair in zip(actual, expected, strict=True):
            assert_same_bits(*pair, context)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    if actual.tobytes() != expected.tobytes():
        bits = f"u{actual.itemsize}"
        wrong = np.flatnonzero(actual.ravel().view(bits) != expected.ravel().view(bits))
        raise AssertionError(
            f"{context}: {len(wrong)} of {actual.size} results differ; the first, at {wrong[0]}, "
            f"is {actual.flat[wrong[0]]!r} and should be {expected.flat[wrong[0]]!r}"
        )
