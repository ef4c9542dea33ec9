"""Refuses what the host's memory cannot hold.

A system that overcommits grants any allocation, and kills the process that then fills it.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path


@cache
def _host_bytes() -> int:
    swap = 0
    with suppress(OSError, IndexError):
        swap = int(Path("/proc/meminfo").read_text().partition("SwapTotal:")[2].split()[0]) << 10
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") + swap


def require_host_memory(size: int, name: str) -> None:
    if size > _host_bytes():
        raise MemoryError(f"{name} would take {size:,} bytes, and the host has {_host_bytes():,}")
