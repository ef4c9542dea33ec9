"""The Python that the C extension calls back, under the names that it looks up."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.exceptions import AxisError

from gpureduce import _units
from gpureduce._core import TYPE_NAMES
from gpureduce._dtypes import numpy_dtype, type_code
from gpureduce._indexes import check_indexes
from gpureduce._libraries import is_lazy, library_for, unit_of, unwrapped
from gpureduce._map.expression import Expression
from gpureduce._map.promotion import FLOAT16, bits_of
from gpureduce._memory import require_host_memory
from gpureduce._pieces import reduce_in_pieces
from gpureduce._states import empty_members, empty_states
from gpureduce._streams import retain, stream_handle

__all__ = [
    "AxisError",
    "check_indexes",
    "check_units",
    "empty_members",
    "empty_states",
    "fill_bits",
    "library_for",
    "numpy_dtype",
    "reduce_lazily",
    "require_host_memory",
    "retain",
    "stream_handle",
    "type_code",
]


def check_units(operation: int, x: object, y: object, out: object) -> None:
    _units.check_units(operation, unit_of(x, "x"), unit_of(y, "y"), unit_of(out, "out"))


def fill_bits(fill: Any, code: int) -> int:
    """Return the bits of ``fill`` in the type of a result. An integer type must hold it exactly."""
    number = fill.item() if isinstance(fill, np.generic | np.ndarray) and fill.ndim == 0 else fill
    if not isinstance(number, Real):
        raise TypeError(f"fill must be a real number, not {fill!r}")
    value: Any = number
    try:
        if code >= FLOAT16 or value == int(value):
            return bits_of(math.nan if value != value else value, code)
    except (OverflowError, ValueError):
        pass
    raise ValueError(f"fill is {fill!r}, which the result's type {TYPE_NAMES[code]} cannot hold")


def _needs_dask(operand: object) -> bool:
    return operand._is_lazy() if isinstance(operand, Expression) else is_lazy(unwrapped(operand))


def reduce_lazily(*arguments: Any, **options: Any) -> Any:
    """Take over a call with a large frame or a Dask array in it. Dask is imported only now."""
    _, x, y, where, _, _, out, *_ = arguments
    if not any(map(_needs_dask, (x, y, where, out, options.get("weights")))):
        return reduce_in_pieces(*arguments, **options)
    from gpureduce._dask.graphs import reduce_lazily

    return reduce_lazily(*arguments, **options)
