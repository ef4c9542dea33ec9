"""Gives each member of a group that group's value, for every library and every form of groups."""

import math
from functools import partial
from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._api.groupby import group_count, group_min
from gpureduce._api.scans import cumsum
from gpureduce._arrays.adapter import framework_of, is_on_gpu
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._map.mapping import map
from gpureduce._map.operands import Shape, broadcast, describe
from gpureduce._map.placeholder import Placeholder
from gpureduce._rewrites.operands import needs_dask
from gpureduce._rewrites.range_pass import on_host


def lengths_of(operand: object, name: str) -> Shape:
    """Return the shape of any operand. In a trace its lengths may be symbols."""
    if not framework_of(operand):
        return describe(operand, name)[0]
    return broadcast([tuple(np.shape(array)) for array in arrays_of(operand)])


def reshaped(dense: Any, shape: Shape) -> Any:
    if tuple(dense.shape) == tuple(shape):
        return dense
    return dense._reshaped(shape) if isinstance(dense, DeviceArray) else dense.reshape(shape)


def _as_positions(integers: object, length: int, stream: object, least: int = -1) -> Any:
    """Return a dense, signed copy. It is of int32 where that will do, since JAX may hold no more.

    A number that is negative or too large for the type becomes the nearest that is no position.
    """
    kind = np.int32 if length < 2**31 - 1 else np.int64

    def narrowed(own: Placeholder) -> Any:
        return np.clip(own.astype(np.int64), least, np.iinfo(kind).max).astype(kind)

    found = map(narrowed, integers)._magnitudes(None, stream)
    return found.filled(-1) if isinstance(found, np.ma.MaskedArray) else found


def take(table: Any, labels: object, axis: int, stream: object = None, like: object = None) -> Any:
    """Return a dense table's part at each label along an axis; zeros for one that is out of range.

    A lazy result is chunked as ``like`` is.
    """
    if needs_dask(table):
        from gpureduce._chunked.dask.gathers import take_lazily

        return take_lazily(partial(_take_from_block, axis), table, labels, axis, like)
    positions = _as_positions(labels, table.shape[axis], stream)
    shape = (*table.shape[:axis], *positions.shape, *table.shape[axis + 1 :])
    positions = reshaped(positions, (math.prod(positions.shape),))
    if framework_of(table) or framework_of(positions):
        from gpureduce._autodiff.entry import take_traced

        return reshaped(take_traced(table, positions, axis), shape)
    if is_on_gpu(table) != is_on_gpu(positions):
        on_gpu = is_on_gpu(table)
        positions = _core.copy_beside(table, positions) if on_gpu else on_host(positions, "labels")
    return reshaped(_core.take(table, positions, axis, stream), shape)


def _take_from_block(axis: int, table: object, labels: object) -> Any:
    return take_terms(map(lambda own: own, table), labels, axis)


def take_terms(terms: Expression, labels: object, axis: int, stream: object = None) -> Any:
    """As `take`, from terms that are not yet stored. A masked one gives zero."""
    table = terms._magnitudes(None, stream)
    table = table.filled(0) if isinstance(table, np.ma.MaskedArray) else table
    return take(table, labels, axis, stream)


def starts_of(offsets: object, entries: int, stream: object) -> Any:
    """Return offsets in a form that can be sliced, and that is nowhere negative."""
    return _as_positions(offsets, entries, stream, least=0)


def labels_of_entries(starts: Any, entries: int, stream: object) -> Any:
    """Return the group of each entry, if the offsets never decrease: those up to it, less one."""
    options: dict[str, Any] = {"dtype": _core.TYPE_NAMES[describe(starts, "offsets")[1]]}
    marks = group_count(starts, starts, entries, mode="drop", stream=stream, **options)
    return map(lambda begun: begun - 1, cumsum(marks, stream=stream, **options))


def labels_of_positions(offsets: object, indices: object, stream: object) -> Any:
    """Undo the sort of a `Groups`. Entries beyond its last offset hold anything."""
    entries = lengths_of(indices, "indices")[0]
    labels = labels_of_entries(starts_of(offsets, entries, stream), entries, stream)
    # Those entries have a label beyond all groups, which loses against a true one.
    return group_min(labels, indices, entries, fill=-1, mode="drop", stream=stream)
