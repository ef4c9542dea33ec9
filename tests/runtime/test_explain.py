"""`explain` describes a call and its plan, and computes nothing."""

import re

import numpy as np
import pytest

import gpureduce as gr
from oracle import assert_same_bits


def test_explain_describes_and_computes_nothing(place):
    out = np.full(2, 7.0)
    text = place.explain(gr.sum_columns, np.ones((100_000, 2)), out)
    assert f"device: {place.device}" in text
    assert "2 outputs of 100000 elements" in text
    assert "kernel: " in text
    assert "scratch: " in text
    assert_same_bits(out, [7.0, 7.0])
    with pytest.raises(TypeError, match="one of gpureduce's reductions"):
        gr.explain(np.sum, out)


@pytest.mark.parametrize(
    ("view", "axis", "plan"),
    [
        (np.s_[...], None, "1 outputs of 120 elements, in 1 kept and 1 reduced"),
        (np.s_[::-1, None, :, ::-1], (0, 2), "6 outputs of 20 .* 1 reduced .* is kept"),
        (np.s_[:, 1:], None, "in 1 kept and 2 reduced"),
        (np.s_[...], 1, "in 2 kept and 1 reduced .* is kept"),
        (np.s_[...], (0, 2), "in 1 kept and 2 reduced .* is reduced"),
    ],
)
def test_the_planner_merges_what_it_can(view, axis, plan):
    assert re.search(plan, gr.explain(gr.sum, np.zeros((4, 5, 6))[view], axis, device="cpu"))
