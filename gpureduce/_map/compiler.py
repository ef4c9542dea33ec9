"""Tells the extension where NVRTC may be. It tries those places when the first formula gets hot."""

import os
import sys

from gpureduce import _core

_WHEELS = {"libnvrtc.so.13": "nvidia/cu13/lib", "libnvrtc.so.12": "nvidia/cuda_nvrtc/lib"}


def offer_nvrtc() -> None:
    """A bare name comes first, since it finds the copy that an array library has loaded."""
    toolkit = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH") or "/usr/local/cuda"
    sites = [site for site in sys.path if isinstance(site, str) and os.path.isabs(site)]
    paths = [f"{site}/{wheel}/{name}" for name, wheel in _WHEELS.items() for site in sites]
    paths += [f"{toolkit}/lib64/{name}" for name in _WHEELS]
    _core.find_compiler_in(os.fsencode("\n".join([*_WHEELS, *paths])))
