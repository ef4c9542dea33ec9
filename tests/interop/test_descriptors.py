"""Hand-made CUDA Array Interface dicts and DLPack capsules, sound and malformed."""

import ctypes
import gc
import sys
import weakref

import numpy as np
import pytest

import gpureduce as gr
from oracle import assert_same_bits
from places import Described, OnlyDlpack

pytestmark = pytest.mark.sanitized


@pytest.mark.parametrize(
    ("error", "message", "change"),
    [
        (ValueError, "shape must be", {"shape": None}),
        (ValueError, "shape must be", {"shape": (2.0,)}),
        (ValueError, "shape must be", {"shape": (1,) * 65}),
        (ValueError, "shape must be", {"shape": (2**70,)}),
        (ValueError, "impossible", {"shape": (-1,)}),
        (ValueError, "impossible", {"shape": (2**40, 2**40)}),
        (ValueError, "impossible", {"strides": (2**62,)}),
        (ValueError, "impossible", {"strides": (-(2**50),)}),
        (ValueError, "strides must be", {"strides": (8, 8)}),
        (ValueError, "typestr must be", {"typestr": None}),
        (ValueError, "typestr must be", {"typestr": "f8"}),
        (TypeError, "a has type '<U1'", {"typestr": "<U1"}),
        (TypeError, "a has type '<f16'", {"typestr": "<f16"}),
        (TypeError, "a has type '<V2'", {"typestr": "<V2"}),
        (ValueError, "data must be", {"data": 4096}),
        (ValueError, "data must be", {"data": (-8, False)}),
        (ValueError, "data must be", {"data": ("4096", False)}),
        (ValueError, "pointer is null", {"data": (0, False)}),
        (ValueError, "stream must be", {"stream": "main"}),
        (ValueError, "stream must be", {"stream": 7}),
        (TypeError, "has a mask", {"mask": object()}),
    ],
)
def test_a_malformed_interface_is_refused_before_the_driver_is_asked(error, message, change):
    sound = {"shape": (4,), "typestr": "<f8", "data": (4096, False)}
    with pytest.raises(error, match=message):
        gr.sum(Described(**sound | change))


@pytest.mark.gpu
def test_memory_that_cuda_does_not_know_is_refused():
    host, resident = np.ones(4), gr.to_device(np.ones(4))
    sound = resident.__cuda_array_interface__
    for message, change in [
        ("does not know", {"data": (host.ctypes.data, False)}),
        ("does not know", {"data": (host.ctypes.data, False), "ordinal": 0}),
        ("does not know", {"strides": (-(sound["data"][0] // 32) * 8,)}),
        ("past the end", {"shape": (2**40,)}),
    ]:
        with pytest.raises(ValueError, match=f"a is refused.*{message}"):
            gr.sum(Described(**sound | change))
    for stream in (None, 0, 1, 2):
        assert gr.sum(Described(**sound | {"stream": stream, "strides": None})) == 4


@pytest.mark.gpu
def test_a_list_of_gpu_arrays_is_refused():
    with pytest.raises(TypeError, match="Accumulator"):
        gr.sum([[gr.to_device([1.0])], [gr.to_device([2.0])]])


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.c_void_p),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )


class Versioned(ctypes.Structure):
    _fields_ = (
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("context", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", Tensor),
    )


class HandMade:
    """Exports three of the float32 values 1, 2, 4, 8, with whatever fields it is given."""

    def __init__(self, major=1, flags=0, name=b"dltensor_versioned", stride=None, **fields):
        self.values, self.shape = np.float32([1, 2, 4, 8]), np.int64([3])
        self.name, self.strides = name, stride and np.int64([stride])
        sound = {"data": self.values.ctypes.data, "device_type": 1, "ndim": 1, "code": 2}
        sound |= {"bits": 32, "lanes": 1, "shape": self.shape.ctypes.data}
        sound |= {"strides": self.strides.ctypes.data} if stride else {}
        self.managed = Versioned(major=major, flags=flags, tensor=Tensor(**sound | fields))

    def __dlpack_device__(self):
        return self.managed.tensor.device_type, 0

    def __dlpack__(self, **_options):
        signature = (ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        new_capsule = ctypes.PYFUNCTYPE(*signature)(("PyCapsule_New", ctypes.pythonapi))
        return new_capsule(ctypes.addressof(self.managed), self.name, None)


def test_capsules_with_null_strides_offsets_and_wrapped_strides():
    assert gr.sum(HandMade()) == 7
    assert gr.sum(HandMade(byte_offset=4, device_type=3)) == 14
    # CuPy's spelling of a stride of -1.
    assert gr.sum(HandMade(byte_offset=12, stride=2**62 - 1)) == 14


@pytest.mark.parametrize(
    ("error", "message", "fields"),
    [
        (TypeError, "DLPack 2", {"major": 2}),
        (TypeError, "not an unused DLPack capsule", {"name": b"used_dltensor"}),
        (TypeError, "neither a CPU nor a CUDA GPU", {"device_type": 10}),
        (TypeError, "4 lanes", {"lanes": 4}),
        (TypeError, "code 3", {"code": 3}),
        (ValueError, "malformed", {"ndim": -1}),
        (ValueError, "malformed", {"shape": None}),
        (ValueError, "pointer is null", {"data": None}),
        pytest.param(ValueError, "does not know", {"device_type": 2}, marks=pytest.mark.gpu),
    ],
)
def test_a_malformed_capsule_is_refused(error, message, fields):
    with pytest.raises(error, match=message):
        gr.sum(HandMade(**fields))


def test_a_read_only_capsule_is_no_out():
    with pytest.raises(ValueError, match="out is read-only"):
        gr.sum_columns([[1, 2, 3]], HandMade(flags=1))


@pytest.mark.gpu
@pytest.mark.parametrize("max_version", [None, (1, 0)])
def test_a_device_array_through_its_own_capsules(max_version):
    values = np.arange(24, dtype=np.int16).reshape(4, 6)
    view = gr.to_device(values)[1:, ::2]
    references = sys.getrefcount(view)
    actual = gr.sum(OnlyDlpack(view, max_version=max_version), 0)
    assert_same_bits(actual, np.array([36, 42, 48]))
    assert sys.getrefcount(view) == references

    capsule, alive = view.__dlpack__(max_version=max_version), weakref.ref(view)
    del view
    gc.collect()
    assert alive() is not None
    del capsule
    assert alive() is None


@pytest.mark.gpu
def test_what_a_device_array_will_not_export():
    array = gr.to_device(np.arange(4.0))
    with pytest.raises(BufferError, match="reversed"):
        array[::-1].__dlpack__()
    with pytest.raises(BufferError, match="cuda:0 only"):
        array.__dlpack__(dl_device=(1, 0))
    assert gr.sum(OnlyDlpack(array[::-1], copy=True)) == 6
