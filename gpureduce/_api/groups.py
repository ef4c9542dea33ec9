"""`Groups`: the members of each group, for a grouping that is known or is used again."""

import math
from typing import Any, Literal, NoReturn, Self, SupportsIndex, TypeAlias, TypeVar

import numpy as np

from gpureduce import _core
from gpureduce._api.counts import count_gt
from gpureduce._arrays.adapter import category_codes, framework_of, indexes_of, is_on_gpu
from gpureduce._arrays.device_array import to_device
from gpureduce._arrays.indexes import check_indexes
from gpureduce._arrays.masks import as_numpy, missing_in
from gpureduce._base.arguments import as_size
from gpureduce._base.operations import OPERATIONS, Grouping
from gpureduce._base.public import with_dynamo_stub
from gpureduce._map.expression import Expression
from gpureduce._rewrites.operands import needs_dask
from gpureduce._rewrites.range_pass import label_range, on_host, shape_and_dtype

Mode: TypeAlias = Literal["raise", "drop"]
_Groups = TypeVar("_Groups", bound="Groups")

_MOST_SORTED = 2**31 - 2**16  # labels or groups, so that a position fits an int32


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
    labels. It saves time where there are many groups, or many values for each label.

    Args:
        labels, size, mode: As for `group_sum`.
        device: Where to sort and keep them. By default, where the labels are.
        stream: As for `sum`.

    >>> groups = gr.Groups([0, 1, 0])
    >>> gr.group_sum([1, 2, 3], groups), gr.group_max([1, 2, 3], groups)
    (array([4, 2]), array([3, 2]))
    """

    __slots__ = ("_grouping", "_labels", "_reach", "_shape", "_stream")
    _grouping: Grouping
    _labels: object  # kept only if unsorted, or if values must agree with their index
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
        labels, categories = category_codes(labels)
        size = categories if size is None else size
        if size is None:
            size = max(label_range(labels, "labels", True, device, stream)[1] + 1, 0)
        self._grouping = grouping = Grouping(as_size(size, "size"), raises)
        self._labels, self._shape, self._reach = labels, shape_and_dtype(labels, "labels")[0], 0
        if needs_dask(labels) or framework_of(labels):
            return
        if max(math.prod(self._shape), grouping.size) > _MOST_SORTED:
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

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Groups is not pickled; save its labels or its offsets instead")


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
    made = object.__new__(kind)
    made._grouping = Grouping(length - 1, False, None, False, offsets, indices, True)
    made._labels, made._shape, made._reach = None, None, reach
    return made
