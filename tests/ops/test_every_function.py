"""Selections, spreads, truths, NaN forms and products, all put to the same awkward arrays."""

import itertools
from math import inf, nan

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
import oracle
from bank import over
from checks import check_alone_and_as_columns
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")

SHAPES = [(), (0,), (1,), (7,), (0, 5), (33, 4), (5, 67), (2, 5, 2, 9)]
ONE_OF_EACH_KERNEL = ["minmax", "argmax", "nanargmin", "mean_var", "nanstd"]
f64, i64 = np.float64, np.int64


def check_axes(place, names, array, layouts=(bank.dense,), **options):
    for name, axes in itertools.product(names, bank.reducing_axis_sets(array.shape)):
        if array.ndim < 3 or len(axes) % 2 == 0:
            for axis in checks.as_axis(name, axes, array.ndim):
                checks.check(place, name, array, layouts, axis=axis, **options)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_function_and_type(place, dtype):
    for shape, values in [*itertools.product(SHAPES[:6], [bank.few]), ((5, 67), bank.ordinary)]:
        check_axes(place, checks.OF_ONE_ARRAY, bank.make(values, shape, dtype))


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_layout(place, dtype):
    for shape in SHAPES[5:]:
        check_axes(
            place, ["minmax", "argmin", "all"], bank.make(bank.few, shape, dtype), bank.LAYOUTS
        )
        check_axes(place, ["nanvar"], bank.make(bank.ordinary, shape, dtype), bank.LAYOUTS)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_hard_values(place, values, dtype):
    for shape in [(3,), (40,), (50, 2), (4, 130)]:
        array = bank.make(values, shape, dtype)
        check_axes(place, checks.OF_ONE_ARRAY if array.size <= 100 else ONE_OF_EACH_KERNEL, array)
        for axes in bank.axis_sets(len(shape))[1:]:
            checks.check_products(place, array, bank.make(values, shape[::-1], dtype).T[::-1], axes)
            checks.check_products(place, array, bank.make(bank.few, shape, dtype), axes)


@pytest.mark.sweep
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


@pytest.mark.sweep
@pytest.mark.long_sweep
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


@pytest.mark.sweep
@pytest.mark.long_sweep
@over("dtype", bank.FLOATS[2:])
@over("values", [bank.cancelling, bank.holed])
def test_hard_values_shared_between_blocks(place, values, dtype):
    for shape in [(40_001,), (1030, 43)]:
        array = bank.make(values, shape, dtype)
        checks.check(place, "nanstd", array, axis=0)
        weights = np.ones(shape, dtype)
        expected = oracle.average(array, weights, 0, skipna=True)
        assert_same_bits(place(gr.average, array, 0, weights, skipna=True), expected)


@pytest.mark.sweep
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
    ("function", "values", "expected"),
    [
        (gr.var, np.tile(np.float16([2, -2]), 20_000), np.float16(4)),
        (gr.var, f64([0.1] * 7), f64(0)),
        (gr.var, 1e9 + f64([1, 2, 3]), f64(2 / 3)),
        (gr.var, f64([0.1, 0.7]), f64(0.08999999999999998)),
        (gr.var, f64([1e308, -1e308]), f64(inf)),
        (gr.var, f64([1, inf]), f64(nan)),
        (gr.var, i64([2**62 + 1, 2**62 - 1]), f64(1)),
        (gr.std, f64([0, 1, 10]), f64(4.4969125210773475)),
        (gr.std, f64([1e308, -1e308]), f64(1e308)),
        (gr.std, f64([0, 1e-323]), f64(5e-324)),
        (gr.norm, f64([3, 4]) * 2.0**-600, f64(5 * 2.0**-600)),
        (gr.norm, f64([3, 4]) * 2.0**600, f64(5 * 2.0**600)),
        (gr.norm, f64([inf, -inf]), f64(inf)),
        (gr.norm, f64([inf, nan]), f64(nan)),
        (gr.min, f64([4, nan, 9, nan]), f64(nan)),
        (gr.max, f64([4, nan, 9, nan]), f64(nan)),
        (gr.max, f64([1, -nan]), f64(nan)),
        (gr.argmin, f64([4, nan, 9, nan]), i64(1)),
        (gr.argmax, f64([4, nan, 9, nan]), i64(1)),
        (gr.argmax, f64([-inf] * 5), i64(0)),
        (gr.argmin, f64([0.0, -0.0]), i64(0)),
        (gr.argmax, f64([-0.0, 0.0]), i64(0)),
        (gr.nanargmax, f64([nan, -inf]), i64(1)),
        (gr.min, f64([0.0, -0.0]), f64(-0.0)),
        (gr.min, f64([-0.0, 0.0]), f64(-0.0)),
        (gr.max, f64([0.0, -0.0]), f64(0.0)),
        (gr.max, f64([-0.0, 0.0]), f64(0.0)),
        (gr.nanmax, f64([nan, nan]), f64(nan)),
        (gr.nansum, f64([nan, nan]), f64(0)),
        (gr.count_nonzero, f64([nan, -0.0, 5e-324]), i64(2)),
    ],
)
def test_traps_of_one_array(place, function, values, expected):
    check_alone_and_as_columns(place, function, [values], expected)
