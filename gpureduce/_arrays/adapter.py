"""What gpureduce needs to know of an array library, and how to find the adapter that tells it.

An adapter is imported when the first array of its library is seen, so by then the user has imported
that library. The extension caches the choice by array type.
"""

import importlib
import re
from collections.abc import Callable, Sized
from dataclasses import dataclass
from functools import cache, lru_cache
from inspect import isroutine
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

# An export is a NumPy array, a CUDA Array Interface dict, or a tuple that starts with one of these.
CAPSULE = 0  # a DLPack capsule, and the stream on which it is ready
TABLE = 1  # DLPack's C exchange table, the tensor, and what raises the cause if the table fails
MASKED = 2  # values, and a mask that is true where they are missing; on the host, both NumPy's
WRAPPED = 3  # another object, to be exported in its turn
STRIDED = 4  # GPU memory: its address, shape, strides, type code, ordinal and stream
SCATTERED = 5  # a large Frame: reductions take it in pieces, others as WRAPPED
LAZY = 6  # a Dask array, which only a reduction takes, and the message for other calls
COMPUTED = 7  # the nodes of an Expression, and its arrays, each to be exported in its turn
PART = 8  # a complex array, and whether its imaginary parts are meant
TRACED = 9  # an array that PyTorch or JAX traces: a message for a refusal, its shape and type code
ON_DISK = 10  # a Stored: functions that take Dask arrays take it in pieces, others as WRAPPED

DLPACK_GPUS = (2, 13)  # plain and managed CUDA memory

Shape: TypeAlias = tuple[int, ...]
Made: TypeAlias = tuple[object, int] | None  # what `Adapter.empty` returns
_Answer = TypeVar("_Answer")


class AxisIndex(NamedTuple):
    """The name of an axis, and its pandas Index or a tuple of column names. Either may be None."""

    name: object
    values: Any


@dataclass(frozen=True)
class Annotated:
    """An array under the indexes and the unit that are given here, instead of any of its own."""

    array: Any
    indexes: list[AxisIndex]
    unit: object
    missing: Any = None  # a mask, for an array on a GPU


# A function, and the singleton that it returns for a usual array or in a usual situation.
Question: TypeAlias = tuple[Callable[..., object], object]


class Shortcut(NamedTuple):
    """Compiled functions that do the usual work of `export` and `empty`. C reads by position."""

    types: frozenset[type]  # the arrays that it serves, with no subclass
    dtypes: tuple[object, ...]  # by code
    table: object  # DLPack's C exchange table, or None
    dtype_of: Callable[[Any], object]
    of_array: tuple[Question, ...]
    is_trusted: Callable[[], bool]  # whether the next two sets of questions may be left out
    of_user: tuple[Question, ...]  # these too take the array
    of_thread: tuple[Question, ...]
    # For the CPU and for a GPU: what takes a shape, strides and a type, or None; and what gives the
    # ordinal on which that allocates, or None.
    makers: tuple[tuple[Any, Any], tuple[Any, Any]]
    address_of: Callable[[Any], int]


class Adapter(NamedTuple):
    """How to read a library's arrays and make its results. C reads the fields by position."""

    # (array, the argument's name, the call's stream or 0) -> export
    export: Callable[[Any, str, int], object]
    # (input, shape, type code, ordinal or -1, stream) -> a dense array beside the input and its
    # address, or None for a NumPy result
    empty: Callable[[Any, Shape, int, int, int], Made] | None = None
    # (what `empty` made, now computed; the input) -> the result
    deliver: Callable[[Any, Any], object] | None = None
    # Freed memory is reused only by later work on the array's stream.
    stream_ordered: bool = False
    indexes: Callable[[Any], list[AxisIndex]] | None = None
    # (array) -> whether a call on it must go through gpureduce._rewrites.annotated
    is_annotated: Callable[[Any], bool] | None = None
    # (array) -> None, once a call has accepted it as `out`
    will_write: Callable[[Any], None] | None = None
    # (array) -> whether its sums are now to be float32, instead of 16-bit floats
    autocasts: Callable[[Any], bool] | None = None
    shortcut: Shortcut | None = None
    # (array, the argument's name) -> its unit, or None
    unit: Callable[[Any, str], object] | None = None
    nan_is_missing: bool = False
    # (labels) -> the codes and the number of categories, or labels that can be read again and None
    category_codes: Callable[[Any], tuple[object, int | None]] | None = None
    # (array) -> the name of the framework that is tracing it or recording its gradient, or None
    traced_by: Callable[[Any], str | None] | None = None


_ADAPTERS = "gpureduce._arrays.adapters"
_BY_PACKAGE = {
    "cupy": "cupy",
    "dask": "dask",
    "jax": "jax",
    "jaxlib": "jax",
    "numba": "numba",
    "numba_cuda": "numba",
    "pandas": "pandas",
    "polars": "polars",
    "torch": "torch",
    "xarray": "xarray",
}
_BY_CLASS = {
    "Annotated": "annotated",
    "Described": "described",
    "DeviceArray": "device_array",
    "Expression": "gpureduce._map.adapter",
    "Part": "part",
}


def cached_by_type(function: Callable[[type], _Answer]) -> Callable[[type], _Answer]:
    """Remember the answers for so many types, since a program may keep making classes."""
    return lru_cache(256)(function)


def package_of(array_type: type) -> str:
    return str(array_type.__module__).partition(".")[0]


@cached_by_type
def adapter_for(array_type: type) -> Adapter:
    """Return the adapter of an array type, or of the nearest base class that has one."""
    name = "generic"
    for base in reversed(array_type.__mro__):
        package = package_of(base)
        if package == "gpureduce":
            name = _BY_CLASS.get(base.__name__, name)
        name = _BY_PACKAGE.get(package, name)
    if name == "numba" and importlib.import_module("numba").config.ENABLE_CUDASIM:
        name = "numba_simulator"
    module = importlib.import_module(name if "." in name else f"{_ADAPTERS}.{name}")
    # A library's other classes, such as its scalars, are not for its adapter.
    if not issubclass(array_type, getattr(module, "ARRAY_TYPES", object)):
        module = importlib.import_module(f"{_ADAPTERS}.generic")
    adapter: Adapter = module.ADAPTER
    return adapter


def require_version(what: str, library: str, found: str, least: str) -> None:
    present, needed = ([int(n) for n in re.findall(r"\d+", text)[:3]] for text in (found, least))
    if present < needed:
        raise RuntimeError(f"{what} needs {library} {least} or later, and this is {found}")


def is_from(given: object, package: str) -> bool:
    return package in map(package_of, type(given).__mro__)


def offered(given: object, attribute: str) -> Any:
    """Return an attribute, or None if it is absent, a method or a field of records."""
    value = getattr(given, attribute, None)
    if value is None or isroutine(value):
        return None
    fields = getattr(getattr(given, "dtype", None), "names", None)
    return None if fields and attribute in fields else value


def exported(given: object, name: str) -> tuple[Any, Any]:
    """Take off every wrapper, as the extension does. Return the array inside, and its export."""
    export = adapter_for(type(given)).export(given, name, 0)
    if isinstance(export, tuple) and export[0] == LAZY:
        raise TypeError(export[1])
    if isinstance(export, tuple) and export[0] in (WRAPPED, SCATTERED, ON_DISK):
        return exported(export[1], name)
    return given, export


def as_frame(given: object, name: str) -> Any:
    """Return the Frame or the Stored of what is too large to be read whole, or else None."""
    is_frame = isinstance(given, Sized) and (is_arrow(given) or is_from(given, "pandas"))
    if not (is_frame or is_stored(given) or isinstance(given, Annotated)):
        return None
    export = adapter_for(type(given)).export(given, name, 0)
    return export[1] if isinstance(export, tuple) and export[0] in (SCATTERED, ON_DISK) else None


def indexes_of(given: object) -> list[AxisIndex]:
    """Return the index of each of an array's last axes; an empty list if it has none."""
    indexes = adapter_for(type(given)).indexes
    return indexes(given) if indexes else []


def unit_of(given: object, name: str) -> Any:
    """Return the unit of a quantity, or of those inside ``given``, or None."""
    unit = None if given is None else adapter_for(type(given)).unit
    return unit(given, name) if unit else None


def category_codes(labels: object) -> tuple[object, int | None]:
    """Return labels as integers, and their number of categories if they are categorical."""
    codes = None if type(labels) is np.ndarray else adapter_for(type(labels)).category_codes
    return codes(labels) if codes else (labels, None)


@cache
def framework_named(name: str) -> Any:
    return importlib.import_module(f"gpureduce.{name}").FRAMEWORK


def framework_of(given: object) -> Any:
    """Return the `Framework` that records an array's gradient or is tracing it, or None."""
    traced_by = adapter_for(type(given)).traced_by
    name = traced_by(given) if traced_by else None
    return framework_named(name) if name else None


def cannot_wait(name: str, tracer: str) -> str:
    return (
        f"{name} is being traced by {tracer}, and a trace cannot wait for data. Give groups size= "
        'and mode="drop", bincount minlength=, and histogram range=; stack a list into one array; '
        "and use an Accumulator or a Tally outside the trace"
    )


def unwrapped(given: Any) -> Any:
    """Return the array in an Annotated or an xarray object, or the Dask array in a quantity."""
    if isinstance(given, Annotated) and given.missing is None:
        given = given.array
    array = given.data if is_from(given, "xarray") and hasattr(given, "data") else given
    if hasattr(type(array), "magnitude") and is_lazy(array.magnitude):
        return array.magnitude
    return array


def is_on_gpu(given: Any) -> bool:
    if hasattr(given, "__cuda_array_interface__"):
        return True
    try:
        return given.__dlpack_device__()[0] in DLPACK_GPUS
    except (AttributeError, BufferError, TypeError, ValueError):
        return False  # what DLPack cannot describe is refused, if at all, by its own export


def is_arrow(given: object) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def is_stored(given: object) -> bool:
    """Whether it is an array on disk."""
    array_type = type(given)
    if package_of(array_type) in ("h5py", "netCDF4", "zarr"):
        return hasattr(array_type, "shape")
    return hasattr(array_type, "is_on_disk")


def is_lazy(given: object) -> bool:
    return hasattr(type(given), "__dask_graph__") and hasattr(type(given), "numblocks")
