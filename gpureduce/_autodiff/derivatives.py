"""The forward and backward derivatives of a primitive, as more primitives. None stands for zero."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any, TypeAlias

import numpy as np

from gpureduce._autodiff import labelling, sparse, windows
from gpureduce._autodiff.builder import Builder, code_of
from gpureduce._autodiff.chain import adjoint_of, over, tangent_of, widened
from gpureduce._autodiff.primitive import (
    MOVES,
    Applied,
    Array,
    Primitive,
    Terms,
    shape_of,
    shape_of_results,
    unflatten,
    with_length,
)
from gpureduce._autodiff.rules import LINEAR, RULES, Site
from gpureduce._base.dtypes import FLOAT32, is_float
from gpureduce._base.operations import operation_for
from gpureduce._map.expression import arrays_of
from gpureduce._map.operands import broadcast

Seeds: TypeAlias = Sequence[Array | None]  # a tangent or a gradient for each array


def is_differentiable(primitive: Primitive) -> bool:
    return is_float(primitive.code) and primitive.operation.gives_values


def reads_values(primitive: Primitive, varying: Sequence[bool]) -> bool:
    """Whether the derivatives by some arrays need more of the first one than its shape."""
    if primitive.operation.skips_nan or not primitive.x_is_stored:
        return True
    if primitive.statistic == "dot":
        pairs = zip(varying, primitive.roles, strict=True)
        return any(varies and role in ("y", "weights") for varies, role in pairs)
    return not LINEAR.issuperset(primitive.operation.statistics)


class _Labelled:
    """A primitive whose groups are given by labels. With indices, its elements are the entries."""

    def __init__(self, applied: Applied, varying: Sequence[bool]) -> None:
        framework, primitive, arrays, self.size = applied
        windows.require_derivative(primitive)
        self.builder = builder = Builder(framework, arrays[0])
        self.primitive, self.roles, self.given = primitive, primitive.roles, arrays
        operands = unflatten(primitive, arrays)
        offsets: Any = operands.get("offsets")
        indices: Any = operands.get("indices")
        self.offsets = offsets if primitive.weighs_entries else None
        self.indices: Any = indices if primitive.weighs_entries else None
        self.length = 0 if offsets is None else shape_of(operands["x"])[primitive.axes[0]]
        if self.indices is not None:
            entries = self.indices.shape[0]
            gathered = [self.gathered(number, arrays[number]) for number in range(1, len(arrays))]
            if reads_values(primitive, varying):
                first = self.gathered(0, arrays[0])
            else:
                shape = with_length(arrays[0].shape, primitive.axes, entries)
                first = builder.blank(shape, code_of(arrays[0]))
            operands = unflatten(primitive, [first, *gathered])
            positions = builder.stored(self.indices, code_of(framework.arange(0, builder.like)))
            labels = labelling.labels_of_entries(builder, offsets, entries)
            is_inside = (positions >= 0) & (positions < self.length)
            operands["y"] = framework.xp.where(is_inside, labels, -1)
        elif primitive.operation.makes_groups:
            operands["y"] = labelling.labels_of(builder, primitive, operands, self.length)
        self.operands = {k: v for k, v in operands.items() if k not in ("offsets", "indices")}

    def _is_gathered(self, number: int) -> bool:
        if self.indices is None or self.primitive.is_vector(self.roles[number]):
            return False
        return bool(self.given[number].shape[self.primitive.axes[0]] == self.length)

    def gathered(self, number: int, array: Array | None) -> Any:
        if array is None or not self._is_gathered(number):
            return array
        return self.builder.take(array, self.indices, self.primitive.axes[0])

    def code_of_parts(self, number: int) -> int:
        """The parts of an array's gradient are not rounded to 16 bits before they are added."""
        code, is_gathered = code_of(self.given[number]), self._is_gathered(number)
        is_exact = self.primitive.statistic in LINEAR - {"mean"} and self.primitive.x_is_stored
        is_added = self.primitive.results > 1 or (is_gathered and not is_exact)
        return max(code, FLOAT32) if is_added else code

    def scattered(self, number: int, gradient: Array) -> Array:
        code = code_of(self.given[number])
        if not self._is_gathered(number):
            return self.builder.stored(gradient, code)
        primitive = Primitive("group_sum", code, self.primitive.axes)
        return self.builder.run(primitive, self.length, x=gradient, y=self.indices)

    def checked(self, results: Array) -> Array:
        if self.offsets is None:
            return results
        return labelling.unless_overlapping(self.builder, self.offsets, results)

    def sites(self, results: Sequence[Array]) -> Iterator[Site]:
        primitive, operation = self.primitive, self.primitive.operation
        for statistic, result in zip(operation.statistics, results, strict=True):
            if len(results) > 1:
                single = operation_for(statistic, operation.makes_groups)
                name = single.nan_form(operation.skips_nan).name
                primitive = primitive._replace(name=name, results=1)
            yield Site(self.builder, primitive, self.operands, self.size, result, self.indices)

    def varying_roles(self) -> Iterator[tuple[str, list[int]]]:
        """Yield the roles that have derivatives, each with the numbers of its arrays."""
        for role in ("x", "y", "weights"):
            is_labels = role == "y" and self.primitive.is_vector(role)
            if role in self.operands and not is_labels:
                yield role, [number for number, held in enumerate(self.roles) if held == role]


def _times_derivative(site: Site, role: str, terms: Terms) -> Terms:
    if site.primitive.statistic not in RULES:
        raise NotImplementedError(f"{site.primitive.name} has no row in gpureduce._autodiff.rules")
    if site.primitive.operation.rolls:
        return terms  # the derivative differs from window to window, so it goes with the results
    derivative = RULES[site.primitive.statistic](site, role)
    return site.builder.map(widened(derivative[0]), terms, *derivative[1:]) if derivative else terms


def _added(builder: Builder, terms: Sequence[Terms | None]) -> Any:
    given = [term for term in terms if term is not None]
    return reduce(lambda a, b: builder.map(widened(add), a, b), given) if given else None


def _total(site: Site, terms: Terms) -> Array:
    """Add up the changes of each output's elements."""
    builder, primitive = site.builder, site.primitive
    if primitive.name == "take":
        return builder.take(terms, site.operands["y"], primitive.axes[0])
    if primitive.name in MOVES:
        return builder.stored(builder.spanning(terms, site.shape), primitive.code)
    if primitive.operation.rolls:
        return windows.total(site, terms)
    return site.reduce("sum", terms, primitive.code)


def _spread(site: Site, gradient: Array) -> Any:
    """The transpose of `_total`, without its mask."""
    builder, primitive, flip = site.builder, site.primitive, site.builder.framework.xp.flip
    if primitive.name == "take":
        scatter = Primitive("group_sum", primitive.code, primitive.axes)
        return builder.run(scatter, site.shape[primitive.axes[0]], x=gradient, y=site.operands["y"])
    if primitive.operation.scans:
        scan = Primitive("cumsum", site.code, primitive.axes)
        return flip(builder.run(scan, x=flip(gradient, primitive.axes)), primitive.axes)
    if primitive.operation.rolls:
        return windows.spread(site, gradient)
    return site.at(gradient)


def _as_sum(mean: Site, gradient: Array, code: int) -> tuple[Site, Array]:
    """Divide the gradient of each group's mean before it is spread, which saves a pass."""
    builder, primitive = mean.builder, mean.primitive
    is_last = primitive.x_is_stored and builder.framework.is_last_pass(gradient)
    shares = builder.map(widened(over), gradient, mean.counts(mean.code))
    name = operation_for("sum", True).nan_form(primitive.operation.skips_nan).name
    total = replace(mean, primitive=primitive._replace(name=name))
    return total, builder.stored(shares, code if is_last else mean.code)


def _gradient_of(site: Site, array: Array, terms: Terms, code: int) -> Array:
    """Sum the terms over the axes along which an array was broadcast."""
    builder, mask = site.builder, site.mask
    whole = broadcast([shape_of(terms), site.shape])
    padded = (1,) * (len(whole) - array.ndim) + tuple(array.shape)
    axes = tuple(axis for axis in range(-len(whole), 0) if padded[axis] == 1 and whole[axis] != 1)
    if axes:
        spanning = builder.spanning_terms(terms, whole)
        return builder.run(Primitive("sum", code, axes), x=spanning, where=mask)
    # The mask comes last, so that no NaN of an element that is left out gets through.
    if mask is not None:
        terms = builder.map(lambda kept, term: np.where(kept, term, 0), mask, terms)
    return builder.stored(builder.spanning(terms, whole), code)


def _push_by_rules(applied: Applied, results: Sequence[Any], tangents: Seeds) -> Seeds:
    labelled = _Labelled(applied, [tangent is not None for tangent in tangents])
    builder, found = labelled.builder, []
    # JAX transposes these primitives, so their types are also those of the gradients.
    tangents = [
        None if tangent is None else builder.stored(tangent, labelled.code_of_parts(number))
        for number, tangent in enumerate(tangents)
    ]
    for site in labelled.sites(results):
        changes = []
        for role, numbers in labelled.varying_roles():
            of_role = [labelled.gathered(number, tangents[number]) for number in numbers]
            if (terms := tangent_of(builder, site.operands[role], of_role)) is not None:
                terms = site.along(terms) if applied.primitive.is_vector(role) else terms
                changes.append(_times_derivative(site, role, terms))
        found.append(labelled.checked(_total(site, _added(builder, changes))) if changes else None)
    return found


def _pull_by_rules(
    applied: Applied, results: Sequence[Any], gradients: Seeds, wanted: Sequence[bool]
) -> Seeds:
    labelled, arrays = _Labelled(applied, wanted), applied.arrays
    builder, parts = labelled.builder, [list[Any]() for _ in arrays]
    for site, gradient in zip(labelled.sites(results), gradients, strict=True):
        if gradient is None:
            continue
        gradient = labelled.checked(gradient)
        if site.primitive.statistic == "mean" and site.primitive.operation.makes_groups:
            site, gradient = _as_sum(site, gradient, labelled.code_of_parts(0))
        spread = _spread(site, gradient)
        for role, numbers in labelled.varying_roles():
            if not any(wanted[number] for number in numbers):
                continue
            operand, seed = site.operand(role), _times_derivative(site, role, spread)
            for source, (number, array) in enumerate(zip(numbers, arrays_of(operand), strict=True)):
                terms = adjoint_of(builder, operand, seed, source) if wanted[number] else None
                if terms is not None:
                    code = labelled.code_of_parts(number)
                    parts[number].append(_gradient_of(site, array, terms, code))
    found: list[Any] = [None] * len(arrays)
    for number, array in enumerate(arrays):
        if parts[number]:
            total = labelled.scattered(number, _added(builder, parts[number]))
            found[number] = total if total.shape == array.shape else total.reshape(array.shape)
    return found


def _site_of(applied: Applied, result: Array) -> Site:
    """Return a primitive with its operands as they came."""
    framework, primitive, arrays, size = applied
    return Site(
        Builder(framework, arrays[0]), primitive, unflatten(primitive, arrays), size, result
    )


def _push_through_product(product: sparse.Product, tangents: Seeds) -> list[Terms]:
    site, changes = product.site, []
    for role in filter(site.operands.__contains__, product.roles):
        own = [d for d, held in zip(tangents, site.primitive.roles, strict=True) if held == role]
        if (terms := tangent_of(site.builder, site.operands[role], own)) is not None:
            changes.append(product.change(role, terms))
    return changes


def _pull_through_product(
    product: sparse.Product, gradient: Array, wanted: Sequence[bool]
) -> dict[int, Array]:
    site, found = product.site, {}
    roles, arrays, gradient = site.primitive.roles, arrays_of(site.x), product.checked(gradient)
    if any(wanted[: len(arrays)]):
        code = code_of(site.x) if site.primitive.x_is_stored else site.code
        seed = product.gradient_of_terms(gradient, code)
        for number, array in enumerate(arrays):
            terms = adjoint_of(site.builder, site.x, seed, number) if wanted[number] else None
            if terms is not None:
                found[number] = _gradient_of(site, array, terms, code_of(array))
    if "weights" in roles and wanted[number := roles.index("weights")]:
        found[number] = product.gradient_of_weights(gradient)
    return found


def _without_initial(applied: Applied) -> Applied:
    """An array of initial elements is the last operand, and no other's derivative depends on it."""
    primitive = applied.primitive._replace(layout=applied.primitive.layout[:-1])
    return applied._replace(primitive=primitive, arrays=applied.arrays[:-1])


def _push_with_initial(applied: Applied, results: Sequence[Any], tangents: Seeds) -> Seeds:
    framework, primitive, arrays, size = applied
    builder, (*others, first) = Builder(framework, arrays[0]), tangents
    (change,) = push_forward(_without_initial(applied), results, others)
    if first is None:
        return [change]
    spread = builder.spanning(first, shape_of_results(primitive, arrays, size))
    return [builder.stored(_added(builder, [change, spread]), primitive.code)]


def _gradient_of_initial(applied: Applied, gradient: Array) -> Array:
    initial, builder = applied.arrays[-1], Builder(applied.framework, gradient)
    axes = tuple(a for a in range(-gradient.ndim, 0) if initial.shape[a] != gradient.shape[a])
    if not axes:
        return builder.stored(gradient, code_of(initial))
    return builder.run(Primitive("sum", code_of(initial), axes), x=gradient)


def push_forward(applied: Applied, results: Sequence[Any], tangents: Seeds) -> Seeds:
    """Return the tangent of each result."""
    primitive = applied.primitive
    if primitive.has_initial_array:
        return _push_with_initial(applied, results, tangents)
    if not (primitive.operation.has_labelled_axis or primitive.name == "sampled dot"):
        return _push_by_rules(applied, results, tangents)
    site = _site_of(applied, results[0])
    if primitive.name == "sampled dot":
        changes = sparse.change_of_sampled(site.builder, primitive, site.operands, tangents)
    else:
        product = sparse.Product(site)
        changes = _push_through_product(product, tangents)
        pairs = zip(tangents, primitive.roles, strict=True)
        left = [None if role in product.roles else tangent for tangent, role in pairs]
        if any(tangent is not None for tangent in left):
            changes += [own for own in _push_by_rules(applied, results, left) if own is not None]
    total = _added(site.builder, changes)
    return [None if total is None else site.builder.stored(total, primitive.code)]


def pull_back(
    applied: Applied, results: Sequence[Any], gradients: Seeds, wanted: Sequence[bool]
) -> Seeds:
    """Return the gradient of each array that is wanted."""
    primitive, gradient = applied.primitive, gradients[0]
    if not (primitive.operation.has_labelled_axis or primitive.name == "sampled dot"):
        return _pull_by_rules(applied, results, gradients, wanted)
    if gradient is None:
        return [None] * len(wanted)
    if primitive.has_initial_array:
        others = pull_back(_without_initial(applied), results, gradients, wanted[:-1])
        return [*others, _gradient_of_initial(applied, gradient) if wanted[-1] else None]
    site, pairs = _site_of(applied, results[0]), list(zip(wanted, primitive.roles, strict=True))
    if primitive.name == "sampled dot":
        of_role = partial(sparse.gradient_of_sampled, site.builder, primitive, site.operands)
        return [of_role(role, gradient) if is_wanted else None for is_wanted, role in pairs]
    product = sparse.Product(site)
    served = [is_wanted and role in product.roles for is_wanted, role in pairs]
    left = [is_wanted and role not in product.roles for is_wanted, role in pairs]
    found = _pull_through_product(product, gradient, served) if any(served) else {}
    rest = _pull_by_rules(applied, results, gradients, left) if any(left) else [None] * len(left)
    return [found.get(number, other) for number, other in enumerate(rest)]
