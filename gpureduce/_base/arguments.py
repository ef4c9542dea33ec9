"""The types and checks of arguments that the public reductions share."""

import operator
from typing import Any, Literal, SupportsIndex, TypeAlias, cast

from gpureduce import _core
from gpureduce._base.operations import OPERATIONS

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Method: TypeAlias = Literal["linear", "lower", "higher", "nearest", "midpoint"]
Strategy: TypeAlias = Literal["auto", "atomic", "thread", "shared", "tree"]

_MOST_GROUPS = 2**40


def reduce_from(initial: object, name: str, a: object, *rest: object) -> Any:
    """Reduce with an ``initial`` element. Other calls skip this, as a keyword takes time."""
    return _core.reduce(OPERATIONS[name], a, None, *rest, initial=initial)


def as_size(given: object, name: str) -> int:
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
