"""Which outputs take the exact pass, by the private counter."""

import numpy as np
import pytest

import bank
import gpureduce as gr

pytestmark = pytest.mark.usefixtures("first_pass")


def redone_by(place, *args):
    before = place.redone()
    place(*args)
    return place.redone() - before


def normal(array):
    return array


def centred(array):
    return array - array.mean()


def positive(array):
    return np.exp(array)


def with_nan(array):
    return np.where(array > 3, np.nan, array)


def with_infinity(array):
    return np.where(array > 3, np.inf, array)


def constant(array):
    return np.full_like(array, 0.1)


@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize("kind", [normal, centred, positive, with_nan, with_infinity, constant])
def test_ordinary_data_stays_on_the_first_pass(place, kind, dtype):
    values = kind(bank.make(bank.ordinary, (96_000,), dtype))
    for shape, axis in [((-1,), 0), ((-1, 4), 1), ((-1, 3), 0), ((-1, 6), 1), ((300, -1), 0)]:
        array = place.put(values.reshape(shape))
        assert redone_by(place, gr.sum, array, axis) == 0, (shape, axis)
        assert redone_by(place, gr.mean, array, axis) == 0, (shape, axis)


@pytest.mark.parametrize("rows", [100, 20_000])
def test_only_the_outputs_in_doubt_are_redone(place, rows):
    array = bank.make(bank.ordinary, (rows, 4), np.dtype("float64"))
    array[:, 2] = bank.make(bank.cancelling, (rows,), array.dtype)
    assert redone_by(place, gr.sum_columns, array) == 1


def test_the_exact_pass_can_be_forced(place, monkeypatch):
    monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", "1")
    assert redone_by(place, gr.sum_columns, np.ones((10, 70), np.float32)) == 70
