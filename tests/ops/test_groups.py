"""Groups: the cases that others get wrong, large sizes, and bad arguments."""

import numpy as np
import pandas as pd
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits
from oracle_groups import grouped
from places import Place

pytestmark = pytest.mark.sanitized
both_plans, table_plan = map(pytest.mark.usefixtures, ["both_plans", "table_plan"])

inf, nan = np.inf, np.nan


@both_plans
def test_variance(place):
    values, labels = np.array([0.1] * 7 + [1e9 + 1, 1e9 + 2, 1e9 + 3]), np.array([0] * 7 + [1] * 3)
    assert_same_bits(place(gr.group_var, values, labels), [0, 2 / 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@both_plans
def test_compensation_meets_infinity(place, dtype):
    values = np.array([inf, 5, inf, inf, inf, -inf], dtype)
    expected = np.array([inf, inf, nan], dtype)
    assert_same_bits(place(gr.group_sum, values, np.arange(6) // 2), expected)


@both_plans
def test_empty_groups(place):
    values, labels = np.array([5.0]), np.array([1])
    for name, empty in [("sum", 0.0), ("mean", nan), ("min", nan), ("max", nan)]:
        assert_same_bits(place(getattr(gr, f"group_{name}"), values, labels), [empty, 5])
    assert_same_bits(place(gr.group_min, np.int8([5]), labels, fill=-1), np.int8([-1, 5]))
    assert_same_bits(place(gr.group_count, values, labels, 3), [0, 1, 0])
    assert_same_bits(gr.group_sum([], [], device=place.device), np.zeros(0))


@pytest.mark.large
@both_plans
def test_the_order_of_atomics(place):
    values = bank.make(bank.cancelling, (10**6,), np.dtype("float64"))
    labels = (np.arange(10**6) % 1000 == 0).astype(np.int32)
    expected = [oracle.total(values[labels == group]) for group in (0, 1)]
    values, labels = place.put(values), place.put(labels)
    found = {place(gr.group_sum, values, labels, 2).tobytes() for _ in range(100)}
    assert found == {np.array(expected).tobytes()}


@pytest.mark.large
@both_plans
def test_contention(place):
    ones, labels = np.ones(10**7, np.float32), np.arange(10**7, dtype=np.int32) // 1000
    for arranged in (bank.generator().permutation(labels), labels):
        assert_same_bits(place(gr.group_sum, ones, arranged), np.full(10_000, 1000, np.float32))


@pytest.mark.large
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@both_plans
def test_the_top_bin(place, dtype):
    largest, length = np.finfo(dtype).max, 2**25 + 3
    for value in (largest, -largest):
        actual = place(gr.group_mean, np.full(length, value), np.zeros(length, np.int32))
        assert_same_bits(actual, [value])


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint64])
@both_plans
def test_one_group_of_more_than_2_to_the_32(cupy, dtype):
    length = 2**32 + 5
    value = np.iinfo(dtype).max if dtype == np.uint64 else np.nextafter(dtype(2), dtype(0))
    values = cupy.broadcast_to(cupy.asarray([value], dtype), (length,))
    labels = cupy.broadcast_to(cupy.zeros(1, np.int32), (length,))
    assert gr.group_mean(values, labels, 1).tolist() == [float(value)]
    assert gr.bincount(labels).tolist() == [length]


@pytest.mark.large
@both_plans
def test_ten_million_float64_groups(place):
    size = 10**7
    labels = np.tile(np.arange(size, dtype=np.int32)[::-1], 3)
    values = np.concatenate([np.full(size, 1e300), labels[:size] / 8, np.full(size, -1e300)])
    assert_same_bits(place(gr.group_sum, values, labels), np.arange(size) / 8)


@pytest.mark.parametrize("label_type", [np.int32, np.int64, np.uint32])
@table_plan
def test_labels_of_other_passes_are_neither_lost_nor_strays(label_type):
    size, cpu = 1_500_000, Place("cpu")
    labels = np.r_[np.zeros(600), np.full(600, size - 1), [0, size - 1] * 300].astype(label_type)
    values, where = np.ones(1800), np.arange(1800) % 3 > 0
    assert "in 1 pass" not in cpu.explain(gr.group_sum, values, labels, size)
    assert cpu(gr.group_sum, values, labels, size)[[0, -1]].tolist() == [900, 900]
    labels[900] = size
    assert cpu(gr.group_sum, values, labels, size, where=where)[[0, -1]].tolist() == [600, 600]
    assert cpu(gr.group_sum, values, labels, size, mode="drop").sum() == 1799
    with pytest.raises(IndexError, match="900"):
        cpu(gr.group_sum, values, labels, size)


@table_plan
def test_the_table_is_bounded(place):
    text = place.explain(gr.group_var, np.ones(3), np.arange(3), 10**7)
    assert int(text.partition("a table of ")[2].split()[0]) < 200 << 20


@table_plan
def test_several_passes(place):
    size = 130_000
    values, labels = np.array([1, 3, 1e300, 5, -1e300]), np.array([0, 0, 70_000, size - 1, 70_000])
    expected = np.full(size, nan)
    expected[[0, 70_000, -1]] = 1, 1e300, 0
    assert "in 2 pass" in place.explain(gr.group_std, values, labels, size)
    out = np.zeros(size)
    with pytest.raises(IndexError):
        place(gr.group_std, values, labels, size - 1, out=out[1:])
    assert not out.any()
    if place.name == "cpu" or gr.devices()[1:] == ["cuda:0"]:  # a minute on the stand-in
        assert_same_bits(place(gr.group_std, values, labels, size), expected)


@pytest.mark.parametrize(
    ("label", "dtype"),
    [(4, "i4"), (-1, "i1"), (2**32, "i8"), (-(2**63), "i8"), (2**64 - 1, "u8"), (300, ">u2")],
)
@both_plans
def test_a_label_out_of_range(place, label, dtype):
    labels, values = np.zeros(9000, dtype), np.ones(9000, np.float32)
    labels[[8123, 8500]] = label
    for layout in (bank.dense, bank.backwards):
        out = place.put(np.full(4, 7, np.float32))
        with pytest.raises(IndexError, match=f"label {label}, at position 8123, .* 4 groups"):
            place(gr.group_sum, layout(values), layout(labels), 4, out=out)
        assert (out.read() if place.name == "resident" else out).tolist() == [7] * 4
    assert place(gr.group_sum, values, labels, 4, mode="drop").tolist() == [8998, 0, 0, 0]
    assert place(gr.group_sum, values, labels, 1, where=labels == 0).tolist() == [8998]


@both_plans
def test_a_stray_label_of_a_matrix(place):
    with pytest.raises(IndexError, match="label 2, at position 1,"):
        place(gr.group_max, np.ones((5, 3)), np.array([0, 2, 1]), 2, axis=1)
    with pytest.raises(IndexError, match="label -2, at position 0,"):
        place(gr.group_max, np.ones((1, 3)), np.array([-2]))
    labels = np.array([[0, 1, 0], [1, 7, 9]])
    for layout in bank.LAYOUTS:
        with pytest.raises(IndexError, match="label 7, at position 4,"):
            place(gr.group_sum, layout(np.ones((2, 3, 2))), layout(labels), 2)
    # A label is no error if all of its row is left out.
    values = np.array([[1, 2], [nan, nan], [nan, 3]])
    found = place(gr.group_sum, values, np.array([0, 5, 0]), 1, skipna=True)
    assert found.tolist() == [[1, 5]]
    with pytest.raises(IndexError, match="label 5, at position 2,"):
        place(gr.group_sum, values, np.array([0, 5, 5]), 1, skipna=True)


def test_positions_and_ends(place):
    values, labels = np.array([5, 9, 9, 5, 9]), np.array([0, 1, 1, 0, 1])
    assert_same_bits(place(gr.group_argmax, values, labels, 3), [0, 1, -1])
    values = np.array([-0.0, 1, nan, 0.0, nan])
    assert_same_bits(place(gr.group_argmin, values, labels, 3), [0, 2, -1])
    assert_same_bits(place(gr.group_argmin, values, labels, skipna=True), [0, 1])
    assert_same_bits(place(gr.group_first, values, labels, 3), [-0.0, 1, nan])
    assert_same_bits(place(gr.group_last, values, labels, 3, skipna=True, fill=4), [0.0, 1, 4])


def plan_in(text):
    words = {"table": "a table of", "sort": "sorted by label", "scatter": "scattered into"}
    (plan,) = (plan for plan in words if words[plan] in text)
    return plan


def test_explain_names_the_plan(place, both_plans):
    text = place.explain(gr.group_sum, np.ones((50, 4)), np.arange(50) % 7, 7)
    assert plan_in(text) == both_plans


def test_the_plan_follows_the_work(place):
    def plan_for(shape, size):
        values, labels = np.broadcast_to(np.float32(1), shape), np.broadcast_to(0, shape[0])
        return plan_in(place.explain(gr.group_sum, values, labels, size))

    assert plan_for((2**24,), 4) == "table"
    assert plan_for((2**14, 1024), 2**14) == "sort"
    assert plan_for((2**20,), 2**20) == "scatter"


@pytest.mark.parametrize("size", [2**39, 2**62, 10**30])
def test_an_absurd_size(place, size):
    with pytest.raises(MemoryError):
        place(gr.group_sum, np.ones(1), np.zeros(1, int), size)
    with pytest.raises(MemoryError):
        place(gr.group_sum, np.ones(1), np.array([min(size, 2**63 - 1)]))
    with pytest.raises(MemoryError):
        place(gr.bincount, np.array([min(size, 2**63 - 1)]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: gr.group_sum([1.0], [0], 2**39),
        lambda: gr.histogram([1.0], 2**39),
        lambda: gr.sum(np.broadcast_to(0.0, (2**39, 1)), 1),
        lambda: gr.Accumulator(axis=1).add(np.broadcast_to(0.0, (2**36, 1))),
    ],
)
def test_a_size_is_refused_without_asking_a_system_that_may_overcommit(call):
    with pytest.raises(MemoryError, match="bytes, and the host has"):
        call()


@pytest.mark.parametrize(
    ("error", "message", "arguments", "options"),
    [
        (TypeError, "labels must be integers", ([1], [0.0]), {}),
        (TypeError, "labels must be integers", ([1], [0.0], 1), {}),
        (ValueError, "labels must be 1-D or more", ([1], 0), {}),
        (ValueError, "from the axis on", ([[1]], [[0]]), {"axis": 1}),
        (ValueError, "from the axis on", ([[1, 2]], [[0]]), {}),
        (ValueError, "weights has shape", ([[1, 2]], [0]), {"weights": [1, 2]}),
        (TypeError, "weights has type", ([1], [0]), {"weights": [1j]}),
        (ValueError, "int64 cannot hold", ([1], [0]), {"fill": nan, "dtype": int}),
        (ValueError, "int64 cannot hold", ([1], [0]), {"fill": 0.5}),
        (ValueError, "int64 cannot hold", ([1], [0]), {"fill": 2**63}),
        (TypeError, "fill must be a real number", ([1], [0]), {"fill": "0"}),
        (TypeError, "fill must be a real number", ([1], [0]), {"fill": [0]}),
        (ValueError, "along the axis", ([1, 2], [0]), {}),
        (np.exceptions.AxisError, "out of bounds", ([1], [0]), {"axis": 1}),
        (np.exceptions.AxisError, "out of bounds", (1, [0]), {}),
        (TypeError, "axis must be an integer", ([1], [0]), {"axis": None}),
        (ValueError, "size must not be negative", ([1], [0], -1), {}),
        (TypeError, "size must be an integer", ([1], [0], 1.0), {}),
        (ValueError, "mode must be", ([1], [0]), {"mode": "clip"}),
        (TypeError, "complex", ([1], [0]), {"weights": [1j]}),
        (TypeError, "cannot hold", ([1.0], [0]), {"dtype": int}),
        (ValueError, "the result has shape", ([1], [0]), {"out": np.zeros(2)}),
    ],
)
def test_bad_arguments(error, message, arguments, options):
    with pytest.raises(error, match=message):
        gr.group_sum(*arguments, **options)


@both_plans
def test_out_of_any_layout_and_type(place):
    values, labels = bank.make(bank.ordinary, (30, 3), np.dtype("float32")), np.arange(30) % 4
    for layout in bank.LAYOUTS:
        actual = place(gr.group_mean, values, labels, out=layout(np.ones((4, 3))))
        assert_same_bits(actual.astype(float), grouped("mean", values, labels, 4, dtype=float))
    actual = place(gr.group_sum, np.arange(3.0), labels[:3], out=np.full(3, 1j))
    assert_same_bits(actual, np.arange(3, dtype=complex))


@both_plans
def test_out_may_be_the_values():
    values = np.arange(4.0)
    assert gr.group_sum(values, [3, 3, 0, 1], out=values).tolist() == [2, 3, 0, 1]


@both_plans
def test_missing_values_and_missing_labels(place):
    values = np.ma.masked_array([1, 2, 4, 8], [0, 1, 0, 0])
    labels = pd.Series([0, 0, None, 1], dtype="Int64")
    assert gr.group_sum(values, labels, device=place.device).tolist() == [1, 8]
    with pytest.raises(ValueError, match="do not line up"):
        gr.group_sum(pd.Series([1, 2, 4, 8], index=[3, 2, 1, 0]), labels)


@pytest.mark.hardware
@pytest.mark.parametrize("dtype", bank.FLOATS[2:], ids=str)
@pytest.mark.parametrize("values", [bank.ordinary, bank.any_exponent], ids=["ordinary", "wide"])
@both_plans
def test_the_whole_gpu_gives_the_bits_of_the_cpu(values, dtype):
    array = bank.make(values, (2**22,), dtype)
    resident = gr.to_device(array)
    for size in (1, 4, 100, 1000, 5000, 100_000):
        labels = bank.generator(size).integers(0, size, len(array), np.int32)
        for arranged in (labels, np.sort(labels), np.where(labels % 10, 0, labels).astype(int)):
            for function in (gr.group_sum, gr.group_mean, gr.group_std, gr.group_max):
                expected = function(array, arranged, size, device="cpu")
                actual = function(resident, gr.to_device(arranged), size)
                assert_same_bits(actual, expected, (function, size))
    for width, size in [(64, 256), (3, 10), (1000, 12)]:
        matrix = array[: len(array) // width * width].reshape(-1, width)
        labels = bank.generator(size).integers(0, size, len(matrix))
        expected = gr.group_mean(matrix, labels, device="cpu")
        assert_same_bits(gr.group_mean(gr.to_device(matrix), gr.to_device(labels)), expected)


@pytest.mark.hardware
def test_results_are_of_the_inputs_library(cupy, torch, jax, cuda):
    values, labels = np.float32([1, 2, 4]), np.int32([1, 0, 1])
    for put in (cupy.asarray, lambda a: torch.tensor(a).cuda(), jax.numpy.asarray, cuda.to_device):
        ours, theirs = put(values), put(labels)
        sums = gr.group_sum(ours, theirs)
        counts, edges = gr.histogram(ours, 2, weights=ours)
        assert type(sums) is type(counts) is type(edges) is type(ours)
        found = [gr.to_device(array).copy_to_host().tolist() for array in (sums, counts, edges)]
        assert found == [[2, 5], [3, 4], [1, 2.5, 4]]


@pytest.mark.hardware
@both_plans
def test_a_graph_replays_a_call_that_drops(cupy):
    values, labels, out = cupy.ones(5000, np.float32), cupy.arange(5000) % 3, cupy.zeros(2)
    with cupy.cuda.Stream(non_blocking=True) as stream:
        cupy.cuda.Device().synchronize()
        stream.begin_capture()
        with pytest.raises(ValueError, match="cannot be captured"):
            gr.group_sum(values, labels, 2, out=out)
        gr.group_sum(values, labels, 2, mode="drop", out=out)
        graph = stream.end_capture()
        for value in (2, 3):
            values.fill(value)
            graph.launch(stream)
            assert out.tolist() == [1667 * value] * 2
