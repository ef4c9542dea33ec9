"""`dot`, `vecdot` and `average`: exact products, and how their two operands line up."""

import itertools
from math import inf, nan

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bank
import checks
import gpureduce as gr
import oracle
from bank import over
from checks import check_alone_and_as_columns
from oracle import assert_same_bits

f32, f64, i64 = np.float32, np.float64, np.int64
CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
@over("x_type", bank.TYPES)
def test_products_of_every_pair_of_types(place, x_type):
    x = bank.make(bank.ordinary, (6, 20), x_type)
    for y_type, axes in itertools.product(bank.TYPES, [(0,), (1,)]):
        checks.check_products(place, x, bank.make(bank.ordinary, (20, 6), y_type).T.copy(), axes)


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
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


@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize(
    ("x", "y", "expected"),
    [
        (f64([1, 1, 2**-600]), f64([1, 2**-53, 2**-600]), f64(1 + 2**-52)),
        (np.int32([2**31 - 1, 1 - 2**31]), f32([1 + 2**-23, 1]), f64(256 - 2**-23)),
        (f64([1e300, 1e300, 3]), f64([1e300, -1e300, 2]), f64(6)),
        (f64([1e300, 1]), f64([1e300, -inf]), f64(-inf)),
        (f64([0, 1]), f64([inf, 1]), f64(nan)),
        (f64([1e-300]), f64([-1e-300]), f64(-0.0)),
        (f64([0.1] * 200), f64([0.1] * 200), f64(2 + 2**-51)),
        (i64([2**62 + 1, 3]), i64([4, 5]), oracle.Refused(OverflowError, i64(19))),
        (i64([2**62, 2**62, 3]), i64([4, -4, 5]), i64(15)),
        (np.int8([127] * 3), np.int8([127] * 3), i64(48387)),
    ],
)
def test_traps_of_products(place, x, y, expected):
    check_alone_and_as_columns(place, gr.dot, [x, y], expected)


@pytest.mark.usefixtures("both_passes")
def test_weights(place):
    values = f64([1, 2, 3])
    assert_same_bits(place(gr.average, values, weights=f64([1e17, 1, -1e17])), f64(-2e17))
    assert_same_bits(place(gr.average, values, weights=f64([1, -2, 1])), f64(nan))
    holed = f64([1, nan, 4])
    assert_same_bits(place(gr.average, holed, weights=f64([2, inf, 1]), skipna=True), f64(2))
    assert_same_bits(place(gr.average, holed, skipna=True), f64(2.5))
    assert_same_bits(place(gr.average, values), f64(2))


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        (((3, 4, 5), (5,)), -1),
        (((3, 4, 5), (3,)), 0),
        (((3, 5), (3, 4, 5)), 0),
        (((3, 4, 5), (1, 4)), 1),
        (((3, 4, 5), (4, 5)), -2),
        (((3, 1, 5), (4, 5)), -1),
        (((0, 2), (0,)), 0),
    ],
)
@pytest.mark.parametrize("keepdims", [False, True])
def test_vecdot_lines_up_as_numpy_does(place, shapes, axis, keepdims):
    x, y = (bank.make(bank.ordinary, shape, np.dtype("int16")) for shape in shapes)
    expected = oracle.dot(np.moveaxis(x, axis, -1), np.moveaxis(y, axis, -1))
    expected = np.expand_dims(expected, axis) if keepdims else expected
    assert_same_bits(place(gr.vecdot, x, y, axis=axis, keepdims=keepdims), expected)


def test_weights_along_the_axes_or_broadcast(place):
    plane = CUBE[:, 0].copy()
    for axis, given, lined_up in [
        (1, CUBE[0, :, 0], CUBE[0, :, :1]),
        ((0, 2), plane, plane[:, None]),
        ((2, 0), plane.T, plane[:, None]),
        (0, CUBE[0, 0], CUBE[0, 0]),
        (None, CUBE[0], CUBE[0]),
        (2, 2.0, np.array(2.0)),
    ]:
        assert_same_bits(place(gr.average, CUBE, axis, given), oracle.average(CUBE, lined_up, axis))
    square = CUBE[0, :, :4]
    assert_same_bits(
        place(gr.average, square, 0, square[0]), oracle.average(square, square[:1].T, 0)
    )


def test_masks_and_labels_move_with_their_weights():
    weights = np.ma.masked_array([1, 5, 3], [False, True, False])
    assert gr.average([[1, 2], [9, 9], [5, 6]], 0, weights).tolist() == [4, 5]
    frame = pd.DataFrame([[1, 2], [5, 6]], ["a", "b"], ["b", "a"])
    assert gr.average(frame, 0, pd.Series([1, 3], ["a", "b"])).tolist() == [4, 5]
    with pytest.raises(ValueError, match="labels of a and weights"):
        gr.average(frame, 0, pd.Series([1, 3], ["b", "a"]))
    grid = xr.DataArray([[1, 2], [5, 6]], dims=("lat", "lon"))
    assert gr.vecdot(grid, xr.DataArray([1, 3], dims="lat"), axis=0).tolist() == [16, 20]
