"""The programs in examples/ run, and their assertions hold."""

import shutil
import subprocess
from pathlib import Path

import pytest

import gpureduce as gr
from places import run_python

pytestmark = pytest.mark.uninstrumented
EXAMPLES = Path(__file__).parents[2] / "examples"
# numba-cuda 0.30 still looks up a name that NumPy 2.5 has dropped.
RUN = "import numpy, runpy; numpy.row_stack = numpy.vstack; runpy.run_path({!r}, None, '__main__')"


def programs():
    for program in sorted(EXAMPLES.glob("*.py")):
        marks = [pytest.mark.hardware] * ("import cupy" in program.read_text("utf-8"))
        yield pytest.param(program, id=program.stem, marks=marks)


@pytest.mark.parametrize("program", list(programs()))
def test_example(request, program):
    if "import torch" in program.read_text("utf-8"):
        request.getfixturevalue("torch")
    assert "assert " in program.read_text("utf-8")
    assert run_python(RUN.format(str(program)))


@pytest.mark.skipif(not shutil.which("nvcc"), reason="no nvcc")
def test_nvcc_compiles_the_kernels(tmp_path):
    options = ["-ptx", "--use_fast_math", "-Werror=all-warnings", "-I", gr.get_include()]
    subprocess.run(["nvcc", *options, EXAMPLES / "five_races.cu"], cwd=tmp_path, check=True)
    code = (tmp_path / "five_races.ptx").read_text()
    assert "atom.global.add.u64" in code
    # Any float arithmetic could be flushed to zero.
    assert ".ftz" not in code
