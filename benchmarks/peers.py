"""Runs a job the way each other library does, at each of its ordinary settings."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from benchmarks.arrays import installed, namespace
from benchmarks.timing import Call, Under

# A way takes a library's namespace, and returns the job as a function of that library's arrays.
Way: TypeAlias = Callable[[Any], Callable[..., Any]]
# A key is a library, perhaps with a comma and a variant. Its value prepares the call.
Peers: TypeAlias = dict[str, Callable[[], Call]]

MODULES = {
    "CuPy": "cupy",
    "PyTorch": "torch",
    "deterministic PyTorch": "torch",
    "torch.compile": "torch",
    "JAX": "jax",
    "Numba": "numba",
    "NumPy": "numpy",
    "pandas": "pandas",
    "numexpr": "numexpr",
    "Dask": "dask.array",
    "float atomic": "cupy",
}


def library_of(peer: str) -> str:
    return peer.partition(",")[0]


def held_by(library: str, array: Any) -> Any:
    """Return the same memory as an array of another library."""
    if library == "CuPy":
        return installed("cupy").from_dlpack(array)
    if library == "Numba":
        return installed("numba.cuda").as_cuda_array(held_by("CuPy", array))
    if library == "JAX":
        return installed("jax").dlpack.from_dlpack(array.contiguous())
    is_shared = library == "PyTorch" and namespace(array) is np
    return installed("torch").from_numpy(array) if is_shared else array


@contextmanager
def deterministic() -> Iterator[None]:
    """PyTorch's deterministic mode, without the filling of new memory that only slows it."""
    torch = installed("torch")
    installed("torch.utils.deterministic").fill_uninitialized_memory = False
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


@contextmanager
def _without_cub() -> Iterator[None]:
    """What an empty CUPY_ACCELERATORS does."""
    switches = installed("cupy._core._accelerator")
    usual = switches.get_routine_accelerators()
    switches.set_routine_accelerators([])
    switches.set_reduction_accelerators([])
    try:
        yield
    finally:
        switches.set_routine_accelerators(usual)
        switches.set_reduction_accelerators(usual)


def _prepare(peer: str, way: Way, arrays: tuple[Any, ...]) -> Call:
    library = library_of(peer)
    module = installed(MODULES[library])
    held = [held_by("PyTorch" if MODULES[library] == "torch" else library, a) for a in arrays]
    if library == "JAX":
        return partial(module.jit(way(module.numpy)), *held)
    if library == "torch.compile":
        # The jobs share their code, which PyTorch would stop compiling after a few of them.
        module.compiler.reset()
        return partial(module.compile(way(module), dynamic=False), *held)
    call = partial(way(module), *held)
    setting = {"deterministic PyTorch": deterministic, "CuPy, without CUB": _without_cub}.get(peer)
    return Under(setting, call) if setting else call


def written_in(peers: list[str], way: Way, *arrays: Any) -> Peers:
    return {peer: partial(_prepare, peer, way, arrays) for peer in peers}
