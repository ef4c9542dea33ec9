"""Leads `torch.nn.functional` back from the detours that it takes in deterministic mode.

In that mode some interpolation, padding and pooling on a GPU never reach their kernels, whose
backward passes have atomics. Python sends them through decompositions instead, which are tens of
times slower. The switch has replaced those backward passes, so the kernels can serve again.

`torch.nn.functional` fetches the decompositions through its global `importlib`, which it uses for
nothing else. `Importer` takes that name's place, so no function of PyTorch's is patched.
"""

import importlib
from collections.abc import Sequence

import torch
from torch import Tensor

from gpureduce._integrations.torch.switch.table import FLOATS, Kernel

_DECOMPOSITIONS = "torch._decomp.decompositions"


def _interpolate_linearly(x: Tensor, *arguments: object) -> Tensor:
    if x.ndim == 4:
        return torch._C._nn.upsample_bilinear2d(x, *arguments)
    return torch._C._nn.upsample_trilinear3d(x, *arguments)


def _replicate(x: Tensor, pad: Sequence[int]) -> Tensor:
    return torch._C._nn.pad(x, pad, "replicate", None)


_KERNELS: dict[str, Kernel] = {
    "_upsample_linear_vec": _interpolate_linearly,
    "upsample_bicubic2d_vec": torch._C._nn.upsample_bicubic2d,
    "_replication_pad": _replicate,
    "max_pool3d_with_indices": torch._C._nn.max_pool3d_with_indices,
}


class _Decompositions:
    def __getattr__(self, name: str) -> Kernel:
        def call(x: Tensor, *arguments: object) -> object:
            if name in _KERNELS and x.is_cuda and x.dtype in FLOATS:
                return _KERNELS[name](x, *arguments)
            return getattr(importlib.import_module(_DECOMPOSITIONS), name)(x, *arguments)

        return call


class Importer:
    @staticmethod
    def import_module(name: str) -> object:
        return _Decompositions() if name == _DECOMPOSITIONS else importlib.import_module(name)
