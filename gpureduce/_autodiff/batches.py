"""Runs a primitive on a batch, which becomes one more kept axis."""

from collections.abc import Sequence
from typing import Any

from gpureduce._autodiff.primitive import Framework, Primitive, shape_of, unflatten
from gpureduce._autodiff.tracer import Tracer


def run_batch(
    framework: Framework,
    primitive: Primitive,
    arrays: Sequence[Any],
    size: Any,
    axes: Sequence[int | None],
) -> tuple[Sequence[Any], int]:
    """``axes`` has that of the batch in each array, or None. Return the results and theirs."""
    tracer, roles = Tracer(framework, arrays[0]), primitive.roles
    batched = [number for number, axis in enumerate(axes) if axis is not None]
    length = arrays[batched[0]].shape[axes[batched[0]]]
    moved = [
        array.reshape((1, *array.shape)) if axis is None else framework.xp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]

    def for_each(operand: Any) -> Any:
        return tracer.spanning(operand, (length, *shape_of(operand)[1:]))

    # Labels are the same for all kept axes, so those that differ take one call each.
    if primitive.operation.is_binned or any(
        primitive.is_vector(roles[number]) for number in batched
    ):
        batches = [tracer.stored(for_each(array)) for array in moved]
        return framework.loop(lambda member: framework.run(primitive, member, size), batches), 0
    pairs = zip(roles, arrays, moved, strict=True)
    operands = unflatten(
        primitive, [given if primitive.is_vector(r) else batch for r, given, batch in pairs]
    )
    # A mask or weights must broadcast to the values.
    first = roles[0]
    if primitive.name != "broadcast":
        operands[first] = for_each(operands[first])
    return tracer.run_all(primitive, operands, size), int(primitive.fractions is not None)
