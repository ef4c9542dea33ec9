"""Refuses operands whose pandas or xarray indexes disagree, as elements pair up by position.

Messages call an index "labels", as pandas does. In the code, labels are the numbers of groups.
"""

from itertools import combinations
from typing import Any

from gpureduce._arrays.adapter import AxisIndex, indexes_of

_PIECE = 1 << 20  # entries compared at a time, which bounds the temporaries of pandas


def _are_equal(first: Any, second: Any) -> bool:
    if len(first) != len(second):
        return False
    if isinstance(first, tuple) or isinstance(second, tuple):
        return tuple(first) == tuple(second)
    if len(first) <= _PIECE or first.is_(second):
        return bool(first.equals(second))
    pieces = (slice(at, at + _PIECE) for at in range(0, len(first), _PIECE))
    return all(first[piece].equals(second[piece]) for piece in pieces)


def disagree(first: AxisIndex, second: AxisIndex) -> bool:
    if None not in (first.name, second.name) and first.name != second.name:
        return True
    return (
        first.values is not None
        and second.values is not None
        and not _are_equal(first.values, second.values)
    )


def combined(first: AxisIndex, second: AxisIndex) -> AxisIndex:
    """Return all that two indexes which agree know of an axis."""
    return AxisIndex(*(b if a is None else a for a, b in zip(first, second, strict=True)))


def _by_axis(
    indexes: list[AxisIndex], ndim: int, places: tuple[int, ...] | None
) -> dict[int, AxisIndex]:
    if places is None or not indexes:
        places = tuple(range(ndim - len(indexes), ndim))
    return dict(zip(places, indexes, strict=True))


def check_indexes(ndim: int, *operands: tuple[str, object, tuple[int, ...] | None]) -> None:
    """Raise ValueError unless the operands agree on the axes that they share.

    Each operand is a name, an array, and the places of the array's axes among the ``ndim``. None
    stands for the last places.
    """
    indexed = [
        (name, _by_axis(indexes_of(operand), ndim, places)) for name, operand, places in operands
    ]
    for (first, ours), (second, theirs) in combinations(indexed, 2):
        if any(disagree(ours[axis], theirs[axis]) for axis in ours.keys() & theirs.keys()):
            raise ValueError(
                f"the labels of {first} and {second} do not line up by position; "
                "align them first, or pass their values"
            )
