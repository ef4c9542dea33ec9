"""Holds CUDA streams up, so that work which ignores their order shows."""

import threading
from types import SimpleNamespace

import numpy as np

_GATE_KERNEL = """
extern "C" __global__ void wait_at(volatile int *gate) {
    for (long long start = clock64(); !*gate && clock64() - start < 40000000000LL;)
        __nanosleep(1000);
}
"""


class Gate:
    """Holds a stream up until it is opened, so that no test depends on how fast anything is."""

    def __init__(self, cupy):
        self.cupy, self.kernel = cupy, cupy.RawKernel(_GATE_KERNEL, "wait_at")
        self.memory = cupy.cuda.alloc_pinned_memory(4)
        self.flag = np.frombuffer(self.memory, np.int32, 1)

    def close(self, handle):
        self.flag[0] = 0
        foreign = SimpleNamespace(__cuda_stream__=lambda: (0, handle))
        with self.cupy.cuda.Stream.from_external(foreign):
            self.kernel((1,), (1,), (np.uint64(self.memory.ptr),))

    def open(self):
        self.flag[0] = 1

    def open_soon(self):
        """Late enough for work that ignores the order to have run."""
        threading.Timer(0.2, self.open).start()


def new_stream(cupy):
    return cupy.cuda.Stream(non_blocking=True)
