"""Writes a primitive as the words that csrc/xla/handlers.c reads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpureduce._autodiff.primitive import Primitive
from gpureduce._base.call import ROLES
from gpureduce._base.dtypes import part_of
from gpureduce._core import TYPE_NAMES, XLA_WORDS_TAG
from gpureduce._map.promotion import number_bits

_ABSENT, _ARRAY, _NUMBER, _TERMS = range(4)


def _list(values: Any, dtype: str) -> list[int]:
    return [len(values), *np.array(values, dtype).view(np.int64).tolist()]


def _number(value: float | None, name: str, code: int) -> list[int]:
    return _list([] if value is None else [number_bits(value, name, code)], "uint64")


def _operand(count: int, *rest: Any) -> list[int]:
    if count == 0:
        return [_NUMBER, rest[0], *_list(rest[1:], "uint64")]
    if not rest:
        return [_ARRAY]
    return [_TERMS, count, *_list(np.frombuffer(bytes.fromhex(rest[0]), np.int64), "int64")]


def words_of(primitive: Primitive, size: int, x_code: int) -> NDArray[np.int64]:
    code = part_of(primitive.code)
    words = [
        XLA_WORDS_TAG,
        primitive.checks,
        primitive.in_percent,
        *(primitive.window or (0, 0, 0)),
        *_list(primitive.axes, "int64"),
        *_list([primitive.ddof], "float64"),
        *_number(primitive.fill, "fill", code),
        *_number(primitive.initial, "initial", x_code if primitive.operation.chooses else code),
        *_list(primitive.fractions or (), "float64"),
        size,
        primitive.raises,
        primitive.density,
        primitive.weighs_entries and "indices" in primitive.roles,
        TYPE_NAMES.index(primitive.edge_type),
        *_list(primitive.edges, primitive.edge_type),
    ]
    layout = {role: rest for role, *rest in primitive.layout}
    for role in ROLES:
        words += _operand(*layout[role]) if role in layout else [_ABSENT]
    return np.array(words, np.int64)
