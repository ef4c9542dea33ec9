"""`bincount` and `histogram`: NumPy's counts and edges, and the oracle's sums."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bank
import gpureduce as gr
from bank import over
from oracle import Refused, assert_same_bits
from oracle_groups import bins_of, density, grouped
from places import Place

pytestmark = pytest.mark.sanitized

NUMPY_TYPES = [dtype for dtype in bank.TYPES[1:] if dtype.name != "bfloat16"]


def around(edges, dtype):
    """The edges as `dtype`, and their neighbours there."""
    at = edges.astype(dtype)
    return np.concatenate([at, *(np.nextafter(at, at.dtype.type(end)) for end in (-9e3, 9e3))])


def test_bin_edges(place):
    edges = np.linspace(0, 0.7, 8)
    assert_same_bits(place(gr.histogram, edges, 7, (0, 0.7)), ([1, 1, 1, 1, 1, 1, 2], edges))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(
    ("bins", "span"),
    [
        (20_000, (0, 0.7)),
        (16_385, (-4, 4)),
        (33_333, (100, 100.7)),
        (50_000, (-1e3, 1e-3)),
        (1, (-0.0, 0.3)),
        (300, (-0.1, 9)),
    ],
)
def test_equal_bins_need_no_list(place, dtype, bins, span):
    line = np.linspace(*span, bins + 1)
    values = line.astype(dtype) if dtype == "int32" else around(line, dtype)
    for given_span in (span, None):
        edges = np.histogram_bin_edges(values, bins, given_span)
        expected = np.histogram(values, edges)
        assert_same_bits(place(gr.histogram, values, bins, given_span), expected, given_span)
    for options in ({"density": True}, {"weights": line[::50]}):
        few = values[: len(line) : 50]
        listed = place(gr.histogram, few, np.histogram_bin_edges(few, bins, span), **options)
        assert_same_bits(place(gr.histogram, few, bins, span, **options), listed)


@settings(max_examples=150, deadline=None)
@given(
    dtype=st.sampled_from(NUMPY_TYPES[-2:]),
    low=st.floats(-1000, 1000),
    ulps=st.floats(3, 3000),
    bins=st.integers(1, 200) | st.integers(16_385, 40_000),
    has_range=st.booleans(),
)
def test_bins_that_are_a_few_ulps_wide(dtype, low, ulps, bins, has_range):
    span = (low, low + ulps * bins * float(np.spacing(dtype.type(abs(low) + 1))))
    edges = np.histogram_bin_edges(np.array(span, dtype), bins, span if has_range else None)
    values = np.clip(around(edges, dtype), edges[0], edges[-1])
    actual = gr.histogram(values, bins, span if has_range else None, device="cpu")
    assert_same_bits(actual, np.histogram(values, edges))


@over("dtype", NUMPY_TYPES)
def test_counts_and_edges_are_numpys(place, dtype):
    values = bank.make(bank.ordinary, (20, 33), dtype)
    for bins, span in [
        (10, None),
        (1, None),
        (7, (-1, 2)),
        (64, (0, 100)),
        ([-5, 0, 0, 1, 90], None),
    ]:
        expected = np.histogram(values, bins, span)
        for layout in (bank.dense, bank.padded, bank.big_endian):
            assert_same_bits(place(gr.histogram, layout(values), bins, span), expected, bins)


@pytest.mark.parametrize("where", ["cpu", pytest.param("resident", marks=pytest.mark.gpu)])
@settings(max_examples=150)
@given(
    dtype=st.sampled_from(NUMPY_TYPES[-2:]),
    low=st.floats(-1000, 1000),
    width=st.floats(0.1, 1000),
    bins=st.integers(1, 300),
)
def test_values_at_the_edges(where, dtype, low, width, bins):
    span = (low, low + width)
    values = around(np.linspace(*span, bins + 1), dtype)
    assert_same_bits(
        Place(where)(gr.histogram, values, bins, span), np.histogram(values, bins, span)
    )


@over("dtype", NUMPY_TYPES[-2:])
@pytest.mark.parametrize("span", [(0, 100), (-0.3, 0.7), (np.float64(0.1), np.float64(9))], ids=str)
def test_whole_batches_on_the_edges(place, dtype, span):
    """No guess is clear, so the loops over batches compare each value with its nearest edge."""
    edges = np.histogram_bin_edges(np.zeros(0, dtype), 100, span)
    outside = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, -5, 2**32 + 7], dtype)
    values = np.tile(np.append(around(edges, dtype), outside), 70)
    expected = np.histogram(values, edges)
    assert_same_bits(place(gr.histogram, values, 100, span), expected)
    assert_same_bits(place(gr.histogram, values, edges), expected)


@pytest.mark.usefixtures("table_plan")
def test_values_on_the_edges_in_several_passes():
    """Stretches differ in how many of their values lie on edges, and so in the loop they take."""
    rng, bins = bank.generator("passes"), 2**19
    values = rng.integers(0, bins, 30_000) + (rng.random(30_000) < np.linspace(0.9, 1, 30_000)) / 2
    arguments = {"bins": bins, "range": (0, bins), "weights": np.ones(len(values))}
    assert " passes" in gr.explain(gr.histogram, values, **arguments)
    assert_same_bits(gr.histogram(values, **arguments), np.histogram(values, **arguments))


@pytest.mark.parametrize("last", [2**53 - 1, 2**53, -(2**53) + 9, -(2**53) + 8])
def test_integer_edges_at_the_end_of_float64s_integers(place, last):
    values, edges = np.tile(np.arange(last - 12, last + 4), 20), np.arange(last - 8, last + 1, 2)
    assert_same_bits(place(gr.histogram, values, edges), np.histogram(values, edges))


@over("dtype", NUMPY_TYPES[-3:])
def test_given_edges(place, dtype):
    uneven = np.sort(bank.make(bank.ordinary, (40,), np.dtype("float64")))
    for edges in (uneven, uneven.astype("f4"), np.arange(-3, 4), np.array([-np.inf, 0, np.inf])):
        values = np.append(around(edges, dtype), np.array([np.nan, np.inf], dtype))
        assert_same_bits(place(gr.histogram, values, edges), np.histogram(values, edges))
    assert_same_bits(place(gr.histogram, values, [1]), np.histogram(values, [1]))


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_that_float64_cannot_hold(place, dtype):
    values = np.arange(2**60, 2**60 + 2000, dtype=dtype)
    for bins in (values[3:-5:97], 3, [0.0, 2.0**60 + 512, 2.0**61]):
        assert_same_bits(place(gr.histogram, values, bins), np.histogram(values, bins))


def test_data_with_no_extent(place):
    for values in (np.zeros(0), np.full(3, 5, np.float32), np.array(2)):
        assert_same_bits(place(gr.histogram, values), np.histogram(values))
    truths = bank.make(bank.ordinary, (50,), np.dtype(bool))
    assert_same_bits(place(gr.histogram, truths, 2), np.histogram(1 * (truths.view("u1") > 0), 2))


@over("dtype", [np.dtype(name) for name in ("int16", "float16", "float32", "float64")])
def test_repeated_histograms_of_a_map_have_edges_of_their_own(place, dtype):
    x = bank.generator("terms").uniform(-5, 5, 300).astype(dtype)
    for _ in range(2):
        found = place(gr.histogram, gr.map(abs, place.put(x)), 7, (0, 4.1))
        assert_same_bits(found, np.histogram(abs(x), 7, (0, 4.1)))
        found[1][:] = 0


def test_bfloat16_is_binned_as_float32(place):
    values = bank.make(bank.ordinary, (500,), bank.FLOATS[1])
    assert_same_bits(place(gr.histogram, values), np.histogram(values.astype(np.float32)))


def test_a_masked_weight_takes_no_part_in_the_size(place):
    weights = np.ma.masked_array([1.0, 5, 2], [False, True, False])
    values = np.array([0, 9, 2])
    for where in (True, np.array([True, True, False]), [1, 1, 0]):
        kept = ~weights.mask & np.array(where, bool)
        for function in (gr.bincount, gr.histogram):
            expected = function(values[kept], weights=weights.data[kept])
            assert_same_bits(place(function, values, weights=weights, where=where), expected)


def test_masked_edges_are_refused():
    edges = np.ma.masked_array([0, 1, 2], [True, False, False])
    for options in [
        {"bins": edges},
        {"bins": [np.ma.masked, 1]},
        {"range": edges[:2]},
        {"range": (0, np.ma.masked)},
    ]:
        with pytest.raises(ValueError, match="masked"):
            gr.histogram([0, 1], **options)
    assert gr.histogram([1, 2], edges[1:])[0].tolist() == [2]


@pytest.mark.parametrize("end", [np.float16(6e4), np.float32(3e38), np.float64(1e308)])
def test_a_range_that_overflows_is_refused(end):
    values = np.array([-end, 0, end], end.dtype)
    for options in ({}, {"range": (-end, end)}):
        with pytest.raises(ValueError, match=f"overflows {end.dtype}"):
            gr.histogram(values, 1, **options)
    assert gr.histogram(values, [-end, end])[0].tolist() == [3]


def test_masks(place):
    values = np.array([np.nan, 1, 2, 9, 3])
    for where in (values < 5, values > 99):
        assert_same_bits(place(gr.histogram, values, where=where), np.histogram(values[where]))
    masked = np.ma.masked_invalid(values)
    assert_same_bits(gr.histogram(masked, device=place.device), np.histogram(values[1:]))
    assert place(gr.bincount, np.array([1, -4, 9]), where=np.arange(3) < 1).tolist() == [0, 1]


@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_weights_and_density(place, dtype):
    values = bank.make(bank.ordinary, (6, 50), np.dtype("float32"))
    weights = bank.make(bank.any_exponent if dtype.kind == "f" else bank.ordinary, (6, 50), dtype)
    for bins in (5, [-1e300, -1, 1e-300, 0.1, 2], np.arange(-2, 3)):
        edges = np.histogram_bin_edges(values, bins)
        found = bins_of(values, edges)
        expected = grouped("sum", weights.ravel(), found, len(edges) - 1)
        if isinstance(expected, Refused):
            assert place(gr.histogram, values, bins, weights=weights).error is OverflowError
        else:
            assert_same_bits(place(gr.histogram, values, bins, weights=weights), (expected, edges))
        for given_weights in (weights, None):
            actual = place(gr.histogram, values, bins, density=True, weights=given_weights)[0]
            used = np.ones(300) if given_weights is None else weights
            assert_same_bits(actual, density(used, found, edges))


def test_densities_that_are_not_finite(place):
    def of(values, edges, weights=None):
        return place(gr.histogram, np.array(values), edges, density=True, weights=weights)[0]

    assert_same_bits(of([9.0], [0, 1]), [np.nan])
    assert_same_bits(of([0.0, 1.0], [0, 0, 1, 1]), [np.nan, 0.5, np.inf])
    assert_same_bits(of([-1.0, 1.0], [-np.inf, 0, 2]), [0, 0.25])
    assert_same_bits(of([0.0, 1.0], [0, 1, 2], np.array([1.0, -1.0])), [np.inf, -np.inf])


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_bins_shared_between_blocks(place, dtype):
    gr.set_num_threads(3)
    values = (bank.make(bank.ordinary, (600_001,), np.dtype("float64")) * 1000).astype(dtype)
    values = values if place.name == "cpu" else values[:50_001]
    for bins, layout in itertools.product([3, 256, 20_000], [bank.dense, bank.shifted]):
        expected = np.histogram(values, bins, (-2000, 3000))
        assert_same_bits(place(gr.histogram, layout(values), bins, (-2000, 3000)), expected)
    labels = np.abs(values).astype(dtype.replace("f", "i"))
    assert_same_bits(place(gr.bincount, bank.shifted(labels)), np.bincount(labels))


@over("dtype", [np.dtype(bool), *bank.INTEGERS])
def test_bincount(place, dtype):
    x = bank.generator().integers(0, 100, 500).astype(dtype)
    weights = bank.make(bank.cancelling, (500,), np.dtype("float32"))
    for minlength, layout in itertools.product([0, 3, 120], [bank.dense, bank.unaligned]):
        expected = np.bincount(x.astype(int), minlength=minlength)
        assert_same_bits(place(gr.bincount, layout(x), None, minlength), expected)
        sums = grouped("sum", weights, x, len(expected), dtype=np.float64)
        assert_same_bits(place(gr.bincount, layout(x), weights, minlength), sums)
    assert_same_bits(place(gr.bincount, x[:0], minlength=2), [0, 0])


@pytest.mark.parametrize(
    ("error", "message", "function", "arguments"),
    [
        (ValueError, "no negative element", gr.bincount, ([1, -1],)),
        (ValueError, "no negative element", gr.bincount, ([1, -1], None, 5)),
        (TypeError, "x must be integers", gr.bincount, ([1.5],)),
        (ValueError, "x must be 1-D", gr.bincount, ([[1]],)),
        (ValueError, "weights has shape", gr.bincount, ([1], [1, 2])),
        (ValueError, "minlength must not be negative", gr.bincount, ([1], None, -1)),
        (TypeError, "histogram needs real numbers", gr.histogram, ([1j], 2, (0, 1))),
        (ValueError, "the lower and the upper end", gr.histogram, ([1], 2, 5)),
        (ValueError, "not finite", gr.histogram, ([1, np.nan],)),
        (ValueError, "not finite", gr.histogram, ([1, np.inf],)),
        (ValueError, "max must be larger", gr.histogram, ([1], 3, (2, 1))),
        (ValueError, "must be positive", gr.histogram, ([1], 0)),
        (TypeError, "bins must be an integer", gr.histogram, ([1], 2.5)),
        (ValueError, "best", gr.histogram, ([1], "best")),
        (ValueError, "increase monotonically", gr.histogram, ([1], [2, 1])),
        (ValueError, "increase monotonically", gr.histogram, ([1], [0, np.nan])),
        (ValueError, "1-D array of edges", gr.histogram, ([1], [[1, 2]])),
        (ValueError, "weights has shape", gr.histogram, ([1], 2, None, False, [1, 2])),
        (TypeError, "complex", gr.histogram, ([1j],)),
        (ValueError, "range must be", gr.histogram, ([1], 2, (1,))),
        (ValueError, "Too many bins", gr.histogram, ([-1e308, 1e308], 2)),
        (MemoryError, "bins", gr.histogram, ([1], 10**15)),
    ],
)
def test_bad_arguments(error, message, function, arguments):
    with pytest.raises(error, match=message):
        function(*arguments)


def test_explain(place):
    assert "groups: 10," in place.explain(gr.histogram, np.arange(5.0))
    assert "groups: 5," in place.explain(gr.bincount, np.arange(5), minlength=5)


def test_ranges_that_are_equal_but_not_alike_have_edges_of_their_own():
    values = np.float32([0.25, 0.5])
    for ends in [(0, 1), (0.0, 1.0), (-1.0, 0.0), (-1.0, -0.0), (0, 1)]:
        edges = gr.histogram(values, 3, ends)[1]
        assert_same_bits(edges, np.histogram_bin_edges(values, 3, ends))
        edges[:] = 7
