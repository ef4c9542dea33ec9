"""Exact partial results, which merge in any order. They are words of int64 along a last axis."""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._arrays.adapter import adapter_for, is_from
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._base.dtypes import INT32, INT64
from gpureduce._base.memory import require_host_memory
from gpureduce._base.streams import LEGACY_STREAM

CPU = -1
ANY_COUNT = 2**63 - 1  # of the elements in a state

States: TypeAlias = NDArray[np.int64] | DeviceArray


def empty_words(shape: tuple[int, ...], ordinal: int, zeros: bool = False) -> Any:
    if ordinal == CPU:
        require_host_memory(math.prod(shape) * 8, "the exact sums")
        return np.zeros(shape, np.int64) if zeros else np.empty(shape, np.int64)
    return DeviceArray._empty(shape, INT64, ordinal, zeros=zeros)


def empty_states(shape: tuple[int, ...], words: int, ordinal: int = CPU) -> Any:
    return empty_words((*shape, words), ordinal, zeros=True)


def empty_members(
    like: Any, groups: int, labels: int, ordinal: int, stream: int
) -> tuple[Any, Any]:
    """Return room for the offsets and the indices of sorted labels. ``like`` is the labels."""
    # PyTorch can put only its own tensors in a graph.
    if is_from(like, "torch") and ordinal == like.get_device():
        make: Any = adapter_for(type(like)).empty
        shapes = [((groups + 1,), INT64), ((labels,), INT32)]
        offsets, indices = (make(like, *layout, ordinal, stream)[0] for layout in shapes)
        return offsets, indices
    if ordinal == CPU:
        require_host_memory(groups * 8 + labels * 4, "the sorted labels")
        return np.empty(groups + 1, np.int64), np.empty(labels, np.int32)
    return (
        DeviceArray._empty((groups + 1,), INT64, ordinal, stream or LEGACY_STREAM),
        DeviceArray._empty((labels,), INT32, ordinal, stream or LEGACY_STREAM),
    )


def ordinal_of(states: States) -> int:
    return states._memory.ordinal if isinstance(states, DeviceArray) else CPU


def moved(states: States, ordinal: int) -> Any:
    """Return the states on a device: themselves, if they are there."""
    if ordinal_of(states) == ordinal:
        return states
    on_host = np.asarray(states)
    return on_host if ordinal == CPU else _core.copy(on_host, DeviceArray._empty, f"cuda:{ordinal}")
