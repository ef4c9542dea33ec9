"""Rolling windows of Dask arrays, of quantities and of labelled data have the plain call's bits."""

import numpy as np
import pytest
from oracle_windows import STATISTICS

import bank
import gpureduce as gr
from oracle import assert_same_bits

ARRAY = bank.make(bank.holed, (9, 20), np.dtype("float64"))


@pytest.mark.parametrize("chunks", [(4, 7), (9, 1), ((2, 0, 7), (1, 12, 0, 5, 2)), -1], ids=str)
def test_any_chunks(chunks):
    da = pytest.importorskip("dask.array")
    lazy, mask = da.from_array(ARRAY, chunks), bank.masks((20,))[0]
    for statistic, window, axis in zip(STATISTICS, [1, 2, 4, 7, 9, 50], [1, 0] * 3, strict=True):
        function = getattr(gr, f"rolling_{statistic}")
        for center in (False, True):
            options = {"center": center, "min_count": 1, "skipna": True}
            found = function(lazy, window, axis, where=da.from_array(mask, 6), **options)
            assert_same_bits(found.compute(), function(ARRAY, window, axis, where=mask, **options))


def test_lazy_expressions_masks_and_chunks():
    da = pytest.importorskip("dask.array")
    values = np.ma.masked_invalid(ARRAY)
    lazy = da.from_array(values, (4, 3))
    found = gr.rolling_mean(lazy, 5, min_count=2)
    assert found.chunks == lazy.chunks
    assert_same_bits(found.compute(), gr.rolling_mean(values, 5, min_count=2))
    x = np.nan_to_num(ARRAY)
    found = gr.rolling_var(gr.map(np.multiply, da.from_array(x, (4, 3)), x[:, :1]), 4)
    assert_same_bits(found.compute(), gr.rolling_var(x * x[:, :1], 4))
    line = da.arange(20, chunks=5)
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        gr.rolling_sum(line[line > 2], 3)


def test_a_quantity_gives_a_quantity():
    metres = pytest.importorskip("pint").Quantity([1.0, 3, 7], "m")
    assert str(gr.rolling_max(metres, 2).units) == "meter"
    variances = gr.rolling_var(metres, 2)
    assert (str(variances.units), variances.magnitude[1:].tolist()) == ("meter ** 2", [1, 4])


def test_missing_values_do_not_count():
    pd = pytest.importorskip("pandas")
    for dtype in ("float64", "Int64"):
        series = pd.Series([1, None, 3, 5], dtype=dtype)
        assert gr.rolling_mean(series, 2, min_count=1).tolist() == [1, 1, 3, 4]
        assert np.isnan(gr.rolling_sum(series, 2)).tolist() == [True, True, True, False]
