"""PyTorch's flex_attention as plain ops, which autograd differentiates and `ttir-fuse-scores` makes kernels of."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo._trace_wrapped_higher_order_op import TransformGetItemToIndex
from torch.nn.attention import flex_attention as flex

RECOMPUTED = "ttc_recomputed"  # on the nodes that the backward graph works out again


def attend(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    score_mod: Callable[..., torch.Tensor],
    block_mask: Sequence[Any],
    scale: float,
    _kernel_options: Any,
    score_buffers: Sequence[Any] = (),
    mask_buffers: Sequence[Any] = (),
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Takes and gives what the operator does: after the result, each row's log-sum-exp and maximum, in base 2."""
    if torch.is_autocast_enabled(kind := query.device.type):
        query, key, value = (x.to(torch.get_autocast_dtype(kind)) for x in (query, key, value))
    if (repeats := query.shape[1] // key.shape[1]) > 1:
        key, value = (x.repeat_interleave(repeats, 1) for x in (key, value))
    with torch.autocast(kind, enabled=False), torch.fx.traceback.annotate({RECOMPUTED: True}):
        scores = (query @ key.mT).float() * scale
        indices = [torch.arange(size, device=query.device, dtype=torch.int32) for size in scores.shape]
        with TransformGetItemToIndex():
            scores = _everywhere(score_mod, (0,), score_buffers)(scores, *indices, *score_buffers)
            visible = _everywhere(block_mask[-1], (), mask_buffers)(*indices, *mask_buffers)
        scores = torch.where(_in_listed_blocks(visible, block_mask), scores, -torch.inf)
        largest = scores.detach().amax(-1, keepdim=True)
        powers = torch.exp(scores - largest.clamp(min=torch.finfo(torch.float32).min))
        total = powers.sum(-1, keepdim=True).clamp(min=1)  # which changes only a row that sees no key
        weights = (powers / total).to(query.dtype)
    with torch.autocast(kind, enabled=False):
        return weights @ value, (total.log() + largest).squeeze(-1) / math.log(2), largest.squeeze(-1) / math.log(2)


def _everywhere(function: Callable[..., torch.Tensor], prefix: Any, buffers: Sequence[Any]) -> Any:
    return flex._vmap_for_bhqkv(function, prefix=prefix, suffix=(None,) * len(buffers))


def _in_listed_blocks(visible: torch.Tensor, block_mask: Sequence[Any]) -> torch.Tensor:
    """A block that the mask does not list is hidden, and one listed as full is seen, whatever `mask_mod` says."""
    sizes, (rows, columns) = block_mask[-3:-1], visible.shape[-2:]
    if sizes[0] == flex._LARGE_SPARSE_BLOCK_SIZE:  # no mask was given
        return visible
    spread = functools.partial(_listed, sizes=sizes, rows=rows, columns=columns)
    counts, blocks, full_counts, full_blocks = block_mask[2:6]
    visible = visible & spread(counts, blocks)
    return visible if full_counts is None else visible | spread(full_counts, full_blocks)


def _listed(counts: torch.Tensor, blocks: torch.Tensor, sizes: Sequence[int], rows: int, columns: int) -> torch.Tensor:
    numbers = functools.partial(torch.arange, device=blocks.device, dtype=torch.int32)
    used = torch.where(numbers(blocks.shape[-1]) < counts[..., None], blocks, -1)
    listed = (used[..., None, :] == numbers(-(-columns // sizes[1]))[:, None]).any(-1)
    return listed.repeat_interleave(sizes[1], -1)[..., :columns].repeat_interleave(sizes[0], -2)[..., :rows, :]
