"""Scatters of so few labels that a GPU does all their work in one launch."""

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from oracle_groups import grouped

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("usual_launches")]


def in_one_launch(function, values, labels, size, **options):
    def put(given):
        return gr.to_device(given) if isinstance(given, np.ndarray) else given

    options = {name: put(given) for name, given in options.items()}
    arguments = put(values), put(labels), size
    assert "gr_scatter_few_labels" in gr.explain(function, *arguments, **options)
    return np.asarray(function(*arguments, **options))


def lopsided(length, size):
    """Two groups are long, most are short, and the last is empty."""
    labels = bank.generator("labels").integers(-size, size - 1, length)
    return np.where(labels < 0, labels % 2 * 7, labels)


@pytest.mark.usefixtures("both_passes")
@over("values", [bank.any_exponent, bank.cancelling, bank.ties, bank.extreme])
@pytest.mark.parametrize(("dtype", "width"), [("f2", (3,)), ("f4", (35,)), ("f8", ())])
def test_long_short_and_empty_groups(values, dtype, width):
    array, labels = bank.make(values, (200, *width), np.dtype(dtype)), lopsided(200, 30)
    weights = bank.make(bank.ordinary, (200,), array.dtype)
    for name, options in [("sum", {}), ("mean", {"fill": 7}), ("sum", {"weights": weights})]:
        actual = in_one_launch(getattr(gr, f"group_{name}"), array, labels, 30, **options)
        assert_same_bits(actual, grouped(name, array, labels, 30, **options), name)


@pytest.mark.usefixtures("both_passes")
def test_masks_dropped_labels_and_a_later_axis():
    array = bank.make(bank.cancelling, (3, 150, 2), np.dtype("f4"))
    array[:, ::9] = np.nan
    labels, where = (
        lopsided(150, 40).astype(np.int8) - 2,
        bank.generator().random(array.shape) < 0.8,
    )
    options = {"axis": 1, "where": where, "skipna": True, "mode": "drop"}
    for values in (array, np.asfortranarray(array)):
        actual = in_one_launch(gr.group_mean, values, labels, 30, **options)
        assert_same_bits(actual, gr.group_mean(values, labels, 30, device="cpu", **options))


@pytest.mark.usefixtures("both_passes")
def test_into_an_array_which_a_bad_label_leaves_as_it_was():
    both, labels = bank.make(bank.cancelling, (5200, 2), np.dtype("f8")), lopsided(200, 5000)
    array, initial = both[:200], both[200:]
    cells = gr.to_device(initial)
    with pytest.raises(IndexError, match="at position 199"):
        in_one_launch(gr.group_sum, array, np.r_[labels[1:], 5000], 5000, initial=cells, out=cells)
    assert_same_bits(np.asarray(cells), initial)
    actual = in_one_launch(gr.group_sum, array, labels, 5000, initial=cells, out=cells)
    assert_same_bits(actual, gr.group_sum(array, labels, 5000, initial=initial, device="cpu"))


@pytest.mark.parametrize("length", [2**15, 2**15 + 1])
@pytest.mark.parametrize("used", [1, 300])
def test_the_most_labels_that_one_launch_takes(used, length):
    values, labels = gr.to_device(np.arange(length, dtype="f4")), np.arange(length) % used
    expected = [sum(range(group, length, used)) * (group < used) for group in range(300)]
    actual = gr.group_sum(values, gr.to_device(labels), 300)
    assert_same_bits(np.asarray(actual), np.array(expected, "f4"))
