"""The formulas of the rows that reduce a map, written once for every library."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

Terms: TypeAlias = Callable[..., Any]
SOFTENING = 0.01


class Formula(NamedTuple):
    arrays: int
    written_with: Callable[[Any], Terms]  # takes the library's namespace
    text: str = ""  # for numexpr, of x and y
    is_positive: bool = False  # its arrays must be
    is_elementary: bool = False


def _potential(xp: Any) -> Terms:
    def terms(xi: Any, yi: Any, zi: Any, xj: Any, yj: Any, zj: Any, mass: Any) -> Any:
        squared = xp.square(xi - xj) + xp.square(yi - yj) + xp.square(zi - zj)
        return mass / xp.sqrt(squared + SOFTENING)

    return terms


# These call `square`, because CuPy's `** 2` is a general power, and its terms check the results.
FORMULAS = {
    "weighted": Formula(3, lambda xp: lambda x, y, w: xp.square(x - y) * w, is_positive=True),
    "chi-square": Formula(2, lambda xp: lambda x, y: xp.square(x - y) / y, "(x-y)**2/y", True),
    "difference": Formula(2, lambda xp: lambda x, y: xp.abs(x - y), "abs(x-y)"),
    "circle": Formula(2, lambda _: lambda x, y: x * x + y * y <= 1, "x*x+y*y<=1"),
    "polynomial": Formula(1, lambda _: lambda x: (((x * 0.1 + 0.2) * x + 0.3) * x + 0.4) * x + 0.5),
    "exp": Formula(1, lambda xp: lambda x: xp.exp(-xp.square(x) / 2), is_elementary=True),
    "log": Formula(1, lambda xp: lambda x: x * xp.log(x), is_positive=True, is_elementary=True),
    "tanh": Formula(1, lambda xp: lambda x: x * xp.tanh(x), is_elementary=True),
    "potential": Formula(7, _potential),
    "five": Formula(2, lambda xp: lambda x, y: xp.square(x - y) / (y + 1) * 0.5, is_positive=True),
}
