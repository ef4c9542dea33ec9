"""Rolling windows: every one has the oracle's bits, which are those of its plain reduction."""

import numpy as np
import pytest
from oracle_windows import STATISTICS, rolling

import bank
import gpureduce as gr
import oracle
from bank import over
from oracle import assert_same_bits

FLOAT32, FLOAT64 = bank.FLOATS[2:]
NAN = np.nan
# On a GPU a tile belongs to a thread, to part of a warp or to several warps. Its middle is staged,
# or in the last two cases made from the totals of tiles.
ROWS = [((3, 90), 1, 2), ((70, 11), 1, 7), ((700,), 0, 60), ((1300,), 0, 901)]
COLUMNS = [((30, 37), 0, 4), ((130, 3), 0, 33)]
LONG = [((8400,), 0, 8300), ((1400, 5), 0, 1300)]


def function(statistic):
    return getattr(gr, f"rolling_{statistic}")


def check(place, statistic, array, window, axis=-1, layouts=(bank.dense,), **options):
    expected = rolling(statistic, array, window, axis, **options)
    for layout in layouts:
        found = place(function(statistic), layout(array), window, axis, **options)
        context = statistic, array.shape, array.dtype, window, axis, layout.__name__, list(options)
        assert_same_bits(found, expected, context)


def steps(rng, count, dtype):
    return np.repeat(rng.standard_normal(count) * (rng.random(count) < 0.6), 150)[:count].astype(
        dtype
    )


def decaying(rng, count, dtype):
    """It falls through every exponent, to zero."""
    exponents = np.linspace(0, -1100 if dtype == FLOAT64 else -160, count)
    return (rng.standard_normal(count) * 2**exponents).astype(dtype)


def spiky(rng, count, dtype):
    return np.where(rng.random(count) < 0.02, 1e30, rng.standard_normal(count)).astype(dtype)


def whole(rng, count, dtype):
    """Variances that are often ties."""
    return rng.integers(-9000, 9000, count).astype(dtype)


@pytest.mark.sanitized
def test_nothing_that_has_left_a_window_affects_it(place, both_passes):
    found = place(gr.rolling_sum, np.array([123.4, 0.7, 0, 0]), 2)
    assert_same_bits(found, np.array([NAN, 123.4 + 0.7, 0.7, 0]))
    found = place(gr.rolling_var, np.array([2**26 + 1, 1, 2, 2]), 2)
    assert_same_bits(found, np.array([NAN, 2.0**50, 0.25, 0]))
    found = place(gr.rolling_min, np.array([NAN, NAN, 3, 1]), 2, min_count=1, skipna=True)
    assert_same_bits(found, np.array([NAN, NAN, 3, 1]))
    huge = np.finfo(float).max
    found = place(gr.rolling_sum, np.array([huge, huge, -huge, np.inf, NAN, -0.0, -0.0]), 2)
    assert_same_bits(found, np.array([NAN, np.inf, 0, np.inf, NAN, NAN, 0]))


@pytest.mark.parametrize("statistic", STATISTICS)
def test_the_oracle_and_the_windows_agree_with_the_plain_reduction(statistic):
    for values in (bank.cancelling, bank.few, bank.offset):
        array = bank.make(values, (60,), FLOAT32)
        plain = getattr(gr, statistic)(bank.windows(array, 7), 1)
        assert_same_bits(plain, oracle.of_one_array(statistic, bank.windows(array, 7), 1))
        assert_same_bits(rolling(statistic, array, 7)[6:], plain)
        assert_same_bits(function(statistic)(array, 7, center=True)[3:-3], plain)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_type_and_layout(place, both_passes, dtype):
    array = bank.make(bank.ordinary, (3, 2, 11), dtype)
    for number, statistic in enumerate(STATISTICS):
        check(place, statistic, array, 3, number % 3, bank.LAYOUTS[number % 2 :: 2], min_count=2)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_windows_that_are_hard(place, both_passes, values, dtype):
    array = bank.make(values, (90,), dtype)
    for statistic in STATISTICS:
        check(place, statistic, array, 2)
        check(place, statistic, array, 19, min_count=1, skipna=True)


@pytest.mark.sweep
@over("dtype", [FLOAT32, FLOAT64])
@pytest.mark.parametrize(("shape", "axis", "window"), ROWS + COLUMNS + LONG, ids=str)
def test_tiles_of_every_size(place, shape, axis, window, dtype):
    array, mask = bank.make(bank.offset, shape, dtype), bank.masks(shape)[0]
    check(place, "mean", array, window, axis, center=True, min_count=window // 2)
    check(place, "std", array, window, axis, where=mask, min_count=0, ddof=1)
    check(place, "min", bank.make(bank.holed, shape, dtype), window, axis, skipna=True, min_count=1)


@pytest.mark.sanitized
@over("dtype", [FLOAT32, FLOAT64])
def test_long_windows_that_cancel(place, dtype):
    """Each holds x and -x, so nearly all take the exact pass, which many threads begin."""
    period = bank.make(bank.cancelling, (1000,), dtype)
    array = np.stack([np.tile(period, 6)[:5200]] * 2, 1)
    before = place.exact_outputs()
    check(place, "sum", array, 4000, 0)
    assert place.exact_outputs() > before + 1000


@pytest.mark.sweep
@over("dtype", [FLOAT32, FLOAT64])
@over("values", [bank.ordinary, steps, decaying, spiky, whole])
def test_usual_signals_need_no_exact_pass(place, first_pass, values, dtype):
    array, before = bank.make(values, (900,), dtype), place.exact_outputs()
    for statistic, window in [("sum", 30), ("mean", 6), ("var", 4), ("std", 2), ("std", 300)]:
        check(place, statistic, array, window)
    assert place.exact_outputs() - before <= 5 * array.size // 100


@pytest.mark.sweep
@over("own", [*bank.FLOATS, np.dtype("int64")])
def test_results_of_another_type_are_rounded_once(place, own):
    values = bank.ties if oracle.is_float(own) else bank.ordinary
    for dtype in bank.FLOATS:
        for statistic in ("sum", "max", "var"):
            check(place, statistic, bank.make(values, (40,), own), 3, dtype=dtype)


def test_windows_at_the_ends(place):
    array = bank.make(bank.ordinary, (2, 5), FLOAT64)
    for window in (1, 4, 6, 10**30):
        for center in (False, True):
            check(place, "sum", array, window, center=center, min_count=0, where=array > 0)
            check(place, "max", array, window, center=center)
    for ddof in (-1, 0.5, 2, 9):
        check(place, "var", array, 4, ddof=ddof, min_count=0)
    for shape in [(0,), (0, 3), (3, 0)]:
        check(place, "std", np.zeros(shape), 2)


def test_out_may_overlap_the_input(place):
    array = bank.make(bank.ordinary, (300,), FLOAT64)
    same = place.put(array.copy())
    assert_same_bits(place(gr.rolling_var, same, 9, out=same), rolling("var", array, 9))
    out = bank.big_endian(np.zeros(300, FLOAT32))
    found = place(gr.rolling_sum, array, 9, out=out).astype(FLOAT32)
    assert_same_bits(found, rolling("sum", array, 9, dtype=FLOAT32))
    expected = rolling("mean", array[:-5], 9)
    assert_same_bits(gr.rolling_mean(array[:-5], 9, out=array[5:], device=place.device), expected)


def test_expressions_and_masked_arrays(device):
    x, y = bank.make(bank.ordinary, (2, 40, 3), FLOAT32)
    found = gr.rolling_std(gr.map(np.subtract, x, y[0]), 5, 0, device=device)
    assert_same_bits(found, rolling("std", x - y[0], 5, 0))
    options = {"where": gr.map(lambda y: y < 1, y), "min_count": 1, "device": device}
    found = gr.rolling_mean(np.ma.masked_less(x, 0), 5, 0, **options)
    assert_same_bits(found, rolling("mean", x, 5, 0, where=(x >= 0) & (y < 1), min_count=1))


@pytest.mark.large
@pytest.mark.parametrize(("shape", "axis"), [((9_000_000,), 0), ((30_000, 300), 0)])
def test_sections_and_threads_change_nothing(device, shape, axis):
    """An expression of this size is stored in two sections."""
    array = np.random.default_rng(0).integers(-99, 99, shape, np.int8)
    gr.set_num_threads(3)
    terms = gr.map(lambda x: x.astype(np.float64), array)
    found = gr.rolling_sum(terms, 5001, axis, center=True, min_count=1, device=device)
    running = np.cumsum(np.pad(array, [(2501, 2500), (0, 0)][: array.ndim]), axis, np.int32)
    assert np.array_equal(found, running[5001:] - running[:-5001])


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "window must be at least 1", {"window": 0}),
        (ValueError, "window must be at least 1", {"window": -3}),
        (TypeError, "window must be an integer", {"window": 2.0}),
        (TypeError, "window must be an integer", {"window": "3D"}),
        (ValueError, "min_count must be from 0 to the window of 2", {"min_count": 3}),
        (ValueError, "min_count must be from 0", {"min_count": -1}),
        (ValueError, "needs an axis", {"axis": None}),
        (ValueError, "needs an axis", {"a": 1.0}),
        (TypeError, "axis must be an integer", {"axis": (0,)}),
        (np.exceptions.AxisError, "out of bounds", {"axis": 1}),
        (ValueError, "shape", {"a": np.ones(5)}),
        (ValueError, "shape", {"where": np.ones(3, bool)}),
        (TypeError, "needs real numbers", {"a": np.ones(4, complex)}),
        (TypeError, "view it as int64", {"a": np.zeros(4, "m8[s]")}),
        (TypeError, "cannot hold a float64", {"a": np.arange(4), "dtype": int}),
    ],
)
def test_a_refused_call_writes_nothing(error, message, options):
    out = np.full(4, 7.0)
    for statistic in STATISTICS:
        with pytest.raises(error, match=message):
            function(statistic)(**{"a": np.ones(4), "window": 2, "out": out} | options)
    assert (out == 7).all()


def test_a_window_too_long_for_the_kernels_is_refused():
    from gpureduce._base.call import Call
    from gpureduce._base.operations import OPERATIONS, Window
    from gpureduce._rewrites.result_spec import check, stand_in

    call = Call(OPERATIONS["rolling_sum"], stand_in([2**30], FLOAT32), axis=0)
    assert check(call._replace(window=Window(2**29, 0, 1))).shape == (2**30,)
    with pytest.raises(ValueError, match=r"at most 2\*\*29"):
        check(call._replace(window=Window(2**29 + 1, 0, 1)))
