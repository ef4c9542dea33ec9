"""The public signatures, `axis=` and `keepdims=`, and operands of mixed kinds."""

import inspect

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import Mirror

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))


@pytest.mark.sanitized
def test_the_public_names_and_signatures():
    shared = "where=True, device=None, stream=None"
    usual = f"(a, axis=None, dtype=None, out=None, keepdims=False, *, {shared})"
    signatures = {
        "count_leq": f"(x, y, out=None, *, axis=None, keepdims=False, strategy='auto', {shared})",
        "sum": usual.replace("*, ", "*, initial=None, "),
        "mean": usual,
        "sum_columns": f"(a, out=None, *, dtype=None, strategy='auto', {shared})",
        "mean_vector": f"(field, out=None, *, dtype=None, {shared})",
        "to_device": "(a, device='cuda')",
    }
    for name, expected in signatures.items():
        parameters = inspect.signature(getattr(gr, name)).parameters.values()
        bare = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters]
        assert str(inspect.Signature(bare)) == expected
    once_imported = {"jax", "numba", "pandas", "torch", "xarray"}
    public = {name for name in dir(gr) if name[0] != "_"} - once_imported
    assert public == set(gr.__all__) - {"__version__"}


@pytest.mark.sanitized
@pytest.mark.parametrize("axis", [None, 0, -1, np.int8(1), (2, 0), (-1, 1), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_shapes_follow_numpy(place, axis, keepdims):
    shape = np.sum(CUBE, axis, keepdims=keepdims).shape
    actual = place(gr.mean, CUBE, axis, keepdims=keepdims)
    assert_same_bits(actual, oracle.mean(CUBE, axis).reshape(shape))
    assert isinstance(actual, np.ndarray if shape else np.float64)
    assert place(gr.count_leq, CUBE, 0, axis=axis, keepdims=keepdims).shape == shape


@pytest.mark.sanitized
def test_scalars_and_lists():
    assert_same_bits(gr.sum(2.5), np.float64(2.5))
    assert_same_bits(gr.sum(np.int8(3), axis=0), np.int64(3))
    assert_same_bits(gr.sum([]), np.float64(0))
    assert_same_bits(gr.sum([1, 2, 4], where=[1, 0, 1]), np.int64(5))
    assert [gr.count_leq(*pair) for pair in [(1, 2), (2.5, 2), (2**53 + 1, 2.0**53)]] == [1, 0, 0]


@pytest.mark.sanitized
@pytest.mark.gpu
def test_host_operands_beside_a_gpu_one():
    resident, where, out = gr.to_device(CUBE), CUBE > 0, np.zeros((3, 4))
    assert gr.sum(resident, 2, out=out, where=where) is out
    assert_same_bits(out, oracle.total(CUBE, 2, where=where))
    assert_same_bits(gr.sum(CUBE, 2, where=Mirror(where)), out)
    counts = gr.count_leq(CUBE[0], resident, axis=0)
    assert isinstance(counts, gr.DeviceArray)
    assert_same_bits(counts, oracle.count_leq(CUBE[0], CUBE, 0))


@pytest.mark.sanitized
def test_inputs_are_never_written(place):
    array = CUBE.copy()
    array.flags.writeable = False
    placed = place.put(array)
    place(gr.mean, placed, 1)
    assert_same_bits(placed.read() if place.name == "resident" else array, CUBE)


@pytest.mark.parametrize("name", checks.OF_ONE_ARRAY)
def test_masked_arrays_keepdims_and_explain(place, name):
    function, mask = getattr(gr, name), np.arange(60).reshape(CUBE.shape) % 7 == 0
    expected = oracle.of_one_array(name, CUBE, 1, ~mask)
    actual = place(function, np.ma.masked_array(CUBE, mask), axis=1, keepdims=True)
    assert_same_bits(np.asarray(actual), np.expand_dims(expected, -2))
    assert "kernel: " in place.explain(function, CUBE)
