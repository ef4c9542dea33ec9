"""A pickled Accumulator: its format, its size, and what is done to a damaged one."""

import pickle
import struct
import zlib
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from places import outcome

# Every later release must open these. Never change one; add another for a new version.
FIXTURES = Path(__file__).parents[1] / "support" / "saved"

# name: (the accumulator's arguments, its one chunk)
SAVED_IN_VERSION_1 = {
    "empty": ({"axis": (0, -1), "skipna": True}, None),
    "float64": (
        {"axis": 0, "variance": True},
        np.array([[1e300, -0.1, np.inf, np.nan], [5e-324, -0.7, 1, 2], [-1e300, 2**-60, 1, 3]]),
    ),
    "float32": ({"variance": True, "skipna": True}, np.float32([np.nan, 1e-45, -3e38, 0.1])),
    "uint64": ({"axis": 1, "variance": True}, np.uint64([[2**64 - 1, 2**64 - 2], [0, 0]])),
    "complex64": ({}, np.complex64([1 + 2j, 0.1 - 7j])),
}


def restored(data):
    accumulator = gr.Accumulator.__new__(gr.Accumulator)
    accumulator.__setstate__(data)
    return accumulator


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


@pytest.mark.parametrize("name", SAVED_IN_VERSION_1)
def test_version_1_opens(name):
    options, chunk = SAVED_IN_VERSION_1[name]
    accumulator = pickle.loads((FIXTURES / "version-1.pickle").read_bytes())[name]
    if chunk is None:
        assert accumulator.add([[[1, np.nan]], [[2, 4]]]).sum().tolist() == [7]
        return
    axis, prefix = options.get("axis"), "nan" * options.get("skipna", False)
    for data in (chunk, np.concatenate([chunk, chunk], axis)):
        for result in ("sum", "mean", "std")[: 2 + options.get("variance", False)]:
            assert_same_bits(
                outcome(getattr(accumulator, result)),
                outcome(getattr(gr, prefix + result), data, axis),
            )
        accumulator.add(chunk)


def test_the_format_is_as_documented():
    data = gr.Accumulator(0).add([[0.1, -3.0], [2.0**70, -0.5]]).__getstate__()
    assert data == sealed(data[:-4])
    assert struct.unpack_from("<4sHBBBBqqq", data) == (b"GRAC", 1, 8, 12, 1, 1, 2, 0, 2)
    at = 34
    for exact in (Fraction(0.1) + 2**70, -3.5):
        count, found, first, length = struct.unpack_from("<qBBB", data, at)
        limbs = int.from_bytes(data[at + 11 : at + 11 + 4 * length], "little", signed=True)
        assert (count, found, limbs * Fraction(2) ** (32 * first - 1074)) == (2, 0, exact)
        at += 11 + 4 * length
    assert at == len(data) - 4
    for flag, value in [(1, np.nan), (2, np.inf), (4, -np.inf)]:
        assert gr.Accumulator().add([value]).__getstate__()[26] == flag


@pytest.mark.parametrize("lowest", [-1000, -50, 900])
def test_100_binades_take_at_most_64_bytes_an_output(lowest):
    rng = bank.generator(lowest)
    array = np.ldexp(rng.uniform(-2, 2, (500, 300)), rng.integers(lowest, lowest + 100, (500, 300)))
    accumulator = gr.Accumulator(0).add(array)
    for _ in range(40):
        accumulator.merge(accumulator)
    data = pickle.dumps(accumulator)
    assert len(data) <= 64 * 300
    assert_same_bits(pickle.loads(data).mean(), oracle.mean(array, 0))


@pytest.fixture
def data():
    return gr.Accumulator(0, variance=True).add([[0.1, -3.0], [7.0, 1e-9]]).__getstate__()


def test_any_truncation_or_flipped_bit_is_refused(data):
    for length in range(len(data)):
        with pytest.raises(ValueError, match="truncated"):
            restored(data[:length])
    for bit in range(8 * len(data)):
        flipped = int.from_bytes(data, "little") ^ 1 << bit
        with pytest.raises(ValueError, match="saved Accumulator"):
            restored(flipped.to_bytes(len(data), "little"))


def test_a_newer_version_is_named(data):
    with pytest.raises(ValueError, match=r"format version 2, .* upgrade"):
        restored(data[:4] + b"\2\0" + b"anything")
    with pytest.raises(ValueError, match="not a saved Accumulator"):
        restored({"sums": 1})


def test_damage_behind_a_right_checksum_is_refused_or_harmless(data):
    refused = 0
    for at in range(4, len(data) - 4):
        for value in (0, 1, 0x7F, 0xFF):
            try:
                accumulator = restored(sealed(data[:at] + bytes([value]) + data[at + 1 : -4]))
            except ValueError:
                refused += 1
            else:
                read = accumulator.std if "variance=True" in repr(accumulator) else accumulator.mean
                assert np.shape(read()) == np.shape(accumulator.count)
    assert refused > 50
    with pytest.raises(ValueError, match="sums are malformed"):
        restored(sealed(data[:-4] + b"\0"))


def test_what_release_0_2_pickled_opens():
    accumulator = pickle.loads((FIXTURES / "with-dtype-0.2.pickle").read_bytes())
    assert accumulator.add(np.int8([[1, 1]])).sum().tolist() == [2.0**40 + 1.5, -0.75]


@pytest.mark.gpu
def test_a_device_array_that_release_0_2_pickled_opens():
    array = pickle.loads((FIXTURES / "device-array-0.2.pickle").read_bytes())
    assert isinstance(array, gr.DeviceArray)
    assert_same_bits(array.copy_to_host(), np.float32([[1, 2, 3], [4, 5, 6]]))
