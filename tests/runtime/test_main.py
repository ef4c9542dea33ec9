"""`python -m gpureduce`."""

import subprocess
import sys
from pathlib import Path

import pytest

import gpureduce as gr
from gpureduce import __main__


def run(*arguments):
    command = [sys.executable, "-m", "gpureduce", *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("flag", ["--help", "-h"])
def test_help_runs_no_check(flag):
    done = run(flag)
    assert done.returncode == 0
    assert done.stdout.startswith("usage: python -m gpureduce")
    assert "GB/s" not in done.stdout


def test_an_unknown_argument_is_refused():
    done = run("--abacus")
    assert (done.returncode, done.stdout) == (2, "")
    assert "--abacus" in done.stderr


def test_it_says_why_there_is_no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = run()
    assert done.returncode == 0, done.stderr
    first, second, *rest = done.stdout.splitlines()
    assert first == f"gpureduce {gr.__version__} on cpu"
    assert second.startswith("No GPU: ")
    assert any(cause in second for cause in ("NVIDIA driver", "no CUDA", "without CUDA"))
    assert sum(line.endswith(" ok") for line in rest) == 5


@pytest.mark.hardware
def test_with_a_gpu_it_gives_no_reason(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["gpureduce"])
    assert __main__.main() == 0
    printed = capsys.readouterr().out
    assert "on cpu, cuda:0" in printed
    assert "No GPU" not in printed
