"""Times a seeded sweep of ordinary jobs: against PyTorch on a GPU, and NumPy on one CPU thread."""

import argparse
import json
import math
import random
import statistics
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import gpureduce
from benchmarks.check import exact_dot, exact_sum, is_nearest
from benchmarks.contenders import Call, then_synchronise
from benchmarks.libraries import installed
from benchmarks.measure import median_seconds

_FUNCTIONS = ["sum", "mean", "var", "std", "norm", "max", "argmax", "any", "vecdot"]
_FLOAT_DATA = ["normal", "softmax", "lognormal", "prices", "sine"]
_DATA = {
    "bool": ["flags"],
    "int8": ["counts"],
    "int32": ["counts"],
    "int64": ["counts", "timestamps"],
    "bfloat16": _FLOAT_DATA,
    "float32": _FLOAT_DATA,
    "float64": _FLOAT_DATA,
}
_LENGTHS = [2, 3, 8, 64, 1000, 8192]
_MOST_BYTES = 64 << 20


class Job(NamedTuple):
    function: str
    dtype: str
    data: str
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.function} {self.dtype} {self.data} {self.shape} axis={self.axes}"


def _numpy_type(dtype: str) -> np.dtype[Any]:
    return np.dtype(installed("ml_dtypes").bfloat16 if dtype == "bfloat16" else dtype)


def jobs(count: int, seed: int) -> Iterator[Job]:
    rng = random.Random(seed)
    for _ in range(count):
        function, length = rng.choice(_FUNCTIONS), rng.choice(_LENGTHS)
        dtype, data = rng.choice([(dtype, data) for dtype in _DATA for data in _DATA[dtype]])
        size = int(_MOST_BYTES / 2 ** rng.uniform(0, 10)) // _numpy_type(dtype).itemsize
        images, blocks = (max(size // 6272, 1), 32, 14, 14), (max(size // 2520, 1), 3, 4, 5, 6, 7)
        layouts: list[tuple[tuple[int, ...], tuple[int, ...]]]
        layouts = [((size // length, length), (1,)), ((length, size // length), (0,))]
        layouts = [*layouts * 3, (images, (1,)), (blocks, (2,))]
        if function not in ("argmax", "vecdot"):  # which take one axis
            layouts += [(images, (0, 2, 3)), (images, (2, 3)), (blocks, (1, 3, 5))]
        yield Job(function, dtype, data, *rng.choice(layouts))


def _draw(data: str, count: int) -> Any:
    rng = np.random.default_rng(0)
    match data:
        case "flags":
            return rng.random(count, np.float32) < 0.1
        case "counts":
            return rng.integers(0, 100, count, np.int8)
        case "timestamps":
            return 1_700_000_000 * 10**9 + rng.integers(0, 10**6, count).cumsum()
        case "prices":
            return rng.integers(100, 50_000, count) / 100
        case "sine":
            return np.resize(np.sin(np.arange(64) * (np.pi / 32)), count)
    normal = rng.standard_normal(count)
    if data == "softmax":
        powers = np.exp(5 * normal).reshape(-1, 64)
        return (powers / powers.sum(1, keepdims=True)).ravel()
    return np.exp(2 * normal) if data == "lognormal" else normal


@cache
def _pool(dtype: str, data: str, device: str) -> Any:
    """Every job of one kind takes the start of this, on the host or as a tensor."""
    if device == "cpu":
        return _draw(data, _MOST_BYTES // _numpy_type(dtype).itemsize).astype(_numpy_type(dtype))
    torch = installed("torch")
    raw = torch.from_numpy(_pool(dtype, data, "cpu").view(np.uint8))
    return raw.cuda().view(getattr(torch, dtype))


def _peer(job: Job, array: Any, axis: int | tuple[int, ...]) -> Call:
    """This is what people write, with the casts that the library asks for."""
    xp = np if isinstance(array, np.ndarray) else installed("torch")
    is_float = "float" in job.dtype
    if job.function == "vecdot":
        if is_float and (xp is not np or job.dtype != "bfloat16"):
            return partial(xp.linalg.vecdot, array, array, **{"axis" if xp is np else "dim": axis})
        return lambda: (array * array).sum(axis)
    functions: dict[str, Callable[..., Any]] = {"norm": xp.linalg.vector_norm, "max": xp.amax}
    function = functions.get(job.function) or getattr(xp, job.function)
    if xp is not np and job.function in ("var", "std"):
        function = partial(function, correction=0)
    needs_float = job.function in ("mean", "var", "std", "norm") and not is_float
    if xp is not np and (needs_float or (job.function, job.dtype) == ("argmax", "bool")):
        return lambda: function(array.float(), axis=axis)
    return partial(function, array, axis=axis)


def _is_right(job: Job, values: Any, result: Any) -> bool:
    if job.function in ("max", "argmax", "any"):
        return bool(result == getattr(values, job.function)())
    count, total = len(values), exact_sum(np, values)
    if job.function in ("sum", "mean"):
        exact = total / (count if job.function == "mean" else 1)
    else:
        exact = exact_dot(np, values, values)
    if job.function in ("var", "std"):
        exact = exact / count - (total / count) ** 2
    if result.dtype.kind == "i":
        exact = Fraction((exact + 2**63) % 2**64 - 2**63)
    if exact == 0:
        return bool(result == 0)
    return is_nearest(result, exact, 2 if job.function in ("std", "norm") else 1)


def _check(job: Job, results: Any) -> None:
    """Raise unless the last output is the exact answer."""
    last = results.reshape(-1)[-1:]
    if not isinstance(last, np.ndarray):
        name = str(last.dtype).removeprefix("torch.")
        last = last.view(installed("torch").uint8).cpu().numpy().view(_numpy_type(name))
    array = _pool(job.dtype, job.data, "cpu")[: math.prod(job.shape)].reshape(job.shape)
    index = tuple(slice(None) if axis in job.axes else -1 for axis in range(array.ndim))
    if not _is_right(job, array[index].ravel(), last[0]):
        raise AssertionError(f"{job}: the result is wrong")


def measure(job: Job, device: str) -> dict[str, Any]:
    array = _pool(job.dtype, job.data, device)[: math.prod(job.shape)].reshape(job.shape)
    axis = job.axes if len(job.axes) > 1 else job.axes[0]
    arrays = [array] * (2 if job.function == "vecdot" else 1)
    # Sums of timestamps overflow, so they are asked to wrap around, as the peer's do.
    wraps = job.data == "timestamps" and job.function in ("sum", "vecdot")
    options = {"dtype": "int64"} if wraps else {}
    ours: Call = partial(getattr(gpureduce, job.function), *arrays, axis=axis, **options)
    exact_outputs = partial(gpureduce._core.exact_outputs, -1 if device == "cpu" else 0)
    before = exact_outputs()
    _check(job, ours())
    unproved = exact_outputs() - before
    calls = {"gpureduce": ours, "peer": _peer(job, array, axis)}
    if device != "cpu":
        calls = {name: then_synchronise(call) for name, call in calls.items()}
    seconds = median_seconds(calls, 0.002, 1 if device == "cpu" else 3)
    ratio = seconds["peer"] / seconds["gpureduce"]
    return {"name": str(job), **job._asdict(), **seconds, "ratio": ratio, "unproved": unproved}


def _summary(rows: list[dict[str, Any]]) -> str:
    ratios = [row["ratio"] for row in rows]
    slow, slower = (sum(ratio < bar for ratio in ratios) for bar in (0.66, 0.33))
    exact = sum(row["unproved"] > 0 for row in rows)
    worst = min(rows, key=lambda row: row["ratio"])
    return (
        f"median {statistics.median(ratios):.2f}; of {len(rows)} rows, {slow} are below 0.66, "
        f"{slower} are below 0.33, and {exact} take the exact pass\n"
        f"    worst {worst['ratio']:.3f}: {worst['name']}; {worst['unproved']:,} unproved outputs"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", type=Path, help="also write every row to this file")
    options = parser.parse_args()
    if options.rows < 1:
        parser.error("--rows must be at least 1")
    gpureduce.set_num_threads(1)
    with np.errstate(all="ignore"):  # NumPy's own results may overflow
        rows = [measure(job, options.device) for job in jobs(options.rows, options.seed)]
    for function in _FUNCTIONS:
        if family := [row for row in rows if row["function"] == function]:
            print(f"{function}: {_summary(family)}")
    print(f"all: {_summary(rows)}")
    if options.json:
        options.json.write_text(json.dumps(rows))


if __name__ == "__main__":
    main()
