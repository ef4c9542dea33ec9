"""Builds and loads the stand-in for the CUDA driver. `pytest --standin` runs the suite on it."""

import ctypes
import fcntl
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build" / "standin"
LIBRARY = BUILD / "libcuda.so.1"
FLAGS = ["-O1", "-g", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-Wall", "-Werror"]


def cuda_headers():
    nvcc = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    return nvcc and Path(nvcc).resolve().parent.parent / "include"


def compile_one(source):
    target = BUILD / f"{source.stem}.o"
    language = ["cc", "-std=c11"]
    if source.suffix == ".cu":
        language = ["c++", "-std=c++17", "-include", HERE / "intrinsics.h", "-x", "c++"]
    includes = [f"-I{ROOT / 'csrc'}", f"-I{ROOT / 'cuda'}", "-isystem", cuda_headers()]
    subprocess.run([*language, *FLAGS, *includes, "-c", source, "-o", target], check=True)
    return target


def build():
    BUILD.mkdir(parents=True, exist_ok=True)
    inputs = [*HERE.glob("*.[ch]"), *ROOT.glob("cuda/**/*.*h"), *ROOT.glob("csrc/*/*.h")]
    sources = [*ROOT.glob("cuda/device/*.cu"), *HERE.glob("*.c")]
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        newest = max(path.stat().st_mtime for path in inputs + sources)
        if LIBRARY.exists() and LIBRARY.stat().st_mtime >= newest:
            return
        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_one, sources))
        link = ["c++", "-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-pthread"]
        subprocess.run([*link, *objects, "-ldl", "-o", LIBRARY], check=True)


def load():
    """From now on, opening "libcuda.so.1" in this process gives the stand-in."""
    build()
    return ctypes.CDLL(str(LIBRARY))
