"""Where and how calls run: devices, threads and explanations."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpureduce import _core
from gpureduce._arguments import REDUCTIONS


class DryRun(NamedTuple):
    """Stands for ``device=``, and makes the extension describe the call instead of running it."""

    device: object


def _is_usable(ordinal: int) -> bool:
    try:
        _core.check_gpu(ordinal)
    except (_core.CudaError, MemoryError):
        return False
    return True


def devices() -> list[str]:
    """Return the names that ``device=`` takes here: "cpu", then each usable GPU."""
    try:
        count = _core.gpu_count()
    except _core.CudaError:
        count = 0
    return ["cpu", *(f"cuda:{ordinal}" for ordinal in range(count) if _is_usable(ordinal))]


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> str:
    """Describe the device, kernel and scratch that ``function(*args, **kwargs)`` would use.

    Nothing is computed or written. The text is for people, and may change between releases.
    """
    if not any(function is known for known in REDUCTIONS):
        raise TypeError(f"function must be one of gpureduce's reductions, not {function!r}")
    kwargs["device"] = DryRun(kwargs.get("device"))
    return f"{function.__name__}\n{function(*args, **kwargs)}"


def get_num_threads() -> int:
    """Return the most threads that a call uses, on the CPU or to feed a GPU."""
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Set the most threads that a call uses, for the whole process. Results do not change."""
    _core.set_num_threads(n)
