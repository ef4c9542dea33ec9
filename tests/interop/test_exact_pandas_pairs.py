"""`exact.cov` and `exact.corr` give pandas' labels and types, and the oracle's values."""

import random

import numpy as np
import pytest
from oracle_covariance import matrix
from test_exact_pandas import NUMBERS, assert_like_pandas, column, pd

from oracle import assert_same_bits


def random_case(rng):
    name, rows = rng.choice(["cov", "corr"]), rng.choice([0, 1, 12, 12, 12, 12])
    dtypes = rng.choice([[rng.choice(NUMBERS)] * 3, rng.choices(NUMBERS, k=3)])
    frame = pd.DataFrame(
        {c: column(rng, dtype, rows) for c, dtype in zip("abc", dtypes, strict=True)}
    )
    if dtypes[0] == "float64" and rows and rng.random() < 0.5:
        frame.iloc[0, 0] = np.inf
    frame.attrs, frame.columns.name = {"source": "test"}, rng.choice([None, "field"])
    choices = {"min_periods": [1, 5, 13], "ddof": [0, None] * (name == "cov")}
    options = {key: rng.choice(own) for key, own in choices.items() if own and rng.random() < 0.4}
    keys = np.array([rng.choice("xy") for _ in range(rows)], object)
    is_grouped, of_series = rows > 1 and rng.random() < 0.4, rng.random() < 0.35
    arguments = [frame.b[::-1].iloc[1:]] if of_series else []
    if not of_series and rng.random() < 0.3:
        frame["text"], options["numeric_only"] = "word", True
    grouping = {"sort": rng.random() < 0.5, "group_keys": rng.random() < 0.8}
    selection = "a" if of_series else rng.choice([None, ["c", "a"]])
    by = rng.choice(["key", keys])

    def call(host):
        host = host.groupby(by, **grouping) if is_grouped else host
        host = host[selection] if is_grouped and selection else host
        return getattr(host, name)(*arguments, **options)

    host = frame.a if of_series and not is_grouped else frame
    host = host.assign(key=keys) if is_grouped and isinstance(by, str) else host
    return assert_like_pandas(host, call, (name, options, is_grouped, grouping, selection))


@pytest.mark.parametrize("seed", range(4))
def test_like_pandas(seed):
    rng = random.Random(seed)
    assert sum(random_case(rng) for _ in range(40)) > 30


def test_the_values_are_exact():
    values = np.random.default_rng(0).normal(1e9, 1, (60, 3))
    values[::7, 0] = np.nan
    frame, f64 = pd.DataFrame(values), values.dtype
    assert_same_bits(frame.exact.cov().values, matrix(values, f64, skipna=True))
    assert_same_bits(frame[0].exact.corr(frame[1]), matrix(values, f64, True, skipna=True)[0, 1])
    found = frame.exact.groupby(np.arange(60) % 2).corr()
    assert_same_bits(found.loc[1].values, matrix(values[1::2], f64, True, skipna=True))


def test_refusals():
    frame = pd.DataFrame({"a": [1.0, 2], "b": ["1", "2"]}, pd.date_range("2020", periods=2))
    for call, message in [
        (frame.exact.cov, "column 'b'"),
        (lambda: frame.exact.corr("spearman", numeric_only=True), "method='spearman'"),
        (lambda: frame.a.exact.corr(frame.a, np.dot), "method="),
        (lambda: frame.a.exact.cov(frame.index.to_series()), "datetime64"),
        (lambda: frame.a.exact.cov([1, 2]), "needs another"),
        (frame.exact.resample("D").cov, "after groupby"),
        (frame.exact.groupby("b", as_index=False).cov, "as_index"),
    ]:
        with pytest.raises(TypeError, match=message):
            call()
