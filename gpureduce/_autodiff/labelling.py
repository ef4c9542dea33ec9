"""Finds the label of each element, for groups that came as offsets or as the bins of values."""

import math

import numpy as np

from gpureduce._autodiff.builder import Builder, code_of
from gpureduce._autodiff.primitive import Array, Operands, Primitive
from gpureduce._base.dtypes import BOOL, FLOAT32, FLOAT64, INT64, RANGES, is_float
from gpureduce._core import TYPE_NAMES


def _places(builder: Builder, ordered: Array, values: Array) -> Array:
    """Return the position of the last of ``ordered`` that is not above each value, or -1."""
    after: Array = builder.framework.xp.searchsorted(ordered, values, side="right")
    return after - 1


def _least_above(edge: float, code: int, or_equal: bool) -> object:
    """Return the least number of a type beyond an edge. Python compares numbers exactly."""
    if not is_float(code):
        held = RANGES[code]
        edge = min(max(edge, held[0] - 1), held[-1])
        return max(min(math.ceil(edge) if or_equal else math.floor(edge) + 1, held[-1]), held[0])
    with np.errstate(over="ignore"):
        near = np.array(edge, TYPE_NAMES[code])[()]
    is_beyond = float(near) >= edge if or_equal else float(near) > edge
    return near if is_beyond else np.nextafter(near, near.dtype.type("inf"))


def labels_of_bins(builder: Builder, primitive: Primitive, values: Array) -> Array:
    of_values = code_of(values)
    wide = of_values if of_values == FLOAT64 else FLOAT32 if is_float(of_values) else INT64
    code = builder.framework.held_code(wide)
    *firsts, last = primitive.edges
    starts = [*(_least_above(edge, code, True) for edge in firsts), _least_above(last, code, False)]
    ordered = builder.framework.adopt(np.array(starts, TYPE_NAMES[code]), builder.like)
    return _places(builder, ordered, builder.framework.detach(builder.stored(values, code)))


def labels_of_entries(builder: Builder, offsets: Array, entries: int) -> Array:
    """A group whose offsets leave the range is empty."""
    offsets = builder.stored(offsets, builder.framework.held_code(INT64))
    labels = _places(builder, offsets, builder.framework.arange(entries, builder.like))
    is_valid = builder.take((offsets[:-1] >= 0) & (offsets[1:] <= entries), labels)
    found: Array = builder.framework.xp.where(is_valid, labels, -1)
    return found


def labels_of_positions(builder: Builder, offsets: Array, indices: Array) -> Array:
    """Undo the sort of a `Groups`. Entries beyond its last offset hold anything."""
    labels = labels_of_entries(builder, offsets, indices.shape[0])
    placing = Primitive("group_max", code_of(labels), (-1,), fill=-1)
    return builder.run(placing, indices.shape[0], x=labels, y=indices, where=labels >= 0)


def labels_of(builder: Builder, primitive: Primitive, operands: Operands, entries: int) -> Array:
    """Return the label of each entry, in whichever form the groups came."""
    if "offsets" not in operands:
        y: Array = operands["y"]
        return labels_of_bins(builder, primitive, y) if primitive.edges else y
    if "indices" in operands and not primitive.weighs_entries:
        return labels_of_positions(builder, operands["offsets"], operands["indices"])
    return labels_of_entries(builder, operands["offsets"], entries)


def unless_overlapping(builder: Builder, offsets: Array, terms: Array) -> Array:
    """Offsets that decrease give an entry several labels, so the derivative is then NaN."""
    falls = builder.run(
        Primitive("any", BOOL, (-1,)), x=builder.map(np.less, offsets[1:], offsets[:-1])
    )
    factor = builder.map(lambda wrong: np.where(wrong, np.float32("nan"), np.float32(1)), falls)
    return builder.stored(builder.map(np.multiply, terms, factor), code_of(terms))
