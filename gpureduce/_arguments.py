"""What the public reductions share. Each is a signature, a docstring and one call into C."""

from collections.abc import Callable
from typing import Literal, SupportsIndex, TypeAlias, TypeVar

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Strategy: TypeAlias = Literal["auto", "atomic", "thread", "shared", "tree"]
_Function = TypeVar("_Function", bound=Callable[..., object])

REDUCTIONS: set[object] = set()


def reduction(function: _Function) -> _Function:
    """Mark a function as one that `explain` can describe."""
    REDUCTIONS.add(function)
    return function
