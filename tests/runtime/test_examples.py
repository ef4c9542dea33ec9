"""The programs in examples/ run, and their assertions hold."""

import runpy
from pathlib import Path

import pytest

PROGRAMS = sorted((Path(__file__).parents[2] / "examples").glob("*.py"))


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.stem)
def test_example(program, capsys):
    assert "assert " in program.read_text("utf-8")
    runpy.run_path(str(program), run_name="__main__")
    assert capsys.readouterr().out
