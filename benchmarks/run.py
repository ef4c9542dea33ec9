"""A run: jobs are measured in worker processes, and results are printed and saved as they come."""

import argparse
import json
import multiprocessing
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from importlib.util import find_spec
from itertools import takewhile
from multiprocessing.connection import Connection
from pathlib import Path

import gpureduce
from benchmarks.arrays import M, installed
from benchmarks.job import Job, Method, Result

LEGEND = "The best peer's time over ours, our time, the job | each other time (over ours), in µs"
_MOST_SECONDS = 90  # for one job, with its peers' compilation
# The workers' libraries read these settings when they are imported.
_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",  # Jobs that call BLAS compare one thread with one.
    "POLARS_MAX_THREADS": "1",
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    "JAX_ENABLE_X64": "1",
    "NUMBA_CUDA_LOW_OCCUPANCY_WARNINGS": "0",
    "TORCHINDUCTOR_COMPILE_THREADS": "1",  # Its own workers would start while we time.
}


@cache
def has_gpu() -> bool:
    return len(gpureduce.devices()) > 1


def can_run(job: Job) -> bool:
    return (not job.needs_gpu or has_gpu()) and all(map(find_spec, job.needs))


def read(path: Path) -> dict[str, Result]:
    """Return the results that a saved run has a time for. Each line of the file is one result."""
    results = (Result(**json.loads(line)) for line in path.read_text("utf-8").splitlines())
    return {result.name: result for result in results if "gpureduce" in result.seconds}


def ratio_text(ratio: float) -> str:
    return f"{ratio:,.{2 if ratio < 9.995 else 0}f}"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"


def _gpu_works() -> bool:
    """After a fault in a kernel, every CUDA call of the process fails."""
    with suppress(RuntimeError):
        installed("torch").cuda.default_stream().synchronize()
        return True
    return False


def _serve(pipe: Connection) -> None:
    with suppress(EOFError, KeyboardInterrupt):
        while True:
            job, method = pipe.recv()
            result = job.measure(method)
            pipe.send((result, not (job.on_gpu and result.failures) or _gpu_works()))


class Worker:
    """A process that measures jobs. It is replaced if a job crashes it, hangs it or spoils it."""

    def __init__(self) -> None:
        self._process: multiprocessing.process.BaseProcess | None = None

    def measure(self, job: Job, method: Method) -> Result:
        if not self._process:
            self._pipe, theirs = multiprocessing.Pipe()
            self._process = multiprocessing.get_context("spawn").Process(
                None, _serve, args=[theirs]
            )
            self._process.start()
            theirs.close()
        result, is_sound = Result(job.name, job.on_gpu), False
        try:
            self._pipe.send((job, method))
            if self._pipe.poll(_MOST_SECONDS):
                result, is_sound = self._pipe.recv()
            else:
                result.failures.append(f"it was stopped after {_MOST_SECONDS} s")
        except (EOFError, OSError):
            result.failures.append("its process crashed")
        if not is_sound:
            self.close()
        return result

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process = None


class Run:
    def __init__(self, options: argparse.Namespace) -> None:
        os.environ.update(_SETTINGS | dict(os.environ))
        self._failures: list[str] = []
        self._is_interrupted = False
        self._earlier = read(options.against) if options.against else {}
        self._path: Path | None = options.json
        if self._path:
            self._path.write_text("")

    @staticmethod
    def add_options(parser: argparse.ArgumentParser) -> None:
        parser.add_argument("--json", type=Path, metavar="FILE", help="also save the results")
        parser.add_argument("--against", type=Path, metavar="FILE", help="compare with a saved run")

    def line(self, result: Result) -> str:
        ours, times = result.seconds["gpureduce"], dict(result.seconds)
        del times["gpureduce"]
        if earlier := self._earlier.get(result.name):
            times["earlier"] = earlier.seconds["gpureduce"]
        others = [f"{name} {microseconds(t)} ({ratio_text(t / ours)})" for name, t in times.items()]
        others += [
            f"peak of {name} {peak / M:,.0f} MiB" for name, peak in result.peak_bytes.items()
        ]
        ratio = ratio_text(result.ratio) if result.ratio else ""
        return f"{ratio:>6} {microseconds(ours):>9}  {result.name} | {'; '.join(others)}"

    def measure(self, tasks: Iterable[tuple[Job, Method]], quietly: bool = False) -> list[Result]:
        """Measure the jobs in one worker. Several threads may call this at once."""
        worker, results = Worker(), []
        try:
            for job, method in takewhile(lambda _: not self._is_interrupted, tasks):
                results.append(result := worker.measure(job, method))
                self._record(result, quietly)
        except KeyboardInterrupt:
            self._is_interrupted = True  # for the other threads
            raise
        finally:
            worker.close()
        return results

    def _record(self, result: Result, quietly: bool) -> None:
        if self._path:
            with self._path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(asdict(result)) + "\n")
        if "gpureduce" in result.seconds and not quietly:
            print(self.line(result) + "\n", end="", flush=True)
        for failure in result.failures:
            self._failures.append(text := f"FAILED {result.name}: {failure}")
            print(text, file=sys.stderr, flush=True)

    def finish(self) -> int:
        """Repeat the failures, and return the exit status."""
        for failure in self._failures:
            print(failure, file=sys.stderr)
        return int(bool(self._failures))
