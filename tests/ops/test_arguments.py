"""axis=, keepdims=, dtype=, out= and where=, and what is refused."""

import inspect
import itertools
import operator

import numpy as np
import pytest
from numpy.exceptions import AxisError

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import Mirror

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))


def test_the_public_names_and_signatures():
    shared = "where=True, device=None, stream=None"
    usual = f"(a, axis=None, dtype=None, out=None, keepdims=False, *, {shared})"
    signatures = {
        "count_leq": f"(x, y, out=None, *, axis=None, keepdims=False, strategy='auto', {shared})",
        "sum": usual,
        "mean": usual,
        "sum_columns": f"(a, out=None, *, dtype=None, strategy='auto', {shared})",
        "mean_vector": f"(field, out=None, *, dtype=None, {shared})",
        "to_device": "(a, device='cuda')",
    }
    for name, expected in signatures.items():
        parameters = inspect.signature(getattr(gr, name)).parameters.values()
        bare = [parameter.replace(annotation=inspect.Parameter.empty) for parameter in parameters]
        assert str(inspect.Signature(bare)) == expected
    assert {name for name in dir(gr) if name[0] != "_"} == set(gr.__all__) - {"__version__"}


@pytest.mark.parametrize("axis", [None, 0, -1, np.int8(1), (2, 0), (-1, 1), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_shapes_follow_numpy(place, axis, keepdims):
    shape = np.sum(CUBE, axis, keepdims=keepdims).shape
    actual = place(gr.mean, CUBE, axis, keepdims=keepdims)
    assert_same_bits(actual, oracle.mean(CUBE, axis).reshape(shape))
    assert isinstance(actual, np.ndarray if shape else np.float64)
    assert place(gr.count_leq, CUBE, 0, axis=axis, keepdims=keepdims).shape == shape


def test_scalars_and_lists():
    assert_same_bits(gr.sum(2.5), np.float64(2.5))
    assert_same_bits(gr.sum(np.int8(3), axis=0), np.int64(3))
    assert_same_bits(gr.sum([]), np.float64(0))
    assert_same_bits(gr.sum([1, 2, 4], where=[1, 0, 1]), np.int64(5))
    assert [gr.count_leq(*pair) for pair in [(1, 2), (2.5, 2), (2**53 + 1, 2.0**53)]] == [1, 0, 0]


@pytest.mark.parametrize("layout", bank.LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_out_of_any_layout_is_overwritten(place, layout, dtype):
    out = layout(np.full((3, 5), 7, dtype))
    actual = place(gr.sum, CUBE, 1, out=out)
    assert_same_bits(actual.astype(dtype), oracle.total(CUBE, 1, dtype))
    assert place.name == "resident" or actual is out


def test_a_whole_result_fits_a_scalar_or_one_element(place):
    for shape in [(), (1,)]:
        assert_same_bits(place(gr.sum, np.ones((2, 3)), out=np.ones(shape)), np.full(shape, 6.0))
    kept = place(gr.sum, np.ones((2, 3)), out=np.ones((1, 1)), keepdims=True)
    assert_same_bits(kept, [[6.0]])


def test_the_type_of_out_decides_the_one_rounding(place):
    values = np.float64([1, 2**-24, 2**-60])
    out = place(gr.sum, values, dtype=np.float64, out=np.zeros((), np.float32))
    assert_same_bits(out, np.float32(1 + 2**-23))
    assert_same_bits(place(gr.count_leq, np.zeros(300), 0, np.zeros(1, np.uint8)), np.uint8([44]))


@pytest.mark.parametrize("shape", [(6, 6), (1100, 1100)])
def test_out_may_overlap_the_input(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    expected = oracle.total(array[:, :1], 0) + shape[0] * np.arange(shape[1])
    gr.sum(array, 0, out=array[::-1, -1])
    assert_same_bits(array[::-1, -1], expected)


@pytest.mark.gpu
def test_out_may_overlap_the_input_on_a_gpu():
    array = bank.make(bank.ordinary, (300, 300), np.dtype("float32"))
    resident = gr.to_device(array)
    gr.sum(resident, 1, out=resident[-1, ::-1])
    assert_same_bits(resident[-1, ::-1], oracle.total(array, 1))
    staged = array.copy()
    gr.sum(staged, 1, out=staged[0], device="cuda")
    assert_same_bits(staged[0], oracle.total(array, 1))


@pytest.mark.gpu
@pytest.mark.parametrize("device", [None, "cpu", "cuda"])
def test_host_input_with_out_on_a_gpu(device):
    out = gr.to_device(np.zeros((3, 4)))
    assert gr.sum(CUBE, 2, out=out, device=device) is out
    assert_same_bits(out, oracle.total(CUBE, 2))


@pytest.mark.gpu
def test_host_operands_beside_a_gpu_one():
    resident, where, out = gr.to_device(CUBE), CUBE > 0, np.zeros((3, 4))
    assert gr.sum(resident, 2, out=out, where=where) is out
    assert_same_bits(out, oracle.total(CUBE, 2, where=where))
    assert_same_bits(gr.sum(CUBE, 2, where=Mirror(where)), out)
    counts = gr.count_leq(CUBE[0], resident, axis=0)
    assert isinstance(counts, gr.DeviceArray)
    assert_same_bits(counts, oracle.count_leq(CUBE[0], CUBE, 0))


def test_inputs_are_never_written(place):
    array = CUBE.copy()
    array.flags.writeable = False
    placed = place.put(array)
    place(gr.mean, placed, 1)
    assert_same_bits(placed.read() if place.name == "resident" else array, CUBE)


MATRIX = np.ones((4, 3))
REFUSED = [
    (TypeError, "a has type complex128", gr.nansum, [np.ones(3, complex)], {}),
    (TypeError, "dtype is int32, which cannot hold", gr.sum, [MATRIX, 0], {"dtype": "int32"}),
    (TypeError, "dtype is int64, which cannot hold", gr.mean, [[[1, 2, 3]], 0], {"dtype": int}),
    (TypeError, "use out=", gr.sum, [MATRIX, 0], {"dtype": np.float64(0)}),
    (TypeError, "dtype is not a type", gr.sum, [MATRIX, 0], {"dtype": "nonsense"}),
    (TypeError, "dtype has type <U3", gr.sum, [MATRIX, 0], {"dtype": "U3"}),
    (TypeError, "axis must be", gr.sum, [MATRIX, 1.0], {}),
    (TypeError, "axis must be", gr.sum, [MATRIX, True], {}),
    (TypeError, "axis must be .* pass tuple", gr.sum, [MATRIX, [0]], {}),
    (AxisError, "axis 2 is out of bounds", gr.sum, [MATRIX, 2], {}),
    (AxisError, "axis -3 is out of bounds", gr.mean, [MATRIX, (0, -3)], {}),
    (AxisError, "out of bounds", gr.sum, [MATRIX, 10**30], {}),
    (ValueError, "duplicate", gr.sum, [MATRIX, (0, -2)], {}),
    (ValueError, "a must be 2-D", gr.sum_columns, [np.ones(3)], {}),
    (ValueError, r"field must have a shape \(\.\.\., k\)", gr.mean_vector, [1.0], {}),
    (ValueError, r"y has shape \(4,\), .* \(4, 3\)", gr.count_leq, [MATRIX, np.ones(4)], {}),
    (ValueError, r"where has shape \(4,\)", gr.sum, [MATRIX, 0], {"where": np.ones(4, bool)}),
    (ValueError, "where has shape", gr.sum, [MATRIX, 0], {"where": np.ones((2, 4, 3), bool)}),
    (TypeError, "where must be of type bool", gr.sum, [MATRIX, 0], {"where": MATRIX}),
    (TypeError, "where has type object", gr.sum, [MATRIX, 0], {"where": None}),
    (ValueError, r"out has shape \(3,\), but .* \(4,\)", gr.sum, [MATRIX, 1], {}),
    (ValueError, "strategy must be", gr.sum_columns, [MATRIX], {"strategy": "fast"}),
    (TypeError, "strategy must be a string", gr.sum_columns, [MATRIX], {"strategy": 1}),
    (TypeError, "stream must be", gr.sum, [MATRIX, 0], {"stream": "default"}),
    (ValueError, "not a CUDA stream", gr.sum, [MATRIX, 0], {"stream": -1}),
]


@pytest.mark.parametrize(("error", "message", "function", "args", "options"), REFUSED)
def test_a_refused_call_writes_nothing(place, error, message, function, args, options):
    out = place.put(np.full(3, 7.0))
    with pytest.raises(error, match=message):
        place(function, *args, out=out, **options)
    assert_same_bits(out.read() if place.name == "resident" else out, np.full(3, 7.0))
    assert_same_bits(place(gr.sum, MATRIX, 0, out=out), np.full(3, 4.0))


def test_unusable_outs_are_refused(place):
    read_only = np.zeros(3)
    read_only.flags.writeable = False
    repeating = np.lib.stride_tricks.as_strided(np.zeros(1), (3,), (0,))
    for error, message, out in [
        (ValueError, "out is read-only", read_only),
        (ValueError, "elements overlap", repeating),
        (TypeError, "the type of out is int64", np.zeros(3, np.int64)),
        (TypeError, "out must be an array", [0.0] * 3),
        (TypeError, "out cannot be a masked array", np.ma.zeros(3)),
    ]:
        with pytest.raises(error, match=message):
            place(gr.sum_columns, MATRIX, out)


def test_an_array_in_the_place_of_dtype_is_pointed_to_out():
    with pytest.raises(TypeError, match="use out="):
        gr.sum(MATRIX, 0, np.zeros(3))


@pytest.mark.parametrize("device", ["gpu", "cuda:", "cuda:-1", "cuda:1x", "cpu\0", ""])
def test_unknown_devices_are_refused(device):
    with pytest.raises(ValueError, match="device"):
        gr.sum(MATRIX, device=device)


@pytest.mark.parametrize("name", ["lt", "leq", "eq", "neq", "geq", "gt"])
def test_two_built_in_numbers_compare_exactly(name):
    numbers = [2**70, 2**70 + 1, 2.0**70, -(2**70), 10**400, np.inf, np.nan, 2**53 + 1, 2.0**53, 0]
    relation = getattr(operator, name[:2] if name.endswith("eq") else name)
    for x, y in itertools.product(numbers, repeat=2):
        assert getattr(gr, f"count_{name}")(x, y) == relation(x, y), (x, y)


def test_out_is_refused_only_if_its_axes_meet():
    given, memory = np.arange(12.0).reshape(3, 2, 2), np.zeros(8)
    for strides in [(8, 8), (8, 16), (16, 32)]:
        with pytest.raises(ValueError, match="elements overlap"):
            gr.sum(given, 2, out=np.lib.stride_tricks.as_strided(np.zeros(9), (3, 2), strides))
    woven = np.lib.stride_tricks.as_strided(memory, (3, 2), (16, 24))
    assert gr.sum(given, 2, out=woven).tolist() == [[1, 5], [9, 13], [17, 21]]


def test_a_temporary_for_out_must_fit_in_memory(monkeypatch):
    monkeypatch.setattr("gpureduce._memory._host_bytes", lambda: 100 << 20)
    given, column = np.broadcast_to(0.0, (2**24, 1)), np.zeros(2**24)
    with pytest.raises(MemoryError, match="temporary copy of out"):
        gr.sum(column[:, None], 1, out=column[::-1])
    with pytest.raises(MemoryError, match="the result"):
        gr.minmax(given[: 2**23], 1)


def test_absurd_sizes_are_refused():
    column = np.broadcast_to(np.int8(0), (2**40, 1))
    with pytest.raises(ValueError, match=r"2\*\*63"):
        gr.count_leq(column, column.T)
    with pytest.raises(MemoryError):
        gr.sum(np.broadcast_to(0.0, (2**55, 1)), 1)
