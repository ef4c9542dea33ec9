"""What Dask's workers run: a chunk's exact states, their merge, and their rounding."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.core import flatten

from gpureduce import _core
from gpureduce._arguments import Grouping
from gpureduce._dtypes import numpy_dtype
from gpureduce._states import CPU, Kind, empty_states, moved

_PIECE_BYTES = 32 << 20  # of states that are spread out at a time
_ANY_COUNT = 2**63 - 1


@dataclass(frozen=True)
class Partial:
    """The saved states of one block of outputs, piece by piece. Reduced axes have length 1."""

    shape: tuple[int, ...]
    pieces: tuple[bytes, ...]
    elements: int  # offered to each output

    def __sizeof__(self) -> int:
        return sum(map(len, self.pieces))


@dataclass(frozen=True)
class Job:
    """One call, as each of its tasks needs it."""

    kind: Kind
    shape: tuple[int, ...]
    reduced: tuple[int, ...]
    places: tuple[tuple[int, ...] | None, ...]  # of the axes of x, y and where; None for a number
    unknown: dict[int, list[int]]  # axes of unknown length, and the operands that span them
    axis: object
    result_code: int
    device: str | None
    option: tuple[Any, ...]  # the call's last argument, if it has one
    has_labels: bool  # y lies along the reduced axis, and stays 1-D
    finds_positions: bool
    needs_elements: bool
    blocks: int

    @property
    def grouping(self) -> Grouping | None:
        return next((found for found in self.option if isinstance(found, Grouping)), None)

    def _spread(self, blocks: tuple[Any, ...]) -> tuple[list[Any], tuple[int, ...]]:
        """Broadcast the blocks, so that no rule about shapes can take them for something else."""
        spread = list(blocks)
        roles = [role for role, places in enumerate(self.places) if places is not None]
        for role in roles:
            places = self.places[role] or ()
            index = [slice(None) if axis in places else None for axis in range(len(self.shape))]
            spread[role] = (
                np.asanyarray(blocks[role]) if np.isscalar(blocks[role]) else blocks[role]
            )
            spread[role] = spread[role].transpose(np.argsort(places).tolist())[*index, ...]
        for axis, spanning in self.unknown.items():
            if len({spread[role].shape[axis] for role in spanning}) > 1:
                raise ValueError(
                    f"the operands' chunks differ along axis {axis}; call compute_chunk_sizes()"
                )
        shape = np.broadcast_shapes(*(spread[role].shape for role in roles))
        for role in roles:
            spread[role] = (
                blocks[1] if role == 1 and self.has_labels else _grow(spread[role], shape)
            )
        return spread, shape

    def _call(
        self, entry: Any, x: Any, y: Any, where: Any, dtype: object, option: tuple[Any, ...]
    ) -> Any:
        # With enough blocks, Dask's threads keep the processors busy, and ours would be in the way.
        _core.work_alone(self.blocks >= _core.get_num_threads())
        try:
            return entry(
                self.kind[0], x, y, where, self.axis, dtype, None, True, self.device, None, *option
            )
        finally:
            _core.work_alone(False)

    def reduce_whole(self, *blocks: Any) -> Any:
        """Reduce blocks that hold all of their outputs' elements, which needs no states."""
        (x, y, where), _ = self._spread(blocks)
        return self._call(
            _core.reduce, x, y, where, _core.TYPE_NAMES[self.result_code], self.option
        )

    def _pieces(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
        """Cut a block of outputs, so that the states of a piece are few."""
        groups = self.grouping.size if self.grouping else 1
        room = max(_PIECE_BYTES // (8 * _core.state_words(self.kind) * max(groups, 1)), 1)
        cuts: list[list[slice]] = []
        for length in reversed(shape):
            starts = range(0, length, room) if length > room else []
            cuts.insert(0, [slice(at, at + room) for at in starts] or [slice(None)])
            room = max(room // max(length, 1), 1)
        return itertools.product(*cuts)

    def _result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.grouping is None:
            return shape
        size = self.grouping.size
        labelled = tuple(size if axis in self.reduced else n for axis, n in enumerate(shape))
        return labelled if self.has_labels else (size,)

    def _place_positions(self, states: Any, shape: tuple[int, ...], starts: list[int]) -> None:
        """Turn positions within a block into positions within the whole."""
        found = states[..., 1] != 0
        within = np.unravel_index(~states[..., 1][found], [shape[axis] for axis in self.reduced])
        # An axis of unknown length has one block.
        whole = [(shape if axis in self.unknown else self.shape)[axis] for axis in self.reduced]
        moved_on = tuple(index + start for index, start in zip(within, starts, strict=True))
        states[..., 1][found] = ~np.ravel_multi_index(moved_on, whole)

    def reduce_part(self, x: Any, y: Any, where: Any, *origins: Any) -> Partial:
        """``origins`` has where the block starts along each reduced axis, if that matters."""
        operands, shape = self._spread((x, y, where))
        starts = [int(origin[0]) for origin in origins]
        option = self.option
        if self.grouping:
            option = (self.grouping._replace(density=False, origin=sum(starts)),)
        kept = tuple(1 if axis in self.reduced else n for axis, n in enumerate(shape))
        pieces = []
        for index in self._pieces(kept):
            x, y, where = (a[index] if index and np.shape(a) == shape else a for a in operands)
            found = self._call(_core.reduce_to_states, x, y, where, None, option)
            states = moved(found[1], CPU)
            if self.finds_positions and states[..., 1].any():
                self._place_positions(states, shape, starts)
            pieces.append(_core.save_states(self.kind, states))
        return Partial(kept, tuple(pieces), math.prod(shape[axis] for axis in self.reduced))

    def _merged(self, partials: list[Partial]) -> Iterator[tuple[tuple[slice, ...], Any]]:
        shape = partials[0].shape
        for number, index in enumerate(self._pieces(shape)):
            extents = tuple(len(range(n)[cut]) for n, cut in zip(shape, index, strict=True))
            states = empty_states(self._result_shape(extents), _core.state_words(self.kind))
            for partial in partials:
                _core.merge_saved(self.kind, states, partial.pieces[number], _ANY_COUNT)
            yield index, states

    def merge(self, nested: Any, computing_meta: bool = False, **_reduction: object) -> Any:
        if computing_meta or isinstance(nested, Partial):
            return nested
        partials = list(flatten(nested))
        pieces = (_core.save_states(self.kind, states) for _, states in self._merged(partials))
        return Partial(partials[0].shape, tuple(pieces), sum(part.elements for part in partials))

    def round(self, which: int, like: Any, nested: Any) -> Any:
        """Return result number ``which``, as an array of the kind of ``like``."""
        (partial,) = flatten([nested])
        if self.needs_elements and partial.elements == 0:
            raise ValueError("there is nothing to choose from: a reduced axis has length 0")
        grouping, dtype = self.grouping, numpy_dtype(self.result_code)
        ddof = next((found for found in self.option if not isinstance(found, str)), 0)
        result = np.empty(self._result_shape(partial.shape), dtype)
        for index, states in self._merged([partial]):
            if grouping and grouping.density:
                found = _core.round_densities(self.kind, states, grouping.edges)
            else:
                found = _core.round_states(
                    self.kind, states, None, dtype, grouping.ddof if grouping else ddof
                )
            result[index[: result.ndim]] = found[which] if isinstance(found, tuple) else found
        if self.finds_positions and math.prod(result.shape) and (result < 0).any():
            raise ValueError("a slice has no position to give: all its elements are NaN or masked")
        return result if isinstance(like, np.ndarray) else _core.copy_beside(like, result)


def _grow(block: Any, shape: tuple[int, ...]) -> Any:
    if block.shape == shape:
        return block
    if isinstance(block, np.ma.MaskedArray):
        mask = np.broadcast_to(np.ma.getmaskarray(block), shape)
        return np.ma.MaskedArray(np.broadcast_to(block.data, shape), mask)
    return np.broadcast_to(block, shape)
