"""The derivative rule of each reduction.

A small change of one element moves its output by that change times a partial derivative. So the
forward pass is a sum of such products, and the backward pass spreads each output's gradient over
its elements. A rule returns a function that multiplies by the derivative, and its further operands.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_
from typing import Any, TypeAlias

import numpy as np

from gpureduce._autodiff.builder import Builder, along, code_of
from gpureduce._autodiff.chain import over, times, widened
from gpureduce._autodiff.primitive import (
    MOVES,
    Array,
    Operands,
    Primitive,
    Terms,
    shape_of,
    shape_of_elements,
)
from gpureduce._base.dtypes import FLOAT32, FLOAT64, INT64
from gpureduce._base.operations import operation_for
from gpureduce._map.expression import viewed
from gpureduce._map.operands import Shape, broadcast
from gpureduce._map.placeholder import Placeholder

Derivative: TypeAlias = tuple[Any, ...]  # empty for a derivative of 1


@dataclass
class Site:
    """A primitive with one result, whose groups, if it has any, are given by the labels y."""

    builder: Builder
    primitive: Primitive
    operands: Operands
    size: int
    result: Array
    positions: Array | None = None  # of the elements, if they were gathered

    @property
    def x(self) -> Any:
        return self.operands["x"]

    @cached_property
    def shape(self) -> Shape:
        return shape_of_elements(self.primitive, self.operands)

    @cached_property
    def code(self) -> int:
        """The type in which the derivative is computed."""
        return FLOAT64 if FLOAT64 in (self.primitive.code, code_of(self.x)) else FLOAT32

    def along(self, vector: Array) -> Array:
        """Lay a vector along the labelled axis."""
        return along(vector, self.primitive.axes[0])

    def operand(self, role: str) -> Terms:
        operand = self.operands[role]
        return self.along(operand) if self.primitive.is_vector(role) else operand

    @cached_property
    def mask(self) -> Any:
        """The elements that are not left out, or None for all."""
        masks = [self.operands["where"]] if "where" in self.operands else []
        if self.primitive.operation.skips_nan:
            masks.append(self.builder.map(lambda x: x == x, self.x))
        if len(masks) < 2:
            return masks[0] if masks else None
        return self.builder.map(and_, *masks)

    def reduce(
        self, statistic: str, terms: Terms, code: int, weights: Any = None, **options: Any
    ) -> Array:
        """Reduce other terms over the elements of each output."""
        x = self.builder.spanning_terms(terms, broadcast([shape_of(terms), self.shape]))
        operation = self.primitive.operation
        name = operation_for(statistic, operation.makes_groups, operation.scans).name
        primitive = Primitive(name, code, self.primitive.axes, **options)
        if not operation.makes_groups:
            return self.builder.run(primitive, x=x, y=weights, where=self.mask)
        # No element reads an empty group, whose NaN would stop a program under jax.debug_nans.
        filled = primitive._replace(fill=0, weighs_elements=self.primitive.weighs_elements)
        labels = self.operands["y"]
        return self.builder.run(filled, self.size, x=x, y=labels, weights=weights, where=self.mask)

    def at(self, results: Array) -> Array:
        """Give each element its output's value."""
        if not self.primitive.operation.makes_groups:
            return results
        return self.builder.take(results, self.operands["y"], self.primitive.axes[0])

    def counts(self, code: int) -> Any:
        """The number of elements of each output. A constant saves making an array."""
        builder, primitive = self.builder, self.primitive
        if self.mask is not None:
            return self.reduce("sum", self.mask, code)
        if primitive.operation.makes_groups:
            labels, counting = self.operands["y"], Primitive("group_count", code, (-1,))
            return self.along(builder.run(counting, self.size, x=labels, y=labels))
        return builder.number(math.prod(self.shape[axis] for axis in primitive.axes), code)

    def count(self, code: int) -> Any:
        """The number of elements of each element's output."""
        return self.at(self.counts(code))


def _mean(site: Site, _role: str) -> Derivative:
    return over, site.count(site.code)


def _deviations(site: Site, statistic: str = "mean", weights: object = None) -> Terms:
    """Return x less its mean. That needs more bits than x has, if the elements lie close."""
    builder, wide = site.builder, site.builder.framework.held_code(FLOAT64)
    gaps = builder.map(np.subtract, site.x, site.at(site.reduce(statistic, site.x, wide, weights)))
    if wide != site.code:
        return builder.map(lambda gap: gap.astype(np.float32), gaps)
    detach = builder.framework.detach
    constant_weights = None if weights is None else viewed(weights, detach)
    missed = site.reduce(statistic, viewed(gaps, detach), wide, constant_weights)
    return builder.map(np.subtract, gaps, site.at(missed))


def _in_units_of_result(site: Site, terms: Terms) -> Terms:
    """Divide by a norm or a std, which is found again: it may have overflowed or lost bits."""
    builder, primitive = site.builder, site.primitive

    def scale_for(result: Placeholder) -> Any:
        moderate = np.where(result < 2.0**-100, np.float32(2.0**64), np.float32(1))
        return np.where(result == np.inf, np.float32(2.0**-64), moderate)

    scale = builder.stored(builder.map(widened(scale_for), builder.framework.detach(site.result)))
    scaled = builder.map(widened(np.multiply), terms, site.at(scale))
    whole = site.at(site.reduce(primitive.statistic, scaled, site.code, ddof=primitive.ddof))
    return builder.map(lambda term, whole: np.where(whole == 0, 0, term / whole), scaled, whole)


def _variance(site: Site, _role: str) -> Derivative:
    ddof, gaps, count = site.primitive.ddof, _deviations(site), site.count(site.code)
    if site.primitive.statistic == "var":
        return lambda d, gap, n: times(d, 2 * gap / (n - ddof)), gaps, count
    return lambda d, z, n: times(d, z / (n - ddof)), _in_units_of_result(site, gaps), count


def _norm(site: Site, _role: str) -> Derivative:
    return times, _in_units_of_result(site, site.x)


def _product(site: Site, role: str) -> Derivative:
    other = "x" if role != "x" else "weights" if "weights" in site.operands else "y"
    return times, site.operand(other)


def _weighted_mean(site: Site, role: str) -> Derivative:
    given = "weights" if "weights" in site.operands else "y"
    factor = weights = site.operand(given)
    if role != "x":
        factor = _deviations(site, site.primitive.statistic, site.operands[given])
    total = site.at(site.reduce("sum", weights, site.code))
    return lambda d, factor, total: times(d, factor / total), factor, total


def _shares(site: Site, keys: Terms, chosen: Array, initial: float | None = None) -> Terms:
    """Return each element's even share of an output that is the key ``chosen``."""
    builder, chosen = site.builder, site.at(chosen)
    hits = builder.map(lambda key, top: (key == top) | ((key != key) & (top != top)), keys, chosen)
    ties: Terms = site.at(site.reduce("sum", hits, site.code))
    if initial is not None:
        ties = builder.map(lambda n, top: n + (top == initial), ties, chosen)
    return builder.map(lambda hit, n: np.where(hit, 1 / n, 0), hits, ties)


def _keys(site: Site) -> Terms:
    """Return x in a type that the framework can hold, so that an extreme equals one of them."""
    code = site.builder.framework.held_code(code_of(site.x))
    return site.x if code == code_of(site.x) else site.builder.stored(site.x, code)


def _extreme(site: Site, _role: str) -> Derivative:
    primitive, chosen, keys = site.primitive, site.result, _keys(site)
    if primitive.code != code_of(keys):
        options = {"fractions": primitive.fractions, "in_percent": primitive.in_percent}
        chosen = site.reduce(primitive.statistic, keys, code_of(keys), **options)
    return times, _shares(site, keys, chosen, primitive.initial)


def _end(site: Site, _role: str) -> Derivative:
    builder, positions = site.builder, site.positions
    if positions is None:
        positions = builder.framework.arange(site.operands["y"].shape[0], builder.like)
    positions = site.along(positions)
    chosen = site.reduce("min" if site.primitive.statistic == "first" else "max", positions, INT64)
    return times, _shares(site, positions, chosen)


def _fractions(site: Site) -> Terms:
    """Return the fractions in float64, from three float32 arrays: JAX may hold no wider one.

    Each array is the quantiles of (0, 1), because a CUDA graph cannot capture a copy from the host.
    """
    builder, rest, parts = site.builder, np.divide(site.primitive.fractions or (), 128), []
    ends = builder.framework.arange(2, builder.like)
    for _ in range(3):
        near = rest.astype(np.float32)
        part = np.where(near > rest, np.nextafter(near, np.float32(0)), near)
        primitive = Primitive("quantile linear", FLOAT32, (-1,), fractions=tuple(part.tolist()))
        parts.append(builder.run(primitive, x=ends).reshape((len(part),) + (1,) * len(site.shape)))
        rest = rest - part
    return builder.map(lambda *pieces: reduce(np.add, pieces, np.float64(0)) * 128, *parts)


def _between(site: Site, _role: str) -> Derivative:
    builder, primitive, keys = site.builder, site.primitive, _keys(site)
    options = {"fractions": primitive.fractions, "in_percent": primitive.in_percent}
    lower, upper = (
        _shares(site, keys, site.reduce(f"quantile {method}", keys, code_of(keys), **options))
        for method in ("lower", "higher")
    )
    weight: Any = np.float32(0.5)
    if primitive.statistic == "quantile linear":
        count, whole = site.count(INT64), 100 if primitive.in_percent else 1
        exact = builder.map(lambda n, q: (n - 1) * q / whole % 1, count, _fractions(site))
        weight = builder.stored(exact, site.code)
    return times, builder.map(lambda a, b, w: a + (b - a) * w, lower, upper, weight)


# The rules of the LINEAR statistics never read the elements, and those WITHOUT_RESULT never read
# the result. A framework need not keep what no rule reads.
LINEAR = {*MOVES, "sum", "mean"}
WITHOUT_RESULT = LINEAR | {"dot", "sampled dot", "var", "first", "last"}

# Each statistic of csrc/engine/operations.c that gives values has a row.
RULES: dict[str, Callable[[Site, str], Derivative]] = {
    **dict.fromkeys(LINEAR, lambda _site, _role: ()),
    "mean": _mean,
    **dict.fromkeys(["var", "std"], _variance),
    "norm": _norm,
    "dot": _product,
    "weighted mean": _weighted_mean,
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["first", "last"], _end),
    **dict.fromkeys(["quantile lower", "quantile higher", "quantile nearest"], _extreme),
    **dict.fromkeys(["quantile linear", "quantile midpoint"], _between),
}
