"""Sums of a head and a tail, and sums that are added to an array, against the oracle."""

import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from oracle_groups import grouped, segmented
from places import Mirror

pytestmark = pytest.mark.sweep

WIDE_FLOATS = bank.FLOATS[2:]


def labels_for(length, size, hot=0.0):
    rng = bank.generator("labels", length, size)
    return np.where(rng.random(length) < hot, size // 2, rng.integers(0, size, length))


def decaying(rng, count, dtype):
    """Weights of a bell curve, which lose bits in the tail but hardly ever cancel."""
    return np.exp(-(rng.uniform(0, 9 if dtype.itemsize == 4 else 18, count) ** 2)).astype(dtype)


def check(place, name, values, labels, size, **options):
    """The oracle takes long over empty groups, so it gets only one of them."""
    used, packed = np.unique(labels, return_inverse=True)
    places = np.full(size, len(used))
    places[used] = range(len(used))
    expected = grouped(name, values, packed, len(used) + 1, **options)[places]
    function = getattr(gr, f"group_{name}")
    actual = place(function, values, labels, size, **options)
    assert_same_bits(actual, expected, name)


@pytest.mark.usefixtures("scatter_plan", "both_passes")
@over("dtype", WIDE_FLOATS)
@over("values", [decaying, bank.any_exponent, bank.cancelling, bank.ties, bank.thick, bank.offset])
def test_a_hot_group_among_more_than_shared_memory_holds(place, values, dtype):
    array = bank.make(values, (5001,), dtype)
    labels = 1 + 500 * labels_for(5000, 60, hot=0.8)
    for name in ("sum", "mean", "std"):
        check(place, name, array[1:], labels, 30_500)
    for name in ("sum", "mean"):
        check(place, name, array[1:], labels, 30_500, weights=array[:-1])


@pytest.mark.usefixtures("scatter_plan", "first_pass")
@over("dtype", WIDE_FLOATS)
@pytest.mark.parametrize("size", [4, 30_000])
def test_lost_bits_and_special_values_need_no_exact_pass(place, size, dtype):
    """The error bound takes what the tail loses, and the head takes NaN and infinity."""
    array = bank.make(decaying, (20_000,), dtype)
    labels = 1 + labels_for(len(array), 3) * (size // 4)
    array[labels == 1] = np.resize([np.inf, 1, np.nan], np.count_nonzero(labels == 1))
    before = place.exact_outputs()
    for name, options in [("sum", {}), ("var", {}), ("mean", {"weights": labels.astype(dtype)})]:
        check(place, name, array, labels, size + 1, **options)
    assert place.exact_outputs() == before


@pytest.mark.usefixtures("scatter_plan", "first_pass")
def test_only_the_unproved_groups_take_the_exact_pass(place):
    array, labels = bank.make(bank.ordinary, (3000,), WIDE_FLOATS[1]), 1 + labels_for(3000, 100)
    array[:6], labels[:6] = [1e300, 1e150, 1, -1e150, 1e308, -1e300], 30_000
    before = place.exact_outputs()
    check(place, "sum", array, labels, 30_002)
    assert place.exact_outputs() - before == 1


@pytest.mark.usefixtures("scatter_plan")
def test_terms_beyond_the_sampled_scale(place):
    """A few large values among many small ones overflow the top limb, or miss it altogether."""
    array = np.full(300_000, 3.0)
    array[[5, 37, 77_777, 77_809, 123_456]] = [2.0**25, 2.0**40, -(2.0**45), 2.0**29, 2.0**50]
    actual = place(gr.group_sum, array, np.ones(len(array), np.int8), 2)
    assert actual.tolist() == [0, float(sum(map(int, array)))]


@pytest.mark.large
@pytest.mark.usefixtures("scatter_plan", "first_pass")
@pytest.mark.parametrize(("size", "columns"), [(8_000_001, 1), (70_001, 11)])
def test_many_passes_and_rounds(device, size, columns):
    """Each group has a small number between two that cancel, and the exact pass needs rounds."""
    small = np.add.outer(np.arange(size), np.arange(columns)).astype(float)
    large = np.where(small % 16 < 3, 1e300, 2.0**90)
    values = np.concatenate([large, small, -large])
    labels = np.tile(np.arange(size), 3)
    put = gr.to_device if device == "cuda" else np.asarray
    for array, axis in [(values, 0), (values.T.copy(), 1)][: 1 + (columns > 1)]:
        given = put(array), put(labels), size
        assert "scattered" in gr.explain(gr.group_sum, *given, axis=axis)
        assert_same_bits(np.moveaxis(np.asarray(gr.group_sum(*given, axis=axis)), axis, 0), small)


@pytest.mark.usefixtures("scatter_plan")
def test_windows_of_groups_and_sections_of_columns(place):
    """The stand-in's cache is so small that these take several passes, some with unproved slots."""
    values = bank.make(bank.ordinary, (3, 500, 7), WIDE_FLOATS[1])
    values[1, :100] = bank.make(bank.any_exponent, (100, 7), values.dtype)
    labels = labels_for(500, 20)
    expected = grouped("mean", values, labels, 21, axis=1)
    rows_inside = np.moveaxis(np.moveaxis(values, 1, 2).copy(), 2, 1)
    for array in (values, bank.fortran(values), rows_inside):
        actual = place(gr.group_mean, array, labels * 1000, 20_001, axis=1)
        assert_same_bits(actual[:, ::1000], expected)


def with_initial(values, labels, initial, weights=None):
    """The initial elements are one more row for each group, of weight 1."""
    size = len(initial)
    is_zero = grouped("sum", values, labels, size, weights=weights, dtype=np.float64) == 0
    if weights is not None:
        weights = np.r_[weights, np.ones(size, weights.dtype)]
    rows = np.concatenate([values, initial])
    expected = grouped("sum", rows, np.r_[labels, :size], size, weights=weights)
    with np.errstate(invalid="ignore"):
        return np.where(np.isnan(initial) | is_zero & (initial == 0), initial, expected)


def added_in_place(place, values, labels, initial, **options):
    cells = place.put(initial.copy())
    gr.group_sum(
        place.put(values), labels if isinstance(labels, gr.Groups) else place.put(labels),
        len(initial), initial=cells, out=cells, device=place.device,
        **{name: place.put(value) for name, value in options.items()},
    )  # fmt: skip
    return cells.read() if isinstance(cells, Mirror) else cells


@pytest.mark.usefixtures("both_plans", "both_passes")
@over("dtype", bank.FLOATS)
@over("values", [bank.ordinary, bank.cancelling, bank.ties, bank.few, bank.extreme])
def test_initial_is_one_more_element(place, values, dtype):
    for width in [(), (8,), (3,)]:
        both = bank.make(values, (90, *width), dtype)
        array, initial, labels = both[:60], both[60:], labels_for(60, 30, hot=0.3)
        expected = with_initial(array, labels, initial)
        assert_same_bits(added_in_place(place, array, labels, initial), expected, width)
        assert_same_bits(place(gr.group_sum, array, labels, 30, initial=initial), expected, width)
    weights = bank.make(bank.ordinary, (60,), dtype)
    for array, initial in [(both[:60], both[60:]), (np.tile(both[:60], 4), np.tile(both[60:], 4))]:
        assert_same_bits(
            added_in_place(place, array, labels, initial, weights=weights),
            with_initial(array, labels, initial, weights),
        )


@pytest.mark.usefixtures("sorted_plan")
@over("dtype", bank.FLOATS)
@over("values", [bank.ordinary, bank.few, bank.extreme, bank.ties, bank.special])
@pytest.mark.parametrize("width", [33, 132])
def test_wide_rows_into_tiny_groups(place, width, values, dtype):
    both, labels = bank.make(values, (29, width), dtype), np.array([0, 2, 2, 5, 5, 5, 6, 9, 9])
    array, initial = both[:9], both[9:]
    for name, options in [
        ("sum", {}),
        ("mean", {}),
        ("max", {}),
        ("min", {"fill": 7}),
        ("sum", {"fill": 7}),
    ]:
        check(place, name, array, labels, 20, **options)
    check(place, "min", array.view(f"i{dtype.itemsize}"), labels, 20, fill=7)
    check(place, "max", array.view(f"u{dtype.itemsize}"), labels, 20, fill=7)
    expected = with_initial(array, labels, initial)
    assert_same_bits(added_in_place(place, array, labels, initial), expected)
    offsets, indices = np.array([0, 0, 1, 2, 4, 6, 6, 6]), np.array([3, 9, 9, 1, 4, 4])
    groups = gr.Groups.from_offsets(place.put(offsets), place.put(indices), mode="drop")
    for name in ("sum", "mean"):
        actual = place(getattr(gr, f"group_{name}"), array, groups)
        assert_same_bits(actual, segmented(name, array, offsets, indices), name)


@pytest.mark.usefixtures("scatter_plan")
def test_sorted_labels_in_more_groups_than_a_block_has_entries(place):
    labels = np.arange(200_000) // 8
    actual = place(gr.group_mean, labels + np.tile([0.25, 2.0**40, -(2.0**40), 0], 50_000), labels)
    assert_same_bits(actual, np.arange(25_000) + 1 / 16)


def test_many_counts_are_made_in_their_results(place):
    labels = labels_for(3000, 70_000, hot=0.5)
    expected = np.bincount(labels, minlength=70_000)
    assert_same_bits(place(gr.bincount, labels, minlength=70_000), expected)
    assert_same_bits(place(gr.group_count, labels, labels, 69_000, mode="drop"), expected[:69_000])
    cells = place.put(np.full(69_000, 7))
    with pytest.raises(IndexError):
        place(gr.group_count, labels, labels, 69_000, out=cells)
    assert set(cells.read() if isinstance(cells, Mirror) else cells) == {7}


@pytest.mark.usefixtures("both_plans")
def test_initial_of_other_types(place):
    labels = labels_for(40, 9)
    for kind, result in [("f4", "f8"), ("f2", "f4"), ("i1", "i8"), ("u4", "u8"), ("i4", "f8")]:
        array = bank.make(bank.few, (40, 8), np.dtype(kind))
        initial = bank.make(bank.ordinary, (10, 8), np.dtype(result))
        if initial.dtype.kind == "f":
            expected = with_initial(array.astype(result), labels, initial)
        else:
            np.add.at(expected := initial.copy(), labels, array)
        assert_same_bits(added_in_place(place, array, labels, initial), expected, kind)
    assert place(gr.group_sum, np.array([1, -1e17]), labels[:2] * 0, initial=1e17).tolist() == [1]
    assert place(gr.group_sum, np.array([1j]), labels[:1] * 0, initial=np.array([2 + 1j])) == 2 + 2j
    with pytest.raises(OverflowError):
        gr.group_sum(place.put(np.array([1])), [0], initial=2**63 - 1, device=place.device)


@pytest.mark.usefixtures("both_passes")
@over("dtype", WIDE_FLOATS)
def test_initial_with_offsets_and_a_long_group(place, dtype):
    array = bank.make(bank.cancelling, (3000, 8), dtype)
    initial = bank.make(bank.ordinary, (4, 8), dtype)
    offsets, indices = np.array([0, 3, 3, 3003, 3010]), np.r_[5, 5, 3000, :3000, :7]
    groups = gr.Groups.from_offsets(place.put(offsets), place.put(indices), mode="drop")
    members = np.insert(np.where(indices < 3000, indices, -1), offsets[:-1], range(3000, 3004))
    expected = segmented("sum", np.r_[array, initial], offsets + np.arange(5), members)
    assert_same_bits(added_in_place(place, array, groups, initial), expected)


@pytest.mark.usefixtures("both_plans")
def test_a_cell_whose_sum_is_zero_keeps_its_bits(place):
    initial = np.array([1 << 63, 1 << 63, 2**64 - 1, 2**64 - 1, 1 << 63], np.uint64).view(float)
    found = added_in_place(place, np.array([5.0, -5, 1, 2]), np.array([1, 1, 3, 4]), initial)
    assert found.tobytes() == np.r_[initial[:4], 2].tobytes()


@pytest.mark.usefixtures("both_plans")
def test_a_bad_label_leaves_the_array_as_it_was(place):
    for size, same in itertools.product([5, 30_000], [True, False]):
        values, labels = place.put(np.ones(3)), place.put(np.array([1, size, 2]))
        cells = place.put(np.full(size, 7.0))
        options = {"initial": cells if same else 1.0, "out": cells, "device": place.device}
        with pytest.raises(IndexError, match="at position 1"):
            gr.group_sum(values, labels, size, **options)
        read = cells.read if isinstance(cells, Mirror) else cells.copy
        assert set(read()) == {7}
        gr.group_sum(values, labels, size, where=place.put(np.array([1, 0, 1], bool)), **options)
        assert (read()[:4] - (7 if same else 1)).tolist() == [0, 1, 1, 0]


@pytest.mark.usefixtures("both_plans")
def test_initial_and_out_may_overlap_the_inputs(device):
    cells = gr.to_device(np.arange(6.0)) if device == "cuda" else np.arange(6.0)
    gr.group_sum(cells, [1, 2, 3, 4, 5, 0], 6, initial=cells, out=cells)
    assert np.asarray(cells).tolist() == [5, 1, 3, 5, 7, 9]
    gr.group_sum(cells[:1], [0], 5, initial=cells[:-1], out=cells[1:])
    assert np.asarray(cells).tolist() == [5, 10, 1, 3, 5, 7]
