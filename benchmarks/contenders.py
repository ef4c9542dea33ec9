"""The calls that are timed. Each returns only when its result is ready."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

import numpy as np

import gpureduce
from benchmarks.inputs import Inputs
from benchmarks.libraries import installed
from benchmarks.rows import GIB, Row

Call: TypeAlias = Callable[[], Any]

_READ_KERNEL = """
extern "C" __global__ void read_all(const uint4 *data, unsigned count, unsigned *sink) {
    unsigned seen = 0, step = gridDim.x * blockDim.x;
#pragma unroll 4
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        uint4 pack = __ldg(data + i);
        seen ^= pack.x ^ pack.y ^ pack.z ^ pack.w;
    }
    if (seen == 0x9E3779B9)
        *sink = seen;
}
"""


def _then_synchronise(call: Call) -> Call:
    synchronise = installed("cupy").cuda.Stream.null.synchronize

    def whole() -> Any:
        result = call()
        synchronise()
        return result

    return whole


def ceiling_calls() -> list[Call]:
    """A kernel that only reads 1 GiB, on grids of several sizes. The fastest is the ceiling."""
    cupy = installed("cupy")
    data = cupy.random.default_rng(0).random(GIB // 4, dtype="float32")
    arguments = (data, np.uint32(GIB // 16), cupy.zeros(1, "uint32"))
    kernel = cupy.RawKernel(_READ_KERNEL, "read_all")
    processors = cupy.cuda.Device().attributes["MultiProcessorCount"]
    return [
        _then_synchronise(partial(kernel, (processors * blocks,), (256,), arguments))
        for blocks in (4, 8, 32, 128)
    ]


def _convert(library: str, array: Any) -> Any:
    if library == "torch":
        return installed("torch").from_dlpack(array)
    if library == "numba":
        return installed("numba.cuda").as_cuda_array(array)
    return array


def gpureduce_call(row: Row, inputs: Inputs) -> Call:
    options = {"axis": row.axis, "device": row.device}
    options = {name: value for name, value in options.items() if value is not None}
    options |= {} if row.strategy == "auto" else {"strategy": row.strategy}
    options |= {} if inputs.where is True else {"where": inputs.where}
    arrays = [_convert(row.library, array) for array in inputs.arrays]
    call = partial(getattr(gpureduce, row.function), *arrays, **options)
    return call if row.library in ("numpy", "numba") else _then_synchronise(call)


def _usual_way(row: Row, xp: Any) -> Callable[..., Any]:
    """The same job as people write it, in NumPy or a library that follows it."""
    if row.function == "count_leq":
        return lambda x, y: xp.count_nonzero(x <= y)
    name = {"mean_vector": "mean", "sum_columns": "sum"}.get(row.function, row.function)
    function: Callable[..., Any] = getattr(xp.linalg if name == "norm" else xp, name)
    if name == "var" and xp.__name__ == "torch":
        function = partial(function, correction=0)
    axis = row.axes if len(row.axes) > 1 else row.axes[0]
    return function if len(row.axes) == len(row.shape) else partial(function, axis=axis)


@cache
def _numba_count_kernel() -> Any:
    cuda = installed("numba.cuda")

    def count(x: Any, y: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < x.size and x[i] <= y[i]:
            cuda.atomic.add(out, 0, 1)

    return cuda.jit(count)


def _numba_count(inputs: Inputs) -> Call:
    """A hand-written kernel, and the copy of its result. Clearing `out` is left out."""
    x, y = (_convert("numba", array) for array in inputs.arrays)
    out = installed("numba.cuda").to_device(np.zeros(1))
    launch = _numba_count_kernel()[-(-x.size // 256), 256]

    def call() -> Any:
        launch(x, y, out)
        return out.copy_to_host()

    return call


def _gpu_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    calls = {"cupy": _then_synchronise(partial(_usual_way(row, inputs.xp), *inputs.arrays))}
    if torch := installed("torch"):
        tensors = [_convert("torch", array) for array in inputs.arrays]
        calls["torch"] = _then_synchronise(partial(_usual_way(row, torch), *tensors))
    if jax := installed("jax"):
        whole = [array.base if row.twist == "view" else array for array in inputs.arrays]
        held = [jax.dlpack.from_dlpack(array.reshape(row.shape)) for array in whole]
        usual = _usual_way(row, jax.numpy)
        jitted = jax.jit((lambda a: usual(a[..., 1:-1])) if row.twist == "view" else usual)
        calls["jax"] = lambda: jitted(*held).block_until_ready()
    return calls


def peer_calls(row: Row, inputs: Inputs) -> dict[str, Call]:
    if row.section in ("width", "twist"):
        return {}
    if row.section == "strategy" or row.library == "numba":
        return {"numba": _numba_count(inputs)} if installed("numba.cuda") else {}
    if row.section == "staged":
        cupy = installed("cupy")
        return {"cupy": lambda: _usual_way(row, cupy)(*map(cupy.asarray, inputs.arrays)).get()}
    if row.library != "numpy":
        return _gpu_peers(row, inputs)
    calls: dict[str, Call] = {"numpy": partial(_usual_way(row, np), *inputs.arrays)}
    if row.threads is None and (torch := installed("torch")):
        calls["torch"] = partial(_usual_way(row, torch), *map(torch.from_numpy, inputs.arrays))
    return calls
