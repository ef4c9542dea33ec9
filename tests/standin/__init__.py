"""Builds and loads the stand-in for the CUDA driver. `pytest --standin` runs the suite on it."""

import ctypes
import fcntl
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build" / "standin"
LIBRARY = BUILD / "libcuda.so.1"
FLAGS = ["-O1", "-g1", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing", "-Wall", "-Werror"]


@cache
def cuda_headers():
    """The folder that the build uses; empty without a toolkit that works."""
    command = [sys.executable, ROOT / "tools" / "toolkit.py"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def is_current(target, inputs):
    return target.exists() and all(
        path.exists() and path.stat().st_mtime <= target.stat().st_mtime for path in inputs
    )


def compile_one(source):
    target = BUILD / f"{source.stem}.o"
    rule = target.with_suffix(".d")
    inputs = (
        shlex.split(rule.read_text().partition(":")[2].replace("\\\n", "")) if rule.exists() else []
    )
    if inputs and is_current(target, map(Path, inputs)):
        return target
    language = ["cc", "-std=c11"]
    if source.suffix == ".cu":
        language = ["c++", "-std=c++17", "-include", HERE / "intrinsics.h", "-x", "c++"]
    includes = [f"-I{ROOT / folder}" for folder in ("csrc", "cuda", "gpureduce/include")]
    includes += ["-isystem", cuda_headers()]
    subprocess.run([*language, *FLAGS, *includes, "-MMD", "-c", source, "-o", target], check=True)
    return target


def build():
    BUILD.mkdir(parents=True, exist_ok=True)
    sources = [*ROOT.glob("cuda/device/**/*.cu"), *HERE.glob("*.c")]
    with open(BUILD / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with ThreadPoolExecutor() as pool:
            objects = list(pool.map(compile_one, sources))
        if is_current(LIBRARY, objects):
            return
        link = ["c++", "-shared", "-Wl,-soname,libcuda.so.1,-Bsymbolic", "-pthread"]
        subprocess.run([*link, *objects, "-ldl", "-o", LIBRARY], check=True)


def load():
    """From now on, opening "libcuda.so.1" in this process gives the stand-in."""
    build()
    return ctypes.CDLL(str(LIBRARY))
