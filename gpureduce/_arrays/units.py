"""Quantities. The engine reads their magnitudes, and their own library works out the units.

The library reduces a tiny sample, and our result gets the unit of that answer. Nothing is
converted, so a call that needs a conversion is refused. A plain number or array is a magnitude.
"""

import importlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import is_from, is_lazy, offered, package_of
from gpureduce._base.operations import Operation

# The two operands of a sample differ, so that a library cannot skip a conversion unseen.
SAMPLES = (np.array([2.0, 3.0]), np.array([5.0, 1.5]))
# For each statistic, the NumPy function whose result has the same unit. Any other statistic that
# chooses an element has the unit of np.max.
FUNCTIONS: dict[str, Callable[..., object]] = {
    "sum": np.sum,
    "dot": np.dot,
    "norm": np.linalg.norm,
    "var": np.var,
    "std": np.std,
    **dict.fromkeys(["mean", "weighted mean"], np.mean),
    **dict.fromkeys(["quantile linear", "quantile midpoint"], np.median),
}


def _is_unit(found: object) -> bool:
    """Whether a ``unit`` attribute can make a quantity. A string, for one, is only a note."""
    if found is None or isinstance(found, str) or type(found).__name__ == "UnrecognizedUnit":
        return False
    with suppress(TypeError, ValueError):
        return _offered_unit(quantity(SAMPLES[0], found)) is not None
    return False


def _offered_unit(given: object) -> Any:
    found = offered(given, "unit")
    return offered(given, "units") if found is None else found


def declared_unit(given: object) -> Any:
    """Return the unit that an object offers, or None."""
    found = _offered_unit(given)
    is_known = package_of(type(found)) in ("pint", "unyt")
    return found if is_known or _is_unit(found) else None


def quantity(values: Any, unit: Any) -> Any:
    """Return the values in a unit, without a copy; as they are if either is None."""
    if unit is None or values is None:
        return values
    if is_from(unit, "pint"):
        return unit._REGISTRY.Quantity(values, unit)
    if is_lazy(values):
        if is_from(unit, "unyt") and hasattr(values, "blocks"):
            return importlib.import_module("unyt.dask_array").unyt_from_dask(values, unit)
        return values.map_blocks(partial(quantity, unit=unit), meta=quantity(values._meta, unit))
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.MaskedArray(quantity(values.data, unit), values.mask)
    if is_from(unit, "astropy"):
        kind = importlib.import_module("astropy.units").Quantity
        return kind(np.asarray(values), unit, values.dtype, copy=False, subok=True)
    if is_from(unit, "unyt"):
        unyt = importlib.import_module("unyt")
        return (unyt.unyt_array if np.ndim(values) else unyt.unyt_quantity)(values, unit)
    return values * unit


def _symbol(unit: object) -> str:
    text = format(unit, "~") if is_from(unit, "pint") else str(unit)
    return text.replace(" ", "") or "dimensionless"


def _are_same(first: object, second: object) -> bool:
    if package_of(type(first)) == package_of(type(second)):
        with suppress(ValueError):  # pint does not compare across registries
            return bool(first == second)
    return _symbol(first) == _symbol(second)


def named(unit: object) -> str:
    text, short = str(unit) or "dimensionless", _symbol(unit)
    return f"'{text}'" if text.replace(" ", "") == short else f"'{text}' ({short})"


def require_same(first: str, first_unit: object, second: str, second_unit: object) -> None:
    """Raise ValueError if the two things have units, and those differ."""
    if not (first_unit is None or second_unit is None or _are_same(first_unit, second_unit)):
        raise ValueError(
            f"{first} has the unit {named(first_unit)}, but {second} has {named(second_unit)}; "
            "gpureduce reads magnitudes, so convert them to one unit first"
        )


def common_unit(units: Iterable[object], name: str) -> Any:
    """Return the one unit of the parts of an operand, or None if no part has any."""
    common = None
    for unit in units:
        require_same(f"one part of {name}", common, "another", unit)
        common = unit if common is None else common
    return common


def ask_library(
    function: Callable[..., Any], units: Sequence[object], samples: Sequence[object] = SAMPLES
) -> tuple[Any, bool]:
    """Return the unit of a function's result, and whether the magnitudes alone give its value."""
    given = [unit for unit in units if unit is not None]
    if len({package_of(type(unit)) for unit in given}) > 1:
        raise ValueError(
            f"the units {' and '.join(map(named, given))} are of two libraries; convert to one"
        )
    plain = samples[: len(units)]
    with np.errstate(all="ignore"):
        answer = function(*map(quantity, plain, units))
        magnitude = np.asarray(getattr(answer, "magnitude", answer))
        return declared_unit(answer), bool(np.allclose(magnitude, function(*plain), 1e-12, 0))


def units_of_results(operation: Operation, x: object, y: object) -> list[Any]:
    """Return the unit of each result, or None, from those of the operands."""
    if operation.compares_x_with_y:
        require_same("x", x, "y", y)
    found: list[Any] = []
    for statistic in operation.statistics:
        units = [x, y] if statistic == "dot" else [x]
        if not operation.gives_values or all(unit is None for unit in units):
            found.append(None)
            continue
        function = FUNCTIONS.get(statistic, np.max) if operation.chooses else FUNCTIONS[statistic]
        unit, is_unconverted = ask_library(function, units)
        if statistic == "dot" and not is_unconverted and x is not None and y is not None:
            unit = x * y  # type: ignore[operator]  # the library has cancelled a part of it
        elif not is_unconverted or (statistic in ("sum", "norm") and not _are_same(unit, x)):
            raise ValueError(
                f"magnitudes in {named(x if x is not None else y)} do not add up; "
                "convert them to a linear unit first"
            )
        found.append(unit)
    return found
