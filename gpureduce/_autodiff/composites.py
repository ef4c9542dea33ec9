"""Complex numbers and densities get their derivatives from equivalent real primitives."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gpureduce._autodiff.primitive import Operands, Primitive, arrays_in
from gpureduce._autodiff.tracer import Tracer, code_of
from gpureduce._base.dtypes import FLOAT32, is_complex, is_float, part_of
from gpureduce._core import TYPE_NAMES
from gpureduce._map.expression import viewed


def _with_derivative(tracer: Tracer, exact: Any, rough: Any) -> Any:
    """Return the bits of ``exact``, with the derivative of ``rough``."""

    def joined(exact: Any, rough: Any, constant: Any) -> Any:
        return np.where(np.isfinite(constant), exact - (constant - rough), exact)

    rough = tracer.stored(rough, code_of(exact))
    return tracer.stored(tracer.map(joined, exact, rough, tracer.framework.detach(rough)))


def _parts(tracer: Tracer, operand: Any) -> tuple[Any, Any]:
    if is_complex(code_of(operand)):
        return operand.real, operand.imag
    return operand, tracer.blank((), FLOAT32)


def _rough_parts(tracer: Tracer, primitive: Primitive, operands: Operands, size: Any) -> list[Any]:
    """``primitive`` has the type of the parts of the results."""
    parts = _parts(tracer, operands["x"])
    if primitive.operation.conjugates:
        factors = (*parts, *_parts(tracer, operands["y"]))
        products = (lambda a, b, c, d: a * c + b * d, lambda a, b, c, d: a * d - b * c)
        terms = [tracer.map(product, *factors) for product in products]
        total = primitive._replace(name="sum")
        return [tracer.run(total, x=term, where=operands.get("where")) for term in terms]
    apart = [tracer.run(primitive, size, **operands | {"x": part}) for part in parts]
    if primitive.operation.keeps_parts_apart:
        return apart
    both = tracer.framework.xp.stack(apart)
    name = "sum" if primitive.statistic == "var" else "norm"
    joining = Primitive(name, primitive.code, (-both.ndim,))
    return [tracer.run(joining, x=both).reshape(apart[0].shape)]


def _rough_density(tracer: Tracer, primitive: Primitive, operands: Operands, size: Any) -> Any:
    sums = tracer.run(primitive._replace(density=False), size, **operands)
    total = tracer.run(Primitive("sum", primitive.code, (-1,)), x=sums)
    widths = np.diff(np.array(primitive.edges, np.float64)).astype(TYPE_NAMES[code_of(sums)])
    held = tracer.framework.adopt(widths, tracer.like)
    return tracer.map(lambda in_bin, whole, width: in_bin / whole / width, sums, total, held)


def run_composite(
    tracer: Tracer, primitive: Primitive, operands: Operands, size: Any
) -> Sequence[Any]:
    framework = tracer.framework
    reads_complex = any(is_complex(code_of(a)) for a in arrays_in(operands))
    is_density = primitive.density and "y" in operands and is_float(code_of(operands["x"]))
    if not (reads_complex or is_density or is_complex(primitive.code)):
        return tracer.run_all(primitive, operands, size)
    constants = {role: viewed(operand, framework.detach) for role, operand in operands.items()}
    exact = tracer.run(primitive, size, **constants)
    if is_density:
        return [_with_derivative(tracer, exact, _rough_density(tracer, primitive, operands, size))]
    real = primitive._replace(code=part_of(primitive.code))
    if not reads_complex:  # only the results are complex
        rough = _with_derivative(tracer, exact.real, tracer.run(real, size, **operands))
        return [framework.complex(rough, exact.imag)]
    rough_parts = _rough_parts(tracer, real, operands, size)
    pairs = zip(_parts(tracer, exact), rough_parts, strict=False)
    parts = [_with_derivative(tracer, *pair) for pair in pairs]
    if not is_complex(primitive.code):
        return parts
    return [framework.complex(parts[0], parts[1] if len(parts) > 1 else exact.imag)]
