"""Makes the call that a step describes, on arrays that nothing is watching."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._autodiff.step import Number, Step, unflatten
from gpureduce._base.operations import Grouping
from gpureduce._map.promotion import value_of
from gpureduce._rewrites.outline import stand_in


def execute(step: Step, arrays: Sequence[Any], size: int) -> tuple[Any, ...]:
    operands = unflatten(step, arrays)
    x, y = (
        value_of(o.bits, o.code) if isinstance(o, Number) else o for o in map(operands.get, "xy")
    )
    if step.name == "evaluate":
        return (_core.evaluate(x, None, None, None, False),)
    options: dict[str, Any] = {"ddof": step.ddof, "fill": step.fill, "initial": step.initial}
    if step.checks:
        options["checks"] = True
    if step.fractions is not None:
        options |= {
            "fractions": np.array(step.fractions, np.float64),
            "in_percent": step.in_percent,
        }
    if step.makes_groups:
        edges = np.array(step.edges, step.edge_type) if step.edges else None
        lists = operands.get("offsets"), operands.get("indices")
        grouping = Grouping(size, step.raises, edges, step.density, *lists, step.weighs_entries)
        options |= {"groups": grouping, "weights": operands.get("weights")}
    if "offsets" in operands:
        y = stand_in((operands["x"].shape[step.axes[0]],), np.int8)
    has_one_axis = step.makes_groups or step.action in ("cumsum", "argmin", "argmax")
    axis = step.axes[0] if has_one_axis else step.axes
    keepdims = not step.makes_groups and step.action != "cumsum"
    where, dtype = operands.get("where", True), _core.TYPE_NAMES[step.code]
    operation = _core.OPERATIONS[step.name]
    found = _core.reduce(operation, x, y, where, axis, dtype, None, keepdims, None, None, **options)
    return found if isinstance(found, tuple) else (found,)
