"""The errors for what a traced function cannot do, each with what to write instead."""

from collections.abc import Callable
from typing import NoReturn

from gpureduce._map.lowering import BINARY, UNARY

BRANCH = (
    "a placeholder has no truth value, so if, and, or, not, a < x < b and the built-in min and max "
    "cannot take it; write np.where(condition, a, b), & | ~, np.minimum or np.maximum"
)
NUMBER = (
    "a placeholder has no value, so float(), int() and the math module cannot take it; "
    "write NumPy's function, such as np.sqrt for math.sqrt, or .astype(float)"
)
ARRAY = (
    "a placeholder cannot become an array, or index one; write .astype(dtype) to change its type, "
    "use NumPy's functions and not another library's, as in np.exp, and pass other arrays as "
    "arguments of map"
)
INDEX = (
    "a placeholder stands for one element, and cannot be indexed or be an index; "
    "index the array outside the function, and pass that as an argument of map"
)
FOREIGN = (
    "a placeholder of another call of map cannot be used here; "
    "pass it, or its array, as an argument of map"
)

_REDUCTIONS = {"sum", "mean", "min", "max", "var", "std", "any", "all", "dot", "norm", "average"}
_INSTEAD = {
    "around": "np.rint(x)",
    "cbrt": "np.copysign(abs(x) ** (1 / 3), x)",
    "cosh": "(np.exp(x) + np.exp(-x)) / 2",
    "divmod": "x // y and x % y",
    "exp2": "2.0 ** x",
    "fabs": "abs(x)",
    "float_power": "x.astype(float) ** y",
    "fmax": "np.where(np.isnan(y) | (x >= y), x, y)",
    "fmin": "np.where(np.isnan(y) | (x <= y), x, y)",
    "hypot": "np.sqrt(x * x + y * y)",
    "log10": "np.log(x) / math.log(10)",
    "log2": "np.log(x) / math.log(2)",
    "matmul": "x * y, and gr.sum the map along an axis",
    "nan_to_num": "np.where(np.isnan(x), 0, x)",
    "round": "np.rint(x)",
    "signbit": "np.copysign(1, x) < 0",
    "sinh": "(np.expm1(x) - np.expm1(-x)) / 2",
    "tan": "np.sin(x) / np.cos(x)",
}
_OTHER_SPELLINGS = {"abs": "absolute", "clamp": "clip", "pow": "power", "neg": "negative"}
_OTHER_METHODS = {
    **dict.fromkeys(
        ["to", "type", "float", "double", "half", "long", "int"], "write .astype(dtype)"
    ),
    **dict.fromkeys(
        ["shape", "ndim", "size", "T", "reshape"], "use the array outside the function"
    ),
    "relu": "write np.maximum(x, 0)",
    "rsqrt": "write 1 / np.sqrt(x)",
    "sigmoid": "write 1 / (1 + np.exp(-x))",
}


def unknown_function(name: str) -> TypeError:
    if name in _REDUCTIONS or name.endswith(".reduce"):
        reduction = name if name in _REDUCTIONS else "sum"
        advice = f"reduce outside the function, as in gr.{reduction}(gr.map(...))"
    elif name in _INSTEAD:
        advice = f"write {_INSTEAD[name]}"
    else:
        known = ", ".join(sorted([*UNARY, *BINARY, "where", "clip"]))
        advice = f"write it with operators, .astype and NumPy's {known}"
    return TypeError(f"map cannot compute {name}; {advice}")


def _advice_for(name: str) -> str:
    name = _OTHER_SPELLINGS.get(name, name)
    if name in UNARY or name in BINARY or name in ("where", "clip"):
        return f"write np.{name}"
    return _OTHER_METHODS.get(name) or str(unknown_function(name)).partition("; ")[2]


class _UnknownAttributeError(AttributeError, TypeError):
    """It is a TypeError as the other refusals are, and an AttributeError for `hasattr`."""


def unknown_attribute(name: str) -> AttributeError:
    if name.startswith("_"):
        return AttributeError(name)
    return _UnknownAttributeError(f"in a map, an element has no .{name}; {_advice_for(name)}")


def unknown_torch_function(name: str) -> TypeError:
    return TypeError(f"map cannot follow torch.{name}; {_advice_for(name)}")


def refusing(message: str) -> Callable[..., NoReturn]:
    """Return a method that raises TypeError."""

    def refuse(*_arguments: object, **_options: object) -> NoReturn:
        raise TypeError(message)

    return refuse


def lacking(name: str) -> Callable[..., NoReturn]:
    return refusing(str(unknown_function(name)))
