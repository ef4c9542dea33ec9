"""Runs a call block by block: reduces each block to exact states, merges them and rounds once."""

import functools
import itertools
import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Self

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import unit_of
from gpureduce._arrays.masks import as_numpy
from gpureduce._arrays.units import common_unit, quantity, require_same, units_of_results
from gpureduce._base.dtypes import FLOAT16, numpy_dtype
from gpureduce._base.operations import Grouping, StateKind, Traits, run_operation, traits_of
from gpureduce._chunked.expansions import Expansions, Rows, as_rows, folded, smaller
from gpureduce._chunked.states import ANY_COUNT, CPU, empty_states, moved
from gpureduce._map.expression import Expression
from gpureduce._rewrites.result_spec import ROLES, ResultSpec, with_units

_PIECE_BYTES = 32 << 20  # of states that are spread out at a time


@dataclass(frozen=True)
class Partial:
    """The sums of one block of outputs. Reduced axes have length 1."""

    shape: tuple[int, ...]
    pieces: tuple[bytes, ...]  # saved states, piece by piece
    elements: int  # offered to each output
    units: tuple[object, ...]  # of the blocks of x and y
    short: tuple[Rows | Expansions, ...] = ()  # in the place of those

    def __sizeof__(self) -> int:
        return sum(map(len, self.pieces)) + sum(part.nbytes for part in self.short)


@dataclass(frozen=True)
class Job:
    """One call, as each of its tasks needs it."""

    kind: StateKind
    shape: tuple[int, ...]
    reduced: tuple[int, ...]
    places: tuple[tuple[int, ...] | None, ...]  # of the axes of each operand; None for a number
    unknown: dict[int, list[int]]  # axes of unknown length, and the operands that span them
    axis: object
    result_code: int
    device: str | None
    options: dict[str, Any]  # that the call passes by name
    blocks: int = 0  # how many may be reduced at the same time
    units: tuple[object, object] = (None, None)  # of x and y, if known before any block is

    @classmethod
    def of(
        cls,
        found: ResultSpec,
        operands: list[Any],
        axis: object,
        device: Any,
        options: dict[str, Any],
    ) -> Self:
        reduced, places = found.reduced, found.places(operands)
        unknown: dict[int, list[int]] = {axis: [] for axis in found.unknown}
        for role, operand in enumerate(operands):
            for own, place in enumerate(places[role] or ()):
                if math.isnan(operand.shape[own]):
                    unknown[place].append(role)
        is_one_axis = len(reduced) == 1 or traits_of(found.operation).has_labelled_axis
        return cls(
            kind=found.kind,
            shape=found.shape,
            reduced=reduced,
            places=places,
            unknown=unknown,
            axis=None if axis is None else reduced[0] if is_one_axis else reduced,
            result_code=found.result_code,
            device=device,
            options=options,
        )

    @property
    def grouping(self) -> Grouping | None:
        return self.options.get("groups")

    @property
    def traits(self) -> Traits:
        return traits_of(self.kind[0])

    def _units_of(self, blocks: tuple[Any, ...]) -> tuple[object, ...]:
        """Check the units of the blocks of x and y, which Dask may not have known of."""
        units = tuple(
            common_unit([known, unit_of(block, name)], name)
            for known, block, name in zip(self.units, with_units(blocks), ROLES, strict=False)
        )
        if self.traits.compares_x_with_y:
            require_same("x", units[0], "y", units[1])
        return units

    def require_known_units(self, blocks: tuple[Any, ...]) -> None:
        """This is for work that does not compare one block's unit with another's."""
        if self.units[0] is None and self._units_of(blocks)[0] is not None:
            raise ValueError(
                "a chunk has a unit that its Dask array lacks; give that a meta= with it"
            )

    def _in_unit(self, result: Any, units: tuple[object, ...], which: int = 0) -> Any:
        """A unit that was known beforehand is given to the whole result instead."""
        if any(unit is not None for unit in self.units) or all(unit is None for unit in units):
            return result
        second = None if self.grouping and not self.traits.has_labelled_axis else units[1]
        return quantity(result, units_of_results(self.kind[0], units[0], second)[which])

    @property
    def checks_elements(self) -> bool:
        """Whether an output with no element is an error, since an integer has no NaN."""
        has_default = any(self.options.get(name) is not None for name in ("fill", "initial"))
        is_checked = self.options.get("checks") is not False and not has_default
        return self.traits.chooses and self.result_code < FLOAT16 and is_checked

    @property
    def output_axes(self) -> list[int]:
        return [axis for axis in range(len(self.shape)) if axis not in self.spare_axes]

    def nothing_to_choose(self, index: Sequence[int], origins: Sequence[Any]) -> ValueError:
        """``origins`` has where the block starts along each of the `output_axes`."""
        if len(index) > len(self.output_axes):
            index = [index[axis] for axis in self.output_axes]
        output = tuple(int(at + origin[0]) for at, origin in zip(index, origins, strict=True))
        return ValueError(
            f"{self.traits.name.split()[0]} has nothing to choose from for output {output}, "
            f"and an integer has no NaN{self.traits.cure_for_nothing}"
        )

    def spread(self, blocks: tuple[Any, ...]) -> tuple[list[Any], tuple[int, ...]]:
        """Broadcast the blocks, so that no rule about shapes can take them for something else."""
        spread = list(blocks)
        roles = [role for role, places in enumerate(self.places) if places is not None]
        plain = {role: as_numpy(blocks[role], ROLES[role]) for role in roles}
        for role in roles:
            place = functools.partial(_placed, self.places[role] or (), len(self.shape))
            spread[role] = _viewed(place, plain[role])
        for axis, spanning in self.unknown.items():
            if len({spread[role].shape[axis] for role in spanning}) > 1:
                raise ValueError(
                    f"the operands' chunks differ along axis {axis}; call compute_chunk_sizes()"
                )
        shape = np.broadcast_shapes(*(spread[role].shape for role in roles))
        for role in roles:
            if ROLES[role] in ("y", "weights") and self.traits.has_labelled_axis:
                along = tuple(shape[axis] for axis in self.reduced)
                spread[role] = _viewed(functools.partial(broadcast_block, along), plain[role])
            else:
                spread[role] = _viewed(functools.partial(broadcast_block, shape), spread[role])
        return spread, shape

    def _call(self, entry: Any, operands: list[Any], dtype: object, options: dict[str, Any]) -> Any:
        x, y, where, weights = operands
        options = {"weights": weights} | options
        # With enough blocks, Dask's threads keep the processors busy, and ours would be in the way.
        _core.work_alone(self.blocks >= _core.get_num_threads())
        try:
            return entry(
                self.kind[0],
                x,
                y,
                where,
                self.axis,
                dtype,
                None,
                True,
                self.device,
                None,
                **options,
            )
        finally:
            _core.work_alone(False)

    def reduce_whole(self, x: Any, y: Any, where: Any, weights: Any, *origins: Any) -> Any:
        """Reduce blocks that hold all of their outputs' elements, which needs no states.

        There are ``origins`` if the job `checks_elements`.
        """
        units = self._units_of((x, y, where, weights))
        operands, shape = self.spread((x, y, where, weights))
        try:
            found = self._call(
                _core.reduce, operands, _core.TYPE_NAMES[self.result_code], self.options
            )
        except ValueError as error:  # the extension counts its outputs within the block
            if empty := re.search(r"nothing to choose from for output \((.*?)\)", str(error)):
                index = [int(number) for number in re.findall(r"\d+", empty[1])]
                raise self.nothing_to_choose(index, origins) from None
            raise
        if isinstance(found, tuple):
            return tuple(self._in_unit(own, units, which) for which, own in enumerate(found))
        if self.grouping:
            first = np.shape(self.options.get("fractions", 0))
            found = found.reshape(first + self.result_shape(self._kept(shape)))
        return self._in_unit(found, units)

    def carried_states(self, *blocks: Any) -> Any:
        """Reduce blocks to states on the host, whose words have room to be added up."""
        self.require_known_units(blocks)
        found = self._call(_core.reduce_to_states, self.spread(blocks)[0], None, {})[1]
        states = empty_states(found.shape[:-1], found.shape[-1])
        _core.merge_states(self.kind, states, moved(found, CPU))
        return states

    def _kept(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(1 if axis in self.reduced else n for axis, n in enumerate(shape))

    @property
    def spare_axes(self) -> tuple[int, ...]:
        """The axes of length 1 that blocks have, and the result has only with keepdims."""
        if self.grouping is None:
            return self.reduced
        return self.reduced[1:] if self.traits.has_labelled_axis else ()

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

    def result_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.grouping is None:
            return shape
        size = self.grouping.size
        if not self.traits.has_labelled_axis:
            return (size,)
        return tuple(size if axis == self.reduced[0] else n for axis, n in enumerate(shape))

    def reduce_part(self, x: Any, y: Any, where: Any, weights: Any, *origins: Any) -> Partial:
        """``origins`` has where the block starts along each reduced axis, if that matters."""
        units = self._units_of((x, y, where, weights))
        operands, shape = self.spread((x, y, where, weights))
        options = dict(self.options)
        has_initial = options.pop("initial", None) is not None  # which joins in the rounding
        # A fill makes states show which groups are empty. Its value does not matter to them.
        if options.get("fill") is not None or (
            self.grouping
            and self.traits.chooses
            and self.kind[1] < FLOAT16
            and options.get("checks") is not False
        ):
            options["fill"] = 0
        if origins:
            # An axis of unknown length has one block, or positions that only messages give.
            whole = [(shape if axis in self.unknown else self.shape)[axis] for axis in self.reduced]
            options["part"] = [int(origin[0]) for origin in origins], whole
        if self.grouping:
            options["groups"] = self.grouping._replace(density=False)
        kept = self._kept(shape)
        elements = math.prod(shape[axis] for axis in self.reduced)
        if not (self.grouping or has_initial) and (
            rows := as_rows(self.kind, operands[0], operands[2], self.reduced, self.device)
        ):
            return Partial(kept, (), elements, units, smaller(self.kind, kept, [rows]))
        pieces = []
        for index in self._pieces(kept):
            piece = [
                _viewed(itemgetter(index), a) if index and np.shape(a) == shape else a
                for a in operands
            ]
            found = self._call(_core.reduce_to_states, piece, None, options)
            pieces.append(_core.save_states(self.kind, moved(found[1], CPU)))
        return Partial(kept, tuple(pieces), elements, units)

    def _merged(self, partials: list[Partial]) -> Iterator[tuple[tuple[slice, ...], Any]]:
        shape = partials[0].shape
        short = [part for partial in partials for part in partial.short]
        sums = folded(self.kind, shape, short) if short else None
        for number, index in enumerate(self._pieces(shape)):
            extents = tuple(len(range(n)[cut]) for n, cut in zip(shape, index, strict=True))
            if sums:
                outputs = np.arange(math.prod(shape)).reshape(shape)[index]
                states = sums.states_of(outputs.ravel()).reshape(*extents, -1)
            else:
                states = empty_states(self.result_shape(extents), _core.state_words(self.kind))
            for partial in partials:
                if not partial.short:
                    _core.merge_saved(self.kind, states, partial.pieces[number], ANY_COUNT)
            yield index, states

    def merge(self, nested: Any, computing_meta: bool = False, **_reduction: object) -> Any:
        if computing_meta or isinstance(nested, Partial):
            return nested
        partials = flattened(nested, Partial)
        units = tuple(common_unit((p.units[n] for p in partials), ROLES[n]) for n in (0, 1))
        elements = sum(part.elements for part in partials)
        shape = partials[0].shape
        if all(partial.short for partial in partials):
            short = [part for partial in partials for part in partial.short]
            return Partial(shape, (), elements, units, smaller(self.kind, shape, short))
        pieces = (_core.save_states(self.kind, states) for _, states in self._merged(partials))
        return Partial(shape, tuple(pieces), elements, units)

    def round(self, which: int, like: Any, nested: Any, *origins: Any) -> Any:
        """Return result number ``which``, as an array like ``like``. See `reduce_whole`."""
        (partial,) = flattened(nested, Partial)
        if self.traits.needs_elements and partial.elements == 0 and "initial" not in self.options:
            raise ValueError("there is nothing to choose from: a reduced axis has length 0")
        if partial.short:
            sums = folded(self.kind, partial.shape, partial.short)
            dtype, ddof = numpy_dtype(self.result_code), self.options.get("ddof", 0)
            result = sums.round(self.kind[0], dtype, ddof, self.options["checks"] is True, which)
        else:
            result = self._round_states(which, partial, origins)
        placed = result if isinstance(like, np.ndarray) else _core.copy_beside(like, result)
        return self._in_unit(placed, partial.units, which)

    def _round_states(self, which: int, partial: Partial, origins: Sequence[Any]) -> Any:
        grouping, dtype = self.grouping, numpy_dtype(self.result_code)
        result = np.empty(self.result_shape(partial.shape), dtype)
        for index, states in self._merged([partial]):
            if (
                self.checks_elements
                and not (found := run_operation("any", states, axis=-1, device="cpu")).all()
            ):
                empty = np.argwhere(~found)[0] + [cut.start or 0 for cut in index]
                raise self.nothing_to_choose(empty.tolist(), origins)
            if grouping and grouping.density:
                found = _core.round_densities(self.kind, states, grouping)
            else:
                ddof, fill = self.options.get("ddof", 0), self.options.get("fill")
                most = ANY_COUNT if self.options["checks"] else 0
                found = _core.round_states(
                    self.kind, states, None, dtype, ddof, most, fill, self.options.get("initial")
                )
            result[index[: result.ndim]] = found[which] if isinstance(found, tuple) else found
        if self.traits.finds_positions and not grouping and (result < 0).any():
            raise ValueError("a slice has no position to give: all its elements are NaN or masked")
        return result


def flattened(nested: Any, kind: type) -> list[Any]:
    """Return the items of the nested lists that Dask hands to a reduction."""
    if isinstance(nested, kind):
        return [nested]
    return [found for item in nested for found in flattened(item, kind)]


def _viewed(view: Callable[[Any], Any], block: Any) -> Any:
    """Take a view of a block. That of an expression is the same view of each of its arrays."""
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
