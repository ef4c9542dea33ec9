"""Reduces a large frame piece by piece, since joining its columns would copy all of it."""

import math
from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, as_frame
from gpureduce._arrays.frames import MOST_JOINED_BYTES, Frame
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._chunked.blocks import Job
from gpureduce._rewrites.result_spec import (
    ROLES,
    is_scalar_operand,
    outline_of,
    stand_in,
    take_weights,
    with_checks,
)


def _as_operand(given: Any, name: str) -> Any:
    """Return a Frame or a NumPy array, unless results would then be of another library."""
    if is_scalar_operand(given) or adapter_for(type(given)).empty:
        return given
    frame = as_frame(given, name)
    return as_numpy(given, name) if frame is None else frame


def _can_be_cut(operand: object) -> bool:
    return is_scalar_operand(operand) or type(operand) in (Frame, np.ndarray, np.ma.MaskedArray)


def _choose_cuts(job: Job, operands: list[Any]) -> tuple[int, list[slice]]:
    """Return the axis to cut, and the pieces. Cutting an axis that is kept needs no states."""
    role = next(role for role, operand in enumerate(operands) if isinstance(operand, Frame))
    frame, (rows, columns) = operands[role], job.places[role] or ()
    by_rows = frame.shape[1] == 1 or (columns in job.reduced and rows not in job.reduced)
    # The positions of a piece of labels must follow one another.
    by_rows |= job.grouping is not None and columns in job.spare_axes
    length = frame.shape[0 if by_rows else 1]
    step = max(length * MOST_JOINED_BYTES // frame.nbytes, 1)
    # An axis of length 1 may broadcast, so it stays whole.
    cuts = [slice(at, at + step) for at in range(0, length, step)] if length > 1 else [slice(None)]
    return rows if by_rows else columns, cuts


def _blocks(job: Job, operands: list[Any], axis: int, cut: slice) -> list[Any]:
    blocks = list(operands)
    for role, places in enumerate(job.places):
        if places:
            lengths = zip(places, operands[role].shape, strict=True)
            index = (cut if place == axis and n > 1 else slice(None) for place, n in lengths)
            blocks[role] = operands[role][tuple(index)]
    return blocks


def _merging_states(job: Job, operands: list[Any], count: int) -> list[Any]:
    axis, cuts = _choose_cuts(job, operands)
    merged: list[Any] = []
    for cut in cuts:
        origins = [[cut.start or 0] if other == axis else [0] for other in job.reduced]
        part = job.reduce_part(*_blocks(job, operands, axis, cut), *origins)
        merged = [job.merge([*merged, part])]
    return [
        job.round(which, np.empty(0), merged, *[[0]] * len(job.output_axes))
        for which in range(count)
    ]


def _side_by_side(job: Job, operands: list[Any], count: int) -> list[Any]:
    axis, cuts = _choose_cuts(job, operands)
    kept = tuple(1 if other in job.reduced else n for other, n in enumerate(job.shape))
    shape, dtype = job.result_shape(kept), numpy_dtype(job.result_code)
    require_host_memory(math.prod(shape) * dtype.itemsize * count, "the result")
    results = [np.empty(shape, dtype) for _ in range(count)]
    for cut in cuts:
        origins = [[cut.start or 0] if other == axis else [0] for other in job.output_axes]
        found = job.reduce_whole(*_blocks(job, operands, axis, cut), *origins)
        for result, piece in zip(results, found if count > 1 else [found], strict=True):
            result[(slice(None),) * axis + (cut,)] = piece
    return results


def reduce_in_pieces(operation: int, x: Any, y: Any, where: Any, *rest: Any, **options: Any) -> Any:
    """Take the arguments of `gpureduce._core.reduce`, of which x or y is a large frame."""
    axis, dtype, out, keepdims, device, stream = rest
    given = [x, y, where, take_weights(options)]
    operands = list(map(_as_operand, given, ROLES))
    stand_ins = [stand_in(a.shape, a.dtype) if isinstance(a, Frame) else a for a in operands]
    found = outline_of(operation, stand_ins, *rest, **options)
    found.check_indexes(given)
    if is_explaining():
        note(f"frame: its columns lie apart, and are read {MOST_JOINED_BYTES >> 20} MiB at a time")
        return None
    job = Job.of(found, operands, axis, device, with_checks(options, dtype, out))
    if not all(map(_can_be_cut, operands)):
        *whole, weights = (a[:, :] if isinstance(a, Frame) else a for a in operands)
        return _core.reduce(
            operation, whole[0], whole[1], whole[2], *rest, **{"weights": weights} | options
        )

    build = _merging_states if _choose_cuts(job, operands)[0] in job.reduced else _side_by_side
    results = build(job, operands, found.result_count)
    if not keepdims:
        results = [result.squeeze(job.spare_axes)[()] for result in results]
    if out is not None:
        _core.copy_into(out, np.reshape(results[0], _core.describe(out, "out")[0]), stream)
        return out
    return results[0] if len(results) == 1 else tuple(results)
