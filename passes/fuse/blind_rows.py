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
                return _zeroed(context, ttir.ConcatenateHeads(heads), build.reshape(blind, (batch, queries, 1)))
    return None


def zero_users_after_joining(context: PassContext, op: ttir.Reshape) -> Tensor | None:
    """The same in decoding, where a reshape joins the heads."""
    match op.input:
        case ttir.Where(blind, ttir.Full(0), ttir.Attention() as heads) if len(op.input.users) == 1:
            (users, *_), blind = heads.shape, build.compact(blind)
            if heads.shape[2] == 1 and blind.size == blind.shape[0] and op.size == users * op.shape[-1]:
                rows = _zeroed(context, build.reshape(heads, (users, -1)), build.reshape(blind, (-1, 1)))
                return build.reshape(rows, op.shape)
    return None


def _zeroed(context: PassContext, rows: Tensor, blind: Tensor) -> Tensor:
    if context.assumes_finite:
        return build.multiply(rows, build.cast(build.not_(blind), rows.dtype))
    return build.where(blind, 0, rows)
