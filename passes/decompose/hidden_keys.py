"""ttnn's attention adds its mask, which hides no score that is huge or NaN. So such scores are kept from it."""

import functools
import math

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor, rewrite
from ttc.dialects.ttir import build
from ttc.dialects.ttir.layers import HIDING, LOWEST_FINITE
from ttc.passes.context import PassContext
from ttc.passes.simplify import NORMAL_FORM

# A causal mask is -inf, which hides any score that does not overflow. None does with queries that are so much smaller,
# since the matrix unit reads even an infinity or a NaN as a number below 2^129.
_SMALLER = 2.0**-24
_LARGEST_KEY, _STRONGER = 2.0**48, 2.0**60  # a mask that is so much stronger swallows the scores of such keys


def scaled(query: Tensor, factor: build.Operand) -> Tensor:
    """By a factor for each user that changes no digit. It goes into a rotation's angles, which all layers share."""
    match query:
        case ttir.RotaryEmbedding(_, cos, sin):
            factor = build.cast(factor, cos.dtype) if isinstance(factor, Tensor) else factor
            return query.clone(cos=build.multiply(cos, factor), sin=build.multiply(sin, factor))
        case ttir.Pad(heads) if query.value == 0:
            return query.clone(input=scaled(heads, factor))
        case ttir.Multiply(heads, ttir.Typecast(marks) as earlier) if marks.dtype == "bool":
            return build.multiply(heads, build.multiply(earlier, factor))
    return build.multiply(query, factor)


def hide_keys(function: Function, context: PassContext) -> None:
    found = [
        op for op in function.block.walk() if isinstance(op, ttir.Attention) and (op.is_causal or op.replaces_scores)
    ]
    if found and not context.assumes_finite:
        for op in found:
            with op.before():
                op.replace(_guarded(op))
            op.erase()
        rewrite(function.block, NORMAL_FORM)


def _guarded(op: ttir.Attention) -> Tensor:
    key, mask = op.key, op.attention_mask
    if not mask:
        return op.clone(query=scaled(op.query, _SMALLER), scale=op.scale / _SMALLER)
    hidden, plain = build.less_equal(mask, HIDING), functools.partial(op.clone, replaces_scores=None)
    if mask.shape[2] == 1 and mask.shape[1] in (1, key.shape[1]):  # a key is hidden from all queries, or from none
        return plain(key=build.where(build.swap_last(hidden), 0, key))
    largest = ttir.Max(build.where(ttir.IsFinite(key), build.absolute(key), math.inf), (3,))
    is_undefined = build.not_(ttir.IsFinite(largest))
    factor = build.where(build.greater(largest, _LARGEST_KEY), build.divide(_LARGEST_KEY, largest), 1)
    stronger = build.minimum(mask, build.maximum(build.multiply(mask, _STRONGER), LOWEST_FINITE))
    stronger = build.where(hidden, stronger, mask)
    result = plain(key=build.where(is_undefined, 0, build.multiply(key, factor)), attention_mask=stronger)
    return build.where(_sees_any(op, build.not_(hidden), is_undefined), math.nan, result)


def _sees_any(op: ttir.Attention, visible: Tensor, marked: Tensor) -> Tensor:
    """For each query, whether it sees one of the marked keys, which are [batch, key heads, keys, 1]."""
    (batch, heads, _, _), (_, key_heads, keys, _) = op.shape, marked.shape
    users, own_heads, queries, _ = visible.shape
    marks = build.reshape(build.cast(marked, op.dtype), (batch, key_heads, 1, keys))
    marks = build.broadcast(marks, (batch, key_heads, heads // key_heads, keys))
    leading = () if users == own_heads == 1 else (batch, own_heads)
    visible = build.broadcast(build.cast(visible, op.dtype), (*(leading or (1, 1)), queries, keys))
    marks, visible = build.reshape(marks, (*leading, -1, keys)), build.reshape(visible, (*leading, queries, keys))
    counts = ttir.Matmul(marks, visible, op.dtype, transpose_b=True, precision="exact")
    return build.greater(build.reshape(counts, (batch, heads, queries, 1)), 0)
