"""Has the extension check a call without running it, for the routes that then run it in parts."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gpureduce import _core
from gpureduce._arrays.labels import check_indexes
from gpureduce._base.operations import StateKind

ROLES = ("x", "y", "where", "weights")


class ResultSpec(NamedTuple):
    """What the extension makes of the arguments."""

    kind: StateKind
    shape: tuple[int, ...]  # that the operands broadcast to
    reduced_mask: int
    x_places: tuple[int, ...] | None  # where its axes go, if they are not the last ones
    y_places: tuple[int, ...] | None
    weight_places: tuple[int, ...] | None
    result_code: int
    result_count: int
    is_checked: bool  # the host must wait to hear whether an integer result is sound
    unknown: tuple[int, ...] = ()  # the axes whose length is made up

    @property
    def reduced(self) -> tuple[int, ...]:
        return tuple(axis for axis in range(len(self.shape)) if self.reduced_mask >> axis & 1)

    @property
    def operation(self) -> int:
        return self.kind[0]

    def check_indexes(self, given: list[Any]) -> None:
        placed = [self.x_places, self.y_places, None, self.weight_places]
        check_indexes(len(self.shape), *zip(ROLES, given, placed, strict=True))

    def places(self, operands: list[Any]) -> tuple[tuple[int, ...] | None, ...]:
        """Where the axes of each operand go; None for one that is no array."""
        ndim, placed = len(self.shape), [self.x_places, self.y_places, None, self.weight_places]
        return tuple(
            None if is_scalar_operand(a) else own or tuple(range(ndim - a.ndim, ndim))
            for a, own in zip(operands, placed, strict=True)
        )


def take_weights(options: dict[str, Any]) -> Any:
    """Take out the weights that are to be cut with the labels. Those of indices stay whole."""
    grouping = options.get("groups")
    stay = grouping is not None and grouping.weighs_entries and grouping.indices is not None
    return None if stay else options.pop("weights", None)


def outline_of(operation: int, operands: list[Any], *rest: Any, **options: Any) -> ResultSpec:
    """Check a call, whose operands are in the order of ROLES."""
    x, y, where, weights = operands
    return ResultSpec(
        *_core.outline(operation, x, y, where, *rest, **{"weights": weights} | options)
    )


def with_checks(options: dict[str, Any], dtype: object, out: object) -> dict[str, Any]:
    """The calls on blocks name a type, and must still check for an overflow if the user did not."""
    is_named = dtype is not None or out is not None
    return {"checks": None if is_named else True} | options | {"as_plain": True}


def with_units(operands: Sequence[Any]) -> tuple[Any, Any]:
    """Return the two operands whose units matter. Labels have none."""
    x, y, _, weights = operands
    return x, y if weights is None else weights


def is_scalar_operand(given: object) -> bool:
    """Whether it is a built-in number or None, which every block's call gets as it is."""
    return given is None or type(given) in (bool, int, float)


def stand_in(shape: Sequence[int], dtype: Any) -> Any:
    """Return an array that takes no memory, to check a call with."""
    return np.broadcast_to(np.zeros((), dtype), shape)
