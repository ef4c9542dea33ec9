"""`logsumexp`, as a maximum, an exact sum of computed terms, and a formula of the two."""

import math
from typing import Any

import numpy as np

from gpureduce._api.extremes import max
from gpureduce._api.sums import sum
from gpureduce._arrays.adapter import is_lazy, unit_of
from gpureduce._arrays.arrow_streams import rereadable
from gpureduce._arrays.units import quantity
from gpureduce._base.arguments import Axis
from gpureduce._base.dtypes import FLOAT16, FLOAT64, is_float, type_code
from gpureduce._base.explaining import note
from gpureduce._base.public import reduction
from gpureduce._base.result_types import gives_float
from gpureduce._core import TYPE_NAMES
from gpureduce._map.lowering import GAP_SCALE, logsumexp_rest, logsumexp_term
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe
from gpureduce._map.placeholder import Placeholder
from gpureduce._rewrites.annotated import without_nan, without_unit
from gpureduce._rewrites.operands import detached, is_autocast


def _result_code(of_input: int, dtype: object, out: object) -> int:
    natural = of_input if of_input >= FLOAT16 else FLOAT64
    asked = natural if dtype is None else type_code(dtype, "dtype")
    code = asked if out is None else describe(out, "out")[1]
    for name, found in [("a", natural), ("dtype", asked), ("out", code)]:
        if not is_float(found):
            raise TypeError(f"logsumexp needs real floats, and {name} is {TYPE_NAMES[found]}")
    return code


@reduction
@gives_float
def logsumexp(
    a: object,
    axis: Axis = None,
    *,
    dtype: object = None,
    out: object = None,
    keepdims: bool = False,
    where: object = True,
    device: str | None = None,
    stream: object = None,
) -> Any:
    """Return ``log(sum(exp(a)))`` with no overflow; -inf where there is no element.

    It has the same bits on every device, but **is not rounded once**. Its error is at most 4 units
    in the last place of the result, or of the greatest element if that is larger. See `sum` for
    the arguments.

    >>> gr.logsumexp([1000, 1000])
    np.float64(1000.6931471805599)
    """
    a, where = without_nan(rereadable(a, "a"), "a"), rereadable(where, "where")
    of_input, unit = describe(a, "a")[1], None
    if unit_of(a, "a") is not None:
        unit, a = map(lambda x: np.log(np.exp(x)), a)._unit, without_unit(a, "a")
    dtype = np.float32 if dtype is None and is_autocast(a, of_input) else dtype
    code = _result_code(of_input, dtype, out)
    working = np.float32 if FLOAT16 <= of_input < FLOAT64 and code < FLOAT64 else np.float64
    if of_input < FLOAT16:
        a = map(lambda x: x.astype(working), a)
    place: dict[str, Any] = {"device": device, "stream": stream}
    # Any shift gives the same result, so the gradient need not pass through the maximum.
    top = max(detached(a), axis, keepdims=True, initial=-math.inf, where=where, **place)
    if top is None:
        note("next: the pass above finds the maximum, and a second pass sums the exponentials")
        return None
    if is_lazy(top):
        from gpureduce._chunked.dask.operands import read_after

        a = read_after(a, top)

    def term(x: Placeholder, greatest: Placeholder) -> Placeholder:
        x, greatest = x.astype(working), greatest.astype(working)
        return Placeholder(x._trace, logsumexp_term(x._trace, x._term, greatest._term))

    def result(greatest: Placeholder, total: Placeholder) -> object:
        # The greatest term is left out of the sum, so that a tiny rest is not rounded away.
        wide = greatest.astype(np.float64)
        scale: Any = np.where(np.isfinite(wide), 1 / GAP_SCALE, 0)
        rest = Placeholder(wide._trace, logsumexp_rest(wide._trace, total._term, scale._term))
        return (wide + np.log1p(rest)).astype(TYPE_NAMES[code])

    rest = sum(map(term, a, top), axis, keepdims=keepdims, initial=-GAP_SCALE, where=where, **place)
    if not keepdims:
        top = max(top, axis, stream=stream)
    found = map(result, top, rest).evaluate(out, stream=stream)
    return quantity(found, unit if out is None else None)
