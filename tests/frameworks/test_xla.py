"""Every function under JAX's jit, grad, jvp, vmap and scan."""

import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import calls
import gpureduce as gr
import oracle
from calls import DIFFERENTIABLE, DROP, EVERY, WITH_MAPS, W, X, parts
from gpureduce import _core
from oracle import assert_same_bits
from places import run_python

START = [_core.XLA_WORDS_TAG, 0, 0]
ROOT = Path(__file__).parents[2]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def put(request, jax):
    with jax.default_device(jax.devices(request.param)[0]):
        yield jax.numpy.asarray


@pytest.fixture
def _wide(jax):
    with jax.enable_x64():
        yield


wide = pytest.mark.usefixtures("_wide")


def host(results):
    return tuple(map(np.asarray, parts(results)))


def bound(name, put, dtype="float64"):
    held = calls.constants(put, dtype)
    return lambda x, w: parts(EVERY[name](x, w, held))


def plain(name, x=X, w=W):
    return host(bound(name, np.array, x.dtype)(x, w))


@wide
@pytest.mark.parametrize("name", EVERY)
def test_jit_vmap_and_scan(jax, put, name):
    call, xs, ws = bound(name, put), np.stack([X, X[::-1] * 3]), np.stack([W, W[::-1]])

    def transformed(xs, ws):
        return (
            jax.lax.scan(lambda _, own: (None, call(*own)), None, (xs, ws))[1],
            jax.vmap(call, (1, None))(xs.swapaxes(0, 1), ws[0]),
            jax.vmap(call, (None, 0))(xs[0], ws),
        )

    inputs = [zip(xs, ws, strict=True), [(x, W) for x in xs], [(X, w) for w in ws]]
    for found, pairs in zip(jax.jit(transformed)(put(xs), put(ws)), inputs, strict=True):
        members = [plain(name, *pair) for pair in pairs]
        assert_same_bits(host(found), tuple(map(np.stack, zip(*members, strict=True))))


@wide
@pytest.mark.parametrize("name", DIFFERENTIABLE | WITH_MAPS)
def test_gradients_of_both_modes(jax, put, name):
    from jax.test_util import check_grads

    check_grads(jax.jit(bound(name, put)), (put(X), put(W)), order=1, eps=1e-7)


@wide
@pytest.mark.parametrize("name", ["std", "logsumexp", "sparse product", "cumsum of terms"])
def test_gradients_of_the_second_order_and_without_jit(put, name):
    from jax.test_util import check_grads

    call = bound(name, put)
    check_grads(lambda x, w: call(put(x), put(w)), (put(X), put(W)), order=2, eps=1e-6)


@pytest.mark.parametrize(
    "name", ["var", "quantile linear", "sorted group_last", "logsumexp", "histogram", "waves"]
)
def test_gradients_without_64_bit_mode(jax, put, name):
    def gradients(dtype):
        call = bound(name, put, dtype)
        inputs = (put(own.astype(np.float32).astype(dtype)) for own in (X, W))
        return jax.jit(jax.grad(lambda x, w: gr.norm(call(x, w)[0]), (0, 1)))(*inputs)

    narrow = host(gradients("float32"))
    with jax.enable_x64():
        for own, other in zip(narrow, host(gradients("float64")), strict=True):
            assert own.dtype == np.float32
            np.testing.assert_allclose(own, other, atol=1e-5)


def test_wide_results_are_rounded_once_to_what_jax_holds(jax, put):
    def results(x, n):
        return gr.count_gt(x, 0), gr.argmax(x), gr.mean(n), gr.group_sum(x, [0, 0, 1], **DROP)

    x, n = np.float32([1, 5, -2]), np.int32([2**30, 2**30, 2**30 + 194])
    expected = np.int32(2), np.int32(1), np.float32(2**30 + 128), np.float32([6, -2, 0, 0])
    assert_same_bits(host(jax.jit(results)(put(x), put(n))), expected)
    with pytest.raises(TypeError, match="float64 values that JAX would round"):
        jax.jit(lambda a: gr.dot(a, [0.1, 0.2, 0.3]))(put(x))


def test_subnormal_numbers_survive_the_modes_of_xlas_threads(jax, put):
    tiny = np.float32([1e-45, 3e-45, 1e-40])
    assert_same_bits(host(jax.jit(gr.sum)(put(tiny))), (oracle.total(tiny),))


def test_the_sums_of_a_backward_pass_are_exact(jax, put):
    cancelling, ones = np.float32([2**30, 3, -(2**30), 2**-10, 1, -4]), np.ones(6, np.float32)
    repeated = gr.Groups.from_offsets(np.arange(7), np.zeros(6, int))
    for forward in [
        lambda b: gr.map(np.add, ones, b).evaluate(),
        lambda b: gr.group_sum(b, repeated),
        lambda b: jax.vmap(lambda a: gr.dot(a, b))(put(ones[:, None])),
    ]:
        pull_back = jax.vjp(jax.jit(forward), put(ones[:1]))[1]
        assert_same_bits(host(pull_back(put(cancelling))), (oracle.total(cancelling).reshape(1),))


def test_a_large_call_is_ordered_with_xlas_own_work(jax, put):
    values = np.random.default_rng(0).normal(size=(1 << 16, 32)).astype(np.float32)
    labels = np.arange(1 << 16, dtype=np.int32) * 7 % 5000

    def model(x, own):
        return gr.median(gr.group_sum(x * 2, own, 5000, mode="drop") * 4, 0) * 2

    compiled, expected = jax.jit(model), model(values, labels)
    for found in [compiled(put(values), put(labels)) for _ in range(10)]:
        assert_same_bits(host(found), (expected,))
    assert "callback" not in compiled.lower(values, labels).as_text()


def test_shard_map_knows_which_results_vary(jax, put):
    x, weights = put(X.astype(np.float32)), put(np.float32([1, 2, 4]))
    mesh = jax.sharding.Mesh(np.array(list(x.devices())), ("rows",))

    def on_shards(out_specs):
        specs = {"in_specs": (jax.P("rows"), jax.P()), "out_specs": out_specs}
        return jax.shard_map(lambda a, w: gr.vecdot(a, w), mesh=mesh, **specs)

    found = jax.grad(lambda a, w: on_shards(jax.P("rows"))(a, w).sum(), (0, 1))(x, weights)
    assert_same_bits(host(found), (np.tile(weights, (7, 1)), oracle.total(np.asarray(x), 0)))
    with pytest.raises(ValueError, match="out_specs"):
        on_shards(jax.P())(x, weights)


def test_groups_made_inside_a_trace(jax, put):
    def model(x, labels, offsets):
        ranges = gr.Groups.from_offsets(offsets, labels, mode="drop")
        return gr.group_max(x, gr.Groups(labels, **DROP), fill=0), gr.group_sum(x, ranges)

    inputs = X.astype(np.float32), np.int32([2, 0, 9, 2, 0, 2, 1]), np.int32([0, 2, 7])
    assert_same_bits(host(jax.jit(model)(*map(put, inputs))), model(*inputs))


def test_what_needs_the_data_is_refused(jax, put):
    x, labels = put(np.ones(3, np.float32)), put(np.int32([0, 1, 5]))
    for message, call in [
        ("size=", lambda a, own: gr.group_sum(a, own, mode="drop")),
        ('mode="drop"', lambda a, own: gr.group_sum(a, own, 6)),
        ('mode="drop"', lambda a, own: gr.Groups.from_offsets(own)),
        ("minlength=", lambda a, own: gr.bincount(own)),
        ("range=", lambda a, own: gr.histogram(a)),
        ("stack a list", lambda a, own: gr.sum([a, a])),
        ("Accumulator", lambda a, own: gr.Accumulator().add(a)),
        ("out= cannot", lambda a, own: gr.sum(a, out=np.zeros(()))),
    ]:
        with pytest.raises(TypeError, match=message):
            jax.jit(call)(x, labels)
    with pytest.raises(jax.errors.JaxRuntimeError, match="5"):
        jax.jit(lambda own: gr.bincount(own, minlength=2))(labels).block_until_ready()


@pytest.mark.parametrize("words", [[], [*START, 1, -1, *[0] * 11, 3, 99, 0], [*START, 2**40]])
def test_a_malformed_call_is_an_error(jax, put, words):
    jax.jit(gr.sum)(put([1.0]))
    call = jax.ffi.ffi_call("gpureduce_step", jax.ShapeDtypeStruct((1,), "float32"))
    with pytest.raises(jax.errors.JaxRuntimeError, match="malformed"):
        call(put([1.0]), operation="sum", words=np.array(words, np.int64)).block_until_ready()


def test_a_program_of_another_release_is_an_error(jax, put):
    from gpureduce._autodiff.primitive import Primitive
    from gpureduce._integrations.jax.words import words_of

    jax.jit(gr.sum)(put([1.0]))
    code = _core.TYPE_NAMES.index("float32")
    words = words_of(Primitive("sum", code, (-1,), layout=(("x", 1),)), 0, code)
    call = jax.ffi.ffi_call("gpureduce_step", jax.ShapeDtypeStruct((1,), "float32"))
    assert call(put([1.0, 2]), operation="sum", words=words).tolist() == [3]
    words[0] += 1
    with pytest.raises(jax.errors.JaxRuntimeError, match="release"):
        call(put([1.0, 2]), operation="sum", words=words).block_until_ready()


def test_an_integer_that_jax_cannot_hold_is_an_error(jax, put):
    for call, values in [
        (gr.sum, np.full(20_000_000, 255, np.uint8)),
        (gr.cumsum, np.int32([2**30] * 2)),
        (lambda a: gr.sum(a, dtype="int64"), np.int32([2**30] * 2)),
        (lambda a: gr.map(lambda n: n.astype(np.int64) * 4, a).evaluate(), np.int32([2**30])),
    ]:
        with pytest.raises(jax.errors.JaxRuntimeError, match="does not fit"):
            jax.jit(call)(put(values)).block_until_ready()
    assert jax.jit(lambda a: gr.sum(a, dtype="int32"))(put(np.int32([2**30] * 4))) == 0


def test_a_computed_label_that_jax_cannot_hold_is_out_of_range(jax, put):
    def counts(x):
        return gr.group_count(x, gr.map(lambda v: v.astype(np.int64), x), **DROP)

    assert jax.jit(counts)(put(np.float32([1, np.nan, 2**32, 3]))).tolist() == [0, 1, 0, 1]


@pytest.mark.parametrize("name", ["mean", "var", "std", "max", "median", "last"])
def test_an_empty_group_makes_no_nan_on_the_way(jax, put, name):
    function, x = getattr(gr, f"group_{name}"), put(np.float32([1, 3, 5, 9]))
    gradient = jax.grad(lambda a: gr.sum(function(a, [0, 0, 2, 2], fill=0, **DROP)))
    expected = gradient(x)
    with jax.debug_nans():
        assert_same_bits(gradient(x), expected)


SHARDED = """
import jax, jax.numpy as jnp, numpy as np, gpureduce as gr
x = jnp.arange(32.0).reshape(8, 4)
calls = [gr.sum, gr.var, gr.median, gr.logsumexp, lambda a: gr.sum(jax.vmap(gr.norm)(a))]
gradients = [jax.grad(call)(x).tolist() for call in calls]
for kind in (jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit):
    mesh = jax.make_mesh((4,), ("rows",), axis_types=(kind,))
    sharded, whole = (jax.device_put(x, jax.NamedSharding(mesh, jax.P(*s))) for s in (["rows"], []))
    for given in (x, sharded, whole):
        assert (sharded - gr.mean(given, 0))[:, 1].tolist() == list(range(-14, 15, 4))
    with jax.set_mesh(mesh):
        assert [jax.jit(jax.grad(call))(sharded).tolist() for call in calls] == gradients
print("done")
"""


def test_arrays_on_several_devices(jax):
    assert run_python(SHARDED, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4") == "done"


def test_an_older_jax_is_told_the_least_version(jax):
    code = """
import jax, gpureduce as gr
jax.__version__ = "0.8.0"
print(gr.sum(jax.numpy.ones(2)))
try:
    jax.jit(gr.sum)(jax.numpy.ones(2))
except RuntimeError as error:
    print(error)
"""
    assert run_python(code, JAX_PLATFORMS="cpu").startswith(
        "2.0\ngpureduce under a JAX transform needs JAX 0.10.2"
    )


_FIELDS = {
    ("frame", "CallFrame"): "api=api context=ctx arguments=args results=rets attributes=attrs",
    ("api", "Api"): "make_error=XLA_FFI_Error_Create get_stream=XLA_FFI_Stream_Get",
    ("buffer", "Buffer"): "type=dtype data=data ndim=rank extent=dims",
    ("buffers", "Args"): "count=size buffer=args",
    ("buffers", "Rets"): "count=size buffer=rets",
    ("attributes", "Attrs"): "count=size kinds=types value=attrs",
    ("string", "ByteSpan"): "text=ptr length=len",
    ("array", "Array"): "type=dtype length=size data=data",
    ("failure", "Error_Create_Args"): "message=message code=errc",
    ("stream_query", "Stream_Get_Args"): "context=ctx stream=stream",
    ("metadata", "Metadata"): "version.major=api_version.major_version traits=traits",
    ("extension", "Metadata_Extension"): "kind=extension_base.type metadata=metadata",
}
_NUMBERS = {
    "METADATA": "Extension_Metadata",
    "ARRAY": "AttrType_ARRAY",
    "STRING": "AttrType_STRING",
    **{n: f"Error_Code_{n}" for n in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "INTERNAL")},
}


def test_our_declarations_agree_with_xlas_header(jax):
    claims = [
        f"offsetof(gr_ffi_{ours}, {own}) == offsetof(XLA_FFI_{theirs}, {other})"
        for (ours, theirs), pairs in _FIELDS.items()
        for own, other in re.findall(r"(\S+)=(\S+)", pairs)
    ]
    claims += [f"(int)GR_FFI_{ours} == (int)XLA_FFI_{theirs}" for ours, theirs in _NUMBERS.items()]
    lines = [
        '#include "xla/ffi/api/c_api.h"',
        '#include "xla/ffi.h"',
        '#define SAME(name, number, _) _Static_assert(XLA_FFI_DataType_##name == number, "");',
        "GR_FFI_TYPES(SAME)",
        *(f'_Static_assert({claim}, "");' for claim in claims),
    ]
    command = [
        "cc",
        "-fsyntax-only",
        f"-I{jax.ffi.include_dir()}",
        f"-I{ROOT / 'csrc'}",
        "-xc",
        "-",
    ]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
