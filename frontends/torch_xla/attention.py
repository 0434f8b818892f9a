"""Attention as its plain formula, which the compiler fuses and Shardy can split.

PyTorch's own for XLA tensors computes in float32 and tests each row of scores, so that no fusion matches it.
"""

import math

import torch


def spell_out_attention(graph: torch.fx.GraphModule) -> None:
    """In a graph as Dynamo captured it."""
    for node in graph.graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention):
        node.target = _attention
    graph.recompile()


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> torch.Tensor:
    if dropout_p or query.dtype == torch.float16 or 0 in (*query.shape, *key.shape):  # float16's products overflow
        return torch.nn.functional.scaled_dot_product_attention(
            query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if enable_gqa:
        key, value = (_repeated(x, query.shape[-3]) for x in (key, value))
    scores = query @ key.transpose(-2, -1)
    scores = scores.to(torch.promote_types(scores.dtype, torch.float32))
    scores = scores * (1 / math.sqrt(query.shape[-1]) if scale is None else scale)
    if is_causal:
        rows, columns = (torch.arange(size, dtype=torch.int32, device=query.device) for size in scores.shape[-2:])
        scores = torch.where(rows[:, None] >= columns, scores, -math.inf)
    if attn_mask is None:
        return scores.softmax(-1).to(value.dtype) @ value
    # A query that may see no key gives zeros, so its row must not become NaN on the way.
    lowest = torch.finfo(query.dtype).min
    if attn_mask.dtype == torch.bool:
        scores, visible = torch.where(attn_mask, scores, lowest), attn_mask
    else:
        scores, visible = scores + attn_mask.clamp(min=lowest), attn_mask != -math.inf
    result = scores.softmax(-1).to(value.dtype) @ value
    return result * visible.to(result.dtype).amax(-1, keepdim=True)


def _repeated(x: torch.Tensor, heads: int) -> torch.Tensor:
    *batch, groups, length, size = x.shape
    return x.unsqueeze(-3).expand(*batch, groups, heads // groups, length, size).reshape(*batch, heads, length, size)
