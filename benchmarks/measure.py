"""Times one row, and judges it against its bars."""

import statistics
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gpureduce
from benchmarks.check import check, check_peer, error_in_ulps
from benchmarks.contenders import Call, ceiling_calls, gpureduce_call, gpureduce_result
from benchmarks.frameworks import framework_calls
from benchmarks.inputs import Inputs, make_inputs
from benchmarks.libraries import installed
from benchmarks.lines import check_lines, line_peer_calls
from benchmarks.map_peers import map_peer_calls
from benchmarks.peers import peer_calls
from benchmarks.rows import GIB, Bar, Row
from benchmarks.scatter_peers import scatter_peer_calls
from benchmarks.tally import tally_calls

PEERS = (
    "cupy",
    "torch",
    "deterministic",
    "torch.compile",
    "jax",
    "numba",
    "numpy",
    "numexpr",
    "dask",
    "atomic",
)
ROUNDS = 3
_ROUND_SECONDS = 0.03
_SWEEP_SECONDS = 0.004
_TOLERANCE = 0.97  # a ratio within 3% of its bar has met it


@dataclass
class Measured:
    row: Row
    nbytes: int  # read and written
    seconds: dict[str, float]  # for "gpureduce", each peer, and what else a bar names
    errors: dict[str, float] = field(default_factory=dict)  # in units in the last place

    def ratio(self, bar: Bar) -> float | None:
        """How many times as fast gpureduce is; None if the other side was not measured."""
        peers = [t for name, t in self.seconds.items() if name in PEERS]
        other = min(peers, default=None) if bar.against == "best" else self.seconds.get(bar.against)
        return None if other is None else other / self.seconds["gpureduce"]

    def misses(self, bar: Bar) -> bool:
        ratio = self.ratio(bar)
        return ratio is not None and ratio < bar.ratio * _TOLERANCE


def median_seconds(
    calls: dict[str, Call], round_seconds: float = _ROUND_SECONDS, rounds: int = ROUNDS
) -> dict[str, float]:
    """Contenders take turns, so that a drift in the machine's speed touches them all."""
    samples: dict[str, list[float]] = {name: [] for name in calls}
    for call in calls.values():
        call()
    for _ in range(rounds):
        for name, call in calls.items():
            end = start = time.perf_counter()
            while end - start < round_seconds:
                before = time.perf_counter()
                call()
                end = time.perf_counter()
                samples[name].append(end - before)
    return {name: statistics.median(times) for name, times in samples.items()}


def ceiling_bytes_per_second() -> float:
    calls = {str(number): call for number, call in enumerate(ceiling_calls())}
    return GIB / min(median_seconds(calls).values())


def _first_call(row: Row, with_peers: bool) -> Measured:
    def seconds(contender: str, library: str) -> float:
        command = [sys.executable, "-m", "benchmarks.first_call", contender, library]
        return float(subprocess.check_output([*command, row.formula]))

    names = ["jax"] if row.formula else ["cupy", "torch"]
    peers = {name: seconds(name, name) for name in names if with_peers and installed(name)}
    return Measured(row, 0, {"gpureduce": seconds("gpureduce", row.library), **peers})


def _on_one_thread(call: Call) -> Any:
    threads = gpureduce.get_num_threads()
    gpureduce.set_num_threads(1)
    call()
    gpureduce.set_num_threads(threads)


def _own_rivals(row: Row, inputs: Inputs) -> dict[str, Call]:
    wanted, calls = {bar.against for bar in row.bars}, {}
    if "plain" in wanted:
        plain = replace(row, twist="", function="sum" if row.twist == "streamed" else row.function)
        calls["plain"] = gpureduce_call(plain, make_inputs(plain))
    if "sum" in wanted:
        calls["sum"] = gpureduce_call(replace(row, function="group_sum"), inputs)
    if "uploaded" in wanted and len(gpureduce.devices()) > 1:
        calls["uploaded"] = gpureduce_call(replace(row, device="cuda"), inputs)
    if "alone" in wanted:
        calls["alone"] = partial(_on_one_thread, gpureduce_call(row, inputs))
    return calls


def _empty_pools() -> None:
    """Each library keeps the GPU memory that it has freed, and would starve the others."""
    cupy, torch = installed("cupy"), installed("torch")
    free, total = cupy.cuda.Device().mem_info
    if free < total / 2:
        cupy.get_default_memory_pool().free_all_blocks()
        if torch:
            torch.cuda.empty_cache()


def measure(row: Row, ceiling: float | None, with_peers: bool, rounds: int = ROUNDS) -> Measured:
    if row.section in ("first", "map-first"):
        return _first_call(row, with_peers)
    if row.library != "numpy":
        _empty_pools()
    if row.section == "tally":
        return Measured(row, 0, median_seconds(tally_calls(row), rounds=rounds))
    if row.section == "frameworks":
        return Measured(row, 0, median_seconds(framework_calls(row), rounds=rounds))
    threads = gpureduce.get_num_threads()
    gpureduce.set_num_threads(row.threads or threads)
    inputs = make_inputs(row)
    result = gpureduce_result(row, inputs)
    is_lines = row.section.startswith("lines")
    (check_lines if is_lines else check)(row, inputs, result)
    is_scatter = row.section.startswith("scatter") and row.function != "histogram"
    find_peers = map_peer_calls if row.formula else scatter_peer_calls if is_scatter else peer_calls
    find_peers = line_peer_calls if is_lines else find_peers
    peers = find_peers(row, inputs) if with_peers else {}
    if row.formula:
        for name, call in peers.items():
            check_peer(row, name, call(), result)
    calls = {"gpureduce": gpureduce_call(row, inputs), **peers, **_own_rivals(row, inputs)}
    turn = _SWEEP_SECONDS if row.section in ("width", "sizes") else _ROUND_SECONDS
    seconds = median_seconds(calls, turn, rounds)
    gpureduce.set_num_threads(threads)

    if with_peers and any(bar.against == "growth" for bar in row.bars):
        tenth = replace(row, shape=(row.shape[0] // 10,), groups=row.groups // 10, bars=())
        small = measure(tenth, ceiling, True, rounds).seconds
        seconds["growth"] = seconds["numpy"] * small["gpureduce"] / small["numpy"]
    found = Measured(row, inputs.nbytes + result.nbytes, seconds)
    if ceiling and row.library != "numpy":
        seconds["ceiling"] = found.nbytes / ceiling
    if row.section == "large" and str(result.dtype).startswith("float") and row.function != "max":
        found.errors = {name: error_in_ulps(call(), result) for name, call in calls.items()}
    return found
