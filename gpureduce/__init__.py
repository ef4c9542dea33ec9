"""Reductions with the exact answer, rounded once: the same bits on every device.

The examples in the docstrings assume ``import gpureduce as gr`` and ``import numpy as np``.
"""

from gpureduce import _core, _dispatch
from gpureduce._api.accumulator import Accumulator
from gpureduce._api.counts import (
    all,
    any,
    count_eq,
    count_geq,
    count_gt,
    count_leq,
    count_lt,
    count_neq,
    count_nonzero,
)
from gpureduce._api.covariance import corrcoef, cov
from gpureduce._api.explain import explain
from gpureduce._api.extremes import (
    argmax,
    argmin,
    max,
    min,
    minmax,
    nanargmax,
    nanargmin,
    nanmax,
    nanmin,
)
from gpureduce._api.groupby import (
    group_argmax,
    group_argmin,
    group_count,
    group_first,
    group_last,
    group_max,
    group_mean,
    group_min,
    group_std,
    group_sum,
    group_var,
)
from gpureduce._api.groups import Groups
from gpureduce._api.histogramdd import histogram2d, histogramdd
from gpureduce._api.histograms import bincount, histogram
from gpureduce._api.logsumexp import group_logsumexp, logsumexp
from gpureduce._api.moments import average, dot, mean_var, nanstd, nanvar, norm, std, var, vecdot
from gpureduce._api.quantiles import (
    group_median,
    group_quantile,
    median,
    nanmedian,
    nanpercentile,
    nanquantile,
    percentile,
    quantile,
)
from gpureduce._api.runtime import devices, get_num_threads, set_num_threads
from gpureduce._api.scans import cumsum, nancumsum
from gpureduce._api.sums import mean, mean_vector, nanmean, nansum, sum, sum_columns
from gpureduce._api.tally import Tally, get_include
from gpureduce._api.windows import (
    rolling_max,
    rolling_mean,
    rolling_min,
    rolling_std,
    rolling_sum,
    rolling_var,
)
from gpureduce._arrays.device_array import DeviceArray, to_device
from gpureduce._core import CudaError
from gpureduce._map.expression import Expression
from gpureduce._map.mapping import map

__version__ = "0.3.0"

__all__ = [
    "Accumulator",
    "CudaError",
    "DeviceArray",
    "Expression",
    "Groups",
    "Tally",
    "__version__",
    "all",
    "any",
    "argmax",
    "argmin",
    "average",
    "bincount",
    "corrcoef",
    "count_eq",
    "count_geq",
    "count_gt",
    "count_leq",
    "count_lt",
    "count_neq",
    "count_nonzero",
    "cov",
    "cumsum",
    "devices",
    "dot",
    "explain",
    "get_include",
    "get_num_threads",
    "group_argmax",
    "group_argmin",
    "group_count",
    "group_first",
    "group_last",
    "group_logsumexp",
    "group_max",
    "group_mean",
    "group_median",
    "group_min",
    "group_quantile",
    "group_std",
    "group_sum",
    "group_var",
    "histogram",
    "histogram2d",
    "histogramdd",
    "logsumexp",
    "map",
    "max",
    "mean",
    "mean_var",
    "mean_vector",
    "median",
    "min",
    "minmax",
    "nanargmax",
    "nanargmin",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "norm",
    "percentile",
    "quantile",
    "rolling_max",
    "rolling_mean",
    "rolling_min",
    "rolling_std",
    "rolling_sum",
    "rolling_var",
    "set_num_threads",
    "std",
    "sum",
    "sum_columns",
    "to_device",
    "var",
    "vecdot",
]

# Help, tracebacks and pickles then name nothing private, which is free to move.
for _name in set(__all__) - {"__version__"}:
    globals()[_name].__module__ = __name__

_core.set_hooks(_dispatch)
