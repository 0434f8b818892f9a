"""PyTorch gives zeros for a row of attention that sees no key, by a selection after the attention."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.context import PassContext


def zero_rows_after_joining(context: PassContext, op: ttir.ConcatenateHeads) -> Tensor | None:
    """concatenate_heads(where(blind, 0, attention)) -> where(blind, 0, concatenate_heads(attention))

    Attention can then join its heads itself. Finite values are multiplied instead, which block floats can be too.
    """
    match op.input:
        case ttir.Where(blind, ttir.Full(0), ttir.Attention() as heads) if len(op.input.users) == 1:
            batch, count, queries, size = (blind := build.compact(blind)).shape
            if count == size == 1:
                blind, joined = build.reshape(blind, (batch, queries, 1)), ttir.ConcatenateHeads(heads)
                if context.assumes_finite:
                    return build.multiply(joined, build.cast(build.not_(blind), op.dtype))
                return build.where(blind, 0, joined)
    return None
