"""The oracle against arithmetic that is known to round once."""

import math
import statistics
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import oracle

moderate = st.lists(st.floats(-1e300, 1e300), min_size=1, max_size=20)


@given(moderate)
def test_sum_and_mean_agree_with_the_standard_library(values):
    assert oracle.total(values) == math.fsum(values)
    assert oracle.mean(values) == statistics.mean(values)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@given(value=st.floats(-1e39, 1e39) | st.floats(-7e4, 7e4) | st.floats(-1e-37, 1e-37))
def test_rounding_agrees_with_a_hardware_cast(dtype, value):
    with np.errstate(over="ignore"):
        assert oracle.round_to(Fraction(value), dtype) == float(dtype(value))


@pytest.mark.parametrize(
    ("actual", "expected"),
    [(0.0, -0.0), (1.0, 1 + 2**-52), (np.float32(1), 1.0), ([1], 1), (math.nan, -math.nan)],
)
def test_the_comparison_tells_near_misses_apart(actual, expected):
    with pytest.raises(AssertionError):
        oracle.assert_same_bits(actual, expected)
