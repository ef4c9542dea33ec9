"""Maps over Dask arrays: each block is the same formula over the blocks of its arrays."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import dask.array as da
import numpy as np

from gpureduce._arrays.adapter import unit_of
from gpureduce._arrays.masks import as_numpy, mask_of
from gpureduce._arrays.units import require_same
from gpureduce._chunked.dask.operands import as_dask_operand, empty_like_chunks
from gpureduce._map.expression import OPERAND, Expression
from gpureduce._rewrites.result_spec import Places


@dataclass(frozen=True)
class Formula:
    """What a task needs of an expression, without the graphs of its arrays."""

    bare: Expression
    shapes: tuple[tuple[float, ...], ...]
    units: tuple[object, ...]

    @classmethod
    def of(cls, given: Expression, lazy: Expression) -> Self:
        units = tuple(unit_of(array, OPERAND) for array in given._arrays)
        return cls(lazy._over(()), tuple(array.shape for array in lazy._arrays), units)

    def over(self, blocks: tuple[Any, ...]) -> Expression:
        found: dict[int, int] = {}
        for block, shape, known in zip(blocks, self.shapes, self.units, strict=True):
            # The formula's units were checked with those that Dask knew of.
            unit = unit_of(block, OPERAND)
            require_same("a chunk", unit, OPERAND, "no unit" if known is None else known)
            for axis in range(-len(shape), 0):
                length = block.shape[axis]
                if math.isnan(shape[axis]) and found.setdefault(axis, length) != length:
                    raise ValueError(
                        "the chunks of the arrays of map differ; call compute_chunk_sizes()"
                    )
        return self.bare._over(as_numpy(block, OPERAND) for block in blocks)


def with_axes(operand: object, places: Places) -> list[Any]:
    """Return each Dask array of an operand followed by its axes, as `blockwise` takes them."""
    if not isinstance(operand, Expression) or places is None:
        return [operand, places]
    return [item for a in operand._arrays for item in (a, places[len(places) - a.ndim :])]


def on_operands(
    function: Callable[..., object], formulas: list[Formula | None], *blocks: object
) -> Any:
    """Call a function of the operands' blocks, with each expression put together again."""
    operands, at = [], 0
    for formula in formulas:
        count = len(formula.shapes) if formula else 1
        operands.append(formula.over(blocks[at : at + count]) if formula else blocks[at])
        at += count
    return function(operands, *blocks[at:])


def _evaluate_block(formula: Formula, device: str | None, *blocks: object) -> Any:
    return formula.over(blocks).evaluate(device=device)


def evaluate_lazily(expression: Expression, device: str | None, stream: object) -> da.Array:
    if stream is not None:
        raise TypeError("stream= cannot be used with a Dask array, whose result is lazy")
    lazy, axes = as_dask_operand(expression, OPERAND), tuple(range(expression.ndim))
    meta = empty_like_chunks(lazy._arrays, lazy.dtype, lazy.ndim)
    if isinstance(meta, np.ndarray) and any(mask_of(a._meta) is not None for a in lazy._arrays):
        meta = np.ma.MaskedArray(meta)
    task = partial(_evaluate_block, Formula.of(expression, lazy), device)
    return da.blockwise(task, axes, *with_axes(lazy, axes), meta=meta, token="map")
