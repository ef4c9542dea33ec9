"""The operands of a call, cut alike, and the ways to run a function on each of their blocks."""

from functools import partial
from typing import Any, NamedTuple, Self

import dask.array as da
import numpy as np

from gpureduce._dask.expressions import Formula, Places, arrays_of, on_operands
from gpureduce._map.expression import Expression


class Blocks(NamedTuple):
    """Operands that are no arrays stand in the list too, with None for their axes."""

    indexed: list[Any]  # each array, followed by its axes
    chunks: dict[int, Any]
    formulas: list[Formula | None]  # of the operands, for those that are expressions

    @classmethod
    def aligned(cls, given: list[Any], operands: list[Any], places: tuple[Places, ...]) -> Self:
        indexed = [item for pair in zip(operands, places, strict=True) for item in arrays_of(*pair)]
        chunks, indexed[::2] = da.unify_chunks(*indexed)
        formulas = [
            Formula.of(own, lazy) if isinstance(own, Expression) else None
            for own, lazy in zip(given, operands, strict=True)
        ]
        return cls(indexed, chunks, formulas)

    def rechunked(self, chunks: dict[int, Any]) -> Self:
        indexed = list(self.indexed)
        for at in range(0, len(indexed), 2):
            changed = {
                own: chunks[axis]
                for own, axis in enumerate(indexed[at + 1] or ())
                if axis in chunks and indexed[at].shape[own] != 1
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
