"""The form in which the extension reads a formula: nodes in postorder, with the result last."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from gpureduce._core import OPERAND_COUNTS, OPERATORS

MOST_ARRAYS = 12
MOST_OPERATIONS = 128
MOST_NODES = 1024

SOURCE, CONSTANT, CAST = OPERATORS["source"], OPERATORS["constant"], OPERATORS["cast"]

_LAYOUT = struct.Struct("=BBHHHQ")
pack = _LAYOUT.pack

_NAMES = {number: name for name, number in OPERATORS.items()}


class Node(NamedTuple):
    """One value of a formula. The ``a`` of a source is the number of its array."""

    operator: int
    code: int
    a: int
    b: int
    c: int
    bits: int

    @property
    def name(self) -> str:
        return _NAMES[self.operator]

    @property
    def operands(self) -> tuple[int, ...]:
        """The indexes of the earlier nodes that it reads."""
        return (self.a, self.b, self.c)[: OPERAND_COUNTS[self.operator]]


def nodes_of(program: bytes) -> Iterator[Node]:
    return map(Node._make, _LAYOUT.iter_unpack(program))


def pruned(program: bytes, needed: int, operations: int) -> tuple[bytes, int]:
    """Keep the nodes whose bits are set in ``needed``, and move those of ``operations`` along."""
    places: dict[int, int] = {}
    kept: list[bytes] = []
    marks = 0
    for index, node in enumerate(nodes_of(program)):
        if needed >> index & 1:
            places[index] = len(kept)
            marks |= (operations >> index & 1) << len(kept)
            moved = [places[operand] for operand in node.operands]
            kept.append(pack(*node[:2], *moved, *node[2 + len(moved) :]))
    return b"".join(kept), marks
