"""Refuses what the host's memory cannot hold.

A system that overcommits grants any allocation, and kills the process that then fills it. So does
a cgroup with a memory limit.
"""

from functools import cache

from gpureduce import _core

_host_bytes = cache(_core.available_memory)


def require_host_memory(size: int, name: str) -> None:
    if size > _host_bytes():
        raise MemoryError(
            f"{name} would take {size:,} bytes, and the host has {_host_bytes():,} for this process"
        )
