"""Seeded properties: no order, layout, thread count or instruction set changes a bit."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bank
import checks
import gpureduce as gr
import oracle
from gpureduce import _core
from oracle import assert_same_bits

pytestmark = [pytest.mark.usefixtures("both_passes"), pytest.mark.sweep]

properties = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])
shapes = st.lists(st.sampled_from([0, 1, 2, 3, 4, 5, 8, 17, 33]), max_size=3).map(tuple)
layouts = st.sampled_from(bank.LAYOUTS)
instruction_sets = st.sampled_from(_core.instruction_sets())


@st.composite
def arrays(draw, shape):
    dtype = draw(st.sampled_from(bank.TYPES + bank.FLOATS * 2))
    kinds = [bank.ordinary, bank.few, *(bank.FLOAT_VALUES if oracle.is_float(dtype) else [])]
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    return draw(st.sampled_from(kinds))(rng, int(np.prod(shape)), dtype).reshape(shape)


def options(draw, shape):
    where = draw(st.sampled_from([True, *bank.masks(shape)]))
    return {"axis": draw(st.sampled_from(bank.reducing_axis_sets(shape))), "where": where}


@properties
@given(data=st.data(), shape=shapes, layout=layouts, isa=instruction_sets)
def test_sums_in_any_layout(place, monkeypatch, data, shape, layout, isa):
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    array, chosen = data.draw(arrays(shape)), options(data.draw, shape)
    chosen["dtype"] = data.draw(st.sampled_from([None, None, *bank.FLOATS]))
    assert_same_bits(place(gr.sum, layout(array), **chosen), oracle.total(array, **chosen))
    assert_same_bits(place(gr.mean, layout(array), **chosen), oracle.mean(array, **chosen))


@properties
@given(data=st.data(), shape=shapes, layout=layouts, other=layouts, isa=instruction_sets)
def test_counts_in_any_layout(place, monkeypatch, data, shape, layout, other, isa):
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    x = data.draw(arrays(shape))
    y = data.draw(arrays(shape[data.draw(st.integers(0, len(shape))) :]))
    chosen = options(data.draw, shape)
    name = data.draw(st.sampled_from(list(checks.RELATIONS)))
    actual = place(getattr(gr, name), layout(x), other(y), **chosen)
    assert_same_bits(actual, oracle.count(checks.RELATIONS[name], x, y, **chosen))


@settings(properties, max_examples=40)
@given(data=st.data(), shape=shapes, layout=layouts, isa=instruction_sets)
def test_the_family_in_any_layout(place, monkeypatch, data, shape, layout, isa):
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    array, chosen = data.draw(arrays(shape[-2:])), options(data.draw, shape[-2:])
    for name in checks.OF_ONE_ARRAY:
        for axis in checks.as_axis(name, chosen["axis"], array.ndim):
            checks.check(place, name, array, [layout], axis=axis, where=chosen["where"])


@properties
@given(data=st.data(), shape=shapes, layout=layouts, other=layouts, isa=instruction_sets)
def test_products_in_any_layout(place, monkeypatch, data, shape, layout, other, isa):
    monkeypatch.setenv("GPUREDUCE_ISA", isa)
    x, y, chosen = data.draw(arrays(shape)), data.draw(arrays(shape)), options(data.draw, shape)
    dtype = data.draw(st.sampled_from([None, None, *bank.FLOATS]))
    checks.check_products(
        place, x, y, chosen["axis"], [(layout, other)], where=chosen["where"], dtype=dtype
    )


@properties
@given(data=st.data(), width=st.sampled_from([16, 32, 64]))
def test_any_floats_in_any_order(place, data, width):
    values = data.draw(st.lists(st.floats(width=width), max_size=30))
    values += [-value for value in values[: data.draw(st.integers(0, 30))]]
    array = np.array(values, f"f{width // 8}")
    shuffled = np.array(data.draw(st.permutations(values)), array.dtype)
    assert_same_bits(place(gr.sum, shuffled), oracle.total(array))
    assert_same_bits(place(gr.mean, shuffled), oracle.mean(array))
    for name in ("var", "std", "norm", "nanvar"):
        assert_same_bits(place(getattr(gr, name), shuffled), oracle.of_one_array(name, array), name)
    checks.check_products(place, array, shuffled, (0,))


@pytest.mark.parametrize("values", [bank.ordinary, bank.cancelling], ids=["ordinary", "cancelling"])
@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
def test_any_thread_count_and_instruction_set(monkeypatch, values, dtype):
    """A small block, repeated: large enough for threads, with a cheap exact answer."""
    block, repeats = bank.make(values, (251, 12), dtype), 1024
    tall, wide = np.tile(block, (repeats, 1)), np.tile(block, (1, repeats))
    columns = np.array([oracle.exact_sum(column) for column in block.T.tolist()], object)
    cases = [
        (tall, None, oracle.as_result(columns.sum() * repeats, dtype)),
        (tall, 0, oracle.as_result(columns * repeats, dtype)),
        (tall[:, 1:], None, oracle.as_result(columns[1:].sum() * repeats, dtype)),
        (tall, 1, np.tile(oracle.total(block, 1), repeats)),
        (wide, 0, np.tile(oracle.total(block, 0), repeats)),
    ]
    for isa in _core.instruction_sets():
        monkeypatch.setenv("GPUREDUCE_ISA", isa)
        for threads in (1, 2, 3, 8):
            gr.set_num_threads(threads)
            for array, axis, expected in cases:
                actual = gr.sum(array, axis, device="cpu")
                assert_same_bits(actual, expected, (isa, threads, array.shape, axis))
            assert gr.count_leq(tall, 0, device="cpu") == oracle.count_leq(block, 0) * repeats


@pytest.mark.parametrize("values", [bank.ordinary, bank.offset, bank.any_exponent, bank.few])
@pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, pytest.mark.large])]
)
def test_repeating_a_block_changes_nothing(device, values):
    """Large enough for threads, and for several staged slabs."""
    block = bank.make(values, (251, 12), np.dtype("float64"))
    tall, weights = np.tile(block, (256, 1)), np.tile(block[::-1], (256, 1))
    for threads, axis in [(1, 0), (3, 0), (8, None)]:
        gr.set_num_threads(threads)
        for name in ("mean_var", "nanstd", "minmax", "argmax", "nanargmin", "all"):
            actual = getattr(gr, name)(tall, axis, device=device)
            assert_same_bits(actual, oracle.of_one_array(name, block, axis), (name, threads))
        actual = gr.average(tall, axis, weights, device=device)
        assert_same_bits(actual, oracle.average(block, block[::-1], axis))
