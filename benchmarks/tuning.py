"""Measures what halving and doubling each constant of cuda/host/tuning.h does to GPU calls.

It needs a build with CFLAGS=-DGR_TUNABLE, in which those constants are variables.
"""

import ctypes
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from benchmarks.arrays import Source
from benchmarks.catalog import FAMILIES
from benchmarks.job import Job
from benchmarks.jobs.groups import ByMembers
from benchmarks.timing import Call, Timer, Under
from gpureduce import _core

_HEADER = Path(__file__).parents[1] / "cuda/host/tuning.h"
_TIMER = Timer(on_gpu=True, queues=False, turn_seconds=0.0005, rounds=3)


def _jobs() -> Iterator[Job]:
    """Many constants matter only while a call is short, so each job is also made smaller."""
    jobs = [job for name in ("large", "groups", "awkward") for job in FAMILIES[name].jobs]
    for job in [*jobs, *FAMILIES["widths"].published]:
        longest = max(range(len(job.shape)), key=job.shape.__getitem__)
        for share in (1, 64, 4096):
            shape = tuple(n // share if at == longest else n for at, n in enumerate(job.shape))
            if min(shape) > 1 and not isinstance(job, ByMembers):
                yield replace(job, shape=shape)


@contextmanager
def _set_to(constant: ctypes.c_int, value: int) -> Iterator[None]:
    usual, constant.value = constant.value, value
    yield
    constant.value = usual


def main() -> None:
    library = ctypes.CDLL(_core.__file__)
    names = re.findall(r"^GR_TUNING\((\w+),", _HEADER.read_text("utf-8"), re.MULTILINE)
    ratios: dict[str, list[tuple[float, str]]] = {}
    for job in _jobs():
        call = job.prepare(Source(on_gpu=True)).ours
        for name in names:
            constant = ctypes.c_int.in_dll(library, name)
            doubled = min(constant.value * 2, 100) if "PERCENT" in name else constant.value * 2
            values = {"halved": constant.value // 2, "as is": constant.value, "doubled": doubled}
            calls: dict[str, Call] = {
                how: Under(partial(_set_to, constant, value), call) for how, value in values.items()
            }
            for changed in calls.values():
                changed()
            seconds = _TIMER.median_seconds(calls)
            for how in ("halved", "doubled"):
                ratio = seconds[how] / seconds["as is"]
                ratios.setdefault(f"{name} {how}", []).append((ratio, job.name))
    for change, found in ratios.items():
        ends = (f"{ratio:.2f} ({name})" for ratio, name in (min(found), max(found)))
        print(f"{change}: from {' to '.join(ends)} times the time")


if __name__ == "__main__":
    main()
