"""Questions about the operands of a call, and changes to them, that several routes share."""

from collections.abc import Callable
from typing import Any

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, framework_of, is_lazy, unwrapped
from gpureduce._arrays.lists import LISTS
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.call import Call
from gpureduce._base.dtypes import FLOAT16, FLOAT32
from gpureduce._map.expression import Expression, arrays_of
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe, is_plain


def needs_dask(operand: object) -> bool:
    """Whether it is or wraps a Dask array, or is a map of one."""
    if is_plain(type(operand)):
        return False
    return operand._is_lazy() if isinstance(operand, Expression) else is_lazy(unwrapped(operand))


def is_lazy_call(call: Call) -> bool:
    arrays = call.x, call.y, call.weights, call.where, call.out
    return any(needs_dask(a) for a in arrays) or (call.has_initial_array and is_lazy(call.initial))


def lazy_or_numpy(operand: object, name: str) -> Any:
    """Return the Dask array inside an operand, or else what `as_numpy` makes of it."""
    return array if is_lazy(array := unwrapped(operand)) else as_numpy(operand, name)


def detached(operand: object) -> Any:
    """Return an operand through which no gradient flows."""
    if (framework := framework_of(operand)) is None:
        return operand
    if isinstance(operand, Expression):
        return operand._over(detached(array) for array in operand._arrays)
    return framework.detach(operand)


def is_autocast(operand: object, code: int) -> bool:
    """Whether PyTorch's autocast asks for float32, in place of an operand's 16-bit floats."""
    return FLOAT16 <= code < FLOAT32 and any(
        (asks := adapter_for(type(array)).autocasts) and asks(array) for array in arrays_of(operand)
    )


def only_where(where: object, condition: Callable[..., object], *arrays: object) -> Expression:
    """Return the mask ``where``, without the elements that fail ``condition(*arrays)``."""
    if where is True:
        return map(condition, *arrays)
    where = as_numpy(where, "where") if isinstance(where, LISTS) else where
    if (name := _core.TYPE_NAMES[describe(where, "where")[1]]) != "bool":
        raise TypeError(f"where must be of type bool, not {name}")
    return map(lambda kept, *terms: condition(*terms) & kept, where, *arrays)
