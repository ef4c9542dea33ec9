"""Bad arguments are refused by name, and a refused call writes nothing."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.exceptions import AxisError

import gpureduce as gr
from oracle import assert_same_bits

MATRIX, THREE, FOUR = np.ones((4, 3)), np.ones(3), np.ones(4)
HOLED = np.array([[1, np.nan, 3], [4, np.nan, 2]])
REFUSED = [
    (TypeError, "a has type complex128", gr.nanmax, [np.ones(3, complex)], {}),
    (TypeError, "dtype is int32, which cannot hold", gr.sum, [MATRIX, 0], {"dtype": "int32"}),
    (TypeError, "dtype is int64, which cannot hold", gr.mean, [[[1, 2, 3]], 0], {"dtype": int}),
    (TypeError, "use out=", gr.sum, [MATRIX, 0], {"dtype": np.float64(0)}),
    (TypeError, "dtype is not a type", gr.sum, [MATRIX, 0], {"dtype": "nonsense"}),
    (TypeError, "dtype has type <U3", gr.sum, [MATRIX, 0], {"dtype": "U3"}),
    (TypeError, "axis must be", gr.sum, [MATRIX, 1.0], {}),
    (TypeError, "axis must be", gr.sum, [MATRIX, True], {}),
    (TypeError, "axis must be .* pass tuple", gr.sum, [MATRIX, [0]], {}),
    (AxisError, "axis 2 is out of bounds", gr.sum, [MATRIX, 2], {}),
    (AxisError, "axis -3 is out of bounds", gr.mean, [MATRIX, (0, -3)], {}),
    (AxisError, "out of bounds", gr.sum, [MATRIX, 10**30], {}),
    (ValueError, "duplicate", gr.sum, [MATRIX, (0, -2)], {}),
    (ValueError, "a must be 2-D", gr.sum_columns, [np.ones(3)], {}),
    (ValueError, r"field must have a shape \(\.\.\., k\)", gr.mean_vector, [1.0], {}),
    (ValueError, r"y has shape \(4,\), .* \(4, 3\)", gr.count_leq, [MATRIX, np.ones(4)], {}),
    (ValueError, r"where has shape \(4,\)", gr.sum, [MATRIX, 0], {"where": np.ones(4, bool)}),
    (ValueError, "where has shape", gr.sum, [MATRIX, 0], {"where": np.ones((2, 4, 3), bool)}),
    (TypeError, "where must be of type bool", gr.sum, [MATRIX, 0], {"where": MATRIX}),
    (TypeError, "where has type object", gr.sum, [MATRIX, 0], {"where": None}),
    (ValueError, r"out has shape \(3,\), but .* \(4,\)", gr.sum, [MATRIX, 1], {}),
    (ValueError, "strategy must be", gr.sum_columns, [MATRIX], {"strategy": "fast"}),
    (TypeError, "strategy must be a string", gr.sum_columns, [MATRIX], {"strategy": 1}),
    (TypeError, "stream must be", gr.sum, [MATRIX, 0], {"stream": "default"}),
    (ValueError, "not a CUDA stream", gr.sum, [MATRIX, 0], {"stream": -1}),
]


@pytest.mark.sanitized
@pytest.mark.parametrize(("error", "message", "function", "args", "options"), REFUSED)
def test_a_refused_call_writes_nothing(place, error, message, function, args, options):
    out = place.put(np.full(3, 7.0))
    with pytest.raises(error, match=message):
        place(function, *args, out=out, **options)
    assert_same_bits(out.read() if place.name == "resident" else out, np.full(3, 7.0))
    assert_same_bits(place(gr.sum, MATRIX, 0, out=out), np.full(3, 4.0))


@pytest.mark.sanitized
def test_an_array_in_the_place_of_dtype_is_pointed_to_out():
    with pytest.raises(TypeError, match="use out="):
        gr.sum(MATRIX, 0, np.zeros(3))


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu\0", ""])
def test_unknown_devices_are_refused(device):
    with pytest.raises(ValueError, match="device"):
        gr.sum(MATRIX, device=device)


@pytest.mark.sanitized
def test_absurd_sizes_are_refused():
    column = np.broadcast_to(np.int8(0), (2**40, 1))
    with pytest.raises(ValueError, match=r"2\*\*63"):
        gr.count_leq(column, column.T)
    with pytest.raises(MemoryError):
        gr.sum(np.broadcast_to(0.0, (2**55, 1)), 1)


REFUSED_BEYOND_SUMS = [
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
    (TypeError, "axis must be", gr.vecdot, [MATRIX, THREE], {"axis": 0.5}),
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
    (TypeError, "needs real numbers", gr.max, [MATRIX + 0j, 0], {}),
    (TypeError, "cannot hold a complex128", gr.vecdot, [MATRIX, THREE + 0j], {}),
]


@pytest.mark.parametrize(("error", "message", "function", "args", "options"), REFUSED_BEYOND_SUMS)
def test_a_refused_call_beyond_sums_writes_nothing(place, error, message, function, args, options):
    out = place.put(np.full(3, 7.0))
    with pytest.raises(error, match=message):
        place(function, *args, out=out, **options)
    assert_same_bits(out.read() if place.name == "resident" else out, np.full(3, 7.0))
    assert_same_bits(place(gr.nanargmin, HOLED[:, [0, 2, 2]], 0, out=out), [0.0, 1.0, 1.0])
