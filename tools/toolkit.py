"""Finds nvcc, and decides which GPUs to build for."""

import importlib.metadata
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

# All five must be of one minor version.
NVCC_WHEELS = [
    f"nvidia-{name}==13.0.*"
    for name in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")
]


def wants_cuda() -> bool:
    has_cuda = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
    return has_cuda and os.environ.get("GPUREDUCE_CUDA") != "0"


def installed_nvcc() -> Path | None:
    """With CUDA_HOME set, no other place is tried."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    usual = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    found = shutil.which("nvcc", path=f"{home}/bin" if home else usual)
    return Path(found).resolve() if found else None


def _nvcc_of_wheel() -> Path | None:
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc") or []
    except importlib.metadata.PackageNotFoundError:
        return None
    return next((Path(file.locate()).resolve() for file in files if file.name == "nvcc"), None)


def find_nvcc() -> Path | None:
    found = (installed_nvcc() or _nvcc_of_wheel()) if wants_cuda() else None
    if found is None and os.environ.get("GPUREDUCE_CUDA") == "1":
        raise RuntimeError("GPUREDUCE_CUDA=1, but nvcc was not found; set CUDA_HOME")
    return found


def _local_architectures() -> set[int]:
    query = ["nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader"]
    try:
        listed = subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL)
    except (OSError, subprocess.CalledProcessError):
        return set()
    return {int(major + minor) for major, minor in re.findall(r"^(\d+)\.(\d)$", listed, re.M)}


def architecture_flags(nvcc: Path) -> list[str]:
    """Machine code for each architecture, and PTX of the newest for GPUs yet to come."""
    listed = subprocess.check_output([nvcc, "--list-gpu-arch"], text=True).split()
    known = sorted(int(name.removeprefix("compute_")) for name in listed)
    # Code for the oldest of a major version runs on all of it. Older than 7.0 is unsupported.
    majors = sorted({n // 10: n for n in reversed(known) if n >= 70}.values())
    named = os.environ.get("GPUREDUCE_CUDA_ARCH", "")
    if named == "all":
        numbers = majors
    elif named:
        numbers = sorted(int(name.strip().removeprefix("sm_")) for name in named.split(","))
    else:
        numbers = sorted(_local_architectures() & set(known)) or majors
    flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in numbers]
    return [*flags, f"-gencode=arch=compute_{numbers[-1]},code=compute_{numbers[-1]}"]
