"""Everything without a module of its own: the two protocols, masked arrays, buffers and lists."""

from typing import Any

import numpy as np

from gpureduce._libraries import CAPSULE, MASKED, Library, is_from, is_lazy, library_for, unwrapped
from gpureduce._streams import LEGACY_STREAM

_DLPACK_GPUS = (2, 13)  # plain and managed CUDA memory
_INTERFACE_KEYS = ("shape", "strides", "typestr", "data", "mask", "stream")


def export_dlpack(array: Any, name: str, stream: int) -> tuple[int, object, int]:
    """Ask for a capsule that is ready on ``stream``, the versioned kind if there is one."""
    stream = stream or LEGACY_STREAM
    try:
        on_gpu = array.__dlpack_device__()[0] in _DLPACK_GPUS
        options = {"stream": stream} if on_gpu else {}
        try:
            return CAPSULE, array.__dlpack__(max_version=(1, 0), **options), stream
        except TypeError:
            return CAPSULE, array.__dlpack__(**options), stream
    except (BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be exported through DLPack: {error}") from error


def export_masked(values: Any, missing: Any, name: str) -> object:
    """Export NumPy values with a mask of the missing ones. A missing ``where`` is false."""
    if name == "where" and values.dtype == np.bool_:
        return values & ~missing
    return MASKED, values, missing


def _is_masked(kind: type) -> bool:
    # By name, so that numpy.ma is not imported for people who do not use it.
    return any(base.__name__ == "MaskedArray" for base in kind.__mro__)


def _samples(sequence: list[Any] | tuple[Any, ...], depth: int = 0) -> list[Any]:
    """Return the arrays in nested lists, and anything else that is not a plain number."""
    if depth > 64 or set(map(type, sequence)) <= {bool, int, float}:
        return []
    found = []
    for item in sequence:
        if isinstance(item, list | tuple):
            found += _samples(item, depth + 1)
        elif not isinstance(item, np.generic):
            found.append(item)
    return found


def _is_on_gpu(item: Any) -> bool:
    if isinstance(item, np.ndarray) or not hasattr(item, "__dlpack_device__"):
        return hasattr(item, "__cuda_array_interface__")
    return item.__dlpack_device__()[0] in _DLPACK_GPUS


def _may_be_masked(item: Any) -> bool:
    return _is_masked(type(item)) or (is_from(item, "pandas") and hasattr(item, "to_numpy"))


def _split_masked(item: Any, name: str) -> tuple[Any, Any]:
    if isinstance(item, list | tuple):
        pairs = [_split_masked(part, name) for part in item]
        return [values for values, _ in pairs], [mask for _, mask in pairs]
    if item is np.ma.masked:  # a float64, which would round the integers beside it
        return False, True
    if is_from(item, "pandas"):
        export: Any = library_for(type(item)).export(item, name, 0)
        item = np.ma.MaskedArray(*export[1:]) if isinstance(export, tuple) else export
    return np.ma.getdata(item), np.ma.getmaskarray(item)


def _as_array(given: object, name: str) -> Any:
    try:
        return np.asarray(given)
    except ValueError as error:
        problem = "is ragged" if "inhomogeneous" in str(error) else "is not an array"
        raise ValueError(f"{name} {problem}: {error}") from error


def _export_list(sequence: list[Any] | tuple[Any, ...], name: str) -> object:
    samples = _samples(sequence)
    if any(map(_is_on_gpu, samples)):
        raise TypeError(
            f"{name} is a list of GPU arrays; stack them into one, or feed them to an Accumulator"
        )
    if any(is_lazy(unwrapped(sample)) for sample in samples):
        raise TypeError(f"{name} is a list of Dask arrays; stack them into one")
    if any(map(_may_be_masked, {type(sample): sample for sample in samples}.values())):
        values, missing = _split_masked(sequence, name)
        return export_masked(_as_array(values, name), _as_array(missing, name), name)
    array = _as_array(sequence, name)
    # NumPy takes [1, 0] and [] as masks, but no array of numbers.
    return array != 0 if name == "where" and (array.dtype.kind == "i" or not array.size) else array


def _export_host(given: Any, name: str) -> object:
    kind = type(given)
    package = kind.__module__.partition(".")[0]
    if package == "sparse" or kind.__module__.startswith(("scipy.sparse", "cupyx.scipy.sparse")):
        raise TypeError(f"{name} is sparse; pass its stored values, or a dense copy")
    if hasattr(given, "__dask_graph__"):
        raise TypeError(f"{name} is a Dask collection, which is not loaded whole; compute it first")
    if name == "out":
        try:
            return np.asarray(memoryview(given))
        except TypeError:
            raise TypeError(f"out must be an array to write to, not {kind.__name__}") from None
    if isinstance(given, list | tuple):
        return _export_list(given, name)
    return _as_array(memoryview(given) if kind is bytes else given, name)


def export(given: Any, name: str, stream: int) -> object:
    """Choose the route of one object: the same type may hold host or GPU memory."""
    interface = getattr(given, "__cuda_array_interface__", None)
    if interface is not None:
        if not isinstance(interface, dict):
            raise ValueError(f"{name} has a malformed __cuda_array_interface__: it is not a dict")
        return {key: interface.get(key) for key in _INTERFACE_KEYS}
    if isinstance(given, np.ndarray):
        if not _is_masked(type(given)):
            return given
        missing = np.ma.getmask(given)
        if name == "out":
            raise TypeError("out cannot be a masked array, whose mask would be left as it was")
        values = np.ma.getdata(given)
        return (
            values if missing is np.ma.nomask else export_masked(values, np.asarray(missing), name)
        )
    if hasattr(given, "__dlpack__"):
        return export_dlpack(given, name, stream)
    return _export_host(given, name)


LIBRARY = Library(export)
