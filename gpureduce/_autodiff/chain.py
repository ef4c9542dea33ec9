"""The chain rule for the formula of a map. A derivative is another formula."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from operator import add
from typing import Any, TypeAlias

import numpy as np

from gpureduce._autodiff.builder import Builder
from gpureduce._autodiff.primitive import Terms
from gpureduce._base.dtypes import FLOAT16, FLOAT32, is_float
from gpureduce._map.expression import Expression
from gpureduce._map.lowering import GAP_SCALE, chain_divide, chain_multiply, exp_of_gap
from gpureduce._map.mapping import map
from gpureduce._map.placeholder import Placeholder
from gpureduce._map.program import CONSTANT, SOURCE, Node, nodes_of
from gpureduce._map.promotion import value_of
from gpureduce._map.trace import TooLargeError

Rule: TypeAlias = Callable[..., Any]
Compute: TypeAlias = Callable[..., Any]  # a function and its operands -> its value


def _operator(lower: Callable[..., object]) -> Rule:
    return lambda a, b: Placeholder(a._trace, a._trace.counted(lower(a._trace, a._term, b._term)))


# A zero that arrives contributes zero, whatever it is multiplied by. So every rule is built from
# `times` and `over`, in which a zero wins against an infinity or a NaN.
times, over = _operator(chain_multiply), _operator(chain_divide)
_exp_of_gap = _operator(exp_of_gap)


def _share(d: Placeholder, x: Placeholder, other: Placeholder, wins: Placeholder) -> object:
    """Equal extremes share the derivative, and a NaN takes it."""
    return np.where(x == other, d / 2, np.where(wins | (x != x), d, 0))


def _derivative_of_tanh(a: Placeholder) -> object:
    """1 - tanh(a)**2 would cancel. Unlike `abs`, a `where` keeps the higher derivatives at 0."""
    e = np.exp(2 * np.where(a < 0, a, -a))
    return 4 * e / np.square(1 + e)


def _derivative_of_term(a: Placeholder, top: Placeholder) -> object:
    """logsumexp is flat if the greatest element is -inf, and has no derivative at inf or NaN."""
    scale = np.where(top == -np.inf, 0, (top - top) + 1 / GAP_SCALE)
    return times(_exp_of_gap(a, top), scale)


# An operator has a rule for each operand. It multiplies d by the partial derivative, given the
# operands, and so serves in both directions. None stands for a derivative of zero. A rule computes
# the operator's value again, since that may have been rounded to 16 bits.
RULES: dict[str, tuple[Rule | None, ...]] = {
    **dict.fromkeys(["source", "constant"], ()),
    **dict.fromkeys(["sign", "floor", "ceil", "trunc", "rint"], (None,)),
    "floor_divide": (None, None),
    "cast": (lambda d, a: d,),
    "add": (lambda d, a, b: d, lambda d, a, b: d),
    "subtract": (lambda d, a, b: d, lambda d, a, b: -d),
    **dict.fromkeys(
        ["multiply", "chain_multiply"], (lambda d, a, b: times(d, b), lambda d, a, b: times(d, a))
    ),
    "divide": (lambda d, a, b: over(d, b), lambda d, a, b: times(d, -(a / b / b))),
    "chain_divide": (lambda d, a, b: over(d, b), lambda d, a, b: times(d, -over(over(a, b), b))),
    "remainder": (lambda d, a, b: d, lambda d, a, b: times(d, -(a // b))),
    "power": (
        lambda d, a, b: times(d, times(b, a ** (b - 1))),
        lambda d, a, b: times(d, a**b * np.log(np.where(a == 0, 1, a))),
    ),
    "negative": (lambda d, a: -d,),
    "absolute": (lambda d, a: times(d, np.sign(a)),),
    "copysign": (lambda d, a, b: times(d, np.sign(a) * np.copysign(1, b)), None),
    "square": (lambda d, a: times(d, 2 * a),),
    "sqrt": (lambda d, a: over(d, 2 * np.sqrt(a)),),
    "minimum": (lambda d, a, b: _share(d, a, b, a < b), lambda d, a, b: _share(d, b, a, b < a)),
    "maximum": (lambda d, a, b: _share(d, a, b, a > b), lambda d, a, b: _share(d, b, a, b > a)),
    **dict.fromkeys(["exp", "expm1"], (lambda d, a: times(d, np.exp(a)),)),
    "exp_of_gap": (
        lambda d, a, b: times(d, _exp_of_gap(a, b)),
        lambda d, a, b: times(d, -_exp_of_gap(a, b)),
    ),
    "logsumexp_term": (lambda d, a, b: times(d, _derivative_of_term(a, b)), None),
    "logsumexp_rest": (lambda d, a, b: d, None),
    "log": (over,),
    "log1p": (lambda d, a: over(d, 1 + a),),
    "sin": (lambda d, a: times(d, np.cos(a)),),
    "cos": (lambda d, a: times(d, -np.sin(a)),),
    "tanh": (lambda d, a: times(d, _derivative_of_tanh(a)),),
    "where": (None, lambda d, c, a, b: np.where(c, d, 0), lambda d, c, a, b: np.where(c, 0, d)),
}


def widened(function: Rule) -> Rule:
    """Derivatives are computed in float32 at least."""

    def wide(x: Placeholder) -> Placeholder:
        return x.astype("float32") if FLOAT16 <= x._term[1] < FLOAT32 else x

    return lambda *operands: function(*(wide(x) for x in operands))


def _repeat(node: Node, codes: list[int], *operands: Placeholder) -> Placeholder:
    trace = operands[0]._trace
    terms = (trace.as_type(x._term, code) for x, code in zip(operands, codes, strict=True))
    return Placeholder(trace, trace.counted(trace.node(node.operator, node.code, *terms)))


class _Formula:
    """The values of a formula's nodes, and the derivatives that follow from them."""

    def __init__(self, program: bytes, sources: Sequence[object], compute: Compute) -> None:
        self.nodes, self.compute = list(nodes_of(program)), compute
        self.values: list[Any] = []
        for node in self.nodes:
            if node.operator == SOURCE:
                self.values.append(sources[node.a])
            elif node.operator == CONSTANT:
                self.values.append(value_of(node.bits, node.code))
            else:
                codes = [self.nodes[at].code for at in node.operands]
                self.values.append(compute(partial(_repeat, node, codes), *self._operands(node)))

    def _operands(self, node: Node) -> list[Any]:
        return [self.values[at] for at in node.operands]

    def _edges(self, varying: set[int]) -> Iterator[tuple[int, int, Rule]]:
        """Yield each node, an operand of it and their rule, where that depends on some sources."""
        reached = set()
        for index, node in enumerate(self.nodes):
            if node.operator == SOURCE and node.a in varying:
                reached.add(index)
            if not is_float(node.code):
                continue
            if node.name not in RULES:
                raise NotImplementedError(f"{node.name} has no row in the RULES of {__name__}")
            for at, rule in zip(node.operands, RULES[node.name], strict=True):
                if rule and at in reached:
                    reached.add(index)
                    yield index, at, rule

    def _pass_on(
        self, found: dict[int, object], to: int, d: object, index: int, rule: Rule
    ) -> None:
        operands = self._operands(self.nodes[index])
        part = self.compute(widened(rule), d, *operands)
        found[to] = self.compute(widened(add), found[to], part) if to in found else part

    def tangent(self, tangents: dict[int, object]) -> Any:
        sources = ((i, n.a) for i, n in enumerate(self.nodes) if n.operator == SOURCE)
        found = {index: tangents[source] for index, source in sources if source in tangents}
        for index, at, rule in self._edges(set(tangents)):
            self._pass_on(found, index, found[at], index, rule)
        return found.get(len(self.nodes) - 1)

    def adjoint(self, seed: object, source: int) -> Any:
        found = {len(self.nodes) - 1: seed}
        for index, at, rule in reversed(list(self._edges({source}))):
            if index in found:
                self._pass_on(found, at, found[index], index, rule)
        readers = (i for i, n in enumerate(self.nodes) if n.operator == SOURCE and n.a == source)
        return found.get(next(readers, -1))


class _FlatError(Exception):
    """The derivative is zero everywhere."""


def _derive(
    builder: Builder, terms: Expression, derive: Callable[..., object], seeds: list[object]
) -> Any:
    """Return ``derive(formula, *seeds)`` as one map, or else by storing the value of each node."""

    def fused(*operands: object) -> Any:
        formula = _Formula(terms._program, operands[len(seeds) :], map)
        if (found := derive(formula, *operands[: len(seeds)])) is None:
            raise _FlatError
        return found

    try:
        return map(fused, *seeds, *terms._arrays)
    except _FlatError:
        return None
    except TooLargeError:

        def compute(function: Rule, *operands: Any) -> Any:
            return builder.stored(builder.map(function, *operands))

        return derive(_Formula(terms._program, terms._arrays, compute), *seeds)


def tangent_of(builder: Builder, operand: Terms, tangents: Sequence[object]) -> Any:
    """Return an operand's tangent, given those of its arrays. None stands for zero."""
    if not isinstance(operand, Expression):
        return tangents[0]
    given = {source: tangent for source, tangent in enumerate(tangents) if tangent is not None}

    def derive(formula: _Formula, *seeds: object) -> Any:
        return formula.tangent(dict(zip(given, seeds, strict=True)))

    return _derive(builder, operand, derive, list(given.values())) if given else None


def adjoint_of(builder: Builder, operand: Terms, seed: object, source: int) -> Any:
    """Return ``seed`` times the derivative of each term by one of its arrays, or None."""
    if not isinstance(operand, Expression):
        return seed
    return _derive(builder, operand, lambda formula, d: formula.adjoint(d, source), [seed])
