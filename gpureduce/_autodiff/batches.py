"""Runs a primitive on a batch, which becomes one more kept axis."""

from collections.abc import Sequence

from gpureduce._autodiff.builder import Builder
from gpureduce._autodiff.primitive import Applied, Array, Terms, shape_of, unflatten


def run_batch(applied: Applied, axes: Sequence[int | None]) -> tuple[Sequence[Array], int]:
    """Take the axis of the batch in each array, or None. Return the results and their axis."""
    framework, primitive, arrays, size = applied
    builder, roles = Builder(framework, arrays[0]), primitive.roles
    length = next(a.shape[axis] for a, axis in zip(arrays, axes, strict=True) if axis is not None)
    batched = {role for role, axis in zip(roles, axes, strict=True) if axis is not None}
    moved = [
        array.reshape((1, *array.shape)) if axis is None else framework.xp.moveaxis(array, axis, 0)
        for array, axis in zip(arrays, axes, strict=True)
    ]

    def for_each(operand: Terms) -> Terms:
        return builder.spanning(operand, (length, *shape_of(operand)[1:]))

    # Labels are the same for all kept axes, so a batch of labels takes one call for each member.
    if primitive.operation.is_binned or any(map(primitive.is_vector, batched)):
        batches = [builder.stored(for_each(array)) for array in moved]
        return framework.loop(lambda member: framework.run(primitive, member, size), batches), 0
    forms = zip(roles, arrays, moved, strict=True)
    chosen = [given if primitive.is_vector(role) else batch for role, given, batch in forms]
    operands = unflatten(primitive, chosen)
    # A mask or weights must broadcast to the values.
    first = roles[0]
    if primitive.name != "broadcast":
        operands[first] = for_each(operands[first])
    if primitive.name == "sampled dot":
        operands["y"] = for_each(operands["y"])
    return builder.run_all(primitive, operands, size), int(primitive.fractions is not None)
