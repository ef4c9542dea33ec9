"""The types that an editor sees. mypy reads this file, and nothing runs it.

Each `type: ignore` marks a call that must stay an error, as mypy reports one that is not needed.
"""

from typing import Any, TypeAlias, assert_type

import numpy as np
from numpy.typing import NDArray

import gpureduce as gr

Array: TypeAlias = NDArray[Any] | Any


class Quantity(np.ndarray[Any, np.dtype[np.float64]]):
    def to_value(self) -> object: ...


def scalars(a: NDArray[np.float32], integers: NDArray[np.int8], kept: NDArray[np.bool_]) -> None:
    assert_type(gr.sum(a, where=kept), np.float32)
    assert_type(gr.max(a, axis=None), np.float32)
    assert_type(gr.sum(integers), np.integer[Any])
    assert_type(gr.mean(integers), np.float64)
    assert_type(gr.std(a, ddof=1), np.float32)
    assert_type(gr.var(integers), np.float64)
    assert_type(gr.norm(a, ord=1), np.float32)
    assert_type(gr.dot(a, a), np.float32)
    assert_type(gr.quantile(a, 0.5, method="lower"), np.float32)
    assert_type(gr.count_leq(a, 3), np.int64)
    assert_type(gr.argmin(a), np.int64)
    assert_type(gr.any(kept), np.bool_)
    assert_type(gr.minmax(a), tuple[Any, Any])


def arrays(a: NDArray[np.float32]) -> None:
    assert_type(gr.sum(a, 0), Array)
    assert_type(gr.median(a, axis=(0, 1), keepdims=True), Array)
    assert_type(gr.mean(a, keepdims=True), Array)
    assert_type(gr.var(a, axis=0, ddof=1), Array)
    assert_type(gr.norm(a, axis=1), Array)
    assert_type(gr.percentile(a, [5, 95]), Array)
    assert_type(gr.quantile(a, 0.5, axis=0), Array)
    assert_type(gr.count_gt(a, a, axis=0), Array)
    assert_type(gr.argmax(a, 1), Array)
    assert_type(gr.sum_columns(a, strategy="tree"), Array)
    assert_type(gr.cumsum(a), Array)
    assert_type(gr.group_sum(a, [0, 1], weights=a), Array)
    assert_type(gr.mean_var(a, 0), tuple[Array, Array])
    assert_type(gr.histogram(a, bins=3), tuple[Array, Array])


def results_that_may_be_of_another_type(a: NDArray[np.float32], other: object, q: Quantity) -> None:
    assert_type(gr.sum(other, axis=0), Any)
    assert_type(gr.sum(q), Any)
    assert_type(gr.std(q, 0, ddof=1), Any)
    assert_type(gr.cumsum(q), Any)
    assert_type(gr.dot(a, q), Any)
    assert_type(gr.sum(a, out=other), Any)
    assert_type(gr.sum(a, where=other), Any)
    assert_type(gr.sum(a, dtype=np.float64), Any)
    assert_type(gr.count_leq(a, other), Any)
    assert_type(gr.count_leq(a, a, other), Any)
    assert_type(gr.average(a, returned=True), Any)
    assert_type(gr.group_var(values=other, labels=a, ddof=1), Any)


def mistakes(a: NDArray[np.float32]) -> None:
    gr.sum(a, ddof=1)  # type: ignore[call-overload]
    gr.norm(a, 1)  # type: ignore[call-overload]
    gr.argmin(a, axis=(0, 1))  # type: ignore[call-overload]
    gr.quantile(a, 0.5, method="mean")  # type: ignore[call-overload]
    gr.group_min(a, a, ddof=1)  # type: ignore[call-overload]
