"""Extremes and their positions, in any layout and over empty axes."""

import itertools

import numpy as np
import pytest

import bank
import checks
import gpureduce as gr
from bank import over
from oracle import assert_same_bits

pytestmark = pytest.mark.usefixtures("both_passes")


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_selections_in_long_rows_of_one_sign_or_both(place, dtype):
    rows = [bank.make(values, (600,), dtype) for values in (bank.few, bank.ordinary)]
    words = rows[1].view(f"u{dtype.itemsize}")
    sign = words.dtype.type(1 << 8 * dtype.itemsize - 1)
    array = np.stack([*rows, (words | sign).view(dtype), (words & ~sign).view(dtype)])
    for name in ("minmax", "argmin", "argmax"):
        checks.check(place, name, array, axis=1)


@pytest.mark.sweep
def test_positions_in_every_transposition(place):
    array = bank.make(bank.few, (3, 4, 2, 18), np.dtype("int16"))
    for order, step in itertools.product(itertools.permutations(range(4)), [1, -1]):
        view = array.transpose(order)[::step, :, ::step]
        for axis in (None, 0, 2):
            checks.check(place, "argmin", np.minimum(array, 2).transpose(order), axis=axis)
            checks.check(place, "argmax", view, axis=axis)


@pytest.mark.sweep
def test_positions_with_zero_strides_and_many_dimensions(place):
    line = bank.make(bank.few, (300,), np.dtype("float32"))
    deep = bank.make(bank.few, (2,) * 10, np.dtype("int8")).clip(0, 2)
    views = [np.broadcast_to(line, (40, 300)), bank.windows(line, 100), deep.T]
    for view, axis, name in itertools.product(views, [None, 0, 1], ["nanargmin", "argmax"]):
        checks.check(place, name, view, axis=axis)


def test_empty_axes(place):
    empty = np.zeros((0, 5))
    assert_same_bits(place(gr.max, empty, 1), np.zeros(0))
    with pytest.raises(ValueError, match="max has nothing to choose from: axis 0"):
        place(gr.max, empty, 0)
    assert place(gr.minmax, np.int8([1]), where=False).error is ValueError
    assert_same_bits((place(gr.any, empty), place(gr.all, empty)), (np.False_, np.True_))


def test_layout_does_not_leak(place):
    rows = np.asfortranarray([[5, 6, 9], [0, 7, 8]])
    assert (place(gr.argmax, rows), place(gr.argmin, rows)) == (2, 3)
