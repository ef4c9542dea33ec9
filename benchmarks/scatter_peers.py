"""Reductions into many groups, as people write them with the other libraries."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.contenders import Call, convert, then_synchronise
from benchmarks.inputs import Inputs, Members
from benchmarks.libraries import installed
from benchmarks.peers import peer_calls
from benchmarks.rows import Row


def deterministically(call: Call) -> Any:
    torch = installed("torch")
    torch.use_deterministic_algorithms(True)
    try:
        return call()
    finally:
        torch.use_deterministic_algorithms(False)


def _by_members(row: Row, values: Any, members: Members) -> Call:
    torch = installed("torch")
    tensors: list[Any] = [None if a is None else convert("torch", a) for a in members]
    offsets, indices, weights = tensors
    if indices is None:
        return partial(torch.segment_reduce, values, "sum", offsets=offsets, unsafe=True)
    if weights is None:
        return partial(torch.nn.functional.embedding_bag, indices, values, offsets[:-1], mode="sum")
    matrix = torch.sparse_csr_tensor(offsets, indices, weights, (row.groups, len(values)))
    return lambda: matrix @ values


def _by_labels(row: Row, values: Any, labels: Any) -> Call:
    shape = (row.groups, *values.shape[1:])
    if row.function == "group_sum":
        return lambda: values.new_zeros(shape).index_add_(0, labels, values)
    return lambda: values.new_full(shape, -np.inf).index_reduce_(0, labels, values, "amax")


def _host_peers(row: Row, inputs: Inputs) -> dict[str, Call]:
    calls = peer_calls(row, inputs)
    if len(row.shape) > 1 and (torch := installed("torch")):
        torch.set_num_threads(row.threads)
        calls["torch"] = _by_labels(row, *map(torch.from_numpy, inputs.arrays))
    return calls


def scatter_peer_calls(row: Row, inputs: Inputs) -> dict[str, Call]:
    if row.library == "numpy":
        return _host_peers(row, inputs)
    if row.twist or row.function == "group_std" or not installed("torch"):
        return {}
    tensors = [convert("torch", array) for array in inputs.arrays]
    if inputs.members:
        return {"torch": then_synchronise(_by_members(row, tensors[0], inputs.members))}
    if row.function == "group_mean":
        return peer_calls(row, inputs) if len(row.shape) == 2 else {}
    usual = then_synchronise(_by_labels(row, *tensors))
    if row.function == "group_max" or row.grouped:
        return {"torch": usual}
    others = {} if row.dtype == "bfloat16" else peer_calls(row, inputs)
    return others | {"torch": usual, "deterministic": partial(deterministically, usual)}
