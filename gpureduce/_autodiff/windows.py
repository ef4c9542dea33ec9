"""The derivatives of rolling sums and means, which are rolling sums themselves.

An element's gradient is the sum of those of the windows that hold it, and these make up a window
that is the mirror image. A result that is NaN for having too few elements has no derivative.
"""

import numpy as np

from gpureduce._autodiff.primitive import Array, Primitive, Terms, shape_of
from gpureduce._autodiff.rules import LINEAR, Site
from gpureduce._base.dtypes import BOOL, FLOAT64
from gpureduce._base.operations import Window
from gpureduce._map.operands import broadcast


def require_derivative(primitive: Primitive) -> None:
    if primitive.operation.rolls and primitive.statistic not in LINEAR:
        raise TypeError(
            f"rolling_{primitive.statistic} has no gradient, and its input needs one; detach the "
            "input or stop its gradient, or reduce a view of the windows with "
            f"{primitive.statistic}, which has one"
        )


def _window_of(site: Site) -> Window:
    return Window(*site.primitive.window)


def _sums(site: Site, terms: Terms, lead: int, code: int, where: Terms | None = None) -> Array:
    window = _window_of(site).length, lead, 0
    primitive = Primitive("rolling_sum", code, site.primitive.axes, window=window)
    return site.builder.run(primitive, x=terms, where=where)


def _weighted(site: Site, changes: Terms) -> Terms:
    """Multiply what belongs to each result by the derivative of that by any of its elements."""
    builder, window, (axis,) = site.builder, _window_of(site), site.primitive.axes
    is_mean = site.primitive.statistic == "mean"
    if not is_mean and window.min_count == 0:
        return changes
    line = (site.shape[axis],) + (1,) * (-1 - axis)
    kept: Terms = builder.framework.filled(line, 1, BOOL, builder.like)
    if site.mask is not None:
        kept = builder.spanning_terms(site.mask, broadcast([shape_of(site.mask), line]))
    counts = _sums(site, kept, window.lead, builder.framework.held_code(FLOAT64))
    fewest = max(window.min_count, is_mean)
    return builder.map(
        lambda change, n: np.where(n >= fewest, change / n if is_mean else change, 0),
        changes,
        counts,
    )


def total(site: Site, terms: Terms) -> Array:
    """Return the change of each result, given that of each element."""
    builder = site.builder
    spanning = builder.spanning_terms(terms, broadcast([shape_of(terms), site.shape]))
    sums = _sums(site, spanning, _window_of(site).lead, site.code, site.mask)
    return builder.stored(_weighted(site, sums), site.primitive.code)


def spread(site: Site, gradient: Array) -> Array:
    """The transpose of `total`, without its mask."""
    window = _window_of(site)
    return _sums(site, _weighted(site, gradient), window.length - 1 - window.lead, site.code)
