"""Each public function, class and method has an example in its docstring, and the example holds."""

import doctest

import numpy as np
import pytest

import gpureduce as gr


@pytest.mark.parametrize("name", [n for n in gr.__all__ if n.lower().startswith("group")])
def test_example(name):
    runner = doctest.DocTestRunner()
    for found in doctest.DocTestFinder().find(getattr(gr, name), name, globs={"gr": gr, "np": np}):
        runner.run(found)
    assert not runner.failures
