"""Frames of any library: columns that lie apart, and are read as a matrix of their common type."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpureduce._arrays.adapter import SCATTERED
from gpureduce._arrays.masks import export_masked
from gpureduce._base.dtypes import type_code

MOST_JOINED_BYTES = 32 << 20  # a larger frame is reduced in pieces of this size


class Column(NamedTuple):
    """NumPy values, their mask or None, and what messages call them."""

    values: NDArray[Any]
    missing: NDArray[np.bool_] | None
    name: str


def column_name(label: object, frame_name: str) -> str:
    return f"column {label!r} of {frame_name}"


def all_null(length: int, name: str) -> Column:
    """Return a column of the type that has only nulls."""
    return Column(np.zeros(length, np.float32), np.ones(length, bool), name)


def _check_exact(column: Column, converted: NDArray[Any]) -> None:
    values, missing, name = column
    with np.errstate(invalid="ignore"):
        beyond = converted >= float(np.iinfo(values.dtype).max + 1)
        rounded = beyond | (converted.astype(values.dtype) != values)
    if np.any(rounded if missing is None else rounded & ~missing):
        raise ValueError(
            f"{name} has integers that {converted.dtype}, the frame's common type, would round; "
            "reduce that column on its own"
        )


class Frame:
    """Columns of one length. Indexing with two slices joins that piece of the matrix."""

    ndim = 2
    masks_nan = False

    def __init__(self, columns: list[Column], length: int) -> None:
        for column in columns:
            if column.values.ndim != 1:
                raise TypeError(f"{column.name} is nested; reduce that column on its own")
            type_code(column.values.dtype, column.name)
        self.columns = columns
        self.shape = (length, len(columns))
        self.dtype = np.result_type(
            *{column.values.dtype for column in columns} or {np.dtype(float)}
        )
        self.nbytes = length * len(columns) * self.dtype.itemsize

    def joined(self, rows: slice = slice(None), places: slice = slice(None)) -> tuple[Any, Any]:
        """Return the values of a piece of the matrix, and their mask or None."""
        columns = [
            Column(values[rows], None if missing is None else missing[rows], name)
            for values, missing, name in self.columns[places]
        ]
        if len(columns) == 1 and columns[0].values.dtype == self.dtype:
            values, missing, _ = columns[0]
            return values[:, None], None if missing is None else missing[:, None]
        shape = (len(range(self.shape[0])[rows]), len(columns))
        matrix = np.empty(shape, self.dtype, order="F")
        is_masked = any(column.missing is not None for column in columns)
        mask = np.zeros(shape, bool, order="F") if is_masked else None
        for place, column in enumerate(columns):
            matrix[:, place] = column.values
            if mask is not None and column.missing is not None:
                mask[:, place] = column.missing
            stored = column.values.dtype
            if stored.kind in "iu" and stored.itemsize == 8 and self.dtype.kind in "fc":
                _check_exact(column, matrix[:, place].real)
        return matrix, mask

    def __getitem__(self, index: tuple[slice, slice]) -> Any:
        values, missing = self.joined(*index)
        if self.masks_nan:
            missing = values != values if missing is None else missing | (values != values)
        return values if missing is None else np.ma.MaskedArray(values, missing)

    def __array__(self, dtype: None = None, copy: bool | None = None) -> Any:
        return self[:, :]


def export_frame(frame: Frame, name: str) -> object:
    if frame.nbytes > MOST_JOINED_BYTES:
        return SCATTERED, frame
    return export_masked(*frame.joined(), name)
