"""A run's results: measured in turn, printed and saved as they come, and read back."""

import argparse
import json
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import gpureduce
from benchmarks.arrays import M, installed
from benchmarks.job import Job, Method, Result


def has_gpu() -> bool:
    return len(gpureduce.devices()) > 1


def can_run(job: Job) -> bool:
    return (has_gpu() or not job.on_gpu) and all(map(installed, job.needs))


def read(path: Path) -> tuple[dict[str, Any], dict[str, Result]]:
    """Return the machine and the results of a saved run, which has a JSON object on each line."""
    machine: dict[str, Any] = {}
    results = {}
    for record in map(json.loads, path.read_text("utf-8").splitlines()):
        if "name" in record:
            results[record["name"]] = Result(**record)
        else:
            machine |= record
    return machine, results


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 10 else 0}f}"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        self.results: list[Result] = []
        self._earlier = read(options.against)[1] if options.against else {}
        self._path: Path | None = options.json
        if self._path:
            self._path.write_text("")

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--json", type=Path, help="also write the results to this file")
        parser.add_argument("--against", type=Path, help="compare with an earlier run's file")

    def save(self, record: dict[str, Any]) -> None:
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(record) + "\n")

    def line(self, result: Result) -> str:
        if not result.seconds:
            return result.name
        ours, others = result.seconds["gpureduce"], []
        for name, seconds in sorted(result.seconds.items(), key=lambda item: item[1]):
            if name != "gpureduce":
                others.append(f"{name} {microseconds(seconds)} ({ratio_text(seconds / ours)})")
        if (earlier := self._earlier.get(result.name)) and earlier.seconds:
            seconds = earlier.seconds["gpureduce"]
            others.append(f"earlier {microseconds(seconds)} ({ratio_text(seconds / ours)})")
        others += [
            f"peak of {name} {size / M:,.0f} MiB" for name, size in result.peak_bytes.items()
        ]
        ratio = ratio_text(result.ratio) if result.ratio else ""
        return f"{ratio:>6} {microseconds(ours):>9} µs  {result.name} | {'; '.join(others)}"

    def measure(self, jobs: Iterable[Job], method: Method, quietly: bool = False) -> list[Result]:
        first = len(self.results)
        for job in jobs:
            self.results.append(result := job.measure(method))
            self.save(asdict(result))
            if result.seconds and not quietly:
                print(self.line(result), flush=True)
            for failure in result.failures:
                print(f"FAILED {result.name}: {failure}", file=sys.stderr, flush=True)
        return self.results[first:]

    def finish(self) -> int:
        """Save what the machine is, repeat the failures, and return the exit status."""
        failures = [f"{found.name}: {text}" for found in self.results for text in found.failures]
        for failure in failures:
            print(f"FAILED {failure}", file=sys.stderr)
        return int(bool(failures))
