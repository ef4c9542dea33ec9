"""Compiled formulas give the bits of the interpreter and of the CPU."""

import pytest

import compiled


@pytest.mark.gpu
@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("seed", range(160))
def test_random_formulas(seed):
    compiled.check(compiled.random_case(seed))
