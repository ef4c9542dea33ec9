"""`out=` of any layout, type and device, also where it overlaps itself or an input."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import run_python

CUBE = bank.make(bank.ordinary, (3, 4, 5), np.dtype("float64"))
MEBIBYTE = 2**20


@pytest.mark.sanitized
@pytest.mark.parametrize("layout", bank.LAYOUTS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_out_of_any_layout_is_overwritten(place, layout, dtype):
    out = layout(np.full((3, 5), 7, dtype))
    actual = place(gr.sum, CUBE, 1, out=out)
    assert_same_bits(actual.astype(dtype), oracle.total(CUBE, 1, dtype))
    assert place.name == "resident" or actual is out


@pytest.mark.sanitized
def test_a_whole_result_fits_a_scalar_or_one_element(place):
    for shape in [(), (1,)]:
        assert_same_bits(place(gr.sum, np.ones((2, 3)), out=np.ones(shape)), np.full(shape, 6.0))
    kept = place(gr.sum, np.ones((2, 3)), out=np.ones((1, 1)), keepdims=True)
    assert_same_bits(kept, [[6.0]])


@pytest.mark.sanitized
def test_the_type_of_out_decides_the_one_rounding(place):
    values = np.float64([1, 2**-24, 2**-60])
    out = place(gr.sum, values, dtype=np.float64, out=np.zeros((), np.float32))
    assert_same_bits(out, np.float32(1 + 2**-23))
    assert_same_bits(place(gr.count_leq, np.zeros(300), 0, np.zeros(1, np.uint8)), np.uint8([44]))


@pytest.mark.sanitized
@pytest.mark.parametrize("shape", [(6, 6), (1100, 1100)])
def test_out_may_overlap_the_input(shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    expected = oracle.total(array[:, :1], 0) + shape[0] * np.arange(shape[1])
    gr.sum(array, 0, out=array[::-1, -1])
    assert_same_bits(array[::-1, -1], expected)


@pytest.mark.sanitized
@pytest.mark.gpu
def test_out_may_overlap_the_input_on_a_gpu():
    array = bank.make(bank.ordinary, (300, 300), np.dtype("float32"))
    resident = gr.to_device(array)
    gr.sum(resident, 1, out=resident[-1, ::-1])
    assert_same_bits(resident[-1, ::-1], oracle.total(array, 1))
    staged = array.copy()
    gr.sum(staged, 1, out=staged[0], device="cuda")
    assert_same_bits(staged[0], oracle.total(array, 1))


@pytest.mark.sanitized
@pytest.mark.gpu
@pytest.mark.parametrize("device", [None, "cpu", "cuda"])
def test_host_input_with_out_on_a_gpu(device):
    out = gr.to_device(np.zeros((3, 4)))
    assert gr.sum(CUBE, 2, out=out, device=device) is out
    assert_same_bits(out, oracle.total(CUBE, 2))


MATRIX = np.ones((4, 3))


@pytest.mark.sanitized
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


@pytest.mark.sanitized
def test_out_is_refused_only_if_its_axes_meet():
    given, memory = np.arange(12.0).reshape(3, 2, 2), np.zeros(8)
    for strides in [(8, 8), (8, 16), (16, 32)]:
        with pytest.raises(ValueError, match="elements overlap"):
            gr.sum(given, 2, out=np.lib.stride_tricks.as_strided(np.zeros(9), (3, 2), strides))
    woven = np.lib.stride_tricks.as_strided(memory, (3, 2), (16, 24))
    assert gr.sum(given, 2, out=woven).tolist() == [[1, 5], [9, 13], [17, 21]]


@pytest.mark.sanitized
def test_a_temporary_for_out_must_fit_in_memory(monkeypatch):
    monkeypatch.setattr("gpureduce._base.memory._host_bytes", lambda: 100 << 20)
    given, column = np.broadcast_to(0.0, (2**24, 1)), np.zeros(2**24)
    with pytest.raises(MemoryError, match="temporary copy of out"):
        gr.sum(column[:, None], 1, out=column[::-1])
    with pytest.raises(MemoryError, match="the result"):
        gr.minmax(given[: 2**23], 1)


def temporary_bytes(function, *args, **kwargs):
    found = re.search(r"temporary: (\d+) bytes", gr.explain(function, *args, **kwargs))
    return int(found[1]) if found else 0


def bytes_of(shape, strides, start=0, size=8):
    """Every byte of every element, with repeats."""
    firsts = [start + np.dot(index, strides) for index in np.ndindex(*shape)]
    return [int(first) + byte for first in firsts for byte in range(size)]


@pytest.mark.parametrize(("shape", "strides"), [((2, 2), (8, 12)), ((2, 2, 2), (8, 16, 24))])
def test_an_out_whose_elements_share_bytes_is_refused(shape, strides):
    memory = np.zeros(16)
    with pytest.raises(ValueError, match="elements overlap"):
        gr.sum(np.ones((*shape, 3)), -1, out=as_strided(memory, shape, strides))
    assert not memory.any()


def test_out_is_refused_exactly_when_it_overlaps_itself():
    rng, refused = np.random.default_rng(0), 0
    for _ in range(600):
        shape = tuple(rng.integers(1, 5, rng.integers(1, 5)))
        strides = tuple(4 * rng.integers(-40, 41, len(shape)))
        given, out = rng.normal(size=(*shape, 1)), as_strided(np.zeros(600)[300:], shape, strides)
        touched = bytes_of(shape, strides)
        if len(set(touched)) < len(touched):
            refused += 1
            with pytest.raises(ValueError, match="elements overlap"):
                gr.sum(given, -1, out=out)
        else:
            assert_same_bits(gr.sum(given, -1, out=out), given[..., 0])
    assert 100 < refused < 500


def test_a_temporary_is_used_exactly_when_out_overlaps_an_input():
    rng, shared = np.random.default_rng(1), 0
    for _ in range(400):
        memory = rng.integers(0, 100, 200).astype(float)
        strides, start = tuple(8 * rng.integers(-9, 10, 2)), rng.integers(90, 110)
        step = 8 * rng.choice([-7, -3, -2, 1, 4, 9])
        given, out = (
            as_strided(memory[100:], (4, 3), strides),
            as_strided(memory[start:], (4,), (step,)),
        )
        meets = bool(set(bytes_of((4, 3), strides, 800)) & set(bytes_of((4,), (step,), 8 * start)))
        shared += meets
        assert (temporary_bytes(gr.sum, given, 1, out=out, device="cpu") > 0) == meets
        expected = [sum(row) for row in given.tolist()]
        assert gr.sum(given, 1, out=out).tolist() == expected
    assert 100 < shared < 300


def test_temporaries_are_bounded_unless_outputs_overwrite_one_another():
    table = np.zeros((50_000_000, 3))
    sizes = [
        temporary_bytes(gr.sum, table[:, :2], 1, out=out, device="cpu")
        for out in (table[:, 2], table[:, 0], table[:, 2].view(">f8"), table[::-1, 0])
    ]
    assert sizes[0] == 0
    assert 0 < sizes[1] == sizes[2] <= 32 * MEBIBYTE
    assert sizes[3] == table[:, 0].nbytes


@pytest.mark.large
@pytest.mark.parametrize("rows", [np.s_[:], np.s_[::-1]], ids=["own-rows", "other-rows"])
def test_many_results_may_overwrite_their_inputs(place, rows):
    table = np.arange(10_000_000).reshape(-1, 2)
    expected = table[:, 0] + table[:, 1]
    table = gr.to_device(table) if place.name == "resident" else table
    gr.sum(table, 1, out=table[rows, 0], device=place.device)
    assert_same_bits(np.asarray(table[rows, 0]), expected)


@pytest.mark.large
def test_many_positions_are_all_checked_before_any_is_written(place):
    values = np.zeros((5_000_000, 2), np.float32)
    values[::3, 0] = np.nan
    out = np.full(len(values), 7, np.int8)
    assert_same_bits(place(gr.nanargmax, values, 1, out), np.isnan(values[:, 0]).astype(np.int8))
    values[-1], out[:] = np.nan, 7
    with pytest.raises(ValueError, match="no position"):
        gr.nanargmax(place.put(values), 1, out, device=place.device)
    assert (out == 7).all()


@pytest.mark.large
@pytest.mark.parametrize(
    "call",
    [
        "gr.sum(table[:, :2], 1, out=table[:, 2])",
        "gr.sum(table[:, :2], 1, out=table[:, 0])",
        "gr.nanargmax(table[:, :2], 1, out=table[:, 2].view(np.int32))",
    ],
)
def test_out_is_filled_in_bounded_memory(call):
    code = f"""
import resource, numpy as np, gpureduce as gr
table = np.ones((40_000_000, 3), np.float32)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
{call}
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(run_python(code, GPUREDUCE_DEVICE="cpu", GPUREDUCE_NUM_THREADS="2")) < 100 * 1024
