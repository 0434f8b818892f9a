"""Gives many cores the work that ttnn's own call would leave to one."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.passes.context import PassContext
from ttc.passes.decompose.long_rows import gather_from_long_row, share_row
from ttc.passes.decompose.selection import select
from ttc.passes.decompose.types import replace_each


def _unpadded(op: ttir.Slice) -> Tensor | None:
    match op.input:
        case ttir.Pad(x, padding) if not any(padding[::2]) and all(end <= n for end, n in zip(op.ends, x.shape)):
            return build.slice_(x, op.begins, op.ends, op.step)
    return None


def share_rows(function: Function, context: PassContext) -> None:
    """The normal form would undo the transposes, so no pass after this one may bring it back."""
    block = function.block
    sorts = (op for op in block.walk() if isinstance(op, ttir.Argsort))
    replace_each(block, sorts, functools.partial(select, context.chip), (_unpadded,))
    along = (op for op in block.walk() if isinstance(op, ttir.Reduction | ttir.AlongDimension))
    replace_each(block, along, functools.partial(share_row, context))
    gathers = (op for op in block.walk() if isinstance(op, ttir.Gather))
    replace_each(block, gathers, functools.partial(gather_from_long_row, context))
