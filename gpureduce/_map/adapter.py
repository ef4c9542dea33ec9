"""gpureduce's Expression. The extension reads each of its arrays through that array's adapter."""

from gpureduce._arrays.adapter import COMPUTED, Adapter, AxisIndex, adapter_for
from gpureduce._map.expression import Expression


def export(expression: Expression, _name: str, _stream: int) -> object:
    return COMPUTED, expression._program, expression._arrays


def axis_indexes(expression: Expression) -> list[AxisIndex]:
    return list(expression._indexes)


def unit(expression: Expression, _name: str) -> object:
    return expression._unit


def traced_by(expression: Expression) -> str | None:
    for array in expression._arrays:
        if (asks := adapter_for(type(array)).traced_by) and (name := asks(array)):
            return name
    return None


ADAPTER = Adapter(
    export,
    indexes=axis_indexes,
    is_annotated=lambda terms: terms._unit is not None or bool(terms._indexes),
    unit=unit,
    traced_by=traced_by,
)
