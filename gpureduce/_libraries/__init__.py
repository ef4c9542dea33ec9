"""What is special to each array library, one small module each.

A module is imported when the first array of its library is seen, so by then the user has imported
that library. The extension caches the choice by array type.
"""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

# An export is a NumPy array, a CUDA Array Interface dict, or a tuple that starts with one of these.
CAPSULE = 0  # a DLPack capsule, and the stream on which it is ready
TABLE = 1  # DLPack's C exchange table, and the tensor
MASKED = 2  # NumPy values, and a NumPy mask that is true where they are missing
WRAPPED = 3  # another object, to be exported in its turn
STRIDED = 4  # GPU memory: its address, shape, strides, type code, ordinal and stream

Shape: TypeAlias = tuple[int, ...]
Made: TypeAlias = tuple[object, int] | None


class IsLazyError(TypeError):
    """What exporting a Dask array raises. A reduction catches it, and builds a graph instead."""


class Label(NamedTuple):
    """The name of an axis and its pandas Index; either may be None."""

    name: object
    values: Any


class Library(NamedTuple):
    """How to read a library's arrays and make its results. C reads the fields by position."""

    # (array, the argument's name, the call's stream or 0) -> export
    export: Callable[[Any, str, int], object]
    # (input, shape, type code, ordinal or -1, stream) -> a dense array beside the input and its
    # address, or None for a NumPy result
    empty: Callable[[Any, Shape, int, int, int], Made] | None = None
    # (what `empty` made, now computed; the input) -> the result
    finish: Callable[[Any, Any], object] | None = None
    # Freed memory is reused only by later work on the array's stream.
    stream_ordered: bool = False
    labels: Callable[[Any], list[Label]] | None = None


_BY_PACKAGE = {
    "cupy": "cupy",
    "dask": "dask",
    "jax": "jax",
    "jaxlib": "jax",
    "numba": "numba",
    "numba_cuda": "numba",
    "pandas": "pandas",
    "torch": "torch",
    "xarray": "xarray",
}
_BY_CLASS = {"Described": "described", "DeviceArray": "own"}


def _package_of(kind: type) -> str:
    return str(kind.__module__).partition(".")[0]


def library_for(kind: type) -> Library:
    """Return the library of an array type, or of the nearest base class that has one."""
    name = "generic"
    for base in reversed(kind.__mro__):
        package = _package_of(base)
        if package == "gpureduce":
            name = _BY_CLASS.get(base.__name__, name)
        name = _BY_PACKAGE.get(package, name)
    module = importlib.import_module(f"{__name__}.{name}")
    library: Library = module.LIBRARY
    if name != "generic" and not issubclass(kind, module.ARRAY_TYPES):
        library = importlib.import_module(f"{__name__}.generic").LIBRARY
    return library


def is_from(given: object, package: str) -> bool:
    return package in map(_package_of, type(given).__mro__)


def unwrapped(given: Any) -> Any:
    """Return the array inside an xarray object, and anything else as it is."""
    return given.data if is_from(given, "xarray") and hasattr(given, "data") else given


def is_lazy(given: object) -> bool:
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "numblocks")
