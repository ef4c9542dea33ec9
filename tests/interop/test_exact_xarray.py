"""`exact` gives xarray's labels, types and attributes, and the oracle's values."""

import random
import warnings

import numpy as np
import pytest

import gpureduce as gr
import oracle
import oracle_groups
import oracle_lines

xr = pytest.importorskip("xarray")
pd = pytest.importorskip("pandas")
pytest.importorskip("gpureduce.xarray")

REDUCTIONS = ["sum", "mean", "var", "std", "min", "max", "median", "count"]
FIRST = {"coord_func": {"kind": lambda labels, axis, **_: labels.take(0, axis[0])}}
KEYS = ["region", "level", "lat", "lon", ["kind", "level"], ["kind", "lat"]]
PLAIN = {"use_flox": False, "use_numbagg": False, "use_bottleneck": False}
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
    blocks = {"time": 5, "lat": 2, "boundary": rng.choice(["trim", "pad"]), **FIRST}
    step, args, kwargs, dims = rng.choice([
        (None, (), {}, [None, "time", ["lon", "time"], ...]),
        (None, (), {}, ["lat"]),
        ("weighted", (weights,), {}, [None, "lat", ("lat", "lon"), "time"]),
        ("weighted", (weights[1:],), {}, ["lat", "time"]),
        ("groupby", (rng.choice(["time.month", "kind"]),), {}, [None, ..., ["time", "lon"], "lat"]),
        ("groupby", (rng.choice(KEYS),), {}, [None]),
        ("groupby_bins", ("lat", [-40, -35, 10, 40]), {}, [None]),
        ("resample", (), {"time": rng.choice(["MS", "20D"])}, [None]),
        ("coarsen", (), blocks, [None]),
    ])  # fmt: skip
    names = REDUCTIONS + ["quantile", "cumsum"] * (step != "coarsen")
    name, dim = rng.choice(names[:2] if step == "weighted" else names), rng.choice(dims)
    if name == "cumsum" and (step == "groupby_bins" or (step == "groupby" and args[0] in KEYS)):
        name = "sum"  # xarray itself cannot label the running sums of most of these groups.
    if name == "cumsum":
        dim = None if step else "time"
    choices = {
        "skipna": [False, True] * (name != "count" and step != "coarsen"),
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
    return dict(
        (result if isinstance(result, xr.Dataset) else result.to_dataset(name="it")).variables
    )


def assert_like_xarray(rng):
    """The values are small whole numbers, on which xarray itself is accurate."""
    dataset = random_dataset(rng, lambda generator, shape: generator.integers(9, size=shape))
    host, (call, context) = rng.choice([dataset, dataset.a]), random_call(rng)
    if context[0] == "weighted" and "dim" in context[-1] and host is dataset:
        host = host[
            ["a"] if context[-1]["dim"] != "lat" else list(host)
        ]  # Each needs the dimensions.
    try:
        with warnings.catch_warnings(action="ignore"), xr.set_options(**PLAIN):
            expected = call(host)
        found = call(host.exact)
        xr.testing.assert_allclose(found, expected, atol=1e-6)
        xr.testing.assert_identical(found.isnull(), expected.isnull())
        assert found.attrs == expected.attrs
        forms = [
            {k: (v.dtype, v.attrs) for k, v in variables_of(r).items()} for r in (found, expected)
        ]
        assert forms[0] == forms[1]
    except Exception as error:
        error.add_note(f"{type(host).__name__} {context}")
        raise


@pytest.mark.parametrize("seed", range(8))
def test_random_calls_have_xarrays_labels_types_and_attributes(seed):
    for turn in range(30):
        assert_like_xarray(random.Random(seed * 1000 + turn))


def spread(generator, shape):
    return 1000 * generator.normal(size=shape) * 10.0 ** generator.integers(-8, 1, shape)


@pytest.mark.parametrize("seed", range(4))
def test_dask_stays_lazy_and_gives_the_same_bits_for_any_chunks(seed):
    dask = pytest.importorskip("dask")
    rng = random.Random(seed)
    for _ in range(10):
        dataset, (call, context) = random_dataset(rng, spread), random_call(rng)
        names = rng.choice(["a", ["a"] if context[0] == "weighted" else ["a", "b"]])
        chunks = {dim: rng.randint(size // 3 + 1, size) for dim, size in SIZES.items()}
        lazy = dataset.chunk(chunks).assign_coords(dataset.coords)[names]
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("a chunk was computed")):
            found = call(lazy.exact)
        assert dask.is_dask_collection(found), context
        found, expected = found.compute(scheduler="synchronous"), call(dataset[names].exact)
        xr.testing.assert_identical(found, expected)
        for name, variable in variables_of(expected).items():
            assert variables_of(found)[name].dtype == variable.dtype, context


def test_labels_may_be_lazy():
    pytest.importorskip("dask")
    array = xr.DataArray([1e17, 1, -1e17, 5], {"k": ("x", [0, 0, 0, 2])}, "x").chunk(2)
    found = array.exact.groupby(k=xr.groupers.UniqueGrouper(labels=[0, 1, 2])).sum()
    assert found.chunks
    np.testing.assert_array_equal(found, [1, np.nan, 5])


@pytest.mark.parametrize("seed", range(6))
def test_values_are_the_oracles(seed):
    array = random_dataset(random.Random(seed), spread).a.transpose(*SIZES).astype("f4")
    data, weights = array.values, np.cos(np.deg2rad(array.lat))
    kinds, codes = np.unique(array.kind, return_inverse=True)
    for name in REDUCTIONS[:6]:
        found = getattr(array.exact, name)(["lon", "time"])
        oracle.assert_same_bits(found, oracle.of_one_array(f"nan{name}", data, (0, 2)))
        found = getattr(array.exact.coarsen(time=4, **FIRST), name)()
        oracle.assert_same_bits(
            found, oracle.of_one_array(f"nan{name}", data.reshape(3, 4, 4, 3), 1)
        )
        found = getattr(array.exact.groupby("kind"), name)()
        oracle.assert_same_bits(
            found, oracle_groups.grouped(name, data, codes, len(kinds), skipna=True)
        )
    oracle.assert_same_bits(array.exact.cumsum("time"), oracle_lines.cumsum(data, 0, skipna=True))
    expected = oracle_lines.quantile(data.astype("f8"), 0.3, 0, skipna=True)
    oracle.assert_same_bits(array.exact.quantile(0.3, "time"), expected)
    weighted, w = (
        array.exact.weighted(weights),
        np.broadcast_to(weights.values[:, None], data.shape),
    )
    oracle.assert_same_bits(
        weighted.mean(("lat", "lon")), oracle.average(data, w, (1, 2), skipna=True)
    )
    oracle.assert_same_bits(weighted.sum("lat"), oracle.dot(data, w, 1, ~np.isnan(data)))


def test_float32_temperatures_keep_their_mean_and_spread():
    values = np.random.default_rng(0).normal(280, 1, (2_000_000, 2)).astype(np.float32)
    array = xr.DataArray(values, dims=["time", "place"])
    assert array.exact.mean("time").values.astype(float).round(2).tolist() == [280, 280]
    assert array.exact.std("time").values.astype(float).round(2).tolist() == [1, 1]


def test_text_and_times_are_treated_as_xarray_treats_them():
    times = pd.to_datetime(["2020-01-01", None, "2020-01-03", "2020-01-09"])
    variables = {"text": ("x", list("abcd")), "t": ("x", times), "v": ("x", [1.0, 2, 3, 4])}
    dataset = xr.Dataset(variables, {"k": ("x", [0, 0, 0, 1])})
    with xr.set_options(**PLAIN):
        for name in ("mean", "count"):
            xr.testing.assert_identical(getattr(dataset.exact, name)(), getattr(dataset, name)())
            found, expected = dataset.exact.groupby("k"), dataset.groupby("k")
            xr.testing.assert_identical(getattr(found, name)(), getattr(expected, name)())


@pytest.mark.parametrize("by", ["key", "x", "time.season", "seasons that overlap"])
def test_other_kinds_of_key(by):
    pytest.importorskip("cftime")
    times = xr.date_range("2000", periods=24, freq="MS", calendar="noleap")
    variables = {"a": (("time", "x"), np.arange(48.0).reshape(24, 2)), "key": ("time", [3, 1] * 12)}
    dataset = xr.Dataset(variables, {"time": times, "x": [5, 1]})
    by = {"time": xr.groupers.SeasonGrouper(["DJFM", "MAMJ"])} if "overlap" in by else by
    with xr.set_options(**PLAIN):
        xr.testing.assert_identical(dataset.exact.groupby(by).sum(), dataset.groupby(by).sum())


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda array: array.astype(str).exact.max(), "max of an array of type <U"),
        (lambda array: array.exact.cumsum(), "one dimension"),
        (lambda array: array.exact.quantile(0.5, method="hazen"), "hazen"),
        (lambda array: array.exact.mean(out=array), "out="),
    ],
)
def test_what_cannot_be_exact_is_named(call, cause):
    with pytest.raises(TypeError, match=cause):
        call(xr.DataArray(np.ones((2, 2))))


@pytest.mark.hardware
def test_cupy_stays_on_the_gpu(cupy):
    rng = random.Random(0)
    for _ in range(100):
        array, (call, context) = random_dataset(rng, spread).a, random_call(rng)
        found = call(array.copy(data=cupy.asarray(array.values)).exact)
        assert isinstance(found.data, cupy.ndarray), context
        xr.testing.assert_identical(found.copy(data=found.data.get()), call(array.exact))


@pytest.mark.parametrize("step", [None, 0, -1], ids=["no NaN", "an early NaN", "a late NaN"])
def test_an_area_mean_of_many_maps(step):
    values = np.random.default_rng(0).normal(280, 1, (200, 18, 36)).astype(np.float32)
    if step is not None:
        values[step, 3, 3] = np.nan
    area = np.cos(np.linspace(-1.5, 1.5, 18))
    air = xr.DataArray(values, dims=["time", "lat", "lon"])
    found = air.exact.weighted(xr.DataArray(area, dims="lat")).mean(["lat", "lon"])
    expected = gr.average(values, (1, 2), area[None, :, None], skipna=True)
    assert found.dims == ("time",)
    assert found.values.tobytes() == expected.tobytes()
