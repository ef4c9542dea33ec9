"""How the rest of the family lines up its operands, and what it refuses."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.exceptions import AxisError

import bank
import checks
import gpureduce as gr
import oracle
from oracle import assert_same_bits

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))
MATRIX, THREE, FOUR = np.ones((4, 3)), np.ones(3), np.ones(4)
HOLED = np.array([[1, np.nan, 3], [4, np.nan, 2]])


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


@pytest.mark.parametrize("name", checks.OF_ONE_ARRAY)
def test_masked_arrays_keepdims_and_explain(place, name):
    function, mask = getattr(gr, name), np.arange(60).reshape(CUBE.shape) % 7 == 0
    expected = oracle.of_one_array(name, CUBE, 1, ~mask)
    actual = place(function, np.ma.masked_array(CUBE, mask), axis=1, keepdims=True)
    assert_same_bits(np.asarray(actual), np.expand_dims(expected, -2))
    assert "kernel: " in place.explain(function, CUBE)


def test_correction_is_ddof(place):
    assert_same_bits(place(gr.std, CUBE, correction=1), oracle.of_one_array("std", CUBE, ddof=1))


def test_complex_results(place):
    values = (CUBE[0] + 1j * CUBE[1]).astype(np.complex64)
    wide = oracle.total(values.real, 0, np.float64) + 1j * oracle.total(values.imag, 0, np.float64)
    assert_same_bits(place(gr.sum_columns, values, dtype=complex, strategy="tree"), wide)
    assert_same_bits(place(gr.sum, values, 0, out=np.ones(10, complex)[::-2]), wide)
    assert_same_bits(place(gr.sum, MATRIX, 0, out=np.full(3, 7j)), np.full(3, 4 + 0j))
    pair = (np.complex64(1), np.complex64(0))
    assert_same_bits(place(gr.mean_var, MATRIX, dtype=np.complex64), pair)


@pytest.mark.gpu
def test_device_arrays_hold_complex_numbers_and_pairs():
    values = CUBE[0] + 1j * CUBE[1]
    resident = gr.to_device(values)
    assert_same_bits(resident[::2].copy_to_host(), values[::2])
    assert_same_bits(gr.mean_vector(resident).copy_to_host(), gr.mean(values, 0))
    assert_same_bits(gr.minmax(gr.to_device(CUBE), 0), oracle.of_one_array("minmax", CUBE, 0))


REFUSED = [
    (ValueError, "no position", gr.nanargmax, [HOLED, 0], {}),
    (ValueError, "no position", gr.argmin, [MATRIX, 0], {"where": np.array([True, False, True])}),
    (ValueError, "axis 0 has length 0", gr.argmin, [MATRIX[:0], 0], {}),
    (TypeError, "axis must be an integer", gr.argmax, [MATRIX, (0,)], {}),
    (AxisError, "out of bounds", gr.argmax, [MATRIX, 2], {}),
    (ValueError, "use vecdot", gr.dot, [MATRIX, THREE], {}),
    (ValueError, "use vecdot", gr.dot, [2.0, 3.0], {}),
    (ValueError, r"y has shape \(1,\)", gr.dot, [THREE, THREE[:1]], {}),
    (ValueError, "length along the axis", gr.vecdot, [MATRIX, THREE[:1]], {}),
    (ValueError, "does not broadcast", gr.vecdot, [MATRIX, MATRIX[:2]], {}),
    (ValueError, "at least one dimension", gr.vecdot, [MATRIX, 1.0], {}),
    (AxisError, "out of bounds", gr.vecdot, [MATRIX, THREE], {"axis": 1}),
    (TypeError, "axis must be an integer", gr.vecdot, [MATRIX, THREE], {"axis": None}),
    (TypeError, "weights has shape", gr.average, [MATRIX, None, FOUR], {}),
    (ValueError, "weights has shape", gr.average, [MATRIX, 0, np.ones(5)], {}),
    (ValueError, "weights has shape", gr.average, [THREE, 0, MATRIX], {}),
    (ValueError, "give only one", gr.var, [MATRIX, 0], {"ddof": 1, "correction": 1}),
    (TypeError, "ddof must be a real number", gr.var, [MATRIX, 0], {"ddof": "1"}),
    (TypeError, "ddof must be a real number", gr.var, [MATRIX, 0], {"ddof": None}),
    (ValueError, "holds exactly", gr.std, [MATRIX, 0], {"ddof": np.nan}),
    (ValueError, "holds exactly", gr.std, [MATRIX, 0], {"ddof": Fraction(1, 3)}),
    (TypeError, "cannot hold", gr.var, [[[1, 2, 3]], 0], {"dtype": int}),
    (TypeError, "cannot hold a complex128", gr.sum, [MATRIX + 0j, 0], {}),
    (TypeError, "only sum and mean take complex", gr.max, [MATRIX + 0j, 0], {}),
    (TypeError, "y has type complex128", gr.vecdot, [MATRIX, THREE + 0j], {}),
]


@pytest.mark.parametrize(("error", "message", "function", "args", "options"), REFUSED)
def test_a_refused_call_writes_nothing(place, error, message, function, args, options):
    out = place.put(np.full(3, 7.0))
    with pytest.raises(error, match=message):
        place(function, *args, out=out, **options)
    assert_same_bits(out.read() if place.name == "resident" else out, np.full(3, 7.0))
    assert_same_bits(place(gr.nanargmin, HOLED[:, [0, 2, 2]], 0, out=out), [0.0, 1.0, 1.0])
