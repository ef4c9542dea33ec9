"""Averages an 8 GiB memory map and a tenth of it, and watches the process's anonymous memory.

Usage: python -m benchmarks.memory_map DIRECTORY [DEVICE]
"""

import os
import re
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import numpy as np

import gpureduce

_BLOCKS, _BLOCK_ELEMENTS = 160, 2**30 // 160  # of float64: 8 GiB


def _anonymous_mib() -> float:
    status = Path("/proc/self/status").read_text()
    return int(re.findall(r"RssAnon:\s*(\d+)", status)[0]) / 1024


def _measure(path: Path, blocks: int, device: str) -> tuple[Any, float, float]:
    """Return the mean, the seconds, and the most extra MiB."""
    mapped = np.memmap(path, np.float64, "r", shape=blocks * _BLOCK_ELEMENTS)
    before = peak = _anonymous_mib()
    start = time.perf_counter()
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(gpureduce.mean, mapped, device=device)
        while wait([call], 0.002).not_done:
            peak = max(peak, _anonymous_mib())
    return call.result(), time.perf_counter() - start, peak - before


def main(directory: str, device: str = "cpu") -> None:
    block = np.random.default_rng(0).standard_normal(_BLOCK_ELEMENTS)
    with tempfile.NamedTemporaryFile(dir=directory) as file:
        for _ in range(_BLOCKS):
            file.write(block.data)
        file.flush()
        os.fsync(file.fileno())  # or writing it out competes with the reading
        found = [_measure(Path(file.name), n, device) for n in (_BLOCKS, _BLOCKS // 10) * 5]
    if any(mean != gpureduce.mean(block) for mean, _, _ in found):
        raise AssertionError("a mean is wrong")
    whole, tenth = (statistics.median(run[1] for run in found[first::2]) for first in (0, 1))
    extra = max(mib for _, _, mib in found)
    print(f"0.8 GiB in {tenth:.3f} s, 8 GiB in {whole:.3f} s, with {extra:.1f} MiB of extra memory")


if __name__ == "__main__":
    main(*sys.argv[1:])
