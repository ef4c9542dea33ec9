"""The Python in the README, the docs and the examples runs, and its assertions hold."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FIXTURE_OF_IMPORT = {"cupy": "cupy", "jax": "jax", "numba": "cuda", "torch": "torch"}


def snippets():
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]:
        text = page.read_text()
        for found in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
            code, line = found[1], text.count("\n", 0, found.start()) + 1
            imports = re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE)
            fixtures = [FIXTURE_OF_IMPORT[name] for name in imports if name in FIXTURE_OF_IMPORT]
            on_gpu = [pytest.mark.gpu] if "to_device" in code else []
            marks = [pytest.mark.hardware] if fixtures else on_gpu
            yield pytest.param(code, fixtures, id=f"{page.name}:{line}", marks=marks)


@pytest.mark.parametrize(("code", "fixtures"), list(snippets()))
def test_snippet(request, code, fixtures):
    for name in fixtures:
        request.getfixturevalue(name)
    assert "assert " in code
    exec(code, {})


def test_the_column_sums_example(capsys):
    runpy.run_path(str(ROOT / "examples" / "column_sums.py"))
    assert "cpu [18000000.0, 18000000.0]" in capsys.readouterr().out
