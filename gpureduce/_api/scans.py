"""Running sums."""

from typing import Any, SupportsIndex

from gpureduce._base.operations import OPERATIONS
from gpureduce._base.public import NAME, copy_of
from gpureduce._base.result_types import gives_array
from gpureduce._core import reduce


@gives_array
def _running_sum(
    a: object,
    axis: SupportsIndex | None = None,
    dtype: object = None,
    out: object = None,
    *,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    return reduce(OPERATIONS[NAME], a, None, where, axis, dtype, out, False, device, stream)


@copy_of(_running_sum)
def cumsum() -> None:
    """Return the running sums along ``axis``, each of them exact and rounded once.

    Without an axis they run through the flattened array. An element that is left out adds nothing,
    but keeps its place. See `sum` for the other arguments.

    >>> gr.cumsum([1, 2, 3])
    array([1, 3, 6])
    """


@copy_of(_running_sum)
def nancumsum() -> None:
    """Return the `cumsum`, with each NaN taken as zero.

    >>> gr.nancumsum([1, np.nan, 3])
    array([1., 1., 4.])
    """
