"""Medians and quantiles, of lines and of groups."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle_lines
from bank import over
from oracle import assert_same_bits, is_float

METHODS = ["linear", "lower", "higher", "nearest", "midpoint"]
FRACTIONS = [0, 0.1, 0.5, 0.75, 1]
# Lines for a thread, a team, a block and several blocks, along rows and down columns.
SHAPES = [
    *[((7, 2), 1), ((25, 9), 0), ((5, 101), 1), ((70, 3), 0)],
    *[((2, 1500), 1), ((1100, 9), 0), ((33_001,), 0), ((17_000, 2), 0)],
]


def check(place, array, q, axis, layouts=(bank.dense,), skipna=False, **options):
    expected = oracle_lines.quantile(array, q, axis, skipna=skipna, **options)
    for layout in layouts:
        found = place(gr.nanquantile if skipna else gr.quantile, layout(array), q, axis, **options)
        assert_same_bits(found, expected, (array.shape, array.dtype, q, axis, layout.__name__))


@pytest.mark.sanitized
def test_the_value_between_two_elements_is_exact(place, both_passes):
    assert_same_bits(place(gr.median, np.array([-(2**62), 2**62 + 3])), np.float64(1.5))
    assert_same_bits(place(gr.quantile, np.array([-1.5e308, 1.7e308]), 0.25), np.float64(-7e307))
    assert_same_bits(place(gr.quantile, np.array([0, 0] + [1] * 9), 0.1), np.float64(0))
    assert_same_bits(place(gr.median, np.array([-np.inf, 1, np.inf])), np.float64(1))
    assert_same_bits(place(gr.median, np.array([-np.inf, np.inf])), np.float64(np.nan))
    assert_same_bits(place(gr.percentile, np.array([0.0, -0.0]), [0, 50]), np.array([-0.0, 0.0]))
    check(place, np.array([-1.7e308, 5e-324]), [5e-324, 1 - 2**-53], 0)


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_type_and_way_to_select(place, dtype):
    for shape, axis in SHAPES:
        check(place, bank.make(bank.ordinary, shape, dtype), 0.5, axis)
        check(place, bank.make(bank.few, shape, dtype), FRACTIONS, axis, skipna=True)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_values_that_are_hard(place, both_passes, values, dtype):
    for shape, axis in [((40, 2), 1), *SHAPES[1::2]]:
        for skipna in {False, values in (bank.special, bank.thick, bank.holed)}:
            check(place, bank.make(values, shape, dtype), [0.3, 0.5], axis, skipna=skipna)


@pytest.mark.sweep
@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_every_axis_layout_and_mask(place, dtype):
    array = bank.make(bank.ordinary, (3, 4, 11), dtype)
    for axes in bank.axis_sets(3):
        check(place, array, [0.2, 0.5], axes, bank.LAYOUTS)
        for mask in bank.masks(array.shape):
            check(place, array, 0.5, axes, where=mask, method="higher")
    for shape, axis in SHAPES[4:]:
        array = bank.make(bank.ordinary, shape, dtype)
        check(place, array, 0.5, axis, [bank.backwards, bank.unaligned], where=bank.masks(shape)[0])


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_ties_order_and_the_ends_of_the_type(place, dtype):
    limits = np.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
    for length in (30, 1200, 34_000):
        halves = np.arange(length) >= length // 2
        for line in (
            halves * 0,
            halves,
            np.arange(length),
            np.where(halves, limits.min, limits.max),
        ):
            check(place, line.astype(dtype), [0.5, 1], 0)


@pytest.mark.parametrize("method", METHODS)
def test_the_elements_are_those_that_numpy_picks(place, method):
    rng = bank.generator(method)
    for length in rng.integers(1, 300, 12):
        array = rng.permutation(length) * 4.0
        q = np.r_[rng.random(4), rng.integers(0, 2 * length - 1, 5) / max(2 * length - 2, 1)]
        found = np.asarray(place(gr.quantile, array, q.tolist(), method=method))
        assert_same_bits(found, oracle_lines.quantile(array, q, method=method))
        theirs = np.quantile(array, q, method=method)
        if method == "linear":  # whose interpolation NumPy rounds more than once
            found, theirs = np.round(found, 6), np.round(theirs, 6)
        assert_same_bits(found, theirs)


def test_shapes_of_results(place):
    array = bank.make(bank.ordinary, (4, 6), np.dtype("float64"))
    before = array.copy()
    for q in (0.3, [0.3], [], np.linspace(0, 1, 19).tolist()):
        expected = oracle_lines.quantile(array, q, 1)
        assert_same_bits(place(gr.quantile, array, q, 1, keepdims=True), expected[..., None])
        for layout in (bank.fortran, bank.big_endian):
            out = layout(np.ones_like(expected))
            assert_same_bits(place(gr.quantile, array, q, 1, out).astype(float), expected)
    assert_same_bits(place(gr.nanpercentile, array, 50), place(gr.nanmedian, array))
    assert_same_bits(place(gr.median, np.empty((2, 0), int), 1), np.full(2, np.nan))
    assert_same_bits(place(gr.median, gr.map(abs, place.put(array))), gr.median(abs(array)))
    assert_same_bits(array, before)
    expected = oracle_lines.quantile(array, np.linspace(0, 1, 4), 0)
    gr.quantile(array, np.linspace(0, 1, 4), 0, out=array, device=place.device)
    assert_same_bits(array, expected)


@pytest.mark.parametrize(
    ("error", "message", "options"),
    [
        (ValueError, "q must be from 0 to 1, and has 1.5", {"q": [0.5, 1.5]}),
        (ValueError, "q must be from 0 to 1, and has nan", {"q": [0.5, np.nan]}),
        (ValueError, "q must be a number or 1-D", {"q": [[0.5, 1]]}),
        (TypeError, "q has type", {"q": "half"}),
        (ValueError, "method must be", {"method": "hazen"}),
        (TypeError, "quantile needs real numbers", {"a": np.ones(3, complex)}),
        (ValueError, "the result has shape", {"q": [0, 0.5, 1]}),
    ],
)
def test_bad_arguments_write_nothing(error, message, options):
    out = np.full(2, 7.0)
    with pytest.raises(error, match=message):
        gr.quantile(**{"a": np.ones(3), "q": [0, 1], "out": out} | options)
    assert out.tolist() == [7, 7]


def test_other_refusals():
    with pytest.raises(ValueError, match="q must be from 0 to 100"):
        gr.percentile([1], 101)
    with pytest.raises(ValueError, match="nothing to choose from"):
        gr.quantile(np.empty(0, int), 0.5, method="lower")


@pytest.mark.sanitized
@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize("columns", [(), (3,)])
def test_groups_short_long_and_empty(place, dtype, columns):
    rng = bank.generator()
    labels = rng.permutation(np.r_[rng.integers(0, 40, 300), [41] * 1500, [42] * 70])
    values = bank.make(bank.few, (len(labels), *columns), np.dtype(dtype))
    members = [np.flatnonzero(labels == group) for group in range(44)]
    expected = oracle_lines.group_quantile(values, members, 0.5)
    assert_same_bits(place(gr.group_median, values, labels, 44), expected)
    grouped = gr.Groups(place.put(labels), 44)
    assert_same_bits(place(gr.group_median, values.T, grouped, axis=-1), expected.T)
    options = {"skipna": True, "where": bank.masks(values.shape)[0], "method": "midpoint"}
    assert_same_bits(
        place(gr.group_quantile, values, labels, [0.1, 0.9], 44, **options),
        oracle_lines.group_quantile(values, members, [0.1, 0.9], **options),
    )


@pytest.mark.parametrize(("dtype", "columns"), [("float32", ()), ("float64", (3,)), ("int8", ())])
def test_a_few_long_groups_among_short_ones(place, dtype, columns):
    labels = bank.generator().permutation(np.repeat([0, 1, 3, 4], [30_000, 1, 9001, 40]))
    values = bank.make(bank.ordinary, (len(labels), *columns), np.dtype(dtype))
    members = [np.flatnonzero(labels == group) for group in range(5)]
    options = {"where": bank.masks(values.shape)[0], "skipna": True}
    assert_same_bits(
        place(gr.group_quantile, values, labels, [0.5, 0.77], 5, **options),
        oracle_lines.group_quantile(values, members, [0.5, 0.77], **options),
    )
    ranges = gr.Groups.from_offsets(place.put(np.array([0, 0, 34_000, 34_006])))
    members = [np.arange(0), np.arange(34_000), np.arange(34_000, 34_006)]
    expected = oracle_lines.group_quantile(values, members, 0.5)
    assert_same_bits(place(gr.group_median, values, ranges), expected)
    if place.name != "cpu":
        assert "passes over the data" in place.explain(gr.group_median, values, ranges)


@pytest.mark.parametrize(
    ("values", "dtype", "columns"),
    [
        (bank.ordinary, "float32", ()),
        (bank.holed, "float64", (2,)),
        (bank.few, "float16", ()),
        (bank.ordinary, "int8", ()),
    ],
)
def test_long_groups_among_thousands(place, values, dtype, columns):
    lengths = np.r_[9, 40_000, 3000, 0, 17_002, [2] * 5000]
    labels = bank.generator().permutation(np.repeat(np.arange(len(lengths)), lengths))
    array = bank.make(values, (len(labels), *columns), np.dtype(dtype))
    members = np.split(np.argsort(labels), np.cumsum(lengths))[:-1]
    assert_same_bits(
        place(gr.group_median, array, labels, len(lengths)),
        oracle_lines.group_quantile(array, members, 0.5),
    )
    options = {"where": bank.masks(array.shape)[0], "skipna": True}
    assert_same_bits(
        place(gr.group_quantile, array, labels, 0.77, len(lengths), **options),
        oracle_lines.group_quantile(array, members, 0.77, **options),
    )
    if place.name != "cpu":
        assert "select_long_lines" in place.explain(gr.group_median, array, labels, len(lengths))


def test_long_groups_that_overlap(place):
    array = bank.make(bank.ordinary, (70_000,), np.dtype("float32"))
    offsets = np.array([0, 70_000, 1, 69_999, 9000, 30_000, *[30_000] * 50])
    ranges = gr.Groups.from_offsets(place.put(offsets), mode="drop")
    members = [np.arange(*pair) for pair in itertools.pairwise(offsets)]
    expected = oracle_lines.group_quantile(array, members, 0.5)
    assert_same_bits(place(gr.group_median, array, ranges), expected)


def test_groups_from_offsets_with_a_fill(place):
    values = np.array([5.0, 1, 3, 9])
    ranges = gr.Groups.from_offsets(place.put(np.array([0, 3, 3, 4])))
    assert_same_bits(place(gr.group_median, values, ranges, fill=-1), np.array([3.0, -1, 9]))
    lists = map(place.put, (np.array([0, 4, 9, 5]), np.array([3, 3, 77, 1, -1])))
    listed = gr.Groups.from_offsets(*lists, mode="drop")
    assert_same_bits(place(gr.group_median, values, listed), np.array([9, np.nan, np.nan]))
    out = np.full((2, 2), 7.0)
    with pytest.raises(IndexError):
        gr.group_quantile(values, [0, 1, 2, 0], [0, 1], 2, out=out, device=place.device)
    assert (out == 7).all()


@pytest.mark.large
@pytest.mark.parametrize(
    ("shape", "axis"), [((9_000_001,), 0), ((9000, 1100), 1), ((1100, 9000), 0), ((450, 9000), 1)]
)
def test_many_lines_and_sections(device, shape, axis):
    gr.set_num_threads(3)
    array = bank.generator().integers(-(2**40), 2**40, shape)
    ordered = np.sort(array, axis)
    expected = (
        ordered.take((shape[axis] - 1) // 2, axis) + ordered.take(shape[axis] // 2, axis)
    ) / 2
    assert_same_bits(gr.median(gr.map(lambda n: n + 0, array), axis, device=device), expected)


def test_too_many_quantiles_are_refused():
    with pytest.raises(ValueError, match="may have 1,048,576"):
        gr.quantile([1.0], np.broadcast_to(0.5, 10**8))


def test_a_long_group_is_shared_between_threads():
    values = bank.make(bank.ordinary, (3_000_000,), np.dtype("float32"))
    labels = (np.arange(len(values)) % 10 == 0).astype(np.int8)
    ordered = [np.sort(values[labels == group]) for group in (0, 1)]
    found = gr.group_quantile(values, labels, [0.25, 1], method="lower", device="cpu")
    assert found.T.tolist() == [[own[(len(own) - 1) // 4], own[-1]] for own in ordered]


MANY = [0, 1, 0.5, 0.5, *bank.generator().random(37).tolist()]


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_many_quantiles_of_every_type(place, dtype):
    for shape, axis in SHAPES[:7]:
        check(place, bank.make(bank.ordinary, shape, dtype), MANY, axis)
        check(place, bank.make(bank.few, shape, dtype), MANY, axis, skipna=True, method="nearest")


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_many_quantiles_of_values_that_are_hard(place, values, dtype):
    array = bank.make(values, (2, 1500), dtype)
    check(place, array, MANY, 1)
    check(place, array, MANY, 1, skipna=True, where=bank.masks(array.shape)[0])


@pytest.mark.parametrize("columns", [(), (3,)])
def test_many_quantiles_of_groups(place, columns):
    rng = bank.generator()
    labels = rng.permutation(np.r_[rng.integers(0, 20, 200), [21] * 1500, [22] * 70])
    values = bank.make(bank.holed, (len(labels), *columns), np.dtype("float32"))
    members = [np.flatnonzero(labels == group) for group in range(24)]
    for options in ({}, {"skipna": True, "where": bank.masks(values.shape)[0]}):
        expected = oracle_lines.group_quantile(values, members, MANY, **options)
        assert_same_bits(place(gr.group_quantile, values, labels, MANY, 24, **options), expected)
    out = bank.big_endian(np.ones_like(expected))
    gr.group_quantile(values, labels, MANY, 24, out=out, device=place.device, **options)
    assert_same_bits(out.astype(np.float32), expected)


def of_sorted(line, q):
    """The oracle's midpoints, from the two neighbours of each quantile."""
    ordered, places = np.sort(line[line == line]), np.multiply(q, (line == line).sum() - 1)
    pairs = ordered[np.stack([np.floor(places), np.ceil(places)], 1).astype(int)]
    return oracle_lines.quantile(pairs, 0.5, 1)


LONG_LINES = {
    "normal": lambda rng, n: rng.standard_normal(n, np.float32),
    "with NaN": lambda rng, n: np.where(rng.random(n) < 0.01, np.nan, rng.standard_normal(n)),
    "close": lambda rng, n: np.r_[-(2**63), 2**63 - 1, rng.integers(0, 60_000, n)],
    "ties": lambda rng, n: np.where(rng.random(n) < 0.9, -2.5, rng.standard_normal(n)),
    "narrow ties": lambda rng, n: np.where(rng.random(n) < 0.9, -3, 7).astype(np.float16),
    "bools": lambda rng, n: rng.random(n) < 0.9,
}


@pytest.mark.parametrize("kind", LONG_LINES)
@pytest.mark.parametrize("length", [300_000, 2_700_000])
def test_many_quantiles_of_a_long_line(kind, length):
    """The CPU holds the shorter line whole, and the longer one a range of keys at a time."""
    gr.set_num_threads(2)
    line = LONG_LINES[kind](bank.generator(kind), length)
    found = gr.nanquantile(line, MANY, method="midpoint", device="cpu")
    assert_same_bits(found, of_sorted(line, MANY))
    if kind == "with NaN":
        assert np.isnan(gr.quantile(line, MANY, device="cpu")).all()


@pytest.mark.parametrize("count", [11, len(MANY)])
def test_many_quantiles_of_long_groups_and_columns(count):
    """Up to some number, the quantiles of a long line are searched for, a few at a time."""
    gr.set_num_threads(2)
    values, q = bank.generator().standard_normal((2_400_000, 2), np.float32), MANY[:count]
    options = {"method": "midpoint", "device": "cpu"}
    labels = (np.arange(len(values)) % 10 == 0).astype(np.int8)
    expected = [[of_sorted(line[labels == group], q) for group in (0, 1)] for line in values.T]
    assert_same_bits(gr.group_quantile(values, labels, q, **options), np.transpose(expected))
    expected = [of_sorted(line, q) for line in values.T]
    assert_same_bits(gr.quantile(values, q, 0, **options), np.transpose(expected))


def check_against_cpu(place, function, *arguments, **options):
    expected = function(*arguments, device="cpu", **options)
    assert_same_bits(place(function, *arguments, **options), expected)


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
@over("values", [bank.ordinary, bank.few])
def test_more_quantiles_than_share_a_gpus_passes(gpu_place, values, dtype):
    """Lines are sorted together, narrowed by a block, or shared between blocks."""
    q = [0, 1, *bank.generator().random(600).tolist()]
    for shape, axis in [((130, 3), 0), ((2, 9000), 1), ((50_001,), 0), ((33_000, 2), 0)]:
        check_against_cpu(
            gpu_place, gr.nanquantile, bank.make(values, shape, np.dtype(dtype)), q, axis
        )


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_many_quantiles_of_long_groups_on_a_gpu(gpu_place, dtype):
    """One long group has a NaN, one is all masked, and at last they overlap."""
    lengths = np.r_[9, 40_000, 3000, 0, 33_002, 9000, 33_000, [2] * 300]
    labels = bank.generator().permutation(np.repeat(np.arange(len(lengths)), lengths))
    array = bank.make(bank.ordinary, labels.shape, np.dtype(dtype)).copy()
    array[np.argmax(labels == 4)] = np.nan
    for options in ({}, {"skipna": True, "where": labels != 6}):
        check_against_cpu(
            gpu_place, gr.group_quantile, array, labels, MANY, len(lengths), **options
        )
    offsets = np.array([0, 100_000, 1, 99_999, 9000, 50_000, *[50_000] * 50])
    ranges = gr.Groups.from_offsets(offsets, mode="drop")
    check_against_cpu(gpu_place, gr.group_quantile, array, ranges, MANY, skipna=True)


@pytest.mark.large
@pytest.mark.parametrize("kind", LONG_LINES)
def test_many_quantiles_of_a_long_line_on_a_gpu(gpu_place, kind):
    line = LONG_LINES[kind](bank.generator(kind), 2_700_000)
    check_against_cpu(gpu_place, gr.nanquantile, line, np.linspace(0, 1, 1001))
