"""The fixtures that every subject shares, and which tests run on which device."""

import gc
import os
import zlib

import pytest
from hypothesis import settings

import gpureduce
import standin
from gates import Gate
from gpureduce import _core
from places import Described, Place
from switches import calls_of, switch

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
# Only the tests of compiled formulas compile any, so that the rest take the same kernels each time.
os.environ.setdefault("GPUREDUCE_COMPILE", "never")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

GPU_IS_REQUIRED = os.environ.get("GPUREDUCE_REQUIRE_GPU") == "1"


def pytest_addoption(parser):
    parser.addoption(
        "--standin", action="store_true", help="run the GPU tests on the driver's CPU stand-in"
    )
    parser.addoption("--small-gpu", action="store_true", help="imitate a GPU with slow float64")
    parser.addoption("--one-in", type=int, default=1, help="thin out the cases of each test")


def pytest_configure(config):
    _core.imitate_small_gpu(config.getoption("--small-gpu"))
    config.standin = standin.load() if config.getoption("--standin") else None


def pytest_collection_modifyitems(config, items):
    first_cases = {}

    def applies(item):
        marks = {mark.name for mark in item.iter_markers()}
        if config.standin:
            suits = marks & {"gpu", "standin_only"} and not marks & {"hardware", "large"}
        else:
            suits = "standin_only" not in marks
        test = item.path, item.originalname, "gpu" in marks
        one_in = 1 if "every_case" in marks else config.getoption("--one-in")
        is_drawn = zlib.crc32(item.nodeid.encode()) % one_in == 0
        return suits and (first_cases.setdefault(test, item) is item or is_drawn)

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)

    # Runs of one test on each place and pass go side by side, to share the oracle's answers.
    runs = {}
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        own = [
            repr(given[name])
            for name in given
            if name not in ("place", "both_passes", "both_plans")
        ]
        runs.setdefault((item.path, item.originalname, *own), []).append(item)
    items[:] = [item for run in runs.values() for item in run]
    # The longest go first, so that other workers have the rest to do meanwhile.
    items.sort(key=lambda item: not item.get_closest_marker("starts_standin"))


def pytest_collection_finish():
    gc.freeze()  # the oracle makes many objects, and each collection would go over every test


def pytest_runtest_setup(item):
    needs_gpu = item.get_closest_marker("gpu") or item.get_closest_marker("hardware")
    if needs_gpu and gpureduce.devices() == ["cpu"]:
        (pytest.fail if GPU_IS_REQUIRED else pytest.skip)("no usable GPU")


def on_gpu(name):
    return pytest.param(name, marks=pytest.mark.gpu)


GPU_PLACES = [on_gpu("staged"), on_gpu("resident"), on_gpu("resident_as_large")]


@pytest.fixture(params=["cpu", *GPU_PLACES])
def place(request):
    """Each way to run a call: on the CPU, streamed through the GPU, and on data already there."""
    return Place(request.param.removesuffix("_as_large"))


@pytest.fixture(params=GPU_PLACES)
def gpu_place(request):
    return Place(request.param.removesuffix("_as_large"))


@pytest.fixture(params=["cpu", on_gpu("cuda")])
def device(request):
    return request.param


@pytest.fixture(params=["first-pass", "exact-pass"])
def both_passes(request, monkeypatch):
    monkeypatch.setenv("GPUREDUCE_FORCE_EXACT", "1" if request.param == "exact-pass" else "0")


def _group_plan(name):
    _core.force_group_plan({"table": 1, "sort": 2, "scatter": 3}[name])
    yield name
    _core.force_group_plan(0)


@pytest.fixture(params=["table", "sort", "scatter"])
def both_plans(request):
    """Groups take each plan in turn, wherever it can do the job."""
    yield from _group_plan(request.param)


@pytest.fixture
def table_plan():
    yield from _group_plan("table")


@pytest.fixture
def sorted_plan():
    yield from _group_plan("sort")


@pytest.fixture
def scatter_plan():
    yield from _group_plan("scatter")


@pytest.fixture
def large_frames(monkeypatch):
    """A DataFrame of a few rows, whose columns lie apart, is read in pieces as a large one is."""
    for module in ("_arrays.adapters.pandas", "_arrays.frames", "_chunked.frames"):
        monkeypatch.setattr(f"gpureduce.{module}.MOST_JOINED_BYTES", 64)


@pytest.fixture
def small_gpu(pytestconfig):
    _core.imitate_small_gpu(True)
    yield
    _core.imitate_small_gpu(pytestconfig.getoption("--small-gpu"))


@pytest.fixture
def first_pass(monkeypatch):
    monkeypatch.delenv("GPUREDUCE_FORCE_EXACT", raising=False)


@pytest.fixture(autouse=True)
def _launches(request):
    """Test data is small, so it also takes the launches of large data.

    A test with a place takes each in turn. Without one, a test of the engine takes those of
    large data, and a test with another library takes those that a user's small arrays get.
    """
    given = request.node.callspec.params if hasattr(request.node, "callspec") else {}
    where = given.get("place") or given.get("gpu_place")
    is_about_kernels = request.path.parent.name in ("ops", "runtime")
    _core.plan_as_large(where.endswith("_as_large") if where else is_about_kernels)


@pytest.fixture
def usual_launches(_launches):
    _core.plan_as_large(False)


@pytest.fixture(autouse=True)
def _restore_threads():
    before = gpureduce.get_num_threads()
    yield
    gpureduce.set_num_threads(before)


@pytest.fixture
def built_standin():
    try:
        gpureduce.sum([1], device="cuda")
    except gpureduce.CudaError as error:
        if "without CUDA" in str(error):
            pytest.skip("the stand-in needs a build with CUDA")
    if not standin.cuda_headers():
        pytest.skip("the stand-in needs the CUDA toolkit")
    standin.build()


@pytest.fixture
def compiler(pytestconfig, monkeypatch):
    """Each formula is compiled before its first call; for the stand-in, by the host's compiler."""
    monkeypatch.setenv("GPUREDUCE_COMPILE", "wait")
    if pytestconfig.standin:
        standin.use_compiler(pytestconfig.standin)


def require(name):
    """Import an array library. Where the GPU is required, so are they all."""
    return __import__(name, fromlist=["_"]) if GPU_IS_REQUIRED else pytest.importorskip(name)


@pytest.fixture
def cupy():
    return require("cupy")


@pytest.fixture
def torch():
    return require("torch")


@pytest.fixture
def on(torch):
    """`use_exact_sums` is on, and must take every call on floats."""
    with switch() as state:
        yield state
    assert calls_of(state)[1] <= {"not real floats", "not a sum"}, state


@pytest.fixture
def jax():
    return require("jax")


@pytest.fixture
def cuda(monkeypatch):
    import numpy as np

    # numba-cuda 0.30 still looks this name up, and NumPy 2.5 has dropped it.
    monkeypatch.setattr(np, "row_stack", np.vstack, raising=False)
    return require("numba.cuda")


@pytest.fixture
def gate(cupy):
    # Loading a kernel may wait for the whole GPU, so those that the tests use are loaded first.
    warm = cupy.zeros(2**20, cupy.float32)
    warm.fill(1)
    (
        gpureduce.sum(warm),
        gpureduce.sum(warm.reshape(-1, 4), 0),
        gpureduce.sum(Described(**warm.__cuda_array_interface__)),
    )
    gate = Gate(cupy)
    gc.collect()  # other libraries wait for the whole GPU when they free an earlier test's arrays
    cupy.cuda.Device().synchronize()
    yield gate
    gate.open()
    cupy.cuda.Device().synchronize()
