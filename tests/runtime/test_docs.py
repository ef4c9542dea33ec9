"""The Python in the docs and the notebook runs, its assertions hold, and the links resolve."""

import json
import os
import re
from pathlib import Path

import pytest

import gpureduce as gr
from places import run_python

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
NOTEBOOK = ROOT / "examples" / "from_races_to_one_call.ipynb"
FIXTURE_OF_IMPORT = {"cupy": "cupy", "jax": "jax", "numba": "cuda", "torch": "torch"}
# Dask's cluster is a package of its own.
PACKAGE_OF_MODULE = {"dask.distributed": "distributed"}


def imported_packages(code):
    modules = re.findall(r"^ *(?:import|from) ([\w.]+)", code, re.MULTILINE)
    return [PACKAGE_OF_MODULE.get(module, module.partition(".")[0]) for module in modules]


def snippets():
    for page in PAGES:
        text = page.read_text()
        for found in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            code, line = found[1], text.count("\n", 0, found.start()) + 1
            imports = imported_packages(code)
            fixtures = [FIXTURE_OF_IMPORT[name] for name in imports if name in FIXTURE_OF_IMPORT]
            fixtures = [] if "@njit" in code else fixtures  # which is for the CPU
            needs_hardware = "cupy" in fixtures or ("torch" in fixtures and "cuda" in code)
            marks = [pytest.mark.hardware] * needs_hardware
            marks += [pytest.mark.gpu] * ("gr.to_device" in code and not fixtures)
            yield pytest.param(code, fixtures, id=f"{page.name}:{line}", marks=marks)


@pytest.mark.every_case
@pytest.mark.parametrize(("code", "fixtures"), list(snippets()))
def test_snippet(request, monkeypatch, tmp_path, code, fixtures):
    monkeypatch.chdir(tmp_path)
    for name in fixtures:
        request.getfixturevalue(name)
    assert "assert " in code
    for name in imported_packages(code):
        pytest.importorskip(name)
    if "cuda" in fixtures and gr.devices() == ["cpu"]:
        run_python(code, NUMBA_ENABLE_CUDASIM="1")
    else:
        exec(code, {})


def prose_of(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    """GitHub keeps a heading's letters, digits and hyphens, and makes hyphens of its spaces."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page)):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors_of(target), f"{path}#{anchor}"


def code_cells(notebook=NOTEBOOK):
    return [cell for cell in json.loads(notebook.read_text())["cells"] if "outputs" in cell]


@pytest.mark.parametrize("notebook", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_is_saved_with_the_outputs_of_one_clean_run(notebook):
    cells = code_cells(notebook)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    outputs = [output for cell in cells for output in cell["outputs"]]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    # A warning or a traceback would show the paths of the machine that ran it.
    assert {output.get("name", output["output_type"]) for output in outputs} <= {
        "stdout",
        "display_data",
    }


@pytest.mark.uninstrumented
def test_the_notebook_shows_a_real_race():
    """`make notebook` runs it in Jupyter."""
    for name in ("matplotlib", "numba"):
        pytest.importorskip(name)
    if gr.devices() == ["cpu"] and len(os.sched_getaffinity(0)) < 2:
        pytest.skip("a race needs two processors")
    cells = ["".join(cell["source"]) for cell in code_cells()]
    # numba-cuda 0.30 still looks up a name that NumPy 2.5 has dropped.
    program = "\n".join(["import numpy; numpy.row_stack = numpy.vstack", *cells])
    printed = run_python(program, MPLBACKEND="agg", NUMBA_ENABLE_CUDASIM="0", NUMBA_NUM_THREADS="8")
    racy, right = re.findall(r"got (\d+) and the answer is (\d+)", printed)[0]
    assert int(racy) < int(right)
