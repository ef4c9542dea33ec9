"""The public reductions. Each is a signature, a docstring and one call into C."""

from typing import Any, Literal, SupportsIndex, TypeAlias

from gpureduce._core import OPERATIONS, reduce
from gpureduce._records import as_vectors

Axis: TypeAlias = SupportsIndex | tuple[SupportsIndex, ...] | None
Strategy: TypeAlias = Literal["auto", "atomic", "thread", "shared", "tree"]

_COUNT_LEQ = OPERATIONS["count_leq"]
_SUM = OPERATIONS["sum"]
_MEAN = OPERATIONS["mean"]
_SUM_COLUMNS = OPERATIONS["sum_columns"]
_MEAN_VECTOR = OPERATIONS["mean_vector"]


def count_leq(
    x: object,
    y: object,
    out: object = None,
    *,
    axis: Axis = None,
    keepdims: bool = False,
    strategy: Strategy = "auto",
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Count the elements with ``x <= y``, as int64, without building a mask.

    ``x`` and ``y`` broadcast, and are compared exactly whatever their types. A built-in number
    against a float array is first rounded to the array's type. NaN compares false.

    ``strategy`` names a CUDA kernel; all give the same answer. See `sum` for the other arguments.
    """
    return reduce(_COUNT_LEQ, x, y, where, axis, None, out, keepdims, device, stream, strategy)


def sum(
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
    """Return the exact sum, rounded once, in the array type of ``a``.

    Args:
        a: A NumPy, Numba, CuPy, PyTorch or JAX array, or anything else that holds one.
        axis: The axis or axes to reduce; all of them by default.
        dtype: The result's type. The input is not cast first. Integer results wrap around.
        out: A host or device array to overwrite and return. Its type is the result's.
        keepdims: Leave the reduced axes in the result, with length 1.
        where: A bool mask of the elements to include, broadcast to ``a``.
        device: "cpu", "cuda" or "cuda:N". By default, data is reduced where it lives.
        stream: The CUDA stream to work on, instead of the array library's current one.
    """
    return reduce(_SUM, a, None, where, axis, dtype, out, keepdims, device, stream, "auto")


def mean(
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
    """Return the exact mean, rounded once; NaN where there is nothing to average.

    The mean of integers is a float64. See `sum` for the arguments.
    """
    return reduce(_MEAN, a, None, where, axis, dtype, out, keepdims, device, stream, "auto")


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
    return reduce(_SUM_COLUMNS, a, None, where, None, dtype, out, False, device, stream, strategy)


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
    return reduce(_MEAN_VECTOR, field, None, where, None, dtype, out, False, device, stream, "auto")
