"""Everything without a module of its own, found by what it offers: a mask, a unit, a protocol."""

from collections.abc import Iterator, Mapping, MappingView, Set
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import (
    CAPSULE,
    DLPACK_GPUS,
    ON_DISK,
    WRAPPED,
    Adapter,
    AxisIndex,
    is_arrow,
    is_from,
    is_lazy,
    is_on_gpu,
    offered,
    unit_of,
)
from gpureduce._arrays.arrow_streams import arrow_reader
from gpureduce._arrays.lists import LISTS, arrays_in_list, as_array, export_list
from gpureduce._arrays.masks import export_with_mask, mask_of
from gpureduce._arrays.stored import as_stored
from gpureduce._arrays.units import common_unit, declared_unit
from gpureduce._base.streams import LEGACY_STREAM

_INTERFACE_KEYS = ("shape", "strides", "typestr", "data", "mask", "stream")


def export_dlpack(array: Any, name: str, stream: int) -> tuple[int, object, int]:
    """Ask for a capsule that is ready on ``stream``, the versioned kind if there is one."""
    stream = stream or LEGACY_STREAM
    try:
        on_gpu = array.__dlpack_device__()[0] in DLPACK_GPUS
        options = {"stream": stream} if on_gpu else {}
        try:
            return CAPSULE, array.__dlpack__(max_version=(1, 0), **options), stream
        except TypeError:
            return CAPSULE, array.__dlpack__(**options), stream
    except (BufferError, AttributeError) as error:
        raise TypeError(f"{name} cannot be exported through DLPack: {error}") from error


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
    if isinstance(given, LISTS):
        return export_list(given, name)
    if (stored := as_stored(given)) is not None:
        return ON_DISK, stored
    if isinstance(given, Iterator | Set | MappingView):
        raise TypeError(
            f"{name} is a {kind.__name__}, and no array; pass list({name}), "
            "or give chunks to Accumulator.extend"
        )
    if isinstance(given, Mapping):
        raise TypeError(f"{name} is a {kind.__name__}, and no array; pass list({name}.values())")
    if hasattr(given, "mask") and not hasattr(given, "__array__") and hasattr(given, "data"):
        return export(given.data, name, 0)  # a container whose mask is not set
    # What an object turns itself into may have a mask.
    return export(as_array(memoryview(given) if kind is bytes else given, name), name, 0)


def _regular(awkward: Any, name: str) -> Any:
    """Return an awkward array as NumPy's, in which None is masked."""
    try:
        return awkward.to_numpy()
    except (TypeError, ValueError) as error:
        raise TypeError(
            f"{name} is an awkward array that is not regular; pass ak.flatten of it, with "
            "Groups.from_offsets for its rows, or ak.pad_none it"
        ) from error


def export(given: object, name: str, stream: int) -> object:
    """Choose the route of one object: the same type may hold host or GPU memory."""
    if type(given) is np.ndarray:
        return given
    if name != "out":  # common kinds that offer nothing
        if isinstance(given, np.generic):
            return np.asarray(given)
        if type(given) in LISTS:
            return export_list(given, name)
    if is_from(given, "awkward"):
        return export(_regular(given, name), name, stream)
    inner = None if isinstance(given, np.ndarray) else offered(given, "magnitude")
    if inner is not None and declared_unit(given) is not None:
        return (WRAPPED, inner) if is_lazy(inner) else export(inner, name, stream)
    if (mask := mask_of(given)) is not None:
        return export_with_mask(given, mask, name)
    interface = getattr(given, "__cuda_array_interface__", None)
    if interface is not None:
        if not isinstance(interface, dict):
            raise ValueError(f"{name} has a malformed __cuda_array_interface__: it is not a dict")
        return {key: interface.get(key) for key in _INTERFACE_KEYS}
    if isinstance(given, np.ndarray):
        return given
    # Arrow comes first, since DLPack has no nulls.
    if is_arrow(given):
        return arrow_reader(name).export(given, name)
    if hasattr(given, "__dlpack__"):
        return export_dlpack(given, name, stream)
    return _export_host(given, name)


def unit(given: object, name: str) -> object:
    if type(given) is np.ndarray or type(given) in (int, float):
        return None
    if isinstance(given, LISTS):
        return common_unit((unit_of(item, name) for item in arrays_in_list(given)), name)
    found = declared_unit(given)
    if found is None and mask_of(given) is not None:  # the mask may be laid over a quantity
        return declared_unit(offered(given, "data"))
    return found


def _is_read_as_arrow(given: object) -> bool:
    return is_arrow(given) and not is_on_gpu(given) and mask_of(given) is None


def category_codes(labels: object) -> tuple[object, int | None]:
    return (
        arrow_reader("labels").category_codes(labels)
        if _is_read_as_arrow(labels)
        else (labels, None)
    )


def axis_indexes(given: object) -> list[AxisIndex]:
    names = arrow_reader("a").column_names(given) if _is_read_as_arrow(given) else None
    return [] if names is None else [AxisIndex(None, None), AxisIndex(None, names)]


ADAPTER = Adapter(
    export,
    indexes=axis_indexes,
    is_annotated=lambda given: unit(given, "a") is not None,
    unit=unit,
    category_codes=category_codes,
)
