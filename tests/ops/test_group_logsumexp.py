"""`group_logsumexp` has the bits of `logsumexp` of each group, and so keeps to its error bound."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from places import on_host

inf, nan = np.inf, np.nan
FLOAT64 = np.dtype("float64")


def of_members(values, members, axis=0, where=True, **options):
    kept = np.broadcast_to(where, values.shape)
    each = [
        gr.logsumexp(values.take(own, axis), axis, where=kept.take(own, axis), **options)
        for own in map(np.intp, members)
    ]
    return np.stack(each, axis)


def of_labels(values, labels, size, axis=0, **options):
    flat = values.reshape(*values.shape[:axis], -1, *values.shape[axis + labels.ndim :])
    members = [np.flatnonzero(labels == group) for group in range(size)]
    return of_members(flat, members, axis, **options)


def spread(shape, dtype=FLOAT64):
    """Groups lie far apart, so no one shift would serve them all."""
    rng = bank.generator(shape)
    return (rng.standard_normal(shape) * 10.0 ** rng.integers(-3, 4, shape)).astype(dtype)


def labels_for(shape, size):
    return bank.generator("labels", shape, size).integers(-1, size + 1, shape)


@over("dtype", [*bank.FLOATS, np.dtype("int16")])
@pytest.mark.usefixtures("both_plans", "both_passes")
def test_each_group_has_the_bits_of_logsumexp(place, dtype):
    values, labels = spread((90, 3), dtype), labels_for(90, 30)
    for options in ({}, {"dtype": "float64"}, {"where": values > -1}):
        found = place(gr.group_logsumexp, values, labels, 30, mode="drop", **options)
        assert_same_bits(found, of_labels(values, labels, 30, **options))


def test_special_values(place):
    values = np.array([-inf, -inf, 0, inf, inf, inf, nan, 1e308, -1e308, 0, -50])
    labels = np.array([0, 0, 1, 2, 2, 3, 3, 5, 5, 6, 6], np.uint8)
    expected = np.array([-inf, 0, inf, nan, -inf, 1e308, gr.logsumexp([0, -50])])
    assert expected[-1] > 0
    assert_same_bits(place(gr.group_logsumexp, values, labels), expected)
    assert_same_bits(place(gr.group_logsumexp, values, labels, out=np.ones(7)), expected)
    expected[3:5] = inf, 7
    assert_same_bits(place(gr.group_logsumexp, values, labels, skipna=True, fill=7), expected)
    assert_same_bits(place(gr.group_logsumexp, values[:0], labels[:0], 2), [-inf, -inf])
    assert_same_bits(place(gr.group_logsumexp, values, labels, 0, mode="drop"), np.zeros(0))
    assert "second pass" in place.explain(gr.group_logsumexp, values, labels, 7)
    assert "size=" in place.explain(gr.group_logsumexp, values, labels)


@pytest.mark.parametrize(("axis", "end"), [(0, 1), (1, 2), (2, 3), (0, 2), (1, 3)])
def test_any_axes_and_sorted_labels(place, axis, end):
    values = spread((4, 5, 3))
    labels = labels_for(values.shape[axis:end], 3)
    for groups in (
        bank.backwards(labels),
        gr.Groups(place.put(labels), 3, mode="drop", device=place.device),
    ):
        found = place(gr.group_logsumexp, values, groups, 3, axis=axis - 3, mode="drop")
        assert_same_bits(on_host(found), of_labels(values, labels, 3, axis))


def test_offsets_and_indices(place):
    values, offsets = spread((2, 9)), np.array([-3, 1, 1, 5, 8, 99])
    indices, where = np.array([7, 8, 2, 2, 40, 8, -1, 0, 3], np.int8), values != values[0, 8]
    ranges, lists = [[], [], [1, 2, 3, 4], [5, 6, 7], []], [[], [], [8, 2, 2], [8, 0], []]
    for own, members in [(None, ranges), (indices, lists)]:
        groups = gr.Groups.from_offsets(place.put(offsets), place.put(own), mode="drop")
        expected = of_members(values, members, 1, where)
        assert_same_bits(place(gr.group_logsumexp, values, groups, axis=1, where=where), expected)
        masked = np.ma.MaskedArray(values, ~where)
        assert_same_bits(place(gr.group_logsumexp, masked, groups, axis=1), expected)


def test_offsets_that_decrease_give_nothing_that_looks_right(place):
    groups = gr.Groups.from_offsets([0, 3, 1, 4], mode="drop")
    assert np.isnan(place(gr.group_logsumexp, np.array([900.0, 0, 0, 0]), groups)).all()


@pytest.mark.gpu
def test_arrays_that_stay_on_the_gpu():
    values, labels = spread((6, 5, 2)), labels_for((6, 5), 4)
    terms, expected = gr.map(np.negative, gr.to_device(-values)), of_labels(values, labels, 4)
    sorted_there = gr.Groups(labels, 4, mode="drop", device="cuda")
    for groups in (labels, gr.to_device(labels), sorted_there):
        found = gr.group_logsumexp(terms, groups, 4, mode="drop")
        assert_same_bits(found.copy_to_host(), expected)


@pytest.mark.parametrize("chunks", [2, (-1, 2, 1)], ids=str)
def test_dask(chunks):
    da = pytest.importorskip("dask.array")
    values, labels = spread((7, 3, 4)), labels_for((7, 3), 5)
    lazy, expected = da.from_array(values, chunks), of_labels(values, labels, 5)
    for x, groups in [
        (lazy, labels),
        (values, da.from_array(labels, 4)),
        (gr.map(np.negative, -lazy), gr.map(np.negative, da.from_array(-labels, 3))),
        (lazy, gr.Groups(labels, 5, mode="drop")),
    ]:
        assert_same_bits(gr.group_logsumexp(x, groups, 5, mode="drop").compute(), expected)
    masked = np.ma.masked_greater(values, 1)
    for indices in (None, [6, 0, 6, 2, 1]):
        groups = gr.Groups.from_offsets([0, 2, 2, 5], indices)
        found = gr.group_logsumexp(da.ma.masked_greater(lazy, 1), groups, fill=3)
        assert_same_bits(found.compute(), gr.group_logsumexp(masked, groups, fill=3))


def test_labelled_data_and_quantities():
    values, labels = pd.Series([1, nan, 2, 800]), pd.Series(["b", "b", "b", None], dtype="category")
    expected = [gr.logsumexp([1, 2])]
    for given in (values, xr.DataArray(values.to_numpy()), values.astype("Float64")):
        assert_same_bits(gr.group_logsumexp(given, labels), expected)
    assert_same_bits(gr.group_logsumexp(values, pd.Series([0, 0, 0, None], dtype="Int8")), expected)
    with pytest.raises(ValueError, match="do not line up"):
        gr.group_logsumexp(values[::-1], labels)
    units = pytest.importorskip("astropy.units")
    found = gr.group_logsumexp([1, 2] * units.dimensionless_unscaled, [0, 0])
    assert (found.unit, found.value.tolist()) == (units.dimensionless_unscaled, expected)
    with pytest.raises(ValueError, match="dimensionless"):
        gr.group_logsumexp([1, 2] * units.m, [0, 0])


def test_refusals():
    out = np.zeros(1)
    with pytest.raises(IndexError, match="label 1, at position 1"):
        gr.group_logsumexp([1, 2], [0, 1], 1, out=out)
    assert not out.any()
    with pytest.raises(TypeError, match="values is complex128"):
        gr.group_logsumexp([1j], [0])
    with pytest.raises(TypeError, match="fill must be a real number"):
        gr.group_logsumexp([1], [0], fill="0")


@pytest.mark.hardware
def test_a_graph_replays_a_call_that_drops(cupy):
    values, labels = spread((500, 2)), labels_for(500, 9)
    held, out = (cupy.zeros((500, 2)), cupy.asarray(labels)), cupy.zeros((9, 2))
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        gr.group_logsumexp(*held, 9, mode="drop", out=out)
        stream.begin_capture()
        gr.group_logsumexp(*held, 9, mode="drop", out=out)
        graph = stream.end_capture()
        held[0].set(values)
        graph.launch(stream)
        assert_same_bits(out.get(), of_labels(values, labels, 9))
