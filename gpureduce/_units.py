"""Refuses quantities whose magnitudes would be taken together although their units differ.

A plain number or array has no unit to disagree with, and stands for a magnitude.
"""

import operator
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from typing import Any

from gpureduce._arguments import Traits, traits_of
from gpureduce._libraries import is_from, package_of


def symbol(unit: object) -> str:
    text = format(unit, "~") if is_from(unit, "pint") else str(unit)
    return text.replace(" ", "") or "dimensionless"


def _are_same(first: object, second: object) -> bool:
    if package_of(type(first)) == package_of(type(second)):
        with suppress(ValueError):  # pint does not compare across registries
            return bool(first == second)
    return symbol(first) == symbol(second)


def _named(unit: object) -> str:
    text, short = str(unit) or "dimensionless", symbol(unit)
    return f"'{text}'" if text.replace(" ", "") == short else f"'{text}' ({short})"


def require_same(first: str, first_unit: object, second: str, second_unit: object) -> None:
    """Raise ValueError if the two things have units, and those differ."""
    if not (first_unit is None or second_unit is None or _are_same(first_unit, second_unit)):
        raise ValueError(
            f"{first} has the unit {_named(first_unit)}, but {second} has {_named(second_unit)}; "
            "gpureduce reads magnitudes, so convert them to one unit first"
        )


def common_unit(units: Iterable[object], name: str) -> Any:
    """Return the one unit of the parts of an operand, or None if no part has any."""
    common = None
    for unit in units:
        require_same(f"one part of {name}", common, "another", unit)
        common = unit if common is None else common
    return common


def _unit_of_result(traits: Traits, x: Any, y: Any) -> object:
    if traits.counts or (traits.finds_positions and not traits.takes_an_end):
        return None if x is None and y is None else "dimensionless"
    if traits.is_dot_product:
        factors = [unit for unit in (x, y) if unit is not None]
        return reduce(operator.mul, factors) if factors else None
    return x**2 if x is not None and traits.is_variance else x


def check_units(operation: int, x: object, y: object, out: object = None) -> None:
    """Check the units of an operation's arguments, each of which may be None."""
    traits = traits_of(operation)
    if traits.compares_x_with_y:
        require_same("x", x, "y", y)
    if out is not None:
        require_same("the result", _unit_of_result(traits, x, y), "out", out)
