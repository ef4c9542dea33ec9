"""Measures what halving and doubling each constant of cuda/host/tuning.h does to GPU calls.

It needs a build with CFLAGS=-DGR_TUNABLE, in which those constants are variables.
"""

import ctypes
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.contenders import Call, gpureduce_call
from benchmarks.inputs import make_inputs
from benchmarks.measure import median_seconds
from benchmarks.rows import Row, board
from gpureduce import _core

_HEADER = Path(__file__).parents[1] / "cuda/host/tuning.h"
_SECONDS = 0.0005  # for each turn of each setting


def _rows() -> Iterator[Row]:
    """Many constants matter only while a call is short, so each job is also made smaller."""
    for row in board():
        is_sample = row.section == "width" and row.dtype == "float32" and not row.twist
        if is_sample or row.section in ("large", "groups") or row.twist == "cancelling":
            longest = max(range(len(row.shape)), key=row.shape.__getitem__)
            for share in (1, 64, 4096):
                shape = tuple(n // share if at == longest else n for at, n in enumerate(row.shape))
                if min(shape) > 0 and (share == 1 or not is_sample or row.shape[1] % 3 == 1):
                    yield replace(row, shape=shape)


def _with_value(constant: ctypes.c_int, value: int, call: Call) -> Call:
    def changed() -> None:
        usual, constant.value = constant.value, value
        call()
        constant.value = usual

    return changed


def main() -> None:
    library = ctypes.CDLL(_core.__file__)
    names = re.findall(r"^GR_TUNING\((\w+),", _HEADER.read_text("utf-8"), re.MULTILINE)
    ratios: dict[str, list[tuple[float, str]]] = {}
    for row in _rows():
        call = gpureduce_call(row, make_inputs(row))
        for name in names:
            constant = ctypes.c_int.in_dll(library, name)
            doubled = min(constant.value * 2, 100) if "PERCENT" in name else constant.value * 2
            values = {"halved": constant.value // 2, "as is": constant.value, "doubled": doubled}
            calls = {how: _with_value(constant, value, call) for how, value in values.items()}
            seconds = median_seconds(calls, _SECONDS)
            for how in ("halved", "doubled"):
                ratio = seconds[how] / seconds["as is"]
                ratios.setdefault(f"{name} {how}", []).append((ratio, row.name))
    for change, found in ratios.items():
        ends = (f"{ratio:.2f} ({name})" for ratio, name in (min(found), max(found)))
        print(f"{change}: from {' to '.join(ends)} times the time")


if __name__ == "__main__":
    main()
