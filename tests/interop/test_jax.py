"""JAX's transforms are refused by name."""

import pytest

import gpureduce as gr


@pytest.mark.parametrize("transform", ["jit", "grad", "vmap", "jacfwd", "make_jaxpr"])
@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: [a]], ids=["array", "list"])
def test_tracers_are_refused(jax, transform, wrap):
    with pytest.raises(TypeError, match=r"traced by JAX.*vmap"):
        getattr(jax, transform)(lambda a: gr.sum(wrap(a)))(jax.numpy.ones(3))
