"""`explain` describes a call and its plan, and computes nothing."""

import re
from concurrent.futures import ThreadPoolExecutor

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


@pytest.mark.usefixtures("first_pass")
def test_a_run_tells_its_time_and_its_unproved_outputs(place):
    matrix, running = np.ones((5, 6)), gr.Accumulator()
    plain = place.explain(gr.sum, matrix, 1, run=True)
    assert plain.startswith(place.explain(gr.sum, matrix, 1))
    assert re.search(r"time: [\d,]+ µs\nexact pass: not needed\n$", plain)
    matrix[:2] = 1e300, 1e150, 1, -1e300, -1e150, 1e-200
    hard = place.explain(gr.sum, matrix, 1, run=True)
    assert hard.splitlines()[-1].startswith("exact pass: needed by 2 outputs,")
    place.explain(running.add, np.ones(3), run=True)
    assert running.sum() == 3


def test_a_run_of_a_dask_array_computes_nothing():
    lazy = pytest.importorskip("dask.array").ones(2**50, chunks=2**48)
    assert "has yet to be computed" in gr.explain(gr.sum, lazy, run=True)


@pytest.mark.parametrize(
    ("view", "axis", "plan"),
    [
        (np.s_[...], None, "1 output of 120 elements\n.* 1 kept and 1 reduced"),
        (np.s_[::-1, None, :, ::-1], (0, 2), "6 outputs of 20 .*\n.* 1 reduced; .* a kept one"),
        (np.s_[:, 1:], None, "into 1 kept and 2 reduced"),
        (np.s_[...], 1, "into 2 kept and 1 reduced; .* a kept one"),
        (np.s_[...], (0, 2), "into 1 kept and 2 reduced; .* a reduced one"),
    ],
)
def test_the_planner_merges_what_it_can(view, axis, plan):
    assert re.search(plan, gr.explain(gr.sum, np.zeros((4, 5, 6))[view], axis, device="cpu"))


@pytest.mark.parametrize(
    ("function", "count", "rest"),
    [(gr.histogram, 1, "groups: 10,"), (gr.bincount, 1, "minlength="), (gr.group_sum, 2, "size=")],
)
def test_a_range_pass_is_described_and_not_made(function, count, rest):
    """A pass over these would take days."""
    endless = np.broadcast_to(np.int8(1), (2**50,))
    text = gr.explain(function, *[endless] * count, device="cpu")
    assert "range pass: " in text
    assert rest in text


def test_explain_an_accumulator(place):
    running, chunk = gr.Accumulator(0).add(np.ones((3, 2))), np.ones((100, 2))
    text = place.explain(running.add, chunk)
    assert "2 outputs of 100 elements" in text
    assert "float64 to exact partial sums" in text
    assert text == place.explain(gr.Accumulator.add, running, chunk)
    assert_same_bits(running.sum(), [3.0, 3.0])


def test_an_explanation_is_shown_as_text():
    text = gr.explain(gr.sum, [1.0], device="cpu")
    assert isinstance(text, str)
    assert repr(text).splitlines()[0] == "sum"
    assert repr(text).splitlines()[1].startswith("device: cpu")


def test_only_the_explained_call_is_held_back():
    class Computed:
        def __array__(self, dtype=None, copy=None):
            with ThreadPoolExecutor(1) as pool:
                assert pool.submit(gr.sum, [1, 2]).result() == 3
            return np.ones(int(gr.sum([3, 4])))

    assert "1 output of 7 elements" in gr.explain(gr.sum, Computed(), device="cpu")
    with pytest.raises(np.exceptions.AxisError):
        gr.explain(gr.sum, [1.0], 3)
    assert gr.sum([1, 2]) == 3
