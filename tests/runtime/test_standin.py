"""The CUDA path without a GPU: its tests, run on the stand-in for the driver."""

import subprocess
import sys

import pytest

import standin

# Half of the cases, and of the long tests one type and place. `make test-standin` runs them all.
# `-k` matches the names of markers too, such as `sweep` and `long_sweep`.
LONG = "sweep or hard_values or enough_short or many_threads"
SHORT = (
    f"not ({LONG}) or reaches or (strategies and first-pass-resident_as_large)"
    " or (as_large and float32 and not long_sweep)"
    " or (as_large and float32 and 22001)"
)


@pytest.mark.starts_standin
@pytest.mark.usefixtures("built_standin")
def test_the_gpu_tests_pass_on_the_standin():
    command = [sys.executable, "-m", "pytest", "--standin", "-q", "-x", "-k", SHORT, "--one-in=2"]
    done = subprocess.run(command, cwd=standin.ROOT, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-2000:]
    assert "skipped" not in done.stdout.splitlines()[-1]
