"""Covariances refuse what needs a gradient. The weights of histograms have one."""

import numpy as np
import pytest

import gpureduce as gr
from oracle import assert_same_bits

POINTS = np.random.default_rng(0).standard_normal((30, 3))
GRID = {"bins": [np.geomspace(0.01, 2, 40) - 1, 2], "range": [None, (-1, 1)]}


@pytest.mark.parametrize("function", [gr.cov, gr.corrcoef])
def test_covariances_refuse_a_gradient_and_a_trace(torch, jax, function):
    x = torch.from_numpy(POINTS.T).requires_grad_()
    for arguments in [(x,), (x.detach(), x), (gr.map(np.square, x),)]:
        with pytest.raises(TypeError, match="has no derivative"):
            function(*arguments)
    with torch.no_grad():
        assert_same_bits(function(x).numpy(), function(POINTS.T))
    with pytest.raises(TypeError, match="cannot be traced"):
        jax.jit(function)(POINTS.T)


@pytest.mark.parametrize("density", [False, True])
def test_the_gradient_of_weights(torch, density):
    sample, weights = (
        torch.from_numpy(own).requires_grad_() for own in (POINTS[:, :2], POINTS[:, 2] + 3)
    )

    def cells(weights):
        return gr.histogramdd(sample, density=density, weights=weights, **GRID)[0]

    expected = gr.histogramdd(POINTS[:, :2], density=density, weights=POINTS[:, 2] + 3, **GRID)[0]
    assert_same_bits(cells(weights).detach().numpy(), expected)
    assert torch.autograd.gradcheck(cells, weights, fast_mode=True)
    assert not cells(None).requires_grad


def test_the_gradient_of_weights_in_jax(jax):
    x, y, weights = jax.numpy.asarray(POINTS.T.astype("f4"))

    def total(weights):
        return gr.histogram2d(x, y, 3, [(-1, 1), (-1, 1)], weights=weights)[0].sum()

    inside = (abs(POINTS[:, :2]) <= 1).all(axis=1)
    assert_same_bits(jax.jit(jax.grad(total))(weights), inside.astype("f4"))


def test_a_density_cannot_be_traced(jax):
    with pytest.raises(TypeError, match="density=True divides on the host"):
        jax.jit(lambda x: gr.histogramdd(x, 2, [(-1, 1)] * 3, density=True)[0])(POINTS)


def test_torch_compile_runs_them_outside_its_graph(torch):
    def both(x):
        return gr.cov(x * 2) + 1, gr.histogram2d(x[0], x[1], 2)[0]

    x = torch.from_numpy(POINTS.T)
    assert_same_bits(tuple(torch.compile(both, backend="eager")(x)), tuple(both(x)))
