"""Exact adds from every kind of user's code, and the tally that holds them."""

import copy
import pickle
import shutil
from fractions import Fraction
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import adders
import bank
import gpureduce as gr
import oracle
from bank import over
from gates import new_stream
from gpureduce._api.tally import LAYOUT
from oracle import assert_same_bits
from places import Mirror, run_python

TYPES = [np.dtype("float32"), np.dtype("float64")]
UNCOPIED = 40_000  # a tally of this many cells has one copy of each
NJIT = pytest.param("njit", marks=pytest.mark.uninstrumented)
add_from_c = partial(adders.from_host_c, "c")


class Adder:
    def __init__(self, name, add, device):
        self.name, self.add, self.device = name, add, device

    def tally(self, shape, dtype, index, values, times=1):
        tally = gr.Tally(shape, dtype, self.device)
        self.add(tally, np.asarray(index, np.int64), values, times)
        return tally


def hardware(name):
    return pytest.param(name, marks=pytest.mark.hardware)


@pytest.fixture(params=[*adders.COMPILERS, "python", NJIT, *map(hardware, ["cuda_jit", "nvrtc"])])
def adder(request):
    name = request.param
    if name in adders.COMPILERS:
        if not shutil.which(adders.COMPILERS[name][0]):
            pytest.skip("no such compiler")
        return Adder(name, partial(adders.from_host_c, name), "cpu")
    if name in ("python", "njit"):
        pytest.importorskip("numba")
        return Adder(name, getattr(adders, f"from_{name}"), "cpu")
    request.getfixturevalue("cuda" if name == "cuda_jit" else "cupy")
    return Adder(name, getattr(adders, f"from_{name}"), "cuda")


def filled(device, shape, dtype, index, values):
    """A merge brings adds from the host to a GPU, which the stand-in can run too."""
    tally = gr.Tally(shape, dtype, "cpu")
    add_from_c(tally, np.asarray(index, np.int64), np.asarray(values, dtype))
    return gr.Tally(shape, dtype, device).merge(tally)


def exact_sums(values, index, size, dtype=None):
    return np.array([oracle.total(values[index == cell], dtype=dtype) for cell in range(size)])


def bins_of(tally, words):
    """Return a view of the cells by bin, copy and cell."""
    cells = tally._cells
    planes = words[LAYOUT.HEAD :].reshape(-1, cells.plane_stride)[1:]
    return planes[:, : cells.copies * cells.copy_stride].reshape(len(planes), cells.copies, -1)


def held_by(tally, words, cell):
    bins = bins_of(tally, words)[:, :, cell].astype(object).sum(axis=1)
    spacing, lowest = (16, -149) if tally.dtype == np.float32 else (32, -1074)
    return sum(word << spacing * i for i, word in enumerate(bins)) * Fraction(2) ** lowest


def overwrite(tally, words):
    gr._core.copy_into(tally.cells, words)


@over("dtype", TYPES)
@over("values", [bank.ordinary, *bank.FLOAT_VALUES])
def test_hard_data(adder, values, dtype):
    array = bank.make(values, (7, 150), dtype).ravel()
    index = np.repeat(np.arange(7), 150)
    tally = adder.tally(7, dtype, index, array)
    assert_same_bits(np.asarray(tally.sum()), exact_sums(array, index, 7))
    assert_same_bits(np.asarray(tally.sum()), gr.group_sum(array, index))


def around_float32():
    """Doubles at and beside the ties between float32, from below the least to above the largest."""
    singles = bank.make(bank.any_exponent, (60,), np.dtype("float32")).astype(float)
    ties = np.r_[singles + np.spacing(singles.astype("f4")) / 2.0, np.arange(1, 9) * 2.0**-150]
    ties = np.r_[ties, 2.0**128 - 2.0**103, 2.0**128, 2.0**-126 - 2.0**-150, 2 - 2.0**-24]
    near = np.r_[
        ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 2.0 ** np.arange(-215, -140)
    ]
    return np.r_[near, -near, 1e308, 5e-324, np.nan, np.inf, -0.0]


@over("dtype", TYPES)
def test_a_value_is_converted_to_the_type_of_the_tally(adder, dtype):
    twice_rounded = 2**62 + 2**38 + 1  # which a float64 would bring onto a tie between float32
    for values in [
        around_float32(),
        np.r_[bank.make(bank.tiny, (50,), TYPES[0]), bank.make(bank.extreme, (50,), TYPES[0])],
        np.int8([-128, 0, 127]),
        np.int64([-(2**63), 2**63 - 1, twice_rounded, -twice_rounded, 2**24 + 1]),
        np.uint64([2**64 - 1, 2 * twice_rounded]),
    ]:
        tally = adder.tally(len(values), dtype, np.arange(len(values)), values)
        with np.errstate(over="ignore"):
            converted = values.astype(dtype)
        expected = oracle.total(converted[:, None], 1, np.dtype(float))
        assert_same_bits(np.asarray(tally.sum(float)), expected, values.dtype)


@over("dtype", TYPES)
@pytest.mark.parametrize("sign", [1, -1])
def test_every_bin_carries(adder, dtype, sign):
    """Bins start at the edge of their range, so that each first add wraps, as do its carries."""
    info = np.finfo(dtype)
    values = np.ldexp(dtype.type(sign * (1 - info.epsneg)), np.arange(info.minexp, info.maxexp, 8))
    values = np.r_[values, sign * info.max].astype(dtype)
    tally = gr.Tally(UNCOPIED, dtype, adder.device)
    words = np.array(tally.cells)
    bins_of(tally, words)[: 16 if dtype == np.float32 else 65, 0, 0] = sign * (2**63 - 1)
    overwrite(tally, words)
    before = held_by(tally, words, 0)
    adder.add(tally, np.zeros(len(values), np.int64), values)
    after = held_by(tally, np.asarray(tally.cells), 0)
    assert after - before == sum(map(Fraction, values.tolist()))


@pytest.mark.parametrize("size", [1, UNCOPIED])
def test_no_number_of_adds_overflows(adder, size):
    if adder.name in ("python", "c++", "clang-fast-math"):
        pytest.skip("too slow, or the same code again")
    largest, index = np.finfo(np.float32).max[None], np.zeros(1, np.int64)
    tally = adder.tally(size, "float32", index, largest, 2**26)
    assert tally.sum(float)[0] == 2**26 * float(largest[0])
    assert tally.sum()[0] == np.inf
    adder.add(tally, index, -largest, 2**26)
    assert_same_bits(tally.sum()[0], np.float32(0))


@pytest.mark.parametrize("bad", [3, -4, 2**40, 2**63 - 1, -(2**63)])
def test_an_index_out_of_range(adder, bad):
    tally = gr.Tally(3, device=adder.device)
    before, out = np.array(tally.cells), np.ones(3, np.float32)
    adder.add(tally, np.int64([bad]), np.float32([1]))
    assert np.flatnonzero(np.asarray(tally.cells) != before).tolist() == [LAYOUT.FAULTS]
    for _ in range(2):
        with pytest.raises(IndexError, match="out of range for the tally"):
            tally.sum(out=out)
    assert out.tolist() == [1, 1, 1]
    adder.add(tally.clear(), np.int64([2]), np.float32([5]))
    assert tally.sum(out=out).tolist() == [0, 0, 5]


def test_a_kernel_of_another_layout_is_found_out(tmp_path):
    header = Path(gr.get_include(), "gpureduce/tally.h").read_text("utf-8")
    (tmp_path / "gpureduce").mkdir()
    other = header.replace(f"{LAYOUT.THIS_LAYOUT:X}", f"{LAYOUT.THIS_LAYOUT + 1:X}")
    (tmp_path / "gpureduce/tally.h").write_text(other, "utf-8")
    tally = gr.Tally(3, device="cpu")
    add_from_c(tally, np.int64([0]), np.float32([1]), include=tmp_path)
    with pytest.raises(ValueError, match="another layout"):
        tally.sum()
    assert tally.clear().sum().tolist() == [0, 0, 0]


def test_adds_find_out_cells_of_another_layout(adder):
    tally = gr.Tally(3, device=adder.device)
    words = np.zeros(tally.cells.shape, np.int64)
    words[LAYOUT.TAG] = LAYOUT.THIS_LAYOUT + 1
    overwrite(tally, words)
    adder.add(tally, np.int64([0]), np.float32([1]))
    words[LAYOUT.FAULTS] = LAYOUT.OTHER_LAYOUT
    assert_same_bits(np.asarray(tally.cells), words)
    overwrite(tally, np.zeros_like(words))
    with pytest.raises(ValueError, match="overwritten"):
        tally.sum()


@pytest.mark.usefixtures("both_passes")
@over("dtype", TYPES)
@pytest.mark.parametrize("shape", [(), 0, (3, 0), 1, (2, 3, 5), (2, UNCOPIED // 2)], ids=str)
def test_every_shape_and_result_type(device, shape, dtype):
    size = int(np.prod(shape))
    values = bank.make(bank.cancelling, (600 * (size > 0),), dtype)
    index = bank.generator().integers(0, min(size, 30) or 1, len(values))
    tally = filled(device, shape, dtype, index, values)
    assert (tally.shape, tally.dtype) == (np.empty(shape).shape, dtype)
    assert tally.device == {"cpu": "cpu", "cuda": "cuda:0"}[device]
    own = np.ndarray if device == "cpu" else gr.DeviceArray
    assert isinstance(tally.sum(), np.generic if shape == () else own)
    for result in [*bank.FLOATS, np.dtype("complex128")] if size < 100 else [dtype]:
        expected = gr.group_sum(values, index, size, dtype=result, device="cpu").reshape(shape)
        assert_same_bits(np.asarray(tally.sum(result)), expected)


@pytest.mark.usefixtures("both_passes")
@over("dtype", TYPES)
def test_any_bins_are_rounded_once(device, dtype):
    tally, rng = gr.Tally(200, dtype, device), bank.generator()
    words = np.array(tally.cells)
    bins = bins_of(tally, words)
    for cell in range(200):
        used = rng.integers(0, len(bins) - 1) + np.arange(2)
        some = rng.integers(-(2**63), 2**63, (2, 3)) >> rng.integers(0, 64, (2, 3))
        bins[used, :3, cell] = some >> 2 * (used[1] >= len(bins) - 4)
    overwrite(tally, words)
    exact = [held_by(tally, words, cell) for cell in range(200)]
    for result in TYPES:
        expected = np.array([oracle.as_result(value, result) for value in exact])
        assert_same_bits(np.asarray(tally.sum(result)), expected)


@over("layout", bank.LAYOUTS)
@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_out(device, layout, on_gpu):
    tally = filled(device, (3, 4), "float32", [1, 1, 11], [2**30, 1, -1])
    out = layout(np.ones((3, 4)))
    out = Mirror(out) if on_gpu else out
    assert tally.sum(out=out) is out
    assert (out.read() if on_gpu else out).ravel().tolist() == [0, 2**30 + 1, *[0] * 9, -1]


@over("dtype", TYPES)
def test_merges_and_copies(device, dtype):
    values = bank.make(bank.special, (400,), dtype)
    values[:200], index = bank.make(bank.cancelling, (200,), dtype), np.arange(400) // 50
    even, odd = (
        filled(on, 8, dtype, index[i::2], values[i::2]) for i, on in enumerate(["cpu", device])
    )
    for first, second in [(even, odd), (odd, even)]:
        for merged in (copy.copy(first).merge(second), copy.deepcopy(first).merge(second)):
            assert_same_bits(np.asarray(merged.sum()), exact_sums(values, index, 8))
    twice = exact_sums(np.tile(values[1::2], 2), np.tile(index[1::2], 2), 8)
    assert_same_bits(np.asarray(odd.merge(odd).sum()), twice)


def test_merges_that_overflow_are_found_out(device):
    tally = gr.Tally(UNCOPIED, "float32", device)
    words = np.array(tally.cells)
    bins_of(tally, words)[-1, 0, 0] = 2**62
    overwrite(tally, words)
    assert tally.sum(float)[0] == 2.0 ** (62 + 19 * 16 - 149)
    with pytest.raises(ValueError, match="overflowed"):
        tally.merge(tally).sum()


def test_a_faulty_tally_is_not_merged(device):
    good, bad = filled(device, 2, "float32", [0], [1]), gr.Tally(2, "float32", "cpu")
    add_from_c(bad, np.int64([1, 2]), np.float32([1, 1]))
    with pytest.raises(IndexError):
        good.merge(bad)
    assert np.asarray(good.sum()).tolist() == [1, 0]


def test_the_default_type_rounds_no_float64(adder):
    tally = gr.Tally(1, device=adder.device)
    adder.add(tally, np.int64([0, 0]), np.array([1e9 + 1, -1e9]))
    assert_same_bits(np.asarray(tally.sum()), np.ones(1))


def test_a_sum_that_does_not_check_gives_nan_after_a_fault(adder):
    tally = gr.Tally(2, device=adder.device)
    for index, expected in [(1, [0.0, 3]), (2, [np.nan] * 2)]:
        adder.add(tally, np.int64([index]), np.float32([3]))
        assert_same_bits(np.asarray(tally.sum(check=False)), np.array(expected))


def test_the_default_device(monkeypatch):
    assert gr.Tally(1).device == gr.devices()[:2][-1]
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
    assert repr(gr.Tally([np.int8(2), 3], float)) == "Tally((2, 3), dtype='float64', device='cpu')"


def test_bad_arguments():
    tally = gr.Tally(3, device="cpu")
    for error, message, call in [
        (TypeError, "shape must be an integer", lambda: gr.Tally(2.5)),
        (ValueError, "must not be negative", lambda: gr.Tally((2, -1))),
        (ValueError, "65 dimensions", lambda: gr.Tally((1,) * 65)),
        (MemoryError, "", lambda: gr.Tally((2**30, 2**30), device="cpu")),
        (TypeError, "float32 or float64, not int32", lambda: gr.Tally(1, np.int32)),
        (TypeError, "float32 or float64, not None", lambda: gr.Tally(1, None)),
        (ValueError, "device", lambda: gr.Tally(1, device="tpu")),
        (gr.CudaError, "", lambda: gr.Tally(1, device="cuda:15")),
        (TypeError, "cannot hold", lambda: tally.sum(int)),
        (TypeError, "cannot hold", lambda: tally.sum(out=np.zeros(3, int))),
        (ValueError, r"the tally has shape \(3,\)", lambda: tally.sum(out=np.zeros(4))),
        (ValueError, "read-only", lambda: tally.sum(out=np.broadcast_to(0.0, 3))),
        (TypeError, "stream", lambda: tally.clear(stream="fast")),
        (TypeError, "must be a Tally", lambda: tally.merge(tally.cells)),
        (ValueError, "float32 of shape", lambda: tally.merge(gr.Tally(3, "float32", "cpu"))),
        (ValueError, r"shape \(3, 1\)", lambda: tally.merge(gr.Tally((3, 1), device="cpu"))),
        (TypeError, "not pickled", lambda: pickle.dumps(tally)),
        (TypeError, r"read it with sum\(\)", lambda: gr.sum(tally)),
    ]:
        with pytest.raises(error, match=message or None):
            call()


@pytest.mark.hardware
@pytest.mark.parametrize("block", [(1,), (33,), (1024,), (4, 128), (8, 24), (2, 3, 64)], ids=str)
@pytest.mark.parametrize("size", [1, 1000, 300_000])
@over("dtype", TYPES)
def test_blocks_of_any_shape(cupy, block, size, dtype):
    values = bank.make(bank.any_exponent, (2**20,), dtype)
    index = bank.generator(size).integers(0, size, len(values))
    tally = gr.Tally(size, dtype)
    adders.from_nvrtc(tally, index, values, block=block)
    assert_same_bits(np.asarray(tally.sum()), gr.group_sum(values, index, size))


@pytest.mark.hardware
@pytest.mark.parametrize("size", [3, UNCOPIED])
def test_a_graph_clears_adds_and_sums(cupy, size):
    tally, out = gr.Tally(size), cupy.zeros(size, np.float32)
    index, values = cupy.array([0, 2, 2]), cupy.array([1, 2, 3], np.float32)
    adders.from_nvrtc(tally, index, values)
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        stream.begin_capture()
        adders.from_nvrtc(tally.clear(stream=stream), index, values)
        tally.sum(out=out)
        graph = stream.end_capture()
        for first, expected in [(0, [1, 0, 5]), (size, [np.nan] * 3), (1, [0, 1, 5])]:
            index[0] = first
            graph.launch(stream)
            assert_same_bits(out[:3].get(), np.float32(expected))
            if first == size:
                with pytest.raises(IndexError):
                    tally.sum(stream=stream)


def _slow_add(cupy, gate, tally):
    """Add 999 on a stream of its own, which is held up for a while."""
    index, values, stream = cupy.zeros(1, int), cupy.full(1, 999.0), new_stream(cupy)
    adders.from_nvrtc(tally, index, values)  # loads the kernels, which may wait for the whole GPU
    tally.merge(gr.Tally(1)).clear().sum()
    cupy.cuda.Device().synchronize()
    gate.close(stream.ptr)
    with stream:
        adders.from_nvrtc(tally, index, values)
    gate.open_soon()
    return index, values, stream


@pytest.mark.hardware
@pytest.mark.parametrize("step", ["sum", "unchecked", "merge", "to the host", "clear"])
def test_calls_follow_a_kernel_on_any_stream(cupy, gate, step):
    tally, other = gr.Tally(1), gr.Tally(1, device="cpu" if step == "to the host" else "cuda")
    _alive = _slow_add(cupy, gate, tally)
    if step == "clear":
        tally.clear()
        cupy.cuda.Device().synchronize()
    read = other.merge(tally) if step in ("merge", "to the host") else tally
    found = read.sum(check=step != "unchecked")
    assert np.asarray(found).tolist() == [0 if step == "clear" else 999]


@pytest.mark.hardware
def test_a_sum_that_does_not_check_does_not_wait(cupy, gate):
    tally, out, stream = gr.Tally(1), cupy.ones(1), new_stream(cupy)
    tally.sum(out=out)
    gate.close(stream.ptr)
    tally.sum(out=out, check=False)
    assert not stream.done


@pytest.mark.hardware
def test_a_subnormal_bfloat16_survives_fast_math(cupy):
    code = (
        Path(gr.get_include(), "gpureduce/tally.h").read_text("utf-8")
        + """
        #include <cuda_bf16.h>
        extern "C" __global__ void add(int64_t *cells, int bits) {
            gr_atomic_add(cells, 0, __ushort_as_bfloat16(bits));
        }"""
    )
    add, tally = cupy.RawKernel(code, "add", ("--use_fast_math",)), gr.Tally(1)
    add((1,), (1,), (cupy.asarray(tally.cells), np.int32(1)))
    assert np.asarray(tally.sum()).tolist() == [2.0**-133]


@pytest.mark.hardware
def test_the_header_fails_an_assertion_on_other_memory():
    code = """
import sys; sys.path.insert(0, "tests/support")
import adders, cupy, types
try:
    adders.from_nvrtc(types.SimpleNamespace(cells=cupy.zeros(4096, int)), [0], cupy.ones(1))
    cupy.cuda.Device().synchronize()
except Exception as error:
    print(repr(error).lower())
"""
    assert "assert" in run_python(code)
