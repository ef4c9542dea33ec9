"""JAX, through DLPack: its CUDA Array Interface does not wait for the array to be computed."""

import jax
import numpy as np

from gpureduce._arrays.adapter import TRACED, Adapter, Made, Shape, cannot_wait
from gpureduce._arrays.adapters.generic import export_dlpack
from gpureduce._arrays.device_array import DeviceArray
from gpureduce._base.dtypes import COMPLEX128, FLOAT64, INT64, UINT64, numpy_dtype, type_code
from gpureduce._base.streams import LEGACY_STREAM

_WIDE_CODES = {INT64, UINT64, FLOAT64, COMPLEX128}


class _Result(DeviceArray):
    """JAX releases a buffer only when its work on it has ended, so freeing need not wait."""

    __slots__ = ()

    def _lend(self, stream: int | None) -> None:
        super()._lend(stream)
        self._memory.lent = False


def _gathered(array: jax.Array, name: str) -> jax.Array:
    if array.is_fully_replicated:
        return array.addressable_data(0)
    if not array.is_fully_addressable:
        raise ValueError(f"{name} has shards in other processes; call gpureduce under jax.jit")
    with jax.ensure_compile_time_eval():
        return jax.device_put(array, array.addressable_shards[0].device)


def export(array: jax.Array, name: str, _stream: int) -> object:
    if name == "out":
        raise TypeError("out cannot be a JAX array, as those are immutable")
    if isinstance(array, jax.core.Tracer):
        if not all(type(n) is int for n in array.shape):
            raise TypeError(f"{name} has a symbolic shape, which gpureduce does not take")
        return TRACED, cannot_wait(name, "JAX"), array.shape, type_code(array.dtype, name)
    if array.is_deleted():
        raise ValueError(f"{name} is a JAX array that has been deleted or donated")
    if len(array.sharding.device_set) > 1:
        array = _gathered(array, name)
    # A result's memory is freed on this stream, so it must be one that is never destroyed.
    return export_dlpack(array, name, LEGACY_STREAM)


def empty(_like: jax.Array, shape: Shape, code: int, ordinal: int, stream: int) -> Made:
    # Without 64-bit mode, JAX would silently narrow it.
    if code in _WIDE_CODES and jax.dtypes.canonicalize_dtype(np.float64) != np.float64:
        return None
    if ordinal < 0:
        on_host = np.empty(shape, numpy_dtype(code))
        return on_host, on_host.ctypes.data
    result = _Result._empty(shape, code, ordinal, stream)
    return result, result._pointer


def deliver(result: object, like: jax.Array) -> object:
    """The result goes wherever JAX's own would, so that it can meet the same arrays."""
    place = like.sharding
    with jax.ensure_compile_time_eval():
        if isinstance(result, DeviceArray) and all(result.shape):
            made = jax.dlpack.from_dlpack(result)
        else:
            made = jax.device_put(np.asarray(result), like.addressable_shards[0].device)
        if isinstance(place, jax.sharding.NamedSharding):
            return jax.device_put(made, type(place)(place.mesh, jax.sharding.PartitionSpec()))
    # JAX has no public way to make an array on a GPU that is free to move.
    return (
        made if like.committed else type(made)(made.aval, made.sharding, made._arrays, False, True)
    )


ARRAY_TYPES = (jax.Array, jax.core.Tracer)
ADAPTER = Adapter(
    export, empty, deliver, traced_by=lambda a: "jax" if isinstance(a, jax.core.Tracer) else None
)
