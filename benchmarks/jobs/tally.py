"""The same kernel with an exact add and with the float atomic, in Numba and in CUDA C."""

from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal

import gpureduce
from benchmarks.arrays import Shape, Source, installed
from benchmarks.exact import holds_for_sample, is_statistic
from benchmarks.job import Job, Trial, count_text
from benchmarks.peers import held_by
from benchmarks.timing import Call

_BLOCK = 256
_SOURCE = """
extern "C" __global__ void exact(const REAL *value, const int *index, int64_t *cells) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    gr_atomic_add(cells, index[i], value[i]);
}

extern "C" __global__ void inexact(const REAL *value, const int *index, REAL *grid) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    atomicAdd(grid + index[i], value[i]);
}
"""


@cache
def _numba_kernels() -> dict[str, Any]:
    cuda, atomic_add = installed("numba.cuda"), installed("gpureduce.numba").atomic_add

    def exact(value: Any, index: Any, cells: Any) -> None:
        i = cuda.grid(1)
        atomic_add(cells, index[i], value[i])

    def inexact(value: Any, index: Any, grid: Any) -> None:
        i = cuda.grid(1)
        cuda.atomic.add(grid, index[i], value[i])

    return {"exact": cuda.jit(exact), "inexact": cuda.jit(inexact)}


@dataclass(frozen=True)
class AtomicAdd(Job):
    """Each thread adds one value to a random cell."""

    cells: int
    language: Literal["CUDA C", "Numba"] = "CUDA C"

    @property
    def needs(self) -> list[str]:
        return ["torch", "cupy", *["numba"] * (self.language == "Numba")]

    def describe(self) -> tuple[str, list[str]]:
        call = "atomic_add" if self.language == "Numba" else "gr_atomic_add"
        return f"{call}(cells, i, x)", [f"into `Tally({count_text(self.cells)})`"]

    def _launch(self, name: str, *arrays: Any) -> Call:
        """The arrays are CuPy's."""
        blocks = self.shape[0] // _BLOCK
        if self.language == "Numba":
            arguments = map(installed("numba.cuda").as_cuda_array, arrays)
            return partial(_numba_kernels()[name][blocks, _BLOCK], *arguments)
        # With the header's text in the source, CuPy's cache cannot hand back a stale kernel.
        header = Path(gpureduce.get_include(), "gpureduce/tally.h").read_text("utf-8")
        real = "float" if self.dtype == "float32" else "double"
        kernel = installed("cupy").RawKernel(header + _SOURCE.replace("REAL", real), name)
        return partial(kernel, (blocks,), (_BLOCK,), arrays)

    def prepare(self, source: Source) -> Trial:
        values = source.normal(self.shape, self.dtype)
        labels = source.integers(0, self.cells, self.shape)
        cupy, held = installed("cupy"), [held_by("CuPy", array) for array in (values, labels)]
        tally, grid = gpureduce.Tally(self.cells, self.dtype), cupy.zeros(self.cells, self.dtype)
        sums = partial(tally.sum, out=grid)

        def is_right(index: Shape, result: Any) -> bool:
            return is_statistic(result, "sum", values[labels == index[0]])

        return Trial(
            self._launch("exact", *held, cupy.asarray(tally.cells)),
            lambda _: holds_for_sample(is_right, sums()),
            [values, labels],
            {"float atomic": partial(self._launch, "inexact", *held, grid)},
            {"`Tally.sum`": lambda: sums, "`Tally.clear`": lambda: tally.clear},
        )
