"""JAX's arrays keep their exact results. Its transforms are in tests/frameworks/."""

import ml_dtypes
import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

VALUES = bank.make(bank.ordinary, (300, 70), np.dtype("float32"))


@pytest.mark.hardware
def test_jax_never_narrows_a_result(jax):
    array = jax.numpy.asarray(np.int32([2**30] * 1024 + [5]))
    assert_same_bits(gr.sum(array), np.int64(2**40 + 5))
    assert type(gr.sum(array)) is np.int64
    with jax.enable_x64():
        result = gr.sum(array)
        assert isinstance(result, jax.Array)
        assert result.item() == 2**40 + 5


@pytest.mark.hardware
def test_jax_on_the_cpu_bfloat16_and_refusals(jax):
    on_cpu = jax.device_put(VALUES, jax.devices("cpu")[0])
    result = gr.sum_columns(on_cpu)
    assert result.devices() == on_cpu.devices()
    assert_same_bits(result, oracle.total(VALUES, 0))
    narrow = jax.numpy.asarray([1, 2**-8, 2**-30], "bfloat16")
    assert_same_bits(gr.sum(narrow), ml_dtypes.bfloat16(1 + 2**-7))
    with pytest.raises(TypeError, match="immutable"):
        gr.sum_columns(VALUES, jax.numpy.zeros(70))
    assert_same_bits(jax.jit(gr.sum)(narrow), ml_dtypes.bfloat16(1 + 2**-7))
    narrow.delete()
    with pytest.raises(ValueError, match="deleted"):
        gr.sum(narrow)


@pytest.mark.parametrize("transform", ["jit", "grad", "vmap", "jacfwd", "make_jaxpr"])
def test_a_list_of_tracers_is_refused(jax, transform):
    with pytest.raises(TypeError, match=r"traced by JAX.*stack a list"):
        getattr(jax, transform)(lambda a: gr.sum([a]))(jax.numpy.ones(3))
