"""Each public function, class and method has an example in its docstring, and the example holds."""

import doctest
import inspect
import pkgutil

import numpy as np
import pytest

import gpureduce as gr


def docstring_of(name):
    return pkgutil.resolve_name(f"gpureduce.{name}").__doc__ or ""


def public_names():
    for name in sorted(set(gr.__all__) - {"__version__"}):
        yield name
        if inspect.isclass(found := getattr(gr, name)):
            members = [member for member in vars(found) if not member.startswith("_")]
            yield from (f"{name}.{m}" for m in members if callable(getattr(found, m)))


def with_marks(name):
    return pytest.param(name, marks=[pytest.mark.gpu] * ("to_device(" in docstring_of(name)))


@pytest.mark.parametrize("name", [*map(with_marks, public_names()), "numba.atomic_add"])
def test_example(name):
    if np.lib.NumpyVersion(np.__version__) < "2.0.0":
        pytest.skip("the examples print scalars as NumPy 2 does")
    if name.startswith("numba.") or "from gpureduce.numba" in docstring_of(name):
        pytest.importorskip("numba")
    test = doctest.DocTestParser().get_doctest(
        docstring_of(name), {"gr": gr, "np": np}, name, "", 0
    )
    assert any(example.want for example in test.examples), f"{name} needs an example with output"
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
