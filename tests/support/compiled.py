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
    *(gr.argmax, gr.nanargmin, gr.count_nonzero, gr.count_gt, gr.vecdot, gr.Expression.evaluate),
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
        takes_one = self.function in (gr.argmax, gr.nanargmin, gr.vecdot)
        if takes_one and isinstance(axis, tuple):
            axis = None
        if self.function is gr.vecdot and axis is None:
            axis = -1
        options = {"axis": axis}
        if self.where == "formula":
            options["where"] = gr.map(lambda x: x != 1, arrays[0])
        elif self.where:
            mask = bank.generator("mask").random(math.prod(terms.shape)) < 0.8
            options["where"] = place.put(mask.reshape(terms.shape))
        second = [gr.map(lambda x: x * np.float32(0.3), arrays[0])]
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
