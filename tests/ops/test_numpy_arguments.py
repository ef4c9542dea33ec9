"""NumPy's `initial=`, `returned=`, `ord=`, rules for bins, and several axes in `vecdot`."""

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from bank import over
from oracle import assert_same_bits
from places import outcome


@pytest.mark.sweep
@over("dtype", bank.ONE_OF_EACH_SIZE)
@pytest.mark.parametrize("name", ["sum", "nansum", "min", "max", "nanmin", "nanmax"])
def test_initial_is_one_more_element(place, both_passes, name, dtype):
    for shape in [(0, 3), (3, 1500), (67, 5), (20_000, 2)]:
        array = bank.make(bank.few, shape, dtype)
        for initial in (-3, 1):
            longer = np.concatenate([array, np.full((1, shape[1]), initial, dtype)])
            found = place(getattr(gr, name), array, 0, initial=initial)
            assert_same_bits(
                found, outcome(getattr(gr, name), longer, 0, device="cpu"), (shape, initial)
            )


@pytest.mark.sanitized
def test_initial_joins_before_the_rounding(place, both_passes):
    def total(values, own, initial, dtype=None):
        return np.asarray(place(gr.sum, np.array(values, own), dtype=dtype, initial=initial)).item()

    assert total([1e17, 3], "f8", -1e17) == 3
    assert total([2.0**100, -(2.0**100)], "f4", 5e-324, "f8") == 5e-324
    assert total([2**53, 1], "i8", 1e-300, "f8") == 2**53 + 2
    assert total([1.7e308, 1.7e308], "f8", -1.7e308) == 1.7e308
    assert total([1, 2], "i1", 1000) == 1003
    assert total([-1], "i1", True, bool) is False
    assert np.isnan(total([np.inf], "f4", -np.inf))
    assert total([1.0], "f8", -1) == 0
    assert place(gr.max, np.array([5]), where=np.array([False]), initial=-7) == -7
    assert np.isnan(np.asarray(place(gr.min, np.array([5.0]), initial=np.nan)))


def test_a_bad_initial_is_refused():
    with pytest.raises(ValueError, match=r"initial is 0\.5"):
        gr.sum([1, 2], initial=0.5)
    with pytest.raises(TypeError, match="initial must be a real number"):
        gr.max([1, 2], initial=[0])
    with pytest.raises(TypeError, match="initial cannot be given with complex"):
        gr.sum([1j], initial=1)


def test_average_returns_the_weight_that_it_used(place):
    values = np.array([[1, np.nan, 3], [4, 5, 6]], np.float32)
    weights = np.array([1e17, 1, -1e17], np.float32)
    for options, expected in [
        ({"weights": weights}, [1, 1]),
        ({"weights": weights, "skipna": True}, [0, 1]),
        ({"where": np.array([True, True, False]), "skipna": True}, [1, 2]),
    ]:
        mean, weight = place(gr.average, values, 1, returned=True, **options)
        assert_same_bits(mean, gr.average(values, 1, **options))
        assert_same_bits(weight, np.array(expected, np.float32))
    assert gr.average(np.ma.masked_equal([1, 2, 3], 2), weights=[1, 2, 4], returned=True) == (
        2.6,
        5,
    )


@over("dtype", bank.TYPES)
def test_the_other_norms(place, dtype):
    array = bank.make(bank.ordinary, (4, 70), dtype)
    magnitudes = abs(oracle.python_values(array))
    own = dtype if oracle.is_float(dtype) else float
    sums = [oracle.exact_sum(row.tolist()) for row in magnitudes]
    assert_same_bits(place(gr.norm, array, ord=1, axis=1), oracle.as_result(sums, own))
    assert_same_bits(
        place(gr.norm, array, ord=np.inf, axis=1), oracle.as_result(magnitudes.max(1), own)
    )
    assert place(gr.norm, array[:0], ord=np.inf) == 0


def test_a_bad_ord_is_refused():
    with pytest.raises(ValueError, match="ord must be 1, 2 or inf, not 'fro'"):
        gr.norm([1], ord="fro")
    with pytest.raises(TypeError, match="only ord=2 takes complex"):
        gr.norm([1j], ord=1)


def test_vecdot_over_several_axes(place):
    x = bank.make(bank.any_exponent, (3, 4, 5), np.dtype("float32"))
    y = bank.make(bank.ordinary, (4, 1), np.dtype("float32"))
    for axes in (None, (0, 2), (-2, -1)):
        assert_same_bits(place(gr.vecdot, x, y, axis=axes), oracle.dot(x, y, axes))


@pytest.mark.parametrize(
    "rule", ["auto", "fd", "doane", "scott", "stone", "rice", "sturges", "sqrt"]
)
@pytest.mark.filterwarnings("ignore:The number of bins estimated")
def test_rules_give_numpys_bins(rule):
    rng = bank.generator()
    normal = rng.standard_normal(729)
    for array in (
        normal,
        np.exp(normal).astype("f4"),
        rng.integers(0, 9, 500),
        np.ones(5),
        normal[:0],
    ):
        for span in (None, (0.5, 3)):
            expected = np.histogram(array, rule, span)
            assert_same_bits(gr.histogram(array, rule, span), expected, (array.dtype, span))
    assert_same_bits(
        gr.histogram(normal, rule, where=normal > 0), np.histogram(normal[normal > 0], rule)
    )


def test_rules_on_any_device_and_their_refusals(place):
    array = bank.generator().standard_normal(300)
    assert_same_bits(place(gr.histogram, array, "auto"), np.histogram(array, "auto"))
    with pytest.raises(ValueError, match="one of auto, doane"):
        place(gr.histogram, array, "best")
    with pytest.raises(TypeError, match="takes no weights"):
        place(gr.histogram, array, "fd", weights=array)
