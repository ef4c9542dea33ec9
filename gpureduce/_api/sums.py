"""Sums and means."""

from typing import Any

from gpureduce._base.arguments import Axis, Strategy, reduce_from
from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of, reduction
from gpureduce._core import reduce
from gpureduce._rewrites.records import as_vectors


@reduction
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
        a: A NumPy, Numba, CuPy, PyTorch or JAX array, or anything else that holds one.
        axis: The axis or axes to reduce; all of them by default.
        dtype: The result's type. The input is not cast first. An integer result that does not fit
            is an OverflowError, unless this or ``out`` names an integer type, in which it wraps.
        out: A host or device array to overwrite and return. Its type is the result's.
        keepdims: Leave the reduced axes in the result, with length 1.
        initial: One more element for each output. It is a number of the result's type.
        where: A bool mask of the elements to include, broadcast to ``a``.
        device: "cpu", "cuda" or "cuda:N". By default, data is reduced where it lives.
        stream: The CUDA stream to work on, instead of the array library's current one.
    """
    if initial is None:
        return reduce(OPERATIONS["sum"], a, None, where, axis, dtype, out, keepdims, device, stream)
    return reduce_from(initial, "sum", a, where, axis, dtype, out, keepdims, device, stream)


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
    """


@copy_of(_mean)
def nanmean() -> None:
    """Return the `mean` of the elements that are not NaN."""


@reduction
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
    """
    field, where = as_vectors(field, where)
    return reduce(
        OPERATIONS["mean_vector"], field, None, where, None, dtype, out, False, device, stream
    )


@reduction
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
    """Return the `sum` of the elements that are not NaN."""
    if initial is None:
        return reduce(
            OPERATIONS["nansum"], a, None, where, axis, dtype, out, keepdims, device, stream
        )
    return reduce_from(initial, "nansum", a, where, axis, dtype, out, keepdims, device, stream)
