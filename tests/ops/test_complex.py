"""Complex numbers, as inputs of sums and means and as results."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from bank import over
from oracle import assert_same_bits

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))
MATRIX = np.ones((4, 3))


@pytest.mark.usefixtures("both_passes")
@pytest.mark.sweep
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
