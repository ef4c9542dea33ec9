"""Reductions of whole arrays and along axes, running sums, quantiles and streams of chunks."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

import gpureduce
from benchmarks.arrays import Shape, Source, cast, installed, on_host
from benchmarks.data import DATA
from benchmarks.exact import holds_for_sample, is_quantile, is_statistic
from benchmarks.job import Job, Trial
from benchmarks.peers import Peers, held_by, written_in
from benchmarks.timing import Call

_FRACTIONS = [0.05, 0.25, 0.5, 0.75, 0.95]
_OF_TWO = ("count_leq", "dot", "vecdot")
_STATISTICS = {"sum_columns": "sum", "mean_vector": "mean", "dot": "sum", "vecdot": "sum"}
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


def _only_reading(array: Any, blocks: int) -> Call:
    """A kernel that only reads the array, with so many blocks for each multiprocessor."""
    cupy = installed("cupy")
    arguments = (held_by("CuPy", array), np.uint32(array.nbytes // 16), cupy.zeros(1, "uint32"))
    grid = (cupy.cuda.Device().attributes["MultiProcessorCount"] * blocks,)
    return partial(cupy.RawKernel(_READ_KERNEL, "read_all"), grid, (256,), arguments)


@cache
def _count_kernel() -> Any:
    cuda = installed("numba.cuda")

    def count(x: Any, y: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < x.size and x[i] <= y[i]:
            cuda.atomic.add(out, 0, 1)

    return cuda.jit(count)


def _count_in_numba(*arrays: Any) -> Call:
    """A kernel with an atomic add, and the copy of its result. Clearing `out` is left out."""
    x, y = (held_by("Numba", array) for array in arrays)
    out = installed("numba.cuda").to_device(np.zeros(1))
    launch = _count_kernel()[-(-x.size // 256), 256]

    def call() -> Any:
        launch(x, y, out)
        return out.copy_to_host()

    return call


@dataclass(frozen=True)
class Reduce(Job):
    axis: int | Shape | None = None
    data: str = ""  # a key of DATA
    masked: bool = False
    sliced: bool = False  # the ends of each row are left out
    mixed: bool = False  # the second operand is float64
    strategy: str = ""
    library: str = "PyTorch"  # that holds gpureduce's input on a GPU
    uploads: bool = False  # host data goes through the GPU
    with_read_rate: bool = False  # also times a kernel that only reads

    @property
    def needs(self) -> list[str]:
        holder = {"CuPy": ["cupy"], "Numba": ["cupy", "numba"]}.get(self.library, [])
        return [*super().needs, *holder, *["ml_dtypes"] * (self.dtype == "bfloat16")]

    @property
    def needs_gpu(self) -> bool:
        return self.on_gpu or self.uploads

    @property
    def axes(self) -> Shape:
        if self.function == "sum_columns":
            return (0,)
        if self.axis is None:
            return tuple(range(len(self.shape) - (self.function == "mean_vector")))
        return self.axis if isinstance(self.axis, tuple) else (self.axis,)

    @property
    def options(self) -> dict[str, Any]:
        # Sums of timestamps overflow, so they are asked to wrap around, as the peers' do.
        wraps = self.data == "timestamps" and self.function in ("sum", "vecdot")
        options = {
            "q": _FRACTIONS if self.function == "quantile" else None,
            "axis": self.axis,
            "dtype": "int64" if wraps else None,
            "strategy": self.strategy or None,
            "device": "cuda" if self.uploads else None,
        }
        return {name: value for name, value in options.items() if value is not None}

    def describe(self) -> tuple[str, list[str]]:
        arguments = ["x, y" if self.function in _OF_TWO else "a" + "[:, 1:-1]" * self.sliced]
        arguments += [f"{name}={value!r}".replace("'", '"') for name, value in self.options.items()]
        notes = [self.data, "y in float64" * self.mixed]
        notes.append(f"held by {self.library}" * (self.library != "PyTorch"))
        call = f"{self.function}({', '.join(arguments + ['where=mask'] * self.masked)})"
        return call, [note for note in notes if note]

    def draw(self, source: Source) -> list[Any]:
        types = [self.dtype, "float64" if self.mixed else self.dtype]
        count, draw = 1 + (self.function in _OF_TWO), DATA[self.data]
        return [cast(draw(source, self.shape, t, self.axes[0]), t) for t in types[:count]]

    def elements_of(self, index: Shape, array: Any) -> Any:
        """Return the elements that make the result at the index, as a vector."""
        kept = iter(index)
        chosen = (slice(None) if axis in self.axes else next(kept) for axis in range(array.ndim))
        return array[tuple(chosen)].reshape(-1)

    def is_right(self, arrays: list[Any], index: Shape, result: Any) -> bool:
        """The last of the arrays is the mask, if the job has one."""
        values, *others = (self.elements_of(index, array) for array in arrays)
        values = values[others.pop()] if self.masked else values
        if self.function == "count_leq":
            return bool(result == int((values <= others[0]).sum()))
        if self.function.startswith("nan"):
            values = values[values == values]
        elif "NaN" in self.data and (values != values).any():
            return math.isnan(result)
        elif "infinity" in self.data:
            return bool(result == math.inf)
        name = _STATISTICS.get(self.function, self.function.removeprefix("nan"))
        return is_statistic(result, name, values, *others)

    def usual_way(self, xp: Any) -> Callable[..., Any]:
        """Return the job as people write it, with the casts that the library asks for."""
        name, is_torch = _STATISTICS.get(self.function, self.function), xp.__name__ == "torch"
        options: dict[str, Any] = {"axis": self.axes if len(self.axes) > 1 else self.axes[0]}
        options = {} if len(self.axes) == len(self.shape) else options
        if self.function == "count_leq":
            return lambda x, y: xp.count_nonzero(x <= y, **options)
        if self.function == "dot":
            return partial(xp.dot)
        if self.function == "vecdot":
            if "float" in self.dtype and (is_torch or self.dtype != "bfloat16"):
                return partial(xp.linalg.vecdot, **{"dim" if is_torch else "axis": self.axis})
            return lambda x, y: (x * y).sum(**options)
        if is_torch and name in ("var", "std"):
            options["correction"] = 0
        name = {"max": "amax", "norm": "vector_norm" if options else "norm"}.get(name, name)
        function = partial(getattr(xp.linalg if "norm" in name else xp, name), **options)
        needs_float = self.function in ("mean", "var", "std", "norm") and "float" not in self.dtype
        if is_torch and (needs_float or (name, self.dtype) == ("argmax", "bool")):
            return lambda a: function(a.float())
        return (lambda a: function(a[:, 1:-1])) if self.sliced else function

    def _uploading(self, arrays: list[Any]) -> Call:
        cupy = installed("cupy")
        return lambda: self.usual_way(cupy)(*map(cupy.asarray, arrays)).get()

    def peers(self, arrays: list[Any]) -> Peers:
        if self.strategy or self.library == "Numba":
            return {"Numba": partial(_count_in_numba, *arrays)} if installed("numba.cuda") else {}
        if self.uploads:
            return {"CuPy": partial(self._uploading, arrays)}
        names = ["CuPy", "PyTorch", "JAX"] if self.on_gpu else ["NumPy", "PyTorch"]
        if self.on_gpu and len(self.shape) > 1 and self.axes == (len(self.shape) - 1,):
            names.append("CuPy, without CUB")  # which can be faster on short rows
        return written_in(names, self.usual_way, *arrays)

    def prepare(self, source: Source) -> Trial:
        drawn = self.draw(source)
        arrays = [array[:, 1:-1] if self.sliced else array for array in drawn]
        masks = [source.uniform(self.shape) < 0.7] if self.masked else []
        held = [held_by(self.library, array) if self.on_gpu else array for array in arrays]
        options = self.options | ({"where": masks[0]} if masks else {})
        grids = (4, 8, 32, 128) if self.with_read_rate and installed("cupy") else ()
        return Trial(
            partial(getattr(gpureduce, self.function), *held, **options),
            partial(holds_for_sample, partial(self.is_right, arrays + masks)),
            arrays + masks,
            self.peers(drawn),
            {f"only reading, {n}": partial(_only_reading, arrays[0], n) for n in grids},
        )


def _logsumexp_in_numpy(array: Any, axis: int | Shape | None) -> Any:
    top = array.max(axis, keepdims=True)
    return np.log(np.exp(array - top).sum(axis)) + top.squeeze(axis)


@dataclass(frozen=True)
class Lines(Reduce):
    """`cumsum`, the quantiles and `logsumexp`."""

    def is_right(self, arrays: list[Any], index: Shape, result: Any) -> bool:
        (array,), axis = arrays, self.axes[0]
        if self.function == "cumsum":
            line = self.elements_of(index[:axis] + index[axis + 1 :], array)
            return is_statistic(result, "sum", line[: index[axis] + 1])
        if self.function == "quantile":
            return is_quantile(result, self.elements_of(index[1:], array), _FRACTIONS[index[0]])
        if self.function == "logsumexp":  # which is not rounded once
            line = on_host(self.elements_of(index, array)).astype(float)
            unit = float(np.spacing(result.dtype.type(max(abs(float(result)), abs(line.max())))))
            return abs(float(result) - math.log(math.fsum(np.exp(line)))) <= 4 * unit
        return super().is_right(arrays, index, result)

    def usual_way(self, xp: Any) -> Callable[..., Any]:
        if xp.__name__ == "torch":
            function = getattr(xp, self.function)
            if self.function == "quantile":  # PyTorch's own refuses large arrays
                places = [int(q * (self.shape[0] - 1)) for q in _FRACTIONS]
                return lambda a: a.sort().values[places]
            if "median" not in self.function:
                return partial(function, dim=self.axes[0])
            return function if self.axis is None else lambda a: function(a, self.axis).values
        if self.function == "quantile":
            return partial(xp.quantile, q=xp.array(_FRACTIONS, self.dtype))
        if self.function == "logsumexp" and xp is np:
            return partial(_logsumexp_in_numpy, axis=self.axis)
        if self.function == "logsumexp":
            xp = installed("cupyx.scipy.special" if xp.__name__ == "cupy" else "jax.scipy.special")
        return partial(getattr(xp, self.function), axis=self.axis)

    def peers(self, arrays: list[Any]) -> Peers:
        names = ["PyTorch", "JAX" if self.on_gpu else "NumPy"]
        # CuPy selects from one line at a time, which takes minutes for many. It scans no bfloat16.
        is_quick = self.function != "median" or self.axis is None
        names += ["CuPy"] * (self.on_gpu and is_quick and self.dtype != "bfloat16")
        return written_in(names, self.usual_way, *arrays)


@dataclass(frozen=True)
class Quantiles(Lines):
    """So many evenly spaced quantiles, along one axis."""

    count: int = 1

    @property
    def fractions(self) -> list[float]:
        return [(n + 1) / (self.count + 1) for n in range(self.count)]

    @property
    def options(self) -> dict[str, Any]:
        return {"q": self.fractions, "axis": self.axis}

    def describe(self) -> tuple[str, list[str]]:
        return f"quantile(a, q, axis={self.axis})", [f"{self.count} in q"]

    def is_right(self, arrays: list[Any], index: Shape, result: Any) -> bool:
        return is_quantile(result, self.elements_of(index[1:], arrays[0]), self.fractions[index[0]])

    def usual_way(self, xp: Any) -> Callable[..., Any]:
        (axis,) = self.axes
        if xp.__name__ != "torch":
            return partial(xp.quantile, q=xp.array(self.fractions), axis=axis)
        # PyTorch's own refuses large arrays and 16-bit floats.
        places = [int(q * (self.shape[axis] - 1)) for q in self.fractions]
        return lambda a: a.sort(axis).values.movedim(axis, 0)[places]


@dataclass(frozen=True)
class Accumulate(Reduce):
    """`Accumulator.add`. The peer of a chunk of one row is `+=`."""

    def describe(self) -> tuple[str, list[str]]:
        return f"Accumulator({self.axis}{', variance=True' * (self.function == 'var')}).add(a)", []

    def prepare(self, source: Source) -> Trial:
        (array,) = self.draw(source)
        accumulator = gpureduce.Accumulator(self.axis, variance=self.function == "var")
        is_right = partial(self.is_right, [array])

        def add() -> None:
            accumulator.add(array)

        return Trial(
            add,
            lambda _: holds_for_sample(is_right, getattr(accumulator, self.function)()),
            [array],
            {"NumPy": lambda: partial(array[0].copy().__iadd__, array[0])}
            if len(array) == 1
            else {},
        )


@dataclass(frozen=True)
class OnDask(Reduce):
    chunk_rows: int = 1

    @property
    def needs(self) -> list[str]:
        return ["dask"]

    def describe(self) -> tuple[str, list[str]]:
        return super().describe()[0], [f"a Dask array in chunks of {self.chunk_rows} rows"]

    def prepare(self, source: Source) -> Trial:
        (array,) = self.draw(source)
        chunks = (self.chunk_rows, *self.shape[1:])
        lazy = installed("dask.array").from_array(array, chunks, name=False)
        ours, theirs = (
            partial(
                getattr(module, self.function)(lazy, self.axis).compute, num_workers=self.threads
            )
            for module in (gpureduce, installed("dask.array"))
        )
        is_right = partial(holds_for_sample, partial(self.is_right, [array]))
        return Trial(ours, is_right, [array], {"Dask": lambda: theirs})
