"""Times both plans of grouped reductions, to fit the costs by which the engine chooses one.

Usage: python -m benchmarks.plans {cpu,cuda}
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import product

import gpureduce
from benchmarks.arrays import M, Source
from benchmarks.job import Job
from benchmarks.jobs.groups import ByLabels
from benchmarks.timing import Call, Timer, Under

_PLANS = {"chosen": 0, "table": 1, "sorted": 2}
_KINDS = [("sum", "float32"), ("sum", "float64"), ("max", "float32"), ("std", "float32")]


def _jobs(on_gpu: bool) -> Iterator[Job]:
    elements = 32 * M if on_gpu else 2 * M
    for (name, dtype), width, count in product(_KINDS, [1, 4, 16, 64], [elements // 256, elements]):
        for size in (4, 256, 16384, M, 16 * M):
            if size <= 4 * count // width and size * width <= 64 * M:
                shape = (count // width, width)
                yield ByLabels(f"group_{name}", dtype, shape, size, threads=None if on_gpu else 1)


@contextmanager
def _forcing(plan: int) -> Iterator[None]:
    gpureduce._core.force_group_plan(plan)
    yield


def main(device: str) -> None:
    gpureduce.set_num_threads(1)
    on_gpu = device == "cuda"
    print(*(f"{name:>9}" for name in _PLANS), "µs, and chosen over best")
    for job in _jobs(on_gpu):
        call = job.prepare(Source(on_gpu)).ours
        calls: dict[str, Call] = {
            name: Under(partial(_forcing, n), call) for name, n in _PLANS.items()
        }
        for forced in calls.values():
            forced()
        seconds = Timer(on_gpu, False, 0.002, 2).median_seconds(calls)
        ratio = seconds["chosen"] / min(seconds["table"], seconds["sorted"])
        print(*(f"{t * 1e6:9.0f}" for t in seconds.values()), f"{ratio:6.2f}", job.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
