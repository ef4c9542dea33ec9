"""A primitive is a checked `Call` without its arrays, in a form with few cases that can be saved.

Its operands have the same number of axes, and axes are counted from the end, so that a batch can go
in front. A reduced axis stays, with length 1. The labels, offsets and indices of groups are
vectors, and so are weights that are the same along all kept axes. An array of initial elements
broadcasts to the results.

Programs that `torch.export` saved hold primitives as text, so fields keep their names and meanings.
"""

import json
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from gpureduce._base.call import ROLES, Call
from gpureduce._base.dtypes import FLOAT16
from gpureduce._base.operations import OPERATIONS, Grouping, Memo, Operation, Window, operation_for
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import Expression, Number, arrays_of, expression_of
from gpureduce._map.operands import Shape, broadcast
from gpureduce._map.promotion import value_of
from gpureduce._rewrites.result_spec import ResultSpec, stand_in

# The primitives that only move or store elements have no rows in the extension's table.
MOVES = {name: Operation(-1, name, (name,)) for name in ("evaluate", "take", "broadcast")}
# Neither have those that only the derivatives of sparse products make.
_SPARSE = {name: Operation(-1, name, (name,)) for name in ("sort", "sampled dot")}
_OPERATIONS = OPERATIONS | MOVES | _SPARSE

# A call with more fractions is not remembered, since its key would be large.
MOST_KEYED_FRACTIONS = 128

Operands: TypeAlias = dict[str, Any]  # by role: an array, an Expression or a Number


class Primitive(NamedTuple):
    """``name`` is one of the extension's operations, or one of the following.

    "evaluate" stores the terms of x.
    "take" gives the elements of x at the labels y, and zero for a label that is out of range.
    "broadcast" gives x the shape of y. These two add nothing, but their gradients do.
    "sort" gives the offsets of the groups of some labels, and then their members, in one vector.
    "sampled dot" takes x at the indices, if any, and y at the labels, along the first of its axes,
    and sums their products along the rest.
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
    weighs_elements: bool = False  # the weights of groups are no vector, and broadcast to x
    zero_wins: bool = False  # it is part of a derivative, where zero times anything is zero
    is_gather: bool = False  # its groups have one entry each, so nothing need be added
    window: tuple[int, ...] = ()  # the fields of a Window
    memo: Memo | None = None  # of its Groups; it is not saved, so only plain autograd has one
    # Each operand has its role, its number of arrays, and then nothing for an array, the fields of
    # a Number, or an Expression's program in hex and its operations.
    layout: tuple[tuple[Any, ...], ...] = ()

    @property
    def operation(self) -> Operation:
        return _OPERATIONS[self.name]

    @property
    def statistic(self) -> str:
        """What its first result is of each output's elements."""
        return self.operation.statistics[0]

    @property
    def roles(self) -> list[str]:
        """The role of each of its arrays."""
        return [role for role, count, *_ in self.layout for _ in range(count)]

    @property
    def x_is_stored(self) -> bool:
        """Whether x is one array, and no formula."""
        return self.layout[0] == ("x", 1)

    @property
    def has_initial_array(self) -> bool:
        return self.layout[-1] == ("initial", 1)

    @property
    def is_compound(self) -> bool:
        """Whether it takes several calls of the engine."""
        return self.name == "sampled dot" or (self.zero_wins and self.statistic == "dot")

    def is_vector(self, role: str) -> bool:
        if role == "y":
            return self.operation.makes_groups or self.name == "take"
        return (
            not self.weighs_elements if role == "weights" else role not in ("x", "where", "initial")
        )


class Array(Protocol):
    """What is used here of a tensor or a JAX array. A length may be a symbol."""

    shape: Shape
    ndim: int
    dtype: object
    device: object
    real: Self
    imag: Self

    def reshape(self, shape: Shape, /) -> Self: ...
    def squeeze(self, axes: tuple[int, ...], /) -> Self: ...
    def __getitem__(self, index: slice, /) -> Self: ...
    def __sub__(self, number: int, /) -> Self: ...
    def __ge__(self, number: int, /) -> Self: ...
    def __le__(self, number: int, /) -> Self: ...
    def __lt__(self, number: int, /) -> Self: ...
    def __and__(self, other: Self, /) -> Self: ...


Terms: TypeAlias = Array | Expression


class Framework(Protocol):
    """What each of PyTorch and JAX must offer. ``like`` gives a new array its device."""

    xp: Any  # for moving elements about, and never for adding them

    def run(
        self, primitive: Primitive, arrays: Sequence[Array], size: int, drops_axes: bool = False
    ) -> Sequence[Array]:
        """With ``drops_axes``, the framework may leave the reduced axes out of the results."""

    def is_last_pass(self, like: Array) -> bool:
        """Whether no derivative can be taken of what is being built."""

    def unread(self, shape: Shape, like: Array) -> Array:
        """Return bools that give a formula their shape, and need have no values."""

    def owns(self, given: object) -> bool: ...
    def adopt(self, array: object, like: Array) -> Array: ...
    def held_code(self, code: int) -> int: ...
    def length(self, length: int) -> int: ...
    def filled(self, shape: Shape, value: int, code: int, like: Array) -> Array: ...
    def arange(self, length: int, like: Array) -> Array: ...
    def detach(self, array: Array) -> Array: ...
    def complex(self, real: Array, imaginary: Array) -> Array: ...
    def can_wait(self, arrays: Sequence[Array]) -> bool: ...
    def loop(self, function: "Body", arrays: Sequence[Array]) -> Sequence[Array]: ...


Body: TypeAlias = Callable[[Sequence[Array]], Sequence[Array]]  # of a loop over a batch


class Applied(NamedTuple):
    """A primitive on a framework's arrays, as a rule for a derivative or a batch gets it."""

    framework: Framework
    primitive: Primitive
    arrays: Sequence[Array]
    size: int  # the number of groups, which may be a symbol


def arrays_in(operands: Operands) -> list[Array]:
    return [array for operand in operands.values() for array in arrays_of(operand)]


def shape_of(*operands: object) -> Shape:
    """Return the shape to which their arrays broadcast. Its lengths may be symbols."""
    return broadcast([tuple(array.shape) for operand in operands for array in arrays_of(operand)])


def with_length(shape: Shape, axes: Sequence[int], length: int) -> Shape:
    return tuple(length if axis - len(shape) in axes else n for axis, n in enumerate(shape))


def flatten(primitive: Primitive, operands: Operands) -> tuple[Primitive, list[Array]]:
    """Return the primitive with the layout of these operands, and their arrays."""
    layout, arrays = [], list[Any]()
    for role in filter(operands.__contains__, (*ROLES, "labels")):
        operand = operands[role]
        rest: tuple[Any, ...] = operand if isinstance(operand, Number) else ()
        if isinstance(operand, Expression):
            rest = operand._program.hex(), operand._operations
        layout.append((role, len(arrays_of(operand)), *rest))
        arrays += arrays_of(operand)
    return primitive._replace(layout=tuple(layout)), arrays


def unflatten(primitive: Primitive, arrays: Sequence[Array]) -> Operands:
    operands: Operands = {}
    left = iter(arrays)
    for role, count, *rest in primitive.layout:
        taken = [next(left) for _ in range(count)]
        if not count:
            operands[role] = Number(*rest)
        elif rest:
            operands[role] = expression_of(bytes.fromhex(rest[0]), rest[1], taken)
        else:
            operands[role] = taken[0]
    return operands


def shape_of_elements(primitive: Primitive, operands: Operands) -> Shape:
    roles = (role for role in operands if role != "initial" and not primitive.is_vector(role))
    return shape_of(*(operands[role] for role in roles))


def shape_of_results(primitive: Primitive, arrays: Sequence[Array], size: int) -> Shape:
    operands = unflatten(primitive, arrays)
    if primitive.name == "sort":
        return (size + 1 + operands["labels"].shape[0],)
    if primitive.name == "sampled dot":
        summed = with_length(operands["x"].shape, primitive.axes[1:], 1)
        return with_length(summed, primitive.axes[:1], operands["labels"].shape[0])
    shape = shape_of_elements(primitive, operands)
    if primitive.name == "take":
        return with_length(shape, primitive.axes, operands["y"].shape[0])
    if not primitive.operation.keeps_shape:
        shape = with_length(shape, primitive.axes, size if primitive.operation.makes_groups else 1)
    return shape if primitive.fractions is None else (len(primitive.fractions), *shape)


def _plain_number(given: Any) -> float | None:
    number = given.item() if hasattr(given, "item") else given
    return number if number is None or isinstance(number, int) else float(number)


def primitive_of(call: Call, spec: ResultSpec) -> Primitive:
    operation, groups = call.operation, call.groups or Grouping(0, False)
    if operation.has_fixed_axes:
        operation = operation_for(operation.statistics[0]).nan_form(operation.skips_nan)
    edges = np.asarray(() if groups.edges is None else groups.edges)
    skips_positions = operation.gives_positions and (call.where is not True or operation.skips_nan)
    is_weighted = call.weights is not None and not call.weighs_indices
    return Primitive(
        operation.name,
        spec.code,
        tuple(axis - len(spec.shape) for axis in spec.reduced),
        spec.results,
        float(call.ddof),
        _plain_number(call.fill),
        None if call.has_initial_array else _plain_number(call.initial),
        None if call.fractions is None else tuple(call.fractions.ravel().tolist()),
        groups.raises,
        tuple(edges.tolist()),
        edges.dtype.name,
        groups.density,
        groups.weighs_entries,
        call.in_percent,
        bool(call.checks_once_typed) and spec.code < FLOAT16,
        spec.is_checked or groups.raises or bool(edges.size) or skips_positions,
        is_weighted and spec.moved[ROLES.index("weights")] is None,
        window=tuple(call.window or ()),
        memo=groups.memo,
    )


def call_of(primitive: Primitive, operands: Operands, size: int, drops_axes: bool = False) -> Call:
    """Return the call that a primitive describes. ``size`` is the number of groups."""
    operation, axes, groups = primitive.operation, primitive.axes, None
    x, y = (
        value_of(a.bits, a.code) if isinstance(a, Number) else a for a in map(operands.get, "xy")
    )
    if operation.makes_groups:
        edges = np.array(primitive.edges, primitive.edge_type) if primitive.edges else None
        members = operands.get("offsets"), operands.get("indices"), primitive.weighs_entries
        groups = Grouping(size, primitive.raises, edges, primitive.density, *members)
    if "offsets" in operands:
        y = stand_in((operands["x"].shape[axes[0]],), np.int8)
    return Call(
        operation,
        x,
        y,
        operands.get("where", True),
        axes[0] if operation.has_one_axis else axes,
        TYPE_NAMES[primitive.code],
        keepdims=not (drops_axes or operation.makes_groups or operation.keeps_shape),
        weights=operands.get("weights"),
        groups=groups,
        ddof=primitive.ddof,
        fill=primitive.fill,
        initial=operands.get("initial", primitive.initial),
        fractions=None if primitive.fractions is None else np.array(primitive.fractions, float),
        in_percent=primitive.in_percent,
        window=Window(*primitive.window) if primitive.window else None,
        checks=primitive.checks or None,
    )


def to_text(primitive: Primitive) -> str:
    """The frameworks hash and save a primitive, and both can do that with a string."""
    defaults, fields = Primitive._field_defaults, primitive._replace(memo=None)._asdict()
    return json.dumps({k: v for k, v in fields.items() if v != defaults.get(k, ...)})


def _frozen(value: object) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@lru_cache(1024)
def from_text(text: str) -> Primitive:
    return Primitive(**{name: _frozen(value) for name, value in json.loads(text).items()})
