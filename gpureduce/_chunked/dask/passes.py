"""A second pass over a Dask array computes its chunks again, instead of keeping them all."""

from typing import Any

from gpureduce._arrays.adapter import is_lazy
from gpureduce._chunked.dask.operands import as_operand
from gpureduce._chunked.dask.planning import bind
from gpureduce._map.expression import OPERAND, Expression
from gpureduce._rewrites.call import needs_dask


def read_after(operand: Any, earlier: Any) -> Any:
    """Return the same operand, with chunks of its own that wait until ``earlier`` is computed."""
    if not needs_dask(operand):
        return operand
    lazy = as_operand(operand, OPERAND)
    if isinstance(lazy, Expression):
        return lazy._over(bind(a, earlier) if is_lazy(a) else a for a in lazy._arrays)
    return bind(lazy, earlier)
