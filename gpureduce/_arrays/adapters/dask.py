"""Dask, whose arrays are never loaded here. gpureduce._chunked.dask reduces them chunk by chunk."""

from typing import Any

from gpureduce._arrays.adapter import LAZY, Adapter, is_lazy, unit_of
from gpureduce._arrays.units import declared_unit


def export(given: object, name: str, _stream: int) -> object:
    if not is_lazy(given):
        raise TypeError(f"{name} is from Dask, but is no array; try its to_dask_array()")
    return LAZY, f"{name} is a Dask array, which is not loaded whole; compute it first"


def unit(given: Any, name: str) -> object:
    """Return the unit that a subclass declares, or else the unit of the chunks."""
    found = declared_unit(given)
    return unit_of(given._meta, name) if found is None and is_lazy(given) else found


ADAPTER = Adapter(export, is_annotated=lambda given: unit(given, "a") is not None, unit=unit)
