"""`out=` that overlaps itself or an input, or that cannot be written directly."""

import re

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import gpureduce as gr
from oracle import assert_same_bits
from places import run_python

MEBIBYTE = 2**20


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
