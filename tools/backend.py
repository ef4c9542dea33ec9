"""setuptools as the build backend, with NVIDIA's compiler wheels where there is no CUDA toolkit."""

from typing import Any

from setuptools import build_meta

from toolkit import NVCC_WHEELS, needs_wheels


def get_requires_for_build_wheel(config_settings: Any = None) -> list[str]:
    compiler = NVCC_WHEELS if needs_wheels() else []
    return [*build_meta.get_requires_for_build_wheel(config_settings), *compiler]


get_requires_for_build_editable = get_requires_for_build_wheel


def __getattr__(hook: str) -> Any:
    return getattr(build_meta, hook)
