"""The elementary functions are within 1 ulp, with the same bits on every device."""

import functools
import itertools
import math
import os
import runpy
from pathlib import Path

import mpmath
import numpy as np
import pytest

import every_float32
import formulas
import gpureduce as gr
from every_float32 import UNARY

NAMES = [*UNARY, "pow"]
DTYPES = ["float32", "float64"]
SAMPLES = int(os.environ.get("ELEMENTARY_SAMPLES", 500))  # This many of each kind go to mpmath.
MANY_SAMPLES = 10_000  # This many of each kind are compared by bits.
INF, NAN = math.inf, math.nan

mp = mpmath.mp.clone()
mp.prec = 120

each_function = pytest.mark.parametrize("name", NAMES)
each_type = pytest.mark.parametrize("dtype", DTYPES)


def ufunc(name):
    return np.power if name == "pow" else getattr(np, name)


def cpu(name, *arguments):
    return gr.map(ufunc(name), *arguments).evaluate(device="cpu")


def bits(array):
    return array.view(f"u{array.itemsize}")


def neighbours(values, dtype, reach=4):
    """The floats within `reach` steps of each value, with both signs."""
    centres = np.abs(np.array(values, dtype)).view(f"i{np.dtype(dtype).itemsize}")
    near = (centres[:, None] + np.arange(-reach, reach + 1, dtype=centres.dtype)).view(dtype)
    return np.concatenate([near.ravel(), -near.ravel()])


def any_floats(rng, dtype, count):
    return np.frombuffer(rng.bytes(count * np.dtype(dtype).itemsize), dtype)


def scattered(rng, lowest, highest, count):
    """Numbers of both signs whose binary exponents are spread evenly."""
    return rng.choice([-1, 1], count) * 2 ** rng.uniform(lowest, highest, count)


@functools.cache
def nearest_to_right_angles(dtype, spare_bits=0):
    """For each size of the last place, the float that is nearest to a multiple of pi/2.

    Its significand is the denominator of a convergent of the last place divided by pi/2. It leaves
    the highest `spare_bits` clear, so that small multiples of it are exact.
    """
    info = np.finfo(dtype)
    one = 2**1400
    with mp.workprec(1400):
        quadrants = int(one * 2 / mp.pi)
    found = []
    for place in range(-info.nmant, info.maxexp - info.nmant):
        numerator, denominator = (quadrants << 64 + place >> 64) % one, one
        previous, significand = 0, 1
        while significand < 2 ** (info.nmant + 1 - spare_bits):
            quotient, remainder = divmod(denominator, numerator)
            numerator, denominator = remainder, numerator
            previous, significand = significand, quotient * significand + previous
        found.append(math.ldexp(previous, place))
    return found


def exponential_samples(rng, dtype, count):
    info, ln2 = np.finfo(dtype), math.log(2)
    underflow, subnormal = (info.minexp - info.nmant - 1) * ln2, info.minexp * ln2
    overflow = info.maxexp * ln2
    # The reduced argument is largest, and changes sign, at the odd multiples of (log 2) / 2.
    halfway = (rng.integers(-info.nmant - 4, info.nmant + 4, count) + 0.5) * ln2
    edges = [underflow, subnormal, overflow, 1, 10, 18, 20, 38, *np.arange(1, 9) * ln2 / 4]
    return [
        rng.uniform(underflow - 1, overflow + 1, count),
        rng.uniform(underflow - 1, subnormal + 1, count),
        rng.uniform(subnormal - 1, subnormal, count),
        rng.uniform(-1.5, 1.5, count),
        halfway + rng.uniform(-0.02, 0.02, count),
        neighbours(edges, dtype),
    ]


def logarithm_samples(rng, dtype, count):
    info = np.finfo(dtype)
    return [
        rng.uniform(0.5, 2, count),
        rng.uniform(-1, 1, count),
        1 + scattered(rng, -info.nmant, -1, count),
        -1 + abs(scattered(rng, -info.nmant, -1, count)),
        abs(scattered(rng, 0, info.nmant + 4, count)),
        neighbours([0.5**0.5, 2**0.5, 1 - 0.5**0.5, 2**0.5 - 1, 2, 2 / info.eps], dtype),
    ]


def angle_samples(rng, dtype, count):
    eighths = np.rint(scattered(rng, 0, 42, count))
    return [
        rng.uniform(-7, 7, count),
        scattered(rng, 0, 45, count),
        eighths * (math.pi / 4),
        neighbours([2.0**17, 2.0**40, *np.arange(1, 9) * math.pi / 4], dtype),
        np.array(nearest_to_right_angles(dtype)),
    ]


def unary_samples(name, rng, dtype, count):
    info = np.finfo(dtype)
    of_family = dict.fromkeys(["exp", "expm1", "tanh"], exponential_samples)
    of_family |= dict.fromkeys(["log", "log1p"], logarithm_samples)
    of_family |= dict.fromkeys(["sin", "cos"], angle_samples)
    parts = [
        any_floats(rng, dtype, count),
        scattered(rng, -info.nmant - 4, 5, count),
        scattered(rng, info.minexp - info.nmant, info.minexp + 2, count),
        neighbours([0, info.smallest_normal, info.eps, 1, info.max], dtype),
        *of_family[name](rng, dtype, count),
    ]
    return [np.concatenate([part.astype(dtype) for part in parts])]


def power_samples(rng, dtype, count):
    info = np.finfo(dtype)
    bases = [
        abs(any_floats(rng, dtype, count)),
        rng.uniform(0.5, 2, count),
        rng.choice([0.5**0.5, 2**0.5], count) + rng.uniform(-0.01, 0.01, count),
        1 + scattered(rng, -info.nmant, -1, count),
        abs(scattered(rng, info.minexp - info.nmant, info.minexp, count)),
    ]
    x = np.concatenate([part.astype(dtype) for part in bases])
    # The exponents are chosen so that the results cover the whole range, and pass both its ends.
    binades = rng.uniform(info.minexp - info.nmant - 3, info.maxexp + 2, x.size)
    y = (binades / np.log2(x)).astype(dtype)
    pairs = [
        (x, y),
        (-x, np.rint(y)),
        (any_floats(rng, dtype, count), any_floats(rng, dtype, count)),
        (rng.uniform(0, 10, count), rng.uniform(-5, 5, count)),
    ]
    return [np.concatenate([pair[i].astype(dtype) for pair in pairs]) for i in (0, 1)]


def samples(name, dtype, count):
    """The arguments: `count` of each kind, from the whole range and from the hard places."""
    rng = np.random.default_rng(NAMES.index(name))
    with np.errstate(all="ignore"):
        if name == "pow":
            return power_samples(rng, dtype, count)
        return unary_samples(name, rng, dtype, count)


def exact_value(name, x, y=None):
    """The value at finite nonzero arguments, or None where it is not real."""
    far = 2000  # The exponential of this is far outside every type, and still quick for mpmath.
    if name == "pow":
        if x < 0 and y != int(y):
            return None
        sign = -1 if x < 0 and int(y) % 2 else 1
        return sign * mp.exp(max(-far, min(far, y * mp.log(abs(x)))))
    if (name == "log" and x < 0) or (name == "log1p" and x < -1):
        return None
    return getattr(mp, name)(max(-far, min(far, x)) if name in ("exp", "expm1", "tanh") else x)


def error_in_ulps(result, exact, info):
    """A wrong sign, a wrong NaN or a wrong infinity is an infinite error."""
    if exact is None or math.isnan(result):
        return 0 if exact is None and math.isnan(result) else INF
    if math.copysign(1, result) != (-1 if exact < 0 else 1):
        return INF
    overflows = abs(exact) >= mp.ldexp(1 - mp.ldexp(1, -info.nmant - 2), info.maxexp)
    if overflows or math.isinf(result):
        return 0 if overflows and math.isinf(result) else INF
    binade = max(mp.frexp(exact)[1] - 1, info.minexp) if exact else info.minexp
    return float(mp.ldexp(abs(result - exact), info.nmant - binade))


def worst_error(name, dtype, count):
    """The largest error over the samples, and the arguments that have it."""
    arguments = samples(name, dtype, count)
    ordinary = np.all([np.isfinite(argument) & (argument != 0) for argument in arguments], axis=0)
    arguments = [argument[ordinary] for argument in arguments]
    rows = zip(*(column.tolist() for column in [cpu(name, *arguments), *arguments]), strict=True)
    info = np.finfo(dtype)
    return max((error_in_ulps(got, exact_value(name, *at), info), at) for got, *at in rows)


def special_power(x, y):
    """The cases of C's Annex F, in its order, or None for an ordinary pair."""
    odd = math.isfinite(y) and abs(y) % 2 == 1
    if x == 1 or y == 0:
        return 1
    if math.isnan(x) or math.isnan(y):
        return NAN
    if x == 0:
        size = INF if y < 0 else 0.0
        return math.copysign(size, x) if odd else size
    if math.isinf(y):
        return 1 if x == -1 else INF if (abs(x) < 1) == (y < 0) else 0.0
    if math.isinf(x):
        size = 0.0 if y < 0 else INF
        return math.copysign(size, x) if odd else size
    if x < 0 and y != int(y):
        return NAN
    return (-1 if odd else 1) if x == -1 else None


def special_cases(name, dtype):
    """The arguments, and the results that they must give."""
    info = np.finfo(dtype)
    tiny, most, whole = float(info.smallest_subnormal), float(info.max), 2.0**info.nmant
    if name == "pow":
        sizes = [0.0, tiny, 0.5, 1 - float(info.epsneg), 1.0, 1 + float(info.eps), 1.5, 2.0, 3.0]
        sizes += [whole - 0.5, whole, whole + 1, 2 * whole - 1, 2 * whole + 2, most, INF, NAN]
        pairs = itertools.product([*sizes, *(-size for size in sizes)], repeat=2)
        rows = [(x, y, special_power(x, y)) for x, y in pairs if special_power(x, y) is not None]
    else:
        odd = [(x, x) for x in (0.0, -0.0, tiny, -tiny)]
        even = [(x, 1) for x, _ in odd]
        negative = [(x, NAN) for x in (-1 - float(info.eps), -most, -INF)]
        rows = {
            "exp": [*even, (INF, INF), (most, INF), (-INF, 0.0), (-most, 0.0)],
            "expm1": [*odd, (INF, INF), (most, INF), (-INF, -1), (-most, -1)],
            "log": [*negative, (0.0, -INF), (-0.0, -INF), (1, 0.0), (INF, INF), (-tiny, NAN)],
            "log1p": [*odd, *negative, (-1, -INF), (INF, INF)],
            "sin": [*odd, (INF, NAN), (-INF, NAN)],
            "cos": [*even, (INF, NAN), (-INF, NAN)],
            "tanh": [*odd, (INF, 1), (most, 1), (-INF, -1), (-most, -1)],
        }[name] + [(NAN, NAN), (-NAN, NAN)]
    *arguments, expected = (np.array(column, dtype) for column in zip(*rows, strict=True))

    # Each case comes three times: with plain NaNs, with payloads, and with signalling NaNs.
    def with_other_nans(array):
        payload = np.isnan(array).astype(bits(array).dtype)
        marked = bits(array) | payload
        return np.concatenate([bits(array), marked, marked ^ payload << info.nmant - 1]).view(dtype)

    return [with_other_nans(argument) for argument in arguments], np.tile(expected, 3)


def assert_same_bits(got, expected, arguments):
    wrong = np.flatnonzero(bits(got) != bits(expected))
    shown = [[hex(bits(array)[i]) for array in (*arguments, got, expected)] for i in wrong[:5]]
    assert wrong.size == 0, f"arguments, result and expected result: {shown}"


@each_type
@each_function
def test_within_one_ulp(name, dtype):
    error, arguments = worst_error(name, dtype, SAMPLES)
    print(f"{name} {dtype}: {error:.4f} ulp at", *map(float.hex, arguments))
    assert error < 1


@pytest.mark.parametrize("name", UNARY)
def test_float32_is_within_one_ulp_of_float64(name):
    assert 0.49 < every_float32.worst_error(ufunc(name), stride=1009) < 1


def test_a_sweep_notices_the_wrong_function():
    assert every_float32.worst_error(np.sin, stride=65537, reference=np.tanh) > 1


@each_type
@each_function
def test_special_cases(name, dtype):
    arguments, expected = special_cases(name, dtype)
    assert_same_bits(cpu(name, *arguments), expected, arguments)


def test_huge_angles_near_multiples_of_pi():
    """Only these show the low words of the reduction, where a carry comes once in thousands."""
    rng = np.random.default_rng(0)
    angles = rng.choice(nearest_to_right_angles("float64", spare_bits=16), 25_000)
    angles *= 2 * rng.integers(1, 2**15, angles.size)
    pairs = zip(cpu("sin", angles).tolist(), angles.tolist(), strict=True)
    info = np.finfo("float64")
    assert max(error_in_ulps(got, mp.sin(angle), info) for got, angle in pairs) < 1


def test_no_float64_is_too_near_a_right_angle():
    """The reduction of huge angles relies on this bound."""
    nearest = min(abs(mp.sin(2 * mp.mpf(x))) / mp.pi for x in nearest_to_right_angles("float64"))
    assert 2**-62 < nearest < 2**-61


@each_type
def test_powers_that_are_floats_are_exact(dtype):
    info = np.finfo(dtype)
    rows = [(2, n, math.ldexp(1, n)) for n in range(info.minexp - info.nmant, info.maxexp)]
    for base, n in itertools.product(range(2, 100), range(1, 54)):
        if base**n < 2 ** (info.nmant + 1):
            rows += [(base, n, base**n), (-base, n, (-base) ** n), (base**2, n / 2, base**n)]
    *arguments, expected = (np.array(column, dtype) for column in zip(*rows, strict=True))
    assert_same_bits(cpu("pow", *arguments), expected, arguments)


@pytest.mark.sweep
@each_type
@each_function
def test_same_bits_everywhere(request, place, name, dtype):
    count = SAMPLES if request.config.standin else MANY_SAMPLES
    for arguments in (samples(name, dtype, count), special_cases(name, dtype)[0]):
        expression = formulas.mapped(place, ufunc(name), *arguments)
        formulas.check(place, cpu(name, *arguments), expression.evaluate)


def test_the_sweep_has_every_sign_and_exponent():
    blocks = every_float32.blocks(stride=2**21)
    found = np.concatenate([bits(every_float32.product(*block)).ravel() for block in blocks])
    assert np.array_equal(np.sort(found), np.arange(0, 2**32, 2**21))


@pytest.mark.gpu
def test_the_sweep_compares_the_devices():
    assert every_float32.count_differences(np.tanh, stride=2**19) == (0, 2**13)
    # Each trace of this function is another, so the devices get different ones.
    signs = itertools.cycle([1, -1])
    found = every_float32.count_differences(lambda x: np.copysign(0, x) * next(signs), 2**19)
    assert found == (2**13, 2**13)


def test_the_coefficients_are_what_the_script_writes():
    script = runpy.run_path(str(Path(__file__).parents[2] / "tools" / "fit_elementary.py"))
    assert script["header"]() == script["HEADER"].read_text()
