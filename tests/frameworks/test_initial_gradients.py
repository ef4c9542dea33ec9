"""The ``initial`` of `group_sum` under PyTorch and JAX. tests/support/calls.py has more calls."""

from pathlib import Path

import numpy as np
import pytest

import gpureduce as gr
import oracle
from calls import DROP, W, X
from oracle import assert_same_bits

SAVED = Path(__file__).parents[1] / "support" / "saved" / "exported-groups.pt2"
CANCELLING = np.float32([2**30, 3, -(2**30), 2**-10])
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)]
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")


@pytest.mark.parametrize("device", DEVICES)
def test_pytorch(torch, device):
    values, labels = torch.ones(2, device=device), torch.zeros(2, dtype=int, device=device)
    shared = torch.zeros((), device=device, requires_grad=True)
    first = shared * 1
    sums = gr.group_sum(values, labels, initial=first, **DROP)
    first += 1  # no derivative reads it
    sums.backward(torch.tensor(CANCELLING, device=device))
    assert_same_bits(shared.grad.cpu().numpy()[()], oracle.total(CANCELLING))

    wide = torch.full((4,), 0.1, dtype=torch.float64, device=device, requires_grad=True)
    assert gr.group_sum(values, labels, initial=wide, **DROP).tolist() == [2.1, 0.1, 0.1, 0.1]
    with pytest.raises(TypeError, match="does not hold exactly"):
        gr.group_sum(values, labels, initial=wide, dtype=torch.float32, **DROP)
    with pytest.raises(TypeError, match="out"):
        gr.group_sum(values, labels, initial=wide, out=wide, **DROP)
    with pytest.raises(TypeError, match="a trace cannot check"):
        torch.vmap(lambda own: gr.group_sum(values, labels, initial=own, **DROP))(labels)
    with torch.autocast(device, torch.bfloat16):
        for initial in (0.001, torch.tensor(0.001, device=device).bfloat16()):
            found = gr.group_sum(values.bfloat16(), labels, initial=initial, **DROP)
            assert found.dtype == torch.float32
            assert found[0] > 2


@pytest.mark.parametrize("device", DEVICES)
def test_jax_without_64_bit_mode(jax, device):
    values, labels = np.float32([1, -(2**30)]), [0, 0]

    def sums(x, initial):
        return gr.group_sum(x, labels, initial=initial, **DROP)

    with jax.default_device(jax.devices(device)[0]), jax.enable_x64(False):
        held = jax.numpy.asarray(values)
        for initial in (2**30, 2.0**30, [2**30], np.float32([2**30]), jax.numpy.float32(2**30)):
            assert jax.jit(lambda x, own=initial: sums(x, own))(held)[0] == 1
            assert sums(held, initial)[0] == 1
        assert jax.jit(sums)(held, 2.0**30)[0] == 1
        pull_back = jax.vjp(lambda own: sums(held, own), jax.numpy.float32(0))[1]
        assert_same_bits(np.asarray(pull_back(CANCELLING)[0])[()], oracle.total(CANCELLING))
        with pytest.raises(TypeError, match="does not hold exactly"):
            jax.jit(sums)(held, np.int32([2**24 + 1]))
        with pytest.raises(TypeError, match="JAX would round"):
            jax.jit(lambda x: sums(x, [0.1]))(held)
        with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
            jax.jit(sums)(np.int32([1, 1]), np.int32([2**31 - 2])).block_until_ready()


def exported_model(x, w, labels):
    return (
        gr.group_sum(x, labels, weights=w, initial=x[:4], **DROP),
        gr.group_sum(x, labels, weights=x, initial=2, **DROP),
    )


def test_a_saved_program_with_initial_and_weights_for_each_element(torch):
    import gpureduce.torch  # noqa: F401

    found = []
    for model in (torch.export.load(SAVED).module(), exported_model):
        x = torch.from_numpy(X).requires_grad_()
        results = model(x, torch.from_numpy(W), torch.arange(7) % 3)
        gradients = torch.autograd.grad(results[0], x, x[:4])
        found.append(tuple(own.detach().numpy() for own in (*results, *gradients)))
    assert_same_bits(*found)
