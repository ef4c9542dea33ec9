"""The result of a quantity is a quantity. Units that differ are refused, not converted."""

import pickle

import numpy as np
import pytest
import xarray as xr

import gpureduce as gr

BOTH = r"'(km|kilometer)'.*'(m|meter)'|'(m|meter)'.*'(km|kilometer)'"
MAKERS = {"astropy.units": "Quantity", "pint": "Quantity", "unyt": "unyt_array"}


def maker(package):
    kind = getattr(pytest.importorskip(package), MAKERS[package])
    kind([1.0], "m")  # pint loads its units at their first use, which threads must not share
    return lambda values, unit: kind(np.array(values, float), unit)


@pytest.fixture(params=MAKERS)
def quantity(request):
    return maker(request.param)


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


def assert_same(actual, expected):
    units = [own.unit if hasattr(own, "unit") else own.units for own in (actual, expected)]
    assert units[0] == units[1]
    assert np.all(actual == expected)


@pytest.mark.filterwarnings("error")
def test_results_have_the_unit_that_their_library_gives(quantity):
    km, m = quantity([2, 4], "km"), quantity([500, 1500], "m")
    assert gr.sum(quantity([1, 2], "km")) + gr.sum(quantity([500, 500], "m")) == quantity(4, "km")
    for name in ["sum", "mean", "var", "std", "min", "max", "median", "cumsum", "nansum"]:
        assert_same(getattr(gr, name)(km), getattr(np, name)(km))
    for actual, value, unit in [
        (gr.sum(list(km)), 6, "km"),
        (gr.norm(quantity([3, 4], "km")), 5, "km"),
        (gr.mean_var(km)[1], 1, "km**2"),
        (gr.dot(km, quantity([1, 2], "s")), 10, "km*s"),
        (gr.average(km, weights=m), 3.5, "km"),
        (gr.group_var(km, [0, 0]), [1], "km**2"),
        (gr.bincount([0, 0], km), [6], "km"),
        (gr.histogram(km, quantity([0, 2.5, 5], "km"), weights=m)[0], [500, 1500], "m"),
        (gr.sum(gr.map(lambda a, b: a * a / b, km, quantity([1, 2], "s"))), 12, "km**2/s"),
        (gr.map(np.sqrt, quantity([4, 9], "m**2")).evaluate(), [2, 3], "m"),
        (gr.Accumulator(variance=True).add(km).var(), 1, "km**2"),
    ]:
        assert_same(actual, quantity(value, unit))
    assert gr.dot(km, m) == quantity(7, "km**2")
    for ends in (quantity([0, 4], "km"), tuple(quantity([0, 4], "km")), (0, 4)):
        assert_same(gr.histogram(km, 2, ends)[1], quantity([0, 2, 4], "km"))
    for count in (gr.count_leq(km, quantity([2, 2], "km")), gr.count_leq(km, 2), gr.argmax(km)):
        assert (type(count), count) == (np.int64, 1)


def test_offset_and_logarithmic_units_are_refused_where_their_library_refuses():
    pint, units = pytest.importorskip("pint"), pytest.importorskip("astropy.units")
    warm = pint.Quantity(np.array([10.0, 20]), "degC")
    assert_same(gr.mean(warm), np.mean(warm))
    assert_same(gr.std(warm), np.std(warm))
    with pytest.raises(pint.OffsetUnitCalculusError):
        gr.sum(warm)
    with pytest.raises(TypeError, match="function quantities"):
        gr.sum([10.0, 20] * units.ABmag)


@pytest.mark.parametrize("label", ["1", "degrees_north", "km"])
def test_a_string_is_only_a_label(label, tmp_path):
    netcdf = pytest.importorskip("netCDF4")
    with netcdf.Dataset(tmp_path / "data.nc", "w") as file:
        variable = file.createVariable("v", "f8", (file.createDimension("n", 2),))
        variable[:], variable.units = [1, 1], label
        for given in (variable, xr.DataArray([1.0, 1], attrs={"units": label})):
            assert gr.sum(gr.map(np.log, given)) == 0
            assert gr.sum(gr.map(lambda v: np.cos(v - 1), given)) == 2
            assert type(gr.sum(given)) is np.float64
        variable.set_always_mask(False)
        assert gr.sum(variable) == 2
        variable[1] = np.ma.masked
        assert gr.sum(variable) == 1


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
        assert (wrong[0], right[0]) == (quantity(-1, "m"), quantity(expected, unit))
        assert call(np.zeros(1))[0] == expected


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
        assert_same(gr.sum(lazy).compute(), lazy.compute().sum())
        with pytest.raises(ValueError, match=BOTH):
            gr.count_leq(lazy, quantity([2, 2], "m"))
        with pytest.raises(ValueError, match=BOTH):
            gr.histogram(lazy, quantity([0, 9], "m"))


def test_units_that_dask_does_not_know_of(quantity, da):
    def lazy(*units):
        def attach(block, block_id):
            return quantity(block, units[block_id[0]])

        return da.ones(len(units), chunks=1).map_blocks(attach, meta=np.empty(0))

    assert_same(gr.sum(lazy("km", "km")).compute(), quantity(2, "km"))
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
    for other in (running, pickle.loads(pickle.dumps(running))):
        with pytest.raises(ValueError, match=BOTH):
            gr.Accumulator().add(in_km).merge(other)
        assert_same(other.add(quantity([3], "m")).sum(), quantity(7, "m"))
