"""What a type checker knows of a result: NumPy arrays give NumPy types, and all else gives `Any`.

Each decorator here returns its function unchanged, typed as a protocol. The last overload of a
protocol is the function's own signature, so a call that no other overload names is still checked.
"""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, Protocol, TypeAlias, TypeVar, cast, overload

from numpy.typing import NDArray

_All = ParamSpec("_All")
_Rest = ParamSpec("_Rest")
_Result = TypeVar("_Result", covariant=True)

# A NumPy array, unless an argument other than the first decides: `out`, or a Dask operand.
Array: TypeAlias = NDArray[Any] | Any


class _Masked(Protocol):
    def filled(self) -> object: ...


class _Quantity(Protocol):
    def to_value(self) -> object: ...


# These subclasses of ndarray give results of their own kind.
_Subclass: TypeAlias = _Masked | _Quantity


class Shaped(Protocol[_All, _Result]):
    """A function whose result has the same form for any arguments."""

    __name__: str

    @overload
    def __call__(self, a: _Subclass, /, *args: Any, **kwargs: Any) -> Any: ...
    @overload
    def __call__(
        self: "Shaped[Concatenate[Any, _Rest], _Result]",
        a: NDArray[Any],
        /,
        *args: _Rest.args,
        **kwargs: _Rest.kwargs,
    ) -> _Result: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


def gives_array(function: Callable[_All, Any]) -> Shaped[_All, Array]:
    return cast("Shaped[_All, Array]", function)
