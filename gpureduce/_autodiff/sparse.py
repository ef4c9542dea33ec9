"""The derivatives of sums of rows, which store no row for each entry.

A sum by offsets and indices is a sparse matrix times x. Its gradient for x is the product with the
transposed matrix, and that for the weights is a *sampled dot product*: for each entry, the dot
product of its row of x with its group's row of the gradient.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from operator import and_
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from gpureduce._autodiff import labelling
from gpureduce._autodiff.builder import Builder, along, code_of
from gpureduce._autodiff.chain import over, times, widened
from gpureduce._autodiff.primitive import Array, Framework, Operands, Primitive, Terms, with_length
from gpureduce._autodiff.rules import Site
from gpureduce._base.call import run_operation
from gpureduce._base.dtypes import FLOAT32, INT32, INT64, is_float
from gpureduce._base.operations import MOST_SORTED, Grouping
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import Expression, arrays_of

Cut: TypeAlias = Callable[[Array, int], Array]  # takes one slab of an array, along an axis

# A sampled dot product takes this many slabs, as far as their elements stay within these bounds.
_SLABS, _LEAST_SLAB, _GREATEST_SLAB = 16, 1 << 22, 1 << 25


class Executor(Framework, Protocol):
    """A framework as it runs the parts of one primitive, which no transform sees."""

    def in_slabs(
        self, function: Callable[[Cut], Array], length: int, step: int, axis: int
    ) -> Array:
        """Join the results of a function on slabs of ``step`` entries, along an axis."""

    def overwrite(self, array: Array, terms: Expression) -> Array:
        """Store terms of the array's own shape and type, in its memory if that can be done."""


class Transpose(NamedTuple):
    """The entries of a sparse matrix, sorted by their indices."""

    offsets: Array
    order: Array  # the number that each entry has in the matrix
    labels: Array  # the group of each


class _Kept(NamedTuple):
    """A transpose, and what it was made from."""

    transpose: Transpose
    length: int  # of the axis
    copies: list[Array]  # of the offsets and the indices


class Product:
    """A grouped sum or mean, as a sparse matrix times x. The site's operands are as they came."""

    def __init__(self, site: Site) -> None:
        self.site, self.builder, self.operands = site, site.builder, site.operands
        self.axis = site.primitive.axes[0]
        self.length = site.shape[self.axis]
        self.has_entries = site.primitive.weighs_entries and "indices" in site.operands
        self.members = {r: a for r, a in site.operands.items() if r in ("y", "offsets", "indices")}

    @cached_property
    def roles(self) -> tuple[str, ...]:
        """The operands whose derivatives it finds. The general rules find the others'."""
        site, primitive = self.site, self.site.primitive
        if not self.has_entries:  # so x has a row for each entry anyway
            is_plain = primitive.x_is_stored and site.mask is None and len(site.shape) > 1
            weighs_rows = primitive.statistic == "dot" and not primitive.weighs_elements
            return ("x", "weights") if is_plain and weighs_rows else ()
        lengths = self.length + 1, self.operands["indices"].shape[0]
        if max(map(self.builder.framework.length, lengths)) > MOST_SORTED:
            return ()
        if primitive.statistic in ("sum", "mean", "dot"):
            return "x", "weights"
        return ("x",) if primitive.statistic == "weighted mean" and site.mask is None else ()

    @cached_property
    def labels(self) -> Array:
        """The group of each entry."""
        length = self.operands["indices"].shape[0] if self.has_entries else self.length
        return labelling.labels_of(self.builder, self.site.primitive, self.operands, length)

    def _sum(self, x: Terms, weights: Array | None, code: int, mask: Terms | None) -> Array:
        site = self.site
        primitive = _product(site.primitive.axes, code, weights, site.primitive.weighs_entries)
        return self.builder.run(
            primitive, site.size, x=x, weights=weights, where=mask, **self.members
        )

    def _totals(self, weights: Array | None) -> Array:
        """Return the count or the weight of each group."""
        site, builder = self.site, self.builder
        if site.mask is not None:
            return self._sum(builder.spanning_terms(site.mask, site.shape), None, site.code, None)
        ones = builder.framework.filled((self.length,), 1, site.code, builder.like)
        return self._sum(site.along(ones), weights, site.code, None)

    def _weights(self) -> Array | None:
        """Return the slope of a group's result by the row of each entry, before any count."""
        if self.site.primitive.statistic != "weighted mean":
            return self.operands.get("weights")
        weights, builder = self.operands["weights"], self.builder
        totals = builder.take(self._totals(weights).reshape((self.site.size,)), self.labels)
        return builder.stored(builder.map(widened(over), weights, totals), self.site.code)

    def _over_counts(self, sums: Array) -> Terms:
        if self.site.primitive.statistic != "mean":
            return sums
        return self.builder.map(widened(over), sums, self._totals(None))

    def checked(self, results: Array) -> Array:
        """The primitives of derivatives have sound offsets, or are followed by this check."""
        if self.site.primitive.zero_wins or not self.site.primitive.weighs_entries:
            return results
        return labelling.unless_overlapping(self.builder, self.operands["offsets"], results)

    def change(self, role: str, tangent: Any) -> Terms:
        """Return the change of the results, given that of one operand."""
        site = self.site
        if role == "weights":
            return self.checked(self._sum(site.x, tangent, site.code, site.mask))
        x = self.builder.spanning_terms(tangent, site.shape)
        return self._over_counts(self.checked(self._sum(x, self._weights(), site.code, site.mask)))

    def gradient_of_terms(self, gradient: Array, code: int) -> Array:
        """Return the gradient of each element of x, without regard to the mask."""
        builder, weights = self.builder, self._weights()
        if self.has_entries:
            offsets, order, labels = self._kept_transpose()
            weights = None if weights is None else builder.take(weights, order)
        else:
            offsets, labels = builder.framework.arange(self.length + 1, builder.like), self.labels
        x = builder.stored(self._over_counts(gradient))
        primitive = _product(self.site.primitive.axes, code, weights, True)
        primitive = primitive._replace(is_gather=not self.has_entries)
        return builder.run(
            primitive, self.length, x=x, weights=weights, offsets=offsets, indices=labels
        )

    def gradient_of_weights(self, gradient: Array) -> Array:
        site, builder, x = self.site, self.builder, self.site.x
        if site.mask is not None:
            x = builder.map(lambda kept, term: np.where(kept, term, 0), site.mask, x)
        if not builder.can_hold(x):
            x = builder.stored(x, builder.framework.held_code(code_of(x)))
        kept = (axis for axis in range(-len(site.shape), 0) if axis != self.axis)
        weights = self.operands["weights"]
        primitive = Primitive("sampled dot", code_of(weights), (self.axis, *kept))
        indices = self.operands["indices"] if self.has_entries else None
        found = builder.run(
            primitive, x=builder.stored(x), y=gradient, labels=self.labels, indices=indices
        )
        return found.reshape(weights.shape)

    def _transpose(self) -> Transpose:
        builder, length = self.builder, self.length
        wide = TYPE_NAMES[builder.framework.held_code(INT64)]

        # The entries that are skipped go to one more group, so that each has a place.
        def key(index: Any, label: Any, length: Any) -> Any:
            position = index.astype(wide)
            return np.where((position >= 0) & (position < length) & (label >= 0), position, length)

        keys = builder.stored(
            builder.map(key, self.operands["indices"], self.labels, builder.number(length, INT64))
        )
        both = builder.run(Primitive("sort", INT32), length + 1, labels=keys)
        order = both[length + 2 :]
        return Transpose(both[: length + 1], order, builder.take(self.labels, order))

    def _kept_transpose(self) -> Transpose:
        """Return the transpose that the `Groups` keeps, if its arrays still hold the same.

        No version counter sees a write through another library, so the arrays are compared with
        copies. On a GPU the host would have to wait for that, so there the entries are sorted anew.
        """
        builder, memo = self.builder, self.site.primitive.memo
        arrays = self.operands["offsets"], self.operands["indices"]
        if memo is None:
            return self._transpose()
        if not builder.framework.can_wait(arrays):
            return self._transpose()
        kept: _Kept | None = memo.held
        if not (kept and kept.length == self.length and all(map(_are_equal, arrays, kept.copies))):
            copies = [builder.stored(builder.map(lambda own: own, array)) for array in arrays]
            kept = memo.held = _Kept(self._transpose(), self.length, copies)
        return kept.transpose


def keeps_transpose(groups: Grouping, like: object) -> bool:
    """Whether the memo of some groups serves a product on that array's device."""
    return groups.indices is not None and str(getattr(like, "device", None)) == "cpu"


def _are_equal(first: Array, second: Array) -> bool:
    if first.shape != second.shape:
        return False
    return not run_operation("count_neq", first, second, device="cpu")


def _product(axes: tuple[int, ...], code: int, weights: object, has_offsets: bool) -> Primitive:
    name = "group_sum" if weights is None else "group_sum with weights"
    return Primitive(name, code, axes, weighs_entries=has_offsets, zero_wins=True)


def _without_zeros(builder: Builder, primitive: Primitive, operands: Operands) -> Operands:
    """Leave out each product with a zero factor, as the other may be an infinity or a NaN."""
    x, weights = operands["x"], operands["weights"]
    masks = [builder.map(lambda own: own != 0, x)]
    changed = {}
    if is_float(code_of(weights)) and code_of(x) >= max(code_of(weights), FLOAT32):
        changed["weights"] = builder.stored(weights, code_of(x))  # one type is read faster than two
    if primitive.weighs_entries and "indices" in operands:
        wide = TYPE_NAMES[builder.framework.held_code(INT64)]
        indices = builder.map(
            lambda weight, index: np.where(weight != 0, index.astype(wide), -1),
            weights,
            operands["indices"],
        )
        changed["indices"] = builder.stored(indices)
    else:
        masks.append(builder.map(lambda own: own != 0, along(weights, primitive.axes[0])))
    if "where" in operands:
        masks.append(operands["where"])
    kept = builder.map(lambda *own: reduce(and_, own), *masks)
    return operands | changed | {"where": kept}


def _rows_of(builder: Builder, primitive: Primitive, operands: Operands, role: str) -> Array:
    """Give each entry of a sampled dot product its row of x or of y."""
    places = operands.get("indices" if role == "x" else "labels")
    rows: Array = operands[role]
    return rows if places is None else builder.take(rows, places, primitive.axes[0])


def _sampled(builder: Builder, primitive: Primitive, operands: Operands) -> Array:
    x, y = (_rows_of(builder, primitive, operands, role) for role in "xy")
    total = Primitive("sum", primitive.code, primitive.axes[1:])
    return builder.run(total, x=builder.map(widened(times), y, x))


def run_in_parts(executor: Executor, primitive: Primitive, operands: Operands, size: int) -> Array:
    """Run a primitive that `is_compound`, as those that the engine has."""
    builder = Builder(executor, arrays_of(operands["x"])[0])
    if primitive.is_gather:
        rows = builder.take(operands["x"], operands["indices"], primitive.axes[0])
        terms = builder.map(widened(times), rows, along(operands["weights"], primitive.axes[0]))
        typed = builder.map(lambda own: own.astype(TYPE_NAMES[primitive.code]), terms)
        is_alike = code_of(rows) == primitive.code
        return executor.overwrite(rows, typed) if is_alike else builder.stored(typed)
    if primitive.zero_wins:
        plain = primitive._replace(zero_wins=False)
        return builder.run(plain, size, **_without_zeros(builder, primitive, operands))
    axis, entries = primitive.axes[0], operands["labels"].shape[0]
    width = max(math.prod(with_length(operands["x"].shape, (axis,), 1)), 1)
    elements = min(max(entries * width // _SLABS, _LEAST_SLAB), _GREATEST_SLAB)
    if entries <= (step := -(-elements // width)):
        return _sampled(builder, primitive, operands)

    def of_slab(cut: Cut) -> Array:
        role, own_axis = ("indices", -1) if "indices" in operands else ("x", axis)
        own = {"labels": cut(operands["labels"], -1), role: cut(operands[role], own_axis)}
        return _sampled(builder, primitive, operands | own)

    return executor.in_slabs(of_slab, entries, step, axis)


def change_of_sampled(
    builder: Builder, primitive: Primitive, operands: Operands, tangents: Sequence[Any]
) -> list[Terms]:
    """Return the change of a sampled dot product by each of x and y that has a tangent."""
    wide = primitive._replace(code=max(primitive.code, FLOAT32))
    pairs = zip("xy", tangents, strict=False)
    return [builder.run(wide, **operands | {role: d}) for role, d in pairs if d is not None]


def gradient_of_sampled(
    builder: Builder, primitive: Primitive, operands: Operands, role: str, gradient: Array
) -> Array:
    """Return the gradient of a sampled dot product for x or y. This does store every row."""
    other = _rows_of(builder, primitive, operands, "y" if role == "x" else "x")
    terms, own = builder.map(widened(times), gradient, other), operands[role]
    if (places := operands.get("indices" if role == "x" else "labels")) is None:
        return builder.stored(terms, code_of(own))
    scatter = Primitive("group_sum", code_of(own), primitive.axes[:1])
    return builder.run(scatter, own.shape[primitive.axes[0]], x=terms, y=places)
