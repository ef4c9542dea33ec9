"""Checks the reductions against the oracle, for the tests of several subjects."""

import operator

import numpy as np
import pytest

import gpureduce as gr
import oracle
from oracle import assert_same_bits

SELECTIONS = ["min", "max", "minmax", "argmin", "argmax"]
SPREADS = ["var", "std", "mean_var", "norm"]
TRUTHS = ["count_nonzero", "any", "all"]
NAN_FORMS = [
    f"nan{name}" for name in ("sum", "mean", "var", "std", "min", "max", "argmin", "argmax")
]
OF_ONE_ARRAY = SELECTIONS + SPREADS + TRUTHS + NAN_FORMS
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
