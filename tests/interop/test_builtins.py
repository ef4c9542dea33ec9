"""Python's own containers: lists, ranges, bytes and other buffers."""

import array

import numpy as np
import pandas as pd

import gpureduce as gr
from oracle import assert_same_bits


def test_buffers_and_lists(tmp_path):
    mapped = np.memmap(tmp_path / "values", np.int16, "w+", shape=3)
    mapped[:] = [1, 2, 4]
    for given in [
        array.array("h", [1, 2, 4]),
        memoryview(array.array("q", [1, 9, 2, 9, 4]))[::2],
        [[1], (2,), np.array([4])],
        np.memmap(tmp_path / "values", np.int16, "r"),
        range(3, 5),
    ]:
        assert_same_bits(gr.sum(given), np.int64(7))
    assert_same_bits(gr.sum(bytearray([1, 2, 4])), np.uint64(7))
    out = array.array("d", [9, 9])
    assert gr.sum_columns([[1, 2], [3, 4]], out) is out
    assert out.tolist() == [4, 6]


def test_lists_keep_the_masks_of_their_items():
    assert gr.sum([pd.Series([1, None], dtype="Int64"), pd.Series([2, 4])]) == 7
    assert gr.sum([2**53 + 1, np.ma.masked, -(2**53)]) == 1


def test_bytes_are_a_buffer():
    assert gr.sum(b"abc") == 294
