"""Checks, then times, gpureduce beside the installed peers and the GPU's read ceiling."""

import argparse
import json
import platform
import re
import sys
import time
from pathlib import Path

import gpureduce
from benchmarks.libraries import installed
from benchmarks.measure import PEERS, ROUNDS, Measured, ceiling_bytes_per_second, measure
from benchmarks.rows import Row, board

_STARTED = time.monotonic()


def _can_run(row: Row) -> bool:
    if row.device == "cpu":
        return row.twist not in ("chunked", "steps") or bool(installed("dask.array"))
    needs = {"cupy", {"numba": "numba.cuda"}.get(row.library, row.library)}
    needs |= {"jax"} if row.twist == "in jit" else set()
    return len(gpureduce.devices()) > 1 and all(map(installed, needs))


def _show_progress(done: int, total: int, name: str) -> None:
    if sys.stderr.isatty():
        bar = "#" * (30 * done // total)
        end = "\n" if done == total else ""
        print(f"\r\033[K[{bar:<30}] {done}/{total} {name}", end=end, file=sys.stderr, flush=True)


def _verdicts(measured: Measured) -> str:
    return ", ".join(
        f"{ratio:.2f} of {bar.against}" + (f" LOSS (bar {bar.ratio:.3g})" * measured.misses(bar))
        for bar in measured.row.bars
        if (ratio := measured.ratio(bar)) is not None
    )


def _table(results: list[Measured]) -> str:
    timed = ["gpureduce", *(p for p in PEERS if any(p in found.seconds for found in results))]
    lines = [["row (times in µs)", "GB/s", *timed, "speed"]]
    for found in results:
        times = [f"{found.seconds[n] * 1e6:,.1f}" if n in found.seconds else "" for n in timed]
        rate = found.nbytes / found.seconds["gpureduce"] / 1e9
        lines.append([found.row.name, f"{rate:,.1f}", *times, _verdicts(found)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, numbers, widths[1:]), verdicts])
        for name, *numbers, verdicts in lines
    )


def _as_json(results: list[Measured], ceiling: float | None) -> str:
    report = {
        "machine": platform.machine(),
        "threads": gpureduce.get_num_threads(),
        "versions": {
            name: sys.modules[name].__version__
            for name in ("gpureduce", *PEERS)
            if name in sys.modules
        },
        "ceiling_bytes_per_second": ceiling,
        "minutes": (time.monotonic() - _STARTED) / 60,
        "rows": [
            {
                "name": found.row.name,
                "shape": found.row.shape,
                "groups": found.row.groups,
                "bytes": found.nbytes,
                "seconds": found.seconds,
                "errors": found.errors,
                "bars": [
                    {**bar._asdict(), "measured": found.ratio(bar), "loss": found.misses(bar)}
                    for bar in found.row.bars
                ],
            }
            for found in results
        ],
    }
    return json.dumps(report)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filter", nargs="?", default="", help="a regular expression for row names")
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument("--no-peers", action="store_true", help="time gpureduce alone")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help="turns for each contender")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    rows = [row for row in board() if re.search(options.filter, row.name) and _can_run(row)]
    if not rows:
        parser.error("no row that can run here matches; the GPU rows need a GPU and CuPy")
    ceiling = ceiling_bytes_per_second() if any(row.library != "numpy" for row in rows) else None
    results: list[Measured] = []
    for row in rows:
        _show_progress(len(results), len(rows), row.name)
        results.append(measure(row, ceiling, not options.no_peers, options.rounds))
        if options.json:  # after each row, so that a run that is cut short leaves what it has
            options.json.write_text(_as_json(results, ceiling))
    _show_progress(len(rows), len(rows), "")

    if ceiling:
        print(f"read ceiling: {ceiling / 1e9:,.0f} GB/s")
    print(_table(results))


if __name__ == "__main__":
    main()
