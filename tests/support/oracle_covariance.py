"""The right covariances and correlations, from Python integers."""

import math
from fractions import Fraction

import numpy as np

from oracle import exact_root, python_values, remembered, round_to


def _as_integers(values):
    """Return integers and a denominator. A NaN or an infinity becomes zero."""
    ratios = [value.as_integer_ratio() if math.isfinite(value) else (0, 1) for value in values]
    common = max((below for _, below in ratios), default=1)
    return np.array([above * (common // below) for above, below in ratios], object), common


def _comoment(x, y):
    return len(x) * x.dot(y) - x.sum() * y.sum()


def _correlation(x, y):
    above, below = _comoment(x, y), _comoment(x, x) * _comoment(y, y)
    if below == 0:
        return math.nan
    return exact_root(Fraction(above * above, below)) * (1 if above > 0 else -1)


@remembered
def matrix(columns, dtype, correlates=False, ddof=1, skipna=False, missing=None, more=None):
    """The columns of `more` follow those of `columns`, and `missing` covers both."""
    variables = [*python_values(columns).T, *(() if more is None else python_values(more).T)]
    integers = [_as_integers(values) for values in variables]
    finite = [np.array([math.isfinite(x) for x in values], bool) for values in variables]
    kept = [np.array([x == x or not skipna for x in values], bool) for values in variables]
    kept = kept if missing is None else np.array(kept) & ~missing.T
    found = np.full((len(variables),) * 2, math.nan)
    for i, (x, x_scale) in enumerate(integers):
        for j, (y, y_scale) in enumerate(integers[: i + 1]):
            both = kept[i] & kept[j]
            count = int(both.sum())
            if (
                count <= (0 if correlates else max(ddof, 0))
                or not (finite[i] & finite[j])[both].all()
            ):
                continue
            if correlates:
                exact = _correlation(x[both], y[both])
            else:
                below = count * (count - ddof) * x_scale * y_scale
                exact = Fraction(_comoment(x[both], y[both]), below)
            found[i, j] = found[j, i] = round_to(exact, dtype)
    return found.astype(dtype)
