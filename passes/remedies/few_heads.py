"""Repeats the query heads of a decoding step that has so few that ttnn would take its rough exponential."""

import functools

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.ops.attention import AttentionDecode
from ttc.hardware.tensors import stored_bytes
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.native import takes_decoding_attention
from ttc.passes.statics import Statics
from ttc.passes.views import unshaped

_MOST_ADDED_BYTES = 2 << 20  # of a weight, which are read while the host would enqueue the two calls that they spare


def _chosen(heads: Tensor, order: np.ndarray) -> Tensor:
    """A product moves rows within a tile in one program, where a repeat or a slice takes several."""
    users, count, _, size = heads.shape
    rows = np.eye(count, dtype=dtypes.numpy_dtype(heads.dtype))[order]
    choice = build.constant(np.tile(rows, (1, users, 1, 1)))
    chosen = ttir.Matmul(choice, build.reshape(heads, (1, users, count, size)), heads.dtype, precision="exact")
    return build.reshape(chosen, (users, len(order), 1, size))


def _repeated_columns(split: ttir.SplitHeads, copies: int, weight: Tensor) -> Tensor:
    last, leading, (_, heads, _, size) = weight.rank - 1, weight.shape[:-1], split.results[0].shape
    queries = build.reshape(build.slice_along(weight, last, 0, heads * size), (*leading, heads, 1, size))
    repeated = build.reshape(build.broadcast(queries, (*leading, heads, copies, size)), (*leading, -1))
    return build.concat([repeated, build.slice_along(weight, last, heads * size)], last)


def _projected_again(split: ttir.SplitHeads, copies: int, statics: Statics) -> Tensor | None:
    """The queries of a wider projection, which also takes over the keys and values."""
    product = unshaped(split.input)
    if not isinstance(product, ttir.Matmul) or len(product.users) > 1 or len(split.input.users) > 1:
        return None
    (users, heads, _, size), weight = split.results[0].shape, product.b
    is_plain = weight.rank == 2 and weight.shape[1] == split.input.shape[-1] and not product.transpose_b
    if not is_plain or weight.dtype != product.dtype or not all(x in statics for x in product.operands[1:]):
        return None
    if stored_bytes(weight.spec._replace(shape=(weight.shape[0], (copies - 1) * heads * size))) > _MOST_ADDED_BYTES:
        return None
    with split.before():
        wider = product.clone(functools.partial(_repeated_columns, split, copies), a=product.a)
        query, *others = ttir.SplitHeads(
            build.reshape(wider, (users, 1, -1)), heads * copies, split.num_kv_heads
        ).results
    for old, new in zip(split.results[1:], others):
        old.replace(new)
    return query


def _repeated_by_weight(query: Tensor, copies: int, statics: Statics) -> Tensor | None:
    if len(query.users) > 1:
        return None
    if isinstance(split := query.producer, ttir.SplitHeads):
        return _projected_again(split, copies, statics) if query is split.results[0] else None
    if not isinstance(query, ttir.RotaryEmbedding | ttir.Norm | ttir.Multiply):
        return None
    heads, *others = query.operands
    if heads.shape != query.shape or any(x.rank > 2 and x.shape[-3] > 1 for x in others):
        return None
    repeated = _repeated_by_weight(heads, copies, statics)
    return repeated and query.clone(lambda x: repeated if x is heads else x)


def _copies(op: ttir.Attention) -> int:
    return AttentionDecode.most_rough_heads // op.shape[1] + 1 if op.last and takes_decoding_attention(op) else 1


def _with_more_heads(statics: Statics | None, op: ttir.Attention) -> Tensor:
    heads, copies = np.arange(op.shape[1]), _copies(op)
    query = (statics and _repeated_by_weight(op.query, copies, statics)) or _chosen(op.query, heads.repeat(copies))
    return _chosen(op.clone(query=query), heads * copies)


def repeat_few_heads(function: Function, context: PassContext) -> None:
    found = [op for op in function.block.walk() if isinstance(op, ttir.Attention) and _copies(op) > 1]
    if found and context.precision.repeats_few_heads:
        # In a trace, calls cost less than a wider weight. With "always", a prompt and a step share each weight.
        statics = None if context.is_traced or context.weight_sharding == "always" else Statics(function, context)
        replace_each(function.block, found, functools.partial(_with_more_heads, statics))
