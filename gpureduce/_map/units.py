"""Follows the units of quantities through a formula, by asking their library at each operator."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce._arrays.units import SAMPLES, ask_library, common_unit, named, require_same
from gpureduce._base.dtypes import BOOL
from gpureduce._map.program import CONSTANT, SOURCE, Node, nodes_of
from gpureduce._map.promotion import value_of

# Both operands of these share a unit, so a plain operand is a magnitude in the other's unit.
_OF_LIKE_OPERANDS = {"add", "subtract", "minimum", "maximum", "remainder", "floor_divide"}
_PRODUCTS = {"multiply": operator.mul, "divide": operator.truediv}


def _answer(name: str, given: list[object], samples: Sequence[object]) -> tuple[Any, bool]:
    try:
        return ask_library(getattr(np, name), given, samples)
    except Exception as error:  # the libraries' errors have no other base in common
        if name in _OF_LIKE_OPERANDS and any(unit is None for unit in given):
            return _answer(name, [common_unit(given, name)] * 2, samples)
        units = " and ".join(named(unit) for unit in given if unit is not None)
        raise ValueError(f"{name} in a map cannot take the unit {units}: {error}") from error


def _unit_of(node: Node, nodes: list[Node], given: list[Any]) -> object:
    name, samples = node.name, SAMPLES
    if all(unit is None for unit in given):
        return None
    if name in ("cast", "where") or node.code == BOOL:
        require_same(f"one operand of {name}", given[-2:][0], "the other", given[-1])
        return None if node.code == BOOL else common_unit(given, name)
    if name == "power" and (exponent := nodes[node.b]).operator == CONSTANT:
        samples = (SAMPLES[0], value_of(exponent.bits, exponent.code).item())
    unit, is_unconverted = _answer(name, given, samples)
    if is_unconverted and unit is None and len(given) == 1:
        # unyt ignores the unit here, since its own quotient would have cancelled one like m/km.
        is_unconverted = ask_library(np.multiply, [given[0], given[0] ** 0])[1]
    if is_unconverted:
        return unit
    if name in _PRODUCTS and all(unit is not None for unit in given):
        return _PRODUCTS[name](*given)  # the library has cancelled a part of it
    require_same(f"one operand of {name}", given[0], "the other", given[-1])
    raise ValueError(
        f"{name} in a map would have to convert the unit {named(common_unit(given, name))}; "
        "gpureduce reads magnitudes, so convert the quantity first"
    )


def unit_of_terms(program: bytes, of_arrays: Sequence[object]) -> object:
    """Return the unit of the result, or None. Raise ValueError where magnitudes will not do."""
    if all(unit is None for unit in of_arrays):
        return None
    nodes = list(nodes_of(program))
    units: list[object] = []
    for node in nodes:
        given = [units[operand] for operand in node.operands]
        units.append(of_arrays[node.a] if node.operator == SOURCE else _unit_of(node, nodes, given))
    return units[-1]
