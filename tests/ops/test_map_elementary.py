"""The elementary functions in every type of a `map`, and inside reductions.

`test_elementary.py` puts the float32 and float64 ones to mpmath.
"""

import mpmath
import numpy as np
import pytest
from ml_dtypes import finfo

import bank
import formulas
import gpureduce as gr
import oracle
from bank import over
from formulas import ELEMENTARY, check, mapped, terms

f32 = np.dtype("float32")


def in_type(function, dtype, *operands):
    """The function of float32 or float64, whichever serves that type, rounded to the type."""
    wide = dtype if dtype.itemsize == 8 else f32
    return terms(lambda *xs: function(*(x.astype(wide) for x in xs)).astype(dtype), *operands)


@pytest.mark.sweep
@over("dtype", bank.FLOATS[:2])
def test_short_floats_round_the_float32_result(request, place, dtype):
    x = np.arange(0, 2**16, 61 if request.config.standin else 1, dtype=np.uint16).view(dtype)
    for function in ELEMENTARY:
        expression = mapped(place, function, x)
        check(place, in_type(function, dtype, x), expression.evaluate, context=function)
    y = bank.make(formulas.wild, x.shape, dtype)
    check(place, in_type(np.power, dtype, x, y), mapped(place, np.power, x, y).evaluate)


@over("dtype", bank.FLOATS[:2])
@over("function", ELEMENTARY)
def test_short_floats_are_within_one_ulp(function, dtype):
    """The result is one of the two neighbours of the exact value."""
    limits = finfo(dtype)
    x = np.concatenate(
        [bank.make(kind, (150,), dtype) for kind in (bank.any_exponent, bank.ordinary)]
    )
    x = x[x != 0]
    x = abs(x) if function in (np.log, np.log1p) else x
    x = x[abs(x) < 10] if function in (np.exp, np.expm1) else x
    results = gr.map(function, x).evaluate(device="cpu")
    with mpmath.workprec(100):
        for argument, result in zip(*map(oracle.python_values, (x, results)), strict=True):
            exact = getattr(mpmath, function.__name__)(argument)
            binade = max(mpmath.frexp(exact)[1] - 1, limits.minexp) if exact else limits.minexp
            assert abs(result - exact) < mpmath.ldexp(1, int(binade - limits.nmant)), argument


@pytest.mark.sweep
@over("dtype", [np.dtype(bool), *bank.INTEGERS])
def test_integers_take_the_float_type_that_numpy_gives(place, dtype):
    x = formulas.edge_values(dtype)
    for function in ELEMENTARY:
        expected = in_type(function, function(np.ones(1, dtype)).dtype, x)
        check(place, expected, mapped(place, function, x).evaluate, context=function)


@pytest.mark.sweep
@pytest.mark.usefixtures("both_passes")
@over("dtype", bank.FLOATS[2:])
def test_a_reduction_sees_the_terms_that_are_stored(place, dtype):
    x, y = bank.make(bank.ordinary, (2, 5, 67), dtype)
    x[::2, ::9] *= 1e30  # A few huge angles lie among the usual ones.
    for function in [
        lambda x, y: np.sin(x) * np.cos(x + y),
        lambda x, y: np.exp(-(y**2) / 2) + np.expm1(y),
        lambda x, y: np.log(abs(x)) - np.log1p(y * y),
        lambda x, y: np.tanh(x) * abs(y) ** y + 2**y,
    ]:
        expression, stored = mapped(place, function, x, y), terms(function, x, y)
        for axis in (None, 0, 1):
            check(place, oracle.total(stored, axis), gr.sum, expression, axis=axis)
