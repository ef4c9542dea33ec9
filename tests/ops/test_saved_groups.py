"""A pickled `Groups` gives the same results, opens in every later release, and is not trusted."""

import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bank
import gpureduce as gr
from oracle import assert_same_bits
from oracle_groups import grouped, segmented
from places import on_host

pytestmark = pytest.mark.sanitized
SAVED = Path(__file__).parents[1] / "support" / "saved" / "groups-version-1.pickle"
VALUES = bank.make(bank.cancelling, (12,), np.dtype("float64"))
LABELS = np.array([2, 0, 9, 2, 0, 2, -1, 3, 3, 0, 2, 2])
OFFSETS, INDICES = np.array([0, 3, 3, 6]), np.array([5, 1, 5, 0, 30, 2, 4], np.uint8)


def again(groups):
    return pickle.loads(pickle.dumps(groups))


def of_each_form(put=np.array):
    return [
        gr.Groups(put(LABELS), 5, mode="drop"),
        gr.Groups(put(LABELS.reshape(3, 4)), 5, mode="drop"),
        gr.Groups.from_offsets(put(OFFSETS)),
        gr.Groups.from_offsets(put(OFFSETS), put(INDICES), mode="drop"),
    ]


def check_each_form(run, each):
    vector, grid, ranges, sparse = each
    assert_same_bits(run(gr.group_sum, VALUES, vector), grouped("sum", VALUES, LABELS, 5))
    found = run(gr.group_argmax, VALUES.reshape(3, 4), grid)
    assert_same_bits(found, grouped("argmax", VALUES, LABELS, 5))
    assert_same_bits(run(gr.group_sum, VALUES, ranges), segmented("sum", VALUES, OFFSETS))
    expected = segmented("sum", VALUES, OFFSETS, INDICES, weights=VALUES[:7])
    assert_same_bits(run(gr.group_sum, VALUES, sparse, weights=VALUES[:7]), expected)


def on_any_device(function, *arguments, **options):
    return on_host(function(*arguments, **options))


def test_each_form(place):
    each = of_each_form(place.put)
    check_each_form(place, again(each))
    assert list(map(repr, again(each))) == list(map(repr, each))


def test_a_file_of_the_first_version():
    check_each_form(on_any_device, pickle.loads(SAVED.read_bytes()))


@pytest.mark.gpu
def test_groups_return_to_their_gpu():
    each = again(of_each_form(gr.to_device))
    assert {type(groups._grouping.offsets) for groups in each} == {gr.DeviceArray}
    check_each_form(on_any_device, each)
    assert pickle.dumps(each) == pickle.dumps(of_each_form(gr.to_device))


@pytest.mark.hardware
def test_the_arrays_of_other_gpu_libraries(cupy, cuda):
    for put in (cupy.asarray, cuda.to_device):
        check_each_form(on_any_device, again(of_each_form(put)))


def test_checks_survive():
    with pytest.raises(IndexError, match="index 30 is out of range"):
        gr.group_sum(VALUES, again(gr.Groups.from_offsets(OFFSETS, INDICES)))
    labels = pd.Series([0, 1, None, 1], list("abcd"), "Int64")
    groups, values = again(again(gr.Groups(labels))), pd.Series([1, 2, 4, 8], list("abcd"))
    assert gr.group_sum(values, groups).tolist() == [1, 10]
    with pytest.raises(ValueError, match="do not line up"):
        gr.group_sum(values[::-1], groups)


def test_no_labels_and_no_groups():
    assert gr.group_sum([], again(gr.Groups([], 2))).tolist() == [0, 0]
    assert gr.group_sum([1], again(gr.Groups.from_offsets([0], []))).tolist() == []


def test_lazy_labels_stay_lazy():
    labels = pytest.importorskip("dask.array").from_array(LABELS, 5)
    found = gr.group_sum(VALUES, again(gr.Groups(labels, 5, mode="drop")))
    assert_same_bits(found.compute(), grouped("sum", VALUES, LABELS, 5))
    with pytest.raises(IndexError, match="label"):
        gr.group_sum(VALUES, again(gr.Groups(labels, 5))).compute()


def loaded(state):
    groups = object.__new__(gr.Groups)
    groups.__setstate__(state)
    return groups


def sealed(body):
    return bytes(body) + struct.pack("<I", zlib.crc32(body))


def test_any_damage_is_found():
    for data, other in (groups.__getstate__() for groups in of_each_form()):
        for at in range(len(data)):
            for wrong in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
                with pytest.raises(ValueError, match="saved Groups"):
                    loaded((wrong, other))
    data = of_each_form()[0].__getstate__()[0]
    for state in (None, data, ("text", None), (data, None), (data, [1])):
        with pytest.raises(ValueError, match="saved Groups"):
            loaded(state)
    with pytest.raises(ValueError, match=r"format version 2.*upgrade"):
        loaded((data[:4] + b"\2" + data[5:], []))


def test_damage_behind_a_good_checksum_reads_nothing_out_of_bounds():
    """A change is refused, or gives other groups. A group never has more than all the elements."""
    outcomes = set()
    for data, other in (groups.__getstate__() for groups in of_each_form()):
        for at in range(len(data) - 4):
            body = bytearray(data[:-4])
            body[at] ^= 0x81
            if 13 <= at <= 15:
                continue  # a size of millions or billions, which only takes long
            try:
                sums = on_host(gr.group_sum(np.ones(12), loaded((sealed(body), other))))
            except (ValueError, IndexError, MemoryError):
                outcomes.add("refused")
            else:
                assert 0 <= sums.min() <= sums.max() <= 12
                outcomes.add("taken")
    assert outcomes == {"refused", "taken"}
