"""Rows for the backward pass of `grid_sample`.

Each point of the grid is a weighted sum of a few pixels, its taps. So sampling is a product with a
sparse matrix, and the image's gradient is the product with its transpose. PyTorch finds the grid's
gradient in the same kernel, which deterministic mode refuses whole, so that is found here too.
"""

import math
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import torch
from torch import Tensor

from gpureduce._api.groups import Groups
from gpureduce._api.moments import vecdot
from gpureduce._integrations.torch.switch.cells import flat_labels, positions_along
from gpureduce._integrations.torch.switch.sparse import Matrix
from gpureduce._integrations.torch.switch.table import add_row, replaces, require, require_floats

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
_CUBIC_SHAPE = -0.75  # the free parameter of Keys' cubic convolution


class _Taps(NamedTuple):
    """The taps along one axis of the image. Each tensor has the shape (batch, points, taps)."""

    places: Tensor
    weights: Tensor
    slopes: Tensor  # of the weights, by the grid's coordinate


def _padded(
    x: Tensor, length: int, padding: int, align_corners: bool
) -> tuple[Tensor, Tensor | int]:
    """Bring positions into the image, and return the slope of doing so."""
    if padding == _ZEROS:
        return x, 1
    slope = 1
    low, span = (0, length - 1) if align_corners else (-0.5, length)
    if padding == _REFLECTION and span:
        distance = (x - low).abs()
        is_mirrored, rest = distance.fmod(2 * span) >= span, distance.fmod(span)
        slope = torch.where(is_mirrored == (x < low), 1, -1)
        x = torch.where(is_mirrored, span - rest, rest) + low
    return x.clamp(0, length - 1), slope * ((x > 0) & (x < length - 1))


def _taps(grid: Tensor, length: int, mode: int, padding: int, align_corners: bool) -> _Taps:
    scale = (length - align_corners) / 2
    x = torch.add(grid.new_full((), 0 if align_corners else -0.5), grid + 1, alpha=scale)
    if mode == _LINEAR:
        x, slope = _padded(x, length, padding, align_corners)
        steps = torch.arange(2, dtype=x.dtype, device=x.device)
        places = x.floor() + steps
        signs = 2 * steps - 1
        slopes = (signs * scale * slope).expand_as(places)
        return _Taps(places, (x - places.flip(-1)) * signs, slopes)
    below = x.floor()
    steps = torch.arange(-1, 3, dtype=x.dtype, device=x.device)
    offsets = x - below - steps
    d, a = offsets.abs(), _CUBIC_SHAPE
    near, far = ((a + 2) * d - (a + 3)) * d * d + 1, (((d - 5) * d + 8) * d - 4) * a
    slopes = torch.where(d <= 1, (3 * (a + 2) * d - 2 * (a + 3)) * d, ((3 * d - 10) * d + 8) * a)
    places = _padded(below + steps, length, padding, align_corners)[0]
    return _Taps(places, torch.where(d <= 1, near, far), slopes * offsets.sign() * scale)


def _crossed(factors: Sequence[Tensor]) -> list[Tensor]:
    """Give the taps of each axis a dimension of their own, so that they broadcast to all pairs."""
    count = len(factors)
    return [
        factor.view(*factor.shape[:2], *[-1 if axis == at else 1 for axis in range(count)])
        for at, factor in enumerate(factors)
    ]


def _product(factors: Sequence[Tensor]) -> Tensor:
    return reduce(torch.mul, _crossed(factors)).flatten()


def _pixels_of(taps: Sequence[_Taps], lengths: Sequence[int]) -> Tensor:
    """Number the taps' pixels through the whole batch. A tap outside its image gets -1."""
    places = _crossed([axis.places for axis in taps])
    inside = [(x >= 0) & (x < length) for x, length in zip(places, lengths, strict=True)]
    coordinates = [positions_along(0, places[0]), *(x.long() for x in places)]
    pixels = flat_labels(coordinates, [len(places[0]), *lengths])
    return torch.where(reduce(torch.logical_and, inside), pixels, -1)


def _nearest_pixels(grid: Tensor, lengths: Sequence[int], padding: int, align: bool) -> Tensor:
    """Have the forward kernel sample the pixels' numbers, so that ties fall as they did there."""
    area = math.prod(lengths)
    require(area <= 2**24 or grid.dtype is torch.float64, "too large an image")
    numbers = torch.arange(1, area + 1, dtype=grid.dtype, device=grid.device)
    forward = torch.grid_sampler_2d if len(lengths) == 2 else torch.grid_sampler_3d
    images = numbers.view(lengths).expand(len(grid), 1, *lengths)
    found = forward(images, grid, _NEAREST, padding, align).long().flatten(1)
    pixels = flat_labels([positions_along(0, found), found - 1], [len(found), area])
    return pixels.masked_fill(found == 0, -1)


def _as_rows(images: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a row of channels for each pixel of the batch."""
    return images.movedim(1, -1).contiguous().to(dtype).view(-1, images.shape[1])


def _grid_sample_backward(
    grad: Tensor,
    x: Tensor,
    grid: Tensor,
    mode: int,
    padding: int,
    align_corners: bool,
    wanted: Sequence[bool],
) -> tuple[Tensor | None, Tensor]:
    """Return the gradients of the image and of the grid. One that is not wanted is None or zero."""
    require_floats(grad, x, grid, takes_empty=True)
    # On the CPU the forward pass finds its pixels in 16 bits, and so not those that are found here.
    require(x.is_cuda or x.element_size() > 2, "16-bit floats")
    lengths = x.shape[2:]
    require(len(lengths) in (2, 3) and grad.shape[:2] == x.shape[:2])
    require(grid.shape == (len(x), *grad.shape[2:], len(lengths)) and grid.ndim == x.ndim)
    require(mode in (_LINEAR, _NEAREST, _CUBIC) and padding in (_ZEROS, _BORDER, _REFLECTION))
    if not grad.numel() or not x.numel():
        return x.new_zeros(x.shape), grid.new_zeros(grid.shape)
    wide = torch.promote_types(x.dtype, torch.float32)
    rows, points = _as_rows(grad, wide), grid.to(wide)
    taps: list[_Taps] = []
    if mode == _NEAREST:
        pixels = _nearest_pixels(points, lengths, padding, align_corners)
    else:
        # The grid lists its coordinates from the last axis of the image to the first.
        coordinates = points.reshape(len(x), -1, len(lengths), 1).unbind(2)[::-1]
        for coordinate, length in zip(coordinates, lengths, strict=True):
            taps.append(_taps(coordinate, length, mode, padding, align_corners))
        pixels = _pixels_of(taps, lengths)
    per_point = pixels.numel() // len(rows)

    of_x, of_grid = None, grid.new_zeros(grid.shape)
    if wanted[0]:
        weights = _product([axis.weights for axis in taps]) if taps else None
        matrix = Matrix.from_entries(len(x) * math.prod(lengths), pixels, per_point, weights)
        sums = matrix.times(rows, dtype=x.dtype).view(len(x), *lengths, -1)
        of_x = x.new_empty(x.shape).copy_(sums.movedim(-1, 1))
    if wanted[1] and taps:
        offsets = torch.arange(0, pixels.numel() + 1, per_point, device=x.device)
        by_point = Groups.from_offsets(offsets, pixels.flatten(), mode="drop")
        image = _as_rows(x, wide)
        for axis, out in zip(reversed(taps), of_grid.view(len(rows), -1).unbind(1), strict=True):
            slopes = _product([one.slopes if one is axis else one.weights for one in taps])
            vecdot(Matrix(by_point, slopes).times(image), rows, out)
    return of_x, of_grid


add_row("grid_sampler_2d_backward", _grid_sample_backward)
add_row("grid_sampler_3d_backward", _grid_sample_backward)


@replaces("cudnn_grid_sampler_backward", keys=["CUDA"])
def cudnn_backward(x: Tensor, grid: Tensor, grad: Tensor) -> tuple[Tensor | None, Tensor]:
    """PyTorch sends one choice of options to cuDNN, whose backward pass has atomics too."""
    return _grid_sample_backward(grad, x, grid, _LINEAR, _ZEROS, True, (True, True))
