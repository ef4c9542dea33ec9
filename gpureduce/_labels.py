"""Refuses labelled operands that position would pair up differently from their labels."""

from itertools import combinations
from typing import Any

from gpureduce._libraries import Label, library_for


def _disagree(first: Label, second: Label) -> bool:
    if None not in (first.name, second.name) and first.name != second.name:
        return True
    return (
        first.values is not None
        and second.values is not None
        and not first.values.equals(second.values)
    )


def check_labels(*operands: tuple[str, Any]) -> None:
    """Raise ValueError unless all (name, operand) pairs agree on the axes that they share."""
    labelled = [
        (name, labels(operand))
        for name, operand in operands
        if (labels := library_for(type(operand)).labels)
    ]
    for (first, first_axes), (second, second_axes) in combinations(labelled, 2):
        if any(map(_disagree, reversed(first_axes), reversed(second_axes))):
            raise ValueError(
                f"the labels of {first} and {second} do not line up by position; "
                "align them first, or pass their values"
            )
