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
SEEDS = range(8)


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
    frame = pd.DataFrame(
        {c: column(rng, dtype, rows) for c, dtype in zip("ab", dtypes, strict=True)}
    )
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
    except (TypeError, NotImplementedError, IndexError):
        return False
    try:
        found = call(host.exact)
        if isinstance(expected, pd.DataFrame | pd.Series):
            same = (
                pd.testing.assert_frame_equal
                if expected.ndim > 1
                else pd.testing.assert_series_equal
            )
            same(found, expected, rtol=1e-5)
            assert found.attrs == expected.attrs, (found.attrs, expected.attrs)
        elif pd.api.types.is_scalar(expected) and pd.isna(expected):
            assert pd.isna(found)
        else:
            assert found == (
                pytest.approx(expected) if pd.api.types.is_float(expected) else expected
            )
            assert type(found) is type(expected)
    except Exception as error:
        error.add_note(
            f"{context} of {host.dtypes if host.ndim == 1 else list(host.dtypes)}, {len(host)} rows"
        )
        raise
    return True


def with_types(frame, changes):
    return frame.astype({c: changes.get(str(dtype), dtype) for c, dtype in frame.dtypes.items()})


def whole_case(rng):
    frame, name, options = random_call(rng, ARITHMETIC + ORDER)
    if name == "quantile" or not len(frame):
        # Here the type that pandas gives these columns depends on their values.
        frame = with_types(frame, {"float32": "float64", "Float32": "Float64", "Int32": "Float64"})
    pairs = pd.MultiIndex.from_arrays([frame.index // 3, frame.index % 3], names=["i", "j"])
    frame.index = rng.choice([frame.index, frame.index * 2 + 1, pairs])
    if rng.random() < 0.4:
        return assert_like_pandas(frame.a, lambda h: getattr(h, name)(**options), (name, options))
    if rng.random() < 0.2 and name not in ("cumsum", "quantile", "count"):
        names = rng.choice([[name, "count"], {"a": name, "b": ["max"]}, {"a": name}])
        if name in ("var", "std") and len(frame) < 3:  # pandas 3.0 holds this NA as an object.
            frame = frame.astype("float64")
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
    if name.startswith("idx") and pd.__version__.startswith("3.0."):
        options.pop("skipna", None)  # With this, that version gives NaN for any group.
    if options.get("interpolation") in ("lower", "higher"):
        frame = frame.astype("float64")  # pandas casts an empty group's NaN to an integer.
    # Here the type that pandas gives these columns depends on their values.
    wider = {"mean": {"float32": "float64"}, "first": {"bool": "int8"}, "last": {"bool": "int8"}}
    frame = with_types(frame, wider.get(name, {}))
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
        by = rng.choice(
            ["k", "n", ["k", "n"], ["n", "k"], *[day, [day, "n"]] * int(times.notna().any())]
        )
        flags = ("sort", "dropna", "observed", "as_index")
        method, how = "groupby", {"by": by} | {flag: rng.random() < 0.7 for flag in flags}
        if by == [day, "n"]:  # Otherwise pandas' transform disagrees with its own aggregates.
            how |= {"dropna": True, "observed": True}
        if rng.random() < 0.2 and by in ("k", ["k", "n"]):
            frame = frame.set_index(["k", "n"])
    selection, form = (
        rng.choice(["a", ["a", "b"]]),
        rng.choice(["call", "call", "agg", "transform"]),
    )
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


def exact(name, values):
    """The oracle's answer for some floats, by pandas' defaults."""
    if name == "cumsum":
        return np.where(np.isnan(values), values, oracle_lines.cumsum(values, skipna=True))
    if name in ("median", "quantile"):
        return oracle_lines.quantile(values, 0.5, skipna=True)
    return oracle.of_one_array(f"nan{name}", values, ddof=1)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dtype", ["float64", "Float64", "Float32", "float64[pyarrow]"])
def test_values_are_the_oracles(dtype, seed):
    generator = np.random.default_rng(seed)
    values = generator.normal(size=200) * 10.0 ** generator.integers(-8, 15, 200)
    values = generator.permutation(np.append(values, -values[:100]))
    values = values.astype(np.float32 if dtype == "Float32" else np.float64)
    values[generator.random(300) < 0.1 * (seed % 2)] = np.nan
    days = generator.permutation(np.repeat(np.arange(6), [5, 9, 20, 40, 76, 150]))
    times = pd.Timestamp("2020") + pd.to_timedelta(days, unit="D")
    frame = pd.DataFrame({"v": pd.Series(values).astype(dtype), "day": days, "t": times})

    def check(found, expected):
        found = pd.Series(found).to_numpy(values.dtype, na_value=np.nan)
        oracle.assert_same_bits(found, np.ravel(expected))

    reductions = ["sum", "mean", "var", "std", "min", "max", "median"]
    together = frame.exact.groupby("day").v.agg(reductions)
    for name in reductions:
        check([getattr(frame.v.exact, name)()], exact(name, values))
        check(getattr(frame[["v"]].exact, name)(), exact(name, values))
        by_day = np.array([exact(name, values[days == day]) for day in range(6)])
        check(together[name], by_day)
        check(getattr(frame.exact.groupby("day").v, name)(), by_day)
        check(getattr(frame.exact.resample("D", on="t").v, name)(), by_day)
        check(frame.exact.groupby("day").v.transform(name), by_day[days])
    check(frame.v.exact.cumsum(), exact("cumsum", values))
    running = frame.exact.groupby("day").v.cumsum()
    for day in range(6):
        check(running[days == day], exact("cumsum", values[days == day]))


def test_a_mixed_frame_is_rounded_once_to_the_type_of_the_result():
    frame = pd.DataFrame({"a": np.float32([2**30, 1]), "b": [2**53 + 1, 2], "c": [0.5, 0]})
    assert frame.exact.sum().tolist() == [2**30 + 1, 2**53 + 4, 0.5]
    with pytest.raises((TypeError, ValueError), match="round"):
        frame.exact.sum(axis=1)


def test_integers_are_never_wrapped():
    small = pd.Series([100, 100], dtype="int8")
    assert small.exact.groupby([0, 0]).sum().tolist() == [200]
    assert small.exact.groupby([0, 0]).cumsum().tolist() == [100, 200]
    with pytest.raises(OverflowError):
        pd.Series([2**62] * 2).exact.sum()


@pytest.mark.parametrize("name", ["min", "first"])
def test_an_empty_group_does_not_round_a_transform(name):
    keys = pd.Categorical(["a", "a"], ["a", "unused"])
    groups = pd.Series([2**60 + 1, 2**60 + 3]).exact.groupby(keys, observed=False)
    assert groups.transform(name).tolist() == [2**60 + 1] * 2


def test_keys_and_text_are_left_out_as_in_pandas():
    frame = pd.DataFrame({"k": [1, 1, 2], "text": ["x", None, "z"], "v": [1.0, 2, None]})
    for name, options in [
        ("count", {}),
        ("last", {}),
        ("size", {}),
        ("sum", {"numeric_only": True}),
    ]:
        for as_index in (True, False):

            def call(host, name=name, options=options, as_index=as_index):
                return getattr(host.groupby("k", as_index=as_index), name)(**options)

            assert assert_like_pandas(frame, call, name)
    for call in (
        lambda host: host.count(),
        lambda host: host.count(axis=1),
        lambda host: host.mean(numeric_only=True),
        lambda host: host.agg(total=("v", "sum")),
        lambda host: host.groupby("k").agg(n=("text", "count"), top=pd.NamedAgg("v", "max")),
        lambda host: host.groupby(frame.v > 1).agg({"k": "sum"}),
        lambda host: host.groupby(lambda row: row % 2).v.var(0),
    ):
        assert assert_like_pandas(frame, call, "text")


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda exact: exact.sum(), "sum of column 'text'"),
        (lambda exact: exact.groupby("v").max(), "max of column 'text'"),
        (lambda exact: exact.groupby("v").text.agg(["count", "min"]), "min of column 'text'"),
        (lambda exact: exact.groupby("v").t.std(), "std of column 't'"),
        (lambda exact: exact.groupby("text").v.agg(np.sum), "function sum"),
        (lambda exact: exact.groupby("text").v.agg(["sum", "prod"]), "'prod'"),
        (lambda exact: exact.groupby("text").v.transform(len), "function len"),
        (lambda exact: exact.groupby("text").v.sum(engine="numba"), "engine='numba'"),
        (lambda exact: exact.groupby("text").v.sum(ddof=1), "ddof=1"),
        (lambda exact: exact.agg({"v": [max]}), "function max"),
        (lambda exact: exact.quantile(method="table"), "method='table'"),
        (lambda exact: exact.mean(min_count=1), "min_count=1"),
    ],
)
def test_what_cannot_be_exact_is_named(call, cause):
    frame = pd.DataFrame({"v": [1.0], "text": ["x"], "t": pd.to_datetime(["2020"])})
    with pytest.raises(TypeError, match=cause):
        call(frame.exact)
