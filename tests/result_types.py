"""The types that an editor sees. mypy reads this file, and nothing runs it."""

from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import gpureduce as gr


def groups(a: NDArray[np.float32], other: object) -> None:
    assert_type(gr.group_sum(a, [0, 1], weights=a), NDArray[Any] | Any)
    assert_type(gr.group_var(other, [0, 1], ddof=1), Any)
    assert_type(gr.group_var(values=a, labels=a), Any)
    gr.group_min(a, a, ddof=1)  # type: ignore[call-overload]
