"""Whatever has the Arrow PyCapsule interface, through pyarrow. Nulls are masked."""

from collections.abc import Sized
from typing import Any

import numpy as np
import pyarrow as pa

from gpureduce._arrays.frames import Column, Frame, all_null, column_name, export_frame
from gpureduce._arrays.masks import export_masked
from gpureduce._base.dtypes import not_numbers


def _stored(chunk: pa.Array) -> Any:
    """Return all that a chunk stores. With its nulls, pyarrow would turn integers into floats."""
    buffers = [None, chunk.buffers()[1]]
    without_nulls = pa.Array.from_buffers(chunk.type, len(chunk), buffers, offset=chunk.offset)
    return without_nulls.to_numpy(zero_copy_only=False)


def as_column(column: pa.ChunkedArray, name: str) -> Column:
    kind = column.type
    if pa.types.is_null(kind):
        return all_null(len(column), name)
    if pa.types.is_dictionary(kind):
        return as_column(column.cast(kind.value_type), name)
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    # NumPy has no time zones, and one is never dropped in silence.
    is_time = pa.types.is_duration(kind) or (pa.types.is_timestamp(kind) and kind.tz is None)
    if not (is_number or is_time):
        raise not_numbers(name, kind)
    chunks = [_stored(chunk) for chunk in column.chunks if len(chunk)]
    values = chunks[0] if len(chunks) == 1 else np.concatenate(chunks or [column.to_numpy()])
    return Column(values, column.is_null().to_numpy() if column.null_count else None, name)


def read(given: object) -> pa.ChunkedArray:
    is_stream = hasattr(given, "__arrow_c_stream__")
    return pa.chunked_array(given if is_stream else [pa.array(given)])


def column_names(given: object) -> tuple[str, ...] | None:
    """Return those of a table, without using up a stream."""
    schema = getattr(given, "schema", None)
    if isinstance(schema, pa.Schema):
        return tuple(schema.names)
    kind = read(given).type if isinstance(given, Sized) else None
    return tuple(field.name for field in kind) if kind and pa.types.is_struct(kind) else None


def category_codes(labels: object) -> tuple[object, int | None]:
    data = read(labels)
    if not pa.types.is_dictionary(data.type):
        return data, None
    # A null may be an entry of the dictionary, and is no category even then.
    chunks = pa.chunked_array(map(_with_nulls_as_indices, data.chunks), data.type)
    chunks = chunks.unify_dictionaries().chunks
    found = pa.chunked_array([chunk.indices for chunk in chunks], data.type.index_type)
    return found, len(chunks[0].dictionary) if chunks else 0


def _with_nulls_as_indices(chunk: pa.Array) -> pa.Array:
    if not chunk.dictionary.null_count:
        return chunk
    is_null = chunk.dictionary.is_null().to_numpy(zero_copy_only=False)
    renumbered = pa.array(np.cumsum(~is_null) - 1, mask=is_null).cast(chunk.type.index_type)
    return pa.DictionaryArray.from_arrays(
        renumbered.take(chunk.indices), chunk.dictionary.drop_null(), ordered=chunk.type.ordered
    )


def export(given: object, name: str) -> object:
    data = read(given)
    if not pa.types.is_struct(data.type):
        values, missing, _ = as_column(data, name)
        return export_masked(values, missing, name)
    # A table arrives as a column of structs.
    names = [column_name(field.name, name) for field in data.type]
    frame = Frame(list(map(as_column, data.flatten(), names)), len(data))
    # Reducing in pieces exports it again, and a stream may be readable only once.
    if isinstance(given, Sized):
        return export_frame(frame, name)
    return export_masked(*frame.joined(), name)
