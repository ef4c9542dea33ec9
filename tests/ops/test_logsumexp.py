"""`logsumexp` keeps to its error bound, and has the CPU's bits everywhere."""

import decimal
import itertools
import math

import numpy as np
import pytest
from ml_dtypes import finfo

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits, python_values, remembered


@remembered
def true_values(rows):
    with decimal.localcontext(prec=40, Emin=-(10**6)):
        found = []
        for row in python_values(rows):
            *others, top = sorted(map(decimal.Decimal, row))
            rest = sum((x - top).exp() for x in others)
            found.append(top + (rest if rest < 1e-20 else (1 + rest).ln()))
        return found


def check(place, rows, dtype=None):
    found = np.asarray(place(gr.logsumexp, rows, 1, dtype=dtype))
    assert_same_bits(found, gr.logsumexp(rows.T.copy(), 0, dtype=dtype, device="cpu"))
    limits = finfo(found.dtype)
    for own, true, top in zip(
        python_values(found), true_values(rows), python_values(rows).max(1), strict=True
    ):
        exponent = math.frexp(max(abs(float(true)), abs(top), float(limits.tiny)))[1]
        assert abs(decimal.Decimal(own) - true) <= 4 * math.ldexp(1, exponent - 1 - limits.nmant)


@over("dtype", bank.FLOATS)
def test_the_error_is_within_four_ulp(place, both_passes, dtype):
    rng = bank.generator()
    scales = np.logspace(-3, 3, 20)[:, None]
    check(place, (rng.standard_normal((20, 70)) * scales).astype(dtype))
    check(place, (rng.standard_normal((20, 70)) * scales - 4).astype(dtype), "float64")


@pytest.mark.parametrize(("dtype", "floor"), [("float32", -98), ("float64", -738)])
def test_a_tiny_rest_is_not_rounded_away(place, dtype, floor):
    """The first tops are lost in a rounded difference, and the last row's terms are subnormal."""
    rows = np.repeat([[-17.0], [-33], [-50], [floor]], 900, 1).astype(dtype)
    rows[:, 0] = np.spacing(-rows[:, 1]) * [0.49, 0.49, 0, 0]
    check(place, rows)
    check(place, np.array([[0, -50]], dtype))


def test_special_values_masks_and_shapes(place):
    inf, nan = np.inf, np.nan
    rows = np.array([[-inf, -inf], [inf, inf], [inf, nan], [-inf, 3], [1e308, -1e308], [inf, -inf]])
    expected = np.array([-inf, inf, nan, 3, 1e308, inf])
    assert_same_bits(place(gr.logsumexp, rows, 1), expected)
    assert_same_bits(place(gr.logsumexp, rows, -1, keepdims=True), expected[:, None])
    assert_same_bits(place(gr.logsumexp, rows, 1, out=np.ones(6)), expected)
    assert_same_bits(place(gr.logsumexp, rows, where=rows == 3), np.float64(3))
    assert_same_bits(place(gr.logsumexp, rows, where=rows == 4), np.float64(-inf))
    assert_same_bits(place(gr.logsumexp, np.empty((2, 0)), 1), np.full(2, -inf))
    assert_same_bits(place(gr.logsumexp, np.array([1, 2])), gr.logsumexp([1.0, 2.0]))
    assert_same_bits(place(gr.logsumexp, np.ma.masked_greater([1.0, 9], 5)), np.float64(1))
    assert "second pass" in place.explain(gr.logsumexp, rows)


def test_refusals():
    with pytest.raises(TypeError, match="a is complex128"):
        gr.logsumexp([1j])
    with pytest.raises(TypeError, match="dtype is int64"):
        gr.logsumexp([1.0], dtype=int)


def test_the_kept_formulas_follow_the_types_and_shapes(place):
    """A map of the elements is traced with the formula each time, and plain arrays only once."""
    rng = bank.generator()
    for dtype, asked, axis in itertools.product(bank.FLOATS * 2, [None, "float64"], [None, 1]):
        x = place.put(rng.standard_normal(rng.integers(1, 6, 2)).astype(dtype))
        expected = place(gr.logsumexp, gr.map(lambda own: own, x), axis, dtype=asked)
        assert_same_bits(place(gr.logsumexp, x, axis, dtype=asked), expected)


@pytest.mark.parametrize("dtype", ["float16", "float32", ">f8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 1, 3)], ids=str)
def test_the_usual_call_agrees_with_the_general_one(dtype, shape):
    array = np.asarray(bank.generator().normal(size=shape), dtype)
    for axis in [None, (), *range(len(shape))]:
        for keepdims in (False, True):
            general = gr.logsumexp(array, axis, keepdims=keepdims, where=np.True_)
            usual = gr.logsumexp(array, axis, keepdims=keepdims)
            assert type(usual) is type(general)
            assert_same_bits(usual, general)
