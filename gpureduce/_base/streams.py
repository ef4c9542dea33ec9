"""CUDA streams: their handles, and keeping arrays alive until a stream is done with them."""

import atexit
import ctypes
import operator
import os
import queue
import threading
from typing import Any

from gpureduce import _core

LEGACY_STREAM = 1


def stream_handle(stream: Any) -> int:
    """Return the nonzero driver handle of an integer, or of any library's stream object."""
    # Numba's simulator has no GPU, so each of its streams stands for the default one.
    handle = 0 if type(stream).__module__ == "numba.cuda.simulator.api" else stream
    if hasattr(stream, "__cuda_stream__"):
        protocol = stream.__cuda_stream__
        handle = (protocol() if callable(protocol) else protocol)[1]
    else:
        for name in ("cuda_stream", "ptr", "handle"):
            if hasattr(stream, name):
                handle = getattr(stream, name)
                break
    if isinstance(handle, ctypes.c_void_p):
        handle = handle.value or 0
    elif type(handle).__name__ in ("CUstream", "cudaStream_t"):
        handle = int(handle)
    if isinstance(handle, bool) or not hasattr(handle, "__index__"):
        raise TypeError(f"stream must be a CUDA stream or its integer handle, not {stream!r}")
    number = operator.index(handle)
    # Beside the three special handles, a stream is an address, and none lies in the first page.
    if not (0 <= number <= 2 or 4096 <= number < 2**63):
        raise ValueError(f"stream {number} is not a CUDA stream handle")
    return number or LEGACY_STREAM


class _Keeper:
    """A thread, started on first need, that drops references once the GPU has passed a mark."""

    def __init__(self) -> None:
        self.reset()
        os.register_at_fork(after_in_child=self.reset)
        atexit.register(self.stop)

    def reset(self) -> None:
        self.pending: queue.SimpleQueue[tuple[object, int, int] | None] = queue.SimpleQueue()
        self.lock = threading.Lock()
        self.thread: threading.Thread | None = None

    def keep(self, owners: object, ordinal: int, mark: int) -> None:
        self.pending.put((owners, ordinal, mark))
        with self.lock:
            if self.thread is None:
                self.thread = threading.Thread(target=self.run, name="gpureduce", daemon=True)
                self.thread.start()

    def run(self) -> None:
        while (held := self.pending.get()) is not None:
            _core.wait_for_mark(*held[1:])
            del held

    def stop(self) -> None:
        # A thread left inside the driver could outlive the libraries whose arrays it holds.
        if self.thread is not None:
            self.pending.put(None)
            self.thread.join()


_keeper = _Keeper()


def retain(owners: object, ordinal: int, stream: int) -> None:
    """Keep ``owners`` alive until the work now queued on ``stream`` has ended."""
    mark = _core.mark(ordinal, stream)
    # Under graph capture there is no mark: the graph's user keeps its arrays, as for any graph.
    if mark:
        _keeper.keep(owners, ordinal, mark)
