"""A minimal array on a GPU, for people who use no other GPU library."""

import math
import operator
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from gpureduce import _core
from gpureduce._base.dtypes import BFLOAT16, ITEM_SIZES, numpy_dtype
from gpureduce._base.streams import LEGACY_STREAM, stream_handle

_DLPACK_CUDA = 2


class Allocation:
    """The memory of a DeviceArray and its views. All work on it is ordered with the legacy stream.

    Once it is ``lent``, another library may use it on streams that we do not know.
    """

    __slots__ = ("lent", "ordinal", "pointer", "size")

    def __init__(self, size: int, ordinal: int, stream: int, zeros: bool) -> None:
        self.pointer = 0
        self.ordinal, self.size, self.lent = ordinal, size, False
        if size >= 2**63:
            raise MemoryError(f"cuda:{ordinal} has no room for {size} bytes")
        self.pointer = _core.new_array(ordinal, stream, size, zeros)

    # The default argument outlives this module's globals at interpreter exit.
    def __del__(self, drop: Any = _core.drop_array) -> None:
        if self.pointer:
            drop(self.ordinal, self.pointer, self.size, self.lent)


def _expand(index: object, ndim: int) -> list[object]:
    """Return the parts of a basic index, with one for every axis."""
    parts = list(index) if isinstance(index, tuple) else [index]
    ellipses = [place for place, part in enumerate(parts) if part is Ellipsis]
    missing = ndim - sum(part is not None and part is not Ellipsis for part in parts)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for a {ndim}-D DeviceArray")
    place = ellipses[0] if ellipses else len(parts)
    parts[place : place + 1] = [slice(None)] * missing
    return parts


def _position(part: Any, length: int) -> int:
    if isinstance(part, bool | np.bool_) or np.ndim(part) or not isinstance(part, SupportsIndex):
        raise TypeError("a DeviceArray is indexed by integers, slices, ... and None only")
    if not -length <= operator.index(part) < length:
        raise IndexError(f"index {part} is out of bounds for an axis of length {length}")
    return operator.index(part) % length


def _dense_strides(shape: tuple[int, ...], code: int) -> tuple[int, ...]:
    return tuple(ITEM_SIZES[code] * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class DeviceArray:
    """An array on a GPU, made by `to_device` or by a reduction of another.

    Numba, CuPy, PyTorch and JAX take it without a copy. Indexing gives a view, or a NumPy scalar
    for a single element. It has no arithmetic.

    >>> gr.to_device([[1, 2], [3, 4]])[:, 0].shape
    (2,)
    """

    __slots__ = ("__weakref__", "_code", "_memory", "_pointer", "_shape", "_strides")
    _memory: Allocation
    _pointer: int
    _shape: tuple[int, ...]
    _strides: tuple[int, ...]
    _code: int

    def __init__(self) -> None:
        raise TypeError("a DeviceArray is made by to_device()")

    @classmethod
    def _empty(
        cls,
        shape: tuple[int, ...],
        code: int,
        ordinal: int,
        stream: int = LEGACY_STREAM,
        zeros: bool = False,
    ) -> "DeviceArray":
        self = object.__new__(cls)
        self._memory = Allocation(math.prod(shape) * ITEM_SIZES[code], ordinal, stream, zeros)
        self._pointer, self._shape, self._code = self._memory.pointer, shape, code
        self._strides = _dense_strides(shape, code)
        return self

    def _reshaped(self, shape: tuple[int, ...]) -> "DeviceArray":
        """Return a view of an array that is dense."""
        view: DeviceArray = self[...]
        view._shape, view._strides = shape, _dense_strides(shape, self._code)
        return view

    def _interface(self, typestr: str) -> dict[str, Any]:
        return {
            "version": 3,
            "shape": self._shape,
            "strides": self._strides,
            "typestr": typestr,
            "data": (self._pointer if all(self._shape) else 0, False),
            "stream": LEGACY_STREAM,
        }

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements, as NumPy's."""
        return numpy_dtype(self._code)

    @property
    def device(self) -> str:
        """The GPU that holds it, such as "cuda:0"."""
        return f"cuda:{self._memory.ordinal}"

    def copy_to_host(self) -> NDArray[Any]:
        """Wait for the array to be ready, and return it as a new NumPy array.

        >>> gr.to_device([1, 2]).copy_to_host()
        array([1, 2])
        """
        return _core.copy(self, lambda shape, _code, _gpu: np.empty(shape, self.dtype), self.device)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def __getitem__(self, index: object) -> Any:
        axes = zip(self._shape, self._strides, strict=True)
        pointer, layout = self._pointer, []
        for part in _expand(index, len(self._shape)):
            length, stride = (1, 0) if part is None else next(axes)
            if part is None or isinstance(part, slice):
                picked = range(length)[part or slice(None)]
                pointer += picked.start * stride if picked else 0
                layout.append((len(picked), stride * picked.step if len(picked) > 1 else stride))
            else:
                pointer += _position(part, length) * stride
        view = object.__new__(DeviceArray)
        view._memory, view._pointer, view._code = self._memory, pointer, self._code
        view._shape = tuple(length for length, _ in layout)
        view._strides = tuple(stride for _, stride in layout)
        parts = index if isinstance(index, tuple) else (index,)
        is_element = not layout and not any(part is Ellipsis for part in parts)
        return view.copy_to_host()[()] if is_element else view

    def __repr__(self) -> str:
        name = _core.TYPE_NAMES[self._code]
        described = f"shape={self._shape}, dtype={name}, device='{self.device}'"
        if math.prod(self._shape) > 100 or self._code == BFLOAT16:
            return f"DeviceArray({described})"
        values = np.array2string(self.copy_to_host(), separator=", ", prefix="DeviceArray(")
        return f"DeviceArray({values}, {described})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Copying the pointer instead would free it twice.
        return to_device, (self.copy_to_host(), self.device)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        self._memory.lent = True
        return self._interface("<V2" if self._code == BFLOAT16 else self.dtype.str)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self._memory.ordinal

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"a DeviceArray is exported on {self.device} only")
        array = to_device(self, self.device) if copy else self
        # PyTorch aborts the process on a negative stride.
        if any(stride < 0 for stride in array._strides):
            raise BufferError("a reversed view cannot be exported; copy it with to_device() first")
        array._lend(stream)
        is_versioned = max_version is not None and max_version[0] >= 1
        return _core.export_dlpack(array, is_versioned, bool(copy))

    def _lend(self, stream: int | None) -> None:
        """Make the consumer's stream wait for this array; -1 asks for no waiting."""
        self._memory.lent = True
        if stream != -1 and (consumer := stream_handle(stream or 0)) != LEGACY_STREAM:
            _core.order(self._memory.ordinal, LEGACY_STREAM, consumer)


def to_device(a: object, device: str = "cuda") -> DeviceArray:
    """Copy any array that the reductions take to a GPU, densely and in C order.

    >>> gr.sum(gr.to_device([[1, 2], [3, 4]]), axis=0).copy_to_host()
    array([4, 6])
    """
    array = _core.copy(a, DeviceArray._empty, device)
    # Some consumers ignore the stream that an array names, so it is ready for all of them.
    _core.synchronize(array._memory.ordinal, LEGACY_STREAM)
    return array
