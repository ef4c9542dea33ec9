"""The extension's operations: what Python must know of each, and how the lower layers call one."""

from functools import cache
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from gpureduce import _core


class Spacing(NamedTuple):
    """The rule that makes the edges of equal bins: `gr_spacing`, in csrc/numeric/edges.h."""

    start: float
    step: float
    stop: float
    slack: float
    steps_in_float32: bool
    ends_in_float32: bool


class Grouping(NamedTuple):
    """The ``groups=`` of a grouped reduction. C reads the fields by position."""

    size: int
    raises: bool  # at a label that is out of range
    edges: NDArray[Any] | Spacing | None = None  # an array is of float64, int64 or uint64
    density: bool = False
    # With offsets, the labels give only their shape.
    offsets: object = None
    indices: object = None
    weighs_entries: bool = False  # weights lie along the indices, if there are any


class Traits(NamedTuple):
    """What Python must know of an operation, as the extension's table of operations has it."""

    name: str
    finishes: tuple[str, ...]  # what each of its results is, such as "mean"
    has_labelled_axis: bool  # y is labels, which lie along the reduced axes
    is_weighted_by_y: bool  # y is weights, which may have fewer axes than x
    compares_x_with_y: bool
    counts: bool
    finds_positions: bool  # it must know where each element stands
    gives_positions: bool
    chooses: bool  # its result is one of the elements, or lies between two
    needs_elements: bool  # there is no result at all if a reduced axis has length 0
    cure_for_nothing: str  # the end of a message about an output with no element


@cache
def traits_of(operation: int) -> Traits:
    return Traits(*_core.traits(operation))


StateKind: TypeAlias = tuple[int, int, int]  # an operation, and the type codes of its x and y


def run_operation(
    name: str,
    x: object,
    y: object = None,
    *,
    axis: object = None,
    dtype: object = None,
    out: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
    **options: Any,
) -> Any:
    """Run an operation by its name. This serves the layers below the public functions."""
    arguments = (x, y, where, axis, dtype, out, False, device, stream)
    return _core.reduce(_core.OPERATIONS[name], *arguments, **options)
