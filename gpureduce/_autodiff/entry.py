"""Checks a call that the extension has handed back, and rewrites it as a primitive."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import framework_of
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._autodiff.builder import Builder, code_of, with_ndim
from gpureduce._autodiff.composites import run_composite
from gpureduce._autodiff.primitive import (
    MOST_KEYED_FRACTIONS,
    Array,
    Framework,
    Operands,
    Primitive,
    Terms,
    arrays_in,
    primitive_of,
    shape_of,
    shape_of_elements,
    with_length,
)
from gpureduce._autodiff.sparse import keeps_transpose
from gpureduce._base.call import OPERAND_ROLES, ROLES, Call
from gpureduce._base.dtypes import FLOAT16, is_complex
from gpureduce._base.explaining import is_explaining
from gpureduce._chunked.widening import holds
from gpureduce._map.expression import OPERAND, Expression, Number, arrays_of, expression_of, viewed
from gpureduce._map.operands import Shape, describe
from gpureduce._map.placeholder import Placeholder
from gpureduce._map.trace import Trace
from gpureduce._rewrites import complex_numbers
from gpureduce._rewrites.operands import is_autocast
from gpureduce._rewrites.range_pass import unmasked_on_host
from gpureduce._rewrites.result_spec import ResultSpec, check

_MOST_KNOWN = 1024
_PLAIN = (int, float, tuple, type(None))  # the arguments whose repr says all about them


class _Rewritten(NamedTuple):
    primitive: Primitive
    operands: Operands
    size: int  # the number of groups
    shape: Shape  # of the results, as the caller gets them


# A training loop repeats its calls. A rewrite is kept if it changed none of the operands.
_known: dict[Hashable, _Rewritten] = {}


def _builder_of(operands: list[object], out: object, device: object, stream: object) -> Builder:
    for name, given in {"out": out, "device": device, "stream": stream}.items():
        if given is not None:
            raise TypeError(
                f"{name}= cannot be given with an array that records gradients or is being "
                "traced; the framework places the result"
            )
    if is_explaining():
        raise TypeError("explain takes no array that records gradients or is traced; detach() it")
    framework = next(filter(None, map(framework_of, operands)))
    arrays = [a for operand in operands for a in arrays_of(operand) if framework.owns(a)]
    return Builder(framework, max(arrays, key=lambda a: getattr(a, "is_cuda", False)))


def _adopted(builder: Builder, given: object, name: str) -> Terms:
    """Return an operand whose arrays are all the framework's, and on one device."""
    if isinstance(given, Expression):
        # An array may have got another type, which the formula then casts back.
        trace, arrays = Trace(), tuple(_adopted(builder, a, OPERAND) for a in given._arrays)
        terms = trace.inline(given._program, given._operations, arrays, OPERAND)
        return expression_of(*trace.program_of(terms), trace.arrays)
    if builder.framework.owns(given):
        return builder.framework.adopt(given, builder.like)
    is_host_complex = is_complex(describe(given, name)[1]) and not isinstance(given, DeviceArray)
    array = np.array(given) if is_host_complex else unmasked_on_host(given, name)
    held = builder.framework.held_code(code_of(array))
    with np.errstate(all="ignore"):
        narrow = array.astype(_core.TYPE_NAMES[held], copy=False)
    if not np.array_equal(narrow, array, equal_nan=True):
        raise TypeError(
            f"{name} has {array.dtype} values that JAX would round; cast it to {narrow.dtype} "
            "yourself, or turn on jax_enable_x64"
        )
    return builder.framework.adopt(narrow, builder.like)


def _operands_of(builder: Builder, call: Call, given: Operands) -> Operands:
    numbers = [role for role in "xy" if type(given.get(role)) in (int, float)]
    operands: Operands = {}
    if call.operation.compares_x_with_y and len(numbers) == 1:
        other = describe(call.y if numbers == ["x"] else call.x, "the array")[1]
        operands[numbers[0]] = Number(*_core.number_beside(given[numbers[0]], other))
    for role, operand in given.items():
        if role not in operands:
            operands[role] = _adopted(builder, operand, role)
    return operands


def _placed(builder: Builder, places: tuple[int, ...], ndim: int, array: Array) -> object:
    """Move the axes of an array to their places in the broadcast shape."""
    padded, last = with_ndim(array, ndim), tuple(range(ndim - len(places), ndim))
    return padded if last == places else builder.framework.xp.moveaxis(padded, last, places)


def _joined(builder: Builder, whole: Shape, axes: tuple[int, ...], array: Array) -> Array:
    """Merge neighbouring axes. An array that spans one of them is first broadcast to all."""
    shape = tuple(with_ndim(array, len(whole)).shape)
    first, end = (axes[0], axes[-1] + 1) if axes else (0, 0)
    if not all(n == 1 for n in shape[first:end]):
        shape = shape[:first] + whole[first:end] + shape[end:]
        array = builder.stored(builder.spanning(array, shape))
    return array.reshape((*shape[:first], math.prod(shape[first:end]), *shape[end:]))


def _narrowed_label(label: Placeholder) -> Any:
    """A label that an int32 cannot hold must stay out of range."""
    return np.where((label >= 0) & (label < 2**31), label.astype(np.int32), -1)


def _along_one_axis(
    builder: Builder, primitive: Primitive, operands: Operands, whole: Shape, axes: tuple[int, ...]
) -> Operands:
    joined = {}
    for role, operand in operands.items():
        if not primitive.is_vector(role):
            join = partial(_joined, builder, whole, axes)
            joined[role] = operand if len(axes) == 1 or role == "initial" else viewed(operand, join)
            continue
        if role == "weights":
            indices = operands.get("indices") if primitive.weighs_entries else None
            shape = tuple(whole[axis] for axis in axes) if indices is None else shape_of(indices)
            operand = builder.spanning(operand, shape)
        elif not primitive.edges and not builder.can_hold(operand):
            operand = builder.map(_narrowed_label, operand)
        array = builder.stored(operand)
        joined[role] = array if array.ndim == 1 else array.reshape((math.prod(array.shape),))
    return joined


def _shape_for_caller(call: Call, spec: ResultSpec, whole: Shape, size: int) -> Shape:
    reduced = spec.reduced
    if call.operation.keeps_shape:
        return whole if whole and call.axis is not None else (math.prod(whole),)
    if call.operation.makes_groups:
        shape = (*whole[: reduced[0]], size, *whole[reduced[-1] + 1 :]) if reduced else (size,)
    elif call.keepdims:
        shape = with_length(whole, [axis - len(whole) for axis in reduced], 1)
    else:
        shape = tuple(n for axis, n in enumerate(whole) if axis not in reduced)
    return shape if call.fractions is None else (*call.fractions.shape, *shape)


def _given_in(call: Call) -> Operands:
    offsets, indices = (call.groups.offsets, call.groups.indices) if call.groups else (None, None)
    y, where = call.y if offsets is None else None, None if call.where is True else call.where
    initial = call.initial if call.has_initial_array else None
    given = zip(ROLES, (call.x, y, call.weights, where, offsets, indices, initial), strict=True)
    return {role: operand for role, operand in given if operand is not None}


def _rewritten(builder: Builder, call: Call, given: Operands) -> _Rewritten:
    size = call.groups.size if call.groups else 0
    # This check takes the lengths that symbols stand for. The primitive checks again when it runs.
    groups = call.groups and call.groups._replace(size=builder.framework.length(size))
    spec = check(call._replace(groups=groups))
    primitive = primitive_of(call, spec)
    operation, operands = primitive.operation, _operands_of(builder, call, given)
    for role, places in zip(OPERAND_ROLES, spec.moved, strict=True):
        if role in operands and not primitive.is_vector(role):
            place = partial(_placed, builder, places or (), len(spec.shape))
            operands[role] = viewed(operands[role], place)
    checks_labels = primitive.raises and not operation.is_binned
    if checks_labels and not builder.framework.can_wait(arrays_in(operands)):
        raise TypeError('a trace cannot wait to check the labels; pass size= and mode="drop"')
    held = builder.framework.held_code(primitive.code)
    if "initial" in operands and not holds(held, own := code_of(operands["initial"])):
        raise TypeError(
            f"initial has type {_core.TYPE_NAMES[own]}, which JAX's {_core.TYPE_NAMES[held]} "
            "does not hold exactly; cast it first, or turn on jax_enable_x64"
        )
    if "offsets" in operands:
        size = operands["offsets"].shape[0] - 1
    # dot runs as vecdot, whose conjugate of x must be undone.
    if operation.conjugates != call.operation.conjugates and is_complex(code_of(operands["x"])):
        operands["x"] = builder.framework.complex(operands["x"].real, -operands["x"].imag)

    whole = shape_of_elements(primitive, operands)
    if operation.has_one_axis:
        operands = _along_one_axis(builder, primitive, operands, whole, spec.reduced)
        primitive = primitive._replace(axes=primitive.axes[-1:] or (-1,))
    return _Rewritten(primitive, operands, size, _shape_for_caller(call, spec, whole, size))


def _is_plain(framework: Framework, arrays: Sequence[Array]) -> bool:
    return all(map(framework.owns, arrays)) and framework.can_wait(arrays)


def _formula_of(operand: object) -> Hashable:
    return (operand._program, operand._operations) if isinstance(operand, Expression) else None


def _key_of(builder: Builder, call: Call, given: Operands, arrays: Sequence[Array]) -> Hashable:
    """Return all that rewriting a plain call of autograd depends on, or None for any other."""
    groups: tuple[object, ...] | None = call.groups
    if call.groups and (call.groups.edges is not None or call.groups.memo):
        return None
    if call.groups and call.groups.offsets is not None:
        if type(call.y) is not np.ndarray:  # which gives only the shape of the labels
            return None
        groups = call.groups._replace(offsets=None, indices=None), call.y.shape, call.y.dtype.str
    if not _is_plain(builder.framework, arrays):
        return None
    initial = None if call.has_initial_array else call.initial
    plain = call.axis, call.keepdims, groups, call.ddof, call.fill, initial, call.window
    fractions = call.fractions
    if fractions is not None and fractions.size > MOST_KEYED_FRACTIONS:
        return None
    if not all(isinstance(value, _PLAIN) for value in plain):
        return None
    formulas = tuple([(role, _formula_of(a), len(arrays_of(a))) for role, a in given.items()])
    described = formulas, tuple([(a.shape, a.dtype, a.device) for a in arrays])
    settings: tuple[object, ...] = *plain, call.dtype, call.strategy, call.checks
    if fractions is not None:
        settings += fractions.tolist(), call.in_percent
    return call.operation.number, described, repr(settings), is_autocast(builder.like, FLOAT16)


def _shaped(result: Array, shape: Shape) -> Array:
    """Drop the reduced axes. Unlike a reshape, a squeeze lets a sparse gradient through."""
    dropped: list[int] = []
    for axis, length in enumerate(result.shape):
        if (at := axis - len(dropped)) == len(shape) or length != shape[at]:
            dropped.append(axis)
    return result.squeeze(tuple(dropped)) if dropped else result


def _reduce(
    call: Call, given: Operands, key: Hashable, like: Array, framework: Framework
) -> Sequence[Array]:
    builder = Builder(framework, like)
    if (rewritten := _known.get(key)) is None:
        rewritten = _rewritten(builder, call, given)
        if key and all(rewritten.operands[role] is operand for role, operand in given.items()):
            if len(_known) >= _MOST_KNOWN:
                _known.clear()
            _known[key] = rewritten._replace(operands={})
    primitive, operands, size, shape = rewritten
    found = run_composite(builder, primitive, operands or given, size)
    return [_shaped(result, shape) for result in found]


def reduce_traced(call: Call) -> Any:
    given = _given_in(call)
    framework, like = builder = _builder_of(
        list(given.values()), call.out, call.device, call.stream
    )
    if call.operation.tests_both_parts and is_complex(describe(call.x, "a")[1]):
        return complex_numbers.reduce_complex(call)
    if call.groups and call.groups.memo and not keeps_transpose(call.groups, like):
        call = call._replace(groups=call.groups._replace(memo=None))
    arrays = arrays_in(given)
    key = _key_of(builder, call, given, arrays)
    work = partial(_reduce, call, given, key, like)
    results = work(framework) if key is None else framework.repeat(key, arrays, work)
    return results[0] if len(results) == 1 else tuple(results)


def evaluate_traced(expression: Expression, out: object, device: object, stream: object) -> Array:
    framework, like = _builder_of([expression], out, device, stream)

    def work(own: Framework) -> list[Array]:
        builder = Builder(own, like)
        return [builder.stored(_adopted(builder, expression, OPERAND))]

    if not _is_plain(framework, expression._arrays):
        return work(framework)[0]
    return framework.repeat(_formula_of(expression), expression._arrays, work)[0]


def take_traced(table: object, labels: object, axis: int) -> Array:
    builder = _builder_of([table, labels], None, None, None)
    held = builder.stored(_adopted(builder, table, "values"))
    return builder.take(held, builder.stored(_adopted(builder, labels, "labels")), axis - held.ndim)
