"""Compiled formulas give the bits of the interpreter and of the CPU."""

import pytest

import compiled


@pytest.mark.gpu
@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("seed", range(160))
def test_random_formulas(seed):
    compiled.check(compiled.random_case(seed))


@pytest.mark.gpu
@pytest.mark.usefixtures("compiler", "table_plan")
@pytest.mark.parametrize("seed", range(40))
def test_random_formulas_in_groups(seed):
    compiled.check(compiled.random_group_case(seed), passes=["0"])
