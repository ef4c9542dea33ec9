"""`python -m gpureduce`: a self-check of every device, and the rate that each reaches."""

import argparse
import statistics
import sys
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

import gpureduce


def _races(device: str) -> Iterator[tuple[str, Any, object]]:
    """Five jobs in which hand-written kernels lose updates: (name, result, right result)."""
    five = np.arange(5)
    yield "count_leq of 5 pairs", gpureduce.count_leq(five, five, device=device), 5

    pairs = np.tile(np.array([1, -1], np.float32), (1024, 1))
    yield "sum_columns of (1024, 2)", gpureduce.sum_columns(pairs, device=device), [1024, -1024]

    ramp = np.repeat(np.arange(128, dtype=np.float32)[:, None], 4, axis=1)
    yield "sum_columns of (128, 4)", gpureduce.sum_columns(ramp, device=device), [8128] * 4

    yield "sum of 192 ones", gpureduce.sum(np.ones((8, 24), np.float32), device=device), 192

    field = np.tile([0.0, 1.0, 0.0], (100, 100, 100, 1))
    yield (
        "mean_vector of (100, 100, 100, 3)",
        gpureduce.mean_vector(field, device=device),
        [0, 1, 0],
    )


def _gigabytes_per_second(values: Any, device: str) -> float:
    array = values if device == "cpu" else gpureduce.to_device(values, device)
    times = []
    for _ in range(9):
        start = time.perf_counter()
        gpureduce.sum(array, device=device)
        times.append(time.perf_counter() - start)
    return float(values.nbytes / statistics.median(times) / 1e9)


def _why_no_gpu() -> str:
    try:
        gpureduce.sum([1], device="cuda")
    except (gpureduce.CudaError, MemoryError) as error:
        return str(error)
    return "one has only now become usable; run this again"


def main() -> int:
    argparse.ArgumentParser(
        prog="python -m gpureduce",
        description="Check five reductions on each device, and time a large sum there. If no GPU "
        "can be used, say why.",
        epilog="The exit status is 1 if a result is wrong.",
    ).parse_args()
    devices = gpureduce.devices()
    print(f"gpureduce {gpureduce.__version__} on {', '.join(devices)}")
    if devices == ["cpu"]:
        print(f"No GPU: {_why_no_gpu()}")
    large = np.tile(np.random.default_rng(0).standard_normal(2**20, np.float32), 128)
    wrong = 0
    for device in devices:
        print(f"\n{device}")
        for name, result, right in _races(device):
            verdict = "ok" if result.tolist() == right else f"WRONG, should be {right}"
            wrong += verdict != "ok"
            print(f"  {name:<35}{result.tolist()!s:<34}{verdict}")
        rate = _gigabytes_per_second(large, device)
        print(f"  {f'sum of {large.nbytes >> 20} MiB of float32':<35}{rate:,.0f} GB/s")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
