"""The one description of a reduction, which every route through Python takes.

A public function hands its arguments straight to the extension, since a small call has no time for
more. They become a `Call` only if the extension hands them back.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._base.operations import OPERATIONS, Grouping, Operation, Window

# The arrays that a call reads. Saved programs list them in this order.
ROLES = ("x", "y", "weights", "where", "offsets", "indices", "initial")
OPERAND_ROLES = ROLES[:4]  # those that broadcast, and so can be cut into blocks together


class Call(NamedTuple):
    """The arguments of `gpureduce._core.reduce`, as the user gave them until they are checked.

    C reads the fields by position.
    """

    operation: Operation
    x: Any
    y: Any = None  # the labels, the weights, or what x is compared with
    where: Any = True
    axis: Any = None
    dtype: object = None
    out: Any = None
    keepdims: object = False
    device: str | None = None
    stream: object = None
    # A public function passes the few that it needs of the remaining fields by name.
    weights: Any = None  # of a grouped reduction, whose y is the labels
    groups: Grouping | None = None
    ddof: float = 0
    fill: object = None
    initial: Any = None
    fractions: NDArray[np.float64] | None = None  # of quantiles
    in_percent: bool = False  # the fractions are out of 100
    strategy: str = "auto"
    # A block's start along each reduced axis, and the lengths of the whole array along those axes.
    part: tuple[Sequence[int], Sequence[int]] | None = None
    carry_ins: object = None  # of a scan: the states of all that lies before a block
    window: Window | None = None
    # True checks for an overflow although dtype is given, and False checks no integer result.
    checks: bool | None = None
    as_plain: bool = False  # the rewrite for units and missing NaNs is already done

    def run(self) -> Any:
        return _core.reduce(*self)

    @property
    def weighs_indices(self) -> bool:
        """Whether the weights lie along the indices of the groups, and so are no operand."""
        groups = self.groups
        return groups is not None and groups.weighs_entries and groups.indices is not None

    @property
    def has_initial_array(self) -> bool:
        """Whether each group's sum starts from an element of an array, and not from one number."""
        return self.groups is not None and type(self.initial) not in (type(None), int, float)

    @property
    def operands(self) -> list[Any]:
        """The arguments that have the OPERAND_ROLES."""
        return [self.x, self.y, None if self.weighs_indices else self.weights, self.where]

    def with_operands(self, operands: Sequence[object]) -> Self:
        x, y, weights, where = operands
        weights = self.weights if self.weighs_indices else weights
        return self._replace(x=x, y=y, weights=weights, where=where)

    @property
    def checks_once_typed(self) -> bool | None:
        """The ``checks`` to pass once we fill in ``dtype``, which would let an overflow wrap."""
        is_open = self.checks is None and self.dtype is None and self.out is None
        return True if is_open else self.checks


def run_operation(name: str, x: object, y: object = None, **fields: Any) -> Any:
    """Run an operation by its name. This serves the layers below the public functions."""
    return Call(OPERATIONS[name], x, y, **fields).run()
