"""Each job as people write it with the other libraries."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from benchmarks.contenders import Call, chunked, convert, then_synchronise
from benchmarks.inputs import HISTOGRAM_RANGE, Inputs
from benchmarks.libraries import installed
from benchmarks.rows import Row


def _group_sum(xp: Any, size: int, values: Any, labels: Any) -> Any:
    shape = (size, *values.shape[1:])
    if xp.__name__ == "torch":
        return values.new_zeros(shape).index_add_(0, labels, values)
    if xp.__name__ == "jax.numpy":
        return xp.zeros(shape, values.dtype).at[labels].add(values)
    if values.ndim == 1:
        return xp.bincount(labels, values, size)
    sums = xp.zeros(shape, values.dtype)
    xp.add.at(sums, labels, values)
    return sums


def _usual_grouping(row: Row, xp: Any) -> Callable[..., Any]:
    size = row.groups
    if row.function == "histogram":
        if xp.__name__ == "torch":
            return lambda a: xp.histc(a, size, *HISTOGRAM_RANGE)
        return lambda a: xp.histogram(a, size, HISTOGRAM_RANGE)[0]
    length = {"length" if xp.__name__ == "jax.numpy" else "minlength": size}
    count: Callable[..., Any] = partial(xp.bincount, **length)
    if row.function == "bincount":
        return count
    total = partial(_group_sum, xp, size)
    if row.function == "group_sum":
        return total
    return lambda values, labels: total(values, labels) / count(labels)[:, None]


def _usual_way(row: Row, xp: Any) -> Callable[..., Any]:
    if row.groups:
        return _usual_grouping(row, xp)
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
    x, y = (convert("numba", array) for array in inputs.arrays)
    out = installed("numba.cuda").to_device(np.zeros(1))
    launch = _numba_count_kernel()[-(-x.size // 256), 256]

    def call() -> Any:
        launch(x, y, out)
        return out.copy_to_host()

    return call


def _gpu_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    calls = {"cupy": then_synchronise(partial(_usual_way(row, inputs.xp), *inputs.arrays))}
    if torch := installed("torch"):
        tensors = [convert("torch", array) for array in inputs.arrays]
        calls["torch"] = then_synchronise(partial(_usual_way(row, torch), *tensors))
    if jax := installed("jax"):
        view = row.twist == "view"
        whole = [inputs.xp.pad(a, [(0, 0), (1, 1)]) if view else a for a in inputs.arrays]
        held = list(map(jax.dlpack.from_dlpack, whole))
        usual = _usual_way(row, jax.numpy)
        jitted = jax.jit((lambda a: usual(a[..., 1:-1])) if view else usual)
        calls["jax"] = lambda: jitted(*held).block_until_ready()
    return calls


def _host_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    if row.section == "staged":
        cupy = installed("cupy")
        return {"cupy": lambda: _usual_way(row, cupy)(*map(cupy.asarray, inputs.arrays)).get()}
    calls: dict[str, Call] = {"numpy": partial(_usual_way(row, np), *inputs.arrays)}
    if row.threads is None and (torch := installed("torch")):
        calls["torch"] = partial(_usual_way(row, torch), *map(torch.from_numpy, inputs.arrays))
    return calls


def peer_calls(row: Row, inputs: Inputs) -> dict[str, Call]:
    if row.twist == "frame":
        frame = inputs.arrays[0][0]
        return {"numpy": partial(frame.copy().__iadd__, frame)}
    if row.twist in ("chunked", "steps"):
        lazy = getattr(chunked(row, inputs.arrays[0]), row.function)(row.axis)
        return {"dask": partial(lazy.compute, num_workers=row.threads)}
    is_plotted = row.section != "width" or row.dtype == "float32"
    if row.section == "twist" or row.twist not in ("", "view", "decided") or not is_plotted:
        return {}
    if row.section == "strategy" or row.library == "numba":
        return {"numba": _numba_count(inputs)} if installed("numba.cuda") else {}
    return (_host_peers if row.library == "numpy" else _gpu_peers)(row, inputs)
