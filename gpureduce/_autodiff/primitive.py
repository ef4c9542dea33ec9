"""A primitive is all of a call but its arrays, in a form with few cases.

Its operands have the same number of axes, and axes are counted from the end, so that a batch can go
in front. A reduced axis stays, with length 1. Labels, their weights and lists are vectors.

Programs that `torch.export` saved hold primitives as text, so fields keep their names and meanings.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, TypeAlias

from gpureduce._map.expression import Expression
from gpureduce._map.operands import Shape, broadcast
from gpureduce._map.program import nodes_of

ROLES = ("x", "y", "weights", "where", "offsets", "indices")
BINNING = ("bincount", "histogram")

Operands: TypeAlias = dict[str, Any]  # by role: an array, an Expression or a Number


class Number(NamedTuple):
    code: int
    bits: int


class Primitive(NamedTuple):
    """``name`` is one of the extension's operations, or "evaluate", "take" or "broadcast".

    "take" gives the elements of x at the labels y, and zero for a label that is out of range.
    "broadcast" gives x the shape of y. These two add nothing, but their gradients do.
    """

    name: str
    code: int  # of the results
    axes: tuple[int, ...] = ()
    results: int = 1
    ddof: float = 0
    fill: float | None = None
    initial: float | None = None
    fractions: tuple[float, ...] | None = None  # they give the results a first axis
    raises: bool = False
    edges: tuple[float, ...] = ()
    edge_type: str = "float64"
    density: bool = False
    weighs_entries: bool = False  # the groups were given as offsets, and not sorted from labels
    in_percent: bool = False  # the fractions are out of 100
    checks: bool = False  # an integer result must fit its type, and does not wrap around
    waits: bool = False  # the host waits for a GPU, so no graph can capture the primitive
    # Each operand has its role, its number of arrays, and then nothing for an array, the fields of
    # a Number, or an Expression's program in hex and its operations.
    layout: tuple[tuple[Any, ...], ...] = ()

    @property
    def action(self) -> str:
        """What it does to each output's elements, whichever those are."""
        return self.name.removeprefix("nan").removeprefix("group_")

    @property
    def skips_nan(self) -> bool:
        return self.name.startswith("nan")

    @property
    def makes_groups(self) -> bool:
        return "group_" in self.name or self.name.endswith(BINNING)

    @property
    def roles(self) -> list[str]:
        """The role of each of its arrays."""
        return [role for role, count, *_ in self.layout for _ in range(count)]

    def is_vector(self, role: str) -> bool:
        has_labels = self.makes_groups or self.name == "take"
        return role not in ("x", "where") and (role != "y" or has_labels)


class Framework(Protocol):
    """What `gpureduce.torch` and `gpureduce.jax` offer. ``like`` gives a new array its device."""

    xp: Any  # for moving elements about, and never for adding them

    def run(self, primitive: Primitive, arrays: Sequence[Any], size: Any) -> Sequence[Any]: ...
    def owns(self, given: object) -> bool: ...
    def adopt(self, array: Any, like: Any) -> Any: ...
    def held_code(self, code: int) -> int: ...
    def length(self, length: Any) -> int: ...
    def filled(self, shape: Shape, value: Any, code: int, like: Any) -> Any: ...
    def arange(self, length: Any, like: Any) -> Any: ...
    def detach(self, array: Any) -> Any: ...
    def complex(self, real: Any, imaginary: Any) -> Any: ...
    def can_wait(self, arrays: Sequence[Any]) -> bool: ...
    def loop(self, function: Any, arrays: Sequence[Any]) -> Sequence[Any]: ...


def arrays_of(operand: Any) -> tuple[Any, ...]:
    if isinstance(operand, Expression):
        return operand._arrays
    return () if isinstance(operand, Number) else (operand,)


def shape_of(*operands: Any) -> Shape:
    """Return the shape to which their arrays broadcast. Its lengths may be symbols."""
    return broadcast([tuple(array.shape) for own in operands for array in arrays_of(own)])


def with_length(shape: Shape, axes: Sequence[int], length: Any) -> Shape:
    return tuple(length if axis - len(shape) in axes else n for axis, n in enumerate(shape))


def flatten(primitive: Primitive, operands: Operands) -> tuple[Primitive, list[Any]]:
    """Return the primitive with the layout of these operands, and their arrays."""
    layout, arrays = [], list[Any]()
    for role in filter(operands.__contains__, ROLES):
        own = operands[role]
        rest: tuple[Any, ...] = own if isinstance(own, Number) else ()
        if isinstance(own, Expression):
            rest = own._program.hex(), own._operations
        layout.append((role, len(arrays_of(own)), *rest))
        arrays += arrays_of(own)
    return primitive._replace(layout=tuple(layout)), arrays


def expression_of(program: bytes, operations: int, arrays: Sequence[Any]) -> Expression:
    made = object.__new__(Expression)
    made._program, made._operations = program, operations
    made._code = list(nodes_of(program))[-1].code
    return made._over(arrays)


def unflatten(primitive: Primitive, arrays: Sequence[Any]) -> Operands:
    operands, left = {}, iter(arrays)
    for role, count, *rest in primitive.layout:
        own = [next(left) for _ in range(count)]
        if count and rest:
            own = [expression_of(bytes.fromhex(rest[0]), rest[1], own)]
        operands[role] = own[0] if count else Number(*rest)
    return operands


def shape_of_elements(primitive: Primitive, operands: Operands) -> Shape:
    return shape_of(*(own for role, own in operands.items() if not primitive.is_vector(role)))


def shape_of_results(primitive: Primitive, arrays: Sequence[Any], size: Any) -> Shape:
    operands = unflatten(primitive, arrays)
    shape = shape_of_elements(primitive, operands)
    if primitive.name == "take":
        return with_length(shape, primitive.axes, operands["y"].shape[0])
    if primitive.action != "cumsum":
        shape = with_length(shape, primitive.axes, size if primitive.makes_groups else 1)
    return shape if primitive.fractions is None else (len(primitive.fractions), *shape)


def to_text(primitive: Primitive) -> str:
    """The frameworks hash and save a primitive, and both can do that with a string."""
    defaults = Primitive._field_defaults
    return json.dumps({k: v for k, v in primitive._asdict().items() if v != defaults.get(k, ...)})


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@lru_cache(1024)
def from_text(text: str) -> Primitive:
    return Primitive(**{name: _frozen(value) for name, value in json.loads(text).items()})
