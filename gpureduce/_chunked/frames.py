"""Reduces a large frame or an array on disk piece by piece, so that it is never copied whole."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, as_frame
from gpureduce._arrays.frames import MOST_JOINED_BYTES, Frame
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.stored import Stored, cuts_of
from gpureduce._base.call import OPERAND_ROLES, Call
from gpureduce._base.dtypes import numpy_dtype
from gpureduce._base.explaining import is_explaining, note
from gpureduce._base.memory import require_host_memory
from gpureduce._chunked import radix
from gpureduce._chunked.blocks import BlockPlan, Partial, is_scalar_operand
from gpureduce._chunked.progress import run_steps
from gpureduce._map.expression import arrays_of, viewed
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import check_on

Piece: TypeAlias = tuple[slice, ...]  # along each axis that the operands broadcast to
Steps: TypeAlias = Iterator[None]  # a generator that yields after each piece that it reads


def _as_frame_or_numpy(name: str, given: object) -> Any:
    """Return a Frame, a Stored or a NumPy array, unless results must be of another library."""
    if is_scalar_operand(given) or adapter_for(type(given)).empty:
        return given
    frame = as_frame(given, name)
    return as_numpy(given, name) if frame is None else frame


def _can_be_cut(array: object) -> bool:
    return is_scalar_operand(array) or type(array) in (Frame, Stored, np.ndarray, np.ma.MaskedArray)


def cuttable(operands: list[Any], names: Sequence[str]) -> list[Any] | None:
    """Return operands that `sliced` takes, if one is large and all are on the host or on disk."""
    arrays = ((a, name) for own, name in zip(operands, names, strict=True) for a in arrays_of(own))
    if all(as_frame(*array) is None for array in arrays):
        return None
    found = [
        viewed(operand, partial(_as_frame_or_numpy, name))
        for operand, name in zip(operands, names, strict=True)
    ]
    return found if all(_can_be_cut(a) for own in found for a in arrays_of(own)) else None


def sliced(operand: object, axis: int, cut: slice) -> Any:
    """Read a part of an operand along an ``axis`` that is counted from the end."""

    def read(array: Any) -> object:
        shape = np.shape(array)
        index = [
            cut if at == axis and n > 1 else slice(None) for at, n in enumerate(shape, -len(shape))
        ]
        return array[tuple(index)] if index else array

    return viewed(operand, read)


def _whole(array: object) -> object:
    return np.asanyarray(array) if isinstance(array, Frame | Stored) else array


def _cuts_of_frame(plan: BlockPlan, frame: Frame, rows: int, columns: int) -> dict[int, int]:
    """Cut one axis. Cutting an axis that is kept needs no states."""
    by_rows = frame.shape[1] == 1 or (columns in plan.reduced and rows not in plan.reduced)
    # The positions of a piece of labels must follow one another.
    by_rows |= plan.call.groups is not None and columns in plan.spare_axes
    length = frame.shape[0 if by_rows else 1]
    size = max(length * MOST_JOINED_BYTES // frame.nbytes, 1)
    return {rows if by_rows else columns: size} if length > size else {}


def _cuts_of_stored(plan: BlockPlan, stored: Stored, *places: int) -> dict[int, int]:
    call, is_reduced = plan.call, [place in plan.reduced for place in places]
    # The positions of a piece of labels, or of a running sum, must follow one another.
    uncut = plan.reduced[1:] if call.operation.scans else plan.spare_axes if call.groups else ()
    sizes = stored.piece_shape(is_reduced, [place in uncut for place in places])
    lengths = dict(enumerate(plan.spec.shape)) | dict(zip(places, sizes, strict=True))
    lines = math.prod(n for axis, n in lengths.items() if axis not in plan.reduced)
    has_many_lines = call.groups or lines > radix.FEW_LINES
    if call.operation.rolls or (call.fractions is not None and has_many_lines):
        sizes = stored.shape_of_whole_lines(is_reduced)
    cuts = zip(places, sizes, stored.shape, strict=True)
    return {place: size for place, size, length in cuts if length > size}


def _places_of(plan: BlockPlan, role: int, array: Any) -> tuple[int, ...]:
    """An array of an expression may lack the first axes."""
    places = plan.places[role] or ()
    return places[len(places) - array.ndim :]


class _Reader:
    """Cuts a call's operands as the largest of them asks, and reduces the pieces in turn."""

    def __init__(self, plan: BlockPlan, operands: list[Any]) -> None:
        self.plan, self.operands = plan, operands
        every = ((role, array) for role, own in enumerate(operands) for array in arrays_of(own))
        role, large = max(
            (pair for pair in every if isinstance(pair[1], Frame | Stored)),
            key=lambda pair: (isinstance(pair[1], Stored), pair[1].nbytes),
        )
        find: Any = _cuts_of_frame if isinstance(large, Frame) else _cuts_of_stored
        sizes = find(plan, large, *_places_of(plan, role, large))
        self.cuts = [cuts_of(n, sizes.get(axis, n)) for axis, n in enumerate(plan.spec.shape)]
        self.is_cut = not sizes.keys().isdisjoint(plan.reduced)
        kept = plan.kept(tuple(sizes.get(axis, n) for axis, n in enumerate(plan.spec.shape)))
        takes_passes = self.is_cut and plan.call.fractions is not None
        self.passes = radix.passes_for(plan, math.prod(kept)) if takes_passes else []
        self.steps = math.prod(map(len, self.cuts)) * max(len(self.passes), 1)

    def _blocks(self, piece: Piece) -> list[object]:
        def cut(role: int, array: Any) -> object:
            lengths = zip(_places_of(self.plan, role, array), array.shape, strict=True)
            index = tuple(piece[place] if n > 1 else slice(None) for place, n in lengths)
            return array[index] if index else array

        return [
            viewed(operand, partial(cut, role)) if self.plan.places[role] else operand
            for role, operand in enumerate(self.operands)
        ]

    def _parts(self, outputs: Piece) -> Iterator[Piece]:
        reduced = self.plan.reduced
        cuts = (self.cuts[axis] if axis in reduced else [own] for axis, own in enumerate(outputs))
        return itertools.product(*cuts)

    def _scan(self, outputs: Piece, result: NDArray[Any]) -> Steps:
        plan, carry_in = self.plan, None
        for piece in self._parts(outputs):
            blocks = self._blocks(piece)
            result[piece] = plan.scan_from(blocks, carry_in).reshape(result[piece].shape)
            if self.is_cut:
                states = plan.carried_states(blocks)
                carry_in = states if carry_in is None else carry_in + states
            yield

    def _select(self, outputs: Piece, origins: list[list[int]], result: NDArray[Any]) -> Steps:
        earlier: list[Any] = []
        for one_pass in self.passes:
            counts: list[Any] = []
            for piece in self._parts(outputs):
                counts = [radix.added([*counts, one_pass.count(self._blocks(piece), *earlier)])]
                yield
            earlier = [one_pass.narrow(counts[0], *earlier)]
        result[...] = radix.results_of(self.plan, result, earlier[0], *origins)

    def _reduce(
        self, plan: BlockPlan, outputs: Piece, origins: list[list[int]], results: list[NDArray[Any]]
    ) -> Steps:
        if self.is_cut:
            merged: list[Partial] = []
            for piece in self._parts(outputs):
                starts = [[piece[axis].start or 0] for axis in plan.reduced]
                merged = [plan.merge([*merged, plan.reduce_part(self._blocks(piece), *starts)])]
                yield
            found = [plan.round(at, own, merged[0], *origins) for at, own in enumerate(results)]
        else:
            found = plan.reduce_whole(self._blocks(outputs), *origins)
            found = found if len(results) > 1 else [found]
            yield
        for result, block in zip(results, found, strict=True):
            result[...] = block

    def fill(self, results: list[NDArray[Any]], initial: Any) -> Steps:
        """The results have the reduced axes, and so has ``initial`` unless it is None."""
        plan, first = self.plan, [slice(None)] * len(self.plan.quantile_axes)
        kept = ([slice(None)] if a in plan.reduced else own for a, own in enumerate(self.cuts))
        for outputs in itertools.product(*kept):
            origins = [[outputs[axis].start or 0] for axis in plan.output_axes]
            index: Any = (*(*first, *outputs)[: results[0].ndim], ...)
            if plan.call.operation.keeps_shape:
                yield from self._scan(outputs, results[0])
            elif self.passes:
                yield from self._select(outputs, origins, results[0][index])
            else:
                own = plan
                if initial is not None:
                    own = plan.starting_from(np.broadcast_to(initial, results[0].shape)[index])
                yield from self._reduce(own, outputs, origins, [each[index] for each in results])


def reduce_in_pieces(call: Call) -> object:
    """Take a call with a large frame in it, or a large array on disk."""
    operands = [
        viewed(operand, partial(_as_frame_or_numpy, name))
        for operand, name in zip(call.operands, OPERAND_ROLES, strict=True)
    ]
    arrays = [array for operand in operands for array in arrays_of(operand)]
    spec = check_on(call, operands)
    if is_explaining():
        if any(isinstance(array, Stored) for array in arrays):
            note("array on disk: it is read in pieces of whole chunks")
        else:
            most = MOST_JOINED_BYTES >> 20
            note(f"DataFrame: its separate columns are joined {most} MiB at a time")
        return None
    if not all(map(_can_be_cut, arrays)) or (
        call.weighs_indices and isinstance(operands[2], Stored)
    ):
        return call.with_operands([viewed(operand, _whole) for operand in operands]).run()

    plan, scans = BlockPlan.of(call, spec, operands), call.operation.keeps_shape
    initial = plan.as_results(on_host(call.initial, "initial")) if call.has_initial_array else None
    shape = spec.shape if scans else plan.quantile_axes + plan.result_shape(plan.kept(spec.shape))
    dtype, reader = numpy_dtype(spec.code), _Reader(plan, operands)
    require_host_memory(math.prod(shape) * dtype.itemsize * spec.results, "the result")
    results = [np.empty(shape, dtype) for _ in range(spec.results)]
    run_steps(reader.fill(results, initial), reader.steps)
    if scans:
        results = [results[0].ravel()] if call.axis is None else results
    elif not call.keepdims:
        spare = tuple(len(plan.quantile_axes) + axis for axis in plan.spare_axes)
        results = [result.squeeze(spare)[()] for result in results]
    if (out := call.out) is not None:
        _core.copy_into(out, np.reshape(results[0], _core.describe(out, "out")[0]), call.stream)
        return out
    return results[0] if len(results) == 1 else tuple(results)
