"""Gradients that PyTorch has only as kernels."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ttc.frontends.torch.decompositions.registry import aten, decomposes, decomposition_for


def _pulled_back(forward: Callable[..., Tensor], gradient: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
    with torch.enable_grad():
        return torch.func.vjp(forward, *inputs)[1](gradient)


def _parts(op: Any, *args: Any) -> Any:
    """The op as other ops, so that autograd takes their gradients and not its own."""
    decomposition = decomposition_for(op)
    assert decomposition
    return decomposition(*args)


@decomposes(aten.grid_sampler_2d_backward.default)
def grid_sample(gradient: Tensor, image: Tensor, grid: Tensor, *modes: Any) -> Sequence[Tensor]:
    return _pulled_back(lambda *both: _parts(aten.grid_sampler_2d.default, *both, *modes[:3]), gradient, image, grid)


@decomposes(aten.grid_sampler_3d_backward.default)
def volume_sample(gradient: Tensor, volume: Tensor, grid: Tensor, *modes: Any) -> Sequence[Tensor]:
    return _pulled_back(lambda *both: _parts(aten.grid_sampler_3d.default, *both, *modes[:3]), gradient, volume, grid)


@decomposes(aten.multi_margin_loss_backward.default)
def margin_loss(gradient: Tensor, x: Tensor, *rest: Any) -> Tensor:
    return _pulled_back(lambda x: _parts(aten.multi_margin_loss.default, x, *rest), gradient, x)[0]


@decomposes(aten.multilabel_margin_loss_backward.default)
def margins_loss(gradient: Tensor, x: Tensor, labels: Tensor, reduction: int, is_label: Tensor) -> Tensor:
    op = aten.multilabel_margin_loss_forward.default
    return _pulled_back(lambda x: _parts(op, x, labels, reduction)[0], gradient, x)[0]


def _slopes(differences: Tensor, lengths: Tensor, p: float) -> Tensor:
    """Of the p-norm of each row. As in PyTorch, there is none where a difference is 0."""
    ratios = differences.abs() / lengths[..., None]
    slopes = differences.sign() * (
        (differences.abs() == lengths[..., None]) if p == math.inf else ratios ** (p - 1) * (p != 0)
    )
    return torch.where(differences == 0, 0, slopes)


@decomposes(aten._cdist_backward.default)
def distances(gradient: Tensor, x: Tensor, y: Tensor, p: float, result: Tensor) -> Tensor:
    return (gradient[..., None] * _slopes(x.unsqueeze(-2) - y.unsqueeze(-3), result, p)).sum(-2)


@decomposes(aten._pdist_backward.default)
def distances_within(gradient: Tensor, x: Tensor, p: float, result: Tensor) -> Tensor:
    first, second = torch.triu_indices(len(x), len(x), 1)
    terms = gradient[:, None] * _slopes(x.index_select(0, first) - x.index_select(0, second), result, p)
    return x.new_zeros(x.shape).index_add(0, first, terms).index_add(0, second, -terms)


@decomposes(aten._weight_norm_interface_backward.default)
def weight_norm(gradient: Tensor, direction: Tensor, gain: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    unit = direction / norms
    along = (gradient * unit).sum_to_size(norms.shape)
    return gain / norms * (gradient - unit * along), along


@decomposes(aten.hardshrink_backward.default, aten.softshrink_backward.default)
def shrink(gradient: Tensor, x: Tensor, limit: float) -> Tensor:
    return torch.where(x.abs() <= limit, 0, gradient)


@decomposes(*(getattr(aten, f"replication_pad{rank}d_backward").default for rank in (1, 2, 3)))
def replication_pad(gradient: Tensor, x: Tensor, edges: Sequence[int]) -> Tensor:
    """The first and the last element also take the sum of what lies beyond them."""
    for dim, low, high in zip(range(-1, -4, -1), edges[::2], edges[1::2]):
        size, unchanged = x.shape[dim], [0, 0] * (-1 - dim)
        gradient = aten.constant_pad_nd(gradient, [*unchanged, max(-low, 0), max(-high, 0)])
        before, inside, after = gradient.split([max(low, 0), size, max(high, 0)], dim)
        for beyond, zeros in (before, (0, size - 1)), (after, (size - 1, 0)):
            if beyond.numel():
                inside = inside + aten.constant_pad_nd(beyond.sum(dim, keepdim=True), [*unchanged, *zeros])
        gradient = inside
    return gradient


@decomposes(aten.masked_scatter_backward.default)
def masked_scatter(gradient: Tensor, mask: Tensor, sizes: Sequence[int]) -> Tensor:
    """Where the mask chooses whole rows, rows are moved. Those that it leaves out go to one spare row."""
    mask = mask.reshape(*[1] * (gradient.dim() - mask.dim()), *mask.shape)
    rank = max((d + 1 for d in range(mask.dim()) if mask.shape[d] > 1 and mask.stride(d)), default=0)
    chosen = mask[(..., *[0] * (mask.dim() - rank))].expand(gradient.shape[:rank]).reshape(-1)
    width, count = math.prod(gradient.shape[rank:]), math.prod(sizes)
    spare = -(-count // max(width, 1))
    places = torch.where(chosen, chosen.cumsum(0) - 1, spare).clamp(0, spare)
    rows = gradient.new_zeros(spare + 1, width).index_add(0, places, gradient.reshape(len(chosen), width))
    return rows.reshape(-1)[:count].reshape(sizes)


def _of_transpose(op: Any, x: Tensor) -> Any:
    """The same determinant, with the factors that its gradient expects."""
    return op(x.mT)


for _op in aten._linalg_det.default, aten._linalg_slogdet.default:
    decomposes(_op)(functools.partial(_of_transpose, _op))
