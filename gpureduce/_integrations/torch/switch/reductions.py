"""Rows for sums, means, variances, norms and running sums along axes, and for the 2-D loss."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import torch
from torch import Tensor

from gpureduce._api.moments import average, dot, mean_var, norm, std, var, vecdot
from gpureduce._api.scans import cumsum
from gpureduce._api.sums import mean, nansum, sum
from gpureduce._arrays.adapters.torch import _TABLE, DTYPES
from gpureduce._base.operations import OPERATIONS
from gpureduce._core import reduce_chunks
from gpureduce._integrations.torch.switch.table import (
    FLOATS,
    Kernel,
    add_row,
    checked,
    replaces,
    require,
    require_floats,
)

Dims: TypeAlias = Sequence[int] | None  # an empty list means all of them, as None does

# Up to here, storing the magnitudes takes less time than the host needs to trace a formula.
_MOST_STORED_MAGNITUDES = 2**23
_NO_REDUCTION, _MEAN = 0, 1  # of a loss


def _axes(x: Tensor, dim: Dims) -> tuple[int, ...] | None:
    """PyTorch lets a scalar be reduced along axis 0, which it does not have."""
    return None if not dim or (not x.ndim and dim in ([0], [-1])) else tuple(dim)


def _cast(x: Tensor, dtype: torch.dtype) -> Tensor:
    """PyTorch casts its input to ``dtype`` first, which matters only if that rounds it."""
    require(dtype in FLOATS, "not real floats")
    return x if torch.promote_types(x.dtype, dtype) is dtype else x.to(dtype)


def _reduce(
    function: Kernel,
    x: Tensor,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    require_floats(x)
    return function(x if dtype is None else _cast(x, dtype), _axes(x, dim), dtype, None, keepdim)


add_row("sum.dim_IntList", partial(_reduce, sum), out="IntList_out")
add_row("nansum", partial(_reduce, nansum), out="out")
add_row("mean.dim", partial(_reduce, mean), out="out")


def _spread(
    function: Kernel,
    x: Tensor,
    dim: Dims = None,
    *,
    correction: float | None = None,
    keepdim: bool = False,
) -> Tensor:
    require_floats(x)
    ddof = 1 if correction is None else correction
    require(isinstance(ddof, int | float))
    found: Tensor = function(x, _axes(x, dim), ddof=ddof, keepdims=keepdim)
    outputs = (found[0] if isinstance(found, tuple) else found).numel()
    require(x.numel() > ddof * outputs, "no degrees of freedom")  # of which PyTorch warns
    return found


add_row("var.correction", partial(_spread, var), out="correction_out")
add_row("std.correction", partial(_spread, std), out="correction_out")


@replaces("var_mean.correction")
def var_mean(
    x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    means, variances = _spread(mean_var, x, dim, correction=correction, keepdim=keepdim)
    return variances, means


@replaces("std_mean.correction")
def std_mean(
    x: Tensor, dim: Dims = None, *, correction: float | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    deviations = _spread(std, x, dim, correction=correction, keepdim=keepdim)
    return deviations, _reduce(mean, x, dim, keepdim)


@replaces("linalg_vector_norm", out="out")
@replaces("norm.ScalarOpt_dim", out="out")
@replaces("norm.ScalarOpt_dim_dtype", out="dtype_out")
def vector_norm(
    x: Tensor,
    order: float | None = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: torch.dtype | None = None,
) -> Tensor:
    require_floats(x)
    require(order in (2, 1, None) and not isinstance(order, complex), "an order other than 1 or 2")
    require(dtype is None or _cast(x, dtype) is x)
    if order == 1 and x.numel() <= _MOST_STORED_MAGNITUDES:
        return sum(x.abs(), _axes(x, dim), dtype, None, keepdim)
    return norm(x, ord=order, axis=_axes(x, dim), dtype=dtype, keepdims=keepdim)


@replaces("_foreach_norm.Scalar")
def foreach_norm(
    tensors: Sequence[Tensor], order: float = 2, dtype: torch.dtype | None = None
) -> list[Tensor]:
    def alone(x: Tensor) -> Tensor:
        # An empty tensor must not cost the others their exact norms.
        return vector_norm(x if x.numel() else x.new_zeros(()), order, dtype=dtype)

    require(tensors and all(x.layout is torch.strided for x in tensors))
    first, own = tensors[0], tensors[0].dtype
    if order != 2 or isinstance(order, complex) or len(tensors) == 1 or not first.is_cuda:
        return [alone(x) for x in tensors]
    require(all(x.dtype in FLOATS for x in tensors), "not real floats")
    require(dtype is None or _cast(first, dtype) is first)
    together = first.new_empty(len(tensors), dtype=dtype)
    kind = OPERATIONS["norm"].number, DTYPES.index(own), DTYPES.index(own)
    left = reduce_chunks(kind, tuple(tensors), _TABLE, together)
    norms = list(together.unbind())
    for place in left:
        norms[place] = alone(tensors[place])
    return norms


@replaces("dot")
@replaces("vdot")
def dot_product(x: Tensor, y: Tensor) -> Tensor:
    require_floats(x, y)
    require(x.ndim == 1 and x.shape == y.shape)
    return dot(x, y)


@replaces("cumsum", out="out")
def running_sum(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    require_floats(x)
    require(x.ndim, "a scalar")
    return cumsum(x if dtype is None else _cast(x, dtype), dim, dtype)


@replaces("cumsum_")
def running_sum_in_place(x: Tensor, dim: int, *, dtype: torch.dtype | None = None) -> Tensor:
    require(dtype in (None, x.dtype))
    return checked(x.copy_, running_sum(x, dim))


@replaces("nll_loss2d_forward", out="output")
def nll_loss2d(
    x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int
) -> tuple[Tensor, Tensor]:
    """Return the loss and the total weight."""
    require_floats(x, *[] if weight is None else [weight])
    require(reduction != _NO_REDUCTION, "not a sum")
    require(x.ndim == 4 and target.shape == (x.shape[0], *x.shape[2:]))
    require(target.dtype is torch.int64 and target.device == x.device)
    require(weight is None or weight.shape == x.shape[1:2])
    kept = target != ignore_index
    classes = target * kept
    losses = checked(x.gather, 1, classes.unsqueeze(1)).squeeze(1).neg_()
    if weight is None:
        loss = (mean if reduction == _MEAN else sum)(losses, where=kept)
        return loss, sum(kept, dtype=x.dtype)
    weights = weight.take(classes)
    if reduction == _MEAN:
        return average(losses, None, weights, where=kept), sum(weights, where=kept)
    return vecdot(losses, weights, axis=None, where=kept), sum(weights, where=kept)
