"""Hands primitives to a framework. Whatever is built from them can itself be transformed."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from numpy.typing import NDArray

from gpureduce._autodiff.primitive import (
    Array,
    Framework,
    Operands,
    Primitive,
    Terms,
    flatten,
    shape_of,
)
from gpureduce._base.dtypes import BOOL, FLOAT16, is_float, numpy_dtype, type_code
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import Expression, arrays_of, expression_of, viewed
from gpureduce._map.mapping import map
from gpureduce._map.operands import Shape
from gpureduce._map.program import SOURCE, nodes_of, pack
from gpureduce._map.trace import TooLargeError


@cache
def _code_of_type(dtype: object) -> int:
    return type_code(dtype, "an array")


def code_of(operand: Terms | NDArray[Any]) -> int:
    if isinstance(operand, Expression):
        return operand._code
    return _code_of_type(operand.dtype)


def with_ndim(operand: Terms, ndim: int) -> Any:
    def padded(a: Array) -> Array:
        return a if a.ndim == ndim else a.reshape((1,) * (ndim - a.ndim) + tuple(a.shape))

    return viewed(operand, padded)


def along(vector: Array, axis: int) -> Array:
    """Lay a vector along an axis, which is counted from the end."""
    return vector.reshape((vector.shape[0],) + (1,) * (-1 - axis))


class Builder(NamedTuple):
    framework: Framework
    like: Array  # an array on the device of the results

    def run_all(
        self, primitive: Primitive, operands: Operands, size: int = 0, drops_axes: bool = False
    ) -> Sequence[Array]:
        spanning = [operand for role, operand in operands.items() if not primitive.is_vector(role)]
        ndim = max((a.ndim for operand in spanning for a in arrays_of(operand)), default=0)
        ready = {
            role: operand if primitive.is_vector(role) else self._pruned(with_ndim(operand, ndim))
            for role, operand in operands.items()
        }
        if (held := self.framework.held_code(primitive.code)) != primitive.code:
            # A sum of one element is a copy, and checks that the narrower integer holds it.
            name = "sum" if primitive.name == "evaluate" and held < FLOAT16 else primitive.name
            primitive = primitive._replace(name=name, code=held, checks=True)
        return self.framework.run(*flatten(primitive, ready), size, drops_axes)

    def run(self, primitive: Primitive, size: int = 0, **operands: Terms | None) -> Array:
        """An operand that is None is left out."""
        given = {role: operand for role, operand in operands.items() if operand is not None}
        return self.run_all(primitive, given, size)[0]

    def can_hold(self, operand: Terms) -> bool:
        """Whether the framework has the operand's type. JAX may have none of 64 bits."""
        return self.framework.held_code(code_of(operand)) == code_of(operand)

    def blank(self, shape: Shape, code: int = BOOL) -> Array:
        """Return an array that is needed only for its shape."""
        return self.framework.filled(shape, 0, code, self.like)

    def number(self, value: int, code: int) -> Any:
        """Return a length as an operand of a map. Only a symbol needs an array."""
        if type(value) is int:
            return numpy_dtype(self.framework.held_code(code)).type(value)
        return self.framework.filled((), value, code, self.like)

    def _pruned(self, operand: Terms) -> Terms:
        """Drop the arrays that a formula does not read, which a compiler would have to make."""
        if not isinstance(operand, Expression):
            return operand
        nodes = list(nodes_of(operand._program))
        read = sorted({node.a for node in nodes if node.operator == SOURCE})
        if len(read) == len(operand._arrays):
            return operand
        arrays, shape = [operand._arrays[number] for number in read], shape_of(operand)
        covered = shape_of(*arrays) if arrays else (1,) * len(shape)
        if arrays and covered != shape and self.framework.is_last_pass(self.like):
            arrays[0] = self.framework.xp.broadcast_to(arrays[0], shape)
        elif not arrays or covered != shape:
            lacking = (n if length == 1 else 1 for n, length in zip(shape, covered, strict=True))
            arrays.append(self.framework.unread(tuple(lacking), self.like))
        renumbered = (n._replace(a=read.index(n.a)) if n.operator == SOURCE else n for n in nodes)
        return expression_of(b"".join(pack(*n) for n in renumbered), operand._operations, arrays)

    def stored(self, operand: Terms, code: int | None = None) -> Array:
        """Return an operand as an array, of its own type or another."""
        if code is not None and code != code_of(operand):
            operand = self.map(lambda x: x.astype(TYPE_NAMES[code]), operand)
        if not isinstance(operand, Expression):
            return operand
        return self.run(Primitive("evaluate", operand._code), x=operand)

    def map(self, function: Callable[..., object], *operands: Terms) -> Expression:
        """As `gpureduce.map`, but it stores the operands if one formula cannot hold them all."""
        try:
            return map(function, *operands)
        except TooLargeError:
            return map(function, *(self.stored(operand) for operand in operands))

    def spanning(self, operand: Terms, shape: Shape) -> Terms:
        """Broadcast an operand, so that gpureduce does the sum in its gradient, exactly."""
        if isinstance(operand, Expression) or shape_of(operand) == tuple(shape):
            return self.spanning_terms(operand, shape)
        if is_float(code := code_of(operand)) and not self.framework.is_last_pass(self.like):
            return self.run(Primitive("broadcast", code), x=operand, y=self.blank(shape))
        view: Array = self.framework.xp.broadcast_to(operand, shape)
        return view

    def spanning_terms(self, operand: Terms, shape: Shape) -> Terms:
        """Broadcast a reduction's input as a formula, which a compiler then need not store."""
        if shape_of(operand) == tuple(shape):
            return operand
        return self.map(lambda x, _: x, operand, self.framework.unread(shape, self.like))

    def take(self, array: Terms, labels: Array, axis: int = -1) -> Array:
        return self.run(Primitive("take", code_of(array), (axis,)), x=array, y=labels)
