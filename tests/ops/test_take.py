"""The gather that carries a gradient from each group back to its elements."""

import numpy as np
import pytest

import bank
from gpureduce import _core
from oracle import assert_same_bits
from places import Mirror

# Each axis in turn has the groups. The rows fill packs of every size, or none.
CASES = [
    *[((9,), 0), ((9, 3), 0), ((9, 6), 0), ((9, 48), 0), ((5, 9), 1), ((3, 9, 4), 1)],
    *[((2, 3, 9, 2, 5), 2), ((1, 8), 0), ((0, 4), 0), ((9, 0), 0)],
]


def taken(device, table, labels, axis):
    put = np.asarray if device == "cpu" else Mirror
    return _core.take(put(table), put(labels), axis)


def check(device, table, labels, axis):
    groups = table.shape[axis]
    padded = np.insert(table, groups, np.zeros((), table.dtype), axis)
    expected = padded.take(np.where((labels >= 0) & (labels < groups), labels, groups), axis)
    assert_same_bits(taken(device, table, labels, axis), expected, (table.shape, axis))


@bank.over("dtype", bank.ONE_OF_EACH_SIZE[:4])
@bank.over("layout", [bank.dense, bank.fortran, bank.backwards, bank.shifted, bank.padded])
def test_each_label_gets_its_group_and_a_stray_one_zeros(device, layout, dtype):
    labels = bank.generator().integers(-2, 11, 37)
    for shape, axis in CASES:
        table = layout(bank.make(bank.ordinary, shape, dtype))
        for own in (labels, labels.astype(np.int32)[::-2], labels[:1], labels[:0]):
            check(device, table, own, axis)


def test_a_label_is_not_cut_to_32_bits(device):
    labels = np.array([2**32, 2**32 + 1, -(2**32), 2**63 - 1, -(2**63), 1])
    check(device, np.array([-0.0, np.nan, 3], np.float32), labels, 0)


@pytest.mark.parametrize(("shape", "axis"), [((900,), 0), ((900, 13), 0), ((3, 900, 4), 1)])
def test_threads_share_many_labels(shape, axis):
    table = bank.make(bank.ordinary, shape, np.dtype("float32"))
    check("cpu", table, bank.generator().integers(-9, 909, 400_000), axis)


@pytest.mark.hardware
def test_a_result_of_several_slabs(cupy):
    table = cupy.arange(15, dtype=np.int8).reshape(3, 5)
    labels = cupy.tile(cupy.array([2, 0, 7, 1], np.int32), 2**27)
    found = _core.take(table, labels, 0).reshape(-1, 20)
    expected = [*range(10, 15), *range(5), *[0] * 5, *range(5, 10)]
    assert bool((found == cupy.array(expected, np.int8)).all())


@pytest.mark.parametrize(
    ("table", "labels", "axis", "error", "message"),
    [
        (np.ones(3), np.zeros(2, int), 1, ValueError, "an axis"),
        (np.ones(3), np.zeros((2, 2), int), 0, ValueError, "a vector"),
        (np.ones(3), np.zeros(2), 0, TypeError, "int32 or int64"),
        (np.ones(3, complex), np.zeros(2, int), 0, TypeError, "real elements"),
        (np.ones(3, ">f8"), np.zeros(2, int), 0, ValueError, "native byte order"),
        (np.ones(3), bank.unaligned(np.zeros(2, int)), 0, ValueError, "aligned"),
    ],
)
def test_what_it_cannot_read_is_refused(table, labels, axis, error, message):
    with pytest.raises(error, match=message):
        _core.take(table, labels, axis)


@pytest.mark.gpu
def test_labels_on_another_device_are_refused():
    with pytest.raises(ValueError, match="where the elements are"):
        _core.take(Mirror(np.ones(3)), np.zeros(2, int), 0)
