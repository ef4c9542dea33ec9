"""`Tally`: cells that users' own kernels add to, exactly."""

import math
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, NoReturn, Self, SupportsIndex

import numpy as np

from gpureduce import _core
from gpureduce._arrays.device_array import to_device
from gpureduce._base.arguments import as_size
from gpureduce._base.dtypes import type_code
from gpureduce._base.streams import LEGACY_STREAM
from gpureduce._chunked.states import CPU, States, empty_states, moved, ordinal_of

# These are the GR_TALLY_ constants of include/gpureduce/tally.h, which describes the layout.
LAYOUT = SimpleNamespace(**_core.tally_layout())

_COPIED_CELLS = 65_536  # a small tally has copies, with up to this many cells in all
_MOST_GPU_COPIES = 4096
_MOST_CPU_COPIES = 64
_LINE = 16  # words: a cache line of a GPU, or the pair that a CPU fetches together
_MOST_DIMENSIONS = 64


def get_include() -> str:
    """Return the folder that has ``gpureduce/tally.h``, for a compiler's ``-I``.

    >>> from pathlib import Path
    >>> Path(gr.get_include(), "gpureduce/tally.h").exists()
    True
    """
    return str(Path(__file__).parents[1] / "include")


class _Cells(NamedTuple):
    """The cells, and what their head says. C reads the fields by position."""

    words: States
    shape: tuple[int, ...]
    bits: int
    copies: int
    copy_stride: int
    plane_stride: int


def _as_shape(shape: Any) -> tuple[int, ...]:
    lengths = shape if isinstance(shape, tuple | list) or np.ndim(shape) else (shape,)
    if len(lengths) > _MOST_DIMENSIONS:
        raise ValueError(f"shape has {len(lengths)} dimensions, and may have {_MOST_DIMENSIONS}")
    return tuple(as_size(length, "shape") for length in lengths)


def _as_bits(dtype: object) -> int:
    name = _core.TYPE_NAMES[type_code(dtype, "dtype")]
    if dtype is None or name not in ("float32", "float64"):
        raise TypeError(f"dtype must be float32 or float64, not {dtype and name}")
    return int(name.removeprefix("float"))


def _as_ordinal(device: str | None) -> int:
    # Numba's simulator runs kernels on the CPU, even where there is a GPU.
    if device == "cpu" or (device is None and os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"):
        return CPU
    try:
        return ordinal_of(to_device(0, "cuda" if device is None else device))
    except (_core.CudaError, MemoryError):
        if device is None:
            return CPU
        raise


def _new_cells(shape: tuple[int, ...], bits: int, ordinal: int) -> _Cells:
    size = math.prod(shape)
    most = _MOST_CPU_COPIES if ordinal == CPU else _MOST_GPU_COPIES
    copies = min(most, 1 << (_COPIED_CELLS // size or 1).bit_length() - 1) if size else 1
    # Threads of a CPU should not share a line, and those of a GPU's warp should.
    copy_stride = -(-size // _LINE) * _LINE if ordinal == CPU else size
    # With an odd number of lines, the words of one cell fall into different sets of a cache.
    plane_stride = (-(-copies * copy_stride // _LINE) | 1) * _LINE
    planes = 1 + (LAYOUT.BINS32 if bits == 32 else LAYOUT.BINS64)
    words = empty_states((), LAYOUT.HEAD + planes * plane_stride, ordinal)

    head = np.zeros(LAYOUT.HEAD, np.int64)
    head[[LAYOUT.TAG, LAYOUT.BITS, LAYOUT.SIZE]] = LAYOUT.THIS_LAYOUT, bits, size
    head[[LAYOUT.COPIES, LAYOUT.COPY_STRIDE]] = copies, copy_stride
    head[[LAYOUT.PLANE_STRIDE, LAYOUT.NDIM]] = plane_stride, len(shape)
    head[LAYOUT.SHAPE : LAYOUT.SHAPE + len(shape)] = shape
    _core.copy_into(words[: LAYOUT.HEAD], head)
    if ordinal != CPU:  # the first kernel may run on any stream
        _core.synchronize(ordinal, LEGACY_STREAM)
    return _Cells(words, shape, bits, copies, copy_stride, plane_stride)


class Tally:
    """An array of exact sums, to which your own kernels add in any order.

    Pass `cells` to the kernel, and there call `gpureduce.numba.atomic_add`, or ``gr_atomic_add`` of
    ``gpureduce/tally.h``. A cell takes 544 bytes for float64, and 168 for float32.

    Args:
        shape: An integer or a tuple.
        dtype: float64 or float32. Each value is converted to it, and then added exactly.
        device: "cpu", "cuda" or "cuda:N". By default the current GPU if one is usable.

    >>> from gpureduce.numba import atomic_add
    >>> tally = gr.Tally(2, device="cpu")
    >>> for value in [1e17, 3, -1e17]:  # a kernel's threads would do this
    ...     atomic_add(tally.cells, 0, value)
    >>> tally.sum()
    array([3., 0.])
    """

    __slots__ = ("__weakref__", "_cells")

    def __init__(
        self,
        shape: SupportsIndex | tuple[SupportsIndex, ...],
        dtype: object = "float64",
        device: str | None = None,
    ) -> None:
        self._cells = _new_cells(_as_shape(shape), _as_bits(dtype), _as_ordinal(device))

    @property
    def cells(self) -> Any:
        """The argument for a kernel: a vector of int64, whose layout is private."""
        return self._cells.words

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the sums."""
        return self._cells.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the values."""
        return np.dtype(f"float{self._cells.bits}")

    @property
    def device(self) -> str:
        """Where the cells are, such as "cpu" or "cuda:0"."""
        ordinal = ordinal_of(self.cells)
        return "cpu" if ordinal == CPU else f"cuda:{ordinal}"

    def sum(
        self, dtype: object = None, out: object = None, *, check: bool = True, stream: object = None
    ) -> Any:
        """Return the exact sum of each cell, rounded once, where the tally lives.

        Args:
            dtype, out: As for `gpureduce.sum`.
            check: Wait for the GPU, and raise IndexError if an add's index was out of range since
                the last `clear`. If false, and in a CUDA graph, such an add makes every sum NaN.
            stream: The stream of your kernels. By default, the call waits for all work on the GPU.

        >>> gr.Tally(2, device="cpu").sum(np.float32)
        array([0., 0.], dtype=float32)
        """
        return _core.sum_tally(self._cells, dtype, out, stream, check)

    def clear(self, *, stream: object = None) -> Self:
        """Set every sum to zero, and return the tally. See `sum` for ``stream``.

        >>> from gpureduce.numba import atomic_add
        >>> tally = gr.Tally(2, device="cpu")
        >>> atomic_add(tally.cells, 0, 5)
        >>> tally.clear().sum()
        array([0., 0.])
        """
        _core.clear_tally(self._cells, stream)
        return self

    def merge(self, other: "Tally", *, stream: object = None) -> Self:
        """Add all that ``other`` holds, on any device, and return the tally. See `sum`.

        >>> from gpureduce.numba import atomic_add
        >>> other = gr.Tally(2, device="cpu")
        >>> atomic_add(other.cells, 0, 5)
        >>> gr.Tally(2, device="cpu").merge(other).sum()
        array([5., 0.])
        """
        if not isinstance(other, Tally):
            raise TypeError(f"other must be a Tally, not {type(other).__name__}")
        if (other.shape, other.dtype) != (self.shape, self.dtype):
            raise ValueError(
                f"other is {other.dtype} of shape {other.shape}, "
                f"but the tally is {self.dtype} of shape {self.shape}"
            )
        cells = (self.__copy__() if other is self else other)._cells
        source, target = ordinal_of(cells.words), ordinal_of(self.cells)
        if source not in (CPU, target):
            _core.wait_for_gpu(source)
        _core.merge_tally(self._cells, cells._replace(words=moved(cells.words, target)), stream)
        return self

    def __repr__(self) -> str:
        return f"Tally({self.shape}, dtype='{self.dtype}', device='{self.device}')"

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise TypeError("a Tally is no array; read it with sum(), and pass its cells to a kernel")

    def __copy__(self) -> "Tally":
        return Tally(self.shape, self.dtype, self.device).merge(self)

    def __deepcopy__(self, memo: object) -> "Tally":
        return self.__copy__()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Tally is not pickled; save its sum() instead")
