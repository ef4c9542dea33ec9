"""Running sums: every prefix has the oracle's bits."""

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle_lines
from bank import over
from oracle import assert_same_bits

SHORT_SHAPES = [(0,), (1,), (0, 5), (33, 4), (5, 67), (3, 2, 19)]
# Each has lines that a GPU cuts into parts: one, a few rows, and narrow and wide columns.
CUT_SHAPES = [((5003,), 0), ((2, 4001), 1), ((2100, 3), 0), ((500, 9), 0)]


def check(place, array, axis, layouts=(bank.dense,), function=gr.cumsum, **options):
    expected = oracle_lines.cumsum(array, axis, skipna=function is gr.nancumsum, **options)
    for layout in layouts:
        context = array.shape, array.dtype, axis, layout.__name__
        assert_same_bits(place(function, layout(array), axis, **options), expected, context)


@pytest.mark.sanitized
def test_each_prefix_is_rounded_once(place, both_passes):
    found = place(gr.cumsum, np.array([2**24, 1, 1, 1, -(2**24)], np.float32))
    assert_same_bits(found, np.array([2**24, 2**24, 2**24 + 2, 2**24 + 4, 3], np.float32))
    assert_same_bits(place(gr.cumsum, np.array(-0.0)), np.zeros(1))
    huge = np.finfo(float).max
    found = place(gr.cumsum, np.array([huge, huge, -huge, 1e-300, -huge]))
    assert_same_bits(found, np.array([huge, np.inf, huge, huge, 1e-300]))


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_type_axis_and_layout(place, both_passes, dtype):
    for shape in SHORT_SHAPES:
        for axis in (None, *range(len(shape))):
            check(place, bank.make(bank.ordinary, shape, dtype), axis, bank.LAYOUTS)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_prefixes_that_are_hard(place, both_passes, values, dtype):
    for shape, axis in [((5, 67), 1), ((33, 4), 0), *CUT_SHAPES[::2]]:
        check(place, bank.make(values, shape, dtype), axis)


@pytest.mark.sanitized
@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_lines_in_parts(place, dtype):
    for shape, axis in CUT_SHAPES:
        array = bank.make(bank.ordinary, shape, dtype)
        check(place, array, axis, [bank.dense, bank.backwards])
        check(place, array, axis, where=bank.masks(shape)[-1])


@over("dtype", bank.FLOATS)
def test_nan_and_infinity_part_way(place, both_passes, dtype):
    array = bank.make(bank.ordinary, (2, 4001), dtype)
    array[0, [700, 3000]], array[1, 1500] = (np.inf, -np.inf), np.nan
    for function in (gr.cumsum, gr.nancumsum):
        check(place, array, 1, function=function)
        check(place, array[:, 1490:1520], 0, function=function)


@pytest.mark.parametrize(
    ("own", "dtype"),
    [
        ("f4", "f8"),
        ("f8", "f4"),
        ("f8", "f2"),
        ("i8", "f8"),
        ("u8", "f4"),
        ("i2", "f4"),
        ("i8", "i1"),
        ("i1", "?"),
    ],
)
def test_another_result_type(place, own, dtype):
    kinds = [bank.ordinary, bank.tiny] if own == "f8" else [bank.ordinary]
    for values in kinds:
        check(place, bank.make(values, (4100,), np.dtype(own)), 0, dtype=dtype)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(("shape", "axis"), [((300_001,), 0), ((9000, 40), 0), ((3, 70_000), 1)])
def test_parts_on_the_cpu(both_passes, threads, shape, axis):
    gr.set_num_threads(threads)
    whole = bank.generator().integers(-(2**40), 2**41, shape)
    # NumPy's integer sums are exact, and its conversion rounds once.
    exact = np.cumsum(whole, axis)
    assert_same_bits(gr.cumsum(whole, axis, device="cpu"), exact)
    assert_same_bits(gr.cumsum(whole / 8, axis, device="cpu"), exact.astype(float) / 8)


def test_ordinary_data_needs_no_exact_pass(place, first_pass):
    before = place.exact_outputs()
    for dtype in bank.FLOATS:
        place(gr.cumsum, bank.make(bank.holed, (2, 5000), dtype), 1)
        place(gr.cumsum, bank.make(bank.ordinary, (5000,), dtype))
    assert place.exact_outputs() == before


@pytest.mark.sanitized
@over("layout", bank.LAYOUTS)
def test_out_in_any_layout_and_over_the_input(place, layout):
    array = bank.make(bank.cancelling, (5, 67), np.dtype("float32"))
    for axis in (0, 1):
        expected = oracle_lines.cumsum(array, axis)
        found = place(gr.cumsum, array, axis, out=layout(np.ones_like(array)))
        assert_same_bits(found.astype(np.float32), expected)
        own = place.put(layout(array))
        assert_same_bits(place(gr.cumsum, own, axis, out=own).astype(np.float32), expected)
    line = np.arange(9.0)
    gr.cumsum(line[:8], out=line[1:], device=place.device)
    assert line.tolist() == [0, 0, 1, 3, 6, 10, 15, 21, 28]


def test_terms_masks_and_complex_numbers(place):
    x = bank.make(bank.ordinary, (40, 31), np.dtype("float32"))
    squares = gr.map(lambda v: v * v, place.put(x))
    assert_same_bits(place(gr.cumsum, squares, 1), oracle_lines.cumsum(x * x, 1))
    masked = np.ma.masked_less(x, 0)
    assert_same_bits(place(gr.cumsum, masked), oracle_lines.cumsum(x, where=x >= 0))
    found = np.asarray(place(gr.cumsum, x + 1j * x[::-1], 0))
    assert_same_bits(found.real, oracle_lines.cumsum(x, 0))
    assert_same_bits(found.imag, oracle_lines.cumsum(x[::-1], 0))
    assert_same_bits(
        place(gr.cumsum, x[0], dtype="c8"), oracle_lines.cumsum(x[0]) + np.complex64(0)
    )
    assert np.asarray(place(gr.nancumsum, np.array([1j, complex(1, np.nan), 2]))).tolist() == [
        1j,
        1j,
        2 + 1j,
    ]


def test_many_dimensions(place):
    array = bank.make(bank.ordinary, (3,) * 8, np.dtype("int16"))[(slice(2),) * 8]
    for axis in (None, 0, 7):
        assert_same_bits(place(gr.cumsum, array.T, axis), np.cumsum(array.T, axis))


def test_bad_arguments_write_nothing():
    out = np.full(1, 7.0)
    with pytest.raises(ValueError, match="the result has shape"):
        gr.cumsum(np.ones(3), out=out)
    with pytest.raises(TypeError, match="axis must be an integer"):
        gr.cumsum(np.ones((1, 1)), (0, 1), out=out)
    with pytest.raises(TypeError, match="cannot hold a float64"):
        gr.cumsum(np.ones(1), dtype=int, out=out)
    assert out == 7


@pytest.mark.large
def test_a_line_longer_than_its_scratch(device):
    """Terms are stored a section at a time, and the sum is carried from one to the next."""
    steps = np.arange(9_000_001) % 1001
    found = gr.cumsum(gr.map(lambda n: n * 0.5, steps), device=device)
    assert_same_bits(found, np.cumsum(steps) * 0.5)


@over("dtype", bank.FLOATS)
def test_a_nan_outlasts_later_infinities(place, dtype):
    with np.errstate(over="ignore"):
        values = np.array([np.nan, 1e300, *[np.inf] * 30]).astype(dtype)
    assert_same_bits(place(gr.cumsum, values), np.full(32, np.nan).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_stretches_that_add_exactly_among_those_that_do_not(place, dtype):
    """A CPU tries each stretch of a row with plain additions, and then adds the sum before it."""
    rng, limits = bank.generator(), np.finfo(dtype)
    for odd in (limits.smallest_subnormal, 2.0**-70, 2.0**70, limits.max, np.inf, np.nan):
        line = rng.standard_normal(5003).astype(dtype)
        line[[1500, 3500]] = odd, -odd
        check(place, line, 0)
        check(place, line[:4998].reshape(-1, 7), 1)
    check(place, np.full(3000, limits.max / 2048, dtype), 0)
