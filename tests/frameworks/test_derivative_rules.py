"""Derivatives where a zero meets an infinity, or where a rounded result would spoil the slope."""

import math
from math import inf, nan

import numpy as np
import pytest
from ml_dtypes import bfloat16

import gpureduce as gr
from calls import DROP

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(params=["torch", "jax"])
def library(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def derivative(request, library):
    """Gives the gradient of a call at some values, or its reverse-mode Hessian, as floats."""

    def of_torch(call, values, dtype, order=1):
        point = library.tensor(values, dtype=getattr(library, dtype), device=request.param)
        functional = library.autograd.functional
        find = functional.jacobian if order == 1 else functional.hessian
        return find(lambda x: call(x, library), point).tolist()

    def of_jax(call, values, dtype, order=1):
        device = library.devices(request.param)[0]
        with library.default_device(device), library.enable_x64(dtype == "float64"):
            found = library.grad(lambda x: call(x, library.numpy))
            found = found if order == 1 else library.jacrev(found)
            return np.asarray(found(library.numpy.asarray(values, dtype)), float).tolist()

    return of_torch if library.__name__ == "torch" else of_jax


def _entropy(p, xp):
    return gr.sum(gr.map(lambda p: np.where(p > 0, p * np.log(p), 0), p))


def _nested_logsumexp(x, xp):
    return gr.logsumexp(xp.stack([gr.logsumexp(xp.stack([x[0], x[0]]) - inf), x[0]]))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        (_entropy, [0, 1], [0, 1]),
        (lambda x, xp: gr.group_var(x, [0, 0, 1], ddof=1, **DROP)[0], [1, 3, 5], [-2, 2, 0]),
        (_nested_logsumexp, [3], [1]),
        (lambda x, xp: gr.map(np.sqrt, x).evaluate()[0], [4, 0, -1, nan], [0.25, 0, 0, 0]),
        (lambda x, xp: gr.norm(x.reshape(2, 2), axis=1)[0], [0, 2, inf, 1], [0, 1, 0, 0]),
        (lambda x, xp: gr.cumsum(gr.map(np.log, x))[0], [2, 0], [0.5, 0]),
        (lambda x, xp: gr.vecdot(x[:2, None], x[2:, None])[0], [1, inf, 3, nan], [3, 0, 1, 0]),
    ],
)
def test_a_zero_that_arrives_contributes_zero(derivative, call, values, expected, dtype):
    assert derivative(call, values, dtype) == expected


def _masked_squares(w, xp):
    terms = gr.map(np.square, xp.concatenate([w, 2 * w, 4 * w]))
    return gr.mean(terms, where=np.array([True, True, False]))


@pytest.mark.parametrize(
    ("call", "values", "expected"),
    [
        (_masked_squares, [3], [[5]]),
        (lambda x, xp: gr.norm(x), [0, 0], [[0, 0], [0, 0]]),
        (lambda x, xp: gr.std(x), [2, 2], [[0, 0], [0, 0]]),
        (_entropy, [0, 2], [[0, 0], [0, 0.5]]),
    ],
)
def test_so_it_does_at_the_second_order(derivative, call, values, expected):
    assert derivative(call, values, "float32", 2) == expected


def _tanh(x, xp):
    return gr.sum(gr.map(np.tanh, x))


def _weighted(w, xp):
    return gr.average(np.float32([2**24, 2**24 + 2]), weights=w)


_HALF_ROOT = [math.sqrt(0.5)] * 2


@pytest.mark.parametrize(
    ("call", "values", "dtype", "expected"),
    [
        (lambda x, xp: gr.var(x), [2**24, 2**24 + 2], "float32", [-1, 1]),
        (lambda x, xp: gr.var(x), [2**53, 2**53 + 2], "float64", [-1, 1]),
        (
            lambda x, xp: gr.group_std(x, [0, 0], **DROP)[0],
            [2**24, 2**24 + 2],
            "float32",
            [-0.5, 0.5],
        ),
        (_weighted, [1, 1], "float32", [-0.5, 0.5]),
        (_tanh, [4], "bfloat16", [math.cosh(4) ** -2]),
        (_tanh, [-12], "float32", [math.cosh(12) ** -2]),
        (lambda x, xp: gr.norm(x), [6e4, 6e4], "float16", _HALF_ROOT),
        (lambda x, xp: gr.norm(x), [3e38, 3e38], "float32", _HALF_ROOT),
        (lambda x, xp: gr.norm(x), [1.5e308, 1.5e308], "float64", _HALF_ROOT),
        (lambda x, xp: gr.norm(x), [2**-24, 2**-24], "float16", _HALF_ROOT),
        (lambda x, xp: gr.logsumexp(x) * 1e-36, [0, math.log(4)], "float32", [2e-37, 8e-37]),
    ],
)
def test_no_slope_comes_from_a_coarse_result(derivative, call, values, dtype, expected):
    # A slope has several roundings in float32, or in float64, and then one to its own type.
    rounded = np.array(expected).astype(bfloat16 if dtype == "bfloat16" else dtype).astype(float)
    tolerance = {"float32": 2.0**-21, "float64": 2.0**-51}.get(dtype, 0)
    np.testing.assert_allclose(derivative(call, values, dtype), rounded, rtol=tolerance)


def test_the_entries_of_a_gathered_element_are_added_before_they_are_rounded(derivative):
    rows = gr.Groups.from_offsets([0, 2], [0, 0])
    weights = np.float32([1 + 2**-10, -1])
    found = derivative(lambda x, xp: gr.group_sum(x, rows, weights=weights)[0], [1], "bfloat16")
    assert found == [2**-10]
