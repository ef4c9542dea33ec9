"""The peers and the checks of running sums, quantiles and logsumexp."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from benchmarks.check import exact_sum, is_nearest, on_host
from benchmarks.contenders import Call, convert, then_synchronise
from benchmarks.inputs import Inputs
from benchmarks.libraries import installed
from benchmarks.rows import FIVE_FRACTIONS, Row


def _in_torch(row: Row, torch: Any) -> Callable[..., Any]:
    """Its `median` is the lower middle element, and its `quantile` refuses large arrays."""
    if row.function == "quantile":
        places = [int(q * (row.shape[0] - 1)) for q in FIVE_FRACTIONS]
        return lambda a: a.sort().values[places]
    function: Callable[..., Any] = getattr(torch, row.function)
    return (
        function
        if (row.function, row.axis) == ("median", None)
        else partial(function, dim=row.axes[0])
    )


def _in_numpy_style(row: Row, xp: Any) -> Callable[..., Any]:
    if row.function == "logsumexp":
        special = "cupyx.scipy.special" if xp.__name__ == "cupy" else "jax.scipy.special"
        return partial(installed(special).logsumexp, axis=row.axis)
    if row.function == "quantile":
        return partial(xp.quantile, q=xp.array(FIVE_FRACTIONS, row.dtype))
    return partial(getattr(xp, row.function), axis=row.axis)


def line_peer_calls(row: Row, inputs: Inputs) -> dict[str, Call]:
    (array,) = inputs.arrays
    if row.twist:
        return {}
    usual = partial(_in_numpy_style(row, inputs.xp), array)
    if row.library == "numpy":
        return {"numpy": usual}
    # CuPy selects from one line at a time, which takes minutes for many.
    is_usable = row.function != "median" or row.axis is None
    calls = {"cupy": then_synchronise(usual)} if is_usable else {}
    if torch := installed("torch"):
        calls["torch"] = then_synchronise(partial(_in_torch(row, torch), convert("torch", array)))
    if jax := installed("jax"):
        held, jitted = jax.dlpack.from_dlpack(array), jax.jit(_in_numpy_style(row, jax.numpy))
        calls["jax"] = lambda: jitted(held).block_until_ready()
    return calls


def _is_right_quantile(ordered: Any, q: float, result: Any) -> bool:
    position = Fraction((len(ordered) - 1) * q)
    a, b = (Fraction(float(ordered[end(position)])) for end in (math.floor, math.ceil))
    return is_nearest(result, a + position % 1 * (b - a))


def _is_right(row: Row, xp: Any, line: Any, result: Any) -> bool:
    if row.function == "cumsum":
        ends = (0, len(line) // 3, len(line) - 1)
        return all(is_nearest(on_host(result[n])[()], exact_sum(xp, line[: n + 1])) for n in ends)
    found = on_host(result).ravel()
    if row.function == "logsumexp":
        true = math.log(math.fsum(np.exp(on_host(line).astype(float))))
        return bool(abs(found[0] - true) <= 4 * np.spacing(found[0]))
    ordered = xp.sort(line[line == line])
    if len(ordered) < len(line) and row.function == "median":
        return bool(np.isnan(found[0]))
    fractions = FIVE_FRACTIONS if row.function == "quantile" else [0.5]
    return all(map(partial(_is_right_quantile, ordered), fractions, found))


def check_lines(row: Row, inputs: Inputs, result: Any) -> None:
    """Raise unless the first and the last line have the right results."""
    (array,) = inputs.arrays
    for end in (0, -1) if array.ndim > 1 else (...,):
        index = (slice(None), end) if row.axis == 0 else end
        own = result[index if row.function == "cumsum" else end]
        if not _is_right(row, inputs.xp, array[index], own):
            raise AssertionError(f"{row.name}: a result is wrong")
