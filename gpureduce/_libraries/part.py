"""The real or the imaginary parts of a complex array of any library, as a view of it."""

from typing import Any, NamedTuple

from gpureduce._libraries import PART, AxisIndex, Library, library_for


class Part(NamedTuple):
    """Results are of the library of ``array``."""

    array: Any
    is_imaginary: bool


def export(part: Part, _name: str, _stream: int) -> object:
    return PART, *part


def axis_indexes(part: Part) -> list[AxisIndex]:
    indexes = library_for(type(part.array)).indexes
    return indexes(part.array) if indexes else []


ARRAY_TYPES = Part
LIBRARY = Library(export, indexes=axis_indexes)
