"""Builds the extension: in parallel, and only what a changed source or header affects.

docs/install.md lists the variables that steer it.
"""

import itertools
import json
import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

sys.path.insert(0, "tools")
from toolkit import (
    NoCudaError,
    Toolkit,
    architecture_flags,
    driver_shortfall,
    find_toolkit,
    prerequisites,
)

ABI3 = not sysconfig.get_config_var("Py_GIL_DISABLED")
STRICT = os.environ.get("GPUREDUCE_WERROR") == "1"
INCLUDES = ["-Icsrc", "-Icuda", "-Igpureduce/include"]

# Exactness needs every operation rounded on its own: no contraction, and no fast-math from CFLAGS.
# Link-time optimisation is off too. It would assemble the embedded kernels at the link, where their
# files are not found, and could move arithmetic across the tests of the inexact flag.
C_FLAGS = shlex.split(
    "-std=c11 -fPIC -pthread -fvisibility=hidden -Wall -Wextra -fopenmp-simd "
    "-fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-strict-aliasing "
    "-fno-lto -fno-plt"
) + (["-Werror"] if STRICT else [])
NVCC_FLAGS = ["-std=c++17", "-O3", "--fmad=false", *INCLUDES, "-Xfatbin=-compress-all"] + (
    ["-Werror=all-warnings"] if STRICT else []
)

INSTRUCTION_SETS: dict[str, list[str]] = {"baseline": []}
if platform.machine().lower() in ("x86_64", "amd64"):
    INSTRUCTION_SETS["avx2"] = ["-mavx2", "-mfma", "-mf16c", "-mtune=haswell"]
    INSTRUCTION_SETS["avx512"] = INSTRUCTION_SETS["avx2"] + [
        *(f"-mavx512{part}" for part in ("f", "bw", "dq", "vl")),
        "-mprefer-vector-width=512",
    ]


class Step(NamedTuple):
    """One compiler run. It leaves its inputs in a .d file, and its command in a .command file."""

    command: list[str]
    source: Path
    target: Path
    also_needs: tuple[Path, ...] = ()

    def is_current(self) -> bool:
        try:
            inputs = [*prerequisites(self.target.with_suffix(".d")), *self.also_needs]
            built = self.target.stat().st_mtime
            return self.target.with_suffix(".command").read_text() == shlex.join(
                self.command
            ) and all(path.stat().st_mtime <= built for path in inputs)
        except OSError:
            return False

    def run(self) -> None:
        self.target.parent.mkdir(parents=True, exist_ok=True)
        rule = ["-MMD", "-MF", str(self.target.with_suffix(".d"))]
        subprocess.run([*self.command, *rule, self.source, "-o", self.target], check=True)
        self.target.with_suffix(".command").write_text(shlex.join(self.command))


def run_all(images: list[Step], objects: list[Step]) -> list[str]:
    """Run the steps on all processors, and return the objects. The slow kernel images go first."""
    stale_images = [step for step in images if not step.is_current()]
    stale_objects = [
        step for step in objects if (stale_images and step.also_needs) or not step.is_current()
    ]
    total, started = len(stale_images) + len(stale_objects), itertools.count(1)

    def run(step: Step) -> None:
        for image in compiling if step.also_needs else []:
            image.result()
        # One write, so that the lines of two threads do not mix.
        line = f"[{next(started)}/{total}] compiling {step.source} -> {step.target.name}\n"
        print(line, end="", flush=True)
        step.run()

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        compiling = [pool.submit(run, step) for step in stale_images]
        list(pool.map(run, stale_objects))
    return [str(step.target) for step in objects]


def jump_tables(toolkit: Toolkit, source: Path) -> list[str]:
    """The interpreter's switch is otherwise a search, with a branch at each of eight levels."""
    interprets = source.parent.name == "terms"
    return ["--jump-table-density=10"] if interprets and toolkit.version >= (12, 4) else []


def bundle_headers(target: Path) -> Path:
    """Put the headers that a compiled formula includes in one file, for cuda/host/nvrtc.c."""
    folder = Path("cuda/device/compiled")
    walks = sorted(folder.glob("*.cuh"))
    texts = {str(path.relative_to("cuda")): path.read_text("utf-8") for path in walks}
    unread = list(texts)
    while unread:
        for bracket, name in re.findall(r'^#include (["<])([^">]+)', texts[unread.pop()], re.M):
            if name not in texts:
                homes = (Path(home, name) for home in ("csrc", "cuda"))
                path = (
                    folder / "c_library.cuh" if bracket == "<" else next(filter(Path.exists, homes))
                )
                texts[name] = path.read_text("utf-8")
                unread.append(name)
    bundle = "".join(f"{name}\0{text}\0" for name, text in texts.items()).encode()
    if not target.exists() or target.read_bytes() != bundle:
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(bundle)
    return target


def sources(*patterns: str) -> list[Path]:
    return sorted(path for pattern in patterns for path in Path().glob(pattern))


class BuildExtension(build_ext):  # type: ignore[misc]
    def c_step(self, source: Path, flags: list[str], variant: str = "") -> Step:
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
        given = shlex.split(os.environ.get("CFLAGS", ""))
        target = Path(self.build_temp, source.parent, f"{source.stem}{variant}.o")
        # Our header folders go first, since CFLAGS may name those of another CUDA toolkit.
        folders = [*INCLUDES, *(flag for flag in flags if flag.startswith("-I"))]
        others = [flag for flag in flags if flag not in folders]
        # Only loops over elements gain from -O3. The rest is smaller, and compiles sooner, at -O2.
        level = "-O3" if source.parts[1] in ("base", "reducers", "cpu") else "-O2"
        return Step([*compiler, "-c", level, *folders, *given, *C_FLAGS, *others], source, target)

    def cuda_steps(self) -> tuple[list[Step], list[Step]]:
        """Return the steps for the kernel images, and for the host code that embeds them."""
        absent = Path("cuda/host/absent.c")
        try:
            toolkit = find_toolkit()
            command = [str(toolkit.nvcc), "-fatbin", *NVCC_FLAGS, *architecture_flags(toolkit)]
        except NoCudaError as reason:
            if os.environ.get("GPUREDUCE_CUDA") == "1":
                raise SystemExit(f"gpureduce: GPUREDUCE_CUDA=1, but {reason}") from None
            print(f"gpureduce: building for the CPU alone, without CUDA: {reason}", flush=True)
            literal = json.dumps(str(reason), ensure_ascii=False)
            return [], [self.c_step(absent, [f"-DGR_WHY_NO_CUDA={literal}"])]
        # This is only a warning: the build may be for another machine, or run on NVIDIA's
        # forward-compatible driver library, as containers do.
        if shortfall := driver_shortfall(toolkit.version[0]):
            print(f"gpureduce: warning: {shortfall}", flush=True)
        if len(targets := re.findall(r"code=(sm_\d+)", shlex.join(command))) > 1:
            print(
                f"gpureduce: building for {', '.join(targets)}, each of which takes minutes; "
                "to build for fewer, set GPUREDUCE_CUDA_ARCH, as in GPUREDUCE_CUDA_ARCH=90",
                flush=True,
            )
            # This takes a quarter off a wheel. The oldest drivers of CUDA 12 could not unpack it.
            command += ["--compress-mode=size"] if toolkit.version[0] >= 13 else []
        command += shlex.split(os.environ.get("NVCCFLAGS", ""))
        kernels = Path(self.build_temp).parent / "kernels"  # shared with the sanitizers' build
        images = [
            Step(command + jump_tables(toolkit, source), source, kernels / f"{source.stem}.fatbin")
            for source in sources("cuda/device/**/*.cu")
        ]
        flags = [f"-I{toolkit.headers}", f"-Wa,-I{kernels}"]
        embedded = tuple(image.target for image in images)
        needs = {"kernels": embedded, "nvrtc": (bundle_headers(kernels / "headers.bin"),)}
        return images, [
            self.c_step(source, flags)._replace(also_needs=needs.get(source.stem, ()))
            for source in sources("cuda/host/*.c")
            if source != absent
        ]

    def build_extension(self, extension: Any) -> None:
        python = ["-isystem", sysconfig.get_path("include"), "-isystem", np.get_include()]
        python += ["-DPy_LIMITED_API=0x030B0000"] if ABI3 else []
        images, cuda_host = self.cuda_steps()
        steps, vector = [], sources("csrc/cpu/vector/**/*.c")
        for name, flags in INSTRUCTION_SETS.items():
            for source in vector:
                steps.append(self.c_step(source, [f"-DGR_ISA={name}", *flags], f"_{name}"))
        for source in sorted({*sources("csrc/**/*.c")} - {*vector}):
            steps.append(self.c_step(source, python if source.parent.name == "python" else []))
        self.compiler.force = True
        self.compiler.link_shared_object(
            run_all(images, steps + cuda_host),
            self.get_ext_fullpath(extension.name),
            libraries=["m", "dl"],
            extra_postargs=["-pthread", "-fno-lto"],
        )


setup(
    ext_modules=[Extension("gpureduce._core", ["csrc/python/module.c"], py_limited_api=ABI3)],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp311"}} if ABI3 else {},
)
