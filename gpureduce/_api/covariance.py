"""`cov` and `corrcoef`: a matrix over all pairs of some variables."""

from typing import Any

import numpy as np

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, framework_of, indexes_of, unit_of
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.units import quantity, require_same, units_of_results
from gpureduce._base.dtypes import is_float, type_code
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import reduction
from gpureduce._chunked.covariances import NATURAL, Options, covariances, in_pieces
from gpureduce._chunked.frames import cuttable
from gpureduce._map import mapping
from gpureduce._map.operands import describe, is_plain
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import needs_dask


def whole_ddof(ddof: float) -> int:
    if isinstance(ddof, str) or not abs(ddof) < 2**52 or ddof != int(ddof):
        raise ValueError(f"ddof must be an integer below 2**52, not {ddof!r}")
    return int(ddof)


def _result_code(function: str, dtype: object, out: object) -> int:
    codes = {"dtype": None if dtype is None else type_code(dtype, "dtype")}
    codes["out"] = None if out is None else describe(out, "out")[1]
    for name, code in codes.items():
        if code is not None and not is_float(code):
            raise TypeError(f"{function} gives real floats, and {name} is {_core.TYPE_NAMES[code]}")
    return next((code for code in reversed(codes.values()) if code is not None), NATURAL)


def _check_labels(inputs: list[Any], names: list[str], rowvar: bool) -> None:
    """The observations pair up by position, so their labels must agree."""
    counts = [len(indexes_of(given)) for given in inputs]
    if len(inputs) < 2 or not all(counts):
        return
    labelled = []
    for own, (given, name, count) in enumerate(zip(inputs, names, counts, strict=True), 1):
        ndim = len(describe(given, name)[0])
        if ndim > 2:  # which the engine refuses
            return
        places = (0,) if ndim < 2 else (own, 0) if rowvar else (0, own)
        labelled.append((name, given, places[-count:]))
    check_indexes(3, *labelled)


def _as_plain(inputs: list[Any], names: list[str], options: Options) -> tuple[list[Any], Options]:
    """Return the magnitudes of the inputs, and options under which pandas' NaNs are missing."""
    _check_labels(inputs, names, options.rowvar)
    if options.skipna or all(adapter_for(type(given)).nan_is_missing for given in inputs):
        options = options._replace(skipna=True)
    else:
        inputs = list(map(without_nan, inputs, names))
    return list(map(without_unit, inputs, names)), options


def _by_route(
    inputs: list[Any], names: list[str], options: Options, code: int, device: Any, stream: object
) -> Any:
    if any(map(needs_dask, inputs)):
        from gpureduce._chunked.dask.covariances import covariances_lazily

        if stream is not None:
            raise TypeError("stream= cannot be used with a Dask array, whose result is lazy")
        return covariances_lazily(inputs, names, options, code, device)
    if (large := cuttable(inputs, names)) and all(hasattr(own, "shape") for own in large):
        return in_pieces(large, options, code, device)
    return covariances(inputs, options, code, device, stream)


def matrix_of_pairs(
    first: object,
    second: object,
    options: Options,
    dtype: object = None,
    out: object = None,
    device: str | None = None,
    stream: object = None,
) -> Any:
    function, names = ("corrcoef", ["x", "y"]) if options.correlates else ("cov", ["m", "y"])
    inputs, names = ([first], names[:1]) if second is None else ([first, second], names)
    for given, name in [*zip(inputs, names, strict=True), (out, "out")]:
        if framework_of(given):
            raise TypeError(
                f"{function} has no derivative and cannot be traced, but {name} needs a gradient "
                "or is being traced; detach it, or make the call outside the trace"
            )
    code = NATURAL if dtype is None and out is None else _result_code(function, dtype, out)
    unit = None
    kinds: list[type] = [type(given) for given in inputs]
    if not all(kind is np.ndarray or is_plain(kind) for kind in kinds):
        inputs = list(map(rereadable, inputs, names))
        units = list(map(unit_of, inputs, names))
        if not options.correlates:
            require_same(names[0], units[0], "y", units[-1])
            of_data = units[-1] if units[0] is None else units[0]
            (unit,) = units_of_results(OPERATIONS["var"], of_data, None)
        inputs, options = _as_plain(inputs, names, options)
        if out is not None and any(map(needs_dask, inputs)):
            raise TypeError("out= cannot be used with a Dask array, whose result is lazy")
        found = _by_route(inputs, names, options, code, device, stream)
    else:
        found = covariances(inputs, options, code, device, stream)
    if out is None or found is None:
        return quantity(found, unit)
    # The exact pass reads the inputs after some results are written, so those go elsewhere first.
    require_same("the result", unit, "out", unit_of(out, "out"))
    return mapping.map(lambda own: own, found).evaluate(out, stream=stream)


@reduction
def cov(
    m: object,
    y: object = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    *,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the covariance of each pair of variables, exactly and rounded once.

    The matrix is symmetric, and its diagonal has the bits of `var`. It has the input's float type,
    and integers give float64. See `sum` for the last four arguments.

    Args:
        m: A matrix with a row for each variable, or a vector that is one variable.
        y: More variables, with as many observations.
        rowvar: If false, the columns are the variables.
        bias: Divide by the number of observations, and not by one less.
        ddof: Divide by the number of observations less this, whatever ``bias`` is.
        skipna: Leave an observation out of those pairs in which it has a NaN, as pandas does.
            A masked element is always left out in that way.

    >>> gr.cov([1, 2, 3], [1, 5, 3])
    array([[1., 1.],
           [1., 4.]])
    """
    options = Options(False, rowvar, skipna, int(not bias) if ddof is None else whole_ddof(ddof))
    return matrix_of_pairs(m, y, options, dtype, out, device, stream)


@reduction
def corrcoef(
    x: object,
    y: object = None,
    rowvar: bool = True,
    *,
    skipna: bool = False,
    dtype: object = None,
    out: object = None,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return Pearson's correlation of each pair of variables, exactly and rounded once.

    None lies beyond ±1. A constant has no correlation, so its entries are NaN. See `cov` for the
    arguments.

    >>> gr.corrcoef([1, 2, 3], [1, 5, 3])
    array([[1. , 0.5],
           [0.5, 1. ]])
    """
    return matrix_of_pairs(x, y, Options(True, rowvar, skipna), dtype, out, device, stream)
