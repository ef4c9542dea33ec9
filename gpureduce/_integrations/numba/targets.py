"""The steps of an exact add that differ between Numba's targets.

Each function's own body is for Numba's simulator, which runs kernels as Python in threads. Its
overloads are for compiled code on the CPU and on a GPU.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import cuda, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

_lock = threading.Lock()
_NO_CELLS = "atomic_add needs the whole of the cells of a gpureduce.Tally"


def fetch_add(cells: Any, word: int, digit: int) -> int:
    """Add to a word atomically, modulo 2^64, and return what it held."""
    with _lock:
        old = int(cells[word])
        cells[word] = (old + int(digit) + 2**63) % 2**64 - 2**63
    return old


def set_flags(cells: Any, word: int, flags: int) -> None:
    with _lock:
        cells[word] |= flags


def refuse_cells() -> None:
    """Fail loudly, since memory that is not a tally's has no place to record a fault in."""
    raise ValueError(_NO_CELLS)


def bits_of(value: Any) -> int:
    """Return the bits of a float32 or a float64, as a signed integer."""
    return int(value.view(f"i{value.itemsize}"))


def thread_number() -> int:
    """Return a number in which the threads that run together mostly differ."""
    return 0


def _atomic(operation: str) -> Any:
    def typed(context: Any, cells: Any, word: Any, operand: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(cells)(context, builder, arguments[0])
            address = cgutils.get_item_pointer(context, builder, cells, array, arguments[1:2])
            return builder.atomic_rmw(operation, address, arguments[2], "monotonic")

        return types.int64(cells, types.intp, types.int64), lower

    return intrinsic(typed)


def _typed_stack_address(context: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, cgutils.int8_t), cgutils.intp_t)

    return types.intp(), lower


def _typed_assertion(context: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        texts = _NO_CELLS, "gpureduce/numba.py", "atomic_add"
        message, file, function = (context.insert_string_const_addrspace(builder, t) for t in texts)
        given = [message, file, cgutils.int32_t(0), function, cgutils.intp_t(1)]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in given])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "__assertfail"), given)
        return context.get_dummy_value()

    return types.none(), lower


_atomic_add, _atomic_or = _atomic("add"), _atomic("or")
_stack_address, _fail_assertion = intrinsic(_typed_stack_address), intrinsic(_typed_assertion)


def _overloads(function: Callable[..., Any], target: str) -> Callable[..., Any]:
    return lambda body: overload(function, target=target, strict=False)(lambda *types: body)


@_overloads(fetch_add, "cpu")
def _fetch_add_on_cpu(cells: Any, word: int, digit: int) -> Any:
    return _atomic_add(cells, word, digit)


@_overloads(fetch_add, "cuda")
def _fetch_add_on_gpu(cells: Any, word: int, digit: int) -> Any:
    return cuda.atomic.add(cells, word, digit)


@_overloads(set_flags, "cpu")
def _set_flags_on_cpu(cells: Any, word: int, flags: int) -> None:
    _atomic_or(cells, word, flags)


@_overloads(set_flags, "cuda")
def _set_flags_on_gpu(cells: Any, word: int, flags: int) -> None:
    cuda.atomic.or_(cells, word, flags)


_overloads(refuse_cells, "cpu")(refuse_cells)


# A kernel's exception would only end its thread, in silence.
@_overloads(refuse_cells, "cuda")
def _refuse_cells_on_gpu() -> None:
    _fail_assertion()


def _bits_on_cpu(value: Any) -> Callable[..., Any]:
    if value == types.float32:
        return lambda value: np.int64(np.float32(value).view(np.int32))
    return lambda value: np.float64(value).view(np.int64)


def _bits_on_gpu(value: Any) -> Callable[..., Any]:
    if value == types.float32:
        return lambda value: np.int64(cuda.libdevice.float_as_int(value))
    return lambda value: cuda.libdevice.double_as_longlong(value)


overload(bits_of, target="cpu", strict=False)(_bits_on_cpu)
overload(bits_of, target="cuda", strict=False)(_bits_on_gpu)


# Each thread has a stack of its own, so a hash of that address tells threads apart.
@_overloads(thread_number, "cpu")
def _thread_number_on_cpu() -> Any:
    return (_stack_address() >> 16) * 0x9E3779B1 >> 26


@_overloads(thread_number, "cuda")
def _thread_number_on_gpu() -> Any:
    block = cuda.blockIdx.x + cuda.gridDim.x * (cuda.blockIdx.y + cuda.gridDim.y * cuda.blockIdx.z)
    row = cuda.threadIdx.y + cuda.blockDim.y * (cuda.threadIdx.z + cuda.blockDim.z * block)
    return cuda.threadIdx.x + cuda.blockDim.x * row
