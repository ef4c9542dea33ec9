"""The rest of the family over the bank of awkward arrays, against the oracle."""

import itertools
from fractions import Fraction

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
import oracle
from bank import over
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")

SHAPES = [(), (0,), (1,), (7,), (0, 5), (33, 4), (5, 67), (2, 5, 2, 9)]
ONE_OF_EACH_KERNEL = ["minmax", "argmax", "nanargmin", "mean_var", "nanstd"]


def check_axes(place, names, array, layouts=(bank.dense,), **options):
    for name, axes in itertools.product(names, bank.reducing_axis_sets(array.shape)):
        if array.ndim < 3 or len(axes) % 2 == 0:
            for axis in checks.as_axis(name, axes, array.ndim):
                checks.check(place, name, array, layouts, axis=axis, **options)


@over("dtype", bank.TYPES)
def test_every_function_and_type(place, dtype):
    for shape, values in [*itertools.product(SHAPES[:6], [bank.few]), ((5, 67), bank.ordinary)]:
        check_axes(place, checks.OF_ONE_ARRAY, bank.make(values, shape, dtype))


@over("dtype", bank.TYPES)
def test_every_layout(place, dtype):
    for shape in SHAPES[5:]:
        check_axes(
            place, ["minmax", "argmin", "all"], bank.make(bank.few, shape, dtype), bank.LAYOUTS
        )
        check_axes(place, ["nanvar"], bank.make(bank.ordinary, shape, dtype), bank.LAYOUTS)


@over("dtype", bank.TYPES)
def test_selections_in_long_rows_of_one_sign_or_both(place, dtype):
    rows = [bank.make(values, (600,), dtype) for values in (bank.few, bank.ordinary)]
    words = rows[1].view(f"u{dtype.itemsize}")
    sign = words.dtype.type(1 << 8 * dtype.itemsize - 1)
    array = np.stack([*rows, (words | sign).view(dtype), (words & ~sign).view(dtype)])
    for name in ("minmax", "argmin", "argmax"):
        checks.check(place, name, array, axis=1)


@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_hard_values(place, values, dtype):
    for shape in [(3,), (40,), (50, 2), (4, 130)]:
        array = bank.make(values, shape, dtype)
        check_axes(place, checks.OF_ONE_ARRAY if array.size <= 100 else ONE_OF_EACH_KERNEL, array)
        for axes in bank.axis_sets(len(shape))[1:]:
            checks.check_products(place, array, bank.make(values, shape[::-1], dtype).T[::-1], axes)
            checks.check_products(place, array, bank.make(bank.few, shape, dtype), axes)


@over("dtype", bank.ONE_OF_EACH_SIZE)
@over("values", [bank.ordinary, bank.few])
def test_masks(place, values, dtype):
    for shape in [(), (301,), (33, 4), (9, 64), (5, 67)]:
        array = bank.make(values, shape, dtype)
        for where in [*bank.masks(shape), np.zeros(shape, bool)]:
            check_axes(
                place, [*ONE_OF_EACH_KERNEL, "all"], array, [bank.dense, bank.shifted], where=where
            )
            for axes in bank.axis_sets(len(shape))[1:]:
                checks.check_products(place, array, array[::-1].copy(), axes, where=where)


@over("dtype", bank.ONE_OF_EACH_SIZE)
@over("shape", bank.SPLIT_SHAPES)
def test_outputs_shared_between_blocks(place, shape, dtype):
    tied, ordinary = bank.make(bank.few, shape, dtype), bank.make(bank.ordinary, shape, dtype)
    layouts = [bank.dense, bank.backwards, bank.fortran]
    for axis in (0, None)[: len(shape)]:
        checks.check(place, "nanargmax", tied, layouts, axis=axis)
    checks.check(place, "argmin", ordinary, layouts, axis=0)
    checks.check(place, "minmax", ordinary, [bank.dense, bank.padded], axis=0)
    checks.check(place, "mean_var", ordinary, [bank.dense, bank.padded], axis=0)
    assert_same_bits(
        place(gr.vecdot, ordinary, ordinary, axis=0), oracle.dot(ordinary, ordinary, 0)
    )


@over("dtype", bank.FLOATS[2:])
@over("values", [bank.cancelling, bank.holed])
def test_hard_values_shared_between_blocks(place, values, dtype):
    for shape in [(40_001,), (1030, 43)]:
        array = bank.make(values, shape, dtype)
        checks.check(place, "nanstd", array, axis=0)
        weights = np.ones(shape, dtype)
        expected = oracle.average(array, weights, 0, skipna=True)
        assert_same_bits(place(gr.average, array, 0, weights, skipna=True), expected)


@over("x_type", bank.TYPES)
def test_products_of_every_pair_of_types(place, x_type):
    x = bank.make(bank.ordinary, (6, 20), x_type)
    for y_type, axes in itertools.product(bank.TYPES, [(0,), (1,)]):
        checks.check_products(place, x, bank.make(bank.ordinary, (20, 6), y_type).T.copy(), axes)


@over("dtype", bank.TYPES)
def test_products_in_every_layout(place, dtype):
    x, y = bank.make(bank.ordinary, (2, 5, 68), dtype)
    layouts = [
        *zip(bank.LAYOUTS, bank.LAYOUTS, strict=True),
        *((bank.dense, y) for y in bank.LAYOUTS),
    ]
    for axes in [(0,), (1,), (0, 1)]:
        checks.check_products(place, x, y, axes, layouts)
        for weights in (y[:, :1], y[:1], y[0, 0, ...]):
            checks.check_products(place, x, weights, axes)
    assert_same_bits(place(gr.dot, x[0], y[1]), oracle.dot(x[0], y[1]))


@over("dtype", bank.TYPES)
def test_every_result_type(place, dtype):
    array = bank.make(bank.any_exponent if dtype.kind == "f" else bank.ordinary, (7, 5), dtype)
    small = bank.make(bank.few, (7, 5), dtype)
    for result in bank.FLOATS:
        for name, values in itertools.product(checks.SPREADS[1:], [array, small]):
            checks.check(place, name, values, axis=1, dtype=result)
        checks.check_products(place, array, small, (1,), dtype=result)
    for result in bank.FLOATS if oracle.is_float(dtype) else bank.TYPES:
        for x in (array, small):
            assert_same_bits(place(gr.vecdot, x, x, dtype=result), oracle.dot(x, x, dtype=result))
        for name in ("min", "argmax", "nanargmin", "all"):
            expected = oracle.of_one_array(name, array, 1, dtype=result)
            actual = place(getattr(gr, name), array, 1, np.zeros(7, result))
            assert_same_bits(actual, expected, (name, result))


@pytest.mark.parametrize(
    "ddof", [1, 4, 5, 6, -3, 0.1, 5 - 2.0**-50, 5e-324, -1e308, 2**70 + 1, np.inf, Fraction(3, 2)]
)
def test_ddof_is_taken_exactly(place, ddof):
    for dtype in bank.ONE_OF_EACH_SIZE:
        array = bank.make(bank.ordinary, (9, 5), dtype)
        for name in ("var", "nanstd", "mean_var"):
            checks.check(place, name, array, axis=1, ddof=ddof)


@over("dtype", bank.TYPES)
@pytest.mark.parametrize("name", list(checks.RELATIONS)[1:])
def test_every_comparison(place, name, dtype):
    function, relation = getattr(gr, name), checks.RELATIONS[name]
    x, y = bank.make(bank.few, (2, 5, 68), dtype)
    others = [y, y[0], bank.make(bank.few, (5, 68), np.dtype("float64")), 1, 0.5, -1, np.nan, 2**70]
    for other, where in itertools.product(others, [True, bank.masks(x.shape)[0]]):
        for pair, axis in [((x, other), 0), ((other, x), 1)]:
            actual = place(function, *pair, axis=axis, where=where)
            assert_same_bits(actual, oracle.count(relation, *pair, axis, where), other)


def test_positions_in_every_transposition(place):
    array = bank.make(bank.few, (3, 4, 2, 18), np.dtype("int16"))
    for order, step in itertools.product(itertools.permutations(range(4)), [1, -1]):
        view = array.transpose(order)[::step, :, ::step]
        for axis in (None, 0, 2):
            checks.check(place, "argmin", np.minimum(array, 2).transpose(order), axis=axis)
            checks.check(place, "argmax", view, axis=axis)


def test_positions_with_zero_strides_and_many_dimensions(place):
    line = bank.make(bank.few, (300,), np.dtype("float32"))
    deep = bank.make(bank.few, (2,) * 10, np.dtype("int8")).clip(0, 2)
    views = [np.broadcast_to(line, (40, 300)), bank.windows(line, 100), deep.T]
    for view, axis, name in itertools.product(views, [None, 0, 1], ["nanargmin", "argmax"]):
        checks.check(place, name, view, axis=axis)


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@over("values", [bank.ordinary, bank.cancelling, bank.special])
def test_complex_sums_and_means(place, values, dtype):
    part = np.zeros(1, dtype).real.dtype
    for shape in [(), (0, 3), (1001,), (33, 4), (5, 67)]:
        parts = bank.make(values, (*shape, 2), part)
        array = parts.view(dtype).reshape(shape)
        for axes, where in itertools.product(
            bank.axis_sets(len(shape)), [True, bank.masks(shape)[0]]
        ):
            for name in ("sum", "mean"):
                halves = [oracle.of_one_array(name, parts[..., i], axes, where) for i in (0, 1)]
                expected = np.stack(halves, -1).view(dtype)[..., 0]
                for layout in bank.LAYOUTS:
                    actual = place(getattr(gr, name), layout(array), axes, where=where)
                    assert_same_bits(actual, expected, (name, shape, axes, layout.__name__))
