"""Rows for a sparse matrix times a dense one, and for the backward passes of embeddings."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from gpureduce._api.groupby import group_mean, group_sum
from gpureduce._api.groups import Groups
from gpureduce._core import take
from gpureduce._integrations.torch.switch.cells import check_range, flat_labels, positions_along
from gpureduce._integrations.torch.switch.table import (
    checked,
    replaces,
    require,
    require_floats,
    require_index,
)

_COMPRESSED = ("SparseCsrCPU", "SparseCsrCUDA")
_SPARSE = (*_COMPRESSED, "SparseCPU", "SparseCUDA")
_SUM, _MEAN, _MAX = range(3)  # the modes of a bag


class Matrix(NamedTuple):
    """A sparse matrix by rows. Without weights, each entry is 1."""

    rows: Groups
    weights: Tensor | None

    @classmethod
    def from_entries(
        cls, height: int, rows: Tensor, columns: Tensor | int, weights: Tensor | None
    ) -> Self:
        """Sort entries into rows. Those whose row is out of range are left out.

        A number as ``columns`` says that the entries come by columns, with that many in each.
        """
        by_row = Groups(rows.flatten(), height, mode="drop")._grouping
        order: Tensor = by_row.indices
        require(order is not None, "too many entries")
        columns = order // columns if isinstance(columns, int) else take(columns, order, 0)
        weights = None if weights is None else take(weights.flatten(), order, 0)
        return cls(Groups.from_offsets(by_row.offsets, columns, mode="drop"), weights)

    def times(self, dense: Tensor, **options: Any) -> Tensor:
        return group_sum(dense, self.rows, weights=self.weights, mode="drop", **options)


def _matrix_of(sparse: Tensor, alpha: float) -> Matrix:
    require(sparse.layout in (torch.sparse_csr, torch.sparse_csc, torch.sparse_coo), "blocks")
    require(sparse.ndim == 2 and not sparse.dense_dim())
    require(sparse._nnz(), "no elements")
    values = sparse._values() if sparse.is_sparse else sparse.values()
    weights = values if alpha == 1 else values * alpha
    height, width = sparse.shape
    if sparse.layout is torch.sparse_csr:
        check_range(columns := sparse.col_indices(), width)
        return Matrix(Groups.from_offsets(sparse.crow_indices(), columns, mode="drop"), weights)
    if sparse.is_sparse:
        rows, columns = sparse._indices()
        check_range(columns, width)
    else:
        rows = sparse.row_indices()
        columns = torch._convert_indices_from_csr_to_coo(sparse.ccol_indices(), rows)[0]
    check_range(rows, height)
    return Matrix.from_entries(height, rows, columns, weights)


@replaces("addmm", out="out", keys=_SPARSE)
def addmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`torch.sparse.mm` ends here too, and so does every product with a COO matrix."""
    is_left = b.layout is torch.strided
    require(is_left != (a.layout is torch.strided), "not one sparse and one dense matrix")
    require(x.layout is torch.strided, "a sparse result")
    require_floats(x, a, b)
    require(x.is_cuda or x.element_size() > 2, "16-bit floats")
    require(a.ndim == b.ndim == 2 and a.shape[1] == b.shape[0] and not b.is_sparse)
    require(isinstance(alpha, int | float) and isinstance(beta, int | float) and alpha)
    require(a.numel() and b.numel(), "no elements")
    result = x.new_empty(a.shape[0], b.shape[1])
    x, out = checked(x.expand, result.shape), result
    if not is_left:
        x, a, b, out = x.t(), b.t(), a.t(), out.t()
    initial = None if beta == 0 else x if beta == 1 else x * beta
    # Whole rows are gathered far faster than strided ones.
    _matrix_of(a, alpha).times(b.contiguous(), initial=initial, out=out)
    return result


@replaces("mm", keys=_COMPRESSED)
def mm(a: Tensor, b: Tensor) -> Tensor:
    """PyTorch's own way to `addmm` would convert a CSC matrix, as each backward pass has one."""
    return addmm(torch.empty((), dtype=a.dtype, device=a.device), a, b, beta=0)


@replaces("addmv", out="out", keys=_COMPRESSED)
def addmv(x: Tensor, a: Tensor, vector: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    require(x.layout is vector.layout is torch.strided and x.ndim <= 1 and vector.ndim == 1)
    return addmm(x.unsqueeze(-1), a, vector.unsqueeze(1), beta=beta, alpha=alpha).view(-1)


def _without_padding(gradient: Tensor, padding_idx: int) -> Tensor:
    if 0 <= padding_idx < len(gradient):
        gradient[padding_idx].zero_()
    return gradient


@replaces("embedding_dense_backward")
def embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_grad_by_freq: bool
) -> Tensor:
    require_floats(grad)
    require_index(indices, grad)
    require(grad.ndim and indices.numel() * grad.shape[-1] == grad.numel())
    terms, labels = grad.reshape(-1, grad.shape[-1]), indices.flatten()
    if scale_grad_by_freq:
        return _without_padding(group_mean(terms, labels, rows, fill=0, mode="drop"), padding_idx)
    return _without_padding(group_sum(terms, labels, rows, mode="drop"), padding_idx)


@replaces("_embedding_bag_dense_backward")
def embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    bags: Tensor,
    bag_sizes: Tensor,
    max_indices: Tensor,
    rows: int,
    scale_grad_by_freq: bool,
    mode: int,
    weights: Tensor | None,
    padding_idx: int = -1,
) -> Tensor:
    require_floats(grad, *[] if weights is None else [weights])
    require(indices.numel(), "no elements")
    require(not scale_grad_by_freq, "scale_grad_by_freq")
    require(grad.ndim == 2 and mode in (_SUM, _MEAN, _MAX))
    width = grad.shape[1]
    if mode == _MAX:
        chosen = max_indices[: len(grad)].masked_fill(bag_sizes[: len(grad), None] == 0, -1)
        labels = flat_labels([chosen, positions_along(1, grad)], [rows, width])
        sums = group_sum(grad, labels, rows * width, mode="drop")
        return _without_padding(sums.view(rows, width), padding_idx)
    terms = grad / bag_sizes[: len(grad), None].clamp(min=1) if mode == _MEAN else grad
    matrix = Matrix.from_entries(rows, indices, bags, weights)
    return _without_padding(matrix.times(terms.contiguous()), padding_idx)
