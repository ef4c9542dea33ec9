"""`cov` and `corrcoef` give the oracle's bits, and data that cancels exactly stays quick."""

import numpy as np
import pytest
from oracle_covariance import matrix

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from places import on_host

F32, F64 = np.dtype("float32"), np.dtype("float64")


def check(place, columns, layout=np.asarray, dtype=None, **options):
    """Checks both functions, with the variables as columns."""
    missing = np.ma.getmask(columns) if np.ma.is_masked(columns) else None
    natural = columns.dtype if columns.dtype in bank.FLOATS else F64
    plain, given = np.ma.getdata(columns), {"rowvar": False, "dtype": dtype, **options}
    for function in (gr.cov, gr.corrcoef):
        expected = matrix(
            plain, dtype or natural, function is gr.corrcoef, missing=missing, **options
        )
        found = place(function, columns if missing is not None else layout(columns), **given)
        assert_same_bits(found, expected.squeeze(), (function.__name__, columns.shape, layout))


def ordinary(rows, variables, dtype=F64):
    return bank.make(bank.ordinary, (rows, variables), np.dtype(dtype))


@over("dtype", bank.FLOATS)
def test_hard_values(place, both_passes, dtype):
    for values in [bank.ordinary, bank.few, *bank.FLOAT_VALUES]:
        columns = bank.make(values, (14, 3), dtype)
        check(place, columns)
        check(place, columns[:2])
        if gr.count_neq(columns, columns):
            check(place, columns, skipna=True)


def test_integers(place, both_passes):
    for dtype in bank.TYPES[:9]:
        check(place, ordinary(21, 3, dtype))
    times = 1_700_000_000 * 10**9 + np.arange(60).reshape(20, 3) ** 3
    check(place, times)
    check(place, np.ma.MaskedArray(times.astype(np.uint64), times % 5 == 0), dtype=F32)


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "shape", [(0, 2), (1, 2), (9, 1), (4001, 2), (1100, 5), (150, 18), (70, 32), (40, 35)], ids=str
)
def test_shapes_of_tiles(place, first_pass, shape):
    check(place, ordinary(*shape, F32), bank.fortran if shape[0] % 20 else bank.dense)


def test_several_tiles_with_gaps(place, both_passes):
    columns = ordinary(12, 35, F32).copy()
    columns[::3, 1], columns[::4, 33], columns[0, 34], columns[5, 7] = (
        np.nan,
        np.nan,
        np.inf,
        np.inf,
    )
    check(place, columns, skipna=True)


def test_layouts(place, first_pass):
    for layout in bank.LAYOUTS:
        check(place, ordinary(37, 3), layout)
    check(place, np.broadcast_to(ordinary(37, 1), (37, 2)))


def test_results_of_other_types(place, both_passes):
    for dtype in bank.FLOATS:
        check(place, ordinary(50, 3, F32) * 300, dtype=dtype)


def test_a_mask_leaves_out_a_row_only_for_its_own_pairs(place, both_passes):
    columns = ordinary(30, 4).copy()
    columns[0, 0], columns[3, 1], columns[6, 2] = np.nan, np.nan, np.inf
    missing = np.arange(120).reshape(30, 4) % 12 == 0
    for skipna in (False, True):
        check(place, np.ma.MaskedArray(columns, missing), skipna=skipna)


def test_the_diagonal_is_the_variance(place):
    columns = bank.make(bank.offset, (500, 3), F32)
    for ddof in (-2, 0, 1, 499, 500):
        found = on_host(place(gr.cov, columns.T, ddof=ddof))
        assert_same_bits(found.diagonal(), gr.var(columns, 0, ddof=ddof))
    assert_same_bits(place(gr.cov, columns.T, bias=True), matrix(columns, F32, ddof=0))


def test_a_constant_has_no_correlation_and_tiny_values_have_one(place):
    found = on_host(place(gr.corrcoef, np.full(3, 0.1), np.array([1, 2, 4])))
    assert_same_bits(found, np.array([[np.nan, np.nan], [np.nan, 1]]))
    found = on_host(place(gr.corrcoef, np.arange(3) * 2.0**-600, np.array([0, 2, 1])))
    assert_same_bits(found, np.array([[1, 0.5], [0.5, 1]]))


def test_common_zeros_and_ones_take_no_exact_pass(place, first_pass):
    x, row = ordinary(256, 1)[:, 0], np.arange(256)
    columns = np.stack([x, x, -2 * x, np.full(256, 0.1), row % 2, row // 2 % 2, 1e9 + row], 1)
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 16, dtype=F32)] * 2), -1).reshape(-1, 2)
    before = place.exact_outputs()
    check(place, columns)
    check(place, grid)
    assert place.exact_outputs() == before


def test_only_the_tiles_that_are_unproved_take_the_exact_pass(place, first_pass):
    columns = ordinary(16, 66).copy()
    columns[:, 64], columns[:, 3] = np.repeat(columns[:4, 0], 4), np.tile(columns[:4, 1], 4)
    before = place.exact_outputs()
    found = place(gr.cov, columns, rowvar=False)
    assert_same_bits(found, matrix(columns, F64))
    assert place.exact_outputs() - before == 34**2


def test_two_inputs_keep_their_own_types(place, both_passes):
    large = 2**62 + np.arange(40).reshape(20, 2) ** 2
    for first, second in [
        (large, ordinary(20, 1, F32)),
        (ordinary(20, 33, "f2"), ordinary(20, 2, "i1")),
    ]:
        expected = matrix(first, np.result_type(first, second), more=second)
        assert_same_bits(place(gr.cov, first.T, second.T), expected)


def test_shapes_and_types_are_numpys():
    for first in [(5,), (1, 5), (3, 5), (0, 5)]:
        for second in [None, (5,), (1, 5), (2, 5)]:
            given = [np.ones(first), None if second is None else np.ones(second)]
            if first[0]:
                assert gr.cov(*given).shape == np.cov(*given).shape
                given[0] = given[0].T
            if first[0] and second != (2, 5):
                assert gr.cov(*given, rowvar=False).shape == np.cov(*given, rowvar=False).shape
    assert gr.cov(np.ones((0, 5))).shape == (0, 0)
    assert np.isnan(gr.cov(3.0))
    for first in bank.ONE_OF_EACH_SIZE:
        for second in [*bank.ONE_OF_EACH_SIZE, np.dtype("uint16")]:
            common = np.result_type(first, second)
            found = gr.cov(np.ones(2, first), np.ones(2, second))
            assert found.dtype == (common if common.kind == "f" else F64)


def test_expressions(place, both_passes):
    x, scale = ordinary(3, 200), np.array([[1.0], [1e-3], [7]])
    found = place(gr.corrcoef, gr.map(np.multiply, place.put(x), scale), gr.map(np.square, x[0]))
    assert_same_bits(found, matrix(np.vstack([x * scale, x[0] ** 2]).T, F64, True))


def test_an_expression_has_the_masks_of_its_arrays(place):
    x, absent = ordinary(20, 2), np.arange(20) % 3 == 0
    terms = gr.map(np.multiply, x, np.ma.MaskedArray(np.ones(20), absent)[:, None])
    assert_same_bits(place(gr.cov, terms, rowvar=False), matrix(x[~absent], F64))


def test_out_may_be_the_input(place, both_passes):
    square = ordinary(34, 34, F32).copy()
    expected, given = matrix(square, F32), place.put(square)
    assert_same_bits(place(gr.cov, given, rowvar=False, out=given), expected)
    out = np.zeros((2, 2), ">f8")
    assert_same_bits(place(gr.cov, expected[:2], out=out).astype(F64), matrix(expected[:2].T, F64))


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ([np.ones((2, 2, 2))], {}, ValueError, "m has more than 2 dimensions"),
        ([np.ones(3), np.ones(4)], {}, ValueError, "m has 3 observations, but y has 4"),
        ([np.ones(3, complex)], {}, TypeError, "must be real"),
        ([np.ones(3, "M8[s]")], {}, TypeError, "dates"),
        ([np.ones(3)], {"ddof": 0.5}, ValueError, "ddof must be an integer"),
        ([np.ones(3)], {"ddof": np.nan}, ValueError, "ddof must be an integer"),
        ([np.ones(3)], {"dtype": int}, TypeError, "dtype is int64"),
        ([np.ones((2, 3))], {"out": np.ones(4)}, ValueError, "shape"),
        ([np.broadcast_to(1.0, (2**33, 2))], {}, ValueError, "rowvar=False"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        gr.cov(*arguments, **options)


def test_every_instruction_set_and_number_of_threads(both_passes, monkeypatch):
    columns = ordinary(20_000, 5).copy()
    columns[::7, 1] = np.nan
    expected = matrix(columns, F64, True, skipna=True)
    for threads, name in enumerate(gr._core.instruction_sets(), 1):
        monkeypatch.setenv("GPUREDUCE_ISA", name)
        gr.set_num_threads(threads)
        assert_same_bits(gr.corrcoef(columns, rowvar=False, skipna=True), expected)


@pytest.mark.large
def test_the_longest_runs_of_the_largest_features(device, first_pass):
    """Every product is nearly 1, and what it rounds off has one sign."""
    near = 1 - 2.0**-44 - 2.0**-53
    columns = np.tile([[near, near], [-near, -near]], (1 << (22 if device == "cuda" else 14), 16))
    expected = gr.var(columns[:, 0], ddof=1)
    assert_same_bits(gr.cov(columns, rowvar=False, device=device), np.full((32, 32), expected))


@pytest.mark.large
def test_many_sections_of_tiles(device, both_passes):
    """The sums of all pairs would pass the budget of either pass."""
    few = ordinary(9, 7).copy()
    few[0, 0] = np.nan
    picks = np.arange(1100 if device == "cuda" else 200) ** 2 % 7
    expected = matrix(few, F64, True, skipna=True)[np.ix_(picks, picks)]
    assert_same_bits(gr.corrcoef(few[:, picks].T, skipna=True, device=device), expected)


@pytest.mark.large
def test_terms_too_many_to_store_are_taken_in_slabs(device):
    row = np.resize(ordinary(1001, 1)[:, 0].round(3), 14 << 20)
    terms = gr.map(np.multiply, row, np.array([[1.0], [-2.0]]))
    assert "rounded at the end" in gr.explain(gr.cov, terms, device=device)
    expected = gr.var(row, ddof=1) * np.array([[1, -2], [-2, 4]])
    assert_same_bits(gr.cov(terms, device=device), expected)
