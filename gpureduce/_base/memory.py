"""Refuses what the host's memory cannot hold.

A system that overcommits grants any allocation, and kills the process that then fills it. So does
a cgroup with a memory limit.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path


def _read(path: str | Path) -> str:
    """A file that cannot be read is empty: it sets no limit."""
    try:
        return os.fsdecode(Path(path).read_bytes())
    except OSError:
        return ""


def _mounts(file_system: str) -> Iterator[tuple[str, str]]:
    """The folder at the top of each mount of a file system, and where it is mounted."""
    for line in _read("/proc/self/mountinfo").split("\n"):
        if f" - {file_system} " in line:
            root, mount_point = line.split(" ")[3:5]
            yield root, mount_point


def _cgroup_folders() -> Iterator[Path]:
    """The folders of this process's cgroups and their ancestors, all of whose limits bind it."""
    for line in filter(None, _read("/proc/self/cgroup").split("\n")):
        # The line of version 2 lists no controllers.
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        cgroup = Path(name)
        for root, mount_point in _mounts("cgroup" if controllers else "cgroup2"):
            # A container often has only its own part of the tree mounted. If the cgroup is not
            # inside that part, the top of the mount stands for it.
            below = cgroup.relative_to(root) if cgroup.is_relative_to(root) else Path()
            yield from (mount_point / each for each in (below, *below.parents))


def _limited(size: int, *names: str) -> int:
    """Cap a size by the cgroups' files of these names. One that holds "max" sets no limit."""
    limits = (_read(folder / name).strip() for folder in _cgroup_folders() for name in names)
    return min([size, *(int(limit) for limit in limits if limit.isdigit())])


@cache
def _host_bytes() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    swap = 0
    with suppress(IndexError):
        swap = int(_read("/proc/meminfo").partition("SwapTotal:")[2].split()[0]) << 10
    # Version 2 limits swap by itself, and version 1 limits its sum with memory.
    memory = _limited(memory, "memory.max", "memory.limit_in_bytes")
    return _limited(memory + _limited(swap, "memory.swap.max"), "memory.memsw.limit_in_bytes")


def require_host_memory(size: int, name: str) -> None:
    if size > _host_bytes():
        raise MemoryError(
            f"{name} would take {size:,} bytes, and the host has {_host_bytes():,} for this process"
        )
