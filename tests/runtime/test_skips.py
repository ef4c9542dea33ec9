"""A test that needs what a machine lacks skips there, and does not fail."""

import pytest

from places import run_python


def summary(preparation, *arguments):
    code = f"{preparation}\nimport pytest\npytest.main(['-q', '-rs', *{arguments!r}])"
    return run_python(code)


def test_without_avx512():
    preparation = """
from gpureduce import _core
_core.instruction_sets = lambda: ("avx2", "baseline")
"""
    printed = summary(preparation, "tests/ops/test_large.py", "-k", "avx512")
    assert "this processor lacks avx512" in printed
    assert "passed" not in printed
    assert "failed" not in printed


@pytest.mark.parametrize(
    ("library", "page"),
    [("dask", "streaming.md"), ("distributed", "streaming.md"), ("pandas", "differences.md")],
)
def test_docs_without_a_library(library, page):
    if library == "distributed":
        pytest.importorskip("dask")  # or the skip names Dask, which the page imports first
    printed = summary(
        f"import sys; sys.modules[{library!r}] = None", "tests/runtime/test_docs.py", "-k", page
    )
    assert f"could not import '{library}'" in printed
    assert "failed" not in printed
