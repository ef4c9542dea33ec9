"""Times both plans of grouped reductions, to fit the costs by which the engine chooses one.

Usage: python -m benchmarks.plans {cpu,cuda}
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import gpureduce
from benchmarks.contenders import Call, gpureduce_call
from benchmarks.inputs import make_inputs
from benchmarks.measure import median_seconds
from benchmarks.rows import M, Row

_PLANS = {"chosen": 0, "table": 1, "sorted": 2}
_KINDS = [("sum", "float32"), ("sum", "float64"), ("max", "float32"), ("std", "float32")]


def _rows(elements: int) -> Iterator[Row]:
    for (name, dtype), width, count in product(_KINDS, [1, 4, 16, 64], [elements // 256, elements]):
        for groups in (4, 256, 16384, M, 16 * M):
            if groups <= 4 * count // width and groups * width <= 64 * M:
                shape = (count // width, width)
                yield Row("plans", f"group_{name}", dtype, shape, (), groups=groups)


def _with_plan(plan: int, call: Call) -> Any:
    gpureduce._core.force_group_plan(plan)
    return call()


def main(device: str) -> None:
    gpureduce.set_num_threads(1)
    print(f"{'µs':48}", *(f"{name:>9}" for name in _PLANS), "  chosen over best")
    for row in _rows(2 * M if device == "cpu" else 32 * M):
        placed = replace(row, library="numpy" if device == "cpu" else "cupy")
        call = gpureduce_call(placed, make_inputs(placed))
        calls: dict[str, Call] = {name: partial(_with_plan, n, call) for name, n in _PLANS.items()}
        seconds = median_seconds(calls, 0.002, 2)
        ratio = seconds["chosen"] / min(seconds["table"], seconds["sorted"])
        print(f"{row.name:48}", *(f"{t * 1e6:9.0f}" for t in seconds.values()), f"{ratio:6.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
