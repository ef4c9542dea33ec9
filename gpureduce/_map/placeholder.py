"""What the function of a `map` computes with: it records each operation instead of doing it."""

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from gpureduce._base.dtypes import numpy_dtype, type_code
from gpureduce._core import TYPE_NAMES
from gpureduce._map import lowering, refusals
from gpureduce._map.expression import Expression
from gpureduce._map.lowering import BINARY, UNARY, Binary
from gpureduce._map.operands import require_real
from gpureduce._map.promotion import is_same_kind
from gpureduce._map.refusals import lacking, refusing, unknown_function
from gpureduce._map.trace import Operand, Term, Trace

_CLOSED_OVER = "a value in the function"
_UFUNCS: dict[object, Callable[..., Term]] = {
    getattr(np, name): lower for name, lower in (UNARY | BINARY).items()
}
_COMPARISONS = {np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal}


def as_operand(trace: Trace, given: Any, name: str = _CLOSED_OVER) -> Operand:
    """Take anything into the trace. An array becomes one of the map's."""
    kind = type(given)
    if kind is Placeholder:
        if given._trace is not trace:
            raise TypeError(refusals.FOREIGN)
        given = given._term
    elif kind is not float and kind is not int:
        if kind is Expression:
            return trace.inline(given._program, given._operations, given._arrays, name)
        if isinstance(given, (np.generic, int, float, complex)):
            return trace.scalar(np.asarray(given), name)
        return trace.source(given, name)
    operand: Operand = given
    return operand


def _result(trace: Trace, term: Term) -> "Placeholder":
    return Placeholder(trace, trace.counted(term))


def _unary(name: str) -> Callable[["Placeholder"], "Placeholder"]:
    lower = UNARY[name]
    return lambda self: _result(self._trace, lower(self._trace, self._term))


def _forward(lower: Binary) -> Callable[["Placeholder", object], Any]:
    def forward(self: "Placeholder", other: Any) -> "Placeholder":
        trace = self._trace
        is_own = type(other) is Placeholder and other._trace is trace
        term = lower(trace, self._term, other._term if is_own else as_operand(trace, other))
        return Placeholder(trace, trace.counted(term))

    return forward


def _arithmetic(lower: Binary) -> tuple[Callable[["Placeholder", object], Any], ...]:
    """Return an operator's forward, reflected and in-place methods."""

    def reflected(self: "Placeholder", other: object) -> "Placeholder":
        trace = self._trace
        return Placeholder(trace, trace.counted(lower(trace, as_operand(trace, other), self._term)))

    def in_place(self: "Placeholder", other: object) -> "Placeholder":
        trace, code = self._trace, self._term[1]
        term = lower(trace, self._term, as_operand(trace, other))
        if not trace.reads_an_array(self._term):  # NumPy's scalars are immutable
            return _result(trace, term)
        if not is_same_kind(term[1], code):
            raise TypeError(
                f"an operation in place cannot store {TYPE_NAMES[term[1]]} in {TYPE_NAMES[code]}; "
                "write x = x + y for x += y"
            )
        self._term = trace.counted(trace.as_type(term, code))
        return self

    return _forward(lower), reflected, in_place


class Placeholder:
    """Stands for each element of an array, or of what has been computed from some."""

    __slots__ = ("_term", "_trace")

    # With these, another library's array on the left of an operator defers to our method.
    __array_priority__ = 1e6
    __pandas_priority__ = 1_000_000

    def __init__(self, trace: Trace, term: Term) -> None:
        self._trace = trace
        self._term = term

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy's."""
        return numpy_dtype(self._term[1])

    def astype(self, dtype: object, *, copy: bool = True) -> "Placeholder":
        """Cast each element. A float saturates an integer type, and NaN gives its furthest end."""
        code = require_real(type_code(dtype, "dtype"), "the result of astype")
        if code == self._term[1]:
            return Placeholder(self._trace, self._term) if copy else self
        return _result(self._trace, self._trace.as_type(self._term, code))

    def clip(self, min: object = None, max: object = None) -> "Placeholder":
        """Limit each element, as `numpy.clip` does."""
        return _clip(self._trace, self, min, max)

    def __repr__(self) -> str:
        return f"<placeholder for {TYPE_NAMES[self._term[1]]}>"

    def __getattr__(self, name: str) -> NoReturn:
        raise refusals.unknown_attribute(name)

    @classmethod
    def __torch_function__(
        cls, function: Callable[..., object], *_rest: object, **_options: object
    ) -> Any:
        name = function.__name__
        if name == "__getitem__":
            raise TypeError(refusals.INDEX)
        # A tensor on the left of an operator catches this, and leaves the operator to us.
        raise refusals.unknown_torch_function(name)

    def __jax_array__(self) -> NoReturn:
        raise TypeError(refusals.ARRAY)

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        # unyt's == catches this error and answers False, so `map` raises it again.
        self._trace.was_refused = True
        raise TypeError(refusals.ARRAY)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, **options: object
    ) -> Any:
        lower, trace = _UFUNCS.get(ufunc), self._trace
        if lower is None or method != "__call__":
            raise unknown_function(ufunc.__name__ + ("" if method == "__call__" else f".{method}"))
        if options:
            raise _takes_no(ufunc.__name__, options)
        first, *others = inputs
        # A NumPy scalar on the left of a comparison arrives as an array.
        if ufunc in _COMPARISONS and type(first) is np.ndarray and first.ndim == 0:
            first = Placeholder(trace, trace.scalar_or_source(first, _CLOSED_OVER))
        operands = [as_operand(trace, given) for given in (first, *others)]
        return _result(trace, lower(trace, *operands))

    def __array_function__(
        self,
        function: Callable[..., object],
        _types: object,
        arguments: tuple[object, ...],
        options: dict[str, Any],
    ) -> Any:
        trace = self._trace
        if function is np.where:
            if len(arguments) != 3:
                raise TypeError("map cannot find positions; write np.where(condition, a, b)")
            operands = [as_operand(trace, given) for given in arguments]
            return _result(trace, lowering.where(trace, *operands))
        if function is np.clip:
            return _clip(trace, *arguments, **options)
        if function is getattr(np, "astype", None):
            return self.astype(*arguments[1:], **options)
        raise unknown_function(function.__name__)

    __neg__, __pos__ = _unary("negative"), _unary("positive")
    __abs__, __invert__ = _unary("absolute"), _unary("invert")
    __add__, __radd__, __iadd__ = _arithmetic(BINARY["add"])
    __sub__, __rsub__, __isub__ = _arithmetic(BINARY["subtract"])
    __mul__, __rmul__, __imul__ = _arithmetic(BINARY["multiply"])
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(BINARY["divide"])
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(BINARY["floor_divide"])
    __mod__, __rmod__, __imod__ = _arithmetic(BINARY["remainder"])
    __pow__, __rpow__, __ipow__ = _arithmetic(lowering.power_operator)
    __and__, __rand__, __iand__ = _arithmetic(BINARY["bitwise_and"])
    __or__, __ror__, __ior__ = _arithmetic(BINARY["bitwise_or"])
    __xor__, __rxor__, __ixor__ = _arithmetic(BINARY["bitwise_xor"])
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(BINARY["left_shift"])
    __rshift__, __rrshift__, __irshift__ = _arithmetic(BINARY["right_shift"])
    __lt__, __le__ = _forward(BINARY["less"]), _forward(BINARY["less_equal"])
    __gt__, __ge__ = _forward(BINARY["greater"]), _forward(BINARY["greater_equal"])
    __eq__, __ne__ = _forward(BINARY["equal"]), _forward(BINARY["not_equal"])

    __bool__ = refusing(refusals.BRANCH)
    __float__ = __int__ = __complex__ = refusing(refusals.NUMBER)
    __floor__ = __ceil__ = __trunc__ = refusing(refusals.NUMBER)
    __getitem__ = __setitem__ = __index__ = __iter__ = refusing(refusals.INDEX)
    __divmod__ = __rdivmod__ = lacking("divmod")
    __matmul__ = __rmatmul__ = lacking("matmul")
    __round__ = round = lacking("round")
    sum, mean, min, max = lacking("sum"), lacking("mean"), lacking("min"), lacking("max")
    var, std, any, all = lacking("var"), lacking("std"), lacking("any"), lacking("all")


def _takes_no(name: str, options: dict[str, object]) -> TypeError:
    return TypeError(
        f"in a map, np.{name} takes no {next(iter(options))}=; "
        "write .astype for dtype=, np.where for where=, and x = x + y for out= or x += y"
    )


def _clip(
    trace: Trace, a: object, a_min: object = None, a_max: object = None, **options: object
) -> Placeholder:
    limits = options.pop("min", a_min), options.pop("max", a_max)
    if options:
        raise _takes_no("clip", options)
    operand = as_operand(trace, a)
    low, high = (None if limit is None else as_operand(trace, limit) for limit in limits)
    return _result(trace, lowering.clip(trace, operand, low, high))
