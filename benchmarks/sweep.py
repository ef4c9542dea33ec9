"""Times seeded random jobs of a family: against PyTorch on a GPU, and NumPy on one CPU thread.

Gradients are against PyTorch on both, and windows on the CPU against pandas.
"""

import argparse
import math
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from benchmarks.arrays import Shape, item_size
from benchmarks.job import Job, Method, Result
from benchmarks.jobs import maps
from benchmarks.jobs.frameworks import Gradient
from benchmarks.jobs.groups import ByLabels, Spread
from benchmarks.jobs.pairs import Pairs
from benchmarks.jobs.reductions import Lines, Quantiles, Reduce
from benchmarks.jobs.windows import Windows
from benchmarks.run import LEGEND, Run, can_run

SLOW = 0.66  # of the peer's speed
_FLOATS = ["float16", "bfloat16", "float32", "float32", "float64"]
_FUNCTIONS = ["sum", "mean", "var", "std", "norm", "max", "argmax", "any", "vecdot"]
_FLOAT_DATA = ["", "softmax", "lognormal", "prices", "sine wave"]
_DATA = {
    "bool": ["flags"],
    "int8": ["counts"],
    "int32": ["counts"],
    "int64": ["counts", "timestamps"],
    **dict.fromkeys(["bfloat16", "float32", "float64"], _FLOAT_DATA),
}


def _log_uniform(rng: random.Random, low: float, high: float) -> int:
    return int(low * (high / low) ** rng.random())


def _reduction_job(rng: random.Random, threads: int | None) -> Job:
    function, length = rng.choice(_FUNCTIONS), rng.choice([2, 3, 8, 64, 1000, 8192])
    dtype, data = rng.choice([(dtype, data) for dtype in _DATA for data in _DATA[dtype]])
    size = _log_uniform(rng, 2**16, 2**26) // item_size(dtype)
    images, blocks = (max(size // 6272, 1), 32, 14, 14), (max(size // 2520, 1), 3, 4, 5, 6, 7)
    layouts: list[tuple[Shape, int | Shape]]
    layouts = [((size // length, length), 1), ((length, size // length), 0)]
    layouts = [*layouts * 3, (images, 1), (blocks, 2)]
    if function not in ("argmax", "vecdot"):  # which take one axis
        layouts += [(images, (0, 2, 3)), (images, (2, 3)), (blocks, (1, 3, 5))]
    return Reduce(function, dtype, *rng.choice(layouts), data, threads=threads)


def _group_job(rng: random.Random, threads: int | None) -> Job:
    statistic = rng.choice(["sum"] * 5 + ["mean"] * 3 + ["var", "std", "min", "max"])
    dtype = rng.choice(_FLOATS if threads is None else ["float32", "float64"])
    width = rng.choice([1] * 7 + [2, 3, 4, 7, 16, 33, 64, 100, 128, 257, 768, 4096])
    nbytes = _log_uniform(rng, 1e6, 500e6 if threads is None else 32e6)
    rows = nbytes // (width * item_size(dtype) + 8)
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


def _matrix(rng: random.Random, threads: int | None) -> tuple[str, Shape, int]:
    """Return a float type, a shape and an axis, which may be short, odd or the whole array."""
    dtype = rng.choice(_FLOATS if threads is None else ["float32", "float64"])
    size = _log_uniform(rng, 1e6, 500e6 if threads is None else 32e6) // item_size(dtype)
    length = min(rng.choice([3, 8, 33, 128, 1000, 4096, 50_257, size]), size)
    if rng.random() < 0.6:
        return dtype, (size // length, length), 1
    return dtype, (length, size // length), 0


def _line_job(function: str, rng: random.Random, threads: int | None) -> Job:
    return Lines(function, *_matrix(rng, threads), threads=threads)


def _quantile_job(rng: random.Random, threads: int | None) -> Job:
    dtype, shape, axis = _matrix(rng, threads)
    count = min(rng.choice([1, 1, 3, 5, 9, 19, 99]), shape[axis])
    return Quantiles("quantile", dtype, shape, axis, count=count, threads=threads)


def _formula(rng: random.Random) -> str:
    return rng.choice(
        [f for f in maps.FORMULAS if f not in (maps.POTENTIAL, maps.CIRCLE, maps.CENTRES)]
    )


def _map_in_groups_job(function: str, rng: random.Random, threads: int | None) -> Job:
    dtype, shape, _ = _matrix(rng, threads)
    formula, count = _formula(rng), math.prod(shape)
    width = 1 if function == "histogram" else rng.choice([1, 1, 1, 3, 33, 128])
    count //= maps.FORMULAS[formula].arrays * width
    # With more terms in a group, its sum would overflow float16.
    fewest = count // 4096 + 2 if (function, dtype) == ("group_sum", "float16") else 2
    # The edges of a histogram have the terms' type, which limits their number.
    most = (
        {"float16": 500, "bfloat16": 50}.get(dtype, 5000) if function == "histogram" else count / 8
    )
    size = 2 * _log_uniform(rng, fewest, max(fewest, most))
    shape = (count,) if width == 1 else (count, width)
    return maps.MapInGroups(function, dtype, shape, formula=formula, size=size, threads=threads)


def _map_job(rng: random.Random, threads: int | None) -> Job:
    if rng.random() < 0.15:
        return _map_in_groups_job("group_sum", rng, threads)
    dtype, shape, axis = _matrix(rng, threads)
    formula, function = _formula(rng), rng.choice(["sum", "sum", "mean", "max"])
    function = "mean" if (function, dtype) == ("sum", "float16") else function
    return maps.Map(
        function,
        dtype,
        shape,
        axis,
        masked=rng.random() < 0.25 and function != "max",
        formula=formula,
        broadcasts=rng.random() < 0.35 and maps.FORMULAS[formula].arrays > 1,
        threads=threads,
    )


def _window_job(rng: random.Random, threads: int | None) -> Job:
    dtype, shape, axis = _matrix(rng, threads)
    while threads and shape[1 - axis] > 10_000:  # pandas takes minutes over a million columns
        dtype, shape, axis = _matrix(rng, threads)
    statistic = rng.choice(["sum", "mean", "mean", "min", "max", "var", "std"])
    window = _log_uniform(rng, 2, min(shape[axis], 100_000))
    return Windows(statistic, dtype, shape, window, axis, threads=threads)


def _covariance_job(rng: random.Random, threads: int | None) -> Job:
    dtype = rng.choice(_FLOATS if threads is None else ["float32", "float64"])
    size = _log_uniform(rng, 1e6, 500e6 if threads is None else 32e6) // item_size(dtype)
    width = rng.choice([2, 3, 8, 13, 32, 50, 100, 257, 1000])
    data = rng.choice(["", "", "prices", "lognormal", "two values"])
    data = "" if (data, dtype) == ("lognormal", "float16") else data  # which would overflow
    function, shape = rng.choice(["cov", "corrcoef"]), (size // width, width)
    return Pairs(function, dtype, shape, rng.random() < 0.3, data, threads=threads)


def _gradient_job(rng: random.Random, threads: int | None) -> Job:
    function = rng.choice(["sum", "mean", "var", "norm", "vecdot", "logsumexp"])
    return Gradient(function, *_matrix(rng, threads), threads=threads)


def _group_gradient_job(rng: random.Random, threads: int | None) -> Job:
    dtype, (first, second), _ = _matrix(rng, threads)
    width = rng.choice([1, 3, 16, 33, 128, 768])
    rows = first * second // width
    size = 2 * _log_uniform(rng, 2, min(rows, 8e6) / 2)  # even, as for the groups above
    function = rng.choice(["group_sum", "group_mean"])
    return Gradient(function, dtype, (rows, width), size=size, threads=threads)


class Family(NamedTuple):
    draw: Callable[[random.Random, int | None], Job]  # takes the threads, as `Job` does
    jobs: int
    is_published: bool = False
    cpu_peer: str = "NumPy"


FAMILIES = {
    "reductions": Family(_reduction_job, 300, is_published=True),
    "groups": Family(_group_job, 120, is_published=True),
    "maps": Family(_map_job, 120),
    "map-histograms": Family(partial(_map_in_groups_job, "histogram"), 60),
    "logsumexp": Family(partial(_line_job, "logsumexp"), 60),
    "cumsum": Family(partial(_line_job, "cumsum"), 60),
    "quantiles": Family(_quantile_job, 60),
    "windows": Family(_window_job, 60, cpu_peer="pandas"),
    "covariances": Family(_covariance_job, 60),
    "gradients": Family(_gradient_job, 60, cpu_peer="PyTorch"),
    "group-gradients": Family(_group_gradient_job, 60, cpu_peer="PyTorch"),
}
PUBLISHED = [name for name, family in FAMILIES.items() if family.is_published]


def jobs(family: str, on_gpu: bool, count: int | None = None, seed: int = 0) -> list[Job]:
    rng, (draw, usual, *_) = random.Random(seed), FAMILIES[family]
    return [draw(rng, None if on_gpu else 1) for _ in range(count or usual)]


def published_jobs() -> list[Job]:
    return [job for family in PUBLISHED for on_gpu in (True, False) for job in jobs(family, on_gpu)]


def method(on_gpu: bool, cpu_peer: str = "NumPy") -> Method:
    """The peer's results are not compared, as they may be far off on data that cancels."""
    return Method(["PyTorch"], 0.004, 3, False) if on_gpu else Method([cpu_peer], 0.004, 1, False)


def figures(results: list[Result]) -> tuple[float, float, float]:
    """Return the median ratio, the share of jobs that are slow, and the worst ratio."""
    ratios = [result.ratio for result in results]
    slow = sum(ratio < SLOW for ratio in ratios)
    return statistics.median(ratios), slow / len(ratios), min(ratios)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--family", choices=FAMILIES, default="reductions")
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
        parser.error(
            "the sweep needs ml_dtypes, for gradients PyTorch, and for cuda a GPU and PyTorch"
        )

    run, by_function = Run(options), defaultdict(list)
    how = method(on_gpu, FAMILIES[options.family].cpu_peer)
    results = run.measure(((job, how) for job in drawn), quietly=True)
    for job, result in zip(drawn, results, strict=True):
        if result.ratio:
            by_function[job.function].append(result)
    timed = sorted((result for result in results if result.ratio), key=lambda result: result.ratio)
    print(LEGEND)
    for result in timed[: options.worst]:
        print(f"{run.line(result)}\n{'':18}{result.plan}; {result.unproved:,} unproved outputs")
    for function, own in [*sorted(by_function.items()), *[("all", timed)] * bool(timed)]:
        median, slow, worst = figures(own)
        print(
            f"{function}: median {median:.2f}, {slow:.0%} below {SLOW}, worst {worst:.2f}", end=""
        )
        print(f", of {len(own)} jobs")
    return run.finish()


if __name__ == "__main__":
    sys.exit(main())
