"""Sums and means."""

from typing import Any

from gpureduce._base.arguments import Axis, Strategy, reduce_from
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._base.result_types import gives_array, gives_float, gives_same_kind
from gpureduce._core import reduce
from gpureduce._rewrites.records import as_vectors


@reduction
@gives_same_kind
def sum(
    a: object,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    *,
    initial: float | None = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact sum, rounded once, in the array type of ``a``.

    Args:
        a: An array of NumPy, Numba, CuPy, PyTorch, JAX or Dask, a pandas or xarray object, a list,
            or an `Expression` from `map`.
        axis: The axis or axes to reduce; all of them by default.
        dtype: The result's type. The input is not cast first. An integer result that does not fit
            is an OverflowError, unless this or ``out`` names an integer type, in which it wraps.
        out: A host or device array to overwrite and return. The result takes its type.
        keepdims: Leave the reduced axes in the result, with length 1.
        initial: A number to start each sum from. It is first converted to the result's type.
        where: A bool mask of the elements to include, broadcast to ``a``.
        device: "cpu", "cuda" or "cuda:N". By default, data is reduced where it lives.
        stream: The CUDA stream to work on, instead of the array library's current one.

    >>> gr.sum([1e17, 3, -1e17, 2])  # NumPy gives 2
    np.float64(5.0)
    >>> gr.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    """
    if initial is None:
        return reduce(OPERATIONS["sum"], a, None, where, axis, dtype, out, keepdims, device, stream)
    return reduce_from(initial, "sum", a, where, axis, dtype, out, keepdims, device, stream)


@gives_float
def _mean(
    a: object,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    return reduce(OPERATIONS[NAME], a, None, where, axis, dtype, out, keepdims, device, stream)


@copy_of(_mean)
def mean() -> None:
    """Return the exact mean, rounded once; NaN where there is nothing to average.

    The mean of integers is a float64. See `sum` for the arguments.

    >>> gr.mean([1e17, 3, -1e17])
    np.float64(1.0)
    """


@copy_of(_mean)
def nanmean() -> None:
    """Return the `mean` of the elements that are not NaN.

    >>> gr.nanmean([1, np.nan, 4])
    np.float64(2.5)
    """


@reduction
@gives_array
def sum_columns(
    a: object,
    out: object = None,
    *,
    dtype: object = None,
    strategy: Strategy = "auto",
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact sum of each column of the 2-D array ``a``, rounded once.

    ``strategy`` names a CUDA kernel; all give the same bits. See `sum` for the other arguments.

    >>> gr.sum_columns([[1, 2], [3, 4]])
    array([4, 6])
    """
    return reduce(
        OPERATIONS["sum_columns"],
        a,
        None,
        where,
        None,
        dtype,
        out,
        False,
        device,
        stream,
        strategy=strategy,
    )


@reduction
@gives_array
def mean_vector(
    field: object,
    out: object = None,
    *,
    dtype: object = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the exact mean of a field of vectors, of shape ``(k,)``, rounded once.

    ``field`` has shape ``(..., k)``, or holds records of ``k`` fields of one type. ``where``
    broadcasts to its shape, so for records it selects whole vectors. See `sum` for the rest.

    >>> gr.mean_vector([[0, 1, 0], [2, 1, 4]])
    array([1., 1., 2.])
    """
    field, where = as_vectors(field, where)
    return reduce(
        OPERATIONS["mean_vector"], field, None, where, None, dtype, out, False, device, stream
    )


@reduction
@gives_same_kind
def nansum(
    a: object,
    axis: Axis = None,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    *,
    initial: float | None = None,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `sum` of the elements that are not NaN.

    >>> gr.nansum([1, np.nan, 4])
    np.float64(5.0)
    """
    if initial is None:
        return reduce(
            OPERATIONS["nansum"], a, None, where, axis, dtype, out, keepdims, device, stream
        )
    return reduce_from(initial, "nansum", a, where, axis, dtype, out, keepdims, device, stream)
