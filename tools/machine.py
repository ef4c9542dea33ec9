"""What the building machine has: its platform, its GPUs and their driver."""

import platform
import re
import subprocess
import sys


def has_cuda_platform() -> bool:
    """Whether NVIDIA makes CUDA for this system, processor and C library."""
    return (
        sys.platform == "linux"
        and platform.machine() in ("x86_64", "aarch64")
        and platform.libc_ver()[0] == "glibc"
    )


def _query_versions(field: str) -> list[tuple[int, int]]:
    """The major and minor number of a field, for each GPU. Without a driver there are none."""
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader"]
    try:
        listed = subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return []
    return [(int(major), int(minor)) for major, minor in re.findall(r"^(\d+)\.(\d+)", listed, re.M)]


def gpu_architectures() -> set[int]:
    """The compute capabilities, written as nvcc writes them: 90 for 9.0."""
    return {10 * major + minor for major, minor in _query_versions("compute_cap")}


def driver_version() -> int | None:
    return next((major for major, _ in _query_versions("driver_version")), None)
