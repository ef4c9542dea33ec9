"""The one place where a call is checked without being run, for the routes that run it in parts."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpureduce import _core
from gpureduce._arrays.frames import Frame
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.stored import Stored
from gpureduce._base.call import OPERAND_ROLES, Call
from gpureduce._base.operations import StateKind
from gpureduce._map.expression import arrays_of
from gpureduce._rewrites.operands import needs_dask

Places: TypeAlias = (
    tuple[int, ...] | None
)  # where each axis of an array lies in the broadcast shape


class ResultSpec(NamedTuple):
    """What the extension makes of a call's arguments."""

    kind: StateKind
    shape: tuple[int, ...]  # that the operands broadcast to
    reduced: tuple[int, ...]
    moved: tuple[Places, ...]  # for each operand; None if its axes are simply the last ones
    code: int  # of the results
    results: int
    is_checked: bool  # the host must wait to hear whether an integer result is sound
    unknown: tuple[int, ...] = ()  # axes with a made-up length, since Dask does not know theirs


def stand_in(shape: Sequence[int], dtype: DTypeLike) -> NDArray[Any]:
    """Return an array that takes no memory, to check a call with."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def check(call: Call) -> ResultSpec:
    """Raise what the call would raise before it reads an element, or describe its results."""
    return ResultSpec(*_core.check(*call))


def check_on(call: Call, operands: Sequence[Any]) -> ResultSpec:
    """Check a call whose operands have been unwrapped, and may be Frames, on disk, or Dask arrays.

    No chunk is touched. The indexes are checked on the call's own operands.
    """
    unread = {
        role: operand
        for role, operand in enumerate(operands)
        if any(isinstance(a, Frame | Stored) for a in arrays_of(operand)) or needs_dask(operand)
    }
    lengths = [n for operand in unread.values() for n in operand.shape]
    has_unknown = any(map(math.isnan, lengths))
    # An unknown length is replaced by one that does not broadcast, and equals no known length.
    made_up = next(length for length in itertools.count(2) if length not in lengths)
    readable = list(operands)
    for role, a in unread.items():
        readable[role] = stand_in([made_up if math.isnan(n) else n for n in a.shape], a.dtype)
    if call.has_initial_array and needs_dask(initial := call.initial):
        if np.isnan(initial.shape).any():
            raise ValueError("initial needs known chunk sizes; call compute_chunk_sizes() first")
        call = call._replace(initial=stand_in(initial.shape, initial.dtype))
    try:
        spec = check(call.with_operands(readable))
    except ValueError as error:
        if type(error) is not ValueError or not has_unknown:
            raise
        raise ValueError(
            f"{error} (in a shape, {made_up} stands for an unknown length, "
            "which compute_chunk_sizes() finds)"
        ) from None
    check_indexes(len(spec.shape), *zip(OPERAND_ROLES, call.operands, spec.moved, strict=True))
    unknown = (axis for axis, n in enumerate(spec.shape) if has_unknown and n == made_up)
    return spec._replace(unknown=tuple(unknown))
