"""Builds the sdist and a manylinux wheel for every major GPU architecture, into dist/."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import suppress
from pathlib import Path

from toolkit import OLDEST_CUDA, NoCudaError, cuda_home, inspect, installed_nvccs


def most_portable_nvcc(prefix: Path = Path("/usr/local")) -> Path | None:
    """The newest working nvcc of the oldest supported CUDA, which runs on the most drivers."""
    versioned = [] if cuda_home() else sorted(prefix.glob("cuda-*/bin/nvcc"))
    toolkits = []
    for nvcc in {*installed_nvccs(), *versioned}:
        with suppress(NoCudaError):
            toolkits.append(inspect(nvcc))
    oldest = [(each.version, each.nvcc) for each in toolkits if each.version[0] == OLDEST_CUDA]
    return max(oldest)[1] if oldest else None


def run_module(*arguments: str | Path, **variables: str) -> None:
    # auditwheel looks for patchelf on the path, and this environment need not be activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = os.environ | variables | {"PATH": path}
    subprocess.run([sys.executable, "-m", *arguments], env=environment, check=True)


def make_portable(wheel: Path, destination: Path) -> None:
    """Write a copy of the wheel that has no RUNPATH, under the manylinux tag that it earns.

    Python and conda add their own library folders to every link, and auditwheel leaves those in.
    """
    patchelf = Path(sysconfig.get_path("scripts"), "patchelf")
    with tempfile.TemporaryDirectory() as folder:
        run_module("wheel", "unpack", "--dest", folder, wheel)
        (unpacked,) = Path(folder).iterdir()
        subprocess.run([patchelf, "--remove-rpath", *unpacked.rglob("*.so")], check=True)
        run_module("wheel", "pack", "--dest-dir", folder, unpacked)
        run_module("auditwheel", "repair", "--wheel-dir", destination, *Path(folder).glob("*.whl"))


def main() -> None:
    variables = {"GPUREDUCE_CUDA": "1", "GPUREDUCE_CUDA_ARCH": "all"}
    if nvcc := most_portable_nvcc():
        variables["CUDA_HOME"] = str(nvcc.parent.parent)
    else:
        print(f"gpureduce: to serve older drivers, set CUDA_HOME to a CUDA {OLDEST_CUDA} toolkit")
    with tempfile.TemporaryDirectory() as folder:
        run_module("build", "--outdir", folder, **variables)
        (sdist,), (wheel,) = Path(folder).glob("*.tar.gz"), Path(folder).glob("*.whl")
        make_portable(wheel, Path("dist"))
        shutil.copy(sdist, "dist")


if __name__ == "__main__":
    main()
