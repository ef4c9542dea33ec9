"""Prints the seconds that a first sum takes, in a process whose CUDA context exists.

Usage: python -m benchmarks.first_call {gpureduce,cupy,torch} {cupy,torch}
"""

import sys
import time

import numpy as np

import gpureduce
from benchmarks.libraries import installed


def main(contender: str, library: str) -> None:
    module = installed(library)
    ones = np.ones(192, np.float32)
    array = module.asarray(ones) if library == "cupy" else module.from_numpy(ones).cuda()
    function = gpureduce.sum if contender == "gpureduce" else module.sum
    start = time.perf_counter()
    total = function(array).item()
    elapsed = time.perf_counter() - start
    if total != 192:
        raise AssertionError(f"the first sum is {total}")
    print(elapsed)


if __name__ == "__main__":
    main(*sys.argv[1:])
