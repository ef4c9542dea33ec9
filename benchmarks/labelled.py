"""Times the accessor ``exact`` beside plain pandas and xarray, on one thread.

    python -m benchmarks.labelled [pandas] [xarray] [small]

It needs pandas, xarray, polars, Dask, flox and numbagg. A time is the least processor time of a few
runs, and is printed only if the result is close to the host's.
"""

import argparse
import os
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
import pandas as pd
import xarray as xr

import gpureduce
import gpureduce.pandas
import gpureduce.xarray

ROWS = 5_000_000
SIX = ["sum", "mean", "std", "min", "max", "count"]
RANDOM = np.random.default_rng(0)


class Job(NamedTuple):
    name: str
    host: Any
    call: Callable[[Any], Any]  # of the host, or of its accessor
    other: Callable[[], object] | None = None  # the same by another library


def _aggregate(keys: list[str], frame: Any) -> Any:
    return frame.groupby(keys).amount.agg(SIX)


def pandas_jobs() -> Iterator[Job]:
    import polars

    amounts = RANDOM.normal(size=ROWS)
    aggregates = [getattr(polars.col("amount"), name)().alias(name) for name in SIX]
    for groups in (10, 1000, 1_000_000):
        key = RANDOM.integers(0, groups, ROWS)
        shop, day = np.divmod(key, int(groups**0.5))
        columns = {"key": key, "shop": shop, "day": day, "amount": amounts}
        for keys in (["key"], ["shop", "day"]):
            other = polars.LazyFrame(columns).group_by(keys).agg(aggregates).sort(keys).collect
            name = f"Six aggregates, {groups:,} groups by {len(keys)} key{'s' * (len(keys) > 1)}"
            yield Job(name, pd.DataFrame(columns), partial(_aggregate, keys), other)
    times = pd.date_range("2000", periods=ROWS, freq="min")
    by_day = polars.LazyFrame({"time": times.to_numpy(), "amount": amounts}).set_sorted("time")
    other = by_day.group_by_dynamic("time", every="1d").agg(polars.col("amount").mean()).collect
    yield Job("Means of days", pd.Series(amounts, times), lambda x: x.resample("D").mean(), other)


def _accelerated(call: Callable[[Any], Any], host: xr.DataArray) -> object:
    with xr.set_options(use_flox=True, use_numbagg=True):
        return call(host)


def xarray_jobs() -> Iterator[Job]:
    # Without these two, xarray would take its plain way in silence.
    import flox  # noqa: F401
    import numbagg  # noqa: F401

    values = RANDOM.random((3860, 180, 360), np.float32)
    values += 280
    coords = {"time": pd.date_range("2000", periods=3860), "lat": np.linspace(-89.5, 89.5, 180)}
    air = xr.DataArray(values, coords, ("time", "lat", "lon"))
    area = np.cos(np.deg2rad(air.lat))
    calls: dict[str, Callable[[Any], Any]] = {
        "Monthly climatology": lambda x: x.groupby("time.month").mean().compute(),
        "Area mean": lambda x: x.weighted(area).mean(("lat", "lon")).compute(),
    }
    for note, host in [("", air), (", on Dask", air.chunk(time=365))]:
        for name, call in calls.items():
            yield Job(name + note, host, call, partial(_accelerated, call, host))


def small_jobs() -> Iterator[Job]:
    series = pd.Series(RANDOM.normal(size=100), pd.date_range("2000", periods=100, freq="h"))
    frame = pd.DataFrame({"key": np.arange(100) % 5, "amount": series})
    array = xr.DataArray(series.rename_axis("time"))
    yield Job("`Series.sum`", series, lambda x: x.sum())
    yield Job("`Series.std`", series, lambda x: x.std())
    yield Job("`Series.cumsum`", series, lambda x: x.cumsum())
    yield Job("`Series.sum` of `Int64`", frame.key.astype("Int64"), lambda x: x.sum())
    yield Job("`DataFrame.mean` of two types", frame, lambda x: x.mean())
    yield Job("Six aggregates of groups", frame, partial(_aggregate, ["key"]))
    yield Job("`DataArray.mean`", array, lambda x: x.mean())
    yield Job("`DataArray.groupby`", array, lambda x: x.groupby("time.day").mean())


# A table has its jobs, its first headings, the seconds of its unit, and the calls of a run.
TABLES = {
    "pandas": (pandas_jobs, ["5 million rows, ms", "pandas", "polars"], 1e-3, 1),
    "xarray": (xarray_jobs, ["1 GB of float32, ms", "xarray", "With flox and numbagg"], 1e-3, 1),
    "small": (small_jobs, ["100 values, µs", "Without `exact`"], 1e-6, 100),
}


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_table(part: str) -> None:
    jobs, names, unit, number = TABLES[part]
    print()
    print_row(*names, "`exact`", "Speed")
    print_row("---", *["--:"] * (len(names) + 1))
    for name, host, call, other in jobs():
        np.testing.assert_allclose(call(host.exact), call(host), rtol=1e-4, atol=1e-9)
        calls = [partial(call, host), other, lambda call=call, host=host: call(host.exact)]
        times = [
            min(timeit.repeat(own, timer=time.process_time, number=number, repeat=3)) / number
            for own in calls
            if own
        ]
        print_row(name, *(f"{own / unit:,.0f}" for own in times), f"{times[0] / times[-1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(TABLES), help=", ".join(TABLES))
    parts = parser.parse_args().parts
    if unknown := set(parts) - set(TABLES):
        parser.error(f"there is no table of {', '.join(unknown)}")
    os.environ.update(POLARS_MAX_THREADS="1", NUMBA_NUM_THREADS="1")
    gpureduce.set_num_threads(1)
    dask.config.set(scheduler="synchronous")
    xr.set_options(use_flox=False, use_numbagg=False, use_bottleneck=False)
    for part in parts:
        print_table(part)


if __name__ == "__main__":
    main()
