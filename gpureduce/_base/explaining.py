"""Inside `explain`, a reduction describes itself and does not run."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpureduce import _core


def is_explaining() -> bool:
    """Whether this thread is in `explain`, where a reduction describes itself and gives None."""
    return _core.explanations() is not None


@contextmanager
def explaining_into(explanations: list[str] | None) -> Iterator[None]:
    """Collect the descriptions of reductions in a list. With None, reductions run as usual."""
    outer = _core.swap_explanations(explanations)
    try:
        yield
    finally:
        _core.swap_explanations(outer)


def note(text: str) -> None:
    """Add to the explanation what Python does around the extension's own work."""
    explanations = _core.explanations()
    if explanations is not None:
        explanations.append(text)
