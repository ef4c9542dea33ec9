"""The operands of a call, cut alike, and the ways to run a function on each of their blocks."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, Self

import dask.array as da
import numpy as np

from gpureduce._chunked.blocks import Job
from gpureduce._chunked.dask.expressions import Formula, Places, arrays_of, on_operands
from gpureduce._map.expression import Expression


def origins(chunks: dict[int, Any], axes: Sequence[int]) -> list[Any]:
    """For each axis, an array that tells each block where it starts, followed by the axis."""
    starts = (np.nan_to_num([0, *accumulate(chunks[axis][:-1])]) for axis in axes)
    return [
        item
        for own, axis in zip(starts, axes, strict=True)
        for item in (da.from_array(own, 1), (axis,))
    ]


def _common_chunks(indexed: list[Any]) -> dict[int, Any]:
    """Return the chunks that all arrays can be cut into. An axis of length 1 only broadcasts."""
    found: dict[int, set[tuple[int, ...]]] = {}
    for array, axes in zip(indexed[::2], indexed[1::2], strict=True):
        for own, axis in enumerate(axes or ()):
            found.setdefault(axis, set()).add(array.chunks[own])
    return {
        axis: da.core.common_blockdim(own - {(1,)} or own) for axis, own in sorted(found.items())
    }


class Blocks(NamedTuple):
    """Operands that are no arrays stand in the list too, with None for their axes."""

    indexed: list[Any]  # each array, followed by its axes
    chunks: dict[int, Any]
    formulas: list[Formula | None]  # of the operands, for those that are expressions

    @classmethod
    def aligned(cls, given: list[Any], operands: list[Any], places: tuple[Places, ...]) -> Self:
        indexed = [item for pair in zip(operands, places, strict=True) for item in arrays_of(*pair)]
        formulas = [
            Formula.of(own, lazy) if isinstance(own, Expression) else None
            for own, lazy in zip(given, operands, strict=True)
        ]
        return cls(indexed, {}, formulas).rechunked(_common_chunks(indexed))

    def rechunked(self, chunks: dict[int, Any]) -> Self:
        indexed = list(self.indexed)
        for at in range(0, len(indexed), 2):
            changed = {
                own: chunks[axis]
                for own, axis in enumerate(indexed[at + 1] or ())
                if axis in chunks
                and indexed[at].shape[own] != 1
                and not math.isnan(sum(chunks[axis]))
            }
            indexed[at] = indexed[at].rechunk(changed) if changed else indexed[at]
        return self._replace(indexed=indexed, chunks=self.chunks | chunks)

    def joined_along(self, axes: tuple[int, ...]) -> Self:
        return self.rechunked({a: (sum(self.chunks[a]),) for a in axes if len(self.chunks[a]) > 1})

    def in_whole_lines(self, axes: tuple[int, ...]) -> Self:
        """Join the blocks along those axes, and cut them along the others to keep them small."""
        if all(len(self.chunks[axis]) == 1 for axis in axes):
            return self
        before = tuple(self.chunks[axis] for axis in range(len(self.chunks)))
        shape = tuple(map(sum, before))
        if np.isnan(shape).any():
            raise ValueError("this needs known chunk sizes; call compute_chunk_sizes() first")
        wanted = tuple(-1 if axis in axes else "auto" for axis in range(len(shape)))
        chunks = da.core.normalize_chunks(wanted, shape, dtype=np.float64, previous_chunks=before)
        return self.rechunked(dict(enumerate(chunks)))

    def beside(self, *indexed: Any) -> Self:
        """Add arrays and their axes, whose blocks the function gets after those of the operands."""
        return self._replace(indexed=[*self.indexed, *indexed])

    def origins_of_outputs(self, job: Job) -> list[Any]:
        """Return what a job needs to name an output with no element, if that is an error."""
        whole = self.chunks | dict.fromkeys(job.reduced, (1,))
        return origins(whole, job.output_axes) if job.checks_elements else []

    def map(self, function: Any, lengths: dict[int, Any], **options: Any) -> Any:
        """``lengths`` has the result's chunks along each axis where they are not the operands'.

        Any ``new_axes`` come first if their numbers are negative, and otherwise last.
        """
        if any(self.formulas):
            function = partial(on_operands, function, self.formulas)
        axes = sorted([*self.chunks, *options.get("new_axes", ())])
        return da.blockwise(
            function,
            axes,
            *self.indexed,
            adjust_chunks=self.chunks | lengths,
            align_arrays=False,
            **options,
        )
