"""Reduces a large frame or an array on disk piece by piece, so that it is never copied whole."""

import itertools
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, as_frame
from gpureduce._arrays.frames import MOST_JOINED_BYTES, Frame
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.stored import Stored
from gpureduce._base.call import OPERAND_ROLES, Call
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._chunked.blocks import BlockPlan, Partial, is_scalar_operand
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import check_on


def _as_frame_or_numpy(given: object, name: str) -> Any:
    """Return a Frame, a Stored or a NumPy array, unless results must be of another library."""
    if is_scalar_operand(given) or adapter_for(type(given)).empty:
        return given
    frame = as_frame(given, name)
    return as_numpy(given, name) if frame is None else frame


def _can_be_cut(operand: object) -> bool:
    sliced = (Frame, Stored, np.ndarray, np.ma.MaskedArray)
    return is_scalar_operand(operand) or type(operand) in sliced


def _choose_cuts(plan: BlockPlan, role: int, frame: Frame) -> tuple[int, list[slice]]:
    """Return the axis to cut, and the pieces. Cutting an axis that is kept needs no states."""
    rows, columns = plan.places[role] or ()
    by_rows = frame.shape[1] == 1 or (columns in plan.reduced and rows not in plan.reduced)
    # The positions of a piece of labels must follow one another.
    by_rows |= plan.call.groups is not None and columns in plan.spare_axes
    length = frame.shape[0 if by_rows else 1]
    size = max(length * MOST_JOINED_BYTES // frame.nbytes, 1)
    # An axis of length 1 may broadcast, so it stays whole.
    cuts = [slice(at, at + size) for at in range(0, length, size)] if length > 1 else [slice(None)]
    return rows if by_rows else columns, cuts


def _cuts(plan: BlockPlan, operands: list[Any]) -> list[list[slice]]:
    """Return the pieces of each axis."""
    cuts = [[slice(None)] for _ in plan.spec.shape]
    role = next(at for at, operand in enumerate(operands) if isinstance(operand, Frame | Stored))
    if isinstance(large := operands[role], Frame):
        axis, pieces = _choose_cuts(plan, role, large)
        cuts[axis] = pieces
        return cuts
    places = plan.places[role] or ()
    # The positions of a piece of labels must follow one another.
    uncut = plan.spare_axes if plan.call.groups else ()
    sizes = large.piece_shape([p in plan.reduced for p in places], [p in uncut for p in places])
    for place, length, size in zip(places, large.shape, sizes, strict=True):
        if length > size:
            cuts[place] = [slice(at, at + size) for at in range(0, length, size)]
    return cuts


def _blocks(plan: BlockPlan, operands: list[Any], piece: dict[int, slice]) -> list[object]:
    blocks = list(operands)
    for role, places in enumerate(plan.places):
        if places:
            lengths = zip(places, operands[role].shape, strict=True)
            index = (piece[place] if n > 1 else slice(None) for place, n in lengths)
            blocks[role] = operands[role][tuple(index)]
    return blocks


def _results(plan: BlockPlan, operands: list[object], initial: Any) -> list[NDArray[Any]]:
    """Return the results with the reduced axes kept. ``initial`` is None, or has their axes."""
    cuts, count = _cuts(plan, operands), plan.spec.results
    parts = list(itertools.product(*(cuts[axis] for axis in plan.reduced)))
    shape, dtype = plan.result_shape(plan.kept(plan.spec.shape)), numpy_dtype(plan.spec.code)
    require_host_memory(math.prod(shape) * dtype.itemsize * count, "the result")
    results = [np.empty(shape, dtype) for _ in range(count)]
    kept = ([slice(None)] if axis in plan.reduced else own for axis, own in enumerate(cuts))
    for outputs in itertools.product(*kept):
        origins = [[outputs[axis].start or 0] for axis in plan.output_axes]
        index = outputs[: len(shape)]
        own = (
            plan if initial is None else plan.starting_from(np.broadcast_to(initial, shape)[index])
        )
        if len(parts) == 1:
            found = own.reduce_whole(_blocks(plan, operands, dict(enumerate(outputs))), *origins)
            found = found if count > 1 else [found]
        else:
            merged: list[Partial] = []
            for part in parts:
                piece = dict(enumerate(outputs)) | dict(zip(plan.reduced, part, strict=True))
                starts = [[cut.start or 0] for cut in part]
                sums = plan.reduce_part(_blocks(plan, operands, piece), *starts)
                merged = [plan.merge([*merged, sums])]
            found = [own.round(which, np.empty(0), merged[0], *origins) for which in range(count)]
        for result, block in zip(results, found, strict=True):
            result[index] = block
    return results


def reduce_in_pieces(call: Call) -> object:
    """Take a call of which x or y is a large frame, or a large array on disk."""
    operands = list(map(_as_frame_or_numpy, call.operands, OPERAND_ROLES))
    spec = check_on(call, operands)
    if is_explaining():
        if any(isinstance(operand, Stored) for operand in operands):
            note("array on disk: it is read in pieces of whole chunks")
        else:
            most = MOST_JOINED_BYTES >> 20
            note(f"DataFrame: its separate columns are joined {most} MiB at a time")
        return None
    if not all(map(_can_be_cut, operands)):
        whole = [np.asanyarray(a) if isinstance(a, Frame | Stored) else a for a in operands]
        return call.with_operands(whole).run()

    plan = BlockPlan.of(call, spec, operands)
    initial = plan.as_results(on_host(call.initial, "initial")) if call.has_initial_array else None
    results = _results(plan, operands, initial)
    if not call.keepdims:
        results = [result.squeeze(plan.spare_axes)[()] for result in results]
    if (out := call.out) is not None:
        _core.copy_into(out, np.reshape(results[0], _core.describe(out, "out")[0]), call.stream)
        return out
    return results[0] if len(results) == 1 else tuple(results)
