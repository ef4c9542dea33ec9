"""Who owns GPU memory, and when it is freed: beside other libraries, captures and contexts."""

import gc

import numpy as np
import pytest

import gpureduce as gr
from gates import new_stream
from places import Described, run_python

pytestmark = pytest.mark.hardware

# A few bytes wait in quarantine, and 64 MiB empty it at once.
WIDTHS = [4, 2**24]


def result_of(library, request, value, width):
    """Return column sums that are all ``value``, in memory that gpureduce allocates."""
    table = np.full((1, width), value, np.float32)
    put = gr.to_device if library == "own" else request.getfixturevalue("cuda").to_device
    kept = put(table)
    request.addfinalizer(lambda: kept)  # Numba waits for the whole GPU when it frees an input
    return lambda: gr.sum_columns(kept)


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("library", ["numba", "own"])
def test_a_lent_result_is_not_reused_under_its_reader(request, cupy, gate, library, width):
    ones, twos = (result_of(library, request, value, width) for value in (1, 2))
    borrowed, copy = cupy.asarray(ones()), cupy.zeros(width, np.float32)
    cupy.copyto(copy, borrowed)
    copy.fill(0)
    twos()
    cupy.cuda.Device().synchronize()
    with new_stream(cupy) as reader:
        gate.close(reader.ptr)
        cupy.copyto(copy, borrowed)
    gate.open_soon()
    del borrowed
    gc.collect()
    later = [twos() for _ in range(8)]
    reader.synchronize()
    assert (copy.get() == 1).all()
    assert (later[-1].copy_to_host() == 2).all()


def test_dropping_a_small_lent_array_does_not_wait(cupy, gate):
    cupy.asarray(gr.to_device(np.zeros(2**24, np.float32)))  # empties the quarantine
    borrowed, busy = cupy.asarray(gr.to_device([1.0])), new_stream(cupy)
    gate.close(busy.ptr)
    del borrowed
    assert not busy.done


# Any thread that queries a stream ruins a global capture, and libraries that other tests load have
# threads that do so now and then.
@pytest.mark.exclusive
@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("non_blocking", [False, True], ids=["blocking", "non-blocking"])
@pytest.mark.parametrize("kind", ["numba", "own", "lent"])
def test_a_capture_goes_on_when_a_result_is_dropped(request, cupy, kind, non_blocking, width):
    result = result_of("numba" if kind == "numba" else "own", request, 1, width)()
    if kind == "lent":
        result = cupy.asarray(result)
    array, out = cupy.ones(1000, np.float32), cupy.zeros((), np.float32)
    cupy.cuda.Device().synchronize()
    while gc.collect():  # what other libraries free under a capture may ruin it
        pass
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture(cupy.cuda.runtime.streamCaptureModeGlobal)
        try:
            del result
            gc.collect()
            gr.sum(array, out=out)
        finally:
            graph = stream.end_capture()
        graph.launch()
        assert out.item() == 1000


@pytest.mark.parametrize("library", ["numba", "own"])
def test_a_result_made_under_capture_serves_every_replay(cuda, cupy, library):
    stream, table = cupy.cuda.Stream(), gr.to_device(np.zeros((3, 2)))
    writable = cupy.asarray(table)
    if library == "numba":
        table = cuda.as_cuda_array(table)
        table.stream = cuda.external_stream(stream.ptr)
    with stream:
        stream.begin_capture()
        sums = gr.sum_columns(table, stream=stream)
        graph = stream.end_capture()
        for value in (1, 2):
            writable.fill(value)
            graph.launch()
            stream.synchronize()
            assert sums.copy_to_host().tolist() == [3 * value] * 2


@pytest.mark.parametrize("non_blocking", [False, True], ids=["blocking", "non-blocking"])
def test_an_accumulator_refuses_a_capture_and_loses_nothing(cupy, non_blocking):
    chunk, out = cupy.ones(1000), cupy.zeros(())
    fresh, running = gr.Accumulator(), gr.Accumulator().add(chunk)
    running.sum(), running.count
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        for use in (fresh.add, running.add, lambda _: running.sum(), lambda _: running.count):
            with pytest.raises(ValueError, match="Accumulator cannot be captured"):
                use(chunk)
        gr.sum(chunk, out=out)
        stream.end_capture().launch()
        assert out.item() == 1000
    assert (fresh.count, running.add(chunk).sum().item()) == (0, 2000)


# The driver's own calls, as PyCUDA makes them: the other libraries switch to the primary context.
IN_ANOTHER_CONTEXT = """
import ctypes, sys; sys.path.insert(0, "tests/support")
from ctypes import byref, c_size_t, c_void_p
import numpy as np, gpureduce as gr
from places import Described
gr.sum(gr.to_device(np.ones(2**20, np.int32)))
driver, (context, memory, stream) = ctypes.CDLL("libcuda.so.1"), (c_void_p() for _ in range(3))
assert driver.cuCtxCreate_v2(byref(context), 0, 0) == 0
assert driver.cuMemAlloc_v2(byref(memory), c_size_t(2**22)) == 0
assert driver.cuStreamCreate(byref(stream), 1) == 0
def array_on(stream):
    return Described(shape=(2**20,), typestr="<i4", data=(memory.value, False), stream=stream.value)
"""


@pytest.mark.parametrize("stream", ["c_void_p(1)", "stream"], ids=["legacy", "own"])
def test_memory_of_another_context_is_read_after_its_pending_work(stream):
    code = f"""{IN_ANOTHER_CONTEXT}
for value in (1, 2):
    assert driver.cuLaunchHostFunc({stream}, ctypes.CDLL(None).usleep, c_void_p(300_000)) == 0
    assert driver.cuMemsetD32Async(memory, value, c_size_t(2**20), {stream}) == 0
    print(gr.sum(array_on({stream})) / 2**20)
"""
    assert run_python(code).split() == ["1.0", "2.0"]


def test_a_stream_of_another_context_is_refused_by_name():
    code = f"""{IN_ANOTHER_CONTEXT}
try:
    gr.sum(array_on(stream), stream=stream.value)
except gr.CudaError as error:
    print(error)
"""
    assert "must belong to the primary context" in run_python(code)


@pytest.mark.exclusive
def test_kernels_that_first_met_a_full_gpu_work_later(cupy):
    code = """
import cupy, numpy as np, gpureduce as gr
arrays = [cupy.ones((64, 64), dtype) for dtype in "edfqib"]
out = cupy.zeros(64)
gr.sum(arrays[0], 0, out=out), gr.var(arrays[0], 0, out=out)
def try_all():
    for function in (gr.sum, gr.var, gr.max):
        for array in arrays:
            for axis in (0, 1):
                try:
                    yield function(array, axis, out=out).get()[0]
                except MemoryError:
                    yield None
hoard, size = [], 2**36
while size >= 256:
    try:
        hoard.append(cupy.cuda.runtime.malloc(size))
    except cupy.cuda.runtime.CUDARuntimeError:
        size //= 2
print(None in list(try_all()))
for pointer in hoard:
    cupy.cuda.runtime.free(pointer)
print(list(try_all()) == [64] * 12 + [0] * 12 + [1] * 12)
"""
    assert run_python(code).split() == ["True", "True"]


def test_listing_the_devices_leaves_no_context():
    code = """
import ctypes, gpureduce as gr
flags, active = ctypes.c_uint(), ctypes.c_int()
print(gr.devices()[1])
for _ in range(2):
    driver = ctypes.CDLL("libcuda.so.1")
    assert driver.cuDevicePrimaryCtxGetState(0, ctypes.byref(flags), ctypes.byref(active)) == 0
    print(active.value, gr.sum([1, 2], device="cuda"))
"""
    assert run_python(code).split() == ["cuda:0", "0", "3", "1", "3"]


def test_numba_memory_given_as_out_has_an_ipc_handle(cuda):
    out = gr.sum_columns(cuda.to_device(np.ones((3, 2))), cuda.device_array(2))
    assert out.get_ipc_handle() is not None
    assert gr.sum(Described(out, **out.__cuda_array_interface__)) == 6
