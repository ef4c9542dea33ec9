"""Checks the reductions against the oracle, for the tests of several subjects."""

import itertools
import operator
from functools import cache, partial

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from bank import names
from oracle import assert_same_bits

SELECTIONS = ["min", "max", "minmax", "argmin", "argmax"]
SPREADS = ["var", "std", "mean_var", "norm"]
TRUTHS = ["count_nonzero", "any", "all"]
NAN_FORMS = [
    f"nan{name}" for name in ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")
]
OF_ONE_ARRAY = SELECTIONS + SPREADS + TRUTHS + NAN_FORMS
SUMS = {gr.sum: oracle.total, gr.mean: oracle.mean}
RELATIONS = {
    "count_leq": operator.le,
    "count_lt": operator.lt,
    "count_geq": operator.ge,
    "count_gt": operator.gt,
    "count_eq": operator.eq,
    "count_neq": operator.ne,
}


def as_axis(name, axes, ndim):
    """The arguments that name these axes: none if the function cannot take them."""
    if "arg" not in name:
        return [axes]
    return [None] * (len(axes) == ndim) + list(axes) * (len(axes) == 1)


def check(place, name, array, layouts=(np.asarray,), **options):
    """One answer from the oracle serves every layout. Where it has none, ValueError is due."""
    function = getattr(gr, name)
    try:
        expected = oracle.of_one_array(name, array, **options)
    except ValueError:
        for layout in layouts:
            with pytest.raises(ValueError, match=r"nothing to choose|no position"):
                place(function, layout(array), **options)
        return
    for layout in layouts:
        context = (name, array.shape, array.dtype, options.get("axis"), layout.__name__)
        assert_same_bits(place(function, layout(array), **options), expected, context)


def check_products(place, x, y, axes, layouts=((np.asarray,) * 2,), **options):
    """`average` over the axes, and `vecdot` if that is one axis."""
    mean = oracle.average(x, y, axes, **options)
    total = oracle.dot(x, y, axes, **options) if len(axes) == 1 and x.shape == y.shape else None
    for of_x, of_y in layouts:
        context = (x.shape, y.shape, x.dtype, y.dtype, axes, of_x.__name__, of_y.__name__)
        assert_same_bits(place(gr.average, of_x(x), axes, of_y(y), **options), mean, context)
        if total is not None:
            assert_same_bits(
                place(gr.vecdot, of_x(x), of_y(y), axis=axes[0], **options), total, context
            )


def mask_of(shape, number):
    return True if number is None else bank.masks(shape)[number]


@cache
def expected_sum(function, values, shape, dtype, axes, mask):
    return SUMS[function](bank.make(values, shape, dtype), axes, where=mask_of(shape, mask))


def check_sums(place, values, shape, dtype, layout=bank.dense, mask=None, functions=SUMS):
    array = place.put(layout(bank.make(values, shape, dtype)))
    where = True if mask is None else place.put(layout(mask_of(shape, mask)))
    for axes, function in itertools.product(bank.reducing_axis_sets(shape), functions):
        assert_same_bits(
            place(function, array, axes, where=where),
            expected_sum(function, values, shape, dtype, axes, mask),
            (function.__name__, shape, axes, layout.__name__, mask),
        )


def comparable(shape, dtype, salt):
    """Few distinct values, so that equal pairs are common, with some from the type's ends."""
    rng = bank.generator(shape, dtype.name, salt)
    count = int(np.prod(shape))
    odd = (bank.special if oracle.is_float(dtype) else bank.ordinary)(rng, count, dtype)
    common = rng.integers(-2 * (dtype.kind not in "ub"), 3, count).astype(dtype)
    chosen = rng.random(count) < 0.7
    odd[chosen] = common[chosen]
    return odd.reshape(shape)


@cache
def expected_count(shape, y_shape, x_type, y_type, axes, mask):
    x, y = comparable(shape, x_type, "x"), comparable(y_shape, y_type, "y")
    return oracle.count_leq(x, y, axes, mask_of(shape, mask))


def check_counts(place, shape, y_shape, types, layouts=(bank.dense,) * 2, mask=None, **options):
    x = place.put(layouts[0](comparable(shape, types[0], "x")))
    y = place.put(layouts[1](comparable(y_shape, types[1], "y")))
    where = place.put(mask_of(shape, mask))
    for axes in bank.reducing_axis_sets(shape):
        assert_same_bits(
            place(gr.count_leq, x, y, axis=axes, where=where, **options),
            expected_count(shape, y_shape, *types, axes, mask),
            (shape, y_shape, types, axes, names(layouts), mask),
        )


def check_alone_and_as_columns(place, function, arrays, expected):
    assert_same_bits(place(function, *arrays), expected)
    for width in (4, 37):
        columns = [np.repeat(array[:, None], width, axis=1) for array in arrays]
        along = gr.vecdot if function is gr.dot else function
        whole = oracle.arranged(partial(np.full, width), expected)
        assert_same_bits(place(along, *columns, axis=0), whole)
