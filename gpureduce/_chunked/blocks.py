"""Runs a call block by block: reduces each block to exact states, merges them and rounds once."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import unit_of
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.units import common_unit, quantity, require_same, units_of_results
from gpureduce._base.call import OPERAND_ROLES, Call, run_operation
from gpureduce._base.dtypes import FLOAT16, numpy_dtype
from gpureduce._base.operations import StateKind, operation_for
from gpureduce._chunked.expansions import Expansions, Frames, as_frames, compacted, folded
from gpureduce._chunked.states import ANY_COUNT, CPU, empty_states, moved
from gpureduce._map.expression import Expression
from gpureduce._map.promotion import number_bits, value_of
from gpureduce._rewrites.range_pass import on_host
from gpureduce._rewrites.result_spec import Places, ResultSpec

_PIECE_BYTES = 32 << 20  # of states that are spread out at a time

# Where a block starts along one axis. It has one element, since Dask hands it over as a block.
Origin: TypeAlias = Sequence[int]


@dataclass(frozen=True)
class Partial:
    """The sums of one block of outputs. Reduced axes have length 1."""

    shape: tuple[int, ...]
    pieces: tuple[bytes, ...]  # saved states, piece by piece
    elements: int  # offered to each output
    units: tuple[object, ...]  # of the blocks of x and y
    short: tuple[Frames | Expansions, ...] = ()  # for many outputs, instead of the pieces

    def __sizeof__(self) -> int:
        return sum(map(len, self.pieces)) + int(sum(part.nbytes for part in self.short))


def is_scalar_operand(given: object) -> bool:
    """Whether it is a built-in number or None, which every block's call gets as it is."""
    return given is None or type(given) in (bool, int, float)


def units_of_operands(operands: Sequence[object]) -> tuple[object, object]:
    """Return the units of x and of the other operand that can have one. Labels have none."""
    x, y, weights, _ = operands
    return unit_of(x, "x"), unit_of(y if weights is None else weights, "y")


@dataclass(frozen=True)
class BlockPlan:
    """A checked call without its operands, which each task runs on blocks of them."""

    call: Call
    spec: ResultSpec
    places: tuple[Places, ...]  # of the axes of each operand; None for one that is no array
    unknown: dict[int, list[int]]  # axes of unknown length, and the operands that span them
    blocks: int = 0  # how many may be reduced at the same time
    units: tuple[object, object] = (None, None)  # of x and y, if known before any block is

    @classmethod
    def of(cls, call: Call, spec: ResultSpec, operands: Sequence[Any]) -> Self:
        ndim, reduced = len(spec.shape), spec.reduced
        places = tuple(
            None if is_scalar_operand(a) else moved or tuple(range(ndim - a.ndim, ndim))
            for a, moved in zip(operands, spec.moved, strict=True)
        )
        unknown: dict[int, list[int]] = {axis: [] for axis in spec.unknown}
        for role, operand in enumerate(operands):
            for axis, place in enumerate(places[role] or ()):
                if math.isnan(operand.shape[axis]):
                    unknown[place].append(role)
        is_one_axis = len(reduced) == 1 or call.operation.has_labelled_axis
        of_blocks = call.with_operands([None] * len(operands))._replace(
            axis=None if call.axis is None else reduced[0] if is_one_axis else reduced,
            dtype=_core.TYPE_NAMES[spec.code],
            out=None,
            initial=None if call.has_initial_array else call.initial,
            keepdims=True,
            stream=None,
            checks=call.checks_once_typed,
            as_plain=True,
        )
        return cls(of_blocks, spec, places, unknown)

    @property
    def kind(self) -> StateKind:
        return self.spec.kind

    @property
    def reduced(self) -> tuple[int, ...]:
        return self.spec.reduced

    def _units_of(self, blocks: Sequence[object]) -> tuple[object, ...]:
        """Check the units of the blocks of x and y, which Dask may not have known of."""
        pairs = zip(self.units, units_of_operands(blocks), strict=True)
        units = tuple(map(common_unit, pairs, OPERAND_ROLES))
        if self.call.operation.compares_x_with_y:
            require_same("x", units[0], "y", units[1])
        return units

    def require_known_units(self, blocks: Sequence[object]) -> None:
        """Refuse a unit that only a block knows, in work that never compares two blocks' units."""
        if self.units[0] is None and self._units_of(blocks)[0] is not None:
            raise ValueError(
                "a chunk has a unit that its Dask array lacks; give that a meta= with it"
            )

    def _in_unit(self, result: object, units: tuple[object, ...], which: int = 0) -> Any:
        """A unit that was known beforehand is given to the whole result instead."""
        if any(unit is not None for unit in self.units) or all(unit is None for unit in units):
            return result
        second = None if self.call.operation.is_binned else units[1]
        return quantity(result, units_of_results(self.call.operation, units[0], second)[which])

    @property
    def checks_elements(self) -> bool:
        """Whether an output with no element is an error, since an integer has no NaN."""
        call = self.call
        is_checked = call.checks is not False and call.fill is None and call.initial is None
        return call.operation.chooses and self.spec.code < FLOAT16 and is_checked

    @property
    def output_axes(self) -> list[int]:
        return [axis for axis in range(len(self.spec.shape)) if axis not in self.spare_axes]

    def nothing_to_choose(self, index: Sequence[int], origins: Sequence[Origin]) -> ValueError:
        """``origins`` has where the block starts along each of the `output_axes`."""
        if len(index) > len(self.output_axes):
            index = [index[axis] for axis in self.output_axes]
        output = tuple(int(at + origin[0]) for at, origin in zip(index, origins, strict=True))
        return ValueError(
            f"{self.call.operation.function} has nothing to choose from for output {output}, "
            f"and an integer has no NaN{self.call.operation.cure_for_nothing}"
        )

    def spread(self, blocks: Sequence[Any]) -> tuple[list[Any], tuple[int, ...]]:
        """Broadcast the blocks, so that no rule about shapes can take them for something else."""
        spread = list(blocks)
        roles = [role for role, places in enumerate(self.places) if places is not None]
        plain = {role: as_numpy(blocks[role], OPERAND_ROLES[role]) for role in roles}
        for role in roles:
            place = functools.partial(_placed, self.places[role] or (), len(self.spec.shape))
            spread[role] = _viewed(place, plain[role])
        for axis, spanning in self.unknown.items():
            if len({spread[role].shape[axis] for role in spanning}) > 1:
                raise ValueError(
                    f"the operands' chunks differ along axis {axis}; call compute_chunk_sizes()"
                )
        shape = np.broadcast_shapes(*(spread[role].shape for role in roles))
        for role in roles:
            is_as_labels = OPERAND_ROLES[role] in ("y", "weights")
            is_as_labels &= plain[role].ndim <= len(self.reduced)
            if is_as_labels and self.call.operation.has_labelled_axis:
                along = tuple(shape[axis] for axis in self.reduced)
                spread[role] = _viewed(functools.partial(broadcast_block, along), plain[role])
            else:
                spread[role] = _viewed(functools.partial(broadcast_block, shape), spread[role])
        return spread, shape

    @contextmanager
    def _sharing_processors(self) -> Iterator[None]:
        # With enough blocks, Dask's threads keep the processors busy, and ours would only compete.
        _core.work_alone(self.blocks >= _core.get_num_threads())
        try:
            yield
        finally:
            _core.work_alone(False)

    def _run(self, entry: Callable[..., object], call: Call, operands: Sequence[object]) -> Any:
        with self._sharing_processors():
            return entry(*call.with_operands(operands))

    def reduce_whole(self, blocks: Sequence[object], *origins: Origin) -> Any:
        """Reduce blocks that hold all of their outputs' elements, which needs no states.

        There are ``origins`` if the plan `checks_elements`.
        """
        units = self._units_of(blocks)
        operands, shape = self.spread(blocks)
        try:
            found = self._run(_core.reduce, self.call, operands)
        except ValueError as error:  # the extension counts its outputs within the block
            if empty := re.search(r"nothing to choose from for output \((.*?)\)", str(error)):
                index = [int(number) for number in re.findall(r"\d+", empty[1])]
                raise self.nothing_to_choose(index, origins) from None
            raise
        if isinstance(found, tuple):
            return tuple(self._in_unit(result, units, which) for which, result in enumerate(found))
        if self.call.groups:
            found = found.reshape(self.quantile_axes + self.result_shape(self.kept(shape)))
        return self._in_unit(found, units)

    def as_results(self, initial: Any) -> Any:
        """Return a NumPy or Dask array of ``initial`` with all the axes of blocks of results."""
        whole = initial[(None,) * (len(self.output_axes) - initial.ndim) + (...,)]
        axes = range(len(self.spec.shape))
        return whole[tuple(None if axis in self.spare_axes else slice(None) for axis in axes)]

    def starting_from(self, initial: Any) -> Self:
        """Return the plan for one block of groups, given that block of an array of ``initial``.

        The block has the axes that blocks of results have, the `spare_axes` included.
        """
        return replace(self, call=self.call._replace(initial=initial.squeeze(self.spare_axes)))

    def carried_states(self, blocks: Sequence[object]) -> NDArray[np.int64]:
        """Reduce a scan's blocks to states on the host, whose words have room to be added up."""
        self.require_known_units(blocks)
        scan = self.call.operation
        total = operation_for(scan.statistics[0]).nan_form(scan.skips_nan)
        call = self.call._replace(operation=total, dtype=None, checks=None)
        kind, found, *_ = self._run(_core.reduce_to_states, call, self.spread(blocks)[0])
        states: NDArray[np.int64] = empty_states(found.shape[:-1], found.shape[-1])
        _core.merge_states(kind, states, moved(found, CPU))
        return states

    def scan_from(self, blocks: Sequence[object], carry_in: object) -> Any:
        """Return the running sums of blocks, given the states of all that comes before them."""
        return replace(self, call=self.call._replace(carry_ins=carry_in)).reduce_whole(blocks)

    @property
    def quantile_axes(self) -> tuple[int, ...]:
        """The lengths of the axes that the fractions of quantiles put before all others."""
        return () if self.call.fractions is None else self.call.fractions.shape

    def kept(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Return the shape with length 1 along the reduced axes."""
        return tuple(1 if axis in self.reduced else n for axis, n in enumerate(shape))

    @property
    def spare_axes(self) -> tuple[int, ...]:
        """The axes of length 1 that blocks have, and the result has only with keepdims."""
        if self.call.groups is None:
            return self.reduced
        return self.reduced[1:] if self.call.operation.has_labelled_axis else ()

    def _pieces(self, shape: tuple[int, ...]) -> Iterator[tuple[slice, ...]]:
        """Cut a block of outputs, so that the states of a piece are few."""
        groups = self.call.groups.size if self.call.groups else 1
        room = max(_PIECE_BYTES // (8 * _core.state_words(self.kind) * max(groups, 1)), 1)
        cuts: list[list[slice]] = []
        for length in reversed(shape):
            starts = range(0, length, room) if length > room else []
            cuts.insert(0, [slice(at, at + room) for at in starts] or [slice(None)])
            room = max(room // max(length, 1), 1)
        return itertools.product(*cuts)

    def result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.call.groups is None:
            return shape
        size = self.call.groups.size
        if not self.call.operation.has_labelled_axis:
            return (size,)
        return tuple(size if axis == self.reduced[0] else n for axis, n in enumerate(shape))

    def reduce_part(self, blocks: Sequence[object], *origins: Origin) -> Partial:
        """``origins`` has where the block starts along each reduced axis, if that matters."""
        units = self._units_of(blocks)
        operands, shape = self.spread(blocks)
        # The initial element joins in the rounding.
        call, groups = self.call._replace(dtype=None, initial=None), self.call.groups
        # A fill makes states show which groups are empty. The states ignore its value.
        has_no_nan = call.operation.chooses and self.kind[1] < FLOAT16
        if call.fill is not None or (groups and has_no_nan and call.checks is not False):
            call = call._replace(fill=0)
        if origins:
            # An axis of unknown length has one block, or positions that only messages give.
            whole = [(shape if a in self.unknown else self.spec.shape)[a] for a in self.reduced]
            call = call._replace(part=([int(origin[0]) for origin in origins], whole))
        if groups:
            call = call._replace(groups=groups._replace(density=False))
        kept = self.kept(shape)
        elements = math.prod(shape[axis] for axis in self.reduced)
        if not (groups or self.call.initial is not None) and (
            frames := self._run(as_frames, call, operands)
        ):
            with self._sharing_processors():
                return Partial(kept, (), elements, units, compacted(self.kind, [frames]))
        pieces = []
        for index in self._pieces(kept):
            piece = [
                _viewed(itemgetter(index), a) if index and np.shape(a) == shape else a
                for a in operands
            ]
            found = self._run(_core.reduce_to_states, call, piece)
            pieces.append(_core.save_states(self.kind, moved(found[1], CPU)))
        return Partial(kept, tuple(pieces), elements, units)

    def _merged(self, partials: list[Partial]) -> Iterator[tuple[tuple[slice, ...], Any]]:
        shape = partials[0].shape
        short = [part for partial in partials for part in partial.short]
        with self._sharing_processors():
            sums = folded(self.kind, short) if short else None
        for number, index in enumerate(self._pieces(shape)):
            extents = tuple(len(range(n)[cut]) for n, cut in zip(shape, index, strict=True))
            if sums:
                # The outputs of a piece follow one another.
                first = np.ravel_multi_index([cut.start or 0 for cut in index], shape)
                states = sums.states_of(int(first), extents)
            else:
                states = empty_states(self.result_shape(extents), _core.state_words(self.kind))
            for partial in partials:
                if not partial.short:
                    _core.merge_saved(self.kind, states, partial.pieces[number], ANY_COUNT)
            yield index, states

    def merge(self, partials: list[Partial]) -> Partial:
        units = tuple(common_unit((p.units[n] for p in partials), OPERAND_ROLES[n]) for n in (0, 1))
        elements = sum(part.elements for part in partials)
        shape = partials[0].shape
        if all(partial.short for partial in partials):
            short = [part for partial in partials for part in partial.short]
            with self._sharing_processors():
                return Partial(shape, (), elements, units, compacted(self.kind, short))
        pieces = (_core.save_states(self.kind, states) for _, states in self._merged(partials))
        return Partial(shape, tuple(pieces), elements, units)

    def round(self, which: int, like: object, partial: Partial, *origins: Origin) -> Any:
        """Return result number ``which``, as an array like ``like``. See `reduce_whole`."""
        if (
            self.call.operation.needs_elements
            and partial.elements == 0
            and self.call.initial is None
        ):
            raise ValueError("there is nothing to choose from: a reduced axis has length 0")
        if partial.short:
            dtype, most = numpy_dtype(self.spec.code), ANY_COUNT if self.call.checks else 0
            with self._sharing_processors():
                sums = folded(self.kind, partial.short)
                found = _core.round_states(self.kind, sums, None, dtype, self.call.ddof, most)
            result = found[which] if isinstance(found, tuple) else found
        else:
            result = self._round_states(which, partial, origins)
        placed = result if isinstance(like, np.ndarray) else _core.copy_beside(like, result)
        return self._in_unit(placed, partial.units, which)

    def _start_from_initial(self, result: NDArray[Any]) -> None:
        initial, code = self.call.initial, self.spec.code
        if self.call.has_initial_array:
            initial = on_host(initial, "initial")
        else:
            initial = value_of(number_bits(initial, "initial", code), code)
        result.squeeze(self.spare_axes)[...] = initial

    def _round_states(self, which: int, partial: Partial, origins: Sequence[Origin]) -> Any:
        call, dtype = self.call, numpy_dtype(self.spec.code)
        result = np.empty(self.result_shape(partial.shape), dtype)
        most = ANY_COUNT if call.checks else 0
        if call.groups and call.initial is not None:
            self._start_from_initial(result)
            for index, states in self._merged([partial]):
                _core.round_states_onto(self.kind, states, result[index], most)
            return result
        for index, states in self._merged([partial]):
            if (
                self.checks_elements
                and not (found := run_operation("any", states, axis=-1, device="cpu")).all()
            ):
                empty = np.argwhere(~found)[0] + [cut.start or 0 for cut in index]
                raise self.nothing_to_choose(empty.tolist(), origins)
            if call.groups and call.groups.density:
                found = _core.round_densities(self.kind, states, call.groups)
            else:
                found = _core.round_states(
                    self.kind, states, None, dtype, call.ddof, most, call.fill, call.initial
                )
            result[index[: result.ndim]] = found[which] if isinstance(found, tuple) else found
        if call.operation.finds_positions and not call.groups and (result < 0).any():
            raise ValueError("a slice has no position to give: all its elements are NaN or masked")
        return result


def _viewed(view: Callable[[Any], Any], block: object) -> Any:
    """Take a view of a block. For an expression, take that view of each of its arrays."""
    if isinstance(block, Expression):
        return block._over(view(broadcast_block(block.shape, array)) for array in block._arrays)
    return view(block)


def _placed(places: tuple[int, ...], ndim: int, block: Any) -> Any:
    index = [slice(None) if axis in places else None for axis in range(ndim)]
    return block.transpose(np.argsort(places).tolist())[*index, ...]


def broadcast_block(shape: tuple[int, ...], block: Any) -> Any:
    if block.shape == shape:
        return block
    if isinstance(block, np.ma.MaskedArray):
        mask = np.broadcast_to(np.ma.getmaskarray(block), shape)
        return np.ma.MaskedArray(np.broadcast_to(block.data, shape), mask)
    return np.broadcast_to(block, shape)
