"""The Python that the C extension calls back, under the names that it looks up."""

from typing import Any

from numpy.exceptions import AxisError

from gpureduce._dtypes import numpy_dtype, type_code
from gpureduce._labels import check_labels
from gpureduce._libraries import IsLazyError, library_for
from gpureduce._memory import require_host_memory
from gpureduce._runtime import DryRun
from gpureduce._states import empty_states
from gpureduce._streams import retain, stream_handle

__all__ = [
    "AxisError",
    "DryRun",
    "IsLazyError",
    "check_labels",
    "empty_states",
    "library_for",
    "numpy_dtype",
    "reduce_lazily",
    "require_host_memory",
    "retain",
    "stream_handle",
    "type_code",
]


def reduce_lazily(*arguments: Any) -> Any:
    """Take over a call with a Dask array in it. Dask is imported only now."""
    from gpureduce._dask.graphs import reduce_lazily

    return reduce_lazily(*arguments)
