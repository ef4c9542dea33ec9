"""Each reduction of computed terms as people write it with the other libraries."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import Call, convert, then_synchronise
from benchmarks.formulas import FORMULAS, SOFTENING
from benchmarks.inputs import Inputs
from benchmarks.libraries import installed
from benchmarks.rows import Row

_THREADS = 256


def usual_way(function: str, formula: str, axis: Any, xp: Any) -> Callable[..., Any]:
    terms = FORMULAS[formula].written_with(xp)
    # Along an axis, PyTorch's `max` would find the positions too.
    reduce = getattr(xp, "amax" if function == "max" and axis is not None else function)
    if axis is None:
        return lambda *arrays: reduce(terms(*arrays))
    return lambda *arrays: reduce(terms(*arrays), axis)


def _numba_potential(inputs: Inputs) -> Call:
    """The usual kernel: a thread for each body, which adds in float32 and in order."""
    cuda, softening = installed("numba.cuda"), np.float32(SOFTENING)

    def potential(x: Any, y: Any, z: Any, mass: Any, out: Any) -> None:
        i = cuda.grid(1)
        if i < len(out):
            xi, yi, zi, total = x[i], y[i], z[i], np.float32(0)
            for j in range(len(mass)):
                dx, dy, dz = xi - x[j], yi - y[j], zi - z[j]
                total += mass[j] / math.sqrt(dx * dx + dy * dy + dz * dz + softening)
            out[i] = total

    out = inputs.xp.empty_like(inputs.arrays[-1])
    arrays = [convert("numba", array) for array in (*inputs.arrays[3:], out)]
    launch = cuda.jit(potential)[-(-len(out) // _THREADS), _THREADS]

    def call() -> Any:
        launch(*arrays)
        cuda.synchronize()
        return out

    return call


def _gpu_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    usual, calls = partial(usual_way, row.function, row.formula, row.axis), {}
    compiles = row.section != "map-small"
    if torch := installed("torch"):
        tensors = [convert("torch", array) for array in inputs.arrays]
        calls["torch"] = then_synchronise(partial(usual(torch), *tensors))
        if compiles:
            # The rows share their code, which PyTorch would stop compiling after a few of them.
            torch.compiler.reset()
            compiled = torch.compile(usual(torch), dynamic=False)
            calls["torch.compile"] = then_synchronise(partial(compiled, *tensors))
    # XLA takes minutes to compile the sum over all pairs.
    if compiles and row.formula != "potential" and (jax := installed("jax")):
        held, jitted = list(map(jax.dlpack.from_dlpack, inputs.arrays)), jax.jit(usual(jax.numpy))
        calls["jax"] = lambda: jitted(*held).block_until_ready()
    if row.formula == "potential" and installed("numba.cuda"):
        calls["numba"] = _numba_potential(inputs)
    return calls


def _numba_loop(row: Row) -> Any:
    """A plain loop, whose sum is in float64 and in order."""
    njit = installed("numba").njit(error_model="numpy")
    term = njit(FORMULAS[row.formula].written_with(np))
    start = {"sum": 0.0, "max": np.dtype(row.dtype).type(-np.inf), "count_nonzero": 0}[row.function]
    combine = njit((lambda a, b: max(a, b)) if row.function == "max" else (lambda a, b: a + b))

    def loop(x: Any, y: Any) -> Any:
        result = start
        for i in range(len(x)):
            result = combine(result, term(x[i], y[i]))
        return result

    return njit(loop)


def _numexpr_call(row: Row, x: Any, y: Any) -> Call:
    """NumPy reduces the terms, since numexpr's own reductions are hardly faster, or slower."""
    numexpr, reduce = installed("numexpr"), getattr(np, row.function)
    numexpr.set_num_threads(row.threads)
    return lambda: reduce(numexpr.evaluate(FORMULAS[row.formula].text, {"x": x, "y": y}))


def _host_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    usual = usual_way(row.function, row.formula, row.axis, np)
    calls: dict[str, Call] = {"numpy": partial(usual, *inputs.arrays)}
    if installed("numba"):
        calls["numba"] = partial(_numba_loop(row), *inputs.arrays)
    if installed("numexpr"):
        calls["numexpr"] = _numexpr_call(row, *inputs.arrays)
    return calls


def map_peer_calls(row: Row, inputs: Inputs) -> dict[str, Call]:
    return (_host_peers if row.library == "numpy" else _gpu_peers)(row, inputs)
