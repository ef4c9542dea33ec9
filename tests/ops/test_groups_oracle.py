"""Grouped reductions over the bank of awkward arrays, against the oracle."""

import itertools

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from oracle_groups import NAMES, grouped
from places import Place

pytestmark = [pytest.mark.sweep, pytest.mark.usefixtures("both_plans")]

ONE_OF_EACH_SLOT = ["mean", "std", "min", "count", "argmax", "last"]


def labels_for(length, size, dtype=np.int32):
    return bank.generator("labels", length, size).integers(0, size, length).astype(dtype)


def check(place, names, values, labels, size, layouts=(np.asarray,), **options):
    for name in names:
        expected = grouped(name, values, labels, size, **options)
        function = getattr(gr, f"group_{name}")
        for layout in layouts:
            actual = place(function, layout(values), layout(labels), size, mode="drop", **options)
            assert_same_bits(actual, expected, (name, values.shape, options, layout.__name__))


@over("dtype", bank.TYPES)
def test_every_function_and_type(place, dtype):
    for values, (length, size) in itertools.product(
        [bank.ordinary, bank.few], [(0, 0), (0, 2), (1, 1), (3, 0), (40, 30), (700, 3)]
    ):
        array = bank.make(values, (length,), dtype)
        check(place, NAMES, array, labels_for(length, size + 1), size)


# A table of many groups of float64 has limbs only from 2^-158 to 2^130, until a value misses those.
@pytest.mark.parametrize(
    "odd",
    [0.0, -0.0, 2.0**-158, -(2.0**-159), 2.0**130 - 2.0**77, 2.0**130, 5e-324, -np.inf, 1e308],
)
def test_many_groups_of_float64_at_any_exponent(place, odd):
    size = 9000
    values = bank.make(bank.ordinary, (6000,), np.dtype(np.float64))
    labels = labels_for(len(values), 40) * 230
    values[labels == 230] = odd
    values[labels == 460] *= 2.0**120
    values[-1] = -odd
    expected = {name: grouped(name, values, labels, size) for name in ("sum", "mean")}
    for name, mode in itertools.product(expected, ["raise", "drop"]):
        actual = place(getattr(gr, f"group_{name}"), values, labels, size, mode=mode)
        assert_same_bits(actual, expected[name], (name, mode))


@over("dtype", [np.dtype(bool), *bank.INTEGERS])
def test_every_type_of_label(place, dtype):
    labels = bank.make(bank.few, (300,), dtype)
    for kind in ("float32", "float64"):
        values = bank.make(bank.ordinary, (300,), np.dtype(kind))
        check(place, ["sum", "max"], values, labels, 3, bank.LAYOUTS)


@pytest.mark.usefixtures("both_passes")
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_hard_values(place, values, dtype):
    array = bank.make(values, (400,), dtype)
    for size, skipna in [(1, False), (7, False), (7, True), (150, False)]:
        check(place, NAMES, array, labels_for(400, size), size, skipna=skipna)


@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_every_axis_and_layout(place, dtype):
    for shape in [(33, 4), (5, 67), (3, 20, 5), (4, 0)]:
        array = bank.make(bank.ordinary, shape, dtype)
        for axis in range(-1, len(shape) - 1):
            labels = labels_for(shape[axis], 3)
            check(place, ONE_OF_EACH_SLOT, array, labels, 4, bank.LAYOUTS, axis=axis)


@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_masks(place, dtype):
    for shape in [(301,), (33, 4), (9, 64)]:
        array = bank.make(bank.few, shape, dtype)
        for where, axis in itertools.product(bank.masks(shape), range(len(shape))):
            labels = labels_for(shape[axis], 3)
            check(place, ONE_OF_EACH_SLOT, array, labels, 3, axis=axis, where=where, skipna=True)


@over("dtype", bank.FLOATS[2:])
@pytest.mark.parametrize(
    ("shape", "size"), [((40_001,), 2), ((30_000,), 700), ((24_000,), 9000), ((2100, 20), 40)]
)
def test_groups_shared_between_blocks(place, shape, size, dtype):
    array = bank.make(bank.any_exponent if size == 700 else bank.ordinary, shape, dtype)
    labels = labels_for(shape[0], size)
    skewed = np.where(labels_for(shape[0], 10) > 0, 1, labels).astype(np.int64)
    for arranged in (labels, np.sort(labels), skewed):
        check(place, ["mean"] if size > 1000 else ["mean", "max"], array, arranged, size)
    check(place, ["var"], array[:9000], labels[:9000] % 5, 5, ddof=1)


@over("dtype", bank.TYPES)
def test_every_result_type(place, dtype):
    array, labels = bank.make(bank.ordinary, (50,), dtype), labels_for(50, 4)
    for result in bank.FLOATS:
        check(place, NAMES, array, labels, 4, dtype=result)
    for result in bank.INTEGERS if dtype.kind in "biu" else []:
        check(place, ["sum", "count"], array, labels, 4, dtype=result)


@pytest.mark.parametrize("where", ["cpu", pytest.param("resident", marks=pytest.mark.gpu)])
@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    name=st.sampled_from(NAMES[:-4]),  # the others depend on positions
    values=st.sampled_from([bank.ordinary, *bank.FLOAT_VALUES]),
    dtype=st.sampled_from(bank.FLOATS),
    length=st.integers(1, 600),
    size=st.integers(1, 20),
    seed=st.integers(0, 99),
)
def test_any_order_gives_the_oracles_bits(where, name, values, dtype, length, size, seed):
    array, labels = bank.make(values, (length,), dtype), labels_for(length, size)
    order = bank.generator(seed).permutation(length)
    actual = Place(where)(getattr(gr, f"group_{name}"), array[order], labels[order], size)
    assert_same_bits(actual, grouped(name, array, labels, size))


@over("dtype", bank.FLOATS[2:])
def test_threads_with_tables_of_their_own(dtype):
    gr.set_num_threads(5)
    array, labels = bank.make(bank.any_exponent, (1000,), dtype), labels_for(1000, 9)
    for name in ("mean", "var", "min"):
        actual = getattr(gr, f"group_{name}")(np.tile(array, 900), np.tile(labels, 900))
        assert_same_bits(actual, grouped(name, array, labels, 9))


@pytest.mark.usefixtures("both_passes")
@over("dtype", bank.FLOATS)
def test_weights_on_hard_values(place, dtype):
    for values, size in itertools.product([bank.ordinary, *bank.FLOAT_VALUES], [1, 40]):
        array, weights = (bank.make(values, (201,), dtype)[start:][:200] for start in (0, 1))
        check(place, ["sum", "mean"], array, labels_for(200, size), size, weights=weights)


@over("dtype", bank.TYPES)
def test_weights_of_every_type(place, dtype):
    weights, labels = bank.make(bank.ordinary, (50,), dtype), labels_for(50, 4)
    for other in bank.ONE_OF_EACH_SIZE:
        array = bank.make(bank.few, (50, 4), other)
        for own in (weights, weights[:1], weights[0, ...]):
            check(place, ["sum", "mean"], array, labels, 5, weights=own, skipna=True)


@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_fill(place, dtype):
    array, labels = bank.make(bank.few, (40, 4), dtype), labels_for(40, 30)
    if dtype.kind == "i":  # the identity of a maximum or of a minimum is no empty group
        array[:, 0], array[:, 1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    for where in (True, bank.masks(array.shape)[0]):
        check(place, NAMES, array, labels, 32, fill=7, where=where, skipna=True)
    check(place, NAMES, array[:, 0], labels, 32, fill=np.nan, dtype=np.float64)


@over("dtype", bank.FLOATS[2:])
def test_labels_of_several_dimensions(place, dtype):
    array = bank.make(bank.few, (3, 5, 6, 4), dtype)
    for axis, end in [(0, 2), (1, 3), (-2, 4), (0, 4)]:
        shape = array.shape[axis:end]
        labels = labels_for(int(np.prod(shape)), 5).reshape(shape)
        check(place, ONE_OF_EACH_SLOT, array, labels, 4, bank.LAYOUTS, axis=axis)
        for weights in (np.arange(shape[-1]), np.arange(shape[0])[:, *[None] * (len(shape) - 1)]):
            check(place, ["mean"], array, labels, 4, axis=axis, weights=weights)
        apart = place(gr.group_argmin, array, bank.fortran(labels), 5, axis=axis)
        assert_same_bits(apart, grouped("argmin", array, labels, 5, axis=axis))
