"""Weights that have an axis for each of the values', as those of attention's heads do."""

import itertools

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from oracle_groups import grouped

FLOAT64 = np.dtype("float64")


def labels_for(shape, size):
    return bank.generator("labels", shape, size).integers(-1, size, shape)


def check(place, values, labels, size, weights, **options):
    for name in ("sum", "mean"):
        expected = grouped(name, values, labels, size, weights=weights, **options)
        for groups in (labels, gr.Groups(labels, size, mode="drop")):
            given = {"weights": weights, "mode": "drop", **options}
            found = place(getattr(gr, f"group_{name}"), values, groups, size, **given)
            assert_same_bits(found, expected, (name, weights.shape, options))


@over("dtype", bank.FLOATS)
@pytest.mark.usefixtures("both_plans", "both_passes")
def test_a_weight_for_each_head(place, dtype):
    for kind, size in itertools.product([bank.ordinary, bank.cancelling], [1, 9]):
        values, weights = bank.make(kind, (40, 3, 8), dtype), bank.make(kind, (40, 3, 1), dtype)
        check(place, values, labels_for(40, size), size, weights)


@pytest.mark.usefixtures("both_plans")
@pytest.mark.parametrize(("axis", "end"), [(0, 1), (1, 2), (2, 3), (0, 2), (1, 3)])
def test_every_way_to_broadcast(place, axis, end):
    values = bank.make(bank.ordinary, (4, 4, 4), FLOAT64)
    labels = labels_for(values.shape[axis:end], 3)
    for shape in itertools.product([1, 4], repeat=3):
        weights = bank.make(bank.ordinary, shape, np.dtype("float32"))
        check(place, values, labels, 3, weights, axis=axis)
    check(place, values, labels, 3, bank.fortran(weights), axis=axis, where=values > 0, fill=7)


@pytest.mark.usefixtures("both_plans")
def test_a_long_group_of_heads(place):
    values, weights = (bank.make(bank.ordinary, (3000, 2, n), FLOAT64) for n in (2, 1))
    check(place, values, np.zeros(3000, int), 1, weights)


def test_weights_with_no_more_axes_than_the_labels_lie_along_those(place):
    values, labels = np.ones((2, 2)), np.array([0, 0])
    assert place(gr.group_sum, values, labels, weights=np.array([1, 2])).tolist() == [[3, 3]]
    assert place(gr.group_sum, values, labels, weights=np.array([[1, 2]])).tolist() == [[2, 4]]


@pytest.mark.usefixtures("both_plans")
def test_masks_formulas_and_ranges(place):
    values, weights = (bank.make(bank.ordinary, (9, 3, n), FLOAT64) for n in (2, 1))
    labels, kept = np.arange(9) // 4, np.arange(27).reshape(9, 3, 1) % 4 > 0
    expected = grouped("mean", values, labels, 3, weights=weights, where=kept)
    masked, terms = np.ma.MaskedArray(weights, ~kept), gr.map(np.negative, place.put(-weights))
    for groups in (labels, gr.Groups.from_offsets([0, 4, 8, 9])):
        assert_same_bits(place(gr.group_mean, values, groups, weights=masked), expected)
        assert_same_bits(place(gr.group_mean, values, groups, weights=terms, where=kept), expected)


@pytest.mark.parametrize("chunks", [2, (-1, 2, 1)], ids=str)
def test_dask(chunks):
    da = pytest.importorskip("dask.array")
    values, labels = bank.make(bank.ordinary, (7, 3, 4), FLOAT64), labels_for(7, 3)
    for shape in [(7, 3, 1), (1, 1, 4)]:
        weights = bank.make(bank.ordinary, shape, FLOAT64)
        expected = grouped("mean", values, labels, 3, weights=weights)
        for given in (weights, da.from_array(weights, 3)):
            found = gr.group_mean(
                da.from_array(values, chunks), labels, 3, weights=given, mode="drop"
            )
            assert_same_bits(found.compute(), expected)


@pytest.mark.usefixtures("large_frames")
def test_large_frames():
    values, weights = bank.make(bank.ordinary, (2, 20, 3), FLOAT64)
    apart = [pd.concat(list(map(pd.Series, own.T)), axis=1) for own in (values, weights)]
    labels = np.arange(20) % 3
    assert "DataFrame:" in gr.explain(gr.group_sum, apart[0], labels, 3, weights=apart[1])
    expected = grouped("sum", values, labels, 3, weights=weights)
    assert_same_bits(gr.group_sum(apart[0], labels, weights=apart[1]), expected)


def test_the_weights_of_xarray_are_matched_by_name():
    values, weights = bank.make(bank.ordinary, (3, 3, 3), FLOAT64), np.arange(9.0).reshape(3, 3)
    named, labels = xr.DataArray(values, dims=("edge", "head", "unit")), np.array([0, 1, 0])
    expected = grouped("sum", values, labels, 2, weights=weights[:, :, None])
    turned = xr.DataArray(weights.T, dims=("head", "edge"))
    for groups in (labels, xr.DataArray(labels, dims="edge"), gr.Groups(labels)):
        assert_same_bits(gr.group_sum(named, groups, weights=turned), expected)
    with pytest.raises(ValueError, match="weights has the dimensions"):
        gr.group_sum(named, labels, weights=xr.DataArray(weights[0], dims="time"))
    rows = pd.DataFrame(weights)
    with pytest.raises(ValueError, match="do not line up"):
        gr.group_sum(rows, labels, weights=rows[::-1])


@pytest.mark.parametrize(
    ("shape", "groups", "message"),
    [
        ((2, 3), [0, 0], r"or have an axis for each of \(2, 3, 4\)"),
        ((1, 2, 3, 4), [0, 0], "or have an axis for each of"),
        ((2, 2, 1), [0, 0], r"does not broadcast to \(2, 3, 4\)"),
        ((2, 3, 1), gr.Groups.from_offsets([0, 2], [1, 0]), "weights of indices must be 1-D"),
    ],
)
def test_shapes_that_are_refused(shape, groups, message):
    with pytest.raises(ValueError, match=message):
        gr.group_sum(np.ones((2, 3, 4)), groups, weights=np.ones(shape))
