"""The Python in the README, the docs and the examples runs, and its assertions hold."""

import json
import os
import re
from pathlib import Path

import pytest

import gpureduce as gr
from places import run_python

ROOT = Path(__file__).parents[2]
FIXTURE_OF_IMPORT = {"cupy": "cupy", "jax": "jax", "numba": "cuda", "torch": "torch"}
# Dask's cluster is a package of its own.
PACKAGE_OF_MODULE = {"dask.distributed": "distributed"}


def imported_packages(code):
    modules = re.findall(r"^ *(?:import|from) ([\w.]+)", code, re.MULTILINE)
    return [PACKAGE_OF_MODULE.get(module, module.partition(".")[0]) for module in modules]


def snippets():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for found in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            code, line = found[1], text.count("\n", 0, found.start()) + 1
            imports = imported_packages(code)
            fixtures = [FIXTURE_OF_IMPORT[name] for name in imports if name in FIXTURE_OF_IMPORT]
            fixtures = [] if "@njit" in code else fixtures  # which is for the CPU
            on_gpu = [pytest.mark.gpu] if "to_device" in code else []
            needs_gpu = "cuda" in code or "cupy" in fixtures
            marks = [pytest.mark.hardware] if fixtures and needs_gpu else on_gpu
            yield pytest.param(code, fixtures, id=f"{page.name}:{line}", marks=marks)


@pytest.mark.parametrize(("code", "fixtures"), list(snippets()))
def test_snippet(request, monkeypatch, tmp_path, code, fixtures):
    monkeypatch.chdir(tmp_path)
    for name in fixtures:
        request.getfixturevalue(name)
    assert "assert " in code
    for name in imported_packages(code):
        pytest.importorskip(name)
    exec(code, {})


@pytest.mark.uninstrumented
def test_the_notebook_shows_a_real_race():
    """`make notebook` runs it in Jupyter."""
    for name in ("matplotlib", "numba"):
        pytest.importorskip(name)
    if gr.devices() == ["cpu"] and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a race needs two processors")
    notebook = json.loads((ROOT / "examples" / "from_races_to_one_call.ipynb").read_text())
    cells = ["".join(cell["source"]) for cell in notebook["cells"] if cell["cell_type"] == "code"]
    # numba-cuda 0.30 still looks up a name that NumPy 2.5 has dropped.
    program = "\n".join(["import numpy; numpy.row_stack = numpy.vstack", *cells])
    printed = run_python(program, MPLBACKEND="agg", NUMBA_ENABLE_CUDASIM="0", NUMBA_NUM_THREADS="8")
    racy, right = re.findall(r"got (\d+) and the answer is (\d+)", printed)[0]
    assert int(racy) < int(right)
