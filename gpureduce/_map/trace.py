"""Records the nodes and the arrays of one call of `map`, each of them once."""

import weakref
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._base.dtypes import BOOL, FLOAT64, ITEM_SIZES, type_code
from gpureduce._map.operands import Shape, describe, is_plain, require_real
from gpureduce._map.program import (
    CAST,
    CONSTANT,
    MOST_ARRAYS,
    MOST_NODES,
    MOST_OPERATIONS,
    SOURCE,
    nodes_of,
    pack,
    pruned,
)
from gpureduce._map.promotion import bits_of

# A node's index, its type's code, and a bit for each node that it needs, itself included.
# It is a plain tuple because tracing has only microseconds.
Term: TypeAlias = tuple[int, int, int]
# A Python bool is never an operand, since NumPy takes it as its own bool.
Operand: TypeAlias = Term | int | float

_NOTHING: Term = (0, 0, 0)


class TooLargeError(ValueError):
    """One formula cannot hold so many arrays or operations."""


def _bits_of_scalar(scalar: NDArray[Any] | np.generic, code: int) -> int:
    return int(scalar.view(f"u{ITEM_SIZES[code]}"))


class Trace:
    __slots__ = (
        "arrays",
        "is_plain",
        "nodes",
        "operations",
        "scalars",
        "shapes",
        "sources",
        "undecided",
        "was_refused",
    )

    def __init__(self) -> None:
        self.nodes: dict[bytes, int] = {}  # with their indexes, and so in their order
        self.operations = 0  # a bit for each node that ends an operation as the user wrote it
        self.sources: dict[
            int, tuple[Term, object]
        ] = {}  # by id; holding the array reserves its id
        self.scalars: dict[Term, float] = {}
        self.arrays: list[Any] = []
        self.shapes: list[Shape] = []
        self.undecided: list[tuple[Term, weakref.ref[Any], int]] = []  # see scalar_or_source
        self.is_plain = True  # no array can have indexes or a unit
        self.was_refused = False  # something tried to make an array of a placeholder

    def node(
        self, operator: int, code: int, a: Term, b: Term = _NOTHING, c: Term = _NOTHING
    ) -> Term:
        nodes = self.nodes
        index = nodes.setdefault(pack(operator, code, a[0], b[0], c[0], 0), len(nodes))
        return index, code, a[2] | b[2] | c[2] | 1 << index

    def leaf(self, operator: int, code: int, number: int, bits: int) -> Term:
        nodes = self.nodes
        index = nodes.setdefault(pack(operator, code, number, 0, 0, bits), len(nodes))
        return index, code, 1 << index

    def as_type(self, operand: Operand, code: int) -> Term:
        """Cast a term, or make a constant of a Python number."""
        if isinstance(operand, tuple):
            return operand if operand[1] == code else self.node(CAST, code, operand)
        return self.leaf(CONSTANT, code, 0, bits_of(operand, code))

    def truth(self, operand: Operand) -> Term:
        return self.as_type(operand if isinstance(operand, tuple) else operand != 0, BOOL)

    def scalar(self, scalar: NDArray[Any] | np.generic, name: str) -> Term:
        """Make a constant of a NumPy scalar, which keeps its type."""
        code = require_real(type_code(scalar.dtype, name), name)
        term = self.leaf(CONSTANT, code, 0, _bits_of_scalar(scalar, code))
        self.scalars[term] = scalar.item()
        return term

    def source(self, given: object, name: str) -> Term:
        if (known := self.sources.get(id(given))) is not None:
            return known[0]
        if len(self.arrays) == MOST_ARRAYS:
            raise TooLargeError(
                f"a map takes at most {MOST_ARRAYS} arrays, with those that its function closes "
                "over and those of the maps in it; evaluate() a part first"
            )
        kind: type = type(given)
        if is_plain(kind):
            array, (shape, code) = given, _core.describe(given, name)
        else:
            array, self.is_plain = rereadable(given, name), False
            shape, code = describe(array, name)
        if code > FLOAT64:  # testing first saves a call for each real array
            require_real(code, name)
        term = self.leaf(SOURCE, code, len(self.arrays), 0)
        self.sources[id(given)] = term, given
        self.arrays.append(array)
        self.shapes.append(shape)
        return term

    def scalar_or_source(self, array: NDArray[Any], name: str) -> Term:
        """Take a NumPy array with no axes, which may be a scalar that NumPy has wrapped.

        A wrapper is gone by the end of the trace, so it cannot change, and becomes a constant.
        """
        code = require_real(type_code(array.dtype, name), name)
        term = self.leaf(SOURCE, code, MOST_ARRAYS + len(self.undecided), 0)
        self.undecided.append((term, weakref.ref(array), _bits_of_scalar(array[()], code)))
        return term

    def _decided_nodes(self) -> list[bytes]:
        leaves = {}
        for (index, code, _), held, bits in self.undecided:
            if (array := held()) is None:
                leaves[index] = pack(CONSTANT, code, 0, 0, 0, bits)
            else:
                source = self.source(array, "a value in the function")
                leaves[index] = list(self.nodes)[source[0]]
        return [leaves.get(index, node) for index, node in enumerate(self.nodes)]

    def inline(
        self, program: bytes, operations: int, arrays: tuple[object, ...], name: str
    ) -> Term:
        """Copy the program of another map."""
        sources = [self.source(array, name) for array in arrays]
        terms: list[Term] = []
        for index, node in enumerate(nodes_of(program)):
            if node.operator == SOURCE:
                term = self.as_type(sources[node.a], node.code)
            elif node.operator == CONSTANT:
                term = self.leaf(CONSTANT, node.code, 0, node.bits)
            else:
                term = self.node(node.operator, node.code, *(terms[at] for at in node.operands))
            terms.append(self.counted(term) if operations >> index & 1 else term)
        return terms[-1]

    def counted(self, term: Term) -> Term:
        """Count the operation that ends in this term, unless it is a repeated one."""
        self.operations |= 1 << term[0]
        if term[0] >= MOST_OPERATIONS and (
            self.operations.bit_count() > MOST_OPERATIONS or len(self.nodes) > MOST_NODES
        ):
            raise TooLargeError(
                f"a map takes at most {MOST_OPERATIONS} operations, with those of the maps in it; "
                "evaluate() a part first"
            )
        return term

    def reads_an_array(self, term: Term) -> bool:
        return any(term[2] & source[2] for source, _ in self.sources.values())

    def program_of(self, result: Term) -> tuple[bytes, int]:
        """Return the nodes that the result needs, and the bits of those that end operations."""
        program = b"".join(self._decided_nodes() if self.undecided else self.nodes)
        if result[2] + 1 == 1 << len(self.nodes):
            return program, self.operations
        return pruned(program, result[2], self.operations)
