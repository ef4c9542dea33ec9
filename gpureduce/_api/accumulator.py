"""Reductions of data that comes in chunks."""

import itertools
import operator
import os
import threading
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from gpureduce import _core
from gpureduce._arrays.adapter import AxisIndex, indexes_of, unit_of
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._arrays.indexes import combined, disagree
from gpureduce._arrays.stored import Stored, as_stored, cuts_of
from gpureduce._arrays.units import quantity, require_same, units_of_results
from gpureduce._base.arguments import Axis
from gpureduce._base.dtypes import part_of, type_code
from gpureduce._base.explaining import is_explaining
from gpureduce._base.operations import OPERATIONS, StateKind
from gpureduce._base.public import reduction
from gpureduce._chunked.expansions import Expansions, Frames, plus, states_or_frames
from gpureduce._chunked.progress import run_steps
from gpureduce._chunked.saved import Saved, damaged, dump, load
from gpureduce._chunked.states import CPU, States, empty_states, moved, ordinal_of
from gpureduce._chunked.widening import types_sharing_states, widened
from gpureduce._core import TYPE_NAMES
from gpureduce._map.operands import describe
from gpureduce._rewrites.annotated import without_nan, without_unit


class _Held(NamedTuple):
    """All that has been added. It is replaced, never changed, so a failure loses nothing."""

    kind: StateKind
    shape: tuple[int, ...]  # of the results
    sums: States | Expansions | Frames  # only what is being added can be frames
    elements: int  # offered to each output, those left out included
    like: object = None  # a tiny array of the results' library, or None for NumPy
    like_ordinal: int = CPU
    unit: object = None  # of the chunks that were quantities
    indexes: tuple[AxisIndex, ...] = ()  # of the kept axes, if any chunk had them

    def describe(self) -> str:
        return f"{TYPE_NAMES[self.kind[1]]} with kept axes {self.shape}"

    def states_on(self, ordinal: int) -> Any:
        sums = self.sums
        if isinstance(sums, Frames | Expansions):
            return plus(self.kind, None, sums).on(ordinal).states_of(0, self.shape)
        return moved(sums, ordinal)


def _joined(held: _Held | None, added: _Held) -> States | Expansions:
    """Return the sums of ``held`` and ``added``. Any states of ``added`` are taken over."""
    kind, sums = added.kind, added.sums
    if not isinstance(sums, Frames | Expansions):
        if held is not None and isinstance(held.sums, Expansions):
            _core.widen_expansions(held.sums.on(ordinal_of(sums)), 0, sums)
        elif held is not None:
            _core.merge_states(kind, sums, held.states_on(ordinal_of(sums)))
        return sums
    if held is None:
        return plus(kind, None, sums)
    if isinstance(held.sums, Expansions):
        return plus(kind, held.sums, sums)
    return plus(kind, Expansions.beside(kind, held.states_on(sums.ordinal), held.elements), sums)


def _common_indexes(
    held: tuple[AxisIndex, ...], added: tuple[AxisIndex, ...], name: str
) -> tuple[AxisIndex, ...]:
    if not (held and added):
        return held or added
    if any(map(disagree, held, added)):
        raise ValueError(
            f"the labels of {name} differ from those of the accumulator's kept axes; "
            "put them in the same order first, or pass the values"
        )
    return tuple(map(combined, held, added))


def _as_axes(axis: object) -> tuple[int, ...] | None:
    if axis is None:
        return None
    axes = axis if isinstance(axis, tuple) else (axis,)
    if any(isinstance(one, bool) or not hasattr(one, "__index__") for one in axes):
        raise TypeError(f"axis must be None, an integer or a tuple of integers, not {axis!r}")
    numbers = tuple(map(operator.index, axes))
    if len(set(numbers)) < len(numbers) or not all(-64 <= number < 64 for number in numbers):
        raise ValueError(f"axis has a duplicate or an impossible value: {axis!r}")
    return numbers


class Accumulator:
    """Exact running sums of chunks, from any library and device.

    Its results have the bits and the array type of one call over all the chunks, however they were
    cut and in whatever order they were added or merged. It is thread-safe, and can be pickled.

    Args:
        axis: The axes to reduce in each chunk; all by default. The others must have the same
            lengths and labels in every chunk.
        dtype: Accept chunks of any type that converts to this one without loss, as if converted.
            Without it, all chunks must have one type.
        variance: Also keep what `var`, `std` and `norm` need.
        skipna: Leave out NaNs.

    >>> running = gr.Accumulator()
    >>> for chunk in [[1e17, 3], [-1e17, 2]]:
    ...     _ = running.add(chunk)
    >>> running.sum(), running.count
    (np.float64(5.0), np.int64(4))
    """

    def __init__(
        self,
        axis: Axis = None,
        *,
        dtype: object = None,
        variance: bool = False,
        skipna: bool = False,
    ) -> None:
        self._axis, self._variance, self._skipna = _as_axes(axis), bool(variance), bool(skipna)
        self._operation = OPERATIONS["var" if variance else "sum"].nan_form(self._skipna)
        self._code = None if dtype is None else type_code(dtype, "dtype")
        if self._code is not None:
            self._check_complex(self._code, "dtype is")
        self._held: _Held | None = None
        self._locks: dict[int, threading.Lock] = {}  # by process

    @reduction
    def add(
        self,
        chunk: object,
        *,
        where: object = True,
        device: str | None = None,
        stream: object = None,
    ) -> Self:
        """Add a chunk, and return the accumulator. See `gpureduce.sum` for the arguments.

        >>> gr.Accumulator(axis=0).add([[1, 2]]).add([[3, 4], [5, 6]]).sum()
        array([ 9, 12])
        """
        if where is True and not is_explaining() and (stored := as_stored(chunk)) is not None:
            return self._add_stored(stored, device, stream)
        chunk = without_nan(rereadable(chunk, "the chunk"), "the chunk")
        unit, indexes = unit_of(chunk, "the chunk"), indexes_of(chunk)
        if (added := self._sums_of(chunk, where, device, stream)) is not None:
            kept = self._of_kept_axes(indexes, len(added.shape))
            self._absorb(added._replace(unit=unit, indexes=kept), "the chunk")
        return self

    def extend(
        self, chunks: Iterable[object], *, device: str | None = None, stream: object = None
    ) -> Self:
        """Add all the chunks, or none if one fails, and return the accumulator.

        With ``axis=None``, a list or a tuple of float arrays on a GPU takes only a few launches.

        >>> gr.Accumulator().extend([[1, 2], [3]]).sum()
        np.int64(6)
        """
        # An iterator may fill one buffer again and again, so each of its chunks is added at once.
        part, is_listed = self._empty_copy(), isinstance(chunks, list | tuple)
        left = iter(chunks)
        for chunk in left:
            part.add(chunk, device=device, stream=stream)
            if is_listed and device is None and part._can_add_many():
                for leftover in part._add_many([rereadable(c, "a chunk") for c in left], stream):
                    part.add(leftover, stream=stream)
        if part._held is not None:
            self._absorb(part._held, "a chunk")
        return self

    def _add_stored(self, stored: Stored, device: str | None, stream: object) -> Self:
        """Add an array on disk in pieces that have all of its outputs."""
        every = range(stored.ndim)
        axes = every if self._axis is None else normalize_axis_tuple(self._axis, stored.ndim)
        sizes = stored.piece_shape([a in axes for a in every], [a not in axes for a in every])
        pieces = list(itertools.product(*map(cuts_of, stored.shape, sizes)))
        part = self._empty_copy()

        def steps() -> Iterator[None]:
            for piece in pieces:
                part.add(stored[piece], device=device, stream=stream)
                yield

        run_steps(steps(), len(pieces))
        assert part._held is not None
        self._absorb(part._held, "the chunk")
        return self

    def _of_kept_axes(self, indexes: list[AxisIndex], kept: int) -> tuple[AxisIndex, ...]:
        if not indexes or self._axis is None:
            return ()
        ndim = kept + len(self._axis)
        reduced = {axis % ndim for axis in self._axis}
        whole = [AxisIndex(None, None)] * (ndim - len(indexes)) + indexes
        return tuple(index for axis, index in enumerate(whole) if axis not in reduced)

    def _empty_copy(self) -> "Accumulator":
        dtype = None if self._code is None else TYPE_NAMES[self._code]
        return Accumulator(self._axis, dtype=dtype, variance=self._variance, skipna=self._skipna)

    def _can_add_many(self) -> bool:
        sums = self._held and self._held.sums
        return self._axis is None and isinstance(sums, DeviceArray)

    def _add_many(self, chunks: list[object], stream: object) -> list[object]:
        """Add in place, so the states must not be shared. Return the chunks that are left over."""
        held: Any = self._held
        codes = held.kind[1:2] if self._code is None else types_sharing_states(self._code)
        types = sum(1 << code for code in codes)
        elements, rest = _core.add_chunks(held.kind, types, held.sums, chunks, stream)
        self._held = held._replace(elements=held.elements + elements)
        return rest

    def _check_complex(self, code: int, subject: str) -> None:
        if part_of(code) != code and (self._variance or self._skipna):
            raise TypeError(
                f"{subject} {TYPE_NAMES[code]}, "
                "which an Accumulator takes only without variance= and skipna="
            )

    def _sums_of(self, chunk: object, *options: Any) -> _Held | None:
        """Return a chunk's sums in the accumulator's type, or None within `explain`."""
        wide = self._code
        if wide is None or (code := describe(chunk, "the chunk")[1]) == wide:
            return self._reduced(chunk, *options)
        chunk = without_unit(chunk, "the chunk")
        parts = [chunk] if code in types_sharing_states(wide) else widened(chunk, code, wide)
        first, *others = (self._reduced(part, *options) for part in parts)
        if first is None:
            return None
        added = first._replace(kind=(self._operation.number, wide, part_of(wide)))
        both = [piece.states_on(CPU) for piece in (first, *others) if piece] if others else None
        return added._replace(sums=np.concatenate(both, -1)) if both else added

    def _reduced(
        self, chunk: object, where: object, device: str | None, stream: object
    ) -> _Held | None:
        reduce = _core.reduce_to_states if self._axis is None else states_or_frames
        where = rereadable(where, "where")
        found = reduce(
            self._operation, chunk, None, where, self._axis, None, None, False, device, stream
        )
        if found is None:
            return None
        kind, sums, elements, like, ordinal = found
        if is_explaining():  # frames are described as they are added
            plus(kind, None, sums)
            return None
        self._check_complex(kind[1], "the chunk has type")
        shape = sums.shape if isinstance(sums, Frames) else sums.shape[:-1]
        added = _Held(kind, shape, sums, elements, like, ordinal)
        if added.like is not None and self._leads(added):
            added = added._replace(like=_core.copy_beside(added.like, np.zeros(1, np.int8)))
        return added

    def merge(self, other: "Accumulator") -> Self:
        """Add all that ``other`` holds, which stays as it is, and return the accumulator.

        >>> gr.Accumulator().add([1, 2]).merge(gr.Accumulator().add([3])).sum()
        np.int64(6)
        """
        if not isinstance(other, Accumulator):
            raise TypeError(f"other must be an Accumulator, not {type(other).__name__}")
        if other._operation != self._operation:
            raise ValueError("other must have the same variance= and skipna=")
        if (held := other._held) is None:
            return self
        if self._code not in (None, held.kind[1]):
            raise ValueError(f"other holds {held.describe()}, which is not the accumulator's dtype")
        if not isinstance(held.sums, Frames | Expansions):
            sums = (self._held or held).sums
            ordinal = sums.ordinal if isinstance(sums, Frames | Expansions) else ordinal_of(sums)
            copy = empty_states(held.shape, held.sums.shape[-1], ordinal)
            _core.merge_states(held.kind, copy, held.states_on(ordinal))
            held = held._replace(sums=copy)
        self._absorb(held, "other")
        return self

    def _leads(self, added: _Held) -> bool:
        """Whether results follow ``added``: a GPU array beats a host one, and any beats NumPy."""
        held = self._held
        return held is None or held.like is None or held.like_ordinal == CPU != added.like_ordinal

    def _absorb(self, added: _Held, name: str) -> None:
        """Take over ``added``, whose states nobody else has."""
        # A forked child may inherit a lock that is held, by a thread that the child does not have.
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if (held := self._held) is not None:
                if (added.kind, added.shape) != (held.kind, held.shape):
                    raise ValueError(
                        f"{name} is {added.describe()}, but the accumulator holds {held.describe()}"
                    )
                require_same(name, added.unit, "the accumulator", held.unit)
                if held.elements + added.elements >= 2**63:
                    raise OverflowError("an accumulator holds fewer than 2**63 elements an output")
                lead = added if self._leads(added) else held
                added = lead._replace(
                    sums=added.sums,
                    elements=held.elements + added.elements,
                    unit=added.unit if held.unit is None else held.unit,
                    indexes=_common_indexes(held.indexes, added.indexes, name),
                )
            self._held = added._replace(sums=_joined(held, added))

    def _readable(self) -> _Held:
        """Return the sums where results go. Before any chunk, they are those of an empty array."""
        name = "float64" if self._code is None else TYPE_NAMES[self._code]
        held = self._held or self._restored(name, (), 0)
        if (ordinal := held.like_ordinal) == CPU:
            return held
        if isinstance(held.sums, Expansions):
            return held._replace(sums=held.sums.on(ordinal))
        return held._replace(sums=held.states_on(ordinal))

    def _round(self, name: str, dtype: object, ddof: float = 0) -> Any:
        if name not in ("sum", "mean") and not self._variance:
            raise ValueError(f"{name} needs an Accumulator made with variance=True")
        held, operation = self._readable(), OPERATIONS[name]
        (unit,) = units_of_results(operation, held.unit, None)
        kind, most = (operation.number, *held.kind[1:]), held.elements if dtype is None else 0
        return quantity(_core.round_states(kind, held.sums, held.like, dtype, ddof, most), unit)

    @property
    def count(self) -> Any:
        """The number of elements in each output, as int64, without those left out."""
        held = self._readable()
        sums: Any = held.sums
        counts = sums.counts if isinstance(sums, Expansions) else sums[..., 0]
        return _core.copy_beside(held.like, counts)

    def sum(self, dtype: object = None) -> Any:
        """Return the exact sum so far, rounded once.

        >>> gr.Accumulator().add([1, 5]).sum()
        np.int64(6)
        """
        return self._round("sum", dtype)

    def mean(self, dtype: object = None) -> Any:
        """Return the exact mean so far, rounded once.

        >>> gr.Accumulator().add([1, 5]).mean()
        np.float64(3.0)
        """
        return self._round("mean", dtype)

    def var(self, dtype: object = None, ddof: float = 0) -> Any:
        """Return the exact variance so far, rounded once.

        >>> gr.Accumulator(variance=True).add([1, 5]).var(ddof=1)
        np.float64(8.0)
        """
        return self._round("var", dtype, ddof)

    def std(self, dtype: object = None, ddof: float = 0) -> Any:
        """Return the square root of the exact variance so far, rounded once.

        >>> gr.Accumulator(variance=True).add([1, 5]).std()
        np.float64(2.0)
        """
        return self._round("std", dtype, ddof)

    def norm(self, dtype: object = None) -> Any:
        """Return the exact Euclidean norm so far, rounded once.

        >>> gr.Accumulator(variance=True).add([3]).add([4]).norm()
        np.float64(5.0)
        """
        return self._round("norm", dtype)

    def __repr__(self) -> str:
        held = f": {self._held.describe()}" if self._held else ""
        options = f"axis={self._axis}, variance={self._variance}, skipna={self._skipna}"
        options += "" if self._code is None else f", dtype={TYPE_NAMES[self._code]}"
        return f"<Accumulator({options}){held}>"

    def __copy__(self) -> "Accumulator":
        return self._empty_copy().merge(self)

    def __deepcopy__(self, _memo: object) -> "Accumulator":
        return self.__copy__()

    def __getstate__(self) -> bytes | tuple[object, ...]:
        saved = Saved(self._axis, self._variance, self._skipna)
        if (held := self._held) is not None:
            saved = saved._replace(
                type_name=TYPE_NAMES[held.kind[1]],
                shape=held.shape,
                elements=held.elements,
                sums=held.sums.saved()
                if isinstance(held.sums, Expansions)
                else _core.save_states(held.kind, held.states_on(CPU)),
            )
        data, dtype = dump(saved), None if self._code is None else TYPE_NAMES[self._code]
        if held is not None and (held.indexes or held.unit is not None):
            return data, dtype, tuple(map(tuple, held.indexes)), held.unit
        return data if dtype is None else (data, dtype)

    def _restored(self, type_name: str, shape: tuple[int, ...], elements: int) -> _Held:
        code = TYPE_NAMES.index(type_name)
        self._check_complex(code, "its type is")
        kind = (self._operation.number, code, part_of(code))
        return _Held(kind, shape, empty_states(shape, _core.state_words(kind)), elements)

    def __setstate__(self, state: bytes | tuple[Any, ...]) -> None:
        given = state if isinstance(state, tuple) and len(state) in (2, 4) else (state,)
        fields: list[Any] = [*given, *(None, (), None)[len(given) - 1 :]]
        data, dtype, indexes, unit = fields
        saved = load(data)
        try:
            restored = Accumulator(
                saved.axis, dtype=dtype, variance=saved.variance, skipna=saved.skipna
            )
            if None not in (dtype, saved.type_name) and dtype != saved.type_name:
                raise ValueError("its dtype is not that of its sums")
            if saved.type_name is not None:
                held = restored._restored(saved.type_name, saved.shape, saved.elements)
                _core.merge_saved(held.kind, held.sums, saved.sums, saved.elements)
                restored._held = held._replace(
                    indexes=tuple(map(AxisIndex._make, indexes)), unit=unit
                )
        except (TypeError, ValueError) as error:
            raise damaged(error) from None
        vars(self).update(vars(restored))
