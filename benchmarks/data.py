"""The kinds of data that jobs reduce, by the words that their names use."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.arrays import Shape, Source, cast, in_order


def _copy_of_values(source: Source, shape: Shape, dtype: str) -> Any:
    return source.xp.asarray(source.values(shape, dtype), copy=True)


def _with_some(value: float, source: Source, shape: Shape, dtype: str, _: int) -> Any:
    values = _copy_of_values(source, shape, dtype)
    values.reshape(-1)[::1000] = value
    return values


def _misaligned(source: Source, shape: Shape, dtype: str, _: int) -> Any:
    return source.values((math.prod(shape) + 1,), dtype)[1:].reshape(shape)


def _centred(source: Source, shape: Shape, dtype: str, _: int) -> Any:
    values = source.normal(shape, dtype)
    return values - values.mean()


def _cancelling(source: Source, shape: Shape, dtype: str, axis: int) -> Any:
    """Each x of a line has its -x, over 180 powers of two, except for the last few."""
    values = _copy_of_values(source, shape, dtype)
    lines = source.xp.moveaxis(values, axis, 0)
    half = len(lines) // 2 - 1
    lines[:half] *= 2 ** cast(source.integers(-90, 90, tuple(lines[:half].shape)), dtype)
    lines[half : 2 * half] = -source.xp.flip(lines[:half], (0,))
    return values


def _softmax(source: Source, shape: Shape, *_: object) -> Any:
    count = math.prod(shape)
    powers = source.xp.exp(5 * source.normal((count // 64 + 1, 64), "float64"))
    return (powers / powers.sum(1)[:, None]).reshape(-1)[:count].reshape(shape)


def _sine(source: Source, shape: Shape, *_: object) -> Any:
    steps = cast(source.arange(math.prod(shape)) % 64, "float64")
    return source.xp.sin(steps * (math.pi / 32)).reshape(shape)


def _positions(source: Source, shape: Shape, axis: int) -> Any:
    return source.arange(shape[axis], "int64").reshape((-1,) + (1,) * (len(shape) - 1 - axis))


def _stretches(source: Source, shape: Shape, dtype: str, axis: int) -> Any:
    """Each value stays for 200,000 elements of a line."""
    firsts = source.arange(shape[axis], "int64") // 200_000
    return source.values(shape, dtype)[(slice(None),) * axis + (firsts,)]


def _decaying(source: Source, shape: Shape, dtype: str, axis: int) -> Any:
    """Each line falls by a factor of 2^120, and starts again after a million elements."""
    exponents = cast(_positions(source, shape, axis) % 10**6, "float64") * -120e-6
    return source.values(shape, dtype) * 2**exponents


def _spikes(source: Source, shape: Shape, dtype: str, axis: int) -> Any:
    return source.values(shape, dtype) + (_positions(source, shape, axis) % 9973 == 0) * 1e15


def _timestamps(source: Source, shape: Shape, *_: object) -> Any:
    gaps = source.integers(0, 10**6, (math.prod(shape),), "int64")
    return (1_700_000_000 * 10**9 + gaps.cumsum(0)).reshape(shape)


def _sorted(source: Source, shape: Shape, dtype: str, _: int) -> Any:
    return in_order(source.normal((math.prod(shape),), dtype)).reshape(shape)


# Each takes a source, the shape, the type and the first reduced axis. The caller casts the result.
DATA: dict[str, Callable[[Source, Shape, str, int], Any]] = {
    "": lambda source, shape, dtype, _: source.values(shape, dtype),
    "misaligned": _misaligned,
    "0.1% NaN": partial(_with_some, math.nan),
    "0.1% infinity": partial(_with_some, math.inf),
    "true from the start": partial(_with_some, True),
    "centred": _centred,
    "cancelling": _cancelling,
    "sorted": _sorted,
    "constant": lambda source, shape, *_: source.integers(1, 2, shape),
    "two values": lambda source, shape, *_: source.integers(0, 2, shape),
    "flags": lambda source, shape, *_: source.uniform(shape) < 0.1,
    "counts": lambda source, shape, *_: source.integers(0, 100, shape, "int8"),
    "prices": lambda source, shape, *_: cast(source.integers(100, 50_000, shape), "float64") / 100,
    "lognormal": lambda source, shape, *_: source.xp.exp(2 * source.normal(shape, "float64")),
    "softmax": _softmax,
    "sine wave": _sine,
    "constant stretches": _stretches,
    "decaying": _decaying,
    "spikes": _spikes,
    "timestamps": _timestamps,
}
