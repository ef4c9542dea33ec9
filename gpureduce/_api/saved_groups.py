"""A saved Groups, in the format of docs/groups.md, and the way back to its arrays' library."""

import importlib.util
import math
import struct
import zlib
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpureduce._api.runtime import devices
from gpureduce._arrays.adapter import AxisIndex, is_from, is_on_gpu
from gpureduce._arrays.device_array import to_device

_MAGIC = b"GRGP"
_VERSION = 1
_START = struct.Struct("<4sH")
_HEADER = struct.Struct("<4sHBBBhqQ")
_CHECKSUM = struct.Struct("<I")
# The format fixes these numbers.
_LIBRARIES = ("numpy", "torch", "jax")
LABELS, OFFSETS, OFFSETS_AND_INDICES, UNSORTED, UNSORTED_THAT_RAISE = range(5)
_ARRAYS = (1, 1, 2, 0, 0)  # of each form


class Home(NamedTuple):
    """Where the arrays of a Groups were."""

    library: str
    ordinal: int  # of the GPU, or -1


class Saved(NamedTuple):
    form: int
    size: int
    reach: int
    home: Home
    arrays: list[NDArray[Any]]


def home_of(array: Any) -> Home:
    library = "torch" if is_from(array, "torch") else "jax" if hasattr(array, "aval") else "numpy"
    if library == "jax" or not is_on_gpu(array):
        return Home(library, -1)
    return Home(library, array.__dlpack_device__()[1] if hasattr(array, "__dlpack__") else 0)


def as_jax_holds(array: NDArray[Any]) -> NDArray[Any]:
    """Without 64-bit mode JAX wraps a large integer around, which could bring it into range."""
    held = importlib.import_module("jax").dtypes.canonicalize_dtype(array.dtype)
    if held == array.dtype:
        return array
    return np.where((array >= 0) & (array < 2**31), array.astype(np.int32), -1)


def brought_home(array: NDArray[Any], home: Home) -> object:
    """Return an array in the library and on the device that it had, as far as those exist here."""
    device = f"cuda:{home.ordinal}"
    has_gpu = home.ordinal >= 0 and device in devices()
    if home.library == "numpy" or importlib.util.find_spec(home.library) is None:
        return to_device(array, device) if has_gpu else array
    library = importlib.import_module(home.library)
    if home.library == "jax":
        return library.numpy.asarray(as_jax_holds(array))
    tensor = library.from_numpy(array)
    return tensor.to(device) if has_gpu and library.cuda.is_available() else tensor


def dump(saved: Saved) -> bytes:
    form, size, reach, (library, ordinal), arrays = saved
    numbers = form, _LIBRARIES.index(library), len(arrays), ordinal, size, min(reach, 2**64 - 1)
    parts = [_HEADER.pack(_MAGIC, _VERSION, *numbers)]
    for array in arrays:
        # A uint64 that wraps around is out of range before and after.
        width = 4 if np.can_cast(array.dtype, np.int32) else 8
        parts.append(struct.pack(f"<BB{array.ndim}q", width, array.ndim, *array.shape))
        parts.append(array.astype(f"<i{width}", copy=False).tobytes())
    body = b"".join(parts)
    return body + _CHECKSUM.pack(zlib.crc32(body))


def damaged(problem: object) -> ValueError:
    return ValueError(f"the saved Groups is damaged: {problem}")


def _arrays_in(body: bytes, count: int) -> list[NDArray[Any]]:
    arrays, at = [], _HEADER.size
    for _ in range(count):
        width, ndim = struct.unpack_from("<BB", body, at)
        shape = struct.unpack_from(f"<{ndim}q", body, at + 2)
        at += 2 + 8 * ndim
        if width not in (4, 8) or not shape or min(shape) < 0:
            raise ValueError("an array's header is malformed")
        stored = np.frombuffer(body, f"<i{width}", math.prod(shape), at)
        arrays.append(stored.astype(f"=i{width}").reshape(shape))
        at += stored.nbytes
    if at != len(body):
        raise ValueError("it goes on after its last array")
    return arrays


def indexes_in(saved: Any, ndim: int) -> list[AxisIndex]:
    """Check the names and the pandas indexes of the labels' axes."""
    is_list = isinstance(saved, list) and len(saved) in (0, ndim)
    if not is_list or not all(isinstance(pair, tuple) and len(pair) == 2 for pair in saved):
        raise damaged("the indexes of its labels are malformed")
    return [AxisIndex(*pair) for pair in saved]


def load(data: object) -> Saved:
    """Raise ValueError at anything wrong. The arrays may hold any numbers, as a user's may."""
    if not isinstance(data, bytes) or not _MAGIC.startswith(data[:4]):
        raise ValueError("this is not a saved Groups")
    if len(data) >= _START.size and (version := _START.unpack_from(data)[1]) > _VERSION:
        raise ValueError(
            f"the saved Groups has format version {version}, and this gpureduce reads up to "
            f"version {_VERSION}; upgrade it"
        )
    body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(body) < _HEADER.size or _CHECKSUM.pack(zlib.crc32(body)) != checksum:
        raise damaged("it is truncated, or its checksum is wrong")
    _, version, form, library, count, ordinal, size, reach = _HEADER.unpack_from(body)
    is_known = version >= 1 and form < len(_ARRAYS) and library < len(_LIBRARIES)
    if not is_known or count != _ARRAYS[form] or size < 0:
        raise damaged("its header is malformed")
    try:
        arrays = _arrays_in(body, count)
    except (struct.error, ValueError, OverflowError) as error:
        raise damaged(error) from None
    has_offsets = form in (OFFSETS, OFFSETS_AND_INDICES)
    if has_offsets and (arrays[0].shape != (size + 1,) or arrays[-1].ndim != 1):
        raise damaged("its arrays do not fit its size")
    return Saved(form, size, reach, Home(_LIBRARIES[library], ordinal), arrays)
