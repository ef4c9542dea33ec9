"""A saved Accumulator, in the format of docs/streaming.md."""

import math
import struct
import zlib
from typing import NamedTuple

_MAGIC = b"GRAC"
_VERSION = 1
_START = struct.Struct("<4sH")
_HEADER = struct.Struct("<4sHBBBBq")
_CHECKSUM = struct.Struct("<I")
_VARIANCE, _SKIPNA, _ALL_AXES, _HAS_CHUNKS = 1, 2, 4, 8
_LEAST_STATE_BYTES = 11
# The format fixes these numbers, so they must not follow the extension's codes.
_TYPES = (
    *("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
)


class Saved(NamedTuple):
    axis: tuple[int, ...] | None
    variance: bool
    skipna: bool
    type_name: str | None = None  # None before the first chunk
    shape: tuple[int, ...] = ()
    elements: int = 0
    sums: bytes = b""


def dump(saved: Saved) -> bytes:
    flags = _VARIANCE * saved.variance + _SKIPNA * saved.skipna
    flags += _ALL_AXES * (saved.axis is None) + _HAS_CHUNKS * (saved.type_name is not None)
    axes, code = saved.axis or (), _TYPES.index(saved.type_name or "bool")
    header = _HEADER.pack(
        _MAGIC, _VERSION, flags, code, len(axes), len(saved.shape), saved.elements
    )
    numbers = struct.pack(f"<{len(axes) + len(saved.shape)}q", *axes, *saved.shape)
    body = header + numbers + saved.sums
    return body + _CHECKSUM.pack(zlib.crc32(body))


def damaged(problem: object) -> ValueError:
    return ValueError(f"the saved Accumulator is damaged: {problem}")


def load(data: object) -> Saved:
    """Check all but the sums, and raise ValueError at anything wrong."""
    if not isinstance(data, bytes) or not _MAGIC.startswith(data[:4]):
        raise ValueError("this is not a saved Accumulator")
    if len(data) >= _START.size and (version := _START.unpack_from(data)[1]) > _VERSION:
        raise ValueError(
            f"the saved Accumulator has format version {version}, and this gpureduce reads up to "
            f"version {_VERSION}; upgrade it"
        )
    body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
    if len(body) < _HEADER.size or _CHECKSUM.pack(zlib.crc32(body)) != checksum:
        raise damaged("it is truncated, or its checksum is wrong")
    _, version, flags, code, axis_count, ndim, elements = _HEADER.unpack_from(body)
    start = _HEADER.size + 8 * (axis_count + ndim)
    if version < 1 or flags >= 2 * _HAS_CHUNKS or code >= len(_TYPES) or start > len(body):
        raise damaged("its header is malformed")
    numbers = struct.unpack_from(f"<{axis_count + ndim}q", body, _HEADER.size)
    axes, shape, sums = numbers[:axis_count], numbers[axis_count:], body[start:]
    outputs = math.prod(shape) if flags & _HAS_CHUNKS else 0
    if min(elements, *shape, 0) < 0 or outputs * _LEAST_STATE_BYTES > len(sums):
        raise damaged("its shape does not fit its sums")
    return Saved(
        None if flags & _ALL_AXES else axes,
        bool(flags & _VARIANCE),
        bool(flags & _SKIPNA),
        _TYPES[code] if flags & _HAS_CHUNKS else None,
        shape,
        elements,
        sums,
    )
