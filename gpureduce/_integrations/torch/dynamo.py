"""What `torch.compile` reads in the place of each function, whose Python it could not follow.

A call goes into the graph whole, and the later stages trace it to our operator. One that needs its
data breaks the graph instead.
"""

from typing import Any

import torch
from torch._dynamo import eval_frame, types
from torch._dynamo.symbolic_convert import InstructionTranslator

from gpureduce._api.groups import Groups
from gpureduce._arrays.adapter import require_version
from gpureduce._base.dtypes import type_code
from gpureduce._base.operations import Grouping
from gpureduce._base.public import REDUCTIONS, WITH_DYNAMO_STUB
from gpureduce._core import TYPE_NAMES

require_version("gpureduce under torch.compile", "PyTorch", torch.__version__, "2.7")

_FUNCTIONS = {function.__qualname__: function for function in WITH_DYNAMO_STUB}
_POSITIONAL = {
    name: f.__code__.co_varnames[: f.__code__.co_argcount] for name, f in _FUNCTIONS.items()
}
_REDUCTIONS = tuple(name for name, f in _FUNCTIONS.items() if f in REDUCTIONS and "." not in name)
_CONSTANTS = (bool, int, float, str, torch.dtype, type(None))
_NUMBERS = (torch.SymInt, torch.SymFloat, int, float)

# After a break, PyTorch would go on to compile each function that a public one calls.
for _function in WITH_DYNAMO_STUB:
    _skip = types.FrameExecStrategy(types.FrameAction.SKIP, types.FrameAction.SKIP)
    eval_frame.set_code_exec_strategy(_function.__code__, _skip)


def _without_symbols(value: object) -> Any:
    if isinstance(value, tuple | list):
        return (list if isinstance(value, list) else tuple)(map(_without_symbols, value))
    kind = {torch.SymInt: int, torch.SymFloat: float}.get(type(value))
    return kind(value) if kind else value


def _groups_of(offsets: Any, indices: object, are_given: bool, shape: Any, reach: int) -> Groups:
    groups = object.__new__(Groups)
    size = offsets.shape[0] - 1
    groups._grouping = Grouping(size, False, None, False, offsets, indices, are_given)
    groups._labels, groups._shape, groups._reach = None, shape, reach
    return groups


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _in_graph(name: str, members: tuple[object, ...] | None, **given: object) -> Any:
    given = {
        key: value if key == "size" else _without_symbols(value) for key, value in given.items()
    }
    if members is not None:
        offsets, indices, *rest = members
        given["labels"] = _groups_of(offsets, indices, *_without_symbols(rest))
    return _FUNCTIONS[name](**given)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _outside(name: str, arguments: tuple[object, ...], options: dict[str, object]) -> Any:
    return _FUNCTIONS[name](*arguments, **options)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _may_break() -> bool:
    return not InstructionTranslator.current_tx().one_graph


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _name_of(dtype: object) -> str:
    return TYPE_NAMES[type_code(dtype, "dtype")]


def _fits_a_graph(value: object) -> bool:
    if isinstance(value, (tuple, list)):
        return all(isinstance(item, _NUMBERS) for item in value)
    return isinstance(value, (torch.Tensor, *_CONSTANTS, *_NUMBERS))


def _needs_data(name: str, given: dict[str, object], has_members: bool) -> bool:
    if any(given.get(key) is not None for key in ("out", "device", "stream")):
        return True
    if any(isinstance(given.get(key), torch.Tensor) for key in ("q", "bins", "size", "axis")):
        return True
    if name in ("cov", "corrcoef", "histogram2d", "histogramdd"):
        return True
    if name == "histogram":
        bins = given.get("bins", 10)
        return isinstance(bins, str) or (isinstance(bins, int) and given.get("range") is None)
    if "labels" in _POSITIONAL[name] and not has_members:
        return given.get("size") is None or given.get("mode") != "drop"
    return name == "bincount"  # a value beyond minlength makes its result longer


def _members_of(labels: object) -> tuple[Any, ...] | None:
    if not isinstance(labels, Groups) or not isinstance(labels._grouping.offsets, torch.Tensor):
        return None
    grouping = labels._grouping
    if grouping.indices is not None and not isinstance(grouping.indices, torch.Tensor):
        return None
    return grouping.offsets, grouping.indices, grouping.weighs_entries, labels._shape, labels._reach


def _can_make_groups(given: dict[str, object]) -> bool:
    """Groups that need no check are only written down, and a graph's calls sort the labels."""
    arrays = [given.get(key) for key in ("labels", "offsets", "indices")]
    return (
        given.get("mode") == "drop"
        and all(array is None or isinstance(array, torch.Tensor) for array in arrays)
        and (given.get("size") is not None or "offsets" in given)
        and given.get("device") is None
        and given.get("stream") is None
    )


def _make_groups(given: dict[str, Any]) -> Groups | None:
    if "offsets" in given:
        return _groups_of(given["offsets"], given.get("indices"), True, None, 0)
    groups, labels = given["self"], given["labels"]
    groups._grouping, groups._reach = Grouping(given["size"], False), 0
    groups._labels, groups._shape = labels.clone(), tuple(labels.shape)
    return None


def call(name: str, arguments: tuple[object, ...], options: dict[str, object]) -> Any:
    given = {key: arguments[at] for at, key in enumerate(_POSITIONAL[name][: len(arguments)])}
    given = {**given, **options}
    is_valid = len(given) == len(arguments) + len(options)
    if is_valid and name in ("Groups.__init__", "_of_offsets") and _can_make_groups(given):
        return _make_groups(given)
    if not is_valid or name not in _REDUCTIONS:
        return _outside(name, arguments, options)
    labels = given.get("labels")
    members = _members_of(labels)
    if members is not None:
        given["labels"] = None
    elif isinstance(labels, Groups) and labels._grouping.offsets is None and "size" not in given:
        mode = given.get("mode", "raise") if labels._grouping.raises else "drop"
        given = {**given, "labels": labels._labels, "size": labels._grouping.size, "mode": mode}
    if given.get("dtype") is not None:
        given["dtype"] = _name_of(given["dtype"])
    fits = all(_fits_a_graph(value) for value in given.values())
    has_tensor = any(isinstance(value, torch.Tensor) for value in given.values())
    if not (fits and has_tensor):
        return _outside(name, arguments, options)
    if _needs_data(name, given, members is not None) and _may_break():
        return _outside(name, arguments, options)
    return _in_graph(name, members, **given)
