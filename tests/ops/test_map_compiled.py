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

CPU, GPU = Place("cpu"), Place("resident")
f32, f64 = np.dtype("float32"), np.dtype("float64")


def on_hardware(*values):
    return [pytest.param(value, marks=pytest.mark.hardware) for value in values]


def seeds(count, for_standin=()):
    return [
        pytest.param(seed, marks=[] if seed in for_standin else pytest.mark.hardware)
        for seed in range(count)
    ]


@pytest.mark.parametrize("seed", seeds(120, for_standin=[5, 14]))
def test_random_formulas(seed):
    compiled.check(compiled.random_case(seed))


@pytest.mark.parametrize("seed", seeds(60, for_standin=[0]))
def test_random_formulas_in_groups(seed, both_plans):
    compiled.check(compiled.random_group_case(seed, both_plans))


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
@pytest.mark.parametrize("limit", [1, 50, 57, 70])
def test_quotients_and_roots_of_all_pairs(function, limit):
    """These have a form with no branch. A warp keeps to it while its operands are within limits."""
    rng, count = bank.generator("pairs"), 2**13
    signs = rng.choice([-1, 1], count)
    spread = (signs * 2.0 ** rng.uniform(-limit, limit, count)).astype(f32)
    below_two = (2 - np.arange(1, 65) * 2.0**-23).astype(f32)
    x = np.concatenate([spread, below_two, formulas.edge_values(f32)])

    def differs(x, y):
        # A float64 has over twice the digits, so rounding its result again changes nothing.
        quick, wide = function(x, y, f32), function(x, y, f64)
        return (quick != wide.astype(f32)) & ~(np.isnan(quick) & np.isnan(wide))

    terms = formulas.mapped(GPU, differs, x[:, None], x)
    assert_same_bits(GPU(gr.count_nonzero, terms, axis=1), np.zeros(len(x), np.int64))


@pytest.mark.hardware
@bank.over("dtype", bank.FLOATS[:2])
def test_every_quotient_of_16_bit_floats(dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)

    def differs(x, y):
        narrow, wide = x / y, (x.astype(f64) / y.astype(f64)).astype(f32).astype(dtype)
        # Inverting tells the zeros apart.
        is_same = (narrow == wide) & (1 / narrow.astype(f64) == 1 / wide.astype(f64))
        return np.where(np.isnan(wide), ~np.isnan(narrow), ~is_same)

    assert GPU(gr.count_nonzero, formulas.mapped(GPU, differs, every[:, None], every)) == 0


@pytest.mark.hardware
@pytest.mark.parametrize("types", ["b b", "B B", "h h", "i i", "q q", "Q Q", "b i", "? h"])
@pytest.mark.parametrize("shape", [(2, 70_001), (999, 5)], ids=str)
def test_a_dot_of_integers(types, shape):
    x, y = (bank.generator(code).integers(0, 10, shape).astype(code) for code in types.split())
    terms = formulas.mapped(GPU, np.invert, x)
    assert "formula: compiled" in compiled.explained(gr.vecdot, terms, GPU.put(y))
    # Those of uint64 overflow.
    assert_same_bits(GPU(gr.vecdot, terms, y), Place("cpu")(gr.vecdot, ~x, y))


@pytest.mark.hardware
@bank.over("dtype", [f32, f64])
def test_quotients_of_zeros_keep_their_signs(dtype):
    edges = formulas.edge_values(dtype)
    for function in (lambda x, y: x / y, lambda x, y: x / (y * 1)):
        formulas.check_terms(GPU, function, edges[:, None], edges)


@pytest.mark.hardware
@pytest.mark.usefixtures("both_passes")
@pytest.mark.parametrize(
    "function", [gr.sum, gr.nanmean, gr.var, gr.std, gr.norm, gr.vecdot, gr.max]
)
@bank.over("dtype", [np.dtype("float16"), f32, f64])
def test_short_outputs_that_a_mask_leaves_empty(function, dtype):
    x, mask = (
        bank.make(bank.ordinary, (999, 3), dtype),
        bank.generator("few").random((999, 3)) < 0.3,
    )
    second = [x] * (function is gr.vecdot)
    found = GPU(function, formulas.mapped(GPU, np.negative, x), *second, axis=1, where=mask)
    assert_same_bits(found, function(-x, *second, axis=1, where=mask, device="cpu"))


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
@pytest.mark.usefixtures("both_plans")
def test_a_computed_label_that_is_out_of_range():
    labels = np.arange(50_000) % 7
    labels[[30_001, 40_000]] = 11, 12
    with pytest.raises(IndexError) as on_cpu:
        gr.group_sum(labels / 3, gr.map(lambda k: k + 1, labels), 8, device="cpu")
    with pytest.raises(IndexError) as on_gpu:
        GPU(gr.group_sum, labels / 3, formulas.mapped(GPU, lambda k: k + 1, labels), 8)
    assert str(on_gpu.value) == str(on_cpu.value)


@pytest.mark.hardware
@pytest.mark.parametrize("width", [1, 8])
def test_unproved_groups_take_the_exact_pass(both_plans, width):
    """Group 0 is long, so that the walk over segments cuts it into parts."""
    x = bank.make(bank.ordinary, (90_000, width), f64)
    labels = np.maximum(bank.generator("labels").integers(-3000, 3000, len(x)), 0)
    for group in (0, 7, 2999):
        rows = slice(4 * group, 4 * group + 4)
        x[rows].T[:], labels[rows] = (2.0**300, 2.0**150, -(2.0**300), -(2.0**150)), group
    x[20_000::2] *= 2.0**-200
    terms, before = formulas.mapped(GPU, lambda x: x * 0.75, x), GPU.exact_outputs()
    computed = formulas.mapped(GPU, lambda k: 2999 - k, 2999 - labels)
    assert "formula: compiled" in compiled.explained(gr.group_sum, terms, computed, 3000)
    expected = gr.group_sum(x * 0.75, labels, 3000, device="cpu")
    assert_same_bits(GPU(gr.group_sum, terms, computed, 3000), expected)
    assert both_plans == "table" or GPU.exact_outputs() > before


@pytest.mark.parametrize("function", [gr.var, *on_hardware(gr.std, gr.norm)])
@pytest.mark.parametrize("dtype", [f32, *on_hardware(bank.FLOATS[0], f64)], ids=str)
@pytest.mark.parametrize("length", [3, *on_hardware(2, 7)])
@pytest.mark.parametrize("axis", [0, 1])
def test_short_moments_that_are_read_again(pytestconfig, axis, length, dtype, function):
    """A thread has several outputs, and any of them may be a tie or not finite."""
    kinds = [bank.make(values, (997, length), dtype) for values in (bank.few, bank.thick)]
    kinds += [bank.generator("ties").integers(0, 2**13, (998, length)).astype(dtype) / 64]
    outputs = 30_004 if pytestconfig.getoption("standin") else 1_200_004
    x = np.resize(bank.generator("order").permutation(np.concatenate(kinds)), (outputs, length))
    x = x if axis == 1 else x.T.copy()
    # A large result must stay on the GPU, since a call that is bound by copies is interpreted.
    terms, out = formulas.mapped(GPU, np.negative, x), GPU.put(np.zeros(outputs, dtype))
    assert "formula: compiled" in compiled.explained(function, terms, axis=axis, out=out)
    assert_same_bits(GPU(function, terms, axis=axis, out=out), CPU(function, x, axis=axis))


@pytest.mark.usefixtures("sorted_plan")
@pytest.mark.parametrize("name", ["sum", *on_hardware("mean", "max", "var", "in place", "bags")])
@pytest.mark.parametrize("dtype", [f32, *on_hardware(*bank.FLOATS[:2], f64)], ids=str)
@pytest.mark.parametrize("width", [404, *on_hardware(33)])
def test_wide_rows_into_tiny_groups(width, dtype, name):
    """The groups have up to three members, and the rows end within a warp's turn."""
    x = bank.make(bank.ordinary, (29, width), dtype)
    x[1:3, :3] = [[np.nan, np.inf, -0.0], [1, -np.inf, -0.0]]

    def call(place, run):
        terms = formulas.mapped(place, lambda x, a, b: x * a - b, x[:9], x[9:18, :1], x[28])
        groups = place.put(np.array([0, 2, 2, 5, 5, 5, 6, 9, 9]))
        if name == "in place":
            cells = place.put(x[9:].copy())
            return run(gr.group_sum, terms, groups, 20, initial=cells, out=cells)
        if name == "bags":
            lists = np.array([0, 0, 1, 2, 4, 6, 6, 6]), np.array([3, 9, 9, 1, 4, 4])
            groups = gr.Groups.from_offsets(*map(place.put, lists), mode="drop")
            return run(gr.group_sum, terms, groups)
        return run(getattr(gr, f"group_{name}"), terms, groups, 20)

    assert "formula: compiled" in call(GPU, compiled.explained)
    assert_same_bits(call(GPU, GPU), call(CPU, CPU))


@pytest.mark.hardware
@pytest.mark.usefixtures("usual_launches")
@pytest.mark.parametrize(
    ("shape", "size", "plan"),
    [((2**24,), 6_000_000, "scattered"), ((2**18, 256), 30_000, "walked")],
    ids=["passes", "wide"],
)
def test_large_groups_are_fused_by_their_usual_plans(cupy, shape, size, plan):
    rng = cupy.random.default_rng(0)
    x, labels = rng.standard_normal(shape), rng.integers(0, size, shape[0])
    terms = gr.map(lambda x: x * x - 0.5, x)
    text = gr.explain(gr.group_sum, terms, labels, size)
    assert plan in text
    assert "never stored" in text
    assert "dense copy" not in text
    assert (gr.group_sum(terms, labels, size) == gr.group_sum(x * x - 0.5, labels, size)).all()
