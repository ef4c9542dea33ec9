"""Makes the call that a primitive describes, on arrays that nothing is watching."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._autodiff.primitive import Number, Primitive, unflatten
from gpureduce._base.operations import Grouping
from gpureduce._map.promotion import value_of
from gpureduce._rewrites.result_spec import stand_in


def execute(primitive: Primitive, arrays: Sequence[Any], size: int) -> tuple[Any, ...]:
    operands = unflatten(primitive, arrays)
    x, y = (
        value_of(o.bits, o.code) if isinstance(o, Number) else o for o in map(operands.get, "xy")
    )
    if primitive.name == "evaluate":
        return (_core.evaluate(x, None, None, None, False),)
    options: dict[str, Any] = {
        "ddof": primitive.ddof,
        "fill": primitive.fill,
        "initial": primitive.initial,
    }
    if primitive.checks:
        options["checks"] = True
    if primitive.fractions is not None:
        options |= {
            "fractions": np.array(primitive.fractions, np.float64),
            "in_percent": primitive.in_percent,
        }
    if primitive.makes_groups:
        edges = np.array(primitive.edges, primitive.edge_type) if primitive.edges else None
        lists = operands.get("offsets"), operands.get("indices")
        grouping = Grouping(
            size, primitive.raises, edges, primitive.density, *lists, primitive.weighs_entries
        )
        options |= {"groups": grouping, "weights": operands.get("weights")}
    if "offsets" in operands:
        y = stand_in((operands["x"].shape[primitive.axes[0]],), np.int8)
    has_one_axis = primitive.makes_groups or primitive.action in ("cumsum", "argmin", "argmax")
    axis = primitive.axes[0] if has_one_axis else primitive.axes
    keepdims = not primitive.makes_groups and primitive.action != "cumsum"
    where, dtype = operands.get("where", True), _core.TYPE_NAMES[primitive.code]
    operation = _core.OPERATIONS[primitive.name]
    found = _core.reduce(operation, x, y, where, axis, dtype, None, keepdims, None, None, **options)
    return found if isinstance(found, tuple) else (found,)
