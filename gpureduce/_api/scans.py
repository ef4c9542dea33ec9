"""Running sums."""

from typing import Any, SupportsIndex

from gpureduce._base.arguments import reduction
from gpureduce._base.operations import OPERATIONS
from gpureduce._core import reduce


@reduction
def cumsum(
    a: object,
    axis: SupportsIndex | None = None,
    dtype: object = None,
    out: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the running sums along ``axis``, each of them exact and rounded once.

    Without an axis they run through the flattened array. An element that is left out adds nothing,
    but keeps its place. See `sum` for the other arguments.
    """
    return reduce(OPERATIONS["cumsum"], a, None, where, axis, dtype, out, False, device, stream)


@reduction
def nancumsum(
    a: object,
    axis: SupportsIndex | None = None,
    dtype: object = None,
    out: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return the `cumsum`, with each NaN taken as zero."""
    return reduce(OPERATIONS["nancumsum"], a, None, where, axis, dtype, out, False, device, stream)
