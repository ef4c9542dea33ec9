"""Compiled formulas give the bits of the interpreter and of the CPU.

Each case compiles a kernel. That takes the stand-in seconds, so it runs only a few.
"""

import numpy as np
import pytest

import bank
import compiled
import formulas
import gpureduce as gr
from oracle import assert_same_bits
from places import Place

pytestmark = [pytest.mark.gpu, pytest.mark.usefixtures("compiler")]

GPU = Place("resident")
f32, f64 = np.dtype("float32"), np.dtype("float64")


def seeds(count, for_standin=()):
    return [
        pytest.param(seed, marks=[] if seed in for_standin else pytest.mark.hardware)
        for seed in range(count)
    ]


@pytest.mark.parametrize("seed", seeds(120, for_standin=[5, 14]))
def test_random_formulas(seed):
    compiled.check(compiled.random_case(seed))


@pytest.mark.usefixtures("table_plan")
@pytest.mark.parametrize("seed", seeds(30, for_standin=[0]))
def test_random_formulas_in_groups(seed):
    compiled.check(compiled.random_group_case(seed), passes=["0"])


@pytest.mark.hardware
@pytest.mark.usefixtures("small_gpu")
@pytest.mark.parametrize("layout", ["whole", "odd rows", "columns", "pairs by rows"])
@pytest.mark.parametrize("function", [gr.sum, gr.var, gr.vecdot])
def test_a_gpu_with_slow_float64(layout, function):
    formula = formulas.Formula("def formula(x, y): return x * 0.75 + y", (f32, f32))
    for values in (bank.ordinary, bank.cancelling, bank.special, bank.thick, bank.offset):
        compiled.check(compiled.Case(layout, function, formula, values), passes=["0"])


@pytest.mark.hardware
@bank.over("dtype", bank.FLOATS[:2])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x * y,
        lambda x, y: y - x * x,
        lambda x, y: (3 - x) * 0.1 + y / 2.0**-20,
        lambda x, y: (x.astype(f32) * 0.1).astype(x.dtype) / y,
        lambda x, y: np.copysign(y, x) * y,
    ],
    ids=range(7),
)
def test_every_16_bit_float(function, dtype):
    """The GPU's own 16-bit arithmetic takes the place of float32 and a rounding."""
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    formulas.check_terms(GPU, function, every, formulas.edge_values(dtype)[:, None])


@pytest.mark.hardware
@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, dtype: x.astype(dtype) / y.astype(dtype),
        lambda x, y, dtype: y.astype(dtype) / abs(x).astype(dtype),
        lambda x, y, dtype: np.sqrt(abs(x * y).astype(dtype)),
        lambda x, y, dtype: y.astype(dtype) / np.sqrt(x * x).astype(dtype),
    ],
    ids=["divide", "divide-into", "sqrt", "by-a-root"],
)
def test_quotients_and_roots_of_all_pairs(function):
    """These have a form with no branch, for operands that are far from the ends of the range."""
    rng = bank.generator("pairs")
    spread = (rng.uniform(-2, 2, 2**13) * 2.0 ** rng.integers(-70, 70, 2**13)).astype(f32)
    below_two = (2 - np.arange(1, 65) * 2.0**-23).astype(f32)
    x = np.concatenate([spread, below_two, formulas.edge_values(f32)])

    def differs(x, y):
        # A float64 has over twice the digits, so rounding its result again changes nothing.
        quick, wide = function(x, y, f32), function(x, y, f64)
        return (quick != wide.astype(f32)) & ~(np.isnan(quick) & np.isnan(wide))

    terms = formulas.mapped(GPU, differs, x[:, None], x)
    assert_same_bits(GPU(gr.count_nonzero, terms, axis=1), np.zeros(len(x), np.int64))


@pytest.mark.hardware
@pytest.mark.parametrize(
    ("function", "dtype"),
    [*((ufunc, f32) for ufunc in (np.exp, np.log, np.log1p, np.sin, np.cos)), (np.exp, f64)],
)
def test_the_quick_form_of_a_function(cupy, function, dtype):
    """This takes every float32. An evaluation has no quick forms, so it gives the usual bits."""
    words, count = np.dtype(f"u{dtype.itemsize}"), 2**24
    spacing = 2 ** (8 * dtype.itemsize - 32) | 1
    start = cupy.arange(count, dtype=words) * words.type(spacing)

    def differs(x, usual):
        quick = function(x)
        has_other_sign = np.copysign(1, quick) != np.copysign(1, usual)
        return np.where(np.isnan(usual), ~np.isnan(quick), (quick != usual) | has_other_sign)

    misses = []
    for top in range(256):
        x = (start + words.type(top << 8 * dtype.itemsize - 8)).view(dtype).reshape(-1, 4096)
        misses.append(gr.count_nonzero(gr.map(differs, x, gr.map(function, x).evaluate()), axis=1))
    assert not cupy.stack(misses).any()


@pytest.mark.hardware
@pytest.mark.usefixtures("first_pass")
@pytest.mark.parametrize("shape", [(5000, 6), (70, 300), (3, 50_000), (40, 50_000)], ids=str)
@pytest.mark.parametrize("function", [gr.sum, gr.vecdot])
def test_unproved_outputs_take_the_exact_pass_with_their_masks(function, shape):
    x = bank.make(bank.ordinary, shape, f64)
    x[::3, :4] = 2.0**300, 2.0**150, -(2.0**300), -(2.0**150)
    mask = bank.generator("mask").random(shape) < 0.7
    mask[:, :4] = True
    second = [np.full(shape, 3.0)] * (function is gr.vecdot)
    before, terms = GPU.exact_outputs(), formulas.mapped(GPU, lambda x: x * 0.75, x)
    found = GPU(function, terms, *second, axis=1, where=mask)
    assert_same_bits(found, function(x * 0.75, *second, axis=1, where=mask, device="cpu"))
    assert GPU.exact_outputs() > before


@pytest.mark.hardware
@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize("axis", [None, 0, 1])
def test_an_accumulator(axis):
    x = bank.make(bank.any_exponent, (70, 9001), f32)
    terms = formulas.mapped(GPU, lambda x: x * 0.5, x)
    found = gr.Accumulator(axis).add(terms, device="cuda").sum()
    assert_same_bits(found, gr.sum(x * 0.5, axis, device="cpu"))
    assert "formula: compiled" in gr.explain(gr.Accumulator(axis).add, terms, device="cuda")


@pytest.mark.hardware
@bank.over("dtype", bank.FLOATS[:2])
def test_every_16_bit_float_finds_its_bin(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    for bins, ends in [(100, (0, 4)), (37, (-3.3, 0.7)), (3, (0.1, 1000))]:
        found = GPU(gr.histogram, formulas.mapped(GPU, lambda x: -x, every), bins, ends)
        assert_same_bits(found, gr.histogram(every, bins, ends, device="cpu"), bins)


@pytest.mark.hardware
@pytest.mark.usefixtures("table_plan")
def test_a_computed_label_that_is_out_of_range():
    labels = np.arange(50_000) % 7
    labels[[30_001, 40_000]] = 11, 12
    with pytest.raises(IndexError) as on_cpu:
        gr.group_sum(labels, gr.map(lambda k: k + 1, labels), 8, device="cpu")
    with pytest.raises(IndexError) as on_gpu:
        GPU(gr.group_sum, labels, formulas.mapped(GPU, lambda k: k + 1, labels), 8)
    assert str(on_gpu.value) == str(on_cpu.value)
