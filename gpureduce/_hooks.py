"""The Python that the C extension calls back, under the names that it looks up."""

from numpy.exceptions import AxisError

from gpureduce._dtypes import numpy_dtype, type_code
from gpureduce._labels import check_labels
from gpureduce._libraries import library_for
from gpureduce._runtime import DryRun
from gpureduce._streams import retain, stream_handle

__all__ = [
    "AxisError",
    "DryRun",
    "check_labels",
    "library_for",
    "numpy_dtype",
    "retain",
    "stream_handle",
    "type_code",
]
