"""The result of `map`: a program and its arrays, which are read when it is reduced."""

import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import AxisIndex, is_lazy, unit_of, unwrapped
from gpureduce._arrays.masks import missing_in
from gpureduce._arrays.units import quantity, require_same
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.public import with_dynamo_stub
from gpureduce._map.formula import formula_of
from gpureduce._map.operands import Shape, broadcast, is_plain
from gpureduce._map.program import nodes_of

OPERAND = "an array of map"  # what messages call each array of an Expression

Program: TypeAlias = tuple[bytes, int, int]  # an Expression's program, operations and code


class Expression:
    """Terms that are computed as they are reduced, and never stored. It is made by `map`.

    It goes wherever an input array goes, another `map` included. It has no arithmetic.

    >>> gr.map(lambda x: x * x, [1.0, 2.0])
    Expression(x0 * x0, shape=(2,), dtype=float64)
    """

    __slots__ = ("_arrays", "_code", "_indexes", "_operations", "_program", "_shape", "_unit")
    _program: bytes
    _operations: int  # a bit for each node that ends an operation as the user wrote it
    _arrays: tuple[Any, ...]
    _shape: Shape
    _code: int
    _indexes: Sequence[AxisIndex]
    _unit: object

    def __init__(self) -> None:
        raise TypeError("an Expression is made by map()")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape to which its arrays broadcast."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the terms, as NumPy's."""
        return numpy_dtype(self._code)

    @with_dynamo_stub
    def evaluate(
        self, out: object = None, *, device: str | None = None, stream: object = None
    ) -> Any:
        """Store the terms in a new array of its arrays' library, or in ``out``, and return that.

        ``out`` has their shape, and they are cast to its type. If an array has a mask, the result
        is a NumPy masked array. See `gpureduce.sum` for ``device`` and ``stream``.

        >>> gr.map(lambda x: x * x, [1.0, 2.0]).evaluate()
        array([1., 4.])
        """
        if out is None:
            return quantity(self._magnitudes(device, stream), self._unit)
        if self._is_lazy():
            raise TypeError("out= cannot be used with a Dask array, whose result is lazy")
        require_same("the result", self._unit, "out", unit_of(out, "out"))
        self._require_no_mask("out")
        return _core.evaluate(self, out, device, stream, False)

    def _magnitudes(self, device: str | None = None, stream: object = None) -> Any:
        """Store the terms, without their unit."""
        terms = _core.evaluate(self, None, device, stream, False)
        if all(map(is_plain, map(type, self._arrays))) or is_lazy(terms):
            return terms
        if not isinstance(terms, np.ndarray | np.generic):
            self._require_no_mask(f"a {type(terms).__name__}")
            return terms
        missing = _core.evaluate(self, None, device, stream, True)
        return terms if missing is None else np.ma.MaskedArray(terms, missing)

    def _require_no_mask(self, target: str) -> None:
        if any(missing_in(array, OPERAND) is not None for array in self._arrays):
            raise TypeError(
                f"{OPERAND} has a mask, which {target} would lose; "
                "reduce the map itself, or fill the masked elements first"
            )

    def _is_lazy(self) -> bool:
        return any(type(a) is not np.ndarray and is_lazy(unwrapped(a)) for a in self._arrays)

    def _over(self, arrays: Iterable[object]) -> "Expression":
        """Return the same formula over other arrays of the same types, such as blocks of these.

        The result has no indexes and no unit.
        """
        return expression_of(self._program, self._operations, arrays, self._code)

    def __repr__(self) -> str:
        name = _core.TYPE_NAMES[self._code]
        return f"Expression({formula_of(self._program)}, shape={self._shape}, dtype={name})"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError(
            "an Expression is not stored; reduce it with gpureduce, map it, or evaluate() it"
        )

    def __bool__(self) -> NoReturn:
        raise TypeError("an Expression has no truth value; reduce it with gr.any or gr.all")

    def __eq__(self, other: object) -> bool:
        # Python's answer would be False, which `where=` takes without complaint.
        if other is not self and isinstance(other, numbers.Number | Expression):
            raise TypeError("an Expression has no operators; compare it inside another map")
        return NotImplemented

    __hash__ = object.__hash__


class Number(NamedTuple):
    """An operand with no array: a built-in number, in the type that it has beside another."""

    code: int
    bits: int


def expression_of(
    program: bytes, operations: int, arrays: Iterable[object], code: int | None = None
) -> Expression:
    """Return a program over plain arrays. Giving the ``code`` of its terms saves reading it."""
    held: tuple[Any, ...] = tuple(arrays)
    code = list(nodes_of(program))[-1].code if code is None else code
    shape = broadcast([array.shape for array in held] or [()])
    return expression_over((program, operations, code), held, shape)


def expression_over(program: Program, arrays: tuple[Any, ...], shape: Shape) -> Expression:
    """As `expression_of`, for a caller that knows the shape and has no time to spare."""
    made = object.__new__(Expression)
    made._program, made._operations, made._code = program
    made._arrays, made._shape, made._indexes, made._unit = arrays, shape, (), None
    return made


def plain_code(operand: Any, name: str) -> int | None:
    """Return the type's code of a plain array, or of terms of such, and otherwise None."""
    if type(operand) is not Expression:
        return _core.describe(operand, name)[1] if is_plain(type(operand)) else None
    is_bare = operand._unit is None and not operand._indexes
    return operand._code if is_bare and all(map(is_plain, map(type, operand._arrays))) else None


def arrays_of(operand: object) -> tuple[Any, ...]:
    if isinstance(operand, Expression):
        return operand._arrays
    return () if isinstance(operand, Number) else (operand,)


def viewed(operand: object, view: Callable[[Any], object]) -> Any:
    """Apply ``view`` to each of an operand's arrays."""
    if isinstance(operand, Expression):
        return operand._over(view(array) for array in operand._arrays)
    return operand if isinstance(operand, Number) else view(operand)
