"""When a formula is compiled, and that nothing a program does meanwhile can go wrong."""

import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gpureduce as gr
import standin
from gates import new_stream
from gpureduce import _core
from places import run_python

X = np.arange(100, dtype=np.float32)
ON_STANDIN = """
import ctypes, sys; sys.path[:0] = ["tests", "tests/support"]
import standin
driver = standin.load()
"""
SET_UP = """
import os, sys, time, numpy as np, gpureduce as gr
gr._core.plan_as_large(True)
terms = gr.map(lambda x: x * x, gr.to_device(np.arange(100.0)))

def start_compiling():
    while gr._core.compiled_kernels() == 0:
        assert gr.sum(terms) == 328350
    time.sleep(0.05)
"""


def status(*args, **options):
    lines = gr.explain(*args, **options).splitlines()
    return next(line for line in lines if line.startswith("formula: ")).removeprefix("formula: ")


def chain(number):
    """A formula for each number, whose terms are those of x + 1."""

    def formula(x):
        for digit in np.base_repr(number, 4):
            x = [abs, np.floor, np.ceil, np.rint][int(digit)](x)
        return x + 1

    return gr.map(formula, gr.to_device(X))


def wait_until_compiled(*args):
    deadline = time.monotonic() + 60
    while (found := status(*args)) != "compiled":
        assert found == "interpreted, because it is being compiled"
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.fixture
def background(compiler, monkeypatch):
    monkeypatch.delenv("GPUREDUCE_COMPILE")


@pytest.fixture
def held_compiler(compiler, pytestconfig):
    """The compiler waits for this event, and then fails."""
    event = threading.Event()

    def compile_source(_):
        event.wait(60)
        raise RuntimeError("out of order")

    standin.use_compiler(pytestconfig.standin, compile_source)
    yield event
    event.set()


@pytest.mark.gpu
@pytest.mark.usefixtures("background")
def test_threads_with_a_changing_constant_compile_once(pytestconfig):
    x, before = gr.to_device(X), _core.compiled_kernels()
    terms = gr.map(lambda x: -x + 0.5, x)
    assert status(gr.max, terms) == "interpreted, because it has not been used enough yet"
    calls = range(50 if pytestconfig.standin else 5000)
    for _ in range(2):
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(lambda k: gr.max(gr.map(lambda x: -x + k, x)), calls)
            assert list(found) == list(calls)
        wait_until_compiled(gr.max, terms)
    assert _core.compiled_kernels() == before + 1


@pytest.mark.standin_only
@pytest.mark.usefixtures("background")
def test_calls_go_on_while_it_compiles_and_after_it_fails(held_compiler, monkeypatch):
    terms = chain(1)
    for _ in range(20):
        assert gr.sum(terms, where=gr.to_device(X < 10)) == 55
    asked = gr.sum, terms
    assert status(*asked, where=gr.to_device(X < 10)).endswith("it is being compiled")
    held_compiler.set()
    monkeypatch.setenv("GPUREDUCE_COMPILE", "wait")
    assert gr.sum(terms, where=gr.to_device(X < 10)) == 55
    assert status(*asked, where=gr.to_device(X < 10)).endswith("NVRTC failed: out of order")


@pytest.mark.standin_only
@pytest.mark.usefixtures("background")
@pytest.mark.parametrize("both_plans", ["sort", "scatter"], indirect=True)
def test_groups_store_their_terms_until_the_kernel_is_ready(both_plans, held_compiler, monkeypatch):
    terms, labels = chain(4), np.arange(100) % 2

    def reason(labels):
        text = gr.explain(gr.group_sum, terms, labels, 2, device="cuda")
        return text.partition("stored first, because ")[2].splitlines()[0]

    assert reason(labels).startswith("an array is on the host")
    labels = gr.to_device(labels)
    assert reason(labels) == "it has not been used enough yet"
    for _ in range(20):
        assert gr.group_sum(terms, labels, 2).copy_to_host().tolist() == [2500, 2550]
    assert reason(labels) == "it is being compiled"
    held_compiler.set()
    monkeypatch.setenv("GPUREDUCE_COMPILE", "wait")
    # This key is the last in the queue, so the compiler is idle for the next test.
    assert "NVRTC failed" in gr.explain(gr.group_mean, terms, labels, 2, device="cuda")


@pytest.mark.standin_only
def test_ctrl_c_ends_the_wait(held_compiler):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGINT])
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            gr.sum(chain(2))
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    held_compiler.set()
    assert gr.sum(chain(2)) == 5050


@pytest.mark.gpu
def test_explain_says_why_a_formula_is_interpreted(background, usual_launches, monkeypatch):
    terms = chain(3)
    assert status(gr.sum, terms).endswith("the call is small")
    assert status(gr.sum, gr.map(abs, X), device="cuda").endswith("an array is on the host")
    monkeypatch.setenv("GPUREDUCE_COMPILE", "never")
    assert status(gr.sum, terms).endswith("GPUREDUCE_COMPILE is 'never'")
    monkeypatch.setenv("GPUREDUCE_COMPILE", "always")
    with pytest.raises(ValueError, match="must be 'background', 'wait' or 'never', not 'always'"):
        gr.sum(terms)


@pytest.mark.hardware
@pytest.mark.usefixtures("compiler")
@pytest.mark.parametrize("is_warm", [False, True], ids=["cold", "warm"])
def test_a_graph_captures_whichever_kernel_is_loaded(cupy, is_warm):
    x, out = cupy.zeros((300, 5), np.float32), cupy.zeros(300, np.float32)
    terms = gr.map(np.floor if is_warm else np.ceil, x)
    if is_warm:
        gr.sum(terms, 1, out=out)
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as stream:
        stream.begin_capture()
        gr.sum(terms, 1, out=out)
        graph = stream.end_capture()
        for row in ([1, 2, 3, 4, 5], [2.0**100, 2.0**50, 15, -(2.0**100), -(2.0**50)]):
            x[:], out[:] = cupy.asarray(row), 0
            graph.launch()
            assert (out == 15).all()


@pytest.mark.hardware
@pytest.mark.usefixtures("background")
def test_a_formula_gets_hot_in_the_middle_of_a_capture(cupy):
    x, out = cupy.ones(300, np.float32), cupy.zeros(40, np.float32)
    terms, before = gr.map(np.trunc, x), _core.compiled_kernels()
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as stream:
        stream.begin_capture()
        for number in range(len(out)):
            gr.sum(terms, out=out[number])
            time.sleep(0.02)
        stream.end_capture().launch()
        assert (out == 300).all()
    assert _core.compiled_kernels() == before + 1


def run_with_nvrtc(code, gpu, **environment):
    """The stand-in loads what the real NVRTC compiles, but cannot launch it."""
    leave = 'if "not found" in gr.explain(gr.sum, terms): sys.exit(print("no NVRTC"))\n'
    code = ON_STANDIN * (gpu == "stand-in") + SET_UP + leave + code
    if (printed := run_python(code, **{"GPUREDUCE_COMPILE": None} | environment)) == "no NVRTC":
        pytest.skip("there is no NVRTC")
    return printed


@pytest.fixture(
    params=[
        pytest.param("stand-in", marks=pytest.mark.starts_standin),
        pytest.param("real", marks=pytest.mark.hardware),
    ]
)
def gpu(request):
    if request.param == "stand-in":
        request.getfixturevalue("built_standin")
    return request.param


def test_a_process_forks_and_exits_in_the_middle_of_compiling(gpu):
    code = """
start_compiling()
if os.fork() == 0:
    sys.exit(int(gr.sum(gr.map(abs, np.arange(3)))))
print(os.waitstatus_to_exitcode(os.wait()[1]))
for _ in range(20):
    gr.var(terms)
time.sleep(0.05)
"""
    assert run_with_nvrtc(code, gpu, CUDA_CACHE_DISABLE="1") == "3"


@pytest.mark.starts_standin
@pytest.mark.usefixtures("built_standin")
def test_nvrtc_compiles_for_sm_90_and_sm_75():
    code = """
os.environ["GPUREDUCE_COMPILE"] = "wait"
import re, ml_dtypes
def terms_on(device, dtype):
    return gr.map(lambda x: np.exp(x * x - 0.5), gr.to_device(np.ones((40, 40), dtype), device))

for call in [
    (gr.histogram, terms_on("cuda:0", np.float16), 5, (0, 1)),
    (gr.sum, terms_on("cuda:1", ml_dtypes.bfloat16), 0),
]:
    print(*re.findall(r"sm_\\d+|formula: .*", gr.explain(*call)))
# A call to store terms loads its kernel, and the stand-in then refuses to run it.
try:
    terms.evaluate()
except gr.CudaError as error:
    print("cuLaunchKernelEx" in str(error))
"""
    expected = ["sm_90 formula: compiled", "sm_75 formula: compiled", "True"]
    assert run_with_nvrtc(code, "stand-in").splitlines() == expected


@pytest.mark.starts_standin
@pytest.mark.usefixtures("built_standin")
def test_without_a_usable_compiler_the_interpreter_goes_on_in_bounded_memory():
    code = """
sys.path.append("tests/runtime")
from test_compiler import chain, status
from test_load import host_bytes

def show(number):
    assert gr.sum(chain(number)) == 5050
    print(status(gr.sum, chain(number)))

gr._core.find_compiler_in(b"/nowhere/libnvrtc.so")
show(0)
ctypes.c_int.in_dll(driver, "standin_nvrtc_major").value = 99
standin.use_compiler(driver)
show(1)
ctypes.c_int.in_dll(driver, "standin_nvrtc_major").value = 12
standin.use_compiler(driver, lambda source: standin.LIBRARY)
show(2)
for number in range(10_000):
    last = status(gr.sum, chain(number))
    if number == 2000:
        before = host_bytes()
print(last, host_bytes() - before < 18_000)
"""
    missing, too_new, broken, full = run_python(
        ON_STANDIN + SET_UP + code, GPUREDUCE_COMPILE="wait"
    ).splitlines()
    assert "NVRTC was not found; pip install 'gpureduce[compile]'" in missing
    assert "NVRTC 99.0 is too new for the driver" in too_new
    assert "cuModuleGetFunction failed" in broken
    assert full == "interpreted, because 1024 others are compiled already True"
