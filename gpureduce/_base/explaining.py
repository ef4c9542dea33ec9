"""Inside `explain`, a reduction describes itself and does not run."""

from collections.abc import Iterator
from contextlib import contextmanager

from gpureduce import _core


def is_explaining() -> bool:
    """Whether this thread is in `explain`, where a reduction describes itself and gives None."""
    return _core.explanations() is not None


@contextmanager
def unexplained() -> Iterator[None]:
    """Within this, reductions run as usual, even inside `explain`."""
    outer = _core.swap_explanations(None)
    try:
        yield
    finally:
        _core.swap_explanations(outer)


def note(text: str) -> None:
    """Add to the explanation what Python does around the extension's own work."""
    explanations = _core.explanations()
    if explanations is not None:
        explanations.append(text)
