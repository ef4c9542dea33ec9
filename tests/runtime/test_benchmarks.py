"""The benchmarks check what they time, survive a failure, and write the pages' tables."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from benchmarks import sweep, timing
from benchmarks.arrays import Source
from benchmarks.catalog import COUNT, FAMILIES, SUM
from benchmarks.exact import exact_dot, exact_sum
from benchmarks.job import Method, Result
from benchmarks.jobs import maps
from benchmarks.jobs.groups import Bins, ByLabels
from benchmarks.jobs.pairs import Pairs
from benchmarks.jobs.reductions import Lines, Reduce
from benchmarks.jobs.windows import Windows
from benchmarks.run import Worker

ROOT = Path(__file__).parents[2]
QUICK = Method(["NumPy"], 1e-5, 1)
SMALL_SUM = Reduce("sum", "float32", (1000,), threads=1)


def test_the_exact_arithmetic_agrees_with_fractions():
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((2, 500)) * 2.0 ** rng.integers(-200, 200, (2, 500))
    assert exact_sum(x) == sum(map(Fraction, x))
    assert exact_dot(x, y) == sum(Fraction(a) * Fraction(b) for a, b in zip(x, y, strict=True))
    large = rng.integers(-(2**63), 2**63, 500)
    assert exact_dot(large, large) == sum(n * n for n in large.tolist())


@pytest.mark.parametrize(
    "job",
    [
        Reduce("count_leq", "float32", (999,)),
        Reduce("sum", "float32", (40, 50), 0, "cancelling"),
        Reduce("std", "float64", (40, 50), 1, masked=True),
        Lines("cumsum", "float32", (40, 50), 0),
        Lines("quantile", "float64", (999,)),
        Windows("std", "float32", (40, 50), 7, 1, "spikes"),
        maps.Map("mean", "float32", (999,), formula=maps.CHI_SQUARE),
        maps.Map(
            "sum", "float64", (40, 50), 1, masked=True, formula=maps.WEIGHTED, broadcasts=True
        ),
        maps.MapInGroups("histogram", "float32", (999,), formula=maps.SOFTPLUS, size=7),
        maps.MapInGroups("group_sum", "float32", (999,), formula=maps.DISTANCE, size=7),
        ByLabels("group_mean", "float64", (999, 3), 7, "skewed", weighted=True),
        Pairs("cov", "float32", (99, 5)),
        Pairs("corrcoef", "float64", (999, 5), data="0.1% NaN"),
        ByLabels("group_max", "float32", (999,), 7),
        Bins("bincount", "float32", (999,), 7),
    ],
    ids=lambda job: job.function,
)
def test_a_result_that_is_one_step_off_is_refused(job):
    trial = replace(job, threads=1).prepare(Source(on_gpu=False))
    right = np.asarray(trial.ours())
    assert trial.is_right(right)
    wrong = right + 1 if right.dtype.kind == "i" else np.nextafter(right, right.dtype.type("inf"))
    assert not trial.is_right(np.asarray(wrong))


@dataclass(frozen=True)
class Faulty(Reduce):
    fault: str = ""

    def prepare(self, source):
        trial = super().prepare(source)
        if self.fault == "crash":
            os._exit(1)
        if self.fault == "wrong":
            return replace(trial, ours=lambda: np.float32(1))
        return replace(trial, peers={"NumPy, broken": lambda: 1 / 0, **trial.peers})


def test_a_wrong_result_is_not_timed():
    result = Faulty("sum", "float32", (1000,), fault="wrong", threads=1).measure(QUICK)
    assert result.failures == ["gpureduce: AssertionError: the result is wrong"]
    assert not result.seconds


def test_a_failing_peer_loses_only_its_own_time():
    result = Faulty("sum", "float32", (1000,), threads=1).measure(QUICK)
    assert [failure.split(":")[0] for failure in result.failures] == ["NumPy, broken"]
    assert list(result.seconds) == ["gpureduce", "NumPy"]


@pytest.mark.uninstrumented
def test_a_crash_loses_only_its_own_job():
    worker = Worker()
    try:
        crashed = worker.measure(Faulty("sum", "float32", (9,), fault="crash", threads=1), QUICK)
        following = worker.measure(SMALL_SUM, QUICK)
    finally:
        worker.close()
    assert crashed.failures == ["its process crashed"]
    assert following.ratio > 0


@pytest.mark.parametrize(("queues", "expected"), [(True, 1 + 100 / 10), (False, 1 + 100)])
def test_queued_calls_share_one_wait(monkeypatch, queues, expected):
    clock = [0]

    def taking(ticks):
        return lambda *_: clock.append(clock[-1] + ticks)

    monkeypatch.setattr(timing, "perf_counter", lambda: clock[-1])
    monkeypatch.setattr(timing, "_waiter", lambda _: taking(100))
    timer = timing.Timer(True, queues, turn_seconds=1000, rounds=3)
    calls = {"sound": taking(1), "failing": lambda: 1 / 0}
    assert timer.median_seconds(calls, lambda _: suppress(ZeroDivisionError)) == {"sound": expected}


def test_a_name_stands_for_one_published_job():
    jobs = [job for family in FAMILIES.values() for job in family.published]
    first = {}
    for job in jobs:
        plain = replace(job, without=())
        assert first.setdefault(job.name, plain) == plain
    assert not first.keys() & {job.name for job in sweep.published_jobs()}


@pytest.mark.uninstrumented
def test_a_run_is_saved_and_compared(tmp_path):
    saved = tmp_path / "run.json"
    command = [sys.executable, "-m", "benchmarks", "float64 100, 1 CPU", "--peers", "NumPy"]
    subprocess.run([*command, "--json", saved], cwd=ROOT, check=True)
    assert set(json.loads(saved.read_text())["seconds"]) == {"gpureduce", "NumPy"}
    assert "earlier" in subprocess.check_output([*command, "--against", saved], cwd=ROOT, text=True)


def test_the_report_fills_what_was_measured(tmp_path):
    report = pytest.importorskip("benchmarks.report", exc_type=ImportError)
    seconds = {"gpureduce": 2e-4, "CuPy": 9e-4, "CuPy, without CUB": 3e-4, "JAX": 4e-4}
    results = {job.name: Result(job.name, True, "A card", seconds=seconds) for job in (COUNT, SUM)}
    untouched = "<!-- measured: lines -->\nkept\n<!-- end -->\n"
    page = tmp_path / "page.md"
    page.write_text("<!-- measured: large -->\nstale\n<!-- end -->\n" + untouched)
    report.Report(results, tmp_path).rewrite(page)
    text = page.read_text()
    assert "| `sum(a)` of float32 256M | 200 | 300 | 400 | **1.50** |" in text
    assert "on A card" in text
    assert "stale" not in text
    assert text.endswith(untouched)


def test_the_pages_show_what_is_published():
    report = pytest.importorskip("benchmarks.report", exc_type=ImportError)
    texts = [page.read_text() for page in report.pages(ROOT)]
    marked = {found[2] for text in texts for found in report.MARKED.finditer(text)}
    assert marked <= report.Report({}, ROOT).writers(ROOT).keys()
    shown = {name.removeprefix("plot of ") for name in marked}
    assert shown >= {name for name, family in FAMILIES.items() if family.published}
