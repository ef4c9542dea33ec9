"""Prints the seconds that a first sum takes, in a process whose CUDA context exists.

Usage: python -m benchmarks.first_call {gpureduce,cupy,torch,jax} {cupy,torch,jax} [FORMULA]
"""

import math
import sys
import time
from typing import Any

import numpy as np

import gpureduce
from benchmarks.formulas import FORMULAS
from benchmarks.libraries import installed
from benchmarks.map_peers import usual_way


def _on_gpu(library: str, array: Any) -> Any:
    module = installed(library)
    if library == "jax":
        return module.device_put(array).block_until_ready()
    return module.asarray(array) if library == "cupy" else module.from_numpy(array).cuda()


def _function(contender: str, formula: str) -> Any:
    module = installed(contender)
    if not formula:
        return module.sum
    if contender == "jax":
        return module.jit(usual_way("sum", formula, None, module.numpy))
    terms = FORMULAS[formula].written_with(np)
    return lambda *arrays: gpureduce.sum(gpureduce.map(terms, *arrays))


def main(contender: str, library: str, formula: str = "") -> None:
    hosted = [np.ones(192, np.float32)]
    expected = 192.0
    if formula:
        hosted = [np.full(1000, 3 - 2 * n, np.float32) for n in range(FORMULAS[formula].arrays)]
        expected = math.fsum(FORMULAS[formula].written_with(np)(*hosted))
    arrays = [_on_gpu(library, array) for array in hosted]
    function = _function(contender, formula)
    start = time.perf_counter()
    total = function(*arrays).item()
    elapsed = time.perf_counter() - start
    if total != expected:
        raise AssertionError(f"the first sum is {total}")
    print(elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
