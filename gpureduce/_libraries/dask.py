"""Dask, whose arrays are never loaded here. gpureduce._dask reduces them chunk by chunk."""

from typing import Any

from gpureduce._libraries import IsLazyError, Library, is_lazy


def export(given: Any, name: str, _stream: int) -> object:
    if not is_lazy(given):
        raise TypeError(f"{name} is from Dask, but is no array; try its to_dask_array()")
    raise IsLazyError(f"{name} is a Dask array, which is not loaded whole; compute it first")


ARRAY_TYPES = object
LIBRARY = Library(export)
