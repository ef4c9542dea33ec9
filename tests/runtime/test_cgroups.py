"""CPU quotas and memory limits, on made-up cgroup trees."""

import os
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gpureduce as gr
from gpureduce._base import memory

SOURCES = Path(__file__).parents[2] / "csrc"
PROCESSORS = 64
MIB = 1 << 20

# Prints the processors and the memory, as if the machine had PROCESSORS of the first and the
# working folder were its root.
COUNTER = r"""
#define _GNU_SOURCE
#include <sched.h>
#include <stdio.h>

#include "threads/pool.h"

FILE *__real_fopen(const char *path, const char *mode);

FILE *__wrap_fopen(const char *path, const char *mode) {
    return __real_fopen(path + 1, mode);
}

int __wrap_sched_getaffinity(pid_t process, size_t size, cpu_set_t *allowed) {
    CPU_ZERO(allowed);
    for (int i = 0; i < PROCESSORS; i++)
        CPU_SET(i, allowed);
    return 0;
}

int main(void) {
    printf("%d %lld", gr_available_processors(), (long long)gr_available_memory());
}
"""


class Layout(NamedTuple):
    """A process in the cgroup job/step, counted from the top of the mount."""

    version: int
    root: str

    def make(self, top, controller, files):
        mount, kind, names = "/sys/fs/cgroup", "cgroup2", ""
        if self.version == 1:
            mount, kind, names = f"{mount}/{controller}", "cgroup", f"net_cls,{controller}"
        proc = {
            "self/cgroup": f"7:cpuset:/other\n0:{names}:{self.root.rstrip('/')}/job/step\n",
            "self/mountinfo": "20 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
            f"30 20 0:26 {self.root} {mount} rw shared:4 - {kind} {kind} rw,{names}\n",
            "meminfo": "SwapTotal:  16384 kB\n",
        }
        for folder, contents in [("/proc", proc), (mount, files)]:
            for name, text in contents.items():
                path = Path(f"{top}{folder}", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(str(text))


@pytest.fixture(params=[(2, "/"), (1, "/"), (2, "/docker/a:b"), (1, "/docker/a:b")], ids=str)
def layout(request):
    return Layout(*request.param)


@pytest.fixture(scope="module")
def limits_under(tmp_path_factory):
    program = tmp_path_factory.mktemp("counter") / "count"
    flags = [
        f"-DPROCESSORS={PROCESSORS}",
        f"-I{SOURCES}",
        "-Wl,--wrap=fopen,--wrap=sched_getaffinity",
    ]
    sources = [*SOURCES.rglob("processors.c"), "-xc", "-"]
    subprocess.run(["cc", *flags, *sources, "-o", program], input=COUNTER, text=True, check=True)
    return lambda top: [int(n) for n in subprocess.check_output([program], cwd=top).split()]


@pytest.fixture
def count_processors(limits_under):
    return lambda top: limits_under(top)[0]


@pytest.fixture
def host_bytes(limits_under, monkeypatch, tmp_path):
    monkeypatch.setattr(memory, "_host_bytes", lambda: limits_under(tmp_path)[1])
    return memory._host_bytes


def quota_files(version, quotas):
    files = {}
    for folder, processors in quotas.items():
        quota = processors and int(processors * 50_000)
        if version == 2:
            files[f"{folder}/cpu.max"] = f"{quota or 'max'} 50000\n"
        else:
            files[f"{folder}/cpu.cfs_quota_us"] = f"{quota or -1}\n"
            files[f"{folder}/cpu.cfs_period_us"] = "50000\n"
    return files


@pytest.mark.parametrize(
    ("quotas", "expected"),
    [
        ({".": None, "job": None, "job/step": None}, PROCESSORS),
        ({"job/step": 3}, 3),
        ({"job": 2.5, "job/step": None}, 3),
        ({".": 9, "job": 4, "job/step": 6}, 4),
        ({".": 2, "job/step": 6}, 2),
        ({"job/step": 0.1}, 1),
        ({"job/step": 1000}, PROCESSORS),
        ({"other": 1, "job/step/child": 1, "..": 1, "job": 5}, 5),
    ],
    ids=str,
)
def test_the_least_quota_up_to_the_root(count_processors, tmp_path, layout, quotas, expected):
    layout.make(tmp_path, "cpu", quota_files(layout.version, quotas))
    assert count_processors(tmp_path) == expected


def limit_files(version, limits):
    name, unlimited = (
        ("memory.max", "max") if version == 2 else ("memory.limit_in_bytes", 2**63 - 1)
    )
    return {f"{folder}/{name}": f"{n * MIB if n else unlimited}\n" for folder, n in limits.items()}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({"job/step": 30}, 30),
        ({"job": 20, "job/step": None}, 20),
        ({".": 90, "job": 40, "job/step": 60}, 40),
        ({".": 20, "job/step": 60}, 20),
        ({"other": 1, "job/step/child": 1, "..": 1, "job": 50}, 50),
    ],
    ids=str,
)
def test_the_least_memory_limit_up_to_the_root(host_bytes, tmp_path, layout, limits, expected):
    layout.make(tmp_path, "memory", limit_files(layout.version, limits))
    assert host_bytes() == (expected + 16) * MIB


def test_a_result_must_fit_the_limits_on_memory_and_swap(host_bytes, tmp_path, layout):
    swap = {2: {"job/memory.swap.max": 0}, 1: {"job/memory.memsw.limit_in_bytes": 100 * MIB}}
    files = limit_files(layout.version, {"job/step": 100}) | swap[layout.version]
    layout.make(tmp_path, "memory", files)
    with pytest.raises(MemoryError, match=f"the host has {100 * MIB:,}"):
        gr.sum(np.broadcast_to(0.0, (101 * MIB // 8, 1)), 1, device="cpu")


def test_the_top_of_a_mount_stands_for_a_cgroup_outside_it(count_processors, host_bytes, tmp_path):
    files = quota_files(2, {".": 7, "job": 1}) | limit_files(2, {".": 70, "job": 1})
    Layout(2, "/docker/a").make(tmp_path, "", files)
    (tmp_path / "proc/self/cgroup").write_text("0::/docker/ab/job\n")
    assert (count_processors(tmp_path), host_bytes()) == (7, (70 + 16) * MIB)


def test_without_cgroups_the_whole_machine_counts(count_processors, host_bytes, tmp_path):
    assert count_processors(tmp_path) == PROCESSORS
    assert host_bytes() == os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
