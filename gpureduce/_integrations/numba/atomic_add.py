"""The add into a tally, written once for all of Numba's targets.

It takes the same steps as include/gpureduce/tally.h, which explains them. The simulator runs these
functions as they are. Where one depends on types, its ``_compiled`` twin chooses the code.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import overload, register_jitable

from gpureduce._api.tally import LAYOUT
from gpureduce._integrations.numba.targets import (
    bits_of,
    fetch_add,
    refuse_cells,
    set_flags,
    thread_number,
)

# Numba takes a global number as a constant, but not an attribute.
_TAG, _FAULTS, _BITS, _SIZE = LAYOUT.TAG, LAYOUT.FAULTS, LAYOUT.BITS, LAYOUT.SIZE
_COPIES, _COPY_STRIDE, _PLANE_STRIDE = LAYOUT.COPIES, LAYOUT.COPY_STRIDE, LAYOUT.PLANE_STRIDE
_NDIM, _SHAPE, _HEAD, _THIS_LAYOUT = LAYOUT.NDIM, LAYOUT.SHAPE, LAYOUT.HEAD, LAYOUT.THIS_LAYOUT
_OTHER_LAYOUT, _BAD_INDEX, _OVERFLOW = LAYOUT.OTHER_LAYOUT, LAYOUT.BAD_INDEX, LAYOUT.OVERFLOW
_NAN, _PLUS_INFINITY, _MINUS_INFINITY = LAYOUT.NAN, LAYOUT.PLUS_INFINITY, LAYOUT.MINUS_INFINITY
_BINS32, _BINS64 = LAYOUT.BINS32, LAYOUT.BINS64

_MOST, _LEAST = 2**63 - 1, -(2**63)
_FLOAT32_OFFSET, _TOP_FLOAT32_POSITION = 1074 - 149, 253

_CELLS = "cells must be the .cells of a gpureduce.Tally, a vector of int64, and not {}"
_INDEX = "index must be an integer or a tuple of integers, not {}"
_VALUE = "value must be a real number, not {}"


def atomic_add(cells: Any, index: Any, value: Any) -> None:
    """Convert ``value`` to the type of a `gpureduce.Tally`, and add it exactly to one of its sums.

    Args:
        cells: The whole of the tally's ``cells``. Any other array is a ValueError, or on a GPU
            fails an assertion.
        index: A tuple with an integer for each axis, or one integer that counts through all cells.
            A negative one counts from the end. If it is out of range, the tally's ``sum`` raises.
        value: A real number.

    >>> from gpureduce.numba import atomic_add
    >>> tally = gr.Tally(2, device="cpu")
    >>> atomic_add(tally.cells, 1, 0.5)  # the same line works in @cuda.jit and in @njit
    >>> tally.sum()
    array([0. , 0.5])
    """
    if getattr(cells, "dtype", None) != np.int64 or len(cells.shape) != 1:
        raise TypeError(_CELLS.format(type(cells).__name__))
    if hasattr(type(cells), "__cuda_array_interface__"):
        raise TypeError("the tally is on a GPU, so only a kernel on that GPU can add to it")
    parts = index if isinstance(index, tuple) else (index,)
    if not all(hasattr(part, "__index__") for part in parts):
        raise TypeError(_INDEX.format(repr(index)))
    if np.asarray(value).dtype.kind not in "biuf" or np.ndim(value):
        raise TypeError(_VALUE.format(repr(value)))
    _add(cells, index, value)


def _compiled_atomic_add(cells: Any, index: Any, value: Any) -> Callable[..., None]:
    if getattr(cells, "dtype", None) != types.int64 or cells.ndim != 1 or not cells.mutable:
        raise TypingError(_CELLS.format(cells))
    parts = index if isinstance(index, types.BaseTuple) else (index,)
    if not all(isinstance(part, types.Integer) for part in parts):
        raise TypingError(_INDEX.format(index))
    if not isinstance(value, types.Integer | types.Float | types.Boolean):
        raise TypingError(_VALUE.format(value))
    return _add


def _add(cells: Any, index: Any, value: Any) -> None:
    if len(cells) < _HEAD or cells[_TAG] >> 8 != _THIS_LAYOUT >> 8:
        refuse_cells()
        return
    if cells[_TAG] != _THIS_LAYOUT:
        set_flags(cells, _FAULTS, _OTHER_LAYOUT)
        return
    bits, plane_stride = int(cells[_BITS]), int(cells[_PLANE_STRIDE])
    if len(cells) != _HEAD + (1 + (_BINS32 if bits == 32 else _BINS64)) * plane_stride:
        refuse_cells()
        return
    place = _flat_place(cells, index)
    if place < 0:
        set_flags(cells, _FAULTS, _BAD_INDEX)
        return
    cell = _HEAD + (thread_number() & (cells[_COPIES] - 1)) * cells[_COPY_STRIDE] + place
    raw, raw_bits = _encoded(value, bits)
    _add_raw(cells, cell, plane_stride, bits, raw, raw_bits)


def _place_along(index: Any, length: Any) -> Any:
    """Return the place that an index names, or a negative number."""
    place = np.int64(index) + (length if index < 0 else 0)
    return place if place < length else -1


def _flat_place(cells: Any, index: Any) -> Any:
    """Return the number of a cell in C order, or a negative number."""
    # Only here, in Python, can an integer be too large for an int64.
    if not isinstance(index, tuple):
        return _place_along(min(max(index, _LEAST), _MOST), cells[_SIZE])
    return _place_of_tuple(cells, tuple(min(max(part, _LEAST), _MOST) for part in index))


def _compiled_flat_place(cells: Any, index: Any) -> Callable[..., Any]:
    if isinstance(index, types.BaseTuple):
        return lambda cells, index: _place_of_tuple(cells, index)
    return lambda cells, index: _place_along(index, cells[_SIZE])


def _place_of_tuple(cells: Any, index: Any) -> Any:
    return _place_in_axes(cells, index) if len(index) == cells[_NDIM] else -1


def _place_in_axes(cells: Any, index: Any) -> Any:
    return _place_in_last_axis(cells, index) if index else 0


# The parts of a tuple may differ in type, so Numba needs a recursion where Python would loop.
def _compiled_place_in_axes(cells: Any, index: Any) -> Callable[..., Any]:
    return _place_in_last_axis if len(index) else lambda cells, index: 0


def _place_in_last_axis(cells: Any, index: Any) -> Any:
    length = cells[_SHAPE + len(index) - 1]
    outer, inner = _place_in_axes(cells, index[:-1]), _place_along(index[-1], length)
    return outer * length + inner if outer >= 0 and inner >= 0 else -1


def _encoded(value: Any, bits: int) -> tuple[Any, int]:
    """Return the bits of a float, and their number. Only other numbers are converted here."""
    given = np.asarray(value).dtype
    number = np.asarray(value, given if given in (np.float32, np.float64) else f"float{bits}")
    return bits_of(number), 8 * number.itemsize


def _compiled_encoded(value: Any, bits: Any) -> Callable[..., Any]:
    if value in (types.float32, types.float64):
        width = value.bitwidth
        return lambda value, bits: (bits_of(value), width)
    return lambda value, bits: (
        (bits_of(np.float32(value)), 32) if bits == 32 else (bits_of(np.float64(value)), 64)
    )


def _add_raw(cells: Any, cell: int, plane_stride: int, bits: int, raw: int, raw_bits: int) -> None:
    sign, infinity = (-1, _MINUS_INFINITY) if raw < 0 else (1, _PLUS_INFINITY)
    fraction_bits, top_exponent = (23, 255) if raw_bits == 32 else (52, 2047)
    exponent, fraction = (raw >> fraction_bits) & top_exponent, raw & ((1 << fraction_bits) - 1)
    if exponent == top_exponent:
        set_flags(cells, cell, _NAN if fraction != 0 else infinity)
        return

    is_normal = 1 if exponent != 0 else 0
    significand = fraction | (is_normal << fraction_bits)
    position = exponent - is_normal + (_FLOAT32_OFFSET if raw_bits < bits else 0)
    if raw_bits > bits:
        shift = _FLOAT32_OFFSET - position if _FLOAT32_OFFSET - position > 52 - 23 else 52 - 23
        if shift > 60:
            return
        significand = (significand + (1 << (shift - 1)) - 1 + ((significand >> shift) & 1)) >> shift
        position += shift - _FLOAT32_OFFSET
        if position + (significand >> 24) > _TOP_FLOAT32_POSITION:
            set_flags(cells, cell, infinity)
            return

    if bits == 32:
        digit = significand << (position & 15)
        _add_to_bin(cells, cell, plane_stride, 32, position >> 4, sign * digit)
    else:
        high = significand >> (32 - (position & 31))
        low = (significand - (high << (32 - (position & 31)))) << (position & 31)
        _add_to_bin(cells, cell, plane_stride, 64, position >> 5, sign * low)
        _add_to_bin(cells, cell, plane_stride, 64, (position >> 5) + 1, sign * high)


def _add_to_bin(cells: Any, cell: int, plane_stride: int, bits: int, bin: int, digit: int) -> None:
    while digit != 0 and bin < (_BINS32 if bits == 32 else _BINS64):
        old = fetch_add(cells, cell + (1 + bin) * plane_stride, digit)
        if digit > 0:
            digit = 1 if old > _MOST - digit else 0
        else:
            digit = -1 if old < _LEAST - digit else 0
        bin += 4 if bits == 32 else 2
    if digit != 0:
        set_flags(cells, _FAULTS, _OVERFLOW)


for _plain in (_place_along, _place_of_tuple, _add_raw, _add_to_bin):
    register_jitable(_plain)
overload(atomic_add, strict=False)(_compiled_atomic_add)
overload(_flat_place, strict=False)(_compiled_flat_place)
overload(_place_in_axes, strict=False)(_compiled_place_in_axes)
overload(_encoded, strict=False)(_compiled_encoded)
