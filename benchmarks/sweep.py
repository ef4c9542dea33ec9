"""Times seeded random jobs of a family: against PyTorch on a GPU, and NumPy on one CPU thread."""

import argparse
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.arrays import numpy_type
from benchmarks.job import Job, Method, Result
from benchmarks.jobs.groups import ByLabels, Spread
from benchmarks.run import Run, can_run

SLOW = 0.66  # of the peer's speed
_FLOATS = ["float16", "bfloat16", "float32", "float32", "float64"]


def _log_uniform(rng: random.Random, low: float, high: float) -> int:
    return int(low * (high / low) ** rng.random())


def _group_job(rng: random.Random, threads: int | None) -> Job:
    statistic = rng.choice(["sum"] * 5 + ["mean"] * 3 + ["var", "std", "min", "max"])
    dtype = rng.choice(_FLOATS if threads is None else ["float32", "float64"])
    width = rng.choice([1] * 7 + [2, 3, 4, 7, 16, 33, 64, 100, 128, 257, 768, 4096])
    nbytes = _log_uniform(rng, 1e6, 500e6 if threads is None else 32e6)
    rows = nbytes // (width * numpy_type(dtype).itemsize + 8)
    # The number is even, as PyTorch's 16-bit atomic add is very slow on an odd last element.
    size = 2 * _log_uniform(rng, 2, min(rows, 8e6))
    if rng.random() < 0.25:  # about as many groups as rows
        size = 2 * _log_uniform(rng, min(rows / 32, 1e6), min(rows / 2, 8e6))
    spreads: list[Spread] = ["uniform", "uniform", "skewed", "sorted"]
    return ByLabels(
        f"group_{statistic}",
        dtype,
        (rows,) if width == 1 else (rows, width),
        size,
        rng.choice(spreads),
        weighted=rng.random() < 0.3 and statistic in ("sum", "mean"),
        masked=rng.random() < 0.15 and threads is None,
        label_type="int64",
        threads=threads,
    )


class Family(NamedTuple):
    draw: Callable[[random.Random, int | None], Job]  # takes the threads, as `Job` does
    count: int


FAMILIES = {"groups": Family(_group_job, 120)}


def jobs(family: str, on_gpu: bool, count: int | None = None, seed: int = 0) -> list[Job]:
    rng, (draw, usual) = random.Random(seed), FAMILIES[family]
    return [draw(rng, None if on_gpu else 1) for _ in range(count or usual)]


def method(on_gpu: bool) -> Method:
    return Method(["PyTorch"], 0.004, 3) if on_gpu else Method(["NumPy"], 0.002, 1)


def _summary(results: list[Result]) -> str:
    ratios = [result.ratio for result in results if result.ratio]
    slow = sum(ratio < SLOW for ratio in ratios) / len(ratios)
    return (
        f"median {statistics.median(ratios):.2f}, {slow:.0%} below {SLOW}, "
        f"worst {min(ratios):.2f}, of {len(ratios)} jobs"
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--family", choices=FAMILIES, default=next(iter(FAMILIES)))
    parser.add_argument("--jobs", type=int, help="how many to draw")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--worst", type=int, default=15, help="how many of the slowest to print")
    Run.add_options(parser)
    options = parser.parse_args()
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be at least 1")
    on_gpu = options.device == "cuda"
    drawn = jobs(options.family, on_gpu, options.jobs, options.seed)
    if not all(map(can_run, drawn)):
        parser.error("the sweep on a GPU needs a GPU and PyTorch")

    run, by_function = Run(options), defaultdict(list)
    for job, result in zip(drawn, run.measure(drawn, method(on_gpu), quietly=True), strict=True):
        if result.ratio:
            by_function[job.function].append(result)
    timed = [result for results in by_function.values() for result in results]
    for result in sorted(timed, key=lambda result: result.ratio or 0)[: options.worst]:
        print(f"{run.line(result)}\n{'':21}{result.plan}; {result.unproved:,} unproved outputs")
    for function, results in [*sorted(by_function.items()), *[("all", timed)] * bool(timed)]:
        print(f"{function}: {_summary(results)}")
    return run.finish()


if __name__ == "__main__":
    sys.exit(main())
