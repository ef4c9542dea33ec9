"""`exact` gives xarray's labels, types and attributes, and the oracle's values."""

import random
import warnings

import numpy as np
import pytest

import oracle
import oracle_groups

xr = pytest.importorskip("xarray")
pd = pytest.importorskip("pandas")
pytest.importorskip("gpureduce.xarray")

REDUCTIONS = ["sum", "mean", "var", "std", "min", "max", "median", "count"]
SIZES = {"time": 12, "lat": 4, "lon": 3}


def random_dataset(rng, draw):
    """`draw(generator, shape)` gives the values."""
    generator = np.random.default_rng(rng.randrange(1 << 32))

    def variable(dims):
        dtype = rng.choice(["float64", "float32", "float32", "int16", "int64"])
        data = draw(generator, [SIZES[dim] for dim in dims]).astype(dtype)
        if dtype[0] == "f":
            data[generator.random(data.shape) < rng.choice([0, 0.3])] = np.nan
        return dims, data, {"units": "K"}

    days = np.sort(generator.choice(200, 12, replace=False))
    coords = {
        "time": ("time", pd.Timestamp("2020") + pd.to_timedelta(days, unit="D"), {"axis": "T"}),
        "lat": ("lat", [-30.0, 0, 30, 60], {"units": "degrees"}),
        "kind": ("time", generator.choice(["b", "a", "c"], 12)),
        "level": ("time", generator.choice([1, 2, np.nan], 12, p=[0.45, 0.45, 0.1])),
        "region": (("lat", "lon"), generator.integers(3, size=(4, 3))),
        "height": 2.0,
    }
    variables = {"a": variable(rng.sample(list(SIZES), 3)), "b": variable(["time", "lat"])}
    return xr.Dataset(variables | {"c": variable(["lon"])}, coords, {"title": "test"})


def random_call(rng):
    """Return a function of an object or of its accessor, and what it does."""
    weights = xr.DataArray([1, 2, 0, 4], {"lat": [-30.0, 0, 30, 60]}, "lat")
    weights = weights.astype(rng.choice(["float64", "float32", "int64"]))
    step, args, kwargs, dims = rng.choice([
        (None, (), {}, [None, "time", ["lon", "time"], ...]),
        (None, (), {}, ["lat"]),
        ("weighted", (weights,), {}, [None, "lat", ("lat", "lon"), "time"]),
        ("weighted", (weights[1:],), {}, ["lat", "time"]),
        ("groupby", (rng.choice(["time.month", "kind"]),), {}, [None, ..., ["time", "lon"], "lat"]),
        ("groupby", (rng.choice(["region", "level", "lat", "lon", ["kind", "level"], ["kind", "lat"]]),), {}, [None]),
        ("groupby_bins", ("lat", [-40, -35, 10, 40]), {}, [None]),
        ("resample", (), {"time": rng.choice(["MS", "20D"])}, [None]),
        ("coarsen", (), {"time": 5, "lat": 2, "boundary": rng.choice(["trim", "pad"])}, [None]),
    ])  # fmt: skip
    names = REDUCTIONS + ["quantile", "cumsum"] * (step != "coarsen")
    name, dim = rng.choice(names[:2] if step == "weighted" else names), rng.choice(dims)
    if name == "cumsum":
        dim = None if step else "time"
    choices = {
        "skipna": [False, True] * (name != "count"),
        "keep_attrs": [True] + [False] * (name != "quantile"),  # which ignores False
        "min_count": [2] * (name == "sum" and step not in ("weighted", "coarsen")),
        "ddof": [1] * (name in ("var", "std") and step != "coarsen"),
        "method": ["lower", "midpoint"] * (name == "quantile"),
    }
    options = {key: rng.choice(own) for key, own in choices.items() if own and rng.random() < 0.3}
    options |= {"q": rng.choice([0.25, [0.5, 0.75]])} if name == "quantile" else {}
    options |= {} if dim is None else {"dim": dim}

    def call(host):
        return getattr(getattr(host, step)(*args, **kwargs) if step else host, name)(**options)

    return call, (step, [getattr(a, "dtype", a) for a in args], kwargs, name, options)


def variables_of(result):
    return dict((result if isinstance(result, xr.Dataset) else result.to_dataset(name="it")).variables)


def like_xarray_case(rng):
    """The values are small whole numbers, on which xarray itself is accurate."""
    dataset = random_dataset(rng, lambda generator, shape: generator.integers(9, size=shape))
    host, (call, context) = rng.choice([dataset, dataset.a]), random_call(rng)
    try:
        with warnings.catch_warnings(action="ignore"), xr.set_options(use_flox=False):
            expected = call(host)
    except (ValueError, TypeError):
        return False
    try:
        found = call(host.exact)
        xr.testing.assert_allclose(found, expected, atol=1e-6)
        xr.testing.assert_identical(found.isnull(), expected.isnull())
        assert found.attrs == expected.attrs
        forms = [{k: (v.dtype, v.attrs) for k, v in variables_of(r).items()} for r in (found, expected)]
        assert forms[0] == forms[1], [(k,v,forms[1][k]) for k,v in forms[0].items() if v!=forms[1][k]]
    except Exception as error:
        error.add_note(f"{type(host).__name__} {context}")
        raise
    return True


@pytest.mark.parametrize("seed", range(8))
def test_random_calls_have_xarrays_labels_types_and_attributes(seed):
    assert sum(like_xarray_case(random.Random(seed * 1000 + turn)) for turn in range(30)) > 20
