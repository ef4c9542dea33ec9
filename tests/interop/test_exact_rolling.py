"""`exact.rolling` gives the labels, types and attributes of pandas and xarray, and exact values."""

import random
import warnings

import numpy as np
import pytest
from oracle_windows import rolling

import bank
from oracle import assert_same_bits

pd = pytest.importorskip("pandas")
pytest.importorskip("gpureduce.pandas")

METHODS = ["sum", "mean", "var", "std", "min", "max", "median", "count"]
TYPES = ["float64", "float32", "int64", "int8", "bool", "Float64", "Int32", "boolean"]


def some_of(rng, choices, share=0.4):
    return {key: rng.choice(own) for key, own in choices.items() if own and rng.random() < share}


def column(rng, rows):
    """Small whole numbers, on which pandas itself is accurate."""
    dtype = rng.choice(TYPES)
    holes = [None] * (dtype[0] in "fFI") + [np.inf] * (dtype[0] == "f")
    numbers = [False, True] if dtype.startswith("bool") else [*range(9), *holes]
    return pd.array([rng.choice(numbers) for _ in range(rows)], dtype)


def pandas_case(rng):
    rows, name = rng.choice([0, 1, 12, 12, 12, 12]), rng.choice([*METHODS, "quantile"])
    times = pd.date_range("2020", periods=rows, freq=rng.choice(["2s", "3s", "-2s"]), name="t")
    frame = pd.DataFrame({"a": column(rng, rows), "b": column(rng, rows)}, times)
    frame.attrs, frame.columns.name = {"source": "test"}, rng.choice([None, "field"])
    window = rng.choice([0, 1, 2, 3, 4, 5, 20, "1s", "4s", "6s", "7s", "1min"])
    in_time = isinstance(window, str)
    windowing = some_of(rng, {
        "min_periods": range(5 if in_time else window + 1),
        "center": [True],
        "closed": ["left", "both", "neither"],
        "step": [2, 5] * (not in_time),
    })  # fmt: skip
    options = {"q": rng.choice([0.25, 0.5])} if name == "quantile" else {}
    options |= some_of(rng, {
        "ddof": [0, 2] * (name in ("var", "std")),
        "interpolation": ["lower", "higher", "midpoint"] * (name == "quantile"),
    })  # fmt: skip
    form = rng.choice(["series", "frame", "frame", "column", "numeric", "list", "dict"])
    host = frame.a if form == "series" or (form == "list" and rng.random() < 0.5) else frame
    if form in ("frame", "column") and rng.random() < 0.3:
        host, windowing["on"] = frame.reset_index()[["a", "t", "b"]], "t"
    if form == "numeric":
        host, options["numeric_only"] = frame.assign(c="text"), True
    wanted = {
        "list": ["max", "count"],
        "dict": rng.choice([{"b": "sum"}, {"a": ["min"], "b": "sum"}]),
    }

    def call(data):
        windows = data.rolling(window, **windowing)
        if form in wanted:
            return windows.agg(wanted[form])
        return getattr(windows.b if form == "column" else windows, name)(**options)

    return host, call, (form, window, windowing, name, options, times.freqstr, rows)


@pytest.mark.parametrize("seed", range(4))
def test_like_pandas(seed):
    rng = random.Random(seed)
    for _ in range(60):
        host, call, context = pandas_case(rng)
        expected, found = call(host), call(host.exact)
        same = pd.testing.assert_series_equal if found.ndim == 1 else pd.testing.assert_frame_equal
        same(found, expected, atol=1e-6, obj=repr(context).replace("{", "(").replace("}", ")"))
        assert found.attrs == expected.attrs, context


def test_pandas_gets_exact_values():
    for array in (bank.make(bank.offset, (50,), np.dtype("f4")), 2**62 + np.arange(50) ** 2):
        windows = pd.Series(array).exact.rolling(7)
        assert_same_bits(windows.std(), rolling("std", array, 7, ddof=1, dtype=np.float64))
        assert_same_bits(windows.mean(), rolling("mean", array, 7, dtype=np.float64))


def test_what_pandas_is_refused():
    uneven = pd.Series([1.0, 2, 3], pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-04"]))
    exact = uneven.exact
    for message, call in {
        "uneven": lambda: exact.rolling("2D"),
        "win_type": lambda: exact.rolling(pd.api.indexers.FixedForwardWindowIndexer(window_size=2)),
        "rolling apply": lambda: exact.rolling(2).apply(np.sum),
        "cannot be made exact": lambda: exact.rolling(2).agg(np.sum),
        "engine='numba'": lambda: exact.rolling(2).sum(engine="numba"),
        "column 'a'": lambda: pd.DataFrame({"a": ["x"]}).exact.rolling(1).max(),
    }.items():
        with pytest.raises(TypeError, match=message):
            call()


@pytest.fixture
def xr():
    pytest.importorskip("gpureduce.xarray")
    xarray = pytest.importorskip("xarray")
    with xarray.set_options(use_bottleneck=False, use_numbagg=False):
        yield xarray


def random_dataset(xr, rng):
    generator, sizes = np.random.default_rng(rng.randrange(1 << 32)), {"time": 9, "lat": 4}

    def variable(dims):
        dtype = rng.choice(["float64", "float32", "int16", "int64"])
        data = generator.integers(9, size=[sizes[dim] for dim in dims]).astype(dtype)
        if dtype[0] == "f":
            data[generator.random(data.shape) < 0.2] = np.nan
        return dims, data, {"units": "K"}

    variables = {"a": variable(rng.sample(list(sizes), 2)), "b": variable(["time"])}
    coords = {"time": ("time", np.arange(9) * 2, {"axis": "T"}), "height": 2.0}
    return xr.Dataset(variables | {"c": variable(["lat"])}, coords, {"title": "test"})


@pytest.mark.parametrize("seed", range(3))
def test_like_xarray(xr, seed):
    rng = random.Random(seed)
    for _ in range(25):
        dataset, name = random_dataset(xr, rng), rng.choice(METHODS)
        host = rng.choice([dataset, dataset.a, dataset.a])
        windows = {"time": rng.choice([1, 2, 3, 4, 12])} | some_of(rng, {"lat": [2, 3]}, 0.2)
        windowing = some_of(rng, {"min_periods": [1, 2, 3], "center": [True, {"time": True}]})
        options = some_of(rng, {"keep_attrs": [False], "ddof": [1] * (name in ("var", "std"))})
        with warnings.catch_warnings(action="ignore"):
            expected = getattr(host.rolling(windows, **windowing), name)(**options)
        found = getattr(host.exact.rolling(windows, **windowing), name)(**options)
        xr.testing.assert_allclose(found, expected)
        xr.testing.assert_identical(xr.zeros_like(found), xr.zeros_like(expected))
        assert getattr(found, "dtypes", None) == getattr(expected, "dtypes", None)
        assert getattr(found, "dtype", None) == getattr(expected, "dtype", None)


def test_xarray_gets_exact_values_and_stays_lazy(xr):
    pytest.importorskip("dask.array")
    values = bank.make(bank.holed, (40, 3), np.dtype("f4"))
    array = xr.DataArray(values, dims=["time", "x"])
    expected = rolling("var", values, 6, 0, min_count=2, skipna=True, center=True)
    assert_same_bits(array.exact.rolling(time=6, min_periods=2, center=True).var(), expected)
    for name, windows in [("std", {}), ("count", {}), ("median", {}), ("mean", {"x": 2})]:
        eager, lazy = (
            getattr(own.exact.rolling(time=6, min_periods=2, **windows), name)()
            for own in (array, array.chunk(time=7))
        )
        assert lazy.chunks
        assert lazy.compute().identical(eager)
    with pytest.raises(TypeError, match="no exact rolling max of an array of type <U1"):
        xr.DataArray(["a", "b"]).exact.rolling(dim_0=2).max()
