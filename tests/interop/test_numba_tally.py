"""`atomic_add` as Numba's users write it: on a GPU, in the simulator, and on the CPU."""

import numpy as np
import pytest

import gpureduce as gr
from places import run_python

numba = pytest.importorskip("numba")

from gpureduce.numba import atomic_add  # noqa: E402

pytestmark = pytest.mark.uninstrumented
KERNELS = """
import numpy as np
np.row_stack = np.vstack  # numba-cuda 0.30 looks this name up
import gpureduce as gr
from gpureduce.numba import atomic_add
from numba import cuda

@cuda.jit
def by_column(cells):
    atomic_add(cells, cuda.threadIdx.x, cuda.threadIdx.y)

@cuda.jit
def in_one(cells):
    atomic_add(cells, (np.int8(-1), np.uint32(0)), 1)

columns, one = gr.Tally(4), gr.Tally((2, 1), "float64")
by_column[1, (4, 128)](columns.cells)
in_one[1, (8, 24)](one.cells)
print(np.asarray(columns.sum()).tolist(), np.asarray(one.sum()).tolist())
"""


@pytest.mark.parametrize("simulated", ["1", pytest.param("0", marks=pytest.mark.hardware)])
def test_the_classic_blocks(simulated):
    assert run_python(KERNELS, NUMBA_ENABLE_CUDASIM=simulated) == f"{[8128.0] * 4} [[0.0], [192.0]]"


def add_once(cells, index, value):
    atomic_add(cells, index, value)


@pytest.fixture(params=["python", "njit", pytest.param("cuda", marks=pytest.mark.hardware)])
def target(request):
    """Gives the device of a tally, and a function that makes one add."""
    if request.param == "cuda":
        return "cuda", request.getfixturevalue("cuda").jit(add_once)[1, 1]
    return "cpu", numba.njit(add_once) if request.param == "njit" else add_once


@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_indices(target):
    device, add = target
    tally = gr.Tally((2, 3, 4), device=device)
    for index in [(1, 2, 3), (-2, -1, 0), (np.int8(-1), np.uint64(1), 2), 5, -1, np.uint8(23)]:
        add(tally.clear().cells, index, 2.5)
        expected = np.zeros(tally.shape)
        (expected if isinstance(index, tuple) else expected.ravel())[index] = 2.5
        assert np.asarray(tally.sum()).tolist() == expected.tolist()
    for index in [(0, 3, 0), (0, 0, -5), (2, 0, 0), (0, 0), (0,) * 4, -25, np.uint64(2**64 - 1)]:
        add(tally.clear().cells, index, 2.5)
        with pytest.raises(IndexError):
            tally.sum()
    single = gr.Tally((), device=device)
    add(single.cells, 0, True)
    assert np.asarray(single.sum()) == 1


@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_what_is_no_tally(target):
    device, add = target
    tally, errors = gr.Tally(2, device=device), (TypeError, numba.TypingError)
    for message, arguments in [
        ("cells must be", (np.zeros(2, np.float32), 0, 1.0)),
        ("index must be", (tally.cells, 0.0, 1.0)),
        ("value must be", (tally.cells, 0, 1j)),
    ]:
        with pytest.raises(errors, match=message):
            add(*arguments)


@pytest.mark.parametrize("add", [add_once, numba.njit(add_once)], ids=["python", "njit"])
def test_an_add_into_other_memory_raises(add):
    tally = gr.Tally(2, device="cpu")
    for cells in [np.zeros(4096, np.int64), tally.cells[1:], tally.cells[:-1], tally.cells[:0]]:
        with pytest.raises(ValueError, match="the whole of the cells"):
            add(cells, 0, 1.0)
    assert tally.sum().tolist() == [0, 0]


INTO_A_GRID = """
try:
    by_column[1, 4](cuda.to_device(np.zeros(4096, np.int64)))
    cuda.synchronize()
except Exception as error:
    print(repr(error))
"""


@pytest.mark.parametrize(
    ("simulated", "failure"),
    [("1", "whole of the cells"), pytest.param("0", "ASSERT", marks=pytest.mark.hardware)],
)
def test_a_kernel_that_adds_into_other_memory_fails(simulated, failure):
    assert failure in run_python(KERNELS + INTO_A_GRID, NUMBA_ENABLE_CUDASIM=simulated)


def test_a_parallel_loop_keeps_an_add_whose_arguments_are_constant():
    @numba.njit(parallel=True)
    def count(cells):
        for _ in numba.prange(100_000):
            atomic_add(cells, (), 1)

    tally = gr.Tally((), device="cpu")
    count(tally.cells)
    assert tally.sum() == 100_000


CACHED = """
import numpy as np
np.row_stack = np.vstack
import gpureduce as gr
from gpureduce.numba import atomic_add
from numba import cuda, njit, prange

@{decorator}
def add(cells):
    for i in {loop}(100):
        atomic_add(cells, i % 2, 0.5)

tally = gr.Tally(2, device="{device}")
add{launch}(tally.cells)
print(np.asarray(tally.sum()).tolist(), len(add.stats.cache_hits))
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.hardware)])
def test_the_cache(tmp_path, device):
    words = {
        "cpu": {"decorator": "njit(parallel=True, cache=True)", "loop": "prange", "launch": ""},
        "cuda": {"decorator": "cuda.jit(cache=True)", "loop": "range", "launch": "[1, 1]"},
    }
    (tmp_path / "cached.py").write_text(CACHED.format(device=device, **words[device]))
    program = f"import sys; sys.path.append({str(tmp_path)!r}); import cached"
    assert [run_python(program) for _ in range(2)] == ["[25.0, 25.0] 0", "[25.0, 25.0] 1"]


def test_importing_gpureduce_imports_no_numba():
    assert run_python("import gpureduce, sys; print('numba' in sys.modules)") == "False"
