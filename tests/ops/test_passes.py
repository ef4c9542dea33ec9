"""Which outputs take the exact pass, by the private counter, and that the passes agree."""

import numpy as np
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits

pytestmark = [pytest.mark.usefixtures("first_pass"), pytest.mark.sweep]


def exact_outputs_of(place, *args, **options):
    before = place.exact_outputs()
    place(*args, **options)
    return place.exact_outputs() - before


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
        assert exact_outputs_of(place, gr.sum, array, axis) == 0, (shape, axis)
        assert exact_outputs_of(place, gr.mean, array, axis) == 0, (shape, axis)


def offset(array):
    return array + array.dtype.type(1e9 if array.itemsize == 8 else 1000)


def offset_with_nan(array):
    return np.where(array > -1, np.nan, offset(array))


def pixels(array):
    return np.floor(np.abs(array) * 50)


@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize(
    "kind", [normal, centred, with_nan, constant, offset, offset_with_nan, pixels]
)
def test_ordinary_moments_stay_on_the_first_pass(place, kind, dtype):
    values = kind(bank.make(bank.ordinary, (64_000,), dtype))
    weights = positive(bank.make(bank.ordinary, (64_001,), dtype)[1:])
    for shape, axis in [((-1,), 0), ((-1, 16), 1), ((-1, 64), 1), ((-1, 5), 0), ((320, -1), 0)]:
        array, other = place.put(values.reshape(shape)), place.put(weights.reshape(shape))
        for function in (gr.mean_var, gr.nanvar, gr.nanstd, gr.norm, gr.nanmean):
            assert exact_outputs_of(place, function, array, axis=axis) == 0, (function, shape)
        assert exact_outputs_of(place, gr.average, array, axis, other, skipna=True) == 0, shape
        assert exact_outputs_of(place, gr.vecdot, array, other, axis=axis) == 0, shape


@pytest.mark.parametrize("dtype", bank.TYPES[:7], ids=str)
def test_integer_moments_stay_on_the_first_pass(place, dtype):
    array = place.put(bank.make(bank.ordinary, (500, 64), dtype))
    for axis in (0, 1):
        assert exact_outputs_of(place, gr.std, array, axis) == 0
        assert exact_outputs_of(place, gr.vecdot, array, array, axis=axis, dtype=int) == 0


@pytest.mark.parametrize("rows", [100, 20_000])
def test_only_the_unproved_outputs_take_the_exact_pass(place, rows):
    array = bank.make(bank.ordinary, (rows, 4), np.dtype("float64"))
    array[:, 2] = bank.make(bank.cancelling, (rows,), array.dtype)
    assert exact_outputs_of(place, gr.sum_columns, array) == 1


def test_the_exact_pass_can_be_forced(place, monkeypatch):
    monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", "1")
    assert exact_outputs_of(place, gr.sum_columns, np.ones((10, 70), np.float32)) == 70
    assert exact_outputs_of(place, gr.var, np.ones((10, 70)), 0) == 70


@pytest.mark.parametrize("length", [65, 700])
def test_both_passes_agree_at_every_small_width(monkeypatch, length):
    """Narrow matrices are folded, and the exact pass takes its outputs in windows."""
    for width in range(1, 270):
        integers = bank.generator(width).integers(-(2**20), 2**20, (length, width))
        sums, squares = integers.sum(0), (integers * integers).sum(0)  # exact, and within 53 bits
        for forced in ("0", "1"):
            monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", forced)
            for array in (integers.astype(np.float32), integers.astype(float, order="F")):
                assert_same_bits(gr.sum(array, 0, float, device="cpu"), sums.astype(float), width)
                found = gr.vecdot(array, array, axis=0, dtype=float, device="cpu")
                assert_same_bits(found, squares.astype(float), width)
