"""The real or the imaginary parts of a complex array of any library, as a view of it."""

from typing import Any, NamedTuple

from gpureduce._arrays.adapter import PART, Adapter, indexes_of


class Part(NamedTuple):
    """Results are of the library of ``array``."""

    array: Any
    is_imaginary: bool


def export(part: Part, _name: str, _stream: int) -> object:
    return PART, *part


ADAPTER = Adapter(export, indexes=lambda part: indexes_of(part.array))
