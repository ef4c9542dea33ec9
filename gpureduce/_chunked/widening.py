"""Lets an `Accumulator` of one type take chunks of the types whose values that holds."""

from functools import cache
from typing import Any

import numpy as np

from gpureduce._arrays.adapters.part import Part
from gpureduce._base.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, RANGES, is_complex, part_of
from gpureduce._core import TYPE_NAMES
from gpureduce._map.mapping import map

_DIGITS = {FLOAT16: 11, BFLOAT16: 8, FLOAT32: 24, FLOAT64: 53}  # of the significand


def holds(wide: int, code: int) -> bool:
    """NumPy calls a cast from int64 to float64 safe, and this does not."""
    if is_complex(code) and not is_complex(wide):
        return False
    wide, code = part_of(wide), part_of(code)
    if code in RANGES and wide in RANGES:
        return RANGES[code][0] in RANGES[wide] and RANGES[code][-1] in RANGES[wide]
    if code in RANGES:
        return bool(RANGES[code][-1] <= 2 ** _DIGITS[wide])
    return wide == code or wide >= max(code, FLOAT32)


@cache
def types_sharing_states(wide: int) -> tuple[int, ...]:
    """Return the types whose states are already those of ``wide``."""
    return (FLOAT16, BFLOAT16, FLOAT32) if wide == FLOAT32 else (wide,)


def widened(chunk: object, code: int, wide: int) -> list[Any]:
    """Return the chunk as terms of the wider type, or the two parts of those if it is complex."""
    if not holds(wide, code):
        raise TypeError(
            f"the chunk has type {TYPE_NAMES[code]}, and not all values of that fit the "
            f"accumulator's dtype, {TYPE_NAMES[wide]}"
        )
    name = TYPE_NAMES[part_of(wide)]
    if is_complex(code):
        return [map(lambda x: x.astype(name), Part(chunk, which)) for which in (False, True)]
    terms = map(lambda x: x.astype(name), chunk)
    return [terms, map(lambda _: np.dtype(name).type(0), chunk)] if is_complex(wide) else [terms]
