"""Where calls run: devices and threads."""

from gpureduce import _core


def _is_usable(ordinal: int) -> bool:
    try:
        _core.check_gpu(ordinal)
    except (_core.CudaError, MemoryError):
        return False
    return True


def devices() -> list[str]:
    """Return the names that ``device=`` takes here: "cpu", then each usable GPU.

    >>> gr.devices()[0]
    'cpu'
    """
    try:
        count = _core.gpu_count()
    except _core.CudaError:
        count = 0
    return ["cpu", *(f"cuda:{ordinal}" for ordinal in range(count) if _is_usable(ordinal))]


def get_num_threads() -> int:
    """Return the most threads that a call uses, on the CPU or to feed a GPU.

    >>> gr.get_num_threads() >= 1
    True
    """
    return _core.get_num_threads()


def set_num_threads(n: int) -> None:
    """Set the most threads that a call uses, for the whole process. Results do not change.

    >>> gr.set_num_threads(2)
    >>> gr.get_num_threads()
    2
    """
    _core.set_num_threads(n)
