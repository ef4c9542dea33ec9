"""The Python that the C extension calls back, under the names that it looks up."""

from typing import Any

from numpy.exceptions import AxisError

from gpureduce._arrays.adapter import adapter_for, is_lazy, unwrapped
from gpureduce._arrays.labels import check_indexes
from gpureduce._base.dtypes import numpy_dtype, type_code
from gpureduce._base.memory import require_host_memory
from gpureduce._base.streams import retain, stream_handle
from gpureduce._chunked.frames import reduce_in_pieces
from gpureduce._chunked.states import empty_members, empty_states
from gpureduce._map.promotion import number_bits
from gpureduce._rewrites import annotated, complex_numbers, times
from gpureduce._rewrites.call import Call

__all__ = [
    "AxisError",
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


def reduce_annotated(*arguments: Any, **options: Any) -> Any:
    return annotated.reduce_annotated(Call._make([*arguments, options]))


def reduce_times(*arguments: Any, **options: Any) -> Any:
    return times.reduce_times(Call._make([*arguments, options]))


def reduce_complex(*arguments: Any, **options: Any) -> Any:
    return complex_numbers.reduce_complex(Call._make([*arguments, options]))


def reduce_traced(*arguments: Any, **options: Any) -> Any:
    from gpureduce._autodiff import entry

    return entry.reduce_traced(Call._make([*arguments, options]))


def evaluate_traced(*arguments: Any) -> Any:
    from gpureduce._autodiff import entry

    return entry.evaluate_traced(*arguments)


def evaluate_lazily(expression: Any, _out: None, device: Any, stream: object) -> Any:
    from gpureduce._chunked.dask import expressions

    return expressions.evaluate_lazily(expression, device, stream)


def reduce_lazily(*arguments: Any, **options: Any) -> Any:
    """Take over a call with a large frame or a Dask array in it. Dask is imported only now."""
    call = Call._make([*arguments, options])
    if not call.is_lazy:
        return reduce_in_pieces(*arguments, **options)
    kind = unwrapped(call.x).dtype.kind if is_lazy(unwrapped(call.x)) else ""
    if kind in ("m", "M"):
        return times.reduce_times(call)
    if kind == "c" and complex_numbers.needs_rewriting(call):
        return complex_numbers.reduce_complex(call)
    from gpureduce._chunked.dask.graphs import reduce_lazily

    return reduce_lazily(*arguments, **options)
