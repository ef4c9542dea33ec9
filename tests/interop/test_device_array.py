"""`DeviceArray`: round trips, indexing, copies and lending its memory."""

import copy
import ctypes
import pickle

import numpy as np
import pytest

import bank
import gpureduce as gr
import oracle
from oracle import assert_same_bits

pytestmark = [pytest.mark.gpu, pytest.mark.sanitized]

CUBE = np.arange(60.0).reshape(3, 4, 5)


@pytest.mark.parametrize("dtype", bank.TYPES, ids=str)
def test_a_round_trip_keeps_every_bit(dtype):
    for shape in [(), (0, 3), (9, 70)]:
        array = bank.make(bank.ordinary, shape, dtype)
        for layout in bank.LAYOUTS:
            resident = gr.to_device(layout(array))
            assert (resident.shape, resident.dtype, resident.device) == (shape, dtype, "cuda:0")
            assert_same_bits(resident.copy_to_host(), array, layout.__name__)


@pytest.mark.parametrize(
    "index",
    [
        1,
        -1,
        (0, 1),
        (2, 3, 4),
        (..., 1),
        (0, 0, 0, ...),
        (),
        np.s_[::-1, 1::2, None, 3:1:-1],
        np.s_[5:],
    ],
    ids=str,
)
def test_indexing_follows_numpy(index):
    view, expected = gr.to_device(CUBE)[index], CUBE[index]
    assert isinstance(view, gr.DeviceArray if isinstance(expected, np.ndarray) else np.float64)
    assert_same_bits(view, expected)
    assert_same_bits(gr.sum(view), oracle.total(expected))


def test_bad_indices_are_refused():
    array = gr.to_device(CUBE)
    for index in [3, -4, (0, 0, 0, 0), (..., ...)]:
        with pytest.raises(IndexError):
            array[index]
    for index in [[0, 1], 1.0, True, np.array([0]), "x"]:
        with pytest.raises(TypeError, match="indexed by"):
            array[index]


def test_results_stay_on_the_gpu_unless_they_are_scalars():
    array = gr.to_device(CUBE)
    assert isinstance(gr.sum(array), np.float64)
    assert isinstance(gr.sum(array, keepdims=True), gr.DeviceArray)
    assert repr(gr.mean_vector(array[0, :, :2])) == (
        "DeviceArray([7.5, 8.5], shape=(2,), dtype=float64, device='cuda:0')"
    )


def test_copies_own_their_memory():
    array = gr.to_device(CUBE)
    copies = [gr.to_device(array), copy.copy(array), pickle.loads(pickle.dumps(array))]
    gr.sum(np.zeros((1, 3, 4, 5)), 0, out=array)
    for duplicate in copies:
        assert_same_bits(duplicate, CUBE)


def test_what_cannot_go_to_a_device():
    with pytest.raises(ValueError, match="device must be 'cuda'"):
        gr.to_device(CUBE, "cpu")
    with pytest.raises(TypeError, match="has a mask"):
        gr.to_device(np.ma.masked_less(CUBE, 3))
    with pytest.raises(TypeError, match="to_device"):
        gr.DeviceArray()


@pytest.mark.parametrize(("copy", "flags"), [(None, 0), (False, 0), (True, 2)])
def test_dlpack_says_whether_it_copied(copy, flags):
    capsule = gr.to_device(CUBE).__dlpack__(max_version=(1, 0), copy=copy)
    get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    # The flags follow a version and two pointers.
    assert (
        ctypes.c_uint64.from_address(get_pointer(capsule, b"dltensor_versioned") + 24).value
        == flags
    )


@pytest.mark.standin_only
def test_lent_memory_is_given_back_in_batches(request):
    def lend(count, length):
        for _ in range(count):
            assert gr.to_device(np.broadcast_to(0.0, length)).__cuda_array_interface__
        return request.config.standin.standin_allocations()

    emptied = lend(1, 2**23)
    assert [lend(1023, 1), lend(1, 1)] == [emptied + 1023, emptied]
