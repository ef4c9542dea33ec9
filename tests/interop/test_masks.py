"""Masks of libraries other than numpy.ma: honoured or refused, and never dropped."""

from collections import deque

import numpy as np
import pytest
import xarray as xr

import gpureduce as gr
from oracle import assert_same_bits
from places import Described

HIDDEN = np.array([False, False, True])


class Offers:
    def __init__(self, values, mask):
        self.values, self.mask = np.array(values), mask

    def __array__(self, dtype=None, copy=None):
        return self.values


class Becomes:
    """As a netCDF variable does, it has a switch called mask, and turns into a masked array."""

    mask = True

    def __init__(self, values, mask):
        self.array = np.ma.masked_array(values, mask)

    def __array__(self, dtype=None, copy=None):
        return self.array


def astropy(module):
    return pytest.importorskip(f"astropy.{module}")


MAKERS = {
    "Masked": lambda values, mask: astropy("utils.masked").Masked(values, mask=mask),
    "MaskedColumn": lambda values, mask: astropy("table").MaskedColumn(values, mask=mask),
    "NDData": lambda values, mask: astropy("nddata").NDData(values, mask=mask),
    "CCDData": lambda values, mask: astropy("nddata").CCDData(values, mask=mask, unit="adu"),
    "marray": lambda values, mask: (
        pytest.importorskip("marray").masked_namespace(np).asarray(values, mask=mask)
    ),
    "pint": lambda values, mask: pytest.importorskip("pint").Quantity(
        np.ma.masked_array(values, mask), "m"
    ),
    "offers": Offers,
    "becomes": Becomes,
}


@pytest.fixture(params=MAKERS)
def masked(request):
    return lambda values, mask=HIDDEN: MAKERS[request.param](np.array(values), mask)


def bare(result):
    """The results of some of these types are quantities."""
    return np.asarray(getattr(result, "magnitude", result))


def test_a_mask_is_honoured_in_every_role(masked):
    assert_same_bits(bare(gr.mean(masked([2.0, 4, 900]))), np.float64(3))
    assert_same_bits(bare(gr.sum(masked([2**53 + 1, 2, 9]))), np.int64(2**53 + 3))
    assert gr.count_leq(0, masked([1, 1, 1])) == 2
    assert gr.sum([1, 2, 4], where=masked([True, False, True])) == 1
    assert gr.average([1, 3, 50], weights=masked([1, 1, 1])) == 2
    assert gr.group_sum([1, 2, 4], masked([0, 1, 7])).tolist() == [1, 2]
    assert bare(gr.bincount([0, 1, 9], masked([1, 2, 4]))).tolist() == [1, 2]
    assert bare(gr.histogram(masked([0, 2, 9]), 2)[1]).tolist() == [0, 1, 2]
    assert bare(gr.Accumulator().add(masked([1, 2, 4])).sum()) == 3
    records = np.array([(1, 1), (3, 3), (8, 8)], "f8,f8")
    assert gr.mean_vector(records, where=masked([True] * 3)).tolist() == [2, 2]


def test_a_mask_is_refused_where_it_would_be_lost(masked):
    with pytest.raises(TypeError, match=r"^out "):
        gr.sum(np.ones((2, 3)), 0, out=masked([0.0, 0, 0]))
    with pytest.raises(ValueError, match="masked"):
        gr.histogram([1], masked([0, 1, 2]))
    with pytest.raises(TypeError, match="mask"):
        gr.to_device(masked([0, 1, 2]))


def test_masks_in_lists(masked):
    assert bare(gr.sum([masked([1, 2, 4]), [8, 16, 32]], 0)).tolist() == [9, 18, 32]
    assert bare(gr.sum(deque([(masked([1, 2, 4]),)]))) == 3


def test_masks_beside_a_dask_array(masked):
    da = pytest.importorskip("dask.array")
    assert bare(gr.dot(da.ones(3, chunks=2), masked([1, 2, 4])).compute()) == 3


def test_masks_inside_xarray_and_dask():
    da, given = pytest.importorskip("dask.array"), MAKERS["Masked"]([2.0, 4, 900], HIDDEN)
    assert gr.mean(xr.DataArray(given)) == gr.mean(list(given)) == 3
    lazy = da.from_array(given, 2, name=False, asarray=False)
    assert gr.mean(lazy).compute() == 3
    assert gr.count_leq(np.zeros((4, 3)), lazy).compute() == 8
    with pytest.raises(ValueError, match="mask of weights is not computed"):
        gr.bincount([0, 1, 9], lazy)


def test_masked_records_and_tables():
    records = np.array([(1, 1), (3, 900)], "f8,f8")
    given = MAKERS["Masked"](records, np.array([(0, 0), (0, 1)], "?,?"))
    table = astropy("table").Table(np.ma.masked_array(records, given.mask))
    assert gr.mean_vector(given).tolist() == gr.mean_vector(table).tolist() == [2, 1]


def test_a_mask_that_hides_nothing_is_no_obstacle():
    out = MAKERS["Masked"](np.zeros(2), False)
    assert gr.sum([[1, 2]], 0, out=out) is out
    assert out.unmasked.tolist() == [1, 2]
    assert gr.sum(MAKERS["NDData"](np.ones(3), None)) == 3


def test_what_is_only_called_mask_is_no_mask():
    assert gr.sum(Offers([1, 2], lambda: None)) == 3
    records = np.rec.fromarrays([[1.0, 3], [1.0, 1]], names="unit,mask")
    assert gr.mean_vector(records).tolist() == [2, 1]


@pytest.mark.parametrize("mask", [True, np.array([0.5, 0]), np.ones(3, bool)])
def test_a_mask_of_unknown_meaning_is_refused(mask):
    with pytest.raises(TypeError, match="not one bool for each element"):
        gr.sum(Offers([1, 2], mask))


def test_a_mask_over_gpu_memory_is_refused():
    given = Described(shape=(3,), typestr="<f8", data=(4096, False))
    given.mask = HIDDEN
    with pytest.raises(TypeError, match=r"has a mask.*where="):
        gr.sum(given)
