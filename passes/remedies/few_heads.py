"""Repeats the query heads of a decoding step that has so few that ttnn would take its rough exponential."""

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.ops.attention import AttentionDecode
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.native import takes_decoding_attention


def _chosen(heads: Tensor, order: np.ndarray) -> Tensor:
    """A product moves rows within a tile in one program, where a repeat or a slice takes several."""
    users, count, _, size = heads.shape
    rows = np.eye(count, dtype=dtypes.numpy_dtype(heads.dtype))[order]
    choice = build.constant(np.tile(rows, (1, users, 1, 1)))
    chosen = ttir.Matmul(choice, build.reshape(heads, (1, users, count, size)), heads.dtype, precision="exact")
    return build.reshape(chosen, (users, len(order), 1, size))


def _with_more_heads(op: ttir.Attention) -> Tensor | None:
    heads = np.arange(op.shape[1])
    copies = AttentionDecode.most_rough_heads // heads.size + 1
    if copies == 1 or not op.last or not takes_decoding_attention(op):
        return None
    return _chosen(op.clone(query=_chosen(op.query, heads.repeat(copies))), heads * copies)


def repeat_few_heads(function: Function, context: PassContext) -> None:
    if context.precision.repeats_few_heads:
        found = [op for op in function.block.walk() if isinstance(op, ttir.Attention)]
        replace_each(function.block, found, _with_more_heads)
