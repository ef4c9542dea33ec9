"""Dates and time spans: NaT acts as NaN, and a mean is rounded to the nearest tick."""

from fractions import Fraction

import numpy as np
import pytest

import bank
import gpureduce as gr

NAT = -(2**63)


def middle(ticks):
    return round(Fraction(ticks[(len(ticks) - 1) // 2] + ticks[len(ticks) // 2], 2))


OF_SORTED = {
    "mean": lambda ticks: round(Fraction(sum(ticks), len(ticks))),
    "median": middle,
    "min": min,
    "max": max,
}


def expected(name, ticks, skips):
    known = sorted(tick for tick in ticks if tick != NAT)
    return OF_SORTED[name](known) if known and (skips or len(known) == len(ticks)) else NAT


def table():
    rng = bank.generator()
    ticks = rng.integers(NAT + 1, 2**63, (40, 6))
    ticks[:10] = rng.integers(-3, 4, (10, 6))
    ticks[10], ticks[11], ticks[12] = 2**63 - 1, NAT + 1, NAT
    ticks[rng.integers(0, 40, 15), rng.integers(0, 6, 15)] = NAT
    return ticks


@pytest.mark.parametrize("dtype", ["m8[ns]", "M8[s]", ">M8[D]"])
@pytest.mark.parametrize("name", OF_SORTED)
def test_slices_and_groups(device, name, dtype):
    ticks = table()
    times, native = ticks.view(dtype.lstrip(">")).astype(dtype), np.dtype(dtype.lstrip(">"))
    labels = np.repeat(np.arange(40), 6).reshape(40, 6)
    for skips in (False, True):
        wanted = [expected(name, row, skips) for row in ticks.tolist()]
        found = getattr(gr, "nan" * skips + name)(times, 1, device=device)
        assert (found.dtype, found.view(np.int64).tolist()) == (native, wanted)
        for groups in (labels, gr.Groups(labels, 41)):
            found = getattr(gr, f"group_{name}")(times, groups, 41, skipna=skips, device=device)
            assert (found.dtype, found.view(np.int64).tolist()) == (native, [*wanted, NAT])


def test_sums_scalars_masks_and_out():
    spans = np.array([2**62, 2**62 + 2, 2**62 + 4], "m8[ns]")
    assert gr.mean(spans) == np.timedelta64(2**62 + 2, "ns")
    assert type(gr.max(spans)) is np.timedelta64
    days = np.array([[1, 2], [4, "NaT"]], "m8[D]")
    assert gr.sum(days, 1).tolist() == np.sum(days, 1).tolist()
    assert gr.nansum(days) == np.timedelta64(7, "D")
    assert gr.group_sum(days, [1, 1], skipna=True).view(np.int64).tolist() == [[0, 0], [5, 2]]
    assert gr.sum(days, where=[True, False]) == np.timedelta64(5, "D")
    assert gr.max(np.ma.masked_array(days, np.isnat(days))) == np.timedelta64(4, "D")
    out = np.zeros(2, "m8[D]")
    assert gr.nanmax(days, 0, out) is out
    assert out.view(np.int64).tolist() == [4, 2]
    assert "times:" in gr.explain(gr.mean, days)


def test_positions(device):
    dates = np.array(["2020-03-01", "NaT", "2019-01-01", "2021-01-01"], "M8[D]")
    names = ["argmin", "argmax", "nanargmin", "nanargmax"]
    assert [getattr(gr, name)(dates, device=device) for name in names] == [1, 1, 2, 3]
    assert gr.group_argmax(dates, [0, 0, 2, 2], skipna=True, device=device).tolist() == [0, -1, 3]
    with pytest.raises(ValueError, match="no position"):
        gr.nanargmax(dates[1:2], device=device)


def test_what_has_no_meaning_is_refused():
    dates = np.array([1, 2], "M8[D]")
    for call in (gr.sum, gr.var, gr.cumsum, lambda a: gr.quantile(a, 0.2)):
        with pytest.raises(TypeError, match=r"has type datetime64\[D\]\. Only mean"):
            call(dates)
    with pytest.raises(TypeError, match="initial cannot be given"):
        gr.max(dates, initial=0)
    with pytest.raises(TypeError, match="out must be a NumPy array of type"):
        gr.max(dates, out=np.zeros((), "M8[s]"))


def test_columns_of_other_libraries():
    pd, pa, pl = map(pytest.importorskip, ["pandas", "pyarrow", "polars"])
    series = pd.Series(pd.to_datetime(["2020-01-01", None, "2020-01-03"]))
    noon = np.datetime64("2020-01-02")
    assert gr.nanmean(series) == noon
    assert gr.mean(pa.array(series)) == gr.median(pl.from_pandas(series)) == noon
    with pytest.raises(ValueError, match="do not line up"):
        gr.nanmean(series, where=pd.Series([True] * 3, [2, 1, 0]))
    zoned = series.dt.tz_localize("UTC")
    for column in (zoned, pa.array(zoned), pl.from_pandas(zoned)):
        with pytest.raises(TypeError, match="UTC"):
            gr.max(column)
