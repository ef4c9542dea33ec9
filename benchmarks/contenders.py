"""The timed calls of gpureduce and of the ceiling. Each returns only when its result is ready."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

import gpureduce
from benchmarks.formulas import FORMULAS
from benchmarks.inputs import HISTOGRAM_RANGE, Inputs
from benchmarks.libraries import installed
from benchmarks.rows import FIVE_FRACTIONS, GIB, Row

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


def then_synchronise(call: Call) -> Call:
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
        then_synchronise(partial(kernel, (processors * blocks,), (256,), arguments))
        for blocks in (4, 8, 32, 128)
    ]


def convert(library: str, array: Any) -> Any:
    if library == "torch":
        return installed("torch").from_dlpack(array)
    if library == "numba":
        return installed("numba.cuda").as_cuda_array(array)
    return array


def chunked(row: Row, array: Any) -> Any:
    length = 5 if row.twist == "steps" else len(array) // 16
    return installed("dask.array").from_array(array, (length, *array.shape[1:]), name=False)


def _options(row: Row, inputs: Inputs) -> dict[str, Any]:
    options: dict[str, Any] = {"axis": row.axis, "device": row.device}
    options |= {} if row.strategy == "auto" else {"strategy": row.strategy}
    options |= {} if inputs.where is True else {"where": inputs.where}
    options |= {"weights": inputs.members.weights} if inputs.members else {}
    options |= {"q": FIVE_FRACTIONS} if row.function == "quantile" else {}
    if row.function == "histogram":
        options |= {"bins": row.groups, "range": HISTOGRAM_RANGE}
    elif row.groups:
        options["minlength" if row.function == "bincount" else "size"] = row.groups
    return {name: value for name, value in options.items() if value is not None}


def _accumulator(row: Row) -> Any:
    return gpureduce.Accumulator(row.axis, variance=row.function == "var")


def _map_call(row: Row, arrays: list[Any], options: dict[str, Any]) -> Call:
    """Building the map is part of the time."""
    reduce, terms = getattr(gpureduce, row.function), FORMULAS[row.formula].written_with(np)
    return lambda: reduce(gpureduce.map(terms, *arrays), **options)


def gpureduce_call(row: Row, inputs: Inputs) -> Call:
    arrays = [convert(row.library, array) for array in inputs.arrays]
    if inputs.members:
        arrays.append(gpureduce.Groups.from_offsets(*inputs.members[:2]))
    elif row.grouped:
        arrays[1] = gpureduce.Groups(arrays[1], row.groups)
    call: Call = partial(getattr(gpureduce, row.function), *arrays, **_options(row, inputs))
    if row.formula:
        call = _map_call(row, arrays, _options(row, inputs))
    if row.twist in ("streamed", "frame"):
        call = partial(_accumulator(row).add, *arrays)
    if row.twist in ("chunked", "steps"):
        lazy = getattr(gpureduce, row.function)(chunked(row, *arrays), row.axis)
        call = partial(lazy.compute, num_workers=row.threads)
    return call if row.library in ("numpy", "numba") else then_synchronise(call)


def gpureduce_result(row: Row, inputs: Inputs) -> Any:
    if row.twist in ("streamed", "frame"):
        accumulator = _accumulator(row)
        accumulator.add(*inputs.arrays)
        return getattr(accumulator, row.function)()
    result = gpureduce_call(row, inputs)()
    return result[0] if row.function == "histogram" else result
