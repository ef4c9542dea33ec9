"""Seeded calls on random formulas, which between them reach every form of a compiled kernel."""

import math
from typing import NamedTuple

import numpy as np
import pytest

import bank
import formulas
import gpureduce as gr
from oracle import assert_same_bits
from places import Place

# Each has the shapes that the formula's arrays take in turn, and the axes to reduce.
LAYOUTS = {
    "whole": ([(70_001,)], None),
    "short rows": ([(9001, 3)], 1),
    "short packs": ([(1001, 24), (24,)], 1),
    "shared short rows": ([(3001, 33)], 1),
    "rows": ([(131, 72), (131, 1)], 1),
    "odd rows": ([(37, 301), (37, 301), (301,)], 1),
    "split rows": ([(3, 40_003)], 1),
    "short columns": ([(3, 9004)], 0),
    "columns": ([(130, 520), (520,), (130, 1)], 0),
    "narrow columns": ([(22_001, 3)], 0),
    "odd columns": ([(70, 301)], 0),
    "pairs by rows": ([(67, 1), (301,)], 1),
    "pairs by columns": ([(301, 1), (68,)], 0),
    "all pairs": ([(301, 1), (264,)], None),
    "distances": ([(37, 1, 32), (10, 32)], 2),
    "products of matrices": ([(9, 40, 1), (40, 12)], 1),
    "channels": ([(9, 5, 64), (5, 1)], (0, 2)),
}
FUNCTIONS = [
    *(gr.sum, gr.sum, gr.mean, gr.nansum, gr.var, gr.std, gr.norm, gr.max, gr.minmax),
    *(gr.argmax, gr.argmin, gr.count_nonzero, gr.count_gt, gr.vecdot, gr.Expression.evaluate),
]
TYPES = [(dtype,) for dtype in (*bank.FLOATS, *bank.FLOATS[2:])] + [tuple(bank.TYPES)] * 2
STRIDES = [bank.dense] * 5 + [bank.shifted, bank.backwards, bank.padded, bank.spaced]


class Case(NamedTuple):
    layout: str
    function: object
    formula: formulas.Formula
    values: object = formulas.tame
    strides: object = bank.dense
    where: str = ""  # "array", "formula" or nothing

    def __call__(self, place, run=None):
        """Return the result, or what `run` gives for the call."""
        shapes, axis = LAYOUTS[self.layout]
        arrays = [place.put(self.strides(a)) for a in self.formula.operands(shapes, self.values)]
        terms = gr.map(self.formula.function, *arrays)
        if self.function is gr.Expression.evaluate:
            return place(terms.evaluate)
        takes_one = self.function in (gr.argmax, gr.argmin, gr.vecdot)
        if takes_one and isinstance(axis, tuple):
            axis = None
        if self.function is gr.vecdot and axis is None:
            axis = -1
        options = {"axis": axis}
        # A mask could leave a short output with no position to give.
        where = self.where if "arg" not in self.function.__name__ or axis is None else ""
        if where == "formula":
            options["where"] = gr.map(lambda x: x != 1, arrays[0])
        elif where:
            mask = bank.generator("mask").random(math.prod(terms.shape)) < 0.8
            options["where"] = place.put(mask.reshape(terms.shape))
        if self.function is gr.nansum and terms.dtype.kind == "f":
            options["initial"] = 0.3
        second = [gr.map(lambda x, *_: x * np.float32(0.3), *arrays)]
        more = second if self.function in (gr.count_gt, gr.vecdot) else []
        return (run or place)(self.function, terms, *more, **options)


def random_case(seed):
    rng = bank.generator("compiled", seed)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    return Case(
        list(LAYOUTS)[seed % len(LAYOUTS)],
        FUNCTIONS[seed % len(FUNCTIONS)],
        formulas.random_formula(seed, one_of(TYPES), one_of([2, 3, 4]), one_of([2, 5, 9])),
        one_of([formulas.tame, formulas.tame, formulas.wild]),
        one_of(STRIDES),
        one_of(["", "", "array", "formula"]),
    )


# Each has the shapes that the formula's arrays take in turn, and the axis of the labels.
GROUP_LAYOUTS = {
    "odd vector": ([(30_001,)], 0),
    "vector": ([(30_000,)], 0),
    "narrow rows": ([(3001, 3)], 0),
    "rows": ([(301, 40)], 0),
    "scaled rows": ([(701, 6), (701, 1), (6,)], 0),
    "heads": ([(301, 3, 8), (301, 3, 1)], 0),
    "columns": ([(5, 2001), (2001,)], 1),
}


class GroupCase(NamedTuple):
    function: object
    formula: formulas.Formula
    layout: str
    size: int
    values: object = formulas.tame
    strides: object = bank.dense
    label_type: str = "int64"
    labels: str = "array"  # or "formula", "Groups", or "bags" for members that repeat
    where: str = ""  # "formula", "rows", "array" or nothing
    weights: str = ""  # "formula", "array" or nothing
    in_place: bool = False

    def __call__(self, place, run=None):
        shapes, axis = GROUP_LAYOUTS[self.layout]
        arrays = [place.put(self.strides(a)) for a in self.formula.operands(shapes, self.values)]
        terms, rng = gr.map(self.formula.function, *arrays), bank.generator("labels")
        rows = shapes[0][axis]
        options = {"where": gr.map(lambda x: x != 1, arrays[0])} if self.where else {}
        if self.where in ("rows", "array"):
            shape = [
                n if d == axis or self.where == "array" else 1 for d, n in enumerate(shapes[0])
            ]
            options["where"] = place.put(rng.random(shape) < 0.8)
        if self.function is gr.histogram:
            weights = gr.map(lambda x: x * np.float32(0.3), arrays[0])
            options |= {"weights": weights} if self.weights else {}
            bins = min(self.size, 100) if terms.dtype == np.float16 else self.size
            return (run or place)(gr.histogram, terms, bins, (-3, 4), **options)

        # Squaring makes some groups long, and leaves others empty.
        numbers = (rng.random(rows) ** 2 * self.size).astype(self.label_type)
        labels = place.put(numbers)
        if self.labels == "formula":
            labels = gr.map(lambda label: self.size - 1 - label, labels)
        elif self.labels == "Groups":
            labels = gr.Groups(labels, self.size)
        elif self.labels == "bags":
            offsets = np.sort(rng.integers(0, rows + 1, self.size + 1))
            indices = place.put(rng.integers(-1, rows + 1, rows))
            labels = gr.Groups.from_offsets(place.put(offsets), indices, mode="drop")
        if self.weights and self.function in (gr.group_sum, gr.group_mean):
            weights = place.put(formulas.tame(rng, rows, terms.dtype))
            options["weights"] = gr.map(np.abs, weights) if self.weights == "formula" else weights
        if self.function is gr.group_sum and self.in_place and terms.dtype.kind not in "biu":
            options["initial"] = 0.3
        if self.function in (gr.group_min, gr.group_max):
            options["fill"] = 1
        options |= {"axis": axis, "skipna": self.size == 100}
        return (run or place)(self.function, terms, labels, self.size, **options)


SUMS_OF_GROUPS = [gr.group_sum, gr.group_mean, gr.group_sum, gr.group_var]
FUNCTIONS_OF_PLANS = {
    "table": [gr.histogram, gr.histogram, *SUMS_OF_GROUPS],
    "scatter": [gr.histogram, gr.group_std, *SUMS_OF_GROUPS],
    "sort": [gr.group_max, gr.group_min, gr.group_argmax, gr.group_std, *SUMS_OF_GROUPS],
}


def random_group_case(seed, plan):
    rng = bank.generator("compiled groups", seed)

    def one_of(choices):
        return choices[rng.integers(len(choices))]

    function, is_sorted = one_of(FUNCTIONS_OF_PLANS[plan]), plan == "sort"
    is_histogram = function is gr.histogram
    # Only a table takes labels along axes that do not merge, and only a histogram its weights.
    layouts = list(GROUP_LAYOUTS)[: 2 if is_histogram and plan == "scatter" else None]
    weights = one_of(["", "formula", "array"])
    weights = weights or "formula" if is_histogram and plan == "scatter" else weights
    types = one_of(TYPES if is_sorted else TYPES[:-2])
    formula = formulas.random_formula(seed, types, one_of([2, 3]), one_of([2, 5]))
    labels = one_of(["array", "formula", *["Groups", "bags"] * is_sorted])
    needs_order = function is gr.group_argmax or labels in ("Groups", "bags")
    return GroupCase(
        function,
        formula,
        one_of(layouts[:4] if is_histogram else layouts),
        one_of([5, 100, 9000]),
        one_of([formulas.tame, formulas.tame, formulas.wild]),
        one_of([s for s in STRIDES if not (needs_order and s is bank.backwards)]),
        one_of(["int64", "int32", "uint16"]),
        labels,
        one_of(["", "", "formula", "rows", "array"]),
        weights if is_histogram or plan != "table" else "",
        one_of([False, True]),
    )


def explained(function, *args, **options):
    return gr.explain(function, *args, device="cuda", **options)


def check(case, passes=("0", "1")):
    """The CPU, the interpreter and the compiled kernel agree, also with the exact pass forced."""
    gpu, expected = Place("resident"), case(Place("cpu"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GPUREDUCE_COMPILE", "never")
        assert_same_bits(case(gpu), expected, ("interpreted", case))
        patch.setenv("GPUREDUCE_COMPILE", "wait")
        if case.function is not gr.Expression.evaluate:
            assert "formula: compiled" in (text := case(gpu, explained)), (text, case)
        for forced in passes:
            patch.setenv("GPUREDUCE_FORCE_EXACT", forced)
            assert_same_bits(case(gpu), expected, ("compiled", forced, case))
