"""gpureduce's Expression. The extension reads each of its arrays through that array's library."""

from gpureduce._libraries import COMPUTED, AxisIndex, Library
from gpureduce._map.expression import Expression


def export(expression: Expression, _name: str, _stream: int) -> object:
    return COMPUTED, expression._program, expression._arrays


def axis_indexes(expression: Expression) -> list[AxisIndex]:
    return list(expression._indexes)


def unit(expression: Expression, _name: str) -> object:
    return expression._unit


ARRAY_TYPES = Expression
LIBRARY = Library(export, indexes=axis_indexes, unit=unit)
