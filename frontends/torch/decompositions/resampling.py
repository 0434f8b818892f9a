"""Antialiased resizing and the gradient of any resizing, as one matrix product for each axis; and sampling a volume."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes


def _resampling_matrix(
    op: Any, lengths: Sequence[int], counts: Sequence[int], axis: int, rest: Sequence[Any]
) -> Tensor:
    """[length, count]: what the op does along one axis, found by giving it an identity matrix."""
    rank, length = len(lengths), lengths[axis]
    flags = [x for x in rest if isinstance(x, bool)]
    scales = [scale if d == axis else None for d, scale in enumerate([*rest[len(flags) :], *[None] * rank][:rank])]
    # The other axes have two elements, since some of PyTorch's kernels treat one specially.
    identity = torch.eye(length).reshape(length, 1, length, *[1] * (rank - 1)).expand(-1, -1, -1, *[2] * (rank - 1))
    size = [counts[axis] if d == axis else 2 for d in range(rank)]
    resampled = op(identity.movedim(2, 2 + axis).contiguous(), size, *flags, *scales)
    return resampled.movedim(2 + axis, 1).reshape(length, counts[axis], -1)[..., 0]


def _resample(op: Any, x: Tensor, counts: Sequence[int], *rest: Any) -> Tensor:
    """An image of bytes is rounded after each axis, from the last, as PyTorch does."""
    is_bytes = x.dtype == torch.uint8
    y = x.float() if is_bytes else x
    for axis in reversed(range(len(counts))):
        matrix = _resampling_matrix(op, x.shape[2:], counts, axis, rest)
        y = (y.movedim(2 + axis, -1) @ matrix.to(y.dtype)).movedim(-1, 2 + axis)
        y = y.round().clamp(0, 255) if is_bytes else y
    return y.to(x.dtype)


def _resample_backward(op: Any, gradient: Tensor, counts: Sequence[int], shape: Sequence[int], *rest: Any) -> Tensor:
    for axis in range(len(counts)):
        matrix = _resampling_matrix(op, shape[2:], counts, axis, rest)
        gradient = (gradient.movedim(2 + axis, -1) @ matrix.T.to(gradient.dtype)).movedim(-1, 2 + axis)
    return gradient


for _name in ("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"):
    decomposes(getattr(aten, _name).default)(functools.partial(_resample, getattr(aten, _name).default))
for _name in (
    *("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa", "upsample_bicubic2d"),
    *("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
    *(f"{kind}{rank}d" for kind in ("upsample_nearest", "_upsample_nearest_exact") for rank in (1, 2, 3)),
):
    decomposes(getattr(aten, f"{_name}_backward").default)(
        functools.partial(_resample_backward, getattr(aten, _name).default)
    )


def _source_position(x: Tensor, size: int, padding: int, align_corners: bool) -> Tensor:
    """From -1 to 1, to a pixel's number. The paddings are zeros, the border, and reflection."""
    x = (x + 1) / 2 * (size - 1) if align_corners else ((x + 1) * size - 1) / 2
    if padding == 2:
        low, span = (0, size - 1) if align_corners else (-0.5, size)
        x = low + span - ((x - low) % (2 * span) - span).abs() if span else x * 0
    return x.clamp(0, size - 1) if padding else x


@decomposes(aten.grid_sampler_3d.default)
def sample_volume(volume: Tensor, grid: Tensor, interpolation: int, padding: int, align_corners: bool) -> Tensor:
    """Interpolation 0 is linear, and 1 the nearest voxel."""
    sizes, corners = volume.shape[2:], []
    for size, given in zip(sizes, grid.float().unbind(-1)[::-1]):
        x = _source_position(given, size, padding, align_corners)
        low = x.detach().floor()
        pairs = [(x.detach().round(), 1 + 0 * x)] if interpolation else [(low, low + 1 - x), (low + 1, x - low)]
        corners.append([(at.clamp(0, size - 1).long(), torch.where((at >= 0) & (at < size), w, 0)) for at, w in pairs])
    voxels, batch = volume.movedim(1, -1), torch.arange(len(volume)).view(-1, 1, 1, 1)
    parts = [voxels[batch, z, y, x] * (a * b * c)[..., None] for (z, a), (y, b), (x, c) in itertools.product(*corners)]
    return functools.reduce(torch.add, parts).movedim(-1, 1).to(volume.dtype)
