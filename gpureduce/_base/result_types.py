"""What a type checker knows of a result: NumPy arrays give NumPy types, and all else gives `Any`.

Each decorator here returns its function unchanged, typed as a protocol. The last overload of a
protocol is the function's own signature, so a call that no other overload names is still checked.
"""

from collections.abc import Callable, Sequence
from typing import (
    Any,
    Concatenate,
    Literal,
    ParamSpec,
    Protocol,
    TypeAlias,
    TypedDict,
    TypeVar,
    Unpack,
    cast,
    overload,
)

import numpy as np
from numpy.typing import NDArray

from gpureduce._base.arguments import Axis, Method

_All = ParamSpec("_All")
_Rest = ParamSpec("_Rest")
_Float = TypeVar("_Float", bound="np.floating[Any]")
_Whole = TypeVar("_Whole", covariant=True)
_Along = TypeVar("_Along", covariant=True)

_NumPy: TypeAlias = NDArray[Any]
_Integers: TypeAlias = "NDArray[np.integer[Any]]"
_Axes: TypeAlias = int | tuple[int, ...]
# `Any` stands for what the types do not show: the scalar that is left when `axis` names every axis,
# and the array of another library that `out` or a Dask operand brings.
_Array: TypeAlias = NDArray[Any] | Any
_Pair: TypeAlias = tuple[_Array, _Array]


class _Quantity(Protocol):
    """The quantities of astropy and unyt are NumPy arrays, but their results are quantities."""

    def to_value(self) -> object: ...


class _Options(TypedDict, total=False):
    where: bool | NDArray[np.bool_]
    device: str | None
    stream: object


class _AxisOptions(_Options, total=False):
    keepdims: bool


class _Function(Protocol):
    __name__: str


class _Shaped(_Function, Protocol[_All, _Along]):
    """The result has one form, whatever the arguments."""

    @overload
    def __call__(
        self: "_Shaped[Concatenate[Any, _Rest], _Along]",
        a: _Quantity,
        /,
        *args: _Rest.args,
        **kwargs: _Rest.kwargs,
    ) -> Any: ...
    @overload
    def __call__(
        self: "_Shaped[Concatenate[Any, _Rest], _Along]",
        a: _NumPy,
        /,
        *args: _Rest.args,
        **kwargs: _Rest.kwargs,
    ) -> _Along: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Fixed(_Function, Protocol[_All, _Whole, _Along]):
    """The result is a ``_Whole`` without an axis, and an ``_Along`` with one."""

    @overload
    def __call__(self, a: _Quantity, /, axis: Axis = ..., **kw: Unpack[_AxisOptions]) -> Any: ...
    @overload
    def __call__(self, a: _NumPy, /, **kw: Unpack[_Options]) -> _Whole: ...
    @overload
    def __call__(self, a: _NumPy, /, axis: int, **kw: Unpack[_AxisOptions]) -> _Along: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Statistic(_Function, Protocol[_All, _Whole]):
    """Floats keep their type, and integers give a ``_Whole``."""

    @overload
    def __call__(self, a: _Quantity, /, axis: Axis = ..., **kw: Unpack[_AxisOptions]) -> Any: ...
    @overload
    def __call__(
        self, a: NDArray[_Float], /, axis: None = ..., **kw: Unpack[_Options]
    ) -> _Float: ...
    @overload
    def __call__(self, a: _Integers, /, axis: None = ..., **kw: Unpack[_Options]) -> _Whole: ...
    @overload
    def __call__(self, a: _NumPy, /, axis: _Axes, **kw: Unpack[_AxisOptions]) -> _Array: ...
    @overload
    def __call__(
        self, a: _NumPy, /, *, keepdims: Literal[True], **kw: Unpack[_Options]
    ) -> _Array: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Variance(_Function, Protocol[_All]):
    @overload
    def __call__(
        self, a: _Quantity, /, axis: Axis = ..., *, ddof: float = 0, **kw: Unpack[_AxisOptions]
    ) -> Any: ...
    @overload
    def __call__(
        self, a: NDArray[_Float], /, *, ddof: float = 0, **kw: Unpack[_Options]
    ) -> _Float: ...
    @overload
    def __call__(
        self, a: _Integers, /, *, ddof: float = 0, **kw: Unpack[_Options]
    ) -> np.float64: ...
    @overload
    def __call__(
        self, a: _NumPy, /, axis: _Axes, *, ddof: float = 0, **kw: Unpack[_AxisOptions]
    ) -> _Array: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Norm(_Function, Protocol[_All]):
    @overload
    def __call__(
        self, a: _Quantity, /, *, ord: float = 2, axis: Axis = ..., **kw: Unpack[_AxisOptions]
    ) -> Any: ...
    @overload
    def __call__(
        self, a: NDArray[_Float], /, *, ord: float = 2, **kw: Unpack[_Options]
    ) -> _Float: ...
    @overload
    def __call__(
        self, a: _NumPy, /, *, ord: float = 2, axis: _Axes, **kw: Unpack[_AxisOptions]
    ) -> _Array: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Quantile(_Function, Protocol[_All]):
    @overload
    def __call__(
        self,
        a: _Quantity,
        q: object,
        /,
        axis: Axis = ...,
        *,
        method: Method = ...,
        **kw: Unpack[_AxisOptions],
    ) -> Any: ...
    @overload
    def __call__(
        self, a: NDArray[_Float], q: float, /, *, method: Method = ..., **kw: Unpack[_Options]
    ) -> _Float: ...
    @overload
    def __call__(
        self,
        a: _NumPy,
        q: Sequence[float] | _NumPy,
        /,
        *,
        method: Method = ...,
        **kw: Unpack[_Options],
    ) -> _Array: ...
    @overload
    def __call__(
        self,
        a: _NumPy,
        q: object,
        /,
        axis: _Axes,
        *,
        method: Method = ...,
        **kw: Unpack[_AxisOptions],
    ) -> _Array: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Count(_Function, Protocol[_All]):
    @overload
    def __call__(self, x: _NumPy, y: _NumPy | float, /, **kw: Unpack[_Options]) -> np.int64: ...
    @overload
    def __call__(
        self, x: _NumPy, y: _NumPy | float, /, *, axis: _Axes, **kw: Unpack[_AxisOptions]
    ) -> _Array: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


class _Dot(_Function, Protocol[_All]):
    @overload
    def __call__(self, x: _Quantity, y: object, /) -> Any: ...
    @overload
    def __call__(self, x: object, y: _Quantity, /) -> Any: ...
    @overload
    def __call__(self, x: NDArray[_Float], y: NDArray[_Float], /) -> _Float: ...
    @overload
    def __call__(self, *args: _All.args, **kwargs: _All.kwargs) -> Any: ...


def gives_array(function: Callable[_All, Any]) -> _Shaped[_All, _Array]:
    return cast("_Shaped[_All, _Array]", function)


def gives_histogram(function: Callable[_All, Any]) -> _Shaped[_All, _Pair]:
    return cast("_Shaped[_All, _Pair]", function)


def gives_pair(function: Callable[_All, Any]) -> _Fixed[_All, tuple[Any, Any], _Pair]:
    return cast("_Fixed[_All, tuple[Any, Any], _Pair]", function)


def gives_int64(function: Callable[_All, Any]) -> _Fixed[_All, np.int64, _Array]:
    return cast("_Fixed[_All, np.int64, _Array]", function)


def gives_bool(function: Callable[_All, Any]) -> _Fixed[_All, np.bool_, _Array]:
    return cast("_Fixed[_All, np.bool_, _Array]", function)


def gives_same_kind(function: Callable[_All, Any]) -> _Statistic[_All, "np.integer[Any]"]:
    return cast("_Statistic[_All, np.integer[Any]]", function)


def gives_float(function: Callable[_All, Any]) -> _Statistic[_All, np.float64]:
    return cast("_Statistic[_All, np.float64]", function)


def gives_variance(function: Callable[_All, Any]) -> _Variance[_All]:
    return cast("_Variance[_All]", function)


def gives_norm(function: Callable[_All, Any]) -> _Norm[_All]:
    return cast("_Norm[_All]", function)


def gives_quantile(function: Callable[_All, Any]) -> _Quantile[_All]:
    return cast("_Quantile[_All]", function)


def gives_count(function: Callable[_All, Any]) -> _Count[_All]:
    return cast("_Count[_All]", function)


def gives_dot(function: Callable[_All, Any]) -> _Dot[_All]:
    return cast("_Dot[_All]", function)
