"""Describes a call, and on request runs and times it."""

import re
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from gpureduce import _core
from gpureduce._arrays.adapter import is_lazy, unwrapped
from gpureduce._base.explaining import explaining_into
from gpureduce._base.public import REDUCTIONS
from gpureduce._chunked.states import CPU


class Explanation(str):
    """Text that a notebook or a prompt shows as it is, without quotes and escaped line ends."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _account_of_run(call: Callable[[], object], plan: str) -> str:
    ordinals = {CPU, *map(int, re.findall(r"^device: cuda:(\d+)", plan, re.MULTILINE))}
    # Reading a GPU's counter waits for all its work, which is what the clock needs too.
    before = sum(map(_core.exact_outputs, ordinals))
    start = time.perf_counter()
    result = call()
    unproved = sum(map(_core.exact_outputs, ordinals)) - before
    seconds = time.perf_counter() - start
    if is_lazy(unwrapped(result[0] if isinstance(result, tuple) else result)):
        return "time: none, as the result is a Dask array that has yet to be computed\n"
    taken = f"needed by {unproved} output(s), whose rounding the first pass left in doubt"
    return f"time: {seconds * 1e6:,.0f} µs\nexact pass: {taken if unproved else 'not needed'}\n"


def _with_plurals(text: str) -> str:
    """Turn "1 pass(es)" into "1 pass", and "2 pass(es)" into "2 passes"."""
    return re.sub(r"\((e?s)\)", r"\1", re.sub(r"\b(1 [a-z ]+)\(e?s\)", r"\1", text))


def explain(
    function: Callable[..., object], /, *args: Any, run: bool = False, **kwargs: Any
) -> str:
    """Describe the device, kernel and scratch memory that ``function(*args, **kwargs)`` would use.

    ``function`` is one of the reductions, or an Accumulator's ``add``. Nothing is reduced or
    written, unless ``run`` is true. The call is then made too, and the text ends with its time and
    with how many outputs needed the slower, exact pass. The text is for people, and may change.

    >>> print(gr.explain(gr.sum, np.ones((1000, 3)), axis=0, device="cpu"))
    sum
    device: cpu, because device= names it
    types: float64 to float64
    plan: 3 outputs of 1000 elements
    ...
    """
    plain = getattr(function, "__func__", function)
    if not any(plain is known for known in REDUCTIONS):
        raise TypeError(f"function must be one of gpureduce's reductions, not {function!r}")
    explanations = [plain.__qualname__]
    with explaining_into(explanations):
        function(*args, **kwargs)
    plan = "\n".join(text.rstrip("\n") for text in explanations) + "\n"
    account = _account_of_run(partial(function, *args, **kwargs), plan) if run else ""
    return Explanation(_with_plurals(plan + account))
