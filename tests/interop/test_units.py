"""Quantities are read as magnitudes, and refused where their units differ."""

import numpy as np
import pytest
import xarray as xr

import gpureduce as gr

BOTH = r"'(km|kilometer)'.*'(m|meter)'|'(m|meter)'.*'(km|kilometer)'"
MAKERS = {"astropy.units": "Quantity", "pint": "Quantity", "unyt": "unyt_array"}


def maker(package):
    kind = getattr(pytest.importorskip(package), MAKERS[package])
    return lambda values, unit: kind(np.array(values, float), unit)


@pytest.fixture(params=MAKERS)
def quantity(request):
    return maker(request.param)


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


@pytest.mark.filterwarnings("error")
def test_what_agrees_or_may_differ_is_read_as_magnitudes(quantity):
    km, m = quantity([2, 3], "km"), quantity([500, 1500], "m")
    assert type(gr.sum(km)) is np.float64
    assert gr.sum(km) == gr.sum(list(km)) == 5
    assert gr.count_leq(km, quantity([2, 2], "km")) == gr.count_leq(km, 2) == 1
    assert gr.dot(km, m) == 5500
    assert gr.average(km, weights=m) == 2.75
    assert gr.histogram(km, quantity([0, 2.5, 5], "km"), weights=m)[0].tolist() == [500, 1500]
    for ends in (quantity([0, 4], "km"), tuple(quantity([0, 4], "km")), (0, 4)):
        assert gr.histogram(km, 2, ends)[1].tolist() == [0, 2, 4]


def test_what_is_compared_must_agree(quantity):
    km, m = quantity([2, 3], "km"), quantity([500, 600], "m")
    for call in [
        lambda: gr.count_leq(km, m),
        lambda: gr.count_neq(km, m[0]),
        lambda: gr.count_gt([km, km], xr.DataArray(m)),
        lambda: gr.sum([km, m]),
        lambda: gr.sum([[km[0]], [m[0]]]),
        lambda: gr.histogram(km, m),
        lambda: gr.histogram(km, list(m)),
        lambda: gr.histogram(km, 2, m),
        lambda: gr.histogram(km, 2, (0, m[0])),
    ]:
        with pytest.raises(ValueError, match=BOTH):
            call()


def test_out_must_have_the_unit_of_the_result(quantity):
    km, seconds = quantity([2, 4], "km"), quantity([1, 1], "s")
    for call, unit, expected in [
        (lambda out: gr.sum(km, out=out), "km", 6),
        (lambda out: gr.std(km, out=out), "km", 1),
        (lambda out: gr.var(km, out=out), "km**2", 1),
        (lambda out: gr.dot(km, seconds, out), "km*s", 6),
        (lambda out: gr.average(km, weights=seconds, out=out), "km", 3),
        (lambda out: gr.group_max(km, [0, 0], out=out), "km", 4),
        (lambda out: gr.count_leq(km, km, out), "", 2),
    ]:
        wrong, right = quantity([-1], "m"), quantity([-1], unit)
        with pytest.raises(ValueError, match=r"the result has the unit .* out has '(m|meter)'"):
            call(wrong)
        assert call(right) is right
        assert (gr.sum(wrong), gr.sum(right), call(np.zeros(1))[0]) == (-1, expected, expected)


@pytest.mark.parametrize("other", MAKERS)
def test_units_of_two_libraries(quantity, other):
    assert gr.count_leq(quantity([2, 3], "km"), maker(other)([2, 2], "km")) == 1
    with pytest.raises(ValueError, match=BOTH):
        gr.count_leq(quantity([2, 3], "km"), maker(other)([2, 2], "m"))


def test_units_under_a_mask_and_of_columns():
    km, m = maker("astropy.units")([2, 3], "km"), maker("astropy.units")([5, 5], "m")
    for given in [
        pytest.importorskip("astropy.utils.masked").Masked(km, mask=[0, 1]),
        pytest.importorskip("astropy.table").MaskedColumn([2, 3], mask=[0, 1], unit="km"),
        np.ma.masked_array(km, [0, 1]),
    ]:
        assert gr.count_leq(given, km) == 1
        with pytest.raises(ValueError, match=BOTH):
            gr.count_leq(given, m)


def test_quantities_around_and_inside_dask_arrays(da):
    quantity = maker("astropy.units")
    for lazy in [
        da.from_array(quantity([2, 3], "km"), 1, asarray=False),
        pytest.importorskip("pint").Quantity(da.arange(2.0, 4, chunks=1), "km"),
        pytest.importorskip("unyt.dask_array").unyt_from_dask(da.arange(2.0, 4, chunks=1), "km"),
    ]:
        assert gr.count_leq(lazy, quantity([2, 2], "km")).compute() == 1
        with pytest.raises(ValueError, match=BOTH):
            gr.count_leq(lazy, quantity([2, 2], "m"))
        with pytest.raises(ValueError, match=BOTH):
            gr.histogram(lazy, quantity([0, 9], "m"))


def test_units_that_dask_does_not_know_of(quantity, da):
    def lazy(*units):
        def attach(block, block_id):
            return quantity(block, units[block_id[0]])

        return da.ones(len(units), chunks=1).map_blocks(attach, meta=np.empty(0))

    assert gr.sum(lazy("km", "km")).compute() == 2
    for result in [
        gr.sum(lazy("km", "m")),
        gr.count_leq(lazy("km"), quantity([1], "m")),
        gr.histogram(lazy("km"), quantity([0, 9], "m"))[0],
    ]:
        with pytest.raises(ValueError, match=BOTH):
            result.compute()


def test_an_accumulator_keeps_to_one_unit(quantity):
    running = gr.Accumulator().add(np.ones(1)).add(quantity([2], "m")).add(np.ones(1))
    in_km = quantity([1], "km")
    with pytest.raises(ValueError, match=BOTH):
        running.add(in_km)
    with pytest.raises(ValueError, match=BOTH):
        gr.Accumulator().add(in_km).merge(running)
    assert running.add(quantity([3], "m")).sum() == 7
