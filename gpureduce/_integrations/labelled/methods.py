"""The table from the host libraries' methods to our functions, and the hosts' own arguments."""

import inspect
from collections.abc import Callable, Container
from functools import cache
from typing import Any, NamedTuple, TypeAlias, TypeVar

from gpureduce._api import extremes, groupby, moments, quantiles, scans, sums

Function: TypeAlias = Callable[..., Any]
Options: TypeAlias = dict[str, Any]
_Class = TypeVar("_Class", bound=type)


class Method(NamedTuple):
    plain: Function
    skipping: Function  # leaves out NaN
    grouped: Function | None


METHODS = {
    "sum": Method(sums.sum, sums.nansum, groupby.group_sum),
    "mean": Method(sums.mean, sums.nanmean, groupby.group_mean),
    "var": Method(moments.var, moments.nanvar, groupby.group_var),
    "std": Method(moments.std, moments.nanstd, groupby.group_std),
    "min": Method(extremes.min, extremes.nanmin, groupby.group_min),
    "max": Method(extremes.max, extremes.nanmax, groupby.group_max),
    "median": Method(quantiles.median, quantiles.nanmedian, quantiles.group_median),
    "quantile": Method(quantiles.quantile, quantiles.nanquantile, quantiles.group_quantile),
    "idxmin": Method(extremes.argmin, extremes.nanargmin, groupby.group_argmin),
    "idxmax": Method(extremes.argmax, extremes.nanargmax, groupby.group_argmax),
    "cumsum": Method(scans.cumsum, scans.nancumsum, None),
}
# What both libraries offer on a whole object, and after each way of grouping it.
REDUCTIONS = ("sum", "mean", "var", "std", "min", "max", "median", "count")


def with_methods(*names: str) -> Callable[[_Class], _Class]:
    """Give a class methods that call its ``_apply(name, args, kwargs)``."""

    def method_for(name: str) -> Function:
        def method(self: Any, *args: object, **kwargs: object) -> object:
            return self._apply(name, args, kwargs)

        method.__name__ = method.__qualname__ = name
        method.__doc__ = f"Return the exact ``{name}``. The arguments are the host library's."
        return method

    def decorate(cls: _Class) -> _Class:
        for name in names:
            setattr(cls, name, method_for(name))
        return cls

    return decorate


@cache
def _parameters(method: Function) -> tuple[list[str], Options]:
    """Return the names of a method's positional parameters, and the defaults of all."""
    parameters = list(inspect.signature(method).parameters.values())[1:]
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    return positional, {p.name: p.default for p in parameters if p.default is not p.empty}


def bind(
    host: object,
    name: str,
    args: tuple[object, ...],
    kwargs: Options,
    known: Container[str],
    extra: Container[str] = (),
) -> Options:
    """Name a call's arguments as the host's method does, and add that method's defaults.

    A parameter that is not ``known`` must keep its default. ``extra`` has the names that the host
    takes through ``**kwargs``.
    """
    positional, defaults = _parameters(getattr(type(host), name))
    given = dict(zip(positional, args, strict=False))
    if len(args) > len(positional) or not given.keys().isdisjoint(kwargs):
        raise TypeError(f"{name}() got too many positional arguments; it takes {positional}")
    given |= kwargs
    for key, value in given.items():
        if not (key in known or value == defaults[key] if key in defaults else key in extra):
            raise TypeError(f"exact.{name}() does not take {key}={value!r}")
    return defaults | given
