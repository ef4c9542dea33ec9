"""The types and checks of arguments that the public reductions share."""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any, Literal, NamedTuple, SupportsIndex, TypeAlias, TypeVar, cast

from numpy.typing import NDArray

from gpureduce import _core

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Strategy: TypeAlias = Literal["auto", "atomic", "thread", "shared", "tree"]
_Function = TypeVar("_Function", bound=Callable[..., object])

_MOST_GROUPS = 2**40

REDUCTIONS: set[object] = set()
TWINNED: list[Any] = []


def twinned(function: _Function) -> _Function:
    """Give `torch.compile` something else to read, at no cost to a plain call."""
    name = function.__qualname__

    def twin(*arguments: Any, **options: Any) -> Any:
        from gpureduce._traced.dynamo import call

        return call(name, arguments, options)

    vars(function)["_torchdynamo_inline"] = twin
    TWINNED.append(function)
    return function


def reduction(function: _Function) -> _Function:
    """Mark a function as one that `explain` can describe."""
    REDUCTIONS.add(function)
    return twinned(function)


def reduce_from(initial: object, name: str, a: object, *rest: Any) -> Any:
    """Calls with no initial element pass none, since an argument by name takes time."""
    options: dict[str, Any] = {"initial": initial}
    return _core.reduce(_core.OPERATIONS[name], a, None, *rest, **options)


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


def as_size(given: Any, name: str) -> int:
    """Return a number of groups, or raise."""
    if type(given) is not int and type(given).__name__ == "SymInt":  # a length in PyTorch's graph
        return cast(int, given)
    if not hasattr(given, "__index__"):
        raise TypeError(f"{name} must be an integer, not {given!r}")
    size = operator.index(given)
    if size < 0:
        raise ValueError(f"{name} must not be negative, and is {size}")
    if size > _MOST_GROUPS:
        raise MemoryError(f"{name} asks for {size} groups, which no memory holds")
    return size
