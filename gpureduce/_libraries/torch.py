"""PyTorch, through DLPack's C exchange table where it has one."""

import math
from functools import lru_cache
from typing import Any

import torch
from torch.autograd import forward_ad

from gpureduce._core import TYPE_NAMES, table_is_usable
from gpureduce._libraries import CAPSULE, TABLE, Library, Made, Shape
from gpureduce._libraries.masks import mask_of

_DTYPES = [getattr(torch, name, None) for name in TYPE_NAMES]
_READABLE = frozenset(_DTYPES)
_table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
_TABLE = _table if table_is_usable(_table) else None
_STRIDED = torch.strided
_TENSOR = torch.Tensor

# Every call asks these, and the public ways to ask are far slower.
_is_in_transform = torch._C._are_functorch_transforms_active
_dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack
_is_jit_tracing = getattr(torch._C, "_is_tracing", bool)  # torch.jit is on its way out
# Compiled graphs allocate with this, which skips the dispatcher and so saves a microsecond.
_empty_on_current_gpu = getattr(torch._C._dynamo.guards, "_empty_strided_cuda", None)

_DETACH = "detach() it first, which loses the gradient through this result"


def _refuse_special_subclass(tensor: Any, name: str) -> None:
    kind = type(tensor)
    if hasattr(kind, "get_mask") or mask_of(tensor) is not None:
        raise TypeError(
            f"{name} is a {kind.__name__} with a mask; "
            "pass its values, and the elements to keep as where="
        )
    # Such a subclass gives operations a meaning of its own, and may have no memory at all.
    if kind.__torch_dispatch__ is not _TENSOR.__torch_dispatch__ and not tensor.is_nested:
        raise TypeError(
            f"{name} is a {kind.__name__}, a tensor subclass that is not supported; "
            "pass a plain tensor of its values, outside any trace"
        )


def _refuse_transform(tensor: Any, name: str) -> None:
    """PyTorch cannot see our work, so a transform would leave it out of what it computes."""
    from torch._C._functorch import is_functorch_wrapped_tensor
    from torch._guards import active_fake_mode
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    # Some transforms wrap even the result for a tensor that they do not watch.
    if _is_in_transform() and any(map(is_functorch_wrapped_tensor, (tensor, tensor.new_empty(0)))):
        raise TypeError(
            f"{name} is inside torch.vmap or a torch.func transform, which is not supported; "
            "call gpureduce outside it, with axis= for a batch"
        )
    if _is_jit_tracing() or get_proxy_mode() or active_fake_mode():
        raise TypeError(
            f"{name} is being traced by make_fx, torch.export, torch.jit.trace or a fake mode, "
            "which is not supported; call gpureduce outside the trace"
        )
    if forward_ad.unpack_dual(tensor).tangent is not None:
        raise TypeError(f"{name} has a forward-mode tangent, which gpureduce lacks; {_DETACH}")


def _refuse_unreadable(tensor: Any, name: str) -> None:
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor, and ragged arrays cannot be reduced")
    if tensor.layout is not _STRIDED:
        raise TypeError(f"{name} is sparse ({tensor.layout}); pass its values, or a dense copy")
    if tensor.dtype not in _READABLE:
        raise TypeError(f"{name} has type {tensor.dtype}, which cannot be reduced")


def export(tensor: Any, name: str, _stream: int) -> object:
    # The table checks none of this.
    if type(tensor) is not _TENSOR:
        _refuse_special_subclass(tensor, name)
        _refuse_unreadable(tensor, name)
    if (
        _is_in_transform()
        or _dispatch_modes()
        or _function_modes()
        or _is_jit_tracing()
        or forward_ad._current_level >= 0
    ):
        _refuse_transform(tensor, name)
    dtype = tensor.dtype
    if dtype not in _READABLE:
        _refuse_unreadable(tensor, name)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise TypeError(f"{name} is recording gradients, which gpureduce lacks; {_DETACH}")
    if tensor.is_neg() or (dtype.is_complex and tensor.is_conj()):
        if name == "out":
            raise ValueError(
                "out is a lazily negated or conjugated view, which cannot be written to"
            )
        _refuse_unreadable(tensor, name)
        tensor = tensor.resolve_neg().resolve_conj()
    if _TABLE is not None:
        return TABLE, _TABLE, tensor, _refuse_unreadable
    _refuse_unreadable(tensor, name)
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return CAPSULE, torch.utils.dlpack.to_dlpack(tensor.detach()), stream


@lru_cache(256)
def _dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) or 1 for axis in range(len(shape)))


def empty(like: Any, shape: Shape, code: int, ordinal: int, _stream: int) -> Made:
    try:
        is_plain = ordinal >= 0 and type(like) is _TENSOR
        if _empty_on_current_gpu and is_plain and ordinal == torch._C._cuda_getDevice():
            result = _empty_on_current_gpu(shape, _dense_strides(shape), _DTYPES[code])
        else:
            # By keyword, the shape is parsed much sooner.
            result = like.new_empty(size=shape, dtype=_DTYPES[code])
    except RuntimeError as error:
        if "memory" not in str(error) and "overflow" not in str(error):
            raise
        raise MemoryError(f"PyTorch has no room for a result of shape {shape}") from error
    return result, result.data_ptr()


ARRAY_TYPES = torch.Tensor
# By the version counter, a backward pass finds out that a tensor which it saved has changed.
LIBRARY = Library(
    export, empty, stream_ordered=True, will_write=torch.autograd.graph.increment_version
)
