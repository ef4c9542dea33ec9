"""Times each plan of grouped reductions, to fit the costs by which the engine chooses one.

Usage: python -m benchmarks.plans {cpu,cuda}

A plan that cannot do a job leaves it to the engine's choice.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import gpureduce
from benchmarks import sweep
from benchmarks.arrays import Source
from benchmarks.timing import Call, Timer, Under

_PLANS = ["chosen", "table", "sorted", "scatter"]


@contextmanager
def _forcing(plan: str) -> Iterator[None]:
    gpureduce._core.force_group_plan(_PLANS.index(plan))
    yield


def main(device: str) -> None:
    gpureduce.set_num_threads(1)
    on_gpu = device == "cuda"
    print(*(f"{name:>9}" for name in _PLANS), "µs, and chosen over best")
    for job in sweep.jobs("groups", on_gpu, 400, seed=1):
        call = job.prepare(Source(on_gpu)).ours
        calls: dict[str, Call] = {name: Under(partial(_forcing, name), call) for name in _PLANS}
        for forced in calls.values():
            forced()
        seconds = Timer(on_gpu, on_gpu, 0.002, 2).median_seconds(calls)
        ratio = seconds["chosen"] / min(seconds.values())
        print(*(f"{t * 1e6:9.0f}" for t in seconds.values()), f"{ratio:6.2f}", job.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
