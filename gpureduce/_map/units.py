"""Follows the units of quantities through a formula, so that unlike magnitudes are never mixed.

As everywhere, a plain number or array has no unit, and goes with any.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from gpureduce._libraries import package_of
from gpureduce._map.program import CONSTANT, SOURCE, Node, nodes_of
from gpureduce._map.promotion import BOOL, value_of
from gpureduce._units import require_same, symbol

_OF_PURE_NUMBERS = {"exp", "expm1", "log", "log1p", "sin", "cos", "tanh", "power", "exp_of_gap"}
_EXPONENTS = {"square": 2, "sqrt": 0.5}


def _combined(function: Callable[[Any, Any], object], sign: str, first: Any, second: Any) -> object:
    """Units with no arithmetic, or of two libraries, make a name that equals only itself."""
    is_number = isinstance(second, int | float)
    if not isinstance(first, str) and (
        is_number or package_of(type(first)) == package_of(type(second))
    ):
        with suppress(TypeError, ValueError):
            return function(first, second)
    return f"({symbol(first)}){sign}({symbol(second)})"


def _raised(unit: object, exponent: float) -> object:
    return None if unit is None else _combined(operator.pow, "**", unit, exponent)


def _require_pure(name: str, unit: object) -> None:
    pure = ("dimensionless", "rad") if name in ("sin", "cos") else ("dimensionless",)
    if unit is not None and symbol(unit) not in pure:
        raise ValueError(
            f"{name} in a map needs a pure number, and is given the unit '{unit}'; "
            "gpureduce reads magnitudes, so convert the quantity or pass its magnitude"
        )


def _unit_of(node: Node, nodes: list[Node], units: list[object]) -> object:
    name, given = node.name, [units[operand] for operand in node.operands]
    if all(unit is None for unit in given) or name == "sign":
        return None
    if name in _EXPONENTS:
        return _raised(given[0], _EXPONENTS[name])
    if name == "power" and (exponent := nodes[node.b]).operator == CONSTANT:
        return _raised(given[0], float(value_of(exponent.bits, exponent.code).item()))
    if name in _OF_PURE_NUMBERS:
        for unit in given:
            _require_pure(name, unit)
        return None
    if len(given) == 1 or name == "copysign":
        return given[0]
    first, second = given[-2:]
    if name == "multiply" and first is not None and second is not None:
        return _combined(operator.mul, "*", first, second)
    if name in ("divide", "floor_divide") and second is not None:
        if first is None:
            return _raised(second, -1)
        if name == "floor_divide":
            require_same(f"one operand of {name}", first, "the other", second)
        return _combined(operator.truediv, "/", first, second)
    require_same(f"one operand of {name}", first, "the other", second)
    return second if first is None else first


def unit_of_terms(program: bytes, of_arrays: Sequence[object]) -> object:
    """Return the unit of the result, or None. Raise ValueError where units disagree."""
    if all(unit is None for unit in of_arrays):
        return None
    nodes = list(nodes_of(program))
    units: list[object] = []
    for node in nodes:
        unit = of_arrays[node.a] if node.operator == SOURCE else _unit_of(node, nodes, units)
        units.append(None if node.code == BOOL else unit)
    return units[-1]
