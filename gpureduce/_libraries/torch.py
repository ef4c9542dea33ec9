"""PyTorch, through DLPack's C exchange table where it has one."""

from typing import Any

import torch

from gpureduce._core import TYPE_NAMES, table_is_usable
from gpureduce._libraries import CAPSULE, TABLE, Library, Made, Shape

_DTYPES = [getattr(torch, name, None) for name in TYPE_NAMES]
_READABLE = frozenset(_DTYPES)
_table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
_TABLE = _table if table_is_usable(_table) else None
_STRIDED = torch.strided


def _refuse_unreadable(tensor: Any, name: str) -> None:
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor, and ragged arrays cannot be reduced")
    if tensor.layout is not _STRIDED:
        raise TypeError(f"{name} is sparse ({tensor.layout}); pass its values, or a dense copy")
    raise TypeError(f"{name} has type {tensor.dtype}, which cannot be reduced")


def export(tensor: Any, name: str, _stream: int) -> object:
    # The table checks none of this.
    dtype = tensor.dtype
    if dtype not in _READABLE or tensor.layout is not _STRIDED or tensor.is_nested:
        _refuse_unreadable(tensor, name)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(f"{name} is recording gradients, which gpureduce lacks; detach() it first")
    if tensor.is_neg() or (dtype.is_complex and tensor.is_conj()):
        if name == "out":
            raise ValueError(
                "out is a lazily negated or conjugated view, which cannot be written to"
            )
        tensor = tensor.resolve_neg().resolve_conj()
    if _TABLE is not None:
        return TABLE, _TABLE, tensor
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return CAPSULE, torch.utils.dlpack.to_dlpack(tensor.detach()), stream


def empty(like: Any, shape: Shape, code: int, _ordinal: int, _stream: int) -> Made:
    # By keyword, the shape is parsed much sooner.
    try:
        result = like.new_empty(size=shape, dtype=_DTYPES[code])
    except RuntimeError as error:
        if "memory" not in str(error) and "overflow" not in str(error):
            raise
        raise MemoryError(f"PyTorch has no room for a result of shape {shape}") from error
    return result, result.data_ptr()


ARRAY_TYPES = torch.Tensor
LIBRARY = Library(export, empty, stream_ordered=True)
