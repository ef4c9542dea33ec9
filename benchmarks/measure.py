"""Times one row, and judges it against its bars."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from typing import Any

import numpy as np

import gpureduce
from benchmarks.check import check
from benchmarks.contenders import Call, ceiling_calls, gpureduce_call, peer_calls
from benchmarks.inputs import make_inputs
from benchmarks.libraries import installed
from benchmarks.rows import GIB, Bar, Row

_ROUNDS = 3
_ROUND_SECONDS = 0.03
_TOLERANCE = 0.97  # a ratio within 3% of its bar has met it


@dataclass
class Measured:
    row: Row
    nbytes: int  # read and written
    seconds: dict[str, float]  # for "gpureduce", each peer, and on a GPU "ceiling"

    def ratio(self, bar: Bar) -> float | None:
        """How many times as fast gpureduce is; None if the other side was not measured."""
        peers = [t for name, t in self.seconds.items() if name not in ("gpureduce", "ceiling")]
        other = min(peers, default=None) if bar.against == "best" else self.seconds.get(bar.against)
        return None if other is None else other / self.seconds["gpureduce"]

    def misses(self, bar: Bar) -> bool:
        ratio = self.ratio(bar)
        return ratio is not None and ratio < bar.ratio * _TOLERANCE


def median_seconds(calls: dict[str, Call]) -> dict[str, float]:
    """Contenders take turns, so that a drift in the machine's speed touches them all."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(_ROUNDS):
        for name, call in calls.items():
            end = start = time.perf_counter()
            while end - start < _ROUND_SECONDS:
                before = time.perf_counter()
                call()
                end = time.perf_counter()
                samples[name].append(end - before)
    return {name: statistics.median(times) for name, times in samples.items()}


def ceiling_bytes_per_second() -> float:
    calls = {str(number): call for number, call in enumerate(ceiling_calls())}
    return GIB / min(median_seconds(calls).values())


def _on_host(result: Any) -> Any:
    return installed("cupy").asnumpy(result) if hasattr(result, "get") else np.asarray(result)


def _first_call(row: Row) -> Measured:
    def seconds(contender: str, library: str) -> float:
        command = [sys.executable, "-m", "benchmarks.first_call", contender, library]
        return float(subprocess.check_output(command))

    peers = {name: seconds(name, name) for name in ("cupy", "torch") if installed(name)}
    return Measured(row, 0, {"gpureduce": seconds("gpureduce", row.library), **peers})


def measure(row: Row, ceiling: float | None, with_peers: bool) -> Measured:
    if row.section == "first":
        return _first_call(row)
    threads = gpureduce.get_num_threads()
    gpureduce.set_num_threads(row.threads or threads)
    inputs = make_inputs(row)
    calls = {"gpureduce": gpureduce_call(row, inputs)}
    result = calls["gpureduce"]()
    result = _on_host(result.cpu() if row.library == "torch" else result)
    check(row, inputs, result)
    seconds = median_seconds(calls | (peer_calls(row, inputs) if with_peers else {}))
    gpureduce.set_num_threads(threads)

    nbytes = inputs.nbytes + result.nbytes
    if ceiling and row.library != "numpy":
        seconds["ceiling"] = nbytes / ceiling
    return Measured(row, nbytes, seconds)
