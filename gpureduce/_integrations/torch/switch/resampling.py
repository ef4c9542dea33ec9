"""Rows for the backward passes of interpolation, padding and pooling.

All but max pooling are linear, and treat each axis on its own. Along an axis, each output is a
weighted sum of a few inputs, its *taps*, which depend on the shapes alone. So the backward pass is
a product with one sparse matrix for each axis, and rounds once for each.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, NamedTuple, TypeAlias

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from gpureduce._api.groupby import group_sum
from gpureduce._api.sums import sum
from gpureduce._integrations.torch.switch.cells import flat_labels, in_batches, positions_along
from gpureduce._integrations.torch.switch.sparse import Matrix
from gpureduce._integrations.torch.switch.table import (
    DENSE,
    add_row,
    checked,
    may_cache,
    overload_of,
    replaces,
    require,
    require_floats,
)

# For each output, the positions of its taps, and their weights unless those are all 1. A position
# that is out of range is no tap.
Taps: TypeAlias = tuple[Tensor, Tensor | None]
_LONGEST_AXIS = 2**23  # whose positions a float32 tells apart with room to spare
_EXACT_FACTORS = (1, 2, 4, 8, 16, 32)  # by which the nearest input just repeats, with no rounding


class Span(NamedTuple):
    """What an operator does along an axis. It is the key of a cached matrix."""

    inputs: int
    outputs: int
    # This takes the inputs' positions, the number of outputs and the options. None means a copy.
    find_taps: Callable[..., Taps] | None = None
    options: tuple[object, ...] = ()


def _transposed_matrix(span: Span, dtype: torch.dtype, device: torch.device) -> Matrix:
    assert span.find_taps
    require(span.inputs <= _LONGEST_AXIS or dtype is torch.float64, "too long an axis")
    positions = torch.arange(span.inputs, dtype=dtype, device=device)
    places, weights = span.find_taps(positions, span.outputs, *span.options)
    return Matrix.from_entries(span.inputs, places, places.shape[1], weights)


_cached_matrix = lru_cache(256)(_transposed_matrix)


def _empty(shape: Sequence[int], dtype: torch.dtype, like: Tensor, in_its_layout: bool) -> Tensor:
    """Return a dense tensor, with its channels last if ``like`` has that layout and may lend it."""
    may_be_last = in_its_layout and like.ndim > 3 and like.stride(1) <= like.stride(-1)
    layout = suggest_memory_format(like) if may_be_last else torch.contiguous_format
    return torch.empty(shape, dtype=dtype, device=like.device, memory_format=layout)


def _pull_back_along(dim: int, span: Span, grad: Tensor, out: Tensor) -> None:
    matrix_of = _cached_matrix if may_cache(grad) else _transposed_matrix
    wide = torch.promote_types(grad.dtype, torch.float32)
    matrix = matrix_of(span, wide, grad.device)
    matrix.times(grad if matrix.weights is None else grad.to(wide), axis=dim, out=out)


def _pull_back(grad: Tensor, axes: Sequence[Span], result: Tensor) -> Tensor:
    """Take the gradient back along its last axes, into ``result``."""
    first = grad.ndim - len(axes)
    require(first > 0 and grad.shape[:first] == result.shape[:first])
    if not grad.numel() or not result.numel():
        return result.zero_()
    dims = [dim for dim, span in enumerate(axes, first) if span.find_taps]
    if not dims:
        return result.copy_(grad)
    # The last axis is the slowest to gather along, so its turn comes when the data is smallest.
    dims.sort(key=lambda dim: (0, dim) if result.shape[dim] <= grad.shape[dim] else (1, -dim))
    values = grad
    for dim in dims:
        shape = (*values.shape[:dim], result.shape[dim], *values.shape[dim + 1 :])
        out = result if dim == dims[-1] else _empty(shape, grad.dtype, grad, True)
        _pull_back_along(dim, axes[dim - first], values, out)
        values = out
    return result


class Interpolation(NamedTuple):
    name: str  # of the forward operator
    axes: int
    taps: int  # of an output. Antialiasing widens that by the factor of shrinking.
    keeps_layout: bool = False  # a gradient with its channels last gives a result with them last


def _probed_taps(
    positions: Tensor,
    outputs: int,
    mode: Interpolation,
    at: int,
    scale: float | None,
    others: int,
    *align_corners: bool,
) -> Taps:
    """Read the taps off PyTorch's own forward kernel, so that no formula is written twice.

    Interpolating the positions tells about where each output's taps lie. Then come combs of ones,
    whose teeth are so far apart that an output meets at most one: it returns that tooth's weight.
    The other axes have one input and ``others`` outputs.
    """

    def forward(lines: Tensor) -> Tensor:
        def along(here: object, elsewhere: object) -> list[object]:
            return [here if axis == at else elsewhere for axis in range(mode.axes)]

        images = lines.view(len(lines), 1, *along(-1, 1))
        options = along(outputs, others), *align_corners, *along(scale, 1.0)
        found = checked(overload_of(mode.name), images, *options)
        return found[:, 0, *along(slice(None), 0)]

    inputs = len(positions)
    centres = forward(positions[None])[0].round().long()
    if mode.taps == 1:
        return centres[:, None], None
    shrinks = max(inputs / outputs, 1 / (scale or math.inf)) if mode.name.endswith("_aa") else 1
    taps = math.ceil(mode.taps * max(shrinks, 1)) + (shrinks > 1)
    period = 2 * taps + 3
    phases = torch.arange(period, device=positions.device)
    weights = forward((positions % period == phases[:, None]).to(positions.dtype)).t()
    lowest = centres[:, None] - period // 2
    places = (lowest + (phases - lowest) % period).masked_fill(weights == 0, -1)
    largest = weights.abs().topk(taps).indices
    return places.gather(1, largest), weights.gather(1, largest)


def _interpolate_backward(
    mode: Interpolation,
    grad: Tensor,
    output_size: Sequence[int],
    input_size: Sequence[int],
    *options: Any,
) -> Tensor:
    require_floats(grad, takes_empty=True)
    require(len(input_size) == mode.axes + 2 and list(grad.shape[2:]) == output_size)
    require(min(input_size[1:]) > 0)
    align_corners, scales = (options[:1], options[1:]) if mode.taps > 1 else ((), options)
    scales += (None,) * (mode.axes - len(scales))
    result = _empty(input_size, grad.dtype, grad, mode.keeps_layout)
    lengths = list(zip(input_size[2:], output_size, scales, strict=True))
    if mode.taps == 1 and all(
        m / n in _EXACT_FACTORS and s in (None, m / n) for n, m, s in lengths
    ):
        blocks = [length for n, m, _ in lengths for length in (n, m // n)]
        return sum(grad.view(*grad.shape[:2], *blocks), (3, 5, 7)[: mode.axes], out=result)
    # A kernel only copies an image that keeps its size, so a probe must grow if the image changes.
    others = 1 if input_size[2:] == output_size else 2
    axes = []
    for at, (n, m, scale) in enumerate(lengths):
        find_taps = None if n == m and scale in (None, 1) else _probed_taps
        axes.append(Span(n, m, find_taps, (mode, at, scale, others, *align_corners)))
    return _pull_back(grad, axes, result)


for _mode in (
    Interpolation("upsample_nearest1d", 1, taps=1),
    Interpolation("upsample_nearest2d", 2, taps=1, keeps_layout=True),
    Interpolation("upsample_nearest3d", 3, taps=1),
    Interpolation("_upsample_nearest_exact1d", 1, taps=1),
    Interpolation("_upsample_nearest_exact2d", 2, taps=1, keeps_layout=True),
    Interpolation("_upsample_nearest_exact3d", 3, taps=1),
    Interpolation("upsample_linear1d", 1, taps=2),
    Interpolation("upsample_bilinear2d", 2, taps=2, keeps_layout=True),
    Interpolation("upsample_trilinear3d", 3, taps=2, keeps_layout=True),
    Interpolation("upsample_bicubic2d", 2, taps=4),
    Interpolation("_upsample_bilinear2d_aa", 2, taps=2, keeps_layout=True),
    Interpolation("_upsample_bicubic2d_aa", 2, taps=4),
    Interpolation("_upsample_lanczos2d_aa", 2, taps=6),
):
    _keys = ["CPU"] if "lanczos" in _mode.name else DENSE
    add_row(f"{_mode.name}_backward", partial(_interpolate_backward, _mode), "grad_input", _keys)


def _padded_taps(
    positions: Tensor, _outputs: int, kind: str, padding: tuple[int, int], low: int, middle: int
) -> Taps:
    """The inputs lack a ``middle`` of that length, which would start at ``low``."""
    places = torch.cat([positions[:low], positions.new_full((middle,), -1), positions[low:]])
    return checked(overload_of(f"{kind}_pad1d"), places[None], padding).long().view(-1, 1), None


def _unpad(kind: str, grad: Tensor, padding: Sequence[tuple[int, int]], result: Tensor) -> None:
    """Padding repeats only the inputs near the ends, so the gradient of the middle is one copy."""
    if not padding:
        torch.add(grad, 0.0, out=result)  # like any sum, this makes +0 of -0
        return
    dim, (before, after) = -len(padding), padding[0]
    spans = [
        Span(n, m, _padded_taps if any(own) else None, (kind, own, 0, 0))
        for n, m, own in zip(result.shape[dim:], grad.shape[dim:], padding, strict=True)
    ]
    low, high = (own + 1 if own and kind == "reflection" else min(own, 1) for own in padding[0])
    middle = result.shape[dim] - low - high
    if min(before, after) < 0 or middle <= 0:
        _pull_back(grad, spans, result)
        return
    first, inner, last = result.split_with_sizes([low, middle, high], dim)
    _unpad(kind, grad.narrow(dim, before + low, middle), padding[1:], inner)
    spans[0] = spans[0]._replace(inputs=low + high, options=(kind, padding[0], low, middle))
    ends = result.new_empty(*result.shape[:dim], *(span.inputs for span in spans))
    starts, stops = _pull_back(grad, spans, ends).split_with_sizes([low, high], dim)
    first.copy_(starts)
    last.copy_(stops)


def _pad_backward(kind: str, count: int, grad: Tensor, x: Tensor, padding: Sequence[int]) -> Tensor:
    require_floats(grad, x, takes_empty=True)
    require(len(padding) == 2 * count and grad.ndim == x.ndim and x.ndim - count in (1, 2))
    by_axis = list(zip(padding[-2::-2], padding[::-2], strict=True))  # the last axis came first
    for dim, (before, after) in enumerate(by_axis, -count):
        require(grad.shape[dim] == before + x.shape[dim] + after)
    require(grad.shape[:-count] == x.shape[:-count])
    result = _empty(x.shape, x.dtype, x, x.is_cpu and x.ndim == count + 2)
    _unpad(kind, grad, by_axis, result)
    return result


for _kind in ("reflection", "replication"):
    for _count in (1, 2, 3):
        _row = partial(_pad_backward, _kind, _count)
        add_row(f"{_kind}_pad{_count}d_backward", _row, out="grad_input")


def _window_taps(starts: Tensor, stops: Tensor, widest: int, divisors: Tensor) -> Taps:
    places = starts[:, None] + torch.arange(widest, device=starts.device)
    weights = divisors.reciprocal()[:, None].expand_as(places)
    return places.masked_fill(places >= stops[:, None], -1), weights


def _adaptive_taps(positions: Tensor, outputs: int) -> Taps:
    inputs = len(positions)
    edges = torch.arange(outputs + 1, device=positions.device) * inputs
    starts, stops = edges[:-1] // outputs, (edges[1:] + outputs - 1) // outputs
    widest = inputs // outputs + (2 if inputs % outputs else 0)
    return _window_taps(starts, stops, widest, (stops - starts).to(positions.dtype))


def _adaptive_avg_pool_backward(count: int, grad: Tensor, x: Tensor) -> Tensor:
    require_floats(grad, x, takes_empty=True)
    require(grad.ndim == x.ndim and x.ndim - count in (1, 2))
    lengths = zip(x.shape[-count:], grad.shape[-count:], strict=True)
    axes = [Span(n, m, None if n == m else _adaptive_taps) for n, m in lengths]
    return _pull_back(grad, axes, _empty(x.shape, x.dtype, x, count == 2 and x.ndim == 4))


add_row("_adaptive_avg_pool2d_backward", partial(_adaptive_avg_pool_backward, 2))
add_row("_adaptive_avg_pool3d_backward", partial(_adaptive_avg_pool_backward, 3))


def _pooled_taps(
    positions: Tensor,
    outputs: int,
    width: int,
    stride: int,
    padding: int,
    counts_padding: bool,
    divisor: int | None,
) -> Taps:
    inputs = len(positions)
    starts = torch.arange(outputs, device=positions.device) * stride - padding
    stops = (starts + width).clamp(max=inputs + padding)
    counts = stops - starts if counts_padding else stops.clamp(max=inputs) - starts.clamp(min=0)
    divisors = counts if divisor is None else torch.full_like(counts, divisor)
    return _window_taps(starts, stops, width, divisors.to(positions.dtype))


@replaces("avg_pool3d_backward", out="grad_input")
def avg_pool3d_backward(
    grad: Tensor,
    x: Tensor,
    widths: list[int],
    strides: list[int],
    padding: list[int],
    ceil_mode: bool,
    counts_padding: bool,
    divisor: int | None,
) -> Tensor:
    require_floats(grad, x, takes_empty=True)
    require(grad.ndim == x.ndim and x.ndim in (4, 5) and divisor != 0)
    require(x.is_cuda or x.element_size() > 2, "16-bit floats")
    windows = [
        given * 3 if len(given) == 1 else given for given in (widths, strides or widths, padding)
    ]
    divisors = [None] * 3 if divisor is None else [divisor, 1, 1]
    axes = []
    for n, m, width, stride, pad, share in zip(
        x.shape[-3:], grad.shape[-3:], *windows, divisors, strict=True
    ):
        require(stride > 0 and 0 <= 2 * pad <= width and width > 0)
        last = (n + 2 * pad - width + (stride - 1) * ceil_mode) // stride
        require(m == last + (last * stride < n + pad))
        axes.append(Span(n, m, _pooled_taps, (width, stride, pad, counts_padding, share)))
    return _pull_back(grad, axes, x.new_empty(x.shape))


def _max_pool_backward(
    count: int, keeps_layout: bool, grad: Tensor, x: Tensor, *options: Any
) -> Tensor:
    """Each output sends its gradient to the input that the forward pass chose in its plane."""
    indices = options[-1]
    require_floats(grad, x, takes_empty=True)
    require(x.ndim - count in (1, 2) and grad.shape[:-count] == x.shape[:-count])
    require(indices.shape == grad.shape and indices.dtype is torch.int64)
    require(indices.device == grad.device)
    if not grad.numel() or not x.numel():
        return x.new_zeros(x.shape)
    sums = x.new_empty(x.shape)
    planes = sums.view(-1, math.prod(x.shape[-count:]))
    every = (own.reshape(len(planes), -1) for own in (indices, grad))
    for cells, chosen, terms in in_batches(planes, *every):
        labels = flat_labels([positions_along(0, chosen), chosen], cells.shape)
        group_sum(terms, labels, cells.numel(), out=cells.view(-1), mode="drop")
    if keeps_layout and x.ndim == count + 2:
        return sums.contiguous(memory_format=suggest_memory_format(x))
    return sums


for _name, _count, _keeps_layout in (
    ("adaptive_max_pool2d", 2, True),
    ("adaptive_max_pool3d", 3, False),
    ("fractional_max_pool2d", 2, False),
    ("fractional_max_pool3d", 3, False),
    ("max_pool3d_with_indices", 3, True),
):
    add_row(f"{_name}_backward", partial(_max_pool_backward, _count, _keeps_layout), "grad_input")
