"""`exact` gives pandas' labels and types, and the oracle's values."""

import random
import warnings

import numpy as np
import pytest

import oracle
import oracle_lines

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")
pytest.importorskip("gpureduce.pandas")

NUMBERS = ["float64", "float32", "int64", "int8", "uint16", "bool", "Float64", "Float32", "Int32"]
NUMBERS += ["boolean", "float64[pyarrow]", "int32[pyarrow]"]
TIMES = ["M8[ns]", "m8[us]", "datetime64[s, Asia/Tokyo]", "timestamp[ms, tz=UTC][pyarrow]"]
ARITHMETIC = ["sum", "mean", "var", "std", "median", "quantile", "cumsum"]
ORDER = ["min", "max", "count", "idxmin", "idxmax"]
SEEDS = range(10)


def column(rng, dtype, rows):
    """Small whole numbers, on which pandas itself is accurate."""
    values = pd.Series([rng.randrange(9) for _ in range(rows)], dtype="int64")
    if dtype == "category":
        values = values.astype(pd.CategoricalDtype(range(9, -1, -1), ordered=True))
    elif dtype in TIMES:
        # Any mean of up to ten of these is a whole number of seconds.
        spans = pd.to_timedelta(values * 2520, unit="s")
        start = pd.Timestamp("2020", tz=None if dtype == "M8[ns]" else "UTC")
        values = (spans if dtype[0] == "m" else spans + start).astype(dtype)
    else:
        values = (values > 3 if dtype.startswith("bool") else values).astype(dtype)
    if dtype in ("int64", "int8", "uint16", "bool"):
        return values
    share = rng.choice([0, 0.3, 0.3])
    return values.mask(np.array([rng.random() < share for _ in range(rows)], bool))


def random_call(rng, names):
    """Return a frame of values, a method that suits them, and its arguments."""
    name, rows = rng.choice(names), rng.choice([0, 1, 10, 10, 10, 10, 10])
    others = TIMES if name in ("mean", "median") else [] if name in ARITHMETIC else TIMES
    others = others + ["category"] * (name not in ARITHMETIC) + ["m8[us]"] * (name == "sum")
    dtypes = [rng.choice(NUMBERS + others)] * 2
    if rng.random() < 0.5:
        dtypes[1] = rng.choice(NUMBERS)
    if name == "quantile":
        dtypes = ["int64" if dtype.startswith("bool") else dtype for dtype in dtypes]
    if name.startswith("idx"):  # A DataFrame's idxmax can point at an NA of this type.
        dtypes = ["Int32" if dtype == "boolean" else dtype for dtype in dtypes]
    frame = pd.DataFrame({c: column(rng, dtype, rows) for c, dtype in zip("ab", dtypes, strict=True)})
    frame.attrs, frame.columns.name = {"source": "test"}, rng.choice([None, "field"])
    choices = {
        "skipna": [False] * (name not in ("quantile", "count", "size")),
        "min_count": [1, 3] * (name == "sum"),
        "ddof": [0, 2] * (name in ("var", "std")),
        "q": [0.25, [0.75, 0.125]] * (name == "quantile"),
        "interpolation": ["lower", "higher", "midpoint"] * (name == "quantile"),
    }
    options = {key: rng.choice(own) for key, own in choices.items() if own and rng.random() < 0.4}
    return frame, name, options


def assert_like_pandas(host, call, context):
    """Return whether pandas has an answer to compare with."""
    try:
        with warnings.catch_warnings(action="ignore"):
            expected = call(host)
    except ValueError as error:
        if "NA value" in str(error):
            with pytest.raises(ValueError, match="NA value"):
                call(host.exact)
        return False
    except (TypeError, NotImplementedError):
        return False
    try:
        found = call(host.exact)
        if isinstance(expected, pd.DataFrame | pd.Series):
            same = pd.testing.assert_frame_equal if expected.ndim > 1 else pd.testing.assert_series_equal
            same(found, expected, rtol=1e-5)
            assert found.attrs == expected.attrs, (found.attrs, expected.attrs)
        elif pd.api.types.is_scalar(expected) and pd.isna(expected):
            assert pd.isna(found)
        else:
            assert found == (pytest.approx(expected) if pd.api.types.is_float(expected) else expected)
            assert type(found) is type(expected)
    except Exception as error:
        error.add_note(f"{context} of {host.dtypes if host.ndim == 1 else list(host.dtypes)}, {len(host)} rows")
        raise
    return True


def whole_case(rng):
    frame, name, options = random_call(rng, ARITHMETIC + ORDER)
    if name == "quantile" or not len(frame):
        # Here the type that pandas gives these columns depends on their values.
        wider = {"float32": "float64", "Int32": "Float64"}
        frame = frame.astype({c: wider.get(str(dtype), dtype) for c, dtype in frame.dtypes.items()})
    pairs = pd.MultiIndex.from_arrays([frame.index // 3, frame.index % 3], names=["i", "j"])
    frame.index = rng.choice([frame.index, frame.index * 2 + 1, pairs])
    if rng.random() < 0.4:
        return assert_like_pandas(frame.a, lambda h: getattr(h, name)(**options), (name, options))
    if rng.random() < 0.2 and name not in ("cumsum", "quantile", "count"):
        names = rng.choice([[name, "count"], {"a": name, "b": ["max"]}, {"a": name}])
        return assert_like_pandas(frame, lambda h: h.agg(names), names)
    # Across columns of several extension types, pandas may fall back to Python objects.
    is_mixed = len({dtype if not isinstance(dtype, np.dtype) else 0 for dtype in frame.dtypes}) > 1
    is_numeric = all(dtype.kind in "iuf" for dtype in frame.dtypes)
    if rng.random() < 0.4 and len(frame) and is_numeric and not is_mixed:
        options["axis"] = rng.choice([1, "columns"] + [None] * (name in ("sum", "mean", "max")))
    if rng.random() < 0.2 and name != "cumsum":
        options["numeric_only"] = True
    return assert_like_pandas(frame, lambda h: getattr(h, name)(**options), (name, options))


def grouped_case(rng):
    frame, name, options = random_call(rng, [*ARITHMETIC, *ORDER, "first", "last", "size"])
    if options.get("interpolation") in ("lower", "higher"):
        frame = frame.astype("float64")  # pandas casts an empty group's NaN to an integer.
    rows, zone = len(frame), rng.choice([None, "Europe/Paris"])
    hours = [rng.choice([None] + [rng.randrange(120)] * 15) for _ in range(rows)]
    times = pd.Timestamp("2021-03-26", tz=zone) + pd.to_timedelta(hours, unit="h")
    day, by = pd.Grouper(key="t", freq="D"), None
    if rng.random() < 0.25:
        how = {"rule": rng.choice(["D", "36h", "ME"]), "closed": rng.choice(["left", "right"])}
        method, options = "resample", {k: v for k, v in options.items() if k != "skipna"}
        frame = frame.assign(t=times)
        frame, how = rng.choice([(frame, how | {"on": "t"}), (frame.set_index("t"), how)])
        if name in ("cumsum", "idxmin", "idxmax") or times.isna().all():
            return False
    else:
        keys = pd.Series([rng.choice(["x", "y", "z", "x", None]) for _ in range(rows)], dtype="str")
        keys = rng.choice([keys, keys.astype(pd.CategoricalDtype(["z", "w", "y", "x"]))])
        frame = frame.assign(k=keys, n=np.arange(rows) % 2, t=times)
        by = rng.choice(["k", "n", ["k", "n"], ["n", "k"], *[day, [day, "n"]] * int(times.notna().any())])
        flags = ("sort", "dropna", "observed", "as_index")
        method, how = "groupby", {"by": by} | {flag: rng.random() < 0.7 for flag in flags}
        if by == [day, "n"]:  # Otherwise pandas' transform disagrees with its own aggregates.
            how |= {"dropna": True, "observed": True}
        if rng.random() < 0.2 and by in ("k", ["k", "n"]):
            frame = frame.set_index(["k", "n"])
    selection, form = rng.choice(["a", ["a", "b"]]), rng.choice(["call", "call", "agg", "transform"])
    several = [name, "count", "min", "max"][: 4 if name not in ("count", "min", "max") else 1]

    def call(host):
        groups = getattr(host, method)(**how)[selection]
        if form == "call" or name == "cumsum" or "q" in options:
            return getattr(groups, name)(**options)
        if form == "transform" and not (name.startswith("idx") and by is day):
            return groups.transform(name, **options)
        if rows % 2 or "skipna" in options:
            return groups.agg(one=name) if selection == "a" else groups.agg(one=("b", name))
        return groups.agg({"a": several, "b": name} if options and selection != "a" else several)

    return assert_like_pandas(frame, call, (name, options, form, selection, method, how))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", [whole_case, grouped_case])
def test_random_calls_have_pandas_labels_and_types(case, seed):
    assert sum(case(random.Random(seed * 1000 + turn)) for turn in range(50)) > 30
