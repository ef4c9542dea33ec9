"""Runs every walk and strategy once, on little data, for `make sanitize-gpu` to watch."""

import itertools
import os
import re

import numpy as np

import adders
import bank
import compiled
import gpureduce as gr
from gpureduce._base.dtypes import FLOAT64
from gpureduce._chunked.covariances import NATURAL, Options, covariances
from oracle import assert_same_bits
from places import outcome

KINDS = [
    *("row_packs", "row_elements", "column_packs", "column_elements", "short"),
    *("combine_count", "combine_position", "combine_real_sum", "combine_moments"),
    *("exact_listed_real_sum", "exact_listed_moments", "and_exact_real_sum", "and_exact_moments"),
    *("strategy_atomic", "strategy_thread", "strategy_shared", "tree_of_blocks"),
    *("group_counts", "group_extremes", "group_bins", "group_states", "finalize_states"),
    *("scatter_values", "scatter_products", "scattered_one", "scattered_two", "exact_scatter"),
    "scatter_few_labels",
    *("survey_variables", "multiply_tiles", "round_tiles"),
    *("sum_counts", "scan_counts", "place_members", "segment_packs", "segment_elements"),
    *("combine_parts_real_sum", "combine_parts_position", "exact_segments_moments"),
    *("integer_dot", "row_packs_in_float32", "column_packs_in_float32"),
    *("evaluate_32bit", "evaluate_64bit", "fused_32bit", "fused_64bit"),
    *("exact_terms_real_sum", "exact_terms_moments"),
    *("scan_float16", "scan_float32", "scan_float64", "scan_any", "scan_integers", "scan_exactly"),
    *("sort_lines_32bit", "sort_lines_64bit", "search_lines_32bit", "search_lines_64bit"),
    *("shared_lines_32bit", "shared_lines_64bit", "upload_fractions", "row_packs_norm"),
    *(
        f"{stage}_{reducer}_float{bits}"
        for stage in ("windows", "tile_totals")
        for reducer in ("real_sum", "moments", "extremes")
        for bits in (32, 64)
    ),
    *("gr_middles", "exact_windows"),
    *("in_registers_32bit", "in_registers_64bit", "in_blocks_32bit", "in_blocks_64bit"),
    *("count_keys_32bit", "count_keys_64bit", "narrow_searches"),
    *("long_lines_32bit", "long_lines_64bit", "add_to_expansions"),
]
# (shape, axis, index): each walk, alone in a block and shared between blocks.
WALKS = [
    ((9, 300), 1, np.s_[:, 1:]),
    ((9, 300), 1, np.s_[:, ::2]),
    ((20, 72), 0, np.s_[...]),
    ((20, 72), 0, np.s_[:, 1:]),
    ((300, 3), 1, np.s_[...]),
    ((2, 36_000), 1, np.s_[...]),
    ((3001, 15), 0, np.s_[...]),
    ((3001, 16), 0, np.s_[:, 1:]),
]
seen = set()


def check(function, *arrays, index=..., **options):
    resident = [gr.to_device(array)[index] for array in arrays]
    seen.update(re.findall(r"kernel: (\w+)", gr.explain(function, *resident, **options)))
    expected = function(*(array[index] for array in arrays), device="cpu", **options)
    assert_same_bits(function(*resident, **options), expected, (function, options))


def check_walks():
    for shape, axis, index in WALKS:
        hard = bank.make(bank.cancelling, shape[::-1] if axis == 0 else shape, np.dtype("float32"))
        hard = np.ascontiguousarray(hard.T) if axis == 0 else hard
        hard[:, -1], hard[-1] = 2.0**100, 2.0**100
        hard[:, -2], hard[-2] = -(2.0**100), -(2.0**100)
        for function in (gr.sum, gr.argmax, gr.count_nonzero):
            check(function, hard, index=index, axis=axis)
        check(gr.nanmean, hard.astype(">f8"), index=index, axis=axis)
        check(gr.mean_var, hard.astype(float), index=index, axis=axis)
        check(gr.vecdot, hard, np.ones_like(hard), index=index, axis=axis)
        small = bank.make(bank.ordinary, shape, np.dtype("int8"))
        check(gr.sum, small, index=index, axis=axis)
        check(gr.vecdot, small, small, index=index, axis=axis)
        check(gr.count_nonzero, small, index=index, axis=axis)
    check(gr.sum, bank.make(bank.ordinary, (600_000, 2), np.dtype("float32")), axis=1)


def check_integer_results():
    large = bank.make(bank.ordinary, (3000, 5), np.dtype("int64"))
    kept = bank.masks(large.shape)[0]
    for array, axis in itertools.product([large, large >> 44], [0, 1]):
        for function, arrays, options in [
            (gr.sum, [array], {}),
            (gr.cumsum, [array], {}),
            (gr.vecdot, [array, array], {}),
            (gr.max, [array], {"where": kept}),
        ]:
            given = options | {"axis": axis}
            found = outcome(function, *map(gr.to_device, arrays), **given)
            assert_same_bits(found, outcome(function, *arrays, device="cpu", **given))


def check_small_gpu():
    gr._core.imitate_small_gpu(True)
    for shape, axis, index in WALKS:
        x = bank.make(bank.ordinary, shape, np.dtype("float32"))
        for function, arrays in [(gr.sum, [x]), (gr.var, [x]), (gr.vecdot, [x, x])]:
            check(function, *arrays, index=index, axis=axis)
        check_map(lambda x: x * x, [x], index, axis)
    check_groups()
    check_scatter()
    gr._core.imitate_small_gpu(False)


def check_small_jobs():
    gr._core.plan_as_large(False)
    for shape, axis in [((3001, 15), 0), ((70, 67), 0), ((5, 3, 4, 5, 6), (0, 2, 4))]:
        for function in (gr.sum, gr.var, gr.max):
            check(function, bank.make(bank.cancelling, shape, np.dtype("float32")), axis=axis)
    labels = np.maximum(bank.generator().integers(-300, 300, 900), 0)
    for shape, options in [((900,), {"weights": 0.1}), ((900, 35), {"initial": 1.5})]:
        values = bank.make(bank.cancelling, shape, np.dtype("float64"))
        check(gr.group_sum, values, labels, size=300, **options)


def check_strategies():
    array = bank.make(bank.any_exponent, (9000, 2), np.dtype("float32"))
    for strategy in ("atomic", "thread", "shared", "tree"):
        check(gr.sum_columns, array, strategy=strategy)
        check(gr.count_leq, array, array[::-1], strategy=strategy)


def check_groups():
    for plan, size, dtype in itertools.product([1, 2, 3], [3, 9000], ["float32", "float64"]):
        gr._core.force_group_plan(plan)
        values = bank.make(bank.ordinary, (9000,), np.dtype(dtype))
        labels = bank.generator().integers(0, size, 9000, np.int32)
        for function in (gr.group_mean, gr.group_var, gr.group_max, gr.group_count):
            check(function, values, labels, size=size)
        check(gr.bincount, labels, minlength=size)
        check(gr.bincount, labels)
        check(gr.histogram, values, bins=size % 100 + 5, density=size < 9)
    check(gr.histogram, values, bins=20_000, range=(-3, 3))


def check_scatter():
    """One group is popular, some are unproved, and the sums are added to an array."""
    labels = np.maximum(bank.generator().integers(-40_000, 40_000, 9000), 0)
    for plan, shape in itertools.product([1, 2, 3], [(9000,), (9000, 4)]):
        gr._core.force_group_plan(plan)
        values = bank.make(bank.cancelling, shape, np.dtype("float32"))
        check(gr.group_sum, values, labels, size=40_000, initial=1.5)
        check(gr.group_sum, values.astype(float), labels, size=40_000)
        check(gr.group_mean, values, labels % 9, size=9, weights=0.1)
        check(gr.group_std, values, labels, size=40_000, skipna=True)
    gr._core.force_group_plan(2)
    for dtype, options in itertools.product(["float16", "float32"], [{}, {"initial": 1.5}]):
        rows = bank.make(bank.ordinary, (40, 132), np.dtype(dtype))
        check(gr.group_sum, rows, labels[labels > 0][:40] % 90, size=90, **options)
    gr._core.force_group_plan(0)


def check_segments():
    """One group is long and cancels. Some offsets and indices are bad, and some groups overlap."""
    rng = bank.generator()
    indices = np.r_[np.arange(3000), rng.integers(-50, 3050, 1000), 2**40]
    for shape, offsets in itertools.product(
        [(3000,), (3000, 8)],
        [np.r_[0, 3000:4001:5, 4001], np.array([0, 3000] * 90 + [-1, 5, 2**40, 7, 4001, 4002])],
    ):
        values = bank.make(bank.cancelling, shape[::-1], np.dtype("float32")).T.copy()
        on_cpu = gr.Groups.from_offsets(offsets, indices, mode="drop")
        on_gpu = gr.Groups.from_offsets(gr.to_device(offsets), gr.to_device(indices), mode="drop")
        calls = [(f, {}) for f in (gr.group_sum, gr.group_std, gr.group_argmax, gr.group_last)]
        for function, options in [*calls, (gr.group_mean, {"weights": indices % 3})]:
            arguments = gr.to_device(values), on_gpu
            seen.update(re.findall(r"kernel: (\w+)", gr.explain(function, *arguments, **options)))
            expected = function(values, on_cpu, device="cpu", **options)
            assert_same_bits(function(*arguments, **options), expected, (function, shape))


def check_covariances():
    for shape in [(2, 3000), (35, 90)]:
        for values in (bank.ordinary, bank.holed, bank.cancelling):
            matrix = bank.make(values, shape, np.dtype("float64"))
            check(gr.corrcoef, matrix, skipna=True)
            # Whole periods of the two make a covariance of zero, which takes the exact pass.
            matrix[0], matrix[1] = (
                np.resize(matrix[0, :2], shape[1]),
                np.resize(matrix[1, :5], shape[1]),
            )
            check(gr.cov, np.ascontiguousarray(matrix.T), rowvar=False)
    check(gr.cov, bank.make(bank.ordinary, (35, 300), np.dtype("float32")))
    states = Options(False, True, False, state_types=(FLOAT64, FLOAT64))
    found = (covariances([matrix], states, NATURAL, device) for device in ("cuda", "cpu"))
    assert_same_bits(*found)


def check_take():
    labels = bank.generator().integers(-2, 12, 300)
    for shape, axis in [((10,), 0), ((10, 3), 0), ((3, 10, 8), 1), ((7, 10), 1)]:
        table = bank.make(bank.ordinary, shape, np.dtype("float32"))
        found = gr._core.take(gr.to_device(table), gr.to_device(labels), axis)
        assert_same_bits(found, gr._core.take(table, labels, axis), shape)


def check_lines():
    shapes = [
        ((9, 70), 1),
        ((25, 40), 0),
        ((3, 1500), 1),
        ((1100, 9), 0),
        ((34_000,), 0),
        ((17_000, 2), 0),
    ]
    for (shape, axis), dtype in itertools.product(
        shapes, ["float32", "float64", "float16", "int32"]
    ):
        array = bank.make(bank.ordinary, shape, np.dtype(dtype))
        check(gr.cumsum, array, axis=axis)
        check(gr.quantile, array, q=0.2, axis=axis)
        check(gr.quantile, array, q=[0.2, 0.5], axis=axis)
        check(gr.quantile, array, q=np.linspace(0, 1, 11), axis=axis)
    for shape, axis in [((3, 9001), 1), ((3000, 20), 0), ((300, 70), 1), ((20, 300), 0)]:
        hard = bank.make(bank.cancelling, shape, np.dtype("float32"))
        check(gr.nancumsum, hard, axis=axis)
        check(gr.cumsum, hard, index=np.s_[:, 1:], axis=axis, dtype="float64")
    check(gr.norm, bank.make(bank.ordinary, (9, 300), np.dtype("float16")), axis=1)
    hard = bank.make(bank.cancelling, (4500,), np.dtype("float64"))
    check(gr.cumsum, hard, where=bank.masks(hard.shape)[0])
    check(gr.group_median, hard, np.minimum(np.arange(4500) // 5, 90), size=100)
    check(gr.group_quantile, hard, np.minimum(np.arange(4500) // 5, 90), q=[0.1, 0.7], size=100)
    check(gr.group_median, np.tile(hard, 8), np.arange(36_000) // 35_000, size=3)
    for dtype in ("float32", "float64"):
        labels = np.maximum(np.arange(72_000) // 20 - 2500, np.arange(72_000) % 2)
        check(gr.group_median, np.tile(hard, 16).clip(-9, 9).astype(dtype), labels, size=1100)
    check(gr.var, hard.view(complex).reshape(-1, 9), axis=0)
    check(gr.logsumexp, hard.reshape(-1, 90), axis=1)


def check_windows():
    cases = [((300, 3), 1, 2), ((2000,), 0, 700), ((1300, 9), 0, 1100)]
    for (shape, axis, window), dtype in itertools.product(cases, ["float32", "float64"]):
        array = bank.make(bank.ordinary, shape, np.dtype(dtype))
        for function in (gr.rolling_mean, gr.rolling_std, gr.rolling_max):
            check(function, array, window=window, axis=axis, min_count=1)
    hard = np.tile(bank.make(bank.cancelling, (50,), np.dtype("float32")), 14)
    check(gr.rolling_sum, hard, window=600, center=True, min_count=1)
    check(gr.rolling_var, hard.clip(-9, 9).astype("float16"), window=9, where=hard > 0, min_count=1)


def check_states():
    array = bank.make(bank.cancelling, (3000, 5), np.dtype("float64"))
    for variance in (False, True):
        running = gr.Accumulator(0, variance=variance).add(gr.to_device(array[:1000]))
        assert_same_bits(running.add(array[1000:], device="cuda").mean(), gr.mean(array, 0))
        for whole in (array, bank.make(bank.cancelling, (3000, 5), np.dtype("float32"))):
            chunks = [gr.to_device(part) for part in np.array_split(whole, [1, 3, 2900])]
            assert_same_bits(gr.Accumulator(variance=variance).extend(chunks).sum(), gr.sum(whole))


def check_frames():
    """Some outputs outgrow their levels, both as frames are added and as sums are merged."""
    for dtype in ("uint16", "float32", "float64"):
        array = bank.make(bank.ordinary, (70, 16_400), np.dtype(dtype))
        if dtype != "uint16":
            array[:, ::50] = bank.make(bank.any_exponent, (70, 328), array.dtype)
        kept = gr.to_device(array > 0)
        first, second = (gr.Accumulator(0, variance=True) for _ in range(2))
        seen.update(re.findall(r"kernel: (\w+)", gr.explain(first.add, gr.to_device(array[:1]))))
        first.add(gr.to_device(array[:1])).add(gr.to_device(array[1:6]), where=kept[1:6])
        first.merge(second.add(array[6:9], device="cuda"))
        taken = np.r_[np.ones((1, 16_400), bool), array[1:6] > 0, np.ones((73, 16_400), bool)]
        assert_same_bits(first.std(), gr.std(array[:9], 0, where=taken[:9], device="cpu"))
        first.add(gr.to_device(array))
        whole = np.r_[array[:9], array]
        assert_same_bits(first.mean(), gr.mean(whole, 0, where=taken, device="cpu"))


def check_tallies():
    for size, dtype in itertools.product([3, 33_000], ["float32", "float64"]):
        values = bank.make(bank.any_exponent, (3000,), np.dtype(dtype))
        index, tally = bank.generator().integers(0, size, 3000), gr.Tally(size, dtype, "cuda")
        adders.from_nvrtc(tally, np.array([-1, size]), values[:2])
        adders.from_nvrtc(tally.clear(), index, values)
        expected = gr.group_sum(np.tile(values, 2), np.tile(index, 2), size)
        assert_same_bits(tally.merge(tally).sum(), expected)


def check_map(function, arrays, index, axis):
    on_gpu = gr.map(function, *(gr.to_device(array)[index] for array in arrays))
    on_cpu = gr.map(function, *(array[index] for array in arrays))
    assert_same_bits(on_gpu.evaluate(), on_cpu.evaluate(device="cpu"))
    for reduction, along in [(gr.sum, None), (gr.sum, axis), (gr.argmax, axis), (gr.var, axis)]:
        seen.update(re.findall(r"kernel: (\w+)", gr.explain(reduction, on_gpu, along)))
        expected = reduction(on_cpu, along, device="cpu")
        assert_same_bits(reduction(on_gpu, along), expected, (reduction, along, index))
    assert_same_bits(gr.vecdot(on_gpu, on_gpu), gr.vecdot(on_cpu, on_cpu, device="cpu"))


def check_maps():
    def with_temporaries(x, y, n):
        return np.where(n > 0, (x - y) * (x + y), np.tanh(x) / (n | 1))

    for shape, axis, index in WALKS:
        x = bank.make(bank.ordinary, shape, np.dtype("float32"))
        small = bank.make(bank.ordinary, shape, np.dtype("int8"))
        check_map(with_temporaries, [x, x[::-1].astype(float), small], index, axis)
        # These cancel in every row and column, so the sums take the exact pass.
        x[:, -1], x[-1] = 2.0**100, 2.0**100
        x[:, -2], x[-2] = -(2.0**100), -(2.0**100)
        check_map(lambda x, y: x * y, [x, np.full_like(x, 0.75)], index, axis)
    line = bank.make(bank.ordinary, (150,), np.dtype("float32"))
    for axis in (0, 1):
        check_map(lambda x, y: np.sqrt((x - y) ** 2 + 0.01), [line[:, None], line], ..., axis)


def check_compiled():
    for seed in (0, 1, 4, 5, 8, 11, 14, 15):
        compiled.check(compiled.random_case(seed))
    for number, plan in enumerate(["table", "sort", "scatter"], 1):
        gr._core.force_group_plan(number)
        for seed in (1, 2):
            compiled.check(compiled.random_group_case(seed, plan))
    gr._core.force_group_plan(0)


if __name__ == "__main__":
    os.environ["GPUREDUCE_COMPILE"] = "never"
    gr._core.plan_as_large(True)
    for run in (
        check_walks,
        check_integer_results,
        check_strategies,
        check_groups,
        check_scatter,
        check_segments,
        check_covariances,
        check_take,
        check_lines,
        check_windows,
        check_states,
        check_frames,
        check_tallies,
        check_maps,
        check_compiled,
        check_small_gpu,
        check_small_jobs,
    ):
        run()
    assert not [kind for kind in KINDS if not any(kind in kernel for kernel in seen)], seen
    print(len(seen), "kernels gave the CPU's bits")
