"""Layers that are single ops in PyTorch."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from ttc.frontends.arguments import with_defaults
from ttc.frontends.torch.decompositions.registry import aten, decomposes

_SUM, _MAX = 0, 2  # modes of an embedding bag; 1 is the mean
_KEY_PADDING = 1  # the kind of attention mask that is [batch, keys]


@decomposes(aten.native_dropout.default)
def dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, torch.ones_like(x, dtype=torch.bool)
    kept = aten.bernoulli.p(torch.empty_like(x, dtype=torch.bool), 1 - p)
    return x * kept * (1 / (1 - p) if p < 1 else 0), kept


@decomposes(aten.adaptive_avg_pool1d.default, aten.adaptive_avg_pool2d.default, aten.adaptive_avg_pool3d.default)
def adaptive_average(x: Tensor, sizes: Sequence[int]) -> Tensor:
    """PyTorch's own changes the strides of its result in place, where the channels lie last."""
    if math.prod(sizes) == 1:
        return x.mean(list(range(-len(sizes), 0)), keepdim=True)
    if len(sizes) == 1:
        return aten._adaptive_avg_pool2d(x.unsqueeze(-2), [1, *sizes]).squeeze(-2)
    return (aten._adaptive_avg_pool2d if len(sizes) == 2 else aten._adaptive_avg_pool3d)(x, sizes)


@decomposes(aten._trilinear.default)
def trilinear(*arguments: Any) -> Tensor:
    """Three tensors, the dimensions that each lacks, and those that their product is summed over."""
    factors, lacking, summed = list(arguments[:3]), arguments[3:6], arguments[6]
    rank = factors[0].dim() + len(lacking[0])
    kept = [[d for d in range(rank) if d not in dims] for dims in (*lacking, summed)]
    return torch.einsum(*(part for pair in zip(factors, kept) for part in pair), kept[3])


@decomposes(aten.addbmm.default)
def addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _bags(indices: Tensor, offsets: Tensor, count: int, padding: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each index's bag, whether it counts, and each bag's size."""
    bags = (torch.arange(len(indices))[:, None] >= offsets[1:count]).sum(1)
    counts = indices != padding
    return bags, counts, ((bags == torch.arange(count)[:, None]) & counts).sum(1)


@decomposes(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(table: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Sequence[Tensor]:
    _, mode, _, factors, has_end, padding = with_defaults(rest, (False, _SUM, False, None, False, -1))
    bags, counts, sizes = _bags(indices, offsets, len(offsets) - has_end, padding)
    rows, zeros = aten.embedding(table, indices), table.new_zeros(len(sizes), table.shape[1])
    rows = torch.where(
        counts[:, None], rows if factors is None else rows * factors[:, None], -math.inf if mode == _MAX else 0
    )
    if mode == _MAX:
        result = torch.where(sizes[:, None] > 0, zeros.index_reduce(0, bags, rows, "amax", include_self=False), 0)
        last = max(len(indices) - 1, 0)
        places = torch.where(rows == result.index_select(0, bags), torch.arange(len(indices))[:, None], last)
        first = torch.full(zeros.shape, last).index_reduce(0, bags, places, "amin").clamp(0, last)
        return result, bags, sizes, indices[first] if len(indices) else first
    return zeros.index_add(0, bags, rows) / (1 if mode == _SUM else sizes.clamp(min=1)[:, None]), bags, sizes, sizes


@decomposes(aten._embedding_bag_backward.default)
def embedding_bag_backward(gradient: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    count, by_frequency, mode, sparse, factors, padding = with_defaults(rest[3:], (None, None, None, None, None, -1))
    if by_frequency or sparse:
        return NotImplemented
    bags, _, sizes = _bags(indices, offsets, len(gradient), padding)
    if mode == _MAX:
        zeros = gradient.new_zeros(count, gradient.shape[1])
        return zeros.scatter_add(0, rest[2].long(), torch.where(sizes[:, None] > 0, gradient, 0))
    rows = (gradient / (1 if mode == _SUM else sizes.clamp(min=1)[:, None])).index_select(0, bags)
    return aten.embedding_dense_backward(
        rows if factors is None else rows * factors[:, None], indices, count, padding, False
    )


@decomposes(aten._embedding_bag_per_sample_weights_backward.default)
def bag_factors_backward(gradient: Tensor, table: Tensor, indices: Tensor, offsets: Tensor, *rest: Any) -> Tensor:
    bags, counts, _ = _bags(indices, offsets, len(gradient), with_defaults(rest, (None, _SUM, -1))[2])
    return torch.where(counts, (aten.embedding(table, indices) * gradient.index_select(0, bags)).sum(1), 0)


def _heads(inputs: Sequence[Tensor], count: int, weight: Tensor, bias: Tensor) -> list[Tensor]:
    projected = map(functional.linear, inputs, weight.chunk(3), bias.chunk(3))
    return [x.unflatten(-1, (count, -1)).transpose(1, 2) for x in projected]


def _visible(mask: Tensor | None, kind: int | None) -> Tensor | None:
    return None if mask is None else (mask[:, None, None] if kind == _KEY_PADDING else mask) == 0


@decomposes(aten._native_multi_head_attention.default)
def multi_head_attention(*arguments: Any) -> tuple[Tensor, Tensor]:
    """The fast path of nn.MultiheadAttention."""
    *inputs, _, count, weight, bias, out_weight, out_bias = arguments[:9]
    mask, wants_weights, averages, kind = with_defaults(arguments[9:], (None, True, True, None))
    (query, key, value), visible = _heads(inputs, count, weight, bias), _visible(mask, kind)
    if wants_weights:
        scores = query @ key.mT * query.shape[-1] ** -0.5
        weights = (scores if visible is None else torch.where(visible, scores, -math.inf)).softmax(-1)
        mixed, weights = weights @ value, weights.mean(1) if averages else weights
    else:
        mixed, weights = functional.scaled_dot_product_attention(query, key, value, visible), query.new_zeros(0)
    return functional.linear(mixed.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@decomposes(aten._transformer_encoder_layer_fwd.default)
def encoder_layer(x: Tensor, *arguments: Any) -> Tensor:
    """The fast path of nn.TransformerEncoderLayer."""
    attention, (is_gelu, norm_first, epsilon) = arguments[:6], arguments[6:9]
    first_norm, second_norm, up, down = (arguments[start : start + 2] for start in range(9, 17, 2))
    mask, kind = with_defaults(arguments[17:], (None, None))

    def attend(x: Tensor) -> Tensor:
        return multi_head_attention(x, x, x, *attention, mask, False, False, kind)[0]

    def expand(x: Tensor) -> Tensor:
        return functional.linear((functional.gelu if is_gelu else functional.relu)(functional.linear(x, *up)), *down)

    for layer, (gain, shift) in (attend, first_norm), (expand, second_norm):
        norm = functools.partial(
            functional.layer_norm, normalized_shape=x.shape[-1:], weight=gain, bias=shift, eps=epsilon
        )
        x = x + layer(norm(x)) if norm_first else norm(x + layer(x))
    return x
