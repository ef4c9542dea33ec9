"""Rolling windows under PyTorch and JAX. tests/support/calls.py has more calls."""

import numpy as np
import pytest
from oracle_windows import rolling

import gpureduce as gr
from oracle import assert_same_bits

CANCELLING = np.float32([5, 7, 2**30, 3, -(2**30), 1])
# Element i is in the windows of results i to i + 2. The first two are NaN, and have no derivative.
GRADIENT = np.float32([2**30, 2**30, 3, 4 - 2**30, 1 - 2**30, 1])
VALUES = np.float32([1, 5, 2, 8, 3, 3])
REFUSED = ["min", "max", "var", "std"]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("device", DEVICES)
def test_pytorch(torch, device):
    x = torch.tensor(VALUES, device=device, requires_grad=True)
    for _ in range(3):  # the later passes are replayed
        (found,) = torch.autograd.grad(gr.rolling_sum(x, 3), x, x.new_tensor(CANCELLING))
        assert_same_bits(found.cpu().numpy(), GRADIENT)
    (found,) = torch.autograd.grad(gr.rolling_mean(x, 2, min_count=1).sum(), x)
    assert found.tolist() == [1.5, 1, 1, 1, 1, 0.5]
    for statistic in REFUSED:
        function = getattr(gr, f"rolling_{statistic}")
        with pytest.raises(TypeError, match=f"rolling_{statistic} has no gradient"):
            function(x, 3)
        batch = torch.vmap(lambda own, function=function: function(own, 3))(x.detach()[None])
        assert_same_bits(batch[0].cpu().numpy(), rolling(statistic, VALUES, 3))


@pytest.mark.parametrize("device", DEVICES)
def test_jax(jax, device):
    x = jax.device_put(VALUES, jax.devices(device)[0])
    (found,) = jax.vjp(lambda x: gr.rolling_sum(x, 3), x)[1](CANCELLING)
    assert_same_bits(found, GRADIENT)
    for statistic in REFUSED:
        function = getattr(gr, f"rolling_{statistic}")
        found = jax.jit(function, static_argnums=1)(x, 3)
        assert_same_bits(found, rolling(statistic, VALUES, 3))
        with pytest.raises(TypeError, match=f"rolling_{statistic} has no gradient"):
            jax.grad(lambda x, function=function: function(x, 3).sum())(x)
