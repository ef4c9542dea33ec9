"""Derives the constants and polynomials of the elementary functions.

`python tools/fit_elementary.py` writes them to csrc/expr/coefficients.h. Each polynomial is a
weighted minimax fit by the Remez exchange, whose coefficients are rounded one at a time.
"""

import textwrap
from collections.abc import Callable
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

import mpmath  # type: ignore[import-untyped, unused-ignore]

HEADER = Path(__file__).parent.parent / "csrc" / "expr" / "coefficients.h"
GRID_POINTS = 160
MOST_EXCHANGES = 30
TWO_OVER_PI_WORDS = 20  # The window of the largest float64 ends in the last of these.

mp = mpmath.mp.clone()
mp.prec = 256

Real = Any  # A number of mpmath's.


class Format(NamedTuple):
    """A floating-point type, and how C spells it."""

    width: int
    precision: int
    c_type: str
    suffix: str

    def round(self, value: Real) -> Real:
        return mp.fadd(value, 0, prec=self.precision)

    def literal(self, value: Real) -> str:
        digits, exponent = float(value).hex().split("p")
        return f"{digits.rstrip('0').rstrip('.')}p{exponent}{self.suffix.upper()}"


FLOAT32 = Format(32, 24, "float", "f")
FLOAT64 = Format(64, 53, "double", "")


class Polynomial(NamedTuple):
    """A request for a fit. `weight` turns its error into the relative error of the final result."""

    name: str
    format: Format
    degree: int
    formula: str
    interval: tuple[float, float]
    target: Callable[[Real], Real]
    weight: Callable[[Real], Real]


class Point(NamedTuple):
    """A place on the grid, the value wanted there, and the positive weight of an error in it."""

    x: Real
    y: Real
    weight: Real


def weighted_errors(points: list[Point], coefficients: list[Real]) -> list[Real]:
    def value(x: Real) -> Real:
        total = coefficients[-1]
        for coefficient in coefficients[-2::-1]:
            total = total * x + coefficient
        return total

    return [(y - value(x)) * weight for x, y, weight in points]


def level(reference: list[Point]) -> list[Real]:
    """The polynomial whose weighted errors at these points are equal, with alternating signs."""
    rows = [
        [*(x**power for power in range(len(reference) - 1)), (-1) ** i / weight]
        for i, (x, _, weight) in enumerate(reference)
    ]
    return list(mp.lu_solve(rows, [point.y for point in reference]))[:-1]


def alternating_peaks(errors: list[Real], least: Real, count: int) -> list[int]:
    """Where `count` extrema of alternating sign are: none below `least`, and the largest of all."""
    large = [i for i, error in enumerate(errors) if abs(error) >= least]
    runs = groupby(large, key=lambda i: errors[i] > 0)
    peaks = [max(run, key=lambda i: abs(errors[i])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def remez(points: list[Point], degree: int) -> list[Real]:
    """The coefficients, lowest first, that make the largest weighted error least."""
    count = degree + 2
    reference = [(2 * i + 1) * len(points) // (2 * count) for i in range(count)]
    for _ in range(MOST_EXCHANGES):
        coefficients = level([points[i] for i in reference])
        errors = weighted_errors(points, coefficients)
        # The least possible error lies between the levelled one and the largest.
        levelled = min(abs(errors[i]) for i in reference)
        if max(map(abs, errors)) < 1.01 * levelled:
            return coefficients
        reference = alternating_peaks(errors, levelled, count)
    raise ArithmeticError("the Remez exchange did not converge")


def fit(polynomial: Polynomial) -> tuple[list[Real], Real]:
    """The rounded coefficients, lowest first, and their largest weighted error on the grid."""
    low, high = map(mp.mpf, polynomial.interval)
    angles = [mp.mpf(2 * i + 1) / (2 * GRID_POINTS) for i in range(GRID_POINTS)]
    nodes = [(low + high - (high - low) * mp.cospi(angle)) / 2 for angle in angles]
    grid = [Point(x, polynomial.target(x), abs(polynomial.weight(x))) for x in nodes]
    coefficients = []
    points = grid
    for degree in range(polynomial.degree, -1, -1):
        # The higher coefficients are fitted again, so that they make up for this one's rounding.
        lowest = polynomial.format.round(remez(points, degree)[0])
        coefficients.append(lowest)
        points = [Point(x, (y - lowest) / x, weight * abs(x)) for x, y, weight in points]
    return coefficients, max(map(abs, weighted_errors(grid, coefficients)))


def exponential_polynomials() -> list[Polynomial]:
    reduced = (-0.3467, 0.3467)  # This is half of log 2, and room for a misrounded quotient.
    quadratic = (
        "exp(x) = 1 + x + x^2 p(x)",
        reduced,
        lambda x: (mp.expm1(x) - x) / x**2,
        lambda x: x**2 / mp.exp(x),
    )
    cubic = (
        "expm1(x) = x + x^2 / 2 + x^3 p(x)",
        reduced,
        lambda x: (mp.expm1(x) - x - x**2 / 2) / x**3,
        lambda x: x**3 / mp.expm1(x),
    )
    return [
        Polynomial("exp", FLOAT32, 4, *quadratic),
        Polynomial("short_exp", FLOAT64, 6, *quadratic),
        Polynomial("expm1", FLOAT32, 4, *cubic),
        Polynomial("expm1", FLOAT64, 9, *cubic),
    ]


def tanh_polynomials() -> list[Polynomial]:
    near = (
        "tanh(a) = a + a x p(x) with x = a^2",
        (0, 1),
        lambda x: (mp.tanh(mp.sqrt(x)) / mp.sqrt(x) - 1) / x,
        lambda x: x * mp.sqrt(x) / mp.tanh(mp.sqrt(x)),
    )
    far = (
        "tanh(a) = 1 + x p(x) with x = exp(-2 a)",
        (0, 0.1354),
        lambda x: -2 / (1 + x),
        lambda x: x * (1 + x) / (1 - x),
    )
    return [Polynomial("near_tanh", FLOAT32, 7, *near), Polynomial("far_tanh", FLOAT32, 5, *far)]


def logarithm_polynomials() -> list[Polynomial]:
    def ratio(x: Real) -> Real:
        return 2 * mp.atanh(mp.sqrt(x) / 2) / mp.sqrt(x)

    # Both intervals come from a significand between sqrt(1/2) and sqrt(2).
    squares = (0, 0.1178)
    direct = (
        "log1p(x) = x + x^2 p(x)",
        (-0.2929, 0.4143),
        lambda x: (mp.log1p(x) - x) / x**2,
        lambda x: x**2 / mp.log1p(x),
    )
    cubic = (
        "2 atanh(t / 2) = t + t x p(x) with x = t^2",
        squares,
        lambda x: (ratio(x) - 1) / x,
        lambda x: x / ratio(x),
    )
    seventh = (
        "2 atanh(t / 2) = t + t x (1/12 + x / 80 + x^2 p(x)) with x = t^2",
        squares,
        lambda x: (ratio(x) - 1 - x / 12 - x**2 / 80) / x**3,
        lambda x: x**3 / ratio(x),
    )
    return [
        Polynomial("log", FLOAT32, 9, *direct),
        Polynomial("short_log", FLOAT64, 4, *cubic),
        Polynomial("log", FLOAT64, 6, *cubic),
        Polynomial("long_log", FLOAT64, 6, *seventh),
    ]


def trigonometric_polynomials() -> list[Polynomial]:
    squares = (0, 0.63)  # This is the square of pi/4, and room for a misrounded quotient.
    sine = (
        "sin(r) = r + r x p(x) with x = r^2",
        squares,
        lambda x: (mp.sinc(mp.sqrt(x)) - 1) / x,
        lambda x: x / mp.sinc(mp.sqrt(x)),
    )
    cosine = (
        "cos(r) = 1 - x / 2 + x^2 p(x) with x = r^2",
        squares,
        lambda x: (mp.cos(mp.sqrt(x)) - 1 + x / 2) / x**2,
        lambda x: x**2 / mp.cos(mp.sqrt(x)),
    )
    return [
        Polynomial("sin", FLOAT32, 3, *sine),
        Polynomial("sin", FLOAT64, 6, *sine),
        Polynomial("cos", FLOAT32, 2, *cosine),
        Polynomial("cos", FLOAT64, 5, *cosine),
    ]


def comment(text: str) -> list[str]:
    return textwrap.wrap(text, 100, initial_indent="// ", subsequent_indent="// ")


def polynomial_lines(polynomial: Polynomial) -> list[str]:
    coefficients, error = fit(polynomial)
    form = polynomial.format
    highest, *others = map(form.literal, reversed(coefficients))
    low, high = polynomial.interval
    return [
        *comment(f"This is p in {polynomial.formula}."),
        *comment(
            f"For x in [{low}, {high}], the relative error is 2^{float(mp.log(error, 2)):.1f}."
        ),
        f"GR_INLINE {form.c_type} gr_{polynomial.name}_polynomial{form.width}({form.c_type} x) {{",
        f"    {form.c_type} p = {highest};",
        *(f"    p = fma{form.suffix}(p, x, {coefficient});" for coefficient in others),
        "    return p;",
        "}",
        "",
    ]


def constant_lines(name: str, value: Real, form: Format, parts: int = 1) -> list[str]:
    lines = []
    for part in {1: [""], 2: ["_HIGH", "_LOW"], 3: ["_HIGH", "_MIDDLE", "_LOW"]}[parts]:
        rounded = form.round(value)
        lines.append(f"#define GR_{name}{part}_F{form.width} ({form.literal(rounded)})")
        value -= rounded
    return lines


def constants() -> list[str]:
    lines = comment("A constant in parts is their sum. Each rounds what the ones before it leave.")
    for form in (FLOAT32, FLOAT64):
        lines += constant_lines("LN2", mp.log(2), form, 2)
        lines += constant_lines("LOG2_E", 1 / mp.log(2), form)
        lines += constant_lines("SQRT_HALF", mp.sqrt(0.5), form)
        lines += constant_lines("HALF_PI", mp.pi / 2, form, 3)
        lines += constant_lines("TWO_OVER_PI", 2 / mp.pi, form)
    lines += constant_lines("TWELFTH", mp.mpf(1) / 12, FLOAT64, 2)
    lines += constant_lines("EIGHTIETH", mp.mpf(1) / 80, FLOAT64, 2)
    return [
        *lines,
        "",
        *comment("This is pi/2 in fixed point, with 63 bits after the point."),
        f"#define GR_HALF_PI_FIXED 0x{int(mp.nint(mp.pi * 2**62)):016X}U",
        "",
    ]


def two_over_pi_lines() -> list[str]:
    with mp.workprec(64 * (TWO_OVER_PI_WORDS + 1)):
        bits = int(mp.ldexp(2 / mp.pi, 64 * (TWO_OVER_PI_WORDS - 1)))
    words = [f"0x{bits >> 64 * i & 2**64 - 1:016X}U," for i in reversed(range(TWO_OVER_PI_WORDS))]
    return [
        *comment("These are the bits of 2/pi, highest first. Word 0 is its integer part."),
        "GR_INLINE uint64_t gr_two_over_pi_word(int index) {",
        "    static const uint64_t words[] = {",
        *(" " * 8 + " ".join(words[i : i + 4]) for i in range(0, len(words), 4)),
        "    };",
        "    return words[index];",
        "}",
        "",
    ]


def header() -> str:
    polynomials = [
        *exponential_polynomials(),
        *tanh_polynomials(),
        *logarithm_polynomials(),
        *trigonometric_polynomials(),
    ]
    lines = [
        *comment(
            "This file holds the constants and polynomials of the elementary functions. "
            "tools/fit_elementary.py writes it, so change that script and run it again. "
            "The stated errors are those of each formula in exact arithmetic, on the fit's grid."
        ),
        "#pragma once",
        "",
        '#include "base/portable.h"',
        "",
        *constants(),
        *two_over_pi_lines(),
        *(line for polynomial in polynomials for line in polynomial_lines(polynomial)),
    ]
    return "\n".join(lines)


if __name__ == "__main__":
    HEADER.write_text(header())
