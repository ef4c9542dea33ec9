"""Runs one call on the CPU or a GPU, from NumPy arguments to a NumPy result."""

import inspect
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import as_strided

import gpureduce
from gpureduce import _core
from gpureduce._rewrites.range_pass import shape_and_dtype
from oracle import Refused


class Described:
    """An array of no known library, with whatever CUDA Array Interface it is given."""

    def __init__(self, owner=None, **interface):
        self.owner = owner
        self.__cuda_array_interface__ = {"version": 3, **interface}


class Mirror(Described):
    """A copy on the GPU with the same strides, byte order and alignment as the NumPy array.

    Its allocation ends where the array does, so that reading past the end shows.
    """

    def __init__(self, array):
        reaches = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
        before = -sum(reach for reach in reaches if reach < 0) if array.size else 0
        size = sum(map(abs, reaches)) + array.itemsize if array.size else 0
        lowest = array[(*(slice(-1, None) if s < 0 else slice(1) for s in array.strides), None)]
        first_byte = lowest.reshape(-1).view(np.uint8)
        self.padding = (array.ctypes.data - before) % 16
        padded = np.zeros(self.padding + size, np.uint8)
        padded[self.padding :] = as_strided(first_byte, (size,), (1,))
        owner = gpureduce.to_device(padded)
        self.like, self.start = array, self.padding + before
        super().__init__(
            owner,
            shape=array.shape,
            strides=array.strides,
            typestr="bfloat16" if array.dtype.name == "bfloat16" else array.dtype.str,
            data=(owner._pointer + self.start if array.size else 0, not array.flags.writeable),
        )

    def read(self):
        like = self.like
        return np.ndarray(
            like.shape, like.dtype, self.owner.copy_to_host(), self.start, like.strides
        )


class OnlyDlpack:
    """Hides all of an array but DLPack, and overrides the options that it is asked with."""

    def __init__(self, array, **options):
        self.array, self.options = array, options

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options | self.options)


def _cure_for_nothing(function, array):
    name = function.__name__.removeprefix("nan")
    if name not in ("min", "max"):
        return {"fill": 0} if name.startswith("group_") else None
    dtype = np.dtype(shape_and_dtype(array, "a")[1])
    ends = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return {"initial": ends[name == "min"]}


def outcome(function, *args, finish=lambda result: result, **options):
    """Return the result of a call, or the `Refused` of an integer result."""
    try:
        return finish(function(*args, **options))
    except OverflowError as error:
        if not (found := re.search(r"the result does not fit (\w+)", str(error))):
            raise
        has_dtype = "dtype" in inspect.signature(function).parameters
        kind, cure = OverflowError, {"dtype": found[1]} if has_dtype else None
    except ValueError as error:
        if "an integer has no NaN" not in str(error):
            raise
        kind, cure = ValueError, _cure_for_nothing(function, args[0])
    return Refused(kind, cure and finish(function(*args, **options | cure)))


class Place:
    def __init__(self, name):
        self.name = name
        self.device = "cpu" if name == "cpu" else "cuda"

    def put(self, value):
        return Mirror(value) if self.name == "resident" and type(value) is np.ndarray else value

    def __call__(self, function, *args, **kwargs):
        kwargs = {name: self.put(value) for name, value in kwargs.items()}
        result = outcome(function, *map(self.put, args), device=self.device, **kwargs)
        return result.read() if isinstance(result, Mirror) else result

    def explain(self, function, *args, **kwargs):
        return gpureduce.explain(function, *map(self.put, args), device=self.device, **kwargs)

    def exact_outputs(self):
        """How many outputs have taken the exact pass so far."""
        return _core.exact_outputs(-1 if self.name == "cpu" else 0)


def on_host(array):
    if hasattr(array, "copy_to_host") and not hasattr(array, "devices"):
        return array.copy_to_host()
    if hasattr(array, "cpu"):
        return array.cpu().numpy()
    return array.get() if hasattr(array, "get") else np.asarray(array)


def run_python(code, **environment):
    """Return what a fresh interpreter prints. A variable set to None is removed."""
    merged = {
        name: value for name, value in (os.environ | environment).items() if value is not None
    }
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=merged,
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=200,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()
