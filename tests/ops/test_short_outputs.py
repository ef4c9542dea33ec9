"""Many outputs of a few elements each, which are rounded by shortcuts, and everyday hard data."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from checks import RELATIONS, check, check_products, comparable
from oracle import assert_same_bits
from places import Place

pytestmark = pytest.mark.usefixtures("first_pass")

SPREADS = ["var", "std", "norm"]


def sine(_, count, dtype):
    return np.resize(np.sin(np.arange(64) * (np.pi / 32)), count).astype(dtype)


def prices(rng, count, dtype):
    return (rng.integers(100, 50_000, count) / 100).astype(dtype)


def few_bits(rng, count, dtype):
    """Results of these are often ties, in every type."""
    bits = bank.finfo(dtype).nmant // 2 + 2
    return np.ldexp(rng.integers(-(2**bits), 2**bits, count), rng.integers(-4, 0, count)).astype(
        dtype
    )


def subnormal_squares(rng, count, dtype):
    return (rng.standard_normal(count) * float(bank.finfo(dtype).tiny) ** 0.5).astype(dtype)


def timestamps(rng, count, dtype):
    return (1_700_000_000 * 10**9 + rng.integers(0, 10**6, count).cumsum()).astype(dtype)


def ticks(rng, count, dtype):
    """They differ by less than the spacing of the doubles around them."""
    return np.iinfo(dtype).max - rng.integers(0, 3, count).astype(dtype)


def one_by_one(function, *arrays, **options):
    """The exact pass shares nothing with the shortcuts, and other tests hold it to the oracle."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUREDUCE_FORCE_EXACT", "1")
        return function(*arrays, device="cpu", **options)


def exact_outputs_of(place, *args, **options):
    before = place.exact_outputs()
    place(*args, **options)
    return place.exact_outputs() - before


@pytest.mark.sweep
@bank.over("dtype", bank.FLOATS)
@bank.over("values", [bank.ordinary, sine, prices, few_bits, subnormal_squares, *bank.FLOAT_VALUES])
def test_shortcuts_round_as_the_exact_pass_does(place, values, dtype):
    for length in (2, 3, 8):
        x = bank.make(values, (length, 1100), dtype)
        for array, axis in [(x, 0), (x.T.copy(), 1)]:
            calls = [(f, [array], {}) for f in (gr.sum, gr.mean, gr.var, gr.std, gr.norm)]
            calls += [(gr.std, [array], {"ddof": 1}), (gr.var, [array], {"ddof": 0.3})]
            calls += [(gr.vecdot, [array, array[::-1].copy()], {})]
            calls += [
                (gr.std, [array], {"dtype": np.float16}),
                (gr.mean, [array], {"dtype": float}),
            ]
            for function, arrays, options in calls:
                expected = one_by_one(function, *arrays, axis=axis, **options)
                found = place(function, *arrays, axis=axis, **options)
                assert_same_bits(found, expected, (function, length, axis, options))


@bank.over("dtype", bank.FLOATS)
def test_one_output_in_thousands_is_too_near_a_tie(dtype):
    x = bank.make(bank.ordinary, (3, 40_000), dtype)
    for function in (gr.var, gr.std, gr.norm):
        assert_same_bits(function(x, axis=0, device="cpu"), one_by_one(function, x, axis=0))


@bank.over("dtype", bank.FLOATS)
@bank.over("values", [sine, prices, few_bits, bank.extreme, bank.tiny, bank.special, bank.thick])
def test_the_deviation_of_two(place, values, dtype):
    check(place, "std", bank.make(values, (2, 200), dtype), [bank.dense, bank.fortran], axis=0)


@bank.over("dtype", bank.FLOATS[2:])
@bank.over("values", [bank.ordinary, sine, prices])
def test_the_deviation_of_two_takes_no_exact_pass(place, values, dtype):
    assert exact_outputs_of(place, gr.std, bank.make(values, (2, 3001), dtype), 0) == 0


@pytest.mark.parametrize("function", [gr.sum, gr.mean])
def test_a_tie_that_a_tiny_element_decides_takes_no_exact_pass(place, function):
    """Without the last row, both the sums and the means would be ties."""
    array = np.repeat(np.float32([[1], [2**-24], [0], [2**-80]]), 3000, axis=1)
    array[-1, ::2] *= -1
    assert exact_outputs_of(place, function, array, 0) == 0
    expected = np.tile(np.float32([1, 1 + 2**-23]), 1500) / (4 if function is gr.mean else 1)
    assert_same_bits(place(function, array, 0), expected)


@bank.over("dtype", bank.INTEGERS[-2:])
@bank.over("values", [timestamps, ticks, bank.ordinary])
def test_moments_of_long_integers(place, values, dtype):
    for shape, axis in [((3, 70), 0), ((40, 8), 1), ((2, 700), 1), ((90, 6), 0)]:
        array = bank.make(values, shape, dtype)
        for name in SPREADS:
            check(place, name, array, [bank.dense, bank.big_endian], axis=axis)
            check(place, name, array, axis=axis, where=bank.masks(shape)[0])


def test_timestamps_take_no_exact_pass(place):
    times = bank.make(timestamps, (24_000,), np.dtype("int64"))
    for shape, axis in [((-1,), 0), ((-1, 2), 1), ((3, -1), 0), ((-1, 64), 1)]:
        array = place.put(times.reshape(shape))
        for function in (gr.var, gr.std, gr.norm):
            assert exact_outputs_of(place, function, array, axis=axis) == 0, (function, shape)
        assert exact_outputs_of(place, gr.vecdot, array, array, axis=axis, dtype=int) == 0, shape


@bank.over("x_type", bank.TYPES[:9])
def test_integer_products_wrap(place, x_type):
    for y_type in (x_type, np.dtype("int16"), np.dtype("uint32")):
        for shape, axis in [((3, 70), 0), ((2, 300), 1), ((40, 8), 0)]:
            x, y = bank.make(bank.ordinary, shape, x_type), bank.make(bank.few, shape, y_type)
            check_products(place, x, y, (axis,))
            check_products(place, x, y, (axis,), where=bank.masks(shape)[0])
    x = bank.make(bank.ordinary, (5, 99), x_type)
    for dtype in (np.int8, np.float32, bool):
        assert_same_bits(place(gr.vecdot, x, x, dtype=dtype), oracle.dot(x, x, dtype=dtype))


@pytest.mark.gpu
@pytest.mark.usefixtures("usual_launches")
@pytest.mark.parametrize(
    ("shape", "axis"),
    [((1100, 3), 0), ((70, 67), 0), ((3, 40, 9), 1), ((5, 3, 4, 5, 6), (0, 2, 4))],
    ids=str,
)
def test_a_small_job_takes_one_launch(shape, axis):
    gpu = Place("resident")
    for values, dtype in [(bank.ordinary, "int8"), (sine, "float32"), (bank.cancelling, "float64")]:
        array = bank.make(values, shape, np.dtype(dtype))
        assert gr.explain(gr.sum, gpu.put(array), axis).count("kernel:") == 1
        for name in ("sum", "var", "max"):
            check(gpu, name, array, bank.LAYOUTS, axis=axis)
        check(gpu, "mean", array, axis=axis, where=bank.masks(shape)[0])


def test_scattered_unproved_outputs_share_the_exact_pass(place):
    array = bank.make(bank.ordinary, (6, 5000), np.dtype("float64"))
    hard = bank.generator().random(5000) < 0.03
    array[[0, 1, 4, 5], :] = np.where(
        hard, [[2.0**200], [2.0**100], [-(2.0**200)], [-(2.0**100)]], 1
    )
    assert 64 < exact_outputs_of(place, gr.sum, array, 0) <= hard.sum()
    assert_same_bits(place(gr.sum, array, 0), oracle.total(array, 0))


@bank.over("dtype", bank.TYPES[:3])
def test_every_pair_of_bytes_is_compared_rightly(place, dtype):
    x, y = (grid.astype(np.uint8).view(dtype) for grid in np.indices((256, 256)))
    plain = [array.view(np.uint8) != 0 if dtype.kind == "b" else array for array in (x, y)]
    for name, relation in RELATIONS.items():
        assert_same_bits(place(getattr(gr, name), x, y, axis=1), relation(*plain).sum(1))


@pytest.mark.parametrize("types", ["i8 u8", "u8 i8", "i8 f8", "f8 i8", "u8 f8", "f8 u8"])
def test_unlike_64_bit_types_are_compared_exactly(types):
    x, y = (comparable((30, 40), np.dtype(name), name) for name in types.split())
    x[0], y[0] = 2**53 + np.arange(40) % 3, 2**53 + np.arange(40) % 4
    for name, relation in RELATIONS.items():
        for axis in (0, 1):
            found = getattr(gr, name)(x, y, axis=axis, device="cpu")
            assert_same_bits(found, oracle.count(relation, x, y, axis), (name, axis))


@pytest.mark.large
@pytest.mark.parametrize("threads", [1, 2])
def test_any_and_all_stop_once_they_are_decided(threads):
    """Reading all of these elements would take many minutes."""
    gr.set_num_threads(threads)
    row = np.arange(1 << 20) == 5
    for array in (row, row.astype(np.float32)):
        endless = np.broadcast_to(array, (1 << 22, 1 << 20))
        assert gr.any(endless, device="cpu")
        assert not gr.all(endless, device="cpu")


@pytest.mark.parametrize("threads", [1, 4])
def test_the_last_element_can_decide(threads):
    gr.set_num_threads(threads)
    flags = np.zeros((3, 3_000_000), bool)
    flags[0, 0] = flags[1, -1] = True
    assert gr.any(flags[1], device="cpu")
    assert not gr.all(~flags[1], device="cpu")
    assert not gr.any(flags[2], device="cpu")
    for array, axis in [(flags, 1), (flags.T.copy(), 0)]:
        assert gr.any(array, axis, device="cpu").tolist() == [True, True, False]
        assert gr.argmax(array, axis, device="cpu").tolist() == [0, 2_999_999, 0]


@bank.over("dtype", bank.FLOATS)
@pytest.mark.parametrize("length", [7, 20, 64, 65])
def test_short_sums_that_cancel(place, dtype, length):
    """Each line has pairs x and -x over all the type's range, and a few numbers that remain."""
    rng, limits, pairs = bank.generator(), bank.finfo(dtype), length // 2 - 1
    x = bank.make(few_bits, (length, 150), dtype).copy()
    powers = rng.integers(limits.minexp, limits.maxexp, (pairs, 150))
    x[:pairs] = np.ldexp(rng.uniform(0.5, 0.99, powers.shape), powers).astype(dtype)
    x[pairs : 2 * pairs] = -x[:pairs]
    x[2 * pairs :, ::7], x[:2, 3], x[1, 5], x[1, 6] = 0, limits.max, np.inf, np.nan
    x = rng.permuted(x, axis=0)
    for name in ("sum", "mean"):
        check(place, name, x, axis=0)
        check(place, name, x.T.copy(), axis=1)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_sums_that_cancel_are_followed_by_any_others(dtype):
    """After a block of outputs that cancel, a CPU takes the next blocks as if they did too."""
    rng = bank.generator()
    large = np.ldexp(rng.standard_normal((5, 2100)), rng.integers(-90, 90, (5, 2100)))
    first = np.concatenate([large, rng.standard_normal((2, 2100)), -large[::-1]]).astype(dtype)
    for values, function in itertools.product([few_bits, *bank.FLOAT_VALUES], [gr.sum, gr.mean]):
        x = np.concatenate([first, bank.make(values, (12, 1100), np.dtype(dtype))], 1)
        for array, axis in [(x, 0), (x.T.copy(), 1)]:
            assert_same_bits(function(array, axis, device="cpu"), one_by_one(function, array, axis))


@pytest.mark.parametrize("function", [gr.sum, gr.min, gr.max])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64])
def test_many_outputs_with_an_initial_element(function, dtype):
    rng = bank.generator()
    is_float = np.dtype(dtype).kind == "f"
    array = (few_bits(rng, 3 * 300, dtype) if is_float else rng.integers(0, 9, 900)).astype(dtype)
    array = array.reshape(3, 300)
    if is_float:
        array[0, :4], array[:, 4] = [np.nan, np.inf, -np.inf, 0], -0.0
    floats = [0.0, -0.0, -0.125, 2.0**15, np.inf, -np.inf, np.nan]
    for initial, kept in itertools.product(floats if is_float else [0, 4], [True, array > 1]):
        joined = np.vstack([array, np.full(300, initial, dtype)])
        where = kept is True or np.vstack([kept, np.ones(300, bool)])
        expected = one_by_one(function, joined, 0, where=where)
        assert_same_bits(function(array, 0, initial=initial, where=kept), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_long_sums_of_waves_that_cancel(place, axis):
    check(place, "sum", sine(None, 128 * 136, np.float32).reshape(128, 136), axis=axis)


def test_on_the_cpu_short_sums_that_cancel_need_no_exact_pass():
    rng = bank.generator()
    large = np.ldexp(rng.standard_normal((7, 256)), rng.integers(-90, 90, (7, 256)))
    x = np.concatenate([large, rng.standard_normal((2, 256)), -large[::-1]])
    assert exact_outputs_of(Place("cpu"), gr.sum, x, 0) == 0
