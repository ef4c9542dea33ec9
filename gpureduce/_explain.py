"""Describes a call instead of running it."""

from collections.abc import Callable
from typing import Any

from gpureduce import _core
from gpureduce._arguments import REDUCTIONS


class Explanation(str):
    """Text that a notebook or a prompt shows as it is, without quotes and escaped line ends."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def is_explaining() -> bool:
    """Whether this thread is in `explain`, where a reduction describes itself and gives None."""
    return _core.explanations() is not None


def note(text: str) -> None:
    """Add to the explanation what Python does around the extension's own work."""
    explanations = _core.explanations()
    if explanations is not None:
        explanations.append(text)


def explain(function: Callable[..., object], /, *args: Any, **kwargs: Any) -> str:
    """Describe the device, kernel and scratch that ``function(*args, **kwargs)`` would use.

    ``function`` is one of the reductions, or an Accumulator's ``add``. Nothing is reduced or
    written. The text is for people, and may change between releases.
    """
    plain = getattr(function, "__func__", function)
    if not any(plain is known for known in REDUCTIONS):
        raise TypeError(f"function must be one of gpureduce's reductions, not {function!r}")
    explanations = [plain.__qualname__]
    outer = _core.swap_explanations(explanations)
    try:
        function(*args, **kwargs)
    finally:
        _core.swap_explanations(outer)
    return Explanation("\n".join(text.rstrip("\n") for text in explanations) + "\n")
