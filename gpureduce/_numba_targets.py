"""The steps of an exact add that differ between Numba's targets.

Each function's own body is for Numba's simulator, which runs kernels as Python in threads. Its
overloads are for compiled code on the CPU and on a GPU.
"""

import threading
from collections.abc import Callable
from typing import Any

from numba import cuda, types
from numba.core import cgutils
from numba.extending import intrinsic, overload

_lock = threading.Lock()


def fetch_add(cells: Any, word: int, digit: int) -> int:
    """Add to a word atomically, modulo 2^64, and return what it held."""
    with _lock:
        old = int(cells[word])
        cells[word] = (old + int(digit) + 2**63) % 2**64 - 2**63
    return old


def set_flags(cells: Any, word: int, flags: int) -> None:
    with _lock:
        cells[word] |= flags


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


_atomic_add, _atomic_or = _atomic("add"), _atomic("or")
_stack_address = intrinsic(_typed_stack_address)


def _on_cpu(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, target="cpu", strict=False)(lambda *types: body)


def _on_gpu(function: Callable[..., Any], body: Callable[..., Any]) -> None:
    overload(function, target="cuda", strict=False)(lambda *types: body)


_on_cpu(fetch_add, lambda cells, word, digit: _atomic_add(cells, word, digit))
_on_cpu(set_flags, lambda cells, word, flags: _atomic_or(cells, word, flags))
# Each thread has a stack of its own, so a hash of that address tells threads apart.
_on_cpu(thread_number, lambda: (_stack_address() >> 16) * 0x9E3779B1 >> 26)


def _gpu_thread_number() -> Any:
    block = cuda.blockIdx.x + cuda.gridDim.x * (cuda.blockIdx.y + cuda.gridDim.y * cuda.blockIdx.z)
    row = cuda.threadIdx.y + cuda.blockDim.y * (cuda.threadIdx.z + cuda.blockDim.z * block)
    return cuda.threadIdx.x + cuda.blockDim.x * row


_on_gpu(fetch_add, lambda cells, word, digit: cuda.atomic.add(cells, word, digit))
_on_gpu(set_flags, lambda cells, word, flags: cuda.atomic.or_(cells, word, flags))
_on_gpu(thread_number, _gpu_thread_number)
