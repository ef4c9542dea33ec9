"""Element types: from any library's spelling to the extension's code, and back to NumPy."""

import importlib
from functools import cache
from typing import Any

import numpy as np

from gpureduce._core import TYPE_NAMES

# The codes run from bool through the integers and the floats to the complex types, narrowest first.
BOOL, INT8, INT32, INT64, UINT64 = map(
    TYPE_NAMES.index, ("bool", "int8", "int32", "int64", "uint64")
)
FLOAT16, BFLOAT16, FLOAT32, FLOAT64, COMPLEX64, COMPLEX128 = map(
    TYPE_NAMES.index, ("float16", "bfloat16", "float32", "float64", "complex64", "complex128")
)
ITEM_SIZES = tuple(2 if name == "bfloat16" else np.dtype(name).itemsize for name in TYPE_NAMES)
RANGES = {BOOL: range(2)} | {
    code: range(np.iinfo(TYPE_NAMES[code]).min, np.iinfo(TYPE_NAMES[code]).max + 1)
    for code in range(INT8, FLOAT16)
}
SIGNED = frozenset(code for code, values in RANGES.items() if values.start < 0)

_CODES = {name: code for code, name in enumerate(TYPE_NAMES)}
_KINDS = {
    "O": "Python objects",
    "S": "strings",
    "U": "strings",
    "T": "strings",
    "M": "dates",
    "m": "time spans",
}


def is_float(code: int) -> bool:
    """Whether the type is a real float."""
    return FLOAT16 <= code <= FLOAT64


def is_complex(code: int) -> bool:
    return code > FLOAT64


def part_of(code: int) -> int:
    """Return the type of a complex type's real part, and any other type as it is."""
    return {COMPLEX64: FLOAT32, COMPLEX128: FLOAT64}.get(code, code)


def _as_numpy(dtype: Any, argument: str) -> np.dtype[Any]:
    if hasattr(dtype, "shape") and not isinstance(dtype, type | np.dtype):
        raise TypeError(f"{argument} must be a type, not an array; use out= to fill an array")
    try:
        found: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError) as error:
        raise TypeError(
            f"{argument} is not a type that NumPy or PyTorch knows: {dtype!r}"
        ) from error
    return found


def _advice(argument: str) -> str:
    return "; number them first, as pd.factorize does" if argument == "labels" else ""


def not_numbers(argument: str, dtype: object) -> TypeError:
    """Return the error for a column whose library has a type of its own for it."""
    return TypeError(
        f"{argument} does not hold plain numbers: its type is {dtype}{_advice(argument)}"
    )


def type_code(dtype: object, argument: str) -> int:
    """Return the code of a type in NumPy's or PyTorch's spelling, or raise TypeError."""
    kind = ""
    if type(dtype).__module__ == "torch" and type(dtype).__name__ == "dtype":
        name = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, str) and dtype in _CODES:
        name = dtype
    else:
        found = _as_numpy(dtype, argument)
        name = str(found) if found.kind in "SUV" and found.name not in _CODES else found.name
        kind = "records" if found.names else _KINDS.get(found.kind, "")
    if name not in _CODES:
        described = f"{name} ({kind})" if kind else name
        if argument == "where":
            raise TypeError(f"where has type {described}, and must be bool")
        if argument == "labels":
            raise TypeError(f"labels has type {described}, and must be integers{_advice(argument)}")
        raise TypeError(
            f"{argument} has type {described}, and only bool, integers, float16, bfloat16, "
            "float32, float64, complex64 and complex128 are supported"
        )
    return _CODES[name]


@cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    """Return NumPy's type for a code. NumPy has bfloat16 only through ml_dtypes."""
    if code != BFLOAT16:
        return np.dtype(TYPE_NAMES[code])
    try:
        bfloat16: type[np.generic] = importlib.import_module("ml_dtypes").bfloat16
    except ImportError as error:
        raise TypeError("NumPy can hold a bfloat16 result only with ml_dtypes installed") from error
    return np.dtype(bfloat16)
