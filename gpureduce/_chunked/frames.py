"""Reduces a large frame piece by piece, since joining its columns would copy all of it."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, as_frame
from gpureduce._arrays.frames import MOST_JOINED_BYTES, Frame
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.call import OPERAND_ROLES, Call
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._chunked.blocks import BlockPlan, Partial, is_scalar_operand
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import check_on


def _as_frame_or_numpy(given: object, name: str) -> Any:
    """Return a Frame or a NumPy array, unless results would then be of another library."""
    if is_scalar_operand(given) or adapter_for(type(given)).empty:
        return given
    frame = as_frame(given, name)
    return as_numpy(given, name) if frame is None else frame


def _can_be_cut(operand: object) -> bool:
    return is_scalar_operand(operand) or type(operand) in (Frame, np.ndarray, np.ma.MaskedArray)


def _choose_cuts(plan: BlockPlan, operands: list[Any]) -> tuple[int, list[slice]]:
    """Return the axis to cut, and the pieces. Cutting an axis that is kept needs no states."""
    role = next(role for role, operand in enumerate(operands) if isinstance(operand, Frame))
    frame, (rows, columns) = operands[role], plan.places[role] or ()
    by_rows = frame.shape[1] == 1 or (columns in plan.reduced and rows not in plan.reduced)
    # The positions of a piece of labels must follow one another.
    by_rows |= plan.call.groups is not None and columns in plan.spare_axes
    length = frame.shape[0 if by_rows else 1]
    size = max(length * MOST_JOINED_BYTES // frame.nbytes, 1)
    # An axis of length 1 may broadcast, so it stays whole.
    cuts = [slice(at, at + size) for at in range(0, length, size)] if length > 1 else [slice(None)]
    return rows if by_rows else columns, cuts


def _blocks(plan: BlockPlan, operands: list[Any], axis: int, cut: slice) -> list[object]:
    blocks = list(operands)
    for role, places in enumerate(plan.places):
        if places:
            lengths = zip(places, operands[role].shape, strict=True)
            index = (cut if place == axis and n > 1 else slice(None) for place, n in lengths)
            blocks[role] = operands[role][tuple(index)]
    return blocks


def _results(plan: BlockPlan, operands: list[object], initial: Any) -> list[NDArray[Any]]:
    """Return the results with the reduced axes kept. ``initial`` is None, or has their axes."""
    axis, cuts = _choose_cuts(plan, operands)
    count = plan.spec.results
    if axis in plan.reduced:
        merged: list[Partial] = []
        for cut in cuts:
            origins = [[cut.start or 0] if other == axis else [0] for other in plan.reduced]
            part = plan.reduce_part(_blocks(plan, operands, axis, cut), *origins)
            merged = [plan.merge([*merged, part])]
        origins = [[0]] * len(plan.output_axes)
        plan = plan if initial is None else plan.starting_from(initial)
        return [plan.round(which, np.empty(0), merged[0], *origins) for which in range(count)]
    shape, dtype = plan.result_shape(plan.kept(plan.spec.shape)), numpy_dtype(plan.spec.code)
    require_host_memory(math.prod(shape) * dtype.itemsize * count, "the result")
    results = [np.empty(shape, dtype) for _ in range(count)]
    for cut in cuts:
        origins = [[cut.start or 0] if other == axis else [0] for other in plan.output_axes]
        index = (slice(None),) * axis + (cut,)
        own = (
            plan if initial is None else plan.starting_from(np.broadcast_to(initial, shape)[index])
        )
        found = own.reduce_whole(_blocks(plan, operands, axis, cut), *origins)
        for result, piece in zip(results, found if count > 1 else [found], strict=True):
            result[index] = piece
    return results


def reduce_in_pieces(call: Call) -> object:
    """Take a call of which x or y is a large frame."""
    operands = list(map(_as_frame_or_numpy, call.operands, OPERAND_ROLES))
    spec = check_on(call, operands)
    if is_explaining():
        note(f"DataFrame: its separate columns are joined {MOST_JOINED_BYTES >> 20} MiB at a time")
        return None
    if not all(map(_can_be_cut, operands)):
        return call.with_operands([a[:, :] if isinstance(a, Frame) else a for a in operands]).run()

    plan = BlockPlan.of(call, spec, operands)
    initial = plan.as_results(on_host(call.initial, "initial")) if call.has_initial_array else None
    results = _results(plan, operands, initial)
    if not call.keepdims:
        results = [result.squeeze(plan.spare_axes)[()] for result in results]
    if (out := call.out) is not None:
        _core.copy_into(out, np.reshape(results[0], _core.describe(out, "out")[0]), call.stream)
        return out
    return results[0] if len(results) == 1 else tuple(results)
