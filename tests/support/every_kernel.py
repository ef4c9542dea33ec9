"""Runs every walk and strategy once, on little data, for `make sanitize-gpu` to watch."""

import itertools
import re

import numpy as np

import bank
import gpureduce as gr
from oracle import assert_same_bits

KINDS = [
    *("row_packs", "row_elements", "column_packs", "column_elements", "short"),
    *("combine_count", "combine_position", "combine_real_sum", "combine_moments"),
    *("exact_listed_real_sum", "exact_listed_moments", "and_exact_real_sum", "and_exact_moments"),
    *("strategy_atomic", "strategy_thread", "strategy_shared", "tree_of_blocks"),
    *("group_counts", "group_extremes", "group_bins", "group_states", "finalize_states"),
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
        check(gr.sum, bank.make(bank.ordinary, shape, np.dtype("int8")), index=index, axis=axis)
    check(gr.sum, bank.make(bank.ordinary, (600_000, 2), np.dtype("float32")), axis=1)


def check_strategies():
    array = bank.make(bank.any_exponent, (9000, 2), np.dtype("float32"))
    for strategy in ("atomic", "thread", "shared", "tree"):
        check(gr.sum_columns, array, strategy=strategy)
        check(gr.count_leq, array, array[::-1], strategy=strategy)


def check_groups():
    for size, dtype in itertools.product([3, 9000], ["float32", "float64"]):
        values = bank.make(bank.ordinary, (9000,), np.dtype(dtype))
        labels = bank.generator().integers(0, size, 9000, np.int32)
        for function in (gr.group_mean, gr.group_var, gr.group_max, gr.group_count):
            check(function, values, labels, size=size)
        check(gr.bincount, labels, minlength=size)
        check(gr.bincount, labels)
        check(gr.histogram, values, bins=size % 100 + 5, density=size < 9)


def check_states():
    array = bank.make(bank.cancelling, (3000, 5), np.dtype("float64"))
    for variance in (False, True):
        running = gr.Accumulator(0, variance=variance).add(gr.to_device(array[:1000]))
        assert_same_bits(running.add(array[1000:], device="cuda").mean(), gr.mean(array, 0))


if __name__ == "__main__":
    for run in (check_walks, check_strategies, check_groups, check_states):
        run()
    assert not [kind for kind in KINDS if not any(kind in kernel for kernel in seen)], seen
    print(len(seen), "kernels gave the CPU's bits")
