"""`Groups`: sorted labels, and offsets with indices, against the oracle."""

import copy
import itertools

import numpy as np
import pytest

import bank
import gpureduce as gr
from bank import over
from oracle import assert_same_bits
from oracle_groups import NAMES, grouped, segmented
from places import Place, on_host

pytestmark = pytest.mark.sanitized

FLOAT32 = np.dtype("float32")
ONE_OF_EACH_KIND = ["mean", "std", "max", "count", "argmin", "first"]


def from_offsets(place, offsets, indices=None, mode="drop"):
    return gr.Groups.from_offsets(place.put(offsets), place.put(indices), mode=mode)


def check(place, names, values, offsets, indices=None, **options):
    groups = from_offsets(place, offsets, indices)
    for name in names:
        expected = segmented(name, values, offsets, indices, **options)
        actual = place(getattr(gr, f"group_{name}"), values, groups, **options)
        assert_same_bits(actual, expected, (name, values.shape, values.dtype, list(options)))


def rows_of(lengths, rows):
    offsets = np.r_[0, np.cumsum(lengths)]
    return offsets, bank.generator(rows, len(lengths)).integers(0, rows, offsets[-1], np.int32)


def test_a_sparse_matrix_times_a_vector(place):
    groups = from_offsets(place, np.array([0, 0, 3]), np.array([0, 1, 0]), "raise")
    found = place(gr.group_sum, np.array([1.0, 3]), groups, weights=np.array([1e17, 1, -1e17]))
    assert_same_bits(found, [0.0, 3])
    assert (groups.size, repr(groups)) == (2, "Groups(size=2, from offsets)")


@pytest.mark.sweep
@over("dtype", bank.TYPES)
def test_every_function_and_type(place, dtype):
    offsets, indices = rows_of([0, 1, 2, 2, 0, 9, 3, 40, 1], 58)
    for shape in [(58,), (58, 4)]:
        values = bank.make(bank.few, shape, dtype)
        check(place, NAMES, values, offsets)
        check(place, NAMES, values, offsets, indices)
        check(place, ["sum", "mean"], values, offsets, indices, weights=values.flat[:58].copy())


@pytest.mark.sweep
@pytest.mark.usefixtures("both_passes")
@over("dtype", bank.FLOATS[1:])
@over("values", bank.FLOAT_VALUES)
def test_a_giant_group_among_tiny_ones(place, values, dtype):
    offsets = np.r_[0, 0, 1, 3, 1500, 1500:1560:3, 1800]
    for shape, axis in [((1800,), 0), ((4, 1800), 1), ((1800, 4), 0)]:
        array = bank.make(values, (4, 1800), dtype)
        array = array[0] if len(shape) == 1 else array if axis else array.T.copy()
        check(place, ["sum", "std", "min", "argmax"], array, offsets, axis=axis)
        check(place, ["mean"], array, offsets, axis=axis, weights=array.flat[:1800][::-1].copy())


@pytest.mark.sweep
@over("dtype", bank.FLOATS[2:])
def test_every_width_layout_and_mask(place, dtype):
    offsets, indices = rows_of([3, 0, 70, 1, 3, 3, 300], 21)
    for shape, axis in [((21, 3), 0), ((21, 36), 0), ((2, 21, 8), 1), ((5, 21), 1), ((21, 0), 0)]:
        values = bank.make(bank.few, shape, dtype)
        for layout in bank.LAYOUTS:
            lists = map(layout, (offsets, indices))
            check(place, ["mean", "argmin"], layout(values), *lists, axis=axis)
        for where in bank.masks(shape):
            options = {"axis": axis, "where": where, "skipna": True, "fill": 2}
            check(place, ONE_OF_EACH_KIND, values, offsets, indices, **options)


@over("dtype", bank.INTEGERS)
def test_every_type_of_offset_and_index(place, dtype):
    offsets, indices = (array.astype(dtype) for array in rows_of([5, 0, 100], 9))
    check(place, ["sum"], bank.make(bank.ordinary, (9,), FLOAT32), offsets, indices)


@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("shape", [(300,), (300, 4), (0,)], ids=str)
def test_bad_offsets_and_indices_are_skipped(place, shape):
    values = bank.make(bank.ordinary, shape, FLOAT32)
    indices = np.r_[np.arange(-3, 303), 2**32, 2**32 + 1, -(2**63), 2**63 - 1]
    offsets = np.array([0, 9, 4, 300, 310, 311, -1, 5, 2**32 + 7, -(2**63), 2**63 - 1, 2, 310])
    check(place, ONE_OF_EACH_KIND, values, offsets)
    check(place, ONE_OF_EACH_KIND, values, offsets, indices, fill=9)
    check(place, ["mean"], values, offsets, indices, weights=np.arange(310.0))


def test_long_groups_that_overlap(place):
    values = bank.make(bank.cancelling, (2000,), FLOAT32)
    check(place, ["sum", "argmax"], values, np.array([0, 2000] * 9))


@pytest.mark.parametrize(
    ("error", "message", "offsets", "indices"),
    [
        (ValueError, "from 2 to 1 at position 2", [0, 2, 1], None),
        (ValueError, "must not be negative", [-1, 2], None),
        (ValueError, "go up to 4, but the axis has length 3", [0, 4], None),
        (ValueError, "go up to 3, but there are 2 indices", [0, 3], [0, 1]),
        (IndexError, "index -1 is out of range", [0, 2], [0, -1]),
        (IndexError, "index 3 is out of range for an axis of length 3", [0, 2], [3, 1]),
        (ValueError, "is empty", [], None),
        (ValueError, "offsets must be 1-D", [[0, 1]], None),
        (TypeError, "offsets must be integers", [0.0, 1], None),
        (TypeError, "indices must be integers", [0, 1], [True]),
    ],
)
def test_bad_offsets_and_indices_are_refused(place, error, message, offsets, indices):
    lists = np.array(offsets), indices and np.array(indices)
    with pytest.raises(error, match=message):
        place(gr.group_sum, np.ones(3), from_offsets(place, *lists, "raise"))


def test_bad_arguments():
    groups = gr.Groups.from_offsets([0, 2], [0, 1])
    with pytest.raises(ValueError, match="size is 2, but labels is a Groups of 1"):
        gr.group_sum([1, 2], groups, 2)
    with pytest.raises(ValueError, match=r"weights has shape \(3,\)"):
        gr.group_sum([1, 2, 3], groups, weights=[1, 2, 3])
    with pytest.raises(np.exceptions.AxisError):
        gr.group_sum([1, 2], groups, axis=1)
    with pytest.raises(ValueError, match="along the axis"):
        gr.group_sum([1, 2], gr.Groups([0]))
    with pytest.raises(ValueError, match="masked or null"):
        gr.Groups.from_offsets(np.ma.masked_array([0, 1], [0, 1]))
    with pytest.raises(TypeError, match="labels must be integers"):
        gr.Groups([0.5], 1)
    with pytest.raises(TypeError, match="labels of a group_ function"):
        gr.sum(groups)
    assert copy.deepcopy(groups) is copy.copy(groups) is groups


def test_lists_that_change_later_stay_in_bounds():
    offsets, indices = np.array([0, 2, 3]), np.array([0, 1, 1])
    groups = gr.Groups.from_offsets(offsets, indices)
    offsets[2], indices[0] = 2**40, 2**40
    assert gr.group_sum([1, 2], groups).tolist() == [2, 0]
    offsets.resize(2, refcheck=False)
    with pytest.raises(ValueError, match="offsets has shape"):
        gr.group_sum([1, 2], groups)


@pytest.mark.parametrize(("shape", "size"), [((0,), 3), ((5,), 0), ((5000,), 4200), ((9, 7), 5)])
def test_sorted_labels(place, shape, size):
    labels = bank.generator(size).integers(-1, size + 1, shape)
    values = bank.make(bank.few, (2, *shape), FLOAT32)
    weights = np.arange(shape[-1], dtype=FLOAT32)
    for layout in (bank.dense, bank.fortran, bank.backwards):
        groups = gr.Groups(place.put(layout(labels)), size, mode="drop", device=place.device)
        for name, options in [("mean", {"weights": weights}), ("argmax", {})]:
            actual = place(getattr(gr, f"group_{name}"), layout(values), groups, axis=1, **options)
            assert_same_bits(actual, grouped(name, values, labels, size, axis=1, **options))


def test_sorted_labels_are_checked_and_kept(place):
    with pytest.raises(IndexError, match="label 3, at position 1,"):
        gr.Groups(np.array([0, 3]), 3, device=place.device)
    labels = np.ma.masked_array([1, 9, 0, 1], [0, 1, 0, 0])
    groups = gr.Groups(labels, device=place.device)
    labels[:] = 0
    assert groups.size == 2
    assert place(gr.group_sum, np.array([1, 2, 4, 8]), groups).tolist() == [4, 9]


def test_masks_of_values_labels_and_weights(place):
    def masked(values, at):
        return np.ma.masked_array(values, np.arange(5) == at)

    values, labels, weights = masked(2 ** np.arange(5), 0), masked([0] * 5, 1), masked([3] * 5, 2)
    where = np.arange(5) != 3
    assert place(gr.group_sum, values, labels, weights=weights, where=where).tolist() == [48]
    groups = from_offsets(place, np.array([0, 5]), np.array([0, 3, 4, 1, 9]))
    assert place(gr.group_sum, values, groups, weights=weights, where=where).tolist() == [6]


def test_expressions(place):
    x, n = bank.make(bank.ordinary, (60, 4), FLOAT32), np.arange(60)

    def mapped(function, array):
        return gr.map(function, place.put(array))

    values, weights = mapped(lambda x: x * x, x), mapped(lambda n: n / 7, n)
    labels, where = mapped(lambda n: n % 7, n), mapped(lambda x: x > -1, x)
    expected = grouped("mean", x * x, n % 7, 7, weights=n / 7, where=x > -1)
    for given in (labels, gr.Groups(labels, device=place.device)):
        assert_same_bits(
            place(gr.group_mean, values, given, weights=weights, where=where), expected
        )
    groups = gr.Groups.from_offsets(mapped(lambda n: n * 20, n[:4]), mapped(lambda n: 59 - n, n))
    expected = segmented("sum", x * x, n[:4] * 20, 59 - n, weights=n / 7)
    assert_same_bits(place(gr.group_sum, values, groups, weights=weights), expected)


def test_out_may_be_any_of_the_lists():
    for which in range(3):
        lists = np.array([[0, 1, 2, 3], [3, 2, 1, 0], [5, 6, 7, 8]])
        groups = gr.Groups.from_offsets(lists[0], lists[1])
        found = gr.group_sum([1, 2, 3, 4], groups, weights=lists[2], out=lists[which, :0:-1])
        assert found.tolist() == [20, 18, 14]


@pytest.mark.large
@pytest.mark.parametrize("name", ["sum", "std", "argmax", "last"])
def test_inputs_too_large_to_pack_at_once(place, name):
    """Indices need any row at any time, so the rows come in parts that meet in states."""
    rows = 2**24 + 5
    values = gr.map(lambda x: x * 0.5, place.put(bank.generator().standard_normal(rows)))
    groups = from_offsets(place, *rows_of([0, 3, 50_000, 1], rows))
    function = getattr(gr, f"group_{name}")
    assert "several passes" in place.explain(function, values, groups)
    expected = place(function, on_host(values.evaluate()), groups, fill=1)
    assert_same_bits(place(function, values, groups, fill=1), expected)
    stored = gr.Groups.from_offsets(*rows_of([0, 3, 50_000, 1], rows))
    assert_same_bits(function(on_host(values.evaluate()), stored, fill=1, device="cpu"), expected)


@pytest.mark.large
@pytest.mark.parametrize("width", [1, 3, 64])
def test_threads_share_short_and_long_groups(width):
    gr.set_num_threads(4)
    offsets, indices = rows_of([*np.arange(9000) % 23, 3_000_000 // width, 700], 1000)
    integers = bank.generator().integers(-999, 999, (1000, width))
    sums = np.diff(np.r_[np.zeros((1, width), int), integers[indices].cumsum(0)][offsets], axis=0)
    groups = gr.Groups.from_offsets(offsets, indices)
    for dtype in (np.int64, np.float32, np.float64):
        assert_same_bits(
            Place("cpu")(gr.group_sum, integers.astype(dtype), groups), sums.astype(dtype)
        )


@pytest.mark.hardware
@over("dtype", bank.FLOATS)
@pytest.mark.parametrize("values", [bank.ordinary, bank.cancelling], ids=["ordinary", "cancelling"])
def test_the_whole_gpu_gives_the_bits_of_the_cpu(values, dtype):
    array = bank.make(values, (2**20,), dtype)
    for width, size in itertools.product([1, 12, 128], [1, 300, 50_000]):
        matrix = array[: len(array) // width * width].reshape(-1, width)
        labels = bank.generator(size).integers(0, size, len(matrix))
        labels[: len(labels) // 2 * (size == 300)] = 7
        weights = array[: len(matrix)]
        on_cpu, on_gpu = gr.Groups(labels, size), gr.Groups(gr.to_device(labels), size)
        calls = [(name, {}) for name in ("sum", *ONE_OF_EACH_KIND)] + [
            ("sum", {"weights": weights})
        ]
        resident = gr.to_device(matrix)
        for name, options in calls:
            function = getattr(gr, f"group_{name}")
            expected = function(matrix, on_cpu, device="cpu", **options)
            assert_same_bits(function(resident, on_gpu, **options), expected, (name, width, size))


@pytest.mark.hardware
def test_more_than_2_to_the_31_elements(cupy):
    length = 2**31 + 2**20
    ones = cupy.broadcast_to(cupy.ones(1, np.float32), (length,))
    groups = gr.Groups.from_offsets(cupy.array([0, 5, length - 1, length]))
    assert gr.group_sum(ones, groups, dtype=float).tolist() == [5, length - 6, 1]
    assert gr.group_argmax(ones, groups).tolist() == [0, 5, length - 1]
    zeros = cupy.broadcast_to(cupy.zeros(1, np.int32), (length,))
    groups = gr.Groups.from_offsets(cupy.array([0, 5, length]), zeros, mode="drop")
    assert gr.group_count(ones[:1], groups).tolist() == [5, length - 5]
    wide = cupy.broadcast_to(cupy.ones(2**12, np.float32), (2**19 + 9, 2**12))
    found = gr.group_sum(wide, cupy.arange(len(wide)) // 2**19)
    assert_same_bits(found.get(), np.repeat(np.float32([[2**19], [9]]), 2**12, 1))


@pytest.mark.hardware
def test_a_graph_replays_changed_offsets(cupy):
    values, out = cupy.ones((5000, 4), np.float32), cupy.zeros((2, 4), np.float32)
    offsets, indices = cupy.array([0, 1, 5000]), cupy.arange(5000)
    halves = gr.Groups(cupy.arange(5000) % 2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        stream.begin_capture()
        gr.group_sum(values, gr.Groups.from_offsets(offsets, indices, mode="drop"), out=out)
        gr.group_sum(values[:, 0], halves, out=out[:, 0])
        graph = stream.end_capture()
        for middle in (1, 4000):
            offsets[1] = middle
            graph.launch(stream)
            assert out[:, :2].tolist() == [[2500, middle], [2500, 5000 - middle]]


@pytest.mark.exclusive
@pytest.mark.hardware
def test_a_full_gpu_sorts_in_passes(cupy):
    length = 2**27
    labels = cupy.arange(length, dtype=np.int32) % 3
    values, out = cupy.ones(length, np.float32), cupy.zeros(3, np.int64)
    gr.group_argmax(values[:9], labels[:9], 3, out=out)
    cupy.cuda.Device().synchronize()
    # This leaves less than the sorted positions take, with all that our pool may have kept.
    filler = cupy.cuda.Memory(cupy.cuda.Device().mem_info[0] - (160 << 20))
    out.fill(9)
    assert gr.group_argmax(values, labels, 3, out=out).tolist() == [0, 1, 2]
    del filler
