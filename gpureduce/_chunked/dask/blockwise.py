"""The operands of a call, cut alike, and the ways to run a function on each of their blocks."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple, Self, TypeVar

import dask.array as da
import numpy as np
from numpy.typing import NDArray

from gpureduce._chunked.blocks import BlockPlan
from gpureduce._chunked.dask.expressions import Formula, on_operands, with_axes
from gpureduce._map.expression import Expression
from gpureduce._rewrites.result_spec import Places

_Part = TypeVar("_Part")


def origins(chunks: dict[int, tuple[int, ...]], axes: Sequence[int]) -> list[Any]:
    """For each axis, an array that tells each block where it starts, followed by the axis."""
    starts = (np.nan_to_num([0, *accumulate(chunks[axis][:-1])]) for axis in axes)
    return [
        item
        for along, axis in zip(starts, axes, strict=True)
        for item in (da.from_array(along, 1), (axis,))
    ]


def _common_chunks(indexed: list[Any]) -> dict[int, tuple[int, ...]]:
    """Return the chunks that all arrays can be cut into. An axis of length 1 only broadcasts."""
    found: dict[int, set[tuple[int, ...]]] = {}
    for array, axes in zip(indexed[::2], indexed[1::2], strict=True):
        for number, axis in enumerate(axes or ()):
            found.setdefault(axis, set()).add(array.chunks[number])
    return {
        axis: da.core.common_blockdim(cuts - {(1,)} or cuts) for axis, cuts in sorted(found.items())
    }


def opaque(ndim: int) -> NDArray[np.object_]:
    """Return the ``meta`` of an array whose chunks are objects of ours."""
    return np.empty((0,) * ndim, object)


def flattened(nested: object) -> list[Any]:
    """Return the items of the nested lists in which Dask hands over several blocks."""
    return [p for item in nested for p in flattened(item)] if type(nested) is list else [nested]


def _merge_nested(
    merge: Callable[[list[Any]], object], nested: object, computing_meta: bool = False, **_: object
) -> object:
    return nested if computing_meta or type(nested) is not list else merge(flattened(nested))


class Blocks(NamedTuple):
    """The operands of a call, cut alike. One that is no array has None for its axes."""

    indexed: list[Any]  # each array, followed by its axes
    chunks: dict[int, tuple[int, ...]]
    formulas: list[Formula | None]  # of the operands, for those that are expressions

    @classmethod
    def aligned(cls, given: list[object], operands: list[Any], places: tuple[Places, ...]) -> Self:
        indexed = [item for pair in zip(operands, places, strict=True) for item in with_axes(*pair)]
        formulas = [
            Formula.of(operand, lazy) if isinstance(operand, Expression) else None
            for operand, lazy in zip(given, operands, strict=True)
        ]
        return cls(indexed, {}, formulas).rechunked(_common_chunks(indexed))

    def rechunked(self, chunks: dict[int, tuple[int, ...]]) -> Self:
        indexed = list(self.indexed)
        for at in range(0, len(indexed), 2):
            changed = {
                number: chunks[axis]
                for number, axis in enumerate(indexed[at + 1] or ())
                if axis in chunks
                and indexed[at].shape[number] != 1
                and not math.isnan(sum(chunks[axis]))
            }
            indexed[at] = indexed[at].rechunk(changed) if changed else indexed[at]
        return self._replace(indexed=indexed, chunks=self.chunks | chunks)

    def joined_along(self, axes: tuple[int, ...]) -> Self:
        return self.rechunked({a: (sum(self.chunks[a]),) for a in axes if len(self.chunks[a]) > 1})

    def in_whole_lines(self, axes: tuple[int, ...]) -> Self:
        """Join the blocks along ``axes``, and cut them along the others to keep them small."""
        if all(len(self.chunks[axis]) == 1 for axis in axes):
            return self
        before = tuple(self.chunks[axis] for axis in range(len(self.chunks)))
        shape = tuple(map(sum, before))
        if np.isnan(shape).any():
            raise ValueError("this needs known chunk sizes; call compute_chunk_sizes() first")
        wanted = tuple(-1 if axis in axes else "auto" for axis in range(len(shape)))
        chunks = da.core.normalize_chunks(wanted, shape, dtype=np.float64, previous_chunks=before)
        return self.rechunked(dict(enumerate(chunks)))

    def beside(self, *indexed: object) -> Self:
        """Add arrays and their axes, whose blocks the function gets after those of the operands."""
        return self._replace(indexed=[*self.indexed, *indexed])

    def origins_of_outputs(self, plan: BlockPlan) -> list[Any]:
        """Return what a plan needs to name an output with no element, if that is an error."""
        whole = self.chunks | dict.fromkeys(plan.reduced, (1,))
        return origins(whole, plan.output_axes) if plan.checks_elements else []

    def map(
        self, function: Callable[..., object], lengths: dict[int, Any], **options: Any
    ) -> da.Array:
        """Call ``function`` with a list of the operands' blocks, and then any blocks `beside`.

        ``lengths`` has the result's chunks along each axis where they are not the operands'.
        Any ``new_axes`` come first if their numbers are negative, and otherwise last.
        """
        axes = sorted([*self.chunks, *options.get("new_axes", ())])
        return da.blockwise(
            partial(on_operands, function, self.formulas),
            axes,
            *self.indexed,
            adjust_chunks=self.chunks | lengths,
            align_arrays=False,
            **options,
        )

    def map_and_merge(
        self,
        function: Callable[..., _Part],
        merge: Callable[[list[_Part]], _Part],
        axes: tuple[int, ...],
        name: str,
    ) -> da.Array:
        """Make a part of each block, and merge the parts along ``axes`` in Dask's tree."""
        meta, merging = opaque(len(self.chunks)), partial(_merge_nested, merge)
        parts = self.map(function, dict.fromkeys(axes, 1), meta=meta, token=f"{name}-part")
        tree = {"keepdims": True, "dtype": object, "concatenate": False, "meta": meta}
        return da.reduction(parts, merging, merging, axes, name=name, **tree)

    def reduce_whole(
        self, plan: BlockPlan, name: str, like: object, task: Callable[..., object] | None = None
    ) -> da.Array:
        """Reduce blocks that hold all of their outputs' elements, by default as the plan does."""
        size = plan.call.groups.size if plan.call.groups else 1
        lengths = dict.fromkeys(plan.reduced, 1) | dict.fromkeys(plan.reduced[:1], size)
        new_axes = dict(enumerate(plan.quantile_axes, -1))
        blocks = self.beside(*self.origins_of_outputs(plan))
        return blocks.map(
            task or plan.reduce_whole, lengths, new_axes=new_axes, meta=like, token=name
        )
