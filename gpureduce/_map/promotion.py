"""NumPy 2's rules for types, on the extension's codes.

They are written out because NumPy 1 has other rules, and neither has bfloat16 of its own.
"""

import math
import struct
from functools import cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from gpureduce._base.dtypes import (
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    ITEM_SIZES,
    RANGES,
    SIGNED,
)
from gpureduce._core import TYPE_NAMES

# A type's code, or the class of a Python number, which takes the type of the other operand.
OperandType: TypeAlias = int | type

_from_bytes = int.from_bytes
_PACK = {
    code: struct.Struct(layout).pack
    for code, layout in [(FLOAT16, "<e"), (BFLOAT16, "<f"), (FLOAT32, "<f"), (FLOAT64, "<d")]
}


def _holds(target: int, source: int) -> bool:
    """Whether NumPy calls the cast safe."""
    if source == BFLOAT16:
        return target >= BFLOAT16
    if target == BFLOAT16:
        return ITEM_SIZES[source] == 1
    return bool(np.can_cast(TYPE_NAMES[source], TYPE_NAMES[target]))


@cache
def common_type(least: int, *types: OperandType) -> int:
    """Return the first type from ``least`` on that holds all the operands."""
    codes = [kind for kind in types if isinstance(kind, int)]
    widest = max(codes, default=BOOL)
    if float in types and widest < FLOAT16:
        return FLOAT64
    if int in types and widest == BOOL:
        codes = [INT64]
    return next(
        target for target in range(least, FLOAT64 + 1) if all(_holds(target, c) for c in codes)
    )


def is_same_kind(source: int, target: int) -> bool:
    """Whether NumPy stores a result of one type in an array of the other."""
    if source >= FLOAT16 or source == BOOL or target >= FLOAT16:
        return source == BOOL or target >= FLOAT16
    return target in SIGNED or (target != BOOL and source not in SIGNED)


def bits_of(number: float, code: int) -> int:
    """Return the bits of a Python number in a type. An integer type must hold it."""
    if code < FLOAT16:
        if int(number) not in RANGES[code]:
            raise OverflowError(f"Python integer {number} out of bounds for {TYPE_NAMES[code]}")
        return int(number) % (1 << 8 * ITEM_SIZES[code])
    number = float(number)
    try:
        bits = _from_bytes(_PACK[code](number), "little")
    except OverflowError:
        return bits_of(math.copysign(math.inf, number), code)
    if code != BFLOAT16:
        return bits
    return bits >> 16 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def value_of(bits: int, code: int) -> Any:
    """Return the NumPy scalar that has these bits; a bfloat16 as a float32."""
    if code == BFLOAT16:
        bits, code = bits << 16, FLOAT32
    return np.array(bits, f"u{ITEM_SIZES[code]}").view(TYPE_NAMES[code])[()]


def number_bits(given: object, name: str, code: int) -> int:
    """Return the bits of a number in a type. An integer type must hold it exactly."""
    number = (
        given.item() if isinstance(given, np.generic | np.ndarray) and given.ndim == 0 else given
    )
    if not isinstance(number, Real):
        raise TypeError(f"{name} must be a real number, not {given!r}")
    value: Any = number
    try:
        if code >= FLOAT16 or value == int(value):
            return bits_of(math.nan if value != value else value, code)
    except (OverflowError, ValueError):
        pass
    raise ValueError(f"{name} is {given!r}, which the result's type {TYPE_NAMES[code]} cannot hold")
