"""A call that the extension hands back, to be rewritten as calls that it takes."""

from collections.abc import Callable
from typing import Any, NamedTuple

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, framework_of, is_lazy, unwrapped
from gpureduce._arrays.lists import LISTS
from gpureduce._arrays.masks import as_numpy
from gpureduce._base.dtypes import FLOAT16, FLOAT32
from gpureduce._base.operations import traits_of
from gpureduce._map.expression import Expression
from gpureduce._map.mapping import map
from gpureduce._map.operands import describe


def needs_dask(operand: object) -> bool:
    return operand._is_lazy() if isinstance(operand, Expression) else is_lazy(unwrapped(operand))


def detached(operand: Any) -> Any:
    """Return an operand through which no gradient flows."""
    if (framework := framework_of(operand)) is None:
        return operand
    if isinstance(operand, Expression):
        return operand._over(detached(array) for array in operand._arrays)
    return framework.detach(operand)


def is_autocast(operand: Any, code: int) -> bool:
    """Whether PyTorch's autocast asks for float32, in place of an operand's 16-bit floats."""
    arrays = operand._arrays if isinstance(operand, Expression) else (operand,)
    return FLOAT16 <= code < FLOAT32 and any(
        (asks := adapter_for(type(array)).autocasts) and asks(array) for array in arrays
    )


def only_where(where: Any, condition: Callable[..., Any], *arrays: object) -> object:
    """Return the mask ``where``, without the elements that fail ``condition(*arrays)``."""
    if where is True:
        return map(condition, *arrays)
    where = as_numpy(where, "where") if isinstance(where, LISTS) else where
    if (name := _core.TYPE_NAMES[describe(where, "where")[1]]) != "bool":
        raise TypeError(f"where must be of type bool, not {name}")
    return map(lambda kept, *terms: condition(*terms) & kept, where, *arrays)


class Call(NamedTuple):
    """The arguments of `gpureduce._core.reduce`."""

    operation: int
    x: Any
    y: Any
    where: Any
    axis: Any
    dtype: Any
    out: Any
    keepdims: Any
    device: Any
    stream: Any
    options: dict[str, Any]

    @property
    def skips_nan(self) -> bool:
        return traits_of(self.operation).name.startswith("nan")

    @property
    def name(self) -> str:
        """The name of the operation's form that skips nothing."""
        return traits_of(self.operation).name.removeprefix("nan")

    @property
    def is_lazy(self) -> bool:
        operands = (self.x, self.y, self.where, self.out, self.options.get("weights"))
        return any(needs_dask(operand) for operand in operands)

    def run(self, name: str, **changes: Any) -> Any:
        _, *arguments, options = self._replace(**changes)
        return _core.reduce(_core.OPERATIONS[name], *arguments, **options)

    def with_options(self, **options: Any) -> "Call":
        return self._replace(options=self.options | options)
