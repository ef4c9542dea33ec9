"""Complex numbers and densities get their derivatives from equivalent real primitives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce._autodiff.builder import Builder, code_of
from gpureduce._autodiff.primitive import Array, Operands, Primitive, Terms, arrays_in, shape_of
from gpureduce._base.dtypes import FLOAT32, is_complex, is_float, part_of
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import viewed
from gpureduce._map.placeholder import Placeholder


def _with_derivative(builder: Builder, exact: Array, rough: Terms) -> Array:
    """Return the bits of ``exact``, with the derivative of ``rough``."""

    def joined(exact: Placeholder, rough: Placeholder, constant: Placeholder) -> object:
        return np.where(np.isfinite(constant), exact - (constant - rough), exact)

    rough = builder.stored(rough, code_of(exact))
    return builder.stored(builder.map(joined, exact, rough, builder.framework.detach(rough)))


def _parts(builder: Builder, operand: Any) -> tuple[Array, Array]:
    if is_complex(code_of(operand)):
        return operand.real, operand.imag
    return operand, builder.blank((), FLOAT32)


def _rough_parts(
    builder: Builder, primitive: Primitive, operands: Operands, size: int
) -> list[Array]:
    """``primitive`` has the type of the parts of the results."""
    parts = _parts(builder, operands["x"])
    if primitive.operation.conjugates:
        factors = (*parts, *_parts(builder, operands["y"]))
        products = (lambda a, b, c, d: a * c + b * d, lambda a, b, c, d: a * d - b * c)
        terms = [builder.map(product, *factors) for product in products]
        total = primitive._replace(name="sum")
        return [builder.run(total, x=term, where=operands.get("where")) for term in terms]
    each = [operands | {"x": builder.spanning_terms(x, shape_of(operands["x"]))} for x in parts]
    if "initial" in operands:
        for own, part in zip(each, _parts(builder, operands["initial"]), strict=True):
            own["initial"] = part
    apart = [builder.run(primitive, size, **own) for own in each]
    if primitive.operation.keeps_parts_apart:
        return apart
    both = builder.framework.xp.stack(apart)
    name = "sum" if primitive.statistic == "var" else "norm"
    joining = Primitive(name, primitive.code, (-both.ndim,))
    return [builder.run(joining, x=both).reshape(apart[0].shape)]


def _rough_density(builder: Builder, primitive: Primitive, operands: Operands, size: int) -> Terms:
    sums = builder.run(primitive._replace(density=False), size, **operands)
    total = builder.run(Primitive("sum", primitive.code, (-1,)), x=sums)
    widths = np.diff(np.array(primitive.edges, np.float64)).astype(TYPE_NAMES[code_of(sums)])
    held = builder.framework.adopt(widths, builder.like)
    return builder.map(lambda in_bin, whole, width: in_bin / whole / width, sums, total, held)


def run_composite(
    builder: Builder, primitive: Primitive, operands: Operands, size: int, drops_axes: bool
) -> Sequence[Array]:
    framework = builder.framework
    reads_complex = any(is_complex(code_of(a)) for a in arrays_in(operands))
    is_density = primitive.density and "y" in operands and is_float(code_of(operands["x"]))
    if not (reads_complex or is_density or is_complex(primitive.code)):
        return builder.run_all(primitive, operands, size, drops_axes)
    constants = {role: viewed(operand, framework.detach) for role, operand in operands.items()}
    exact = builder.run(primitive, size, **constants)
    if is_density:
        return [
            _with_derivative(builder, exact, _rough_density(builder, primitive, operands, size))
        ]
    real = primitive._replace(code=part_of(primitive.code))
    if not reads_complex:  # only the results are complex
        rough = _with_derivative(builder, exact.real, builder.run(real, size, **operands))
        return [framework.complex(rough, exact.imag)]
    rough_parts = _rough_parts(builder, real, operands, size)
    pairs = zip(_parts(builder, exact), rough_parts, strict=False)
    parts = [_with_derivative(builder, *pair) for pair in pairs]
    if not is_complex(primitive.code):
        return parts
    return [framework.complex(parts[0], parts[1] if len(parts) > 1 else exact.imag)]
