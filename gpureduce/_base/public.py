"""What makes a function public: `explain` knows it, and `torch.compile` has a stub to read for it.

Functions that differ only in their operation, as `min` and `max` do, are copies of one template.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., object])

REDUCTIONS: set[object] = set()
WITH_DYNAMO_STUB: list[Any] = []

# In a template, this is the name of the public function that was called. See `copy_of`.
NAME = ""


def with_dynamo_stub(function: _Function) -> _Function:
    """Give `torch.compile` a stub to read instead of the function, at no cost to a plain call."""
    name = function.__qualname__

    def stub(*arguments: object, **options: object) -> Any:
        from gpureduce._integrations.torch.dynamo import call

        return call(name, arguments, options)

    vars(function)["_torchdynamo_inline"] = stub
    WITH_DYNAMO_STUB.append(function)
    return function


def reduction(function: _Function) -> _Function:
    """Mark a function as one that `explain` can describe and `torch.compile` can take."""
    REDUCTIONS.add(function)
    return with_dynamo_stub(function)


def copy_of(template: _Function) -> Callable[[Callable[[], None]], _Function]:
    """Make a public reduction of ``template``, under the name and docstring of an empty function.

    In the copy, the global `NAME` is that name. A wrapper would slow each call, and a closure would
    hide its signature from editors. The copy sees its module's other globals as they are now, so a
    template's helpers must come first.
    """

    def decorate(empty: Callable[[], None]) -> _Function:
        name = empty.__name__
        code = template.__code__.replace(co_name=name, co_qualname=name)
        function = FunctionType(code, template.__globals__ | {"NAME": name})
        function.__defaults__ = template.__defaults__
        function.__kwdefaults__ = template.__kwdefaults__
        function.__annotations__ = template.__annotations__
        function.__doc__ = empty.__doc__
        return reduction(cast(_Function, function))

    return decorate
