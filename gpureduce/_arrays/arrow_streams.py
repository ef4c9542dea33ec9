"""Reaches Arrow data without importing pyarrow before any is seen."""

from collections.abc import Sized
from typing import Any


def arrow_reader(name: str) -> Any:
    if name == "out":
        raise TypeError("out cannot be Arrow data, as that is immutable")
    try:
        from gpureduce._arrays.adapters import arrow
    except ImportError as error:
        raise TypeError(f"{name} is Arrow data; install pyarrow to read it") from error
    return arrow


def rereadable(array: object, name: str) -> object:
    """Read an Arrow stream now, since it can be read only once. Others stay as they are."""
    is_stream = hasattr(array, "__arrow_c_stream__") and not isinstance(array, Sized)
    return arrow_reader(name).read(array) if is_stream else array
