"""Counts the instructions for each element that a GPU with slow float64 would run.

Any GPU can imitate one. This needs CuPy, PyTorch and Nsight Compute's `ncu`.
"""

import csv
import os
import subprocess
import sys
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import gpureduce
from benchmarks.arrays import installed

_ELEMENTS = 128 << 20
_LAYOUTS = {"whole": (1, 1), "columns": (4096, 0), "rows of 1024": (1024, 1), "rows of 64": (64, 1)}
_FLOAT64 = [
    "sm__sass_thread_inst_executed_op_fp64_pred_on.sum",
    "sm__sass_thread_inst_executed_op_conversion_pred_on.sum",
]
_ISSUED = "sm__inst_executed.sum"  # by warps


class Job(NamedTuple):
    dtype: str
    function: str
    layout: str


def _jobs() -> Iterator[Job]:
    types, functions = ["float32", "float16", "bfloat16", "float64"], ["sum", "var", "vecdot"]
    yield from map(Job._make, product(types, functions, _LAYOUTS))
    yield from (Job("float32", "sum of a map", layout) for layout in _LAYOUTS)


def _run_jobs() -> None:
    torch = installed("torch")
    gpureduce._core.imitate_small_gpu(True)
    os.environ["GPUREDUCE_COMPILE"] = "wait"
    drawn = torch.randn(2, _ELEMENTS, device="cuda", dtype=torch.float64)
    for job in _jobs():
        width, axis = _LAYOUTS[job.layout]
        x, y = drawn.to(getattr(torch, job.dtype)).reshape(
            2, -1, _ELEMENTS if width == 1 else width
        )
        if job.function == "vecdot":
            gpureduce.vecdot(x, y, axis=axis)
        elif job.function == "sum of a map":
            gpureduce.sum(gpureduce.map(lambda a: a * a, x), axis)
        else:
            getattr(gpureduce, job.function)(x, axis)
        gpureduce.argmax(x[0, :1])  # whose kernel marks the end of the job


def _counts() -> Iterator[tuple[float, float]]:
    """Yield each job's float64 instructions and conversions, and all that it issues."""
    profiler = ["ncu", "--clock-control=none", "--csv", "--page=raw", "--print-units=base"]
    profiler += ["--kernel-name=regex:^gr_", "--metrics=" + ",".join([*_FLOAT64, _ISSUED])]
    command = [*profiler, sys.executable, "-m", "benchmarks.float64", "--run"]
    lines = subprocess.check_output(command, text=True).splitlines()
    _units, *kernels = csv.DictReader(line for line in lines if line.startswith('"'))
    slow = issued = 0.0
    for kernel in kernels:
        if "position" in kernel["Kernel Name"]:
            yield slow, issued
            slow = issued = 0.0
        else:
            slow += sum(float(kernel[name].replace(",", "")) for name in _FLOAT64)
            issued += 32 * float(kernel[_ISSUED].replace(",", ""))


def _share_on_t4(size: int, slow: float, issued: float) -> float:
    """A T4 has 40 multiprocessors at 1.59 GHz, each with 2 float64 lanes of 64, and 320 GB/s."""
    clocks = 40 * 1.59e9 * size / 320e9  # that it has for an element
    return min(1, 2 * clocks / slow, 64 * clocks / issued)


def main() -> None:
    if sys.argv[1:] == ["--run"]:
        _run_jobs()
        return
    cells: dict[tuple[str, str], list[str]] = {}
    for job, counts in zip(_jobs(), _counts(), strict=True):
        slow, issued = (n / _ELEMENTS / (2 if job.function == "vecdot" else 1) for n in counts)
        share = _share_on_t4(int(job.dtype[-2:]) // 8, slow, issued)
        cells.setdefault(job[:2], []).append(f"{slow:.2f}, {issued:.0f}, {share:.0%}")
    print("| Job |", " | ".join(layout.capitalize() for layout in _LAYOUTS), "|")
    print("|---" + "|--:" * len(_LAYOUTS) + "|")
    for (dtype, function), row in cells.items():
        print(f"| {function}, {dtype} |", " | ".join(row), "|")


if __name__ == "__main__":
    main()
