"""What the tests of `use_exact_sums` share."""

import re

import pytest

DEVICES = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)]
)
LOST_ONE = [1e8, 1, -1e8]  # float32 loses the 1 if it adds in this order


def switch(*arguments, **options):
    """Imports PyTorch only when it is called, after the test's fixture has found it."""
    from gpureduce.torch import use_exact_sums

    return use_exact_sums(*arguments, **options)


def calls_of(on):
    """Return the operators that ran on gpureduce, and the reasons for leaving any to PyTorch."""
    rows = [re.split(r"\s{2,}", line) for line in repr(on).splitlines()[1:]]
    ours = {name for name, _, place in rows if place == "gpureduce"}
    return ours, {place.removeprefix("PyTorch: ") for *_, place in rows} - {"gpureduce"}
