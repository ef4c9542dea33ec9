"""The table of replaced operators, and the kernel that runs one of its rows.

A row is a function with the arguments of PyTorch's operator. It returns the result, or raises
`Declined` before it has written anything, and PyTorch's own kernel then takes the call. A row
declines invalid arguments too, so that every error is PyTorch's.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch
from torch import Tensor

from gpureduce._arrays.adapters.torch import current_stream, hide_from_dynamo, this_thread

Kernel: TypeAlias = Callable[..., object]
_Row = TypeVar("_Row", bound=Kernel)
_Result = TypeVar("_Result")

DENSE = ("CPU", "CUDA")
FLOATS = frozenset({torch.float16, torch.bfloat16, torch.float32, torch.float64})
INDEX_TYPES = (torch.int64, torch.int32)
UNUSUAL = "unusual arguments"


class Row(NamedTuple):
    operator: str  # with its overload, as in "sum.dim_IntList"
    function: Kernel
    dispatch_keys: Sequence[str]


TABLE: list[Row] = []
# The calls so far, by operator and by the reason for leaving them to PyTorch, if there was one.
CALLS: defaultdict[tuple[str, str], int] = defaultdict(int)


class Declined(ValueError):
    """The call is left to PyTorch, for the reason in the message."""


def require(condition: object, reason: str = UNUSUAL) -> None:
    if not condition:
        raise Declined(reason)


def require_floats(first: Tensor, *others: Tensor, takes_empty: bool = False) -> None:
    """Take only real floats of one type on one device.

    An empty first tensor is left to PyTorch, unless deterministic mode would refuse even that.
    """
    if first.dtype not in FLOATS:
        raise Declined("not real floats")
    if not (takes_empty or first.numel()):
        raise Declined("no elements")
    for other in others:
        require(other.dtype is first.dtype and other.device == first.device)


def require_index(index: Tensor, beside: Tensor) -> None:
    require(index.dtype in INDEX_TYPES and index.device == beside.device)


def checked(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Call a function of PyTorch's on the user's arguments, and decline what it refuses."""
    try:
        return function(*arguments)
    except torch.OutOfMemoryError:
        raise
    except RuntimeError as error:
        raise Declined(UNUSUAL) from error


def overlap(a: Tensor, b: Tensor) -> bool:
    """Whether two dense tensors share memory, for which PyTorch refuses to write to one of them."""
    if not torch._C._is_alias_of(a, b) or not (a.is_contiguous() and b.is_contiguous()):
        return False
    return bool(a.data_ptr() < b.data_ptr() + b.nbytes and b.data_ptr() < a.data_ptr() + a.nbytes)


def may_cache(beside: Tensor) -> bool:
    """A side stream may be captured, and no cache can hold what a graph owns or reads."""
    return not (beside.is_cuda and current_stream(beside))


def _fill_outs(function: Kernel, names: Sequence[str], *arguments: Any, **options: Any) -> object:
    """Run the ``out=`` form of an operator, as its functional form and a copy."""
    outs = [options.pop(name) for name in names]
    for out in outs:
        inputs = (given for given in arguments[1:] if isinstance(given, Tensor))
        require(out.layout is torch.strided and not any(overlap(out, given) for given in inputs))
    found: Any = function(*arguments, **options)
    pairs = list(zip(outs, found if len(outs) > 1 else [found], strict=True))
    for out, result in pairs:
        require(out.dtype is result.dtype and out.device == result.device, "out of another type")
        require(out.shape == result.shape or not out.numel(), "out of another shape")
    for out, result in pairs:
        if out.shape != result.shape:
            out.resize_(result.shape).as_strided_(result.shape, result.stride())
        checked(out.copy_, result)
    return tuple(outs) if len(outs) > 1 else outs[0]


def overload_of(operator: str) -> Any:
    """Return PyTorch's operator of this name, or None if it came with a later release."""
    name, _, overload = operator.partition(".")
    return getattr(getattr(torch.ops.aten, name, None), overload or "default", None)


def add_row(operator: str, function: Kernel, out: str = "", keys: Sequence[str] = DENSE) -> None:
    """Add an operator to the table, and the overload ``out`` of it, which fills given tensors."""
    if overload_of(operator) is None:
        return
    TABLE.append(Row(operator, function, keys))
    if out:
        operator = f"{operator.partition('.')[0]}.{out}"
        names = [given.name for given in overload_of(operator)._schema.arguments if given.is_out]
        TABLE.append(Row(operator, partial(_fill_outs, function, names), keys))


def replaces(operator: str, out: str = "", keys: Sequence[str] = DENSE) -> Callable[[_Row], _Row]:
    """Make the decorated function a row of the table. See `add_row`."""

    def decorate(function: _Row) -> _Row:
        add_row(operator, function, out, keys)
        return function

    return decorate


def kernel_of(row: Row, dispatch_key: str) -> Kernel:
    """Return a kernel that tries the row, and then the kernel that PyTorch has now."""
    original = torch.library.get_kernel(f"aten::{row.operator}", dispatch_key).call_boxed
    function, name = row.function, row.operator.partition(".")[0]
    taken = name, ""

    def kernel(keyset: object, /, *arguments: object, **options: object) -> object:
        if this_thread.is_in_kernel:  # another kernel is using the operator for its own ends
            return original(keyset, *arguments, **options)
        this_thread.is_in_kernel = True
        try:
            try:
                result, outcome = function(*arguments, **options), taken
            except (ValueError, IndexError) as refusal:  # the engine declines a bad axis or shape
                outcome = name, str(refusal)
            except MemoryError as error:
                raise torch.OutOfMemoryError(f"{name} ran out of memory: {error}") from error
            if outcome is not taken:
                result = original(keyset, *arguments, **options)
        finally:
            this_thread.is_in_kernel = False
        CALLS[outcome] += 1
        return result

    hide_from_dynamo(kernel)
    return kernel
