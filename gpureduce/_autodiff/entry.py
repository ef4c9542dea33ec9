"""Checks a call that the extension has handed back, and rewrites it as a primitive."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import cached_by_type, framework_named, framework_of, package_of
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._autodiff.builder import Builder, code_of, with_ndim
from gpureduce._autodiff.composites import run_composite
from gpureduce._autodiff.primitive import (
    MOST_KEYED_FRACTIONS,
    Array,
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
from gpureduce._base.dtypes import is_complex
from gpureduce._base.explaining import is_explaining
from gpureduce._base.operations import Window
from gpureduce._chunked.widening import holds
from gpureduce._core import explanations
from gpureduce._map.expression import OPERAND, Expression, Number, arrays_of, expression_of, viewed
from gpureduce._map.operands import Shape, describe
from gpureduce._map.placeholder import Placeholder
from gpureduce._map.trace import Trace
from gpureduce._rewrites import complex_numbers
from gpureduce._rewrites.range_pass import unmasked_on_host
from gpureduce._rewrites.result_spec import ResultSpec, check

# The value and the type of the first of these say all about them, and the repr of the others.
_WHOLE = frozenset({type(None), bool, int})
_PLAIN = _WHOLE | {float, tuple, Window, np.int64, np.float64}


class _Rewritten(NamedTuple):
    primitive: Primitive
    operands: Operands
    size: int  # the number of groups
    shape: Shape  # of the results, as the caller gets them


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


@cached_by_type
def _repeater_for(kind: type) -> Callable[..., Sequence[Array]] | None:
    """PyTorch replays the work of a plain call, given a key and its tensors."""
    return framework_named("torch").repeat if package_of(kind) == "torch" else None


def _key_of(call: Call) -> tuple[Hashable, list[Any]]:
    """Return all that a call's work depends on besides its arrays, or None; and those arrays."""
    operands, groups = [call.x, call.y, call.weights, call.where], call.groups
    plain = [call.axis, call.keepdims, call.ddof, call.fill, call.checks, call.window, call.initial]
    key: list[object] = [call.operation.number, call.strategy]
    is_keyed = call.out is call.device is call.stream is explanations() is None
    if groups is not None:
        is_keyed &= groups.edges is None and type(groups.size) is int
        key += groups.size, groups.raises, groups.weighs_entries
        if groups.offsets is not None:  # so y gives only the shape of the labels
            is_keyed &= not (groups.memo and keeps_transpose(groups, groups.offsets))
            key.append(np.shape(call.y))
            operands[1:2] = None, groups.offsets, groups.indices
        if call.initial is not None and call.has_initial_array:
            operands.append(plain.pop())
    if call.fractions is not None:
        is_keyed &= call.fractions.size <= MOST_KEYED_FRACTIONS
        key += is_keyed and repr(call.fractions.tolist()), call.in_percent
    arrays: list[Any] = []
    for operand in operands:
        if operand is None or operand is True:
            key.append(operand)
        elif type(operand) is Expression:
            key += operand._program, operand._operations, len(operand._arrays)
            arrays += operand._arrays
        else:
            key.append("array")
            arrays.append(operand)
    kinds = tuple(map(type, plain))
    if not (is_keyed and _PLAIN.issuperset(kinds)):
        return None, arrays
    key += plain if _WHOLE.issuperset(kinds) else [repr(plain)]
    return (*key, kinds, call.dtype is None or repr(call.dtype)), arrays


def _shaped(result: Array, shape: Shape) -> Array:
    """Drop the reduced axes. Unlike a reshape, a squeeze lets a sparse gradient through."""
    dropped: list[int] = []
    for axis, length in enumerate(result.shape):
        if (at := axis - len(dropped)) == len(shape) or length != shape[at]:
            dropped.append(axis)
    return result.squeeze(tuple(dropped)) if dropped else result


def _reduce(call: Call) -> Sequence[Array]:
    given, operation = _given_in(call), call.operation
    builder = _builder_of(list(given.values()), call.out, call.device, call.stream)
    if call.groups and call.groups.memo and not keeps_transpose(call.groups, builder.like):
        call = call._replace(groups=call.groups._replace(memo=None))
    primitive, operands, size, shape = _rewritten(builder, call, given)
    drops_axes = not (call.keepdims or operation.makes_groups or operation.keeps_shape)
    found = run_composite(builder, primitive, operands, size, drops_axes)
    return [_shaped(result, shape) for result in found]


def reduce_traced(call: Call) -> Any:
    if call.operation.tests_both_parts and is_complex(describe(call.x, "a")[1]):
        _builder_of(list(_given_in(call).values()), call.out, call.device, call.stream)
        return complex_numbers.reduce_complex(call)
    key, arrays = _key_of(call)
    repeat = None if key is None else _repeater_for(type(arrays[0]))
    results = repeat(key, arrays, _reduce, call) if repeat else _reduce(call)
    return results[0] if len(results) == 1 else tuple(results)


def compose_traced(name: Hashable, call: Call, work: Callable[[], Array]) -> Array:
    """Run a function that is made of several calls, and that ``name`` and ``call`` describe."""
    key, arrays = _key_of(call)
    repeat = None if key is None else _repeater_for(type(arrays[0]))
    return repeat((name, key), arrays, lambda: [work()])[0] if repeat else work()


def _evaluate(terms: Expression, *place: object) -> Sequence[Array]:
    builder = _builder_of([terms], *place)
    return [builder.stored(_adopted(builder, terms, OPERAND))]


def evaluate_traced(terms: Expression, out: object, device: object, stream: object) -> Array:
    repeat = _repeater_for(type(terms._arrays[0]))
    if not (repeat and out is device is stream is explanations() is None):
        return _evaluate(terms, out, device, stream)[0]
    key = terms._program, terms._operations
    return repeat(key, terms._arrays, _evaluate, terms, None, None, None)[0]


def take_traced(table: object, labels: object, axis: int) -> Array:
    builder = _builder_of([table, labels], None, None, None)
    held = builder.stored(_adopted(builder, table, "values"))
    return builder.take(held, builder.stored(_adopted(builder, labels, "labels")), axis - held.ndim)
