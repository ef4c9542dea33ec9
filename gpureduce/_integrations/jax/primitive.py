"""Registers gpureduce's primitive with JAX, and its handlers with XLA."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend import core
from jax.interpreters import ad, batching, mlir

from gpureduce import _core
from gpureduce._api.groups import register_with_jax
from gpureduce._arrays.adapter import require_version
from gpureduce._autodiff.batches import run_batch
from gpureduce._autodiff.builder import Builder, code_of
from gpureduce._autodiff.derivatives import Seeds, is_differentiable, pull_back, push_forward
from gpureduce._autodiff.primitive import (
    Applied,
    Body,
    Primitive,
    from_text,
    shape_of_results,
    to_text,
    unflatten,
    with_length,
)
from gpureduce._autodiff.sparse import Cut, run_in_parts
from gpureduce._base.dtypes import INT32, is_float, numpy_dtype, type_code
from gpureduce._integrations.jax.words import words_of
from gpureduce._map.expression import Expression
from gpureduce._map.operands import Shape

require_version("gpureduce under a JAX transform", "JAX", jax.__version__, "0.10.2")

_TARGET = "gpureduce_step"  # saved programs hold this name
_registered = core.Primitive(_TARGET)
_registered.multiple_results = True


class _Jax:
    """The `Framework` of gpureduce._autodiff.primitive."""

    xp = jnp
    length = int
    detach = staticmethod(jax.lax.stop_gradient)
    complex = staticmethod(jax.lax.complex)

    def run(
        self, primitive: Primitive, arrays: Sequence[jax.Array], size: int, drops_axes: bool = False
    ) -> Sequence[jax.Array]:
        # Under shard_map, the results vary over each mesh axis that any operand varies over.
        each = [jax.typeof(array).manual_axis_type.varying for array in arrays]
        lacking = [tuple(frozenset().union(*each) - axes) for axes in each]
        alike = [
            jax.lax.pcast(array, axes, to="varying") if axes else array
            for array, axes in zip(arrays, lacking, strict=True)
        ]
        results: Sequence[Any] = _registered.bind(*alike, text=to_text(primitive), size=size)
        return results

    def owns(self, given: object) -> bool:
        return isinstance(given, jax.Array | jax.core.Tracer)

    def adopt(self, array: object, like: object) -> jax.Array:
        """A primitive's types have no sharding. JAX shards a gathered array's gradient again."""
        held = jnp.asarray(array)
        sharding = jax.typeof(held).sharding
        return jax.reshard(held, sharding.update(spec=jax.P())) if any(sharding.spec) else held

    def held_code(self, code: int) -> int:
        return type_code(jax.dtypes.canonicalize_dtype(numpy_dtype(code)), "the result")

    def filled(self, shape: Shape, value: int, code: int, like: object) -> jax.Array:
        return jnp.full(shape, value, numpy_dtype(self.held_code(code)))

    def arange(self, length: int, like: object) -> jax.Array:
        return jnp.arange(length)

    def unread(self, shape: Shape, like: object) -> jax.Array:
        return jnp.zeros(shape, bool)

    def is_last_pass(self, like: object) -> bool:
        return False

    def can_wait(self, arrays: Sequence[object]) -> bool:
        return False

    def loop(self, function: Body, arrays: Sequence[jax.Array]) -> Sequence[jax.Array]:
        results: Sequence[Any] = jax.lax.map(function, list(arrays))
        return results


FRAMEWORK = _Jax()


def _describe(*arrays: Any, text: str, size: int) -> list[Any]:
    primitive = from_text(text)
    shape, dtype = shape_of_results(primitive, arrays, size), numpy_dtype(primitive.code)
    whole = arrays[0].sharding.update(spec=jax.P())
    made = arrays[0].update(shape=shape, dtype=dtype, weak_type=False, sharding=whole)
    return [made] * primitive.results


def _take(array: jax.Array, labels: jax.Array, axis: int) -> jax.Array:
    length, labels = array.shape[axis], labels.astype(int)
    if length == 0:
        return jnp.zeros(with_length(array.shape, (axis,), len(labels)), array.dtype)
    return jnp.take(array, jnp.where(labels < 0, length, labels), axis, mode="fill", fill_value=0)


def _sort(labels: jax.Array, size: int) -> jax.Array:
    """The engine's offsets are int64, which JAX may not hold. So each comes as two halves."""
    halves = 2 * (size + 1)
    room = jax.typeof(labels).update(shape=(halves + len(labels),), dtype=jnp.dtype("int32"))
    words = words_of(Primitive("Groups", INT32, layout=(("x", 1),)), size, INT32)
    both = jax.ffi.ffi_call(_TARGET, room)(labels, operation="sort", words=words)
    return jnp.concatenate([both[:halves:2], both[halves:]])


class _Executor(_Jax):
    """The `Executor` of gpureduce._autodiff.sparse."""

    def run(
        self, primitive: Primitive, arrays: Sequence[jax.Array], size: int, drops_axes: bool = False
    ) -> Sequence[jax.Array]:
        return _lowered(*arrays, text=to_text(primitive), size=size)

    def in_slabs(
        self, function: Callable[[Cut], jax.Array], length: int, step: int, axis: int
    ) -> jax.Array:
        def of_slab(start: jax.Array) -> jax.Array:
            found = function(lambda array, along: _take(array, start + jnp.arange(step), along))
            return jnp.moveaxis(found, axis, 0)

        slabs = jax.lax.map(of_slab, jnp.arange(0, length, step))
        return jnp.moveaxis(jax.lax.collapse(slabs, 0, 2)[:length], 0, axis)

    def overwrite(self, array: jax.Array, terms: Expression) -> jax.Array:
        return Builder(self, array).stored(terms)


def _lowered(*arrays: jax.Array, text: str, size: int) -> Sequence[jax.Array]:
    primitive = from_text(text)
    if primitive.name == "take":
        return [_take(arrays[0], arrays[1], primitive.axes[0])]
    if primitive.name == "broadcast":
        return [jnp.broadcast_to(arrays[0], shape_of_results(primitive, arrays, size))]
    if primitive.name == "sort":
        return [_sort(arrays[0], size)]
    if primitive.is_compound:
        return [run_in_parts(_Executor(), primitive, unflatten(primitive, arrays), size)]
    x_code = primitive.code
    if primitive.initial is not None:
        x_code = code_of(unflatten(primitive, arrays)["x"])
    words = words_of(primitive, size, x_code)
    call = jax.ffi.ffi_call(_TARGET, _describe(*map(jax.typeof, arrays), text=text, size=size))
    results: Sequence[Any] = call(*arrays, operation=primitive.name, words=words)
    return results


def _jvp(arrays: Any, tangents: Any, *, text: str, size: int) -> tuple[Any, Any]:
    primitive, results = from_text(text), _registered.bind(*arrays, text=text, size=size)
    given = [
        tangent if type(tangent) is not ad.Zero and is_float(code_of(array)) else None
        for array, tangent in zip(arrays, tangents, strict=True)
    ]
    found: Seeds = [None] * primitive.results
    if is_differentiable(primitive):
        applied = Applied(FRAMEWORK, primitive, [jnp.asarray(a) for a in arrays], size)
        found = push_forward(applied, results, given)
    pairs = zip(found, results, strict=True)
    return results, [ad.Zero(jax.typeof(r).to_tangent_aval()) if t is None else t for t, r in pairs]


def _transpose(gradients: Any, *arrays: Any, text: str, size: int) -> Seeds:
    """The primitive is linear in the arrays that are unknown, so any values serve for them."""
    primitive, wanted = from_text(text), [ad.is_undefined_primal(array) for array in arrays]
    known = [
        ad.instantiate_zeros(ad.Zero(array.aval)) if is_unknown else jnp.asarray(array)
        for array, is_unknown in zip(arrays, wanted, strict=True)
    ]
    given = [None if type(gradient) is ad.Zero else jnp.asarray(gradient) for gradient in gradients]
    applied = Applied(FRAMEWORK, primitive, known, size)
    return pull_back(applied, [None] * primitive.results, given, wanted)


def _batch(arrays: Any, axes: Any, *, text: str, size: int) -> tuple[Any, Any]:
    held = [FRAMEWORK.adopt(array, None) for array in arrays]
    results, axis = run_batch(Applied(FRAMEWORK, from_text(text), held, size), axes)
    # vmap expects the batch to leave with the sharding that it came with.
    given = (
        jax.typeof(a).sharding.spec[at]
        for a, at in zip(arrays, axes, strict=True)
        if at is not None
    )
    if (mesh_axis := next(filter(None, given), None)) is not None:
        spec = jax.P(*[None] * axis, mesh_axis)
        results = [jax.reshard(r, jax.typeof(r).sharding.update(spec=spec)) for r in results]
    return results, [axis] * len(results)


register_with_jax()
for _platform, _handler in _core.xla_handlers().items():
    jax.ffi.register_ffi_target(_TARGET, _handler, _platform)
_registered.def_abstract_eval(_describe)
_registered.def_impl(jax.jit(_lowered, static_argnames=("text", "size")))
mlir.register_lowering(_registered, mlir.lower_fun(_lowered))
ad.primitive_jvps[_registered] = _jvp
ad.primitive_transposes[_registered] = _transpose
batching.primitive_batchers[_registered] = _batch
