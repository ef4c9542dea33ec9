"""Finds a CUDA toolkit that works, and decides which GPUs to build for.

Run as a script, it prints the folder of that toolkit's headers.
"""

import importlib.metadata
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import NamedTuple

import machine

# All five must be of one minor version. The headers of 13.0 clash with glibc 2.42 and newer.
NVCC_WHEELS = [
    f"nvidia-{name}==13.2.*"
    for name in ("cuda-nvcc", "nvvm", "cuda-crt", "cuda-runtime", "cuda-cccl")
]
CUDA_OF_WHEELS = 13
OLDEST_CUDA = 12
OLDEST_ARCHITECTURE = 70
OLDEST_ARCHITECTURE_OF_WHEELS = 75
# The kernels use instructions that came with these, and no newer ones.
PTX_TARGETS = (80, 90)
# This one is built into Arm processors.
THOR = 110
OLDEST_DRIVER_OF_CUDA = {12: 525, 13: 580}


class NoCudaError(Exception):
    """The GPU code cannot be built here, or could not run. The message says why."""


class Toolkit(NamedTuple):
    nvcc: Path
    version: tuple[int, int]
    headers: Path
    architectures: list[int]


def _run(nvcc: Path, *arguments: str | Path) -> str:
    try:
        done = subprocess.run([nvcc, *arguments], capture_output=True, text=True, errors="replace")
    except OSError as error:
        raise NoCudaError(f"{nvcc} cannot be run ({error.strerror})") from None
    if done.returncode != 0:
        lines = done.stderr.splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line), lines[0])
        raise NoCudaError(
            f"{nvcc} does not work; it needs its own headers, and a C++ compiler and C library "
            f"that it supports ({cause.strip()})"
        )
    return done.stdout


def _compile_trial(nvcc: Path) -> Path:
    """Prove that nvcc compiles, and return the folder in which it found cuda.h.

    Toolkits differ in layout, so only nvcc knows which headers are its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, image, rule = (Path(folder, f"trial.{suffix}") for suffix in ("cu", "fatbin", "d"))
        source.write_text("#include <cuda.h>\n#include <math.h>\n__global__ void trial() {}\n")
        _run(nvcc, "-fatbin", "-std=c++17", "-MD", "-MF", rule, source, "-o", image)
        return next(path.parent.resolve() for path in prerequisites(rule) if path.name == "cuda.h")


def prerequisites(rule: Path) -> list[Path]:
    """The files that a compiler read, from the make rule that it wrote."""
    return [*map(Path, shlex.split(rule.read_text().replace("\\\n", " ").partition(":")[2]))]


def inspect(nvcc: Path) -> Toolkit:
    release = re.search(r"release (\d+)\.(\d+)", _run(nvcc, "--version"))
    if release is None:
        raise NoCudaError(f"{nvcc} does not report a CUDA release")
    major, minor = int(release[1]), int(release[2])
    if major < OLDEST_CUDA:
        raise NoCudaError(
            f"{nvcc} is of CUDA {major}.{minor}; set CUDA_HOME to CUDA {OLDEST_CUDA} or newer"
        )
    listed = map(int, re.findall(r"^compute_(\d+)$", _run(nvcc, "--list-gpu-arch"), re.M))
    architectures = sorted(number for number in listed if number >= OLDEST_ARCHITECTURE)
    return Toolkit(nvcc, (major, minor), _compile_trial(nvcc), architectures)


def cuda_home() -> str | None:
    return os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")


def installed_nvccs() -> list[Path]:
    """In order of preference. With CUDA_HOME set, no other place is tried."""
    home = cuda_home()
    folders = [f"{home}/bin"] if home else [*os.get_exec_path(), "/usr/local/cuda/bin"]
    found = (shutil.which("nvcc", path=folder) for folder in folders)
    return [Path(nvcc).resolve() for nvcc in found if nvcc]


def _nvcc_of_wheel() -> Path:
    try:
        files = importlib.metadata.files("nvidia-cuda-nvcc") or []
    except importlib.metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name == "nvcc":
            return Path(file.locate()).resolve()
    raise NoCudaError("nvcc was not found; set CUDA_HOME")


def _named_architectures() -> str:
    """A build that names its architectures may be for another machine, so it ignores this one."""
    return os.environ.get("GPUREDUCE_CUDA_ARCH", "")


def driver_shortfall(cuda: int) -> str | None:
    """Why this machine's driver cannot run code of a major version of CUDA, if it cannot."""
    driver, needed = machine.driver_version(), OLDEST_DRIVER_OF_CUDA.get(cuda, 0)
    if driver is None or driver >= needed:
        return None
    cure = "upgrade the driver"
    if driver >= OLDEST_DRIVER_OF_CUDA[OLDEST_CUDA]:
        cure += f", or set CUDA_HOME to a CUDA {OLDEST_CUDA} toolkit"
    return f"CUDA {cuda} needs driver {needed}, and this machine has {driver}; {cure}"


def _require_supported_gpu(cuda: int, oldest: int) -> None:
    newest = max(machine.gpu_architectures(), default=oldest)
    if newest < OLDEST_ARCHITECTURE:
        raise NoCudaError(
            f"the GPU has compute capability {newest / 10}, and gpureduce needs "
            f"{OLDEST_ARCHITECTURE / 10} or more"
        )
    if newest < oldest:
        raise NoCudaError(
            f"the GPU has compute capability {newest / 10}, which CUDA {cuda} has dropped; set "
            f"CUDA_HOME to a CUDA {OLDEST_CUDA} toolkit"
        )


def _require_cuda_wanted() -> None:
    if os.environ.get("GPUREDUCE_CUDA") == "0":
        raise NoCudaError("GPUREDUCE_CUDA is 0")
    if not machine.has_cuda_platform():
        raise NoCudaError("CUDA needs Linux with glibc, on x86-64 or 64-bit Arm")


def _require_wheels_to_suit() -> None:
    if not _named_architectures():
        _require_supported_gpu(CUDA_OF_WHEELS, OLDEST_ARCHITECTURE_OF_WHEELS)
        if shortfall := driver_shortfall(CUDA_OF_WHEELS):
            raise NoCudaError(shortfall)


def needs_wheels() -> bool:
    """Whether the build would use NVIDIA's compiler wheels, which are too large to fetch idly."""
    if installed_nvccs():
        return False
    try:
        _require_cuda_wanted()
        _require_wheels_to_suit()
    except NoCudaError:
        return False
    return True


def find_toolkit() -> Toolkit:
    _require_cuda_wanted()
    if installed := installed_nvccs():
        return inspect(installed[0])
    _require_wheels_to_suit()
    return inspect(_nvcc_of_wheel())


def _choose_architectures(toolkit: Toolkit) -> list[int]:
    known = toolkit.architectures
    # Code for the oldest of a major version runs on all of it.
    majors = sorted({number // 10: number for number in reversed(known)}.values())
    majors = [number for number in majors if number != THOR or platform.machine() == "aarch64"]
    named = _named_architectures()
    if named == "all":
        return majors
    if named:
        names = {name.strip().removeprefix("sm_") for name in named.split(",")}
        if not names <= set(map(str, known)):
            raise ValueError(f"GPUREDUCE_CUDA_ARCH must be all or some of {known}, not {named}")
        return sorted(map(int, names))
    _require_supported_gpu(toolkit.version[0], known[0])
    return sorted(machine.gpu_architectures() & set(known)) or majors


def architecture_flags(toolkit: Toolkit) -> list[str]:
    """Machine code for each architecture, and the newest PTX for GPUs yet to come.

    Architectures share their PTX where they can, since making it takes half of nvcc's time.
    """
    ptx_of = {
        number: max((target for target in PTX_TARGETS if target <= number), default=number)
        for number in _choose_architectures(toolkit)
    }
    flags = [f"-gencode=arch=compute_{ptx},code=sm_{number}" for number, ptx in ptx_of.items()]
    newest = max(ptx_of.values())
    return [*flags, f"-gencode=arch=compute_{newest},code=compute_{newest}"]


if __name__ == "__main__":
    print(find_toolkit().headers)
