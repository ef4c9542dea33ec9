"""`Groups`: the members of each group, for a grouping that is known or is used again."""

import math
import sys
import threading
from typing import Any, Literal, NoReturn, Self, SupportsIndex, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._api import saved_groups
from gpureduce._api.counts import count_gt
from gpureduce._arrays.adapter import Annotated, category_codes, framework_of, indexes_of, is_on_gpu
from gpureduce._arrays.device_array import to_device
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.masks import as_numpy, missing_in
from gpureduce._base.arguments import as_size
from gpureduce._base.operations import MOST_SORTED, OPERATIONS, Grouping, Memo
from gpureduce._base.public import with_dynamo_stub
from gpureduce._map.expression import Expression
from gpureduce._rewrites.operands import needs_dask
from gpureduce._rewrites.range_pass import label_range, on_host, shape_and_dtype, unmasked_on_host

Mode: TypeAlias = Literal["raise", "drop"]
_Groups = TypeVar("_Groups", bound="Groups")

_pytrees: set[type] = set()  # the classes that JAX knows
_registering = threading.Lock()


def raises_in(mode: Mode) -> bool:
    if not isinstance(mode, str) or mode not in ("raise", "drop"):
        raise ValueError(f"mode must be 'raise' or 'drop', not {mode!r}")
    return mode == "raise"


def _as_integer_vector(given: object, name: str) -> tuple[Any, int]:
    """Return a vector of integers that can be read again and again, and its length."""
    if needs_dask(given):
        raise TypeError(f"{name} is a Dask array, and is needed whole; compute it first")
    array = given._magnitudes() if isinstance(given, Expression) else given
    if missing_in(array := as_numpy(array, name), name) is not None:
        raise ValueError(f"{name} has a masked or null element, and needs all of its values")
    array = array.data if isinstance(array, np.ma.MaskedArray) else array
    shape, dtype = shape_and_dtype(array, name)
    if len(shape) != 1:
        raise ValueError(f"{name} must be 1-D, and is {len(shape)}-D")
    if shape == (0,):
        return np.empty(0, np.int64) if dtype.kind not in "iu" else array, 0
    if dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {dtype}")
    return array, shape[0]


def _last_offset(offsets: object) -> int:
    """Check that the offsets never decrease, from zero or more."""
    held = to_device(offsets) if is_on_gpu(offsets) else on_host(offsets, "offsets")
    if count_gt(held[:-1], held[1:]):
        found = np.asarray(held)
        at = np.flatnonzero(found[:-1] > found[1:])[0]
        raise ValueError(
            f"offsets must not decrease, and go from {found[at]} to {found[at + 1]} "
            f"at position {at + 1}"
        )
    if held[0] < 0:
        raise ValueError(f"offsets must not be negative, and start at {held[0]}")
    return int(held[-1])


class Groups:
    """Labels that are sorted once, to be used again. A `Groups` goes wherever labels go.

    It holds 4 bytes for each label and 8 for each group, and does not see later changes to the
    labels. It saves time where there are many groups, or many values for each label. It can be
    pickled, and can be an argument of `jax.jit`.

    Args:
        labels, size, mode: As for `group_sum`.
        device: Where to sort and keep them. By default, where the labels are.
        stream: As for `sum`.

    >>> groups = gr.Groups([0, 1, 0])
    >>> gr.group_sum([1, 2, 3], groups), gr.group_max([1, 2, 3], groups)
    (array([4, 2]), array([3, 2]))
    """

    __slots__ = ("_grouping", "_labels", "_leaves", "_reach", "_shape", "_stream")
    _grouping: Grouping
    _labels: object  # kept only if unsorted, or if values must agree with their index
    _leaves: tuple[object, ...]  # set once JAX has its own arrays, or has made this Groups
    _shape: tuple[int, ...] | None  # of the labels; None for groups that came as offsets
    _reach: int  # the length that the axis needs, if that is to be checked
    _stream: int  # set only for labels sorted into GPU tensors, which record no stream

    @with_dynamo_stub
    def __init__(
        self,
        labels: object,
        size: SupportsIndex | None = None,
        *,
        mode: Mode = "raise",
        device: str | None = None,
        stream: object = None,
    ) -> None:
        raises = raises_in(mode)
        register_with_jax(type(self))
        labels, categories = category_codes(labels)
        size = categories if size is None else size
        if size is None:
            size = max(label_range(labels, "labels", True, device, stream)[1] + 1, 0)
        self._grouping = grouping = Grouping(as_size(size, "size"), raises)
        self._labels, self._shape, self._reach = labels, shape_and_dtype(labels, "labels")[0], 0
        if needs_dask(labels) or framework_of(labels):
            return
        if max(math.prod(self._shape), grouping.size) > MOST_SORTED:
            return
        arguments = (labels, None, True, None, None, None, False, device, stream)
        offsets, indices = _core.sort_labels(OPERATIONS["Groups"], *arguments, groups=grouping)
        self._grouping = Grouping(grouping.size, False, offsets=offsets, indices=indices)
        if getattr(offsets, "is_cuda", False):
            from gpureduce._arrays.adapters.torch import current_stream

            self._stream = current_stream(offsets)
        self._labels = labels if indexes_of(labels) else None

    @classmethod
    def from_offsets(cls, offsets: object, indices: object = None, *, mode: Mode = "raise") -> Self:
        """Return the groups of a sparse matrix's rows: ``indices[offsets[g]:offsets[g + 1]]``.

        Without ``indices``, a group is that range of positions. The arrays are not copied.

        Args:
            offsets: One more than there are groups.
            indices: Positions along the axis, in any order. One may occur any number of times.
            mode: "raise" checks the arrays now, and waits for that. With "drop", a group whose
                offsets decrease or leave the range is empty, and a bad index is skipped.

        >>> gr.group_sum([1, 2, 3, 4], gr.Groups.from_offsets([0, 1, 4]))
        array([1, 9])
        """
        return _of_offsets(cls, offsets, indices, mode)

    @property
    def size(self) -> int:
        """The number of groups."""
        return self._grouping.size

    def _members(self) -> tuple[Any, Any]:
        """Return the offsets and the indices, ready on their library's current stream."""
        grouping = self._grouping
        if hasattr(self, "_stream"):
            from gpureduce._arrays.adapters.torch import members_from

            grouping = members_from(self._stream, grouping, True)
        return grouping.offsets, grouping.indices

    def _for_call(self, values: Any, axis: Any, raises: bool) -> tuple[object, Grouping]:
        """Return the labels and the ``groups=`` of a call. Sorted labels leave only their shape."""
        grouping, shape = self._grouping, self._shape
        if grouping.offsets is None:
            return self._labels, grouping._replace(raises=grouping.raises and raises)
        if hasattr(self, "_stream"):
            from gpureduce._arrays.adapters.torch import members_from

            grouping = members_from(self._stream, grouping, bool(framework_of(values)))
        if shape is None or self._labels is not None:
            holds_times = getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M")
            whole = values.shape if holds_times else shape_and_dtype(values, "values")[0]
            try:
                first = range(len(whole))[axis]
            except (IndexError, TypeError):
                return np.zeros(1, np.int8), grouping  # the call says what is wrong with the axis
            if shape is None:
                shape = (self._checked_length(whole[first], raises),)
            elif first + len(shape) <= len(whole):
                places = tuple(range(first, first + len(shape)))
                check_indexes(
                    len(whole), ("values", values, None), ("labels", self._labels, places)
                )
        return np.ndarray(shape, np.int8, b"\0", 0, (0,) * len(shape)), grouping

    def _checked_length(self, length: int, raises: bool) -> int:
        if math.isnan(length):
            raise ValueError("offsets need known chunk sizes; call compute_chunk_sizes() first")
        if not raises or self._reach <= length:
            return length
        if self._grouping.indices is None:
            raise ValueError(f"offsets go up to {self._reach}, but the axis has length {length}")
        raise IndexError(f"index {self._reach - 1} is out of range for an axis of length {length}")

    def __repr__(self) -> str:
        made = "from offsets" if self._shape is None else f"of labels of shape {self._shape}"
        return f"Groups(size={self.size}, {made})"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a Groups is no array; pass it as the labels of a group_ function")

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __getstate__(self) -> tuple[bytes, object]:
        """Return the saved form, and what another library must pickle: indexes, or lazy labels."""
        grouping, other = self._grouping, self._labels
        offsets, indices = self._members()
        arrays = [on_host(a, "an array of a Groups") for a in (offsets, indices) if a is not None]
        if offsets is None:
            form = saved_groups.UNSORTED_THAT_RAISE if grouping.raises else saved_groups.UNSORTED
        elif self._shape is None:
            form = saved_groups.OFFSETS if indices is None else saved_groups.OFFSETS_AND_INDICES
        else:
            form, arrays = saved_groups.LABELS, [_unsorted(*arrays).reshape(self._shape)]
            other = [tuple(index) for index in indexes_of(other)]
        home = saved_groups.home_of(offsets if indices is None else indices)
        saved = saved_groups.Saved(form, self.size, self._reach, home, arrays)
        return saved_groups.dump(saved), other

    def __setstate__(self, state: object) -> None:
        """Labels are sorted again, and offsets are never trusted, so no state can do harm."""
        data, other = state if isinstance(state, tuple) and len(state) == 2 else (None, None)
        form, size, reach, home, on_disk = saved_groups.load(data)
        arrays = [saved_groups.brought_home(array, home) for array in on_disk]
        if form in (saved_groups.OFFSETS, saved_groups.OFFSETS_AND_INDICES):
            self._grouping = Groups.from_offsets(*arrays, mode="drop")._grouping
            self._labels, self._shape, self._reach = None, None, reach
        elif form == saved_groups.LABELS:
            indexes = saved_groups.indexes_in(other, on_disk[0].ndim)
            Groups.__init__(self, arrays[0], size, mode="drop")
            self._labels = Annotated(arrays[0], indexes, None) if indexes else self._labels
        else:
            mode: Mode = "drop" if form == saved_groups.UNSORTED else "raise"
            Groups.__init__(self, other, size, mode=mode)
        register_with_jax(type(self))

    def _flatten(self) -> tuple[tuple[object, ...], tuple[object, ...]]:
        """Return the leaves of a JAX pytree, and the rest, which a compiled function is tied to."""
        grouping = self._grouping
        rest = self.size, grouping.raises, grouping.weighs_entries, self._shape, self._reach
        if hasattr(self, "_leaves"):
            return self._leaves, rest
        arrays = *self._members(), self._labels if grouping.offsets is None else None
        leaves = tuple(map(_as_leaf, arrays))
        if grouping.offsets is not None and self._shape is not None:  # so nobody can change them
            jax = sys.modules["jax"]
            with jax.ensure_compile_time_eval():
                self._leaves = leaves = jax.device_put(leaves)
        return leaves, rest

    @classmethod
    def _unflatten(cls, rest: tuple[Any, ...], leaves: tuple[object, ...]) -> Self:
        """JAX puts objects of any kind in the leaves, so none is looked at."""
        made = object.__new__(cls)
        size, raises, are_given, made._shape, made._reach = rest
        offsets, indices, made._labels = made._leaves = tuple(leaves)
        made._grouping = Grouping(size, raises, None, False, offsets, indices, are_given)
        return made


def _unsorted(offsets: NDArray[Any], indices: NDArray[Any]) -> NDArray[np.int32]:
    """Return the labels that were sorted, with -1 for each that was dropped."""
    labels, groups = np.full(len(indices), -1, np.int32), np.arange(len(offsets) - 1)
    labels[indices[: offsets[-1]]] = np.repeat(groups, np.diff(offsets))
    return labels


def _as_leaf(array: object) -> object:
    if array is None or isinstance(array, sys.modules["jax"].Array):
        return array
    return saved_groups.as_jax_holds(unmasked_on_host(array, "an array of a Groups"))


def register_with_jax(kind: type[Groups] = Groups) -> None:
    """Make a class of groups a pytree, if the user has imported JAX."""
    trees = getattr(sys.modules.get("jax"), "tree_util", None)
    if trees is None or kind in _pytrees:
        return
    with _registering:
        if kind not in _pytrees:
            trees.register_pytree_node(kind, kind._flatten, kind._unflatten)
            _pytrees.add(kind)


@with_dynamo_stub
def _of_offsets(kind: type[_Groups], offsets: object, indices: object, mode: Mode) -> _Groups:
    raises, reach = raises_in(mode), 0
    offsets, length = _as_integer_vector(offsets, "offsets")
    if length == 0:
        raise ValueError("offsets needs one element more than there are groups, and is empty")
    indices, entries = (None, 0) if indices is None else _as_integer_vector(indices, "indices")
    if raises:
        reach = _last_offset(offsets)
    if raises and indices is not None:
        if reach > entries:
            raise ValueError(f"offsets go up to {reach}, but there are {entries} indices")
        least, greatest = label_range(indices, "indices", True, None, None)
        if least < 0:
            raise IndexError(f"index {least} is out of range: indices must not be negative")
        reach = greatest + 1
    register_with_jax(kind)
    made = object.__new__(kind)
    made._grouping = Grouping(length - 1, False, None, False, offsets, indices, True, Memo())
    made._labels, made._shape, made._reach = None, None, reach
    return made
