"""Maps of Dask arrays: lazy results with the bits of the single call, whatever the chunks."""

import operator
import pickle

import numpy as np
import pytest
import xarray as xr

import checks
import gpureduce as gr
from gpureduce._chunked import blocks as chunked
from oracle import assert_same_bits

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

RNG = np.random.default_rng(1)
MATRIX = RNG.normal(size=(7, 8)) * 10.0 ** RNG.integers(-9, 9, (7, 8))
ROW, COLUMN = RNG.normal(size=8).astype("f4"), RNG.integers(0, 3, (7, 1))
MASKED = np.ma.MaskedArray(ROW, np.arange(8) % 3 == 1)


def never(*_args, **_options):
    raise AssertionError("something was computed")


def formula(matrix, row, column):
    return (matrix - row) * (column + 1)


def lazy(array, chunks):
    return da.from_array(array, chunks, asarray=False)


def check(call, *arrays, chunks=((3, (5, 0, 3)), 2, None)):
    """An array whose chunks are None stays NumPy's."""
    expected = call(*arrays)
    with dask.config.set(scheduler=never):
        found = call(
            *(a if c is None else lazy(a, c) for a, c in zip(arrays, chunks, strict=False))
        )
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for result, right in pairs:
        assert (result.shape, result.dtype) == (right.shape, right.dtype)
        assert_same_bits(result.compute(scheduler="sync"), right)


@pytest.mark.parametrize("name", ["sum", "mean", *checks.OF_ONE_ARRAY])
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_every_function_of_one_array(name, axis):
    check(lambda *a: getattr(gr, name)(gr.map(formula, *a), axis=axis), MATRIX, ROW, COLUMN)


@pytest.mark.parametrize(
    "chunks", [((3, 5), 2, (4, 1)), (-1, -1, -1), ((2, 3), None, None), (None, 3, (2, 1))], ids=str
)
@pytest.mark.parametrize("row", [ROW, MASKED], ids=["plain", "masked"])
def test_every_role(chunks, row):
    def above(x):
        return gr.map(lambda x: x > 0, x)

    def labels(x):
        return gr.map(lambda x: (abs(x) * 2).astype(int) % 3, x)

    for call in [
        lambda m, r, c: gr.count_lt(gr.map(operator.mul, r, c), m, axis=0),
        lambda m, r, c: gr.count_geq(0.5, gr.map(formula, m, r, c)),
        lambda m, r, c: gr.average(m, 1, gr.map(abs, r)),
        lambda m, r, c: gr.average(gr.map(operator.sub, m, r), 0, gr.map(np.square, c[:, 0])),
        lambda m, r, c: gr.vecdot(gr.map(formula, m, r, c), gr.map(abs, c[:, 0]), axis=0),
        lambda m, r, c: gr.sum(m, 0, where=above(r)),
        lambda m, r, c: gr.mean_vector(gr.map(formula, m, r, c)),
        lambda m, r, c: gr.group_var(gr.map(formula, m, r, c), labels(r), 3, axis=1),
        lambda m, r, c: gr.bincount(labels(r), gr.map(operator.mul, m[0], r), 3),
        lambda m, r, c: gr.histogram(gr.map(operator.mul, r, c), 4, (-2, 2), weights=m),
    ]:
        check(call, MATRIX, row, COLUMN, chunks=chunks)


def test_states_in_pieces(monkeypatch):
    monkeypatch.setattr(chunked, "_PIECE_BYTES", 1)
    check(lambda *a: gr.var(gr.map(formula, *a), 1), MATRIX, MASKED, COLUMN)


def test_evaluate_is_lazy():
    check(lambda *a: gr.map(formula, *a).evaluate(), MATRIX, ROW, COLUMN)
    stored = gr.map(formula, lazy(MATRIX, 3), MASKED, COLUMN).evaluate().compute()
    assert_same_bits(stored.filled(0), formula(MATRIX, MASKED, COLUMN).filled(0))
    with pytest.raises(TypeError, match="lazy"):
        gr.map(abs, lazy(ROW, 3)).evaluate(np.empty(8, "f4"))


def test_wrapped_closed_over_and_pickled():
    wrapped, row = xr.DataArray(lazy(MATRIX, 3)), lazy(ROW, 5)
    total = gr.sum(gr.map(lambda m, c: (row * m) * c, wrapped, COLUMN))
    assert_same_bits(pickle.loads(pickle.dumps(total)).compute(), gr.sum(ROW * MATRIX * COLUMN))
    assert "Dask" in gr.explain(gr.sum, gr.map(abs, wrapped))


def test_unknown_lengths():
    row = lazy(ROW, 4)
    kept = row[row > 0]
    terms = gr.map(lambda a, b, c: a * b + c, kept, kept + 1, COLUMN)
    expected = ROW[ROW > 0] * (ROW[ROW > 0] + 1) + COLUMN
    assert_same_bits(gr.sum(terms, 1).compute(), gr.sum(expected, 1))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.map(operator.add, kept, row)
    count = da.arange(8, chunks=4)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.sum(gr.map(operator.add, count[count % 4 == 0], count[count >= 0])).compute()


def test_what_needs_the_values_is_refused():
    labels = gr.map(abs, lazy(COLUMN[:, 0], 3))
    for call in [gr.bincount, gr.histogram, lambda labels: gr.group_sum(MATRIX, labels)]:
        with pytest.raises(ValueError, match="size must be given"):
            call(labels)
    with pytest.raises(TypeError, match="Dask"):
        gr.Accumulator().add(labels)


def test_units():
    quantity = pytest.importorskip("pint").Quantity
    metres = quantity(lazy(ROW, 3), "m")
    assert_same_bits(gr.sum(gr.map(np.square, metres)).compute(), gr.sum(ROW**2))
    with pytest.raises(ValueError, match="unit"):
        gr.count_lt(gr.map(abs, metres), quantity(ROW, "km"))
    hidden = lazy(ROW, 3).map_blocks(lambda block: quantity(block, "km"), meta=ROW[:0])
    with pytest.raises(ValueError, match="unit"):
        gr.sum(gr.map(operator.add, metres, hidden)).compute()


def test_logsumexp_of_terms():
    values = np.arange(12.0).reshape(4, 3)
    found = gr.logsumexp(gr.map(np.negative, da.from_array(values, 2)), 0)
    assert_same_bits(found.compute(), gr.logsumexp(-values, 0))
