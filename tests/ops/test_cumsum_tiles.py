"""A GPU cuts lines into tiles. These lines are too long for the oracle, so the CPU is the judge."""

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from places import outcome

# A tile has 32 KiB. Rows share one, fill one or take several; so do columns, unless they are short.
SHAPES = [
    *[((3000, 3), 1), ((70, 129), 1), ((3, 4096), 1), ((2, 17_001), 1), ((2, 8192), 1)],
    *[((3, 1100), 0), ((64, 70), 0), ((65, 130), 0), ((2400, 18), 0), ((9001, 2), 0)],
    *[((2, 300, 19), 1), ((8500, 17), 0)],
]


def check(place, array, axis, function=gr.cumsum, **options):
    expected = outcome(function, array, axis, device="cpu", **options)
    found = place(function, array, axis, **options)
    assert_same_bits(found, expected, (array.shape, array.strides, array.dtype, axis))


@pytest.mark.sweep
@over("dtype", [*bank.FLOATS, np.dtype("int32"), np.dtype("int64")])
def test_every_way_to_cut_lines(gpu_place, both_passes, dtype):
    for shape, axis in SHAPES:
        check(gpu_place, bank.make(bank.ordinary, shape, dtype), axis)


@pytest.mark.sweep
@over("dtype", bank.FLOATS)
@over("values", bank.FLOAT_VALUES)
def test_hard_values_in_tiles(gpu_place, values, dtype):
    function = gr.nancumsum if values is bank.holed else gr.cumsum
    for shape, axis in [SHAPES[1], SHAPES[3], SHAPES[8]]:
        check(gpu_place, bank.make(values, shape, dtype), axis, function)


@pytest.mark.sweep
@over("dtype", bank.ONE_OF_EACH_SIZE)
def test_layouts_masks_and_outs(gpu_place, dtype):
    for shape, axis in [SHAPES[1], SHAPES[3], SHAPES[7]]:
        array = bank.make(bank.ordinary, shape, dtype)
        expected = outcome(gr.cumsum, array, axis, dtype, device="cpu")
        for layout in (bank.shifted, bank.padded, bank.backwards):
            found = gpu_place(gr.cumsum, layout(array), axis, dtype, layout(np.ones_like(array)))
            assert_same_bits(found, expected, (shape, layout.__name__))
        check(gpu_place, bank.shifted(array), axis)
        check(gpu_place, array, axis, where=bank.masks(shape)[0])


@pytest.mark.sweep
@over("dtype", bank.FLOATS[2:])
def test_what_one_part_holds_reaches_all_later_ones(gpu_place, dtype):
    limits = np.finfo(dtype)
    line = np.ones(40_000, dtype)
    for early, late in [
        (limits.max, -limits.max),
        (np.inf, -np.inf),
        (limits.smallest_subnormal, 0),
    ]:
        line[[5, 9000]], line[[-9000, -20]] = early, late
        check(gpu_place, line, 0)


def test_a_tie_that_a_tiny_element_decides_needs_no_exact_pass(gpu_place, first_pass):
    line = np.r_[2**24, 2.0**-40, np.ones(9000)].astype(np.float32)
    before = gpu_place.exact_outputs()
    check(gpu_place, line, 0)
    assert gpu_place.exact_outputs() == before


@pytest.mark.sweep
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_chunks_start_from_their_carry_ins(gpu_place, both_passes, dtype):
    dask_array = pytest.importorskip("dask.array")
    for shape, axis in [
        ((5, 100), 1),
        ((40, 300), 1),
        ((2, 17_001), 1),
        ((300, 40), 0),
        ((1200, 33), 0),
    ]:
        array = bank.make(bank.few, shape, np.dtype(dtype))
        chunks = dask_array.from_array(array, {axis: shape[axis] // 2, 1 - axis: -1})
        found = gr.cumsum(chunks, axis, dtype, device="cuda").compute(scheduler="sync")
        assert_same_bits(found, gr.cumsum(array, axis, dtype, device="cpu"))


@pytest.mark.hardware
@over("dtype", bank.FLOATS)
@over("values", [bank.ordinary, bank.cancelling])
def test_thousands_of_blocks_that_wait_for_one_another(values, dtype):
    line = bank.make(values, (1 << 20,), dtype)
    line = np.tile(line, 12 if values is bank.ordinary else 2)
    for shape in [(-1,), (-1, 2), (-1, 64), (-1, 4096)]:
        array = line.reshape(shape)
        assert_same_bits(gr.cumsum(gr.to_device(array), 0), gr.cumsum(array, 0, device="cpu"))
