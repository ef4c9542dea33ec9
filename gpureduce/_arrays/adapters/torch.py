"""PyTorch, through DLPack's C exchange table where it has one."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from torch.autograd import forward_ad

from gpureduce._arrays.adapter import (
    CAPSULE,
    TABLE,
    TRACED,
    Adapter,
    Made,
    Shape,
    Shortcut,
    cannot_wait,
    require_version,
)
from gpureduce._arrays.adapters.described import Described
from gpureduce._arrays.masks import mask_of
from gpureduce._base.operations import Grouping
from gpureduce._base.streams import LEGACY_STREAM
from gpureduce._core import TYPE_NAMES, order, table_is_usable

require_version("gpureduce", "PyTorch", torch.__version__, "2.6")

DTYPES = [getattr(torch, name, None) for name in TYPE_NAMES]
_CODES = {dtype: code for code, dtype in enumerate(DTYPES)}
_table = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
_TABLE = _table if table_is_usable(_table) else None
_STRIDED = torch.strided
_TENSOR = torch.Tensor
PLAIN_TENSORS = frozenset({_TENSOR, torch.nn.Parameter})

# Every call asks these, and the public ways to ask are far slower.
is_in_transform = torch._C._are_functorch_transforms_active
dispatch_modes = torch._C._len_torch_dispatch_stack
_function_modes = torch._C._len_torch_function_stack
_is_jit_tracing = getattr(torch._C, "_is_tracing", bool)  # torch.jit is on its way out
# In a backward pass, only this shows a trace that has `pre_dispatch=True`.
is_before_dispatch = partial(
    torch._C._dispatch_tls_is_dispatch_key_included, torch._C.DispatchKey.PreDispatch
)

_ADVICE = "which this use of it would drop; detach() it first, which loses the gradient"
_RECORDING = f" is recording gradients, {_ADVICE}"

_DATALESS = (torch._subclasses.FakeTensor, torch._subclasses.functional_tensor.FunctionalTensor)


class _Thread(threading.local):
    # Our operator and the switch's kernels run below autograd, autocast and every mode. There a
    # tensor is only its memory, whatever it says of itself.
    is_in_kernel = False
    # While a tape is being recorded, every call must become primitives, which it can hold.
    recorder: Any = None


this_thread = _Thread()


@contextmanager
def untraced() -> Iterator[None]:
    """Within our operator, tensors are read as they are, whatever modes are on around it."""
    before, this_thread.is_in_kernel = this_thread.is_in_kernel, True
    try:
        yield
    finally:
        this_thread.is_in_kernel = before


def hide_from_dynamo(function: Callable[..., object]) -> None:
    """Between two graphs of torch.compile, Dynamo would compile any Python that it sees running."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "_FrameExecStrategy"):  # from PyTorch 2.7, which we need for torch.compile
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        frames.set_code_exec_strategy(function.__code__, skip)


def length_of(length: int | torch.SymInt) -> int:
    """Return the length that a symbol stands for, without tying a compiled graph to it."""
    if not isinstance(length, torch.SymInt):
        return int(length)
    return 2 if length.node.hint is None else int(length.node.hint)


def _refuse_special_subclass(tensor: torch.Tensor, name: str) -> None:
    kind = type(tensor)
    if hasattr(kind, "get_mask") or mask_of(tensor) is not None:
        raise TypeError(
            f"{name} is a {kind.__name__} with a mask; "
            "pass its values, and the elements to keep as where="
        )
    # Such a subclass gives operations a meaning of its own, and may have no memory at all.
    has_own_meaning = kind.__torch_dispatch__ is not _TENSOR.__torch_dispatch__
    if has_own_meaning and not tensor.is_nested and kind not in _DATALESS:
        raise TypeError(
            f"{name} is a {kind.__name__}, a tensor subclass that is not supported; "
            "pass a plain tensor of its values"
        )


def is_transformed(tensor: torch.Tensor) -> bool:
    """Whether a transform or a trace must see the work, which it could not in a direct call."""
    if type(tensor) in _DATALESS:
        return True
    if not (is_in_transform() or dispatch_modes() or _function_modes() or is_before_dispatch()):
        return False
    from torch._C._functorch import is_functorch_wrapped_tensor
    from torch._guards import active_fake_mode
    from torch.fx.experimental.proxy_tensor import get_proxy_mode

    # Some transforms wrap even the result for a tensor that they do not trace.
    if is_in_transform() and any(map(is_functorch_wrapped_tensor, (tensor, tensor.new_empty(0)))):
        return True
    return bool(get_proxy_mode() or active_fake_mode())


def _why_traced(tensor: torch.Tensor, name: str) -> str | None:
    """Return the message for a call that needs the tensor's data, or None if it can have it."""
    if this_thread.is_in_kernel:
        return None
    if _is_jit_tracing():
        raise TypeError(f"{name} is being traced by torch.jit.trace; use torch.export instead")
    if is_transformed(tensor) or this_thread.recorder is not None:
        return cannot_wait(name, "PyTorch")
    if tensor.requires_grad and torch.is_grad_enabled():
        return name + _RECORDING
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(tensor).tangent is not None:
        return f"{name} has a forward-mode tangent, {_ADVICE}"
    return None


def _refuse_unreadable(tensor: torch.Tensor, name: str) -> None:
    if tensor.is_nested:
        raise TypeError(f"{name} is a nested tensor, and ragged arrays cannot be reduced")
    if tensor.layout is not _STRIDED:
        raise TypeError(f"{name} is sparse ({tensor.layout}); pass its values, or a dense copy")
    if tensor.dtype not in _CODES:
        raise TypeError(f"{name} has type {tensor.dtype}, which cannot be reduced")


def _resolved(tensor: torch.Tensor, name: str) -> torch.Tensor:
    """Return the values of a lazily negated or conjugated tensor, or of unstored zeros."""
    if name == "out":
        raise ValueError(
            "out is a lazily negated, conjugated or zero view, which cannot be written to"
        )
    _refuse_unreadable(tensor, name)
    if tensor._is_zerotensor():
        return torch.zeros((), dtype=tensor.dtype, device=tensor.device).expand(tensor.shape)
    return tensor.resolve_neg().resolve_conj()


def _export_if_traced(tensor: torch.Tensor, name: str) -> object:
    if type(tensor) not in PLAIN_TENSORS:
        _refuse_special_subclass(tensor, name)
    _refuse_unreadable(tensor, name)
    message = _why_traced(tensor, name)
    return message and (TRACED, message, tuple(map(length_of, tensor.shape)), _CODES[tensor.dtype])


def export(tensor: torch.Tensor, name: str, _stream: int) -> object:
    # DLPack's exchange table makes none of these checks.
    dtype = tensor.dtype
    if this_thread.is_in_kernel:
        pass
    elif (
        type(tensor) not in PLAIN_TENSORS
        or is_in_transform()
        or dispatch_modes()
        or _function_modes()
        or _is_jit_tracing()
        or forward_ad._current_level >= 0
    ):
        if traced := _export_if_traced(tensor, name):
            return traced
    elif tensor.requires_grad and torch.is_grad_enabled():
        _refuse_unreadable(tensor, name)
        return TRACED, name + _RECORDING, tensor.shape, _CODES[dtype]
    if dtype not in _CODES:
        _refuse_unreadable(tensor, name)
    if tensor.is_neg() or tensor._is_zerotensor() or (dtype.is_complex and tensor.is_conj()):
        tensor = _resolved(tensor, name)
    # The address of such a view is its offset, which the check for a null pointer would miss.
    if tensor.storage_offset() and tensor.numel() and not tensor.untyped_storage().nbytes():
        raise ValueError(f"{name} is a view of a tensor whose storage has been freed")
    if _TABLE is not None:
        return TABLE, _TABLE, tensor, _refuse_unreadable
    _refuse_unreadable(tensor, name)
    stream = torch.cuda.current_stream(tensor.device).cuda_stream if tensor.is_cuda else 0
    return CAPSULE, torch.utils.dlpack.to_dlpack(tensor.detach()), stream


def current_stream(tensor: torch.Tensor) -> int:
    return int(torch._C._cuda_getCurrentRawStream(tensor.get_device()))


def members_from(stream: int, grouping: Grouping, is_traced: bool) -> Grouping:
    """Make a call wait for the stream that sorted some labels, whose tensors no user can reach."""
    if (current := current_stream(grouping.offsets)) == stream:
        return grouping
    tensors: list[Any] = [grouping.offsets, grouping.indices]
    if is_traced:  # so the call needs tensors, and runs on the current stream
        order(tensors[0].get_device(), stream or LEGACY_STREAM, current or LEGACY_STREAM)
        for tensor in tensors:
            tensor.record_stream(torch.cuda.current_stream(tensor.device))
        return grouping
    offsets, indices = (
        Described(tensor, tensor.__cuda_array_interface__ | {"stream": stream or LEGACY_STREAM})
        for tensor in tensors
    )
    return grouping._replace(offsets=offsets, indices=indices)


def empty(like: torch.Tensor, shape: Shape, code: int, _ordinal: int, _stream: int) -> Made:
    try:
        result = like.new_empty(size=shape, dtype=DTYPES[code])  # a keyword is parsed much sooner
    except RuntimeError as error:
        if "memory" not in str(error) and "overflow" not in str(error):
            raise
        raise MemoryError(f"PyTorch has no room for a result of shape {shape}") from error
    return result, result.data_ptr()


def will_write(tensor: torch.Tensor) -> None:
    """By the version counter, a backward pass finds out that a tensor it saved has changed."""
    if not this_thread.is_in_kernel:
        torch.autograd.graph.increment_version(tensor)


def autocasts(tensor: torch.Tensor) -> bool:
    device = "cuda" if tensor.is_cuda else "cpu"
    return not this_thread.is_in_kernel and bool(torch.is_autocast_enabled(device))


# Compiled graphs allocate with these functions, which skip the dispatcher.
_guards = torch._C._dynamo.guards
# The questions are those of `export`. It alone reads complex tensors, views with an offset, and
# unstored zeros, whose null pointer the extension sees.
_SHORTCUT = Shortcut(
    PLAIN_TENSORS,
    tuple(DTYPES),
    _TABLE,
    attrgetter("dtype"),
    of_array=(
        (_TENSOR.is_neg, False),
        (_TENSOR.storage_offset, 0),
    ),
    is_trusted=partial(getattr, this_thread, "is_in_kernel"),
    of_user=((attrgetter("requires_grad"), False),),
    of_thread=(
        (is_in_transform, False),
        (dispatch_modes, 0),
        (_function_modes, 0),
        (_is_jit_tracing, False),
        (partial(getattr, forward_ad, "_current_level"), -1),
    ),
    makers=(
        (getattr(_guards, "_empty_strided_cpu", None), None),
        (getattr(_guards, "_empty_strided_cuda", None), getattr(torch._C, "_cuda_getDevice", None)),
    ),
    address_of=_TENSOR.data_ptr,
)

ARRAY_TYPES = torch.Tensor
ADAPTER = Adapter(
    export,
    empty,
    stream_ordered=True,
    will_write=will_write,
    autocasts=autocasts,
    shortcut=_SHORTCUT,
    traced_by=lambda tensor: _why_traced(tensor, "the tensor") and "torch",
)
