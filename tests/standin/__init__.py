"""Builds and loads the stand-in for the CUDA driver. `pytest --standin` runs the suite on it."""

import ctypes
import fcntl
import hashlib
import os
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
_CALLBACKS = []


@cache
def cuda_headers():
    """The folder that the build uses; empty without a toolkit that works."""
    command = [sys.executable, ROOT / "tools" / "toolkit.py"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def is_current(target, inputs):
    return target.exists() and all(
        path.exists() and path.stat().st_mtime <= target.stat().st_mtime for path in inputs
    )


def compile_one(source, more_flags=()):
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
    command = [*language, *FLAGS, *includes, *more_flags]
    subprocess.run([*command, "-MMD", "-c", source, "-o", target], check=True)
    return target


def compile_formula(source):
    """Build a generated kernel, and return the path of its library."""
    path = BUILD / f"formula_{hashlib.sha1(source).hexdigest()}.cu"
    library = path.with_suffix(".so")
    with open(path.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            path.write_bytes(source)
        built = compile_one(path, ["-O0", "-g0", "-Wno-unused"])
        if not is_current(library, [built]):
            subprocess.run(["c++", "-shared", built, LIBRARY, "-o", library], check=True)
    return library


def use_compiler(driver, compile_source=compile_formula):
    """From now on, that function takes the place of NVRTC."""
    from gpureduce import _core

    @ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)
    def callback(source, result):
        try:
            text, status = os.fsencode(compile_source(source)), 0
        except Exception as error:
            text, status = str(error).encode()[:1000], 1
        ctypes.memmove(result, text, len(text))
        return status

    _CALLBACKS.append(callback)  # one may still be running when the next is set
    pointer = ctypes.c_void_p.in_dll(driver, "standin_compile")
    pointer.value = ctypes.cast(callback, ctypes.c_void_p).value
    _core.find_compiler_in(bytes(LIBRARY))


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
