"""Arrays on disk, of h5py, zarr and netCDF4, of which only a slice is ever in memory."""

import math
from types import EllipsisType
from typing import Any

import numpy as np

from gpureduce._arrays.adapter import is_stored

MOST_READ_BYTES = 32 << 20  # a larger array is reduced in pieces of this size, or of one chunk
_MOST_REREADS = 16  # of a chunk, where a piece must hold whole lines that cross many chunks


class Stored:
    """A large array on disk. Indexing with a slice for each axis reads that piece."""

    def __init__(self, source: Any) -> None:
        self._source, self.shape, self.ndim = source, tuple(source.shape), len(source.shape)
        # netCDF4 scales what it reads, so the values need not have the type that is stored.
        self.dtype = self[(slice(1),) * self.ndim].dtype
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        chunks = source.chunking() if hasattr(source, "chunking") else source.chunks
        self.chunks = chunks if isinstance(chunks, list | tuple) else (1,) * self.ndim
        self.may_have_mask: bool = getattr(
            source, "may_have_mask", hasattr(source, "set_auto_mask")
        )

    def __getitem__(self, index: tuple[slice, ...]) -> Any:
        return self._source[index]

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Any:
        return self._source[...]

    def piece_shape(self, reduced: list[bool], uncut: list[bool]) -> list[int]:
        """Return the shape of a piece of whole chunks. It is long along the ``reduced`` axes.

        A piece then has few outputs, whose exact sums take more memory than their elements.
        """
        lengths = zip(self.shape, self.chunks, uncut, strict=True)
        shape = [length if is_uncut else min(length, chunk) for length, chunk, is_uncut in lengths]
        order = sorted(range(self.ndim), key=lambda axis: (not reduced[axis], -axis))
        # The last axis comes first all the same, since short runs are slow to read.
        for axis, most in [(self.ndim - 1, 1024), *((axis, math.inf) for axis in order)]:
            room = MOST_READ_BYTES // (math.prod(shape) * self.dtype.itemsize)
            times = int(max(min(room, most / shape[axis]), 1))
            shape[axis] = min(shape[axis] * times, self.shape[axis])
        return shape

    def shape_of_whole_lines(self, reduced: list[bool]) -> list[int]:
        """Return the shape of a piece that spans the ``reduced`` axes, even if that cuts chunks."""
        shape = self.piece_shape(reduced, reduced)
        room = max(MOST_READ_BYTES, self.nbytes // _MOST_REREADS) // self.dtype.itemsize
        for axis in range(self.ndim):
            if not reduced[axis]:
                shape[axis] = min(max(shape[axis] * room // math.prod(shape), 1), shape[axis])
        return shape


class Column:
    """A column of a large matrix on disk, which is itself an array on disk."""

    is_on_disk = True

    def __init__(self, matrix: Stored, number: int) -> None:
        self._matrix, self._number, self.may_have_mask = matrix, number, matrix.may_have_mask
        self.shape, self.chunks = matrix.shape[:1], matrix.chunks[:1]

    def __getitem__(self, index: tuple[slice] | EllipsisType) -> Any:
        rows = slice(None) if index is ... else index[0]
        return self._matrix[rows, slice(self._number, self._number + 1)][:, 0]


def cuts_of(length: int, size: int) -> list[slice]:
    """An axis that is not cut may have length 1, and broadcast, so its one piece has no bounds."""
    starts = range(0, length, size) if length > size else ()
    return [slice(at, at + size) for at in starts] or [slice(None)]


def as_stored(given: Any) -> Stored | None:
    """Return an array of numbers on disk as a `Stored`, if it is too large to be read whole."""
    if isinstance(given, Column):
        return Stored(given)
    if not is_stored(given) or not isinstance(given.dtype, np.dtype) or not given.shape:
        return None
    is_large = math.prod(given.shape) * given.dtype.itemsize > MOST_READ_BYTES
    return Stored(given) if is_large and given.dtype.kind in "biufc" else None
