"""The derivative of each reduction.

A small change of one element moves its output by that change times a *slope*. So the forward
derivative is a sum of such products, and the backward one spreads each output's gradient over its
elements. A slope is a function that multiplies by it, and the further operands of that function.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import and_
from typing import Any, TypeAlias

import numpy as np

from gpureduce._map.operands import Shape, broadcast
from gpureduce._map.promotion import BOOL, FLOAT32, FLOAT64, INT64
from gpureduce._traced.step import Operands, Step, shape_of, shape_of_elements
from gpureduce._traced.tracer import Tracer, code_of

Slope: TypeAlias = tuple[Any, ...]  # empty for a slope of 1


@dataclass
class Site:
    """A step with one result, whose groups, if it has any, are given by the labels y."""

    tracer: Tracer
    step: Step
    operands: Operands
    size: Any
    result: Any
    positions: Any = None  # of the elements, if they were gathered

    @property
    def x(self) -> Any:
        return self.operands["x"]

    @cached_property
    def shape(self) -> Shape:
        return shape_of_elements(self.step, self.operands)

    @cached_property
    def code(self) -> int:
        """The type in which the derivative is computed."""
        return FLOAT64 if FLOAT64 in (self.step.code, code_of(self.x)) else FLOAT32

    def along(self, vector: Any) -> Any:
        """Lay a vector along the labelled axis."""
        return vector.reshape((vector.shape[0],) + (1,) * (-1 - self.step.axes[0]))

    def operand(self, role: str) -> Any:
        own = self.operands[role]
        return self.along(own) if self.step.is_vector(role) else own

    @cached_property
    def mask(self) -> Any:
        """The elements that are not left out, or None for all."""
        masks = [self.operands["where"]] if "where" in self.operands else []
        if self.step.skips_nan:
            masks.append(self.tracer.map(lambda x: x == x, self.x))
        if len(masks) < 2:
            return masks[0] if masks else None
        return self.tracer.map(and_, *masks)

    @cached_property
    def kept(self) -> Any:
        """The same, also without those whose label is out of range."""
        if not self.step.makes_groups:
            return self.mask
        groups = self.tracer.framework.filled((self.size,), 1, BOOL, self.tracer.like)
        valid = self.along(self.tracer.take(groups, self.operands["y"]))
        return valid if self.mask is None else self.tracer.map(and_, self.mask, valid)

    def reduce(self, action: str, terms: Any, code: int, **options: Any) -> Any:
        """Reduce other terms over the elements of each output."""
        tracer, groups = self.tracer, self.step.makes_groups
        step = Step("group_" * groups + action, code, self.step.axes)._replace(**options)
        x = tracer.spanning_terms(terms, broadcast([shape_of(terms), self.shape]))
        labels = self.operands["y"] if groups else None
        return tracer.run(step, self.size, x=x, y=labels, where=self.mask)

    def at(self, results: Any) -> Any:
        """Give each element its output's value."""
        if not self.step.makes_groups:
            return results
        return self.tracer.take(results, self.operands["y"], self.step.axes[0])

    def count(self, code: int) -> Any:
        """The number of elements of each element's output."""
        tracer, step = self.tracer, self.step
        if self.mask is not None:
            return self.at(self.reduce("sum", self.mask, code))
        if not step.makes_groups:
            length = math.prod(self.shape[axis] for axis in step.axes)
            return tracer.framework.filled((), length, code, tracer.like)
        labels = self.operands["y"]
        counts = tracer.run(Step("group_count", code, (-1,)), self.size, x=labels, y=labels)
        return self.along(tracer.take(counts, labels))


def _mean(site: Site, _role: str) -> Slope:
    return np.divide, site.count(site.code)


def _variance(site: Site, _role: str) -> Slope:
    ddof, mean = site.step.ddof, site.at(site.reduce("mean", site.x, site.code))
    given = site.x, mean, site.count(site.code)
    if site.step.action == "var":
        return (lambda d, x, m, n: d * (2 * (x - m) / (n - ddof)), *given)
    return (
        lambda d, x, m, n, s: d * np.where(s == 0, 0, (x - m) / s / (n - ddof)),
        *given,
        site.at(site.result),
    )


def _norm(site: Site, _role: str) -> Slope:
    return lambda d, x, norm: d * np.where(norm == 0, 0, x / norm), site.x, site.result


def _product(site: Site, role: str) -> Slope:
    other = "x" if role != "x" else "weights" if "weights" in site.operands else "y"
    return np.multiply, site.operand(other)


def _weighted_mean(site: Site, role: str) -> Slope:
    weights = site.operand("weights" if "weights" in site.operands else "y")
    total = site.at(site.reduce("sum", weights, site.code))
    if role == "x":
        return lambda d, w, whole: d * (w / whole), weights, total
    return lambda d, x, m, whole: d * ((x - m) / whole), site.x, site.at(site.result), total


def _shares(site: Site, keys: Any, chosen: Any, initial: float | None = None) -> Any:
    """Return each element's even share of an output that is the key ``chosen``."""
    tracer, chosen = site.tracer, site.at(chosen)
    hits = tracer.map(lambda key, own: (key == own) | ((key != key) & (own != own)), keys, chosen)
    ties = site.at(site.reduce("sum", hits, site.code))
    if initial is not None:
        ties = tracer.map(lambda n, own: n + (own == initial), ties, chosen)
    return tracer.map(lambda hit, n: np.where(hit, 1 / n, 0), hits, ties)


def _extreme(site: Site, _role: str) -> Slope:
    step, chosen, code = site.step, site.result, code_of(site.x)
    if step.code != code:
        chosen = site.reduce(step.action, site.x, code, fractions=step.fractions)
    return np.multiply, _shares(site, site.x, chosen, step.initial)


def _end(site: Site, _role: str) -> Slope:
    tracer, positions = site.tracer, site.positions
    if positions is None:
        positions = tracer.framework.arange(site.operands["y"].shape[0], tracer.like)
    positions = site.along(positions)
    chosen = site.reduce("min" if site.step.action == "first" else "max", positions, INT64)
    return np.multiply, _shares(site, positions, chosen)


def _fractions(site: Site) -> Any:
    """Return them in float64, from three float32 arrays, since JAX may hold no wider one."""
    rest, parts = np.reshape(site.step.fractions or (), (-1,) + (1,) * len(site.shape)), []
    for _ in range(3):
        parts.append(rest.astype(np.float32))
        rest = rest - parts[-1]
    held = (site.tracer.framework.adopt(part, site.tracer.like) for part in parts)
    return site.tracer.map(lambda *own: reduce(np.add, own, np.float64(0)), *held)


def _between(site: Site, _role: str) -> Slope:
    tracer, code, options = site.tracer, code_of(site.x), {"fractions": site.step.fractions}
    lower, upper = (
        _shares(site, site.x, site.reduce(f"quantile {method}", site.x, code, **options))
        for method in ("lower", "higher")
    )
    weight: Any = np.float32(0.5)
    if site.step.action == "quantile linear":
        exact = tracer.map(lambda n, q: (n - 1) * q % 1, site.count(INT64), _fractions(site))
        weight = tracer.stored(exact, site.code)
    share = tracer.map(lambda a, b, w: a + (b - a) * w, lower, upper, weight)
    return np.multiply, share


MOVES = {"evaluate", "take", "broadcast"}
# The slopes of these never read the elements, and those of the next never the result.
LINEAR = MOVES | {"sum", "mean", "cumsum", "weighted bincount", "weighted histogram"}
WITHOUT_RESULT = LINEAR | {"vecdot", "sum with weights", "var", "first", "last"}

SLOPES: dict[str, Callable[[Site, str], Slope]] = {
    **dict.fromkeys(LINEAR, lambda _site, _role: ()),
    "mean": _mean,
    **dict.fromkeys(["var", "std"], _variance),
    "norm": _norm,
    **dict.fromkeys(["vecdot", "sum with weights"], _product),
    **dict.fromkeys(["average", "mean with weights"], _weighted_mean),
    **dict.fromkeys(["min", "max"], _extreme),
    **dict.fromkeys(["first", "last"], _end),
    **dict.fromkeys(["quantile lower", "quantile higher", "quantile nearest"], _extreme),
    **dict.fromkeys(["quantile linear", "quantile midpoint"], _between),
}
