"""The bank of awkward arrays: every type, kind of value and layout, in shapes for every walk."""

import itertools
import math
import zlib

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo
from numpy.lib.stride_tricks import as_strided

from oracle import is_float

FLOATS = [np.dtype(kind) for kind in (np.float16, bfloat16, np.float32, np.float64)]
INTEGERS = [np.dtype(f"{sign}{size}") for size in (1, 2, 4, 8) for sign in "iu"]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]
ONE_OF_EACH_SIZE = [np.dtype(name) for name in ("int8", "float16", "float32", "float64", "int64")]

SMALL_SHAPES = [(), (0,), (1,), (7,), (0, 5), (33, 4), (5, 67), (3, 1, 5), (2, 19, 2, 17)]
# Each is large enough to be shared between blocks: a long row, narrow, odd and wide columns.
SPLIT_SHAPES = [(70_001,), (40_000, 2), (22_001, 3), (1100, 36), (1030, 67), (260, 520)]


def names(values):
    return [getattr(value, "__name__", str(value)) for value in values]


def over(name, values):
    return pytest.mark.parametrize(name, values, ids=names(values))


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def ordinary(rng, count, dtype):
    if is_float(dtype):
        return rng.standard_normal(count).astype(dtype)
    if dtype == np.bool_:
        return rng.choice(np.array([0, 0, 1, 2, 255], np.uint8), count).view(bool)
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, count, dtype, endpoint=True)
    values[rng.random(count) < 0.1] = limits.min
    values[rng.random(count) < 0.1] = limits.max
    return values


def any_exponent(rng, count, dtype):
    limits = finfo(dtype)
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp - 1, count)
    return np.ldexp(rng.uniform(-1, 1, count), exponents).astype(dtype)


def cancelling(rng, count, dtype):
    """x with -x over the whole range, so that only a few small values are left."""
    half = any_exponent(rng, count * 3 // 8, dtype)
    small = (rng.standard_normal(count - 2 * len(half)) * 2.0**-10).astype(dtype)
    return rng.permutation(np.concatenate([half, -half, small]))


def extreme(rng, count, dtype):
    limits = finfo(dtype)
    values = [limits.max, limits.smallest_subnormal, limits.tiny, limits.eps / 2, 1, 0]
    return rng.choice(np.array(values + [-value for value in values], dtype), count)


def tiny(rng, count, dtype):
    smallest = float(finfo(dtype).smallest_subnormal)
    return (rng.integers(-3, 4, count) * smallest).astype(dtype)


def ties(rng, count, dtype):
    """Sums that fall on, or just beside, the midpoint between two floats."""
    half_step = float(finfo(dtype).eps) / 2
    return rng.choice([1, half_step, half_step, -(half_step**3), 0], count).astype(dtype)


def special(rng, count, dtype):
    values = ordinary(rng, count, dtype)
    bits = values.view(f"u{dtype.itemsize}")
    infinity = int(np.array(np.inf, dtype).view(bits.dtype))
    sign = 1 << 8 * dtype.itemsize - 1
    # The last is a signalling NaN whose payload is its lowest bit.
    patterns = np.array([infinity, infinity | sign, 2 * sign - 1, infinity + 1], bits.dtype)
    for pattern in rng.choice(patterns, min(count, 3)):
        bits[rng.integers(count)] = pattern
    return values


def thick(rng, count, dtype):
    """Runs of infinities, NaNs and huge numbers, in which a first pass may lose one of them."""
    top = float(finfo(dtype).max) / 2
    kinds = [np.inf, np.inf, np.inf, -np.inf, np.nan, top, -top, 1, 0]
    runs = np.repeat(rng.choice(kinds, count), rng.choice([1, 1, 2, 7, 31, 70], count))
    return runs[:count].astype(dtype)


def offset(rng, count, dtype):
    """Close together and far from zero, where a variance cancels."""
    return (rng.standard_normal(count) + 0.1 / float(finfo(dtype).eps) ** 0.6).astype(dtype)


def few(rng, count, dtype):
    """Few distinct values, so that extremes are tied, with both zeros and some from the ends."""
    odd = (special if is_float(dtype) else ordinary)(rng, count, dtype)
    common = rng.choice([0.0, -0.0, 1, 2, -1 * (dtype.kind not in "ub")], count).astype(dtype)
    chosen = rng.random(count) < 0.9
    odd[chosen] = common[chosen]
    return odd


def holed(rng, count, dtype):
    """One in three is a NaN, of either sign."""
    values = offset(rng, count, dtype)
    values[rng.random(count) < 0.2] = np.nan
    values[rng.random(count) < 0.15] = -np.nan
    return values


FLOAT_VALUES = [any_exponent, cancelling, extreme, tiny, ties, special, thick, offset, holed]


def make(values, shape, dtype):
    rng = generator(values.__name__, shape, dtype.name)
    return values(rng, math.prod(shape), dtype).reshape(shape)


def _placed(array, strides, offset):
    """The same elements, at the given byte strides and offset in a buffer full of ones."""
    size = sum(max(n - 1, 0) * stride for n, stride in zip(array.shape, strides, strict=True))
    buffer = np.full(size + array.itemsize + offset + 16, 0xFF, np.uint8)
    start = offset + -buffer.ctypes.data % 16
    placed = np.ndarray(array.shape, array.dtype, buffer, start, strides)
    placed.view(f"V{array.itemsize}")[...] = array.view(f"V{array.itemsize}")
    return placed


def _c_strides(shape, itemsize):
    return [itemsize * math.prod(shape[d + 1 :]) for d in range(len(shape))]


def dense(array):
    return _placed(array, _c_strides(array.shape, array.itemsize), 0)


def fortran(array):
    return dense(array.T).T


def backwards(array):
    flip = (*[slice(None, None, -1)] * array.ndim, ...)
    return dense(array[flip])[flip]


def shifted(array):
    return _placed(array, _c_strides(array.shape, array.itemsize), array.itemsize)


def padded(array):
    wider = [n + 3 for n in array.shape]
    return _placed(array, _c_strides(wider, array.itemsize), 3 * array.itemsize)


def spaced(array):
    return _placed(array, _c_strides(array.shape, 2 * array.itemsize), 0)


def unaligned(array):
    return _placed(array, _c_strides(array.shape, array.itemsize + 1), 1)


def big_endian(array):
    if array.dtype == bfloat16 or array.itemsize == 1:
        return backwards(array.T).T
    return array.byteswap().view(array.dtype.newbyteorder())


# These keep the elements and change only where they lie.
LAYOUTS = [dense, fortran, backwards, shifted, padded, spaced, unaligned, big_endian]


def windows(array, length):
    """Overlapping windows over a 1-D array."""
    return as_strided(array, (len(array) - length + 1, length), array.strides * 2, writeable=False)


def axis_sets(ndim):
    return [axes for n in range(ndim + 1) for axes in itertools.combinations(range(ndim), n)]


def reducing_axis_sets(shape):
    """Those that leave few enough outputs for the oracle."""
    return [
        axes
        for axes in axis_sets(len(shape))
        if math.prod(n for d, n in enumerate(shape) if d not in axes) <= 1500
    ]


def masks(shape):
    """A full mask with odd true bytes, and those that broadcast along the first and last axis."""
    rng = generator("masks", shape)
    found = [ordinary(rng, math.prod(shape), np.dtype(bool)).reshape(shape)]
    if len(shape) > 1:
        found += [rng.random(shape[1:]) < 0.7, rng.random((*shape[:-1], 1)) < 0.7]
    return found


def records(offsets, dtype="<f4", itemsize=None):
    layout = {"names": list("xyz"), "formats": [dtype] * 3, "offsets": offsets}
    found = np.zeros((5, 2), np.dtype(layout | ({"itemsize": itemsize} if itemsize else {})))
    for number, name in enumerate("xyz"):
        found[name] = np.arange(10).reshape(5, 2) * (number + 1)
    return found
