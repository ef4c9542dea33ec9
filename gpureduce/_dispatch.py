"""The Python that the C extension calls back, under the names that it looks up.

The extension hands back each call that it cannot run as it is, to the route for that kind of call.
The routes through Dask and through a framework are imported only when they are needed.
"""

from functools import cache
from types import ModuleType

from numpy.exceptions import AxisError

from gpureduce._arrays.adapter import adapter_for, is_lazy, unwrapped
from gpureduce._arrays.indexes import check_indexes
from gpureduce._base.call import Call
from gpureduce._base.dtypes import numpy_dtype, type_code
from gpureduce._base.memory import require_host_memory
from gpureduce._base.streams import retain, stream_handle
from gpureduce._chunked.frames import reduce_in_pieces
from gpureduce._chunked.states import empty_members, empty_states
from gpureduce._map.expression import Expression
from gpureduce._map.promotion import number_bits
from gpureduce._rewrites.annotated import reduce_annotated
from gpureduce._rewrites.complex_numbers import reduce_complex
from gpureduce._rewrites.operands import is_lazy_call
from gpureduce._rewrites.times import reduce_times

__all__ = [
    "AxisError",
    "Call",
    "adapter_for",
    "check_indexes",
    "empty_members",
    "empty_states",
    "evaluate_lazily",
    "evaluate_traced",
    "number_bits",
    "numpy_dtype",
    "reduce_annotated",
    "reduce_complex",
    "reduce_lazily",
    "reduce_times",
    "reduce_traced",
    "require_host_memory",
    "retain",
    "stream_handle",
    "type_code",
]


@cache
def _traced() -> ModuleType:
    """An import statement in each call would take as long as a small reduction."""
    from gpureduce._autodiff import entry

    return entry


def reduce_traced(call: Call) -> object:
    return _traced().reduce_traced(call)


def evaluate_traced(terms: Expression, out: object, device: str | None, stream: object) -> object:
    return _traced().evaluate_traced(terms, out, device, stream)


def evaluate_lazily(terms: Expression, _out: None, device: str | None, stream: object) -> object:
    from gpureduce._chunked.dask import expressions

    return expressions.evaluate_lazily(terms, device, stream)


def reduce_lazily(call: Call) -> object:
    """Take a call with a large frame or a Dask array in it."""
    if not is_lazy_call(call):
        return reduce_in_pieces(call)
    kind = unwrapped(call.x).dtype.kind if is_lazy(unwrapped(call.x)) else ""
    if kind in ("m", "M"):
        return reduce_times(call)
    if kind == "c" and call.operation.tests_both_parts:
        return reduce_complex(call)
    from gpureduce._chunked.dask import graphs

    return graphs.reduce_lazily(call)
