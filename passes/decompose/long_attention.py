"""Attention over so many positions that its operands do not fit in L1 takes one head at a time.

Heads that lie side by side in a row must be copied apart for ttnn. All at once, those copies would double the DRAM.
"""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import Shape, stored_bytes
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.views import View, heads_in_rows

_MIN_TILES_A_CORE = 8  # of one head's queries; with fewer, a call for each head would leave cores idle


def _head(view: View, shape: Shape, index: int) -> Tensor:
    batch, _, positions, size = shape
    start = view.offset + index * size
    return build.slice_along(build.reshape(view.source, (batch, 1, positions, -1)), 3, start, start + size)


def _pays(chip: Chip, op: ttir.Attention, views: list[View]) -> bool:
    """The copy that first puts heads in rows is made up for only where each sequence is long."""
    batch, _, positions, size = op.shape
    is_large = sum(stored_bytes(x.spec) for x in op.operands) > chip.cores * chip.l1_usable_bytes
    are_in_rows = all(view.source.shape[-1] > size for view in views)
    return is_large and positions * (batch if are_in_rows else 1) >= _MIN_TILES_A_CORE * TILE * chip.cores


def _by_head(chip: Chip, joined: ttir.ConcatenateHeads) -> Tensor | None:
    op = joined.input
    if not isinstance(op, ttir.Attention) or len(op.users) > 1 or op.attention_mask or op.last:
        return None
    heads, operands = op.shape[1], (op.query, op.key, op.value)
    views = [view for x in operands if (view := heads_in_rows(x))]
    if len(views) < len(operands) or not _pays(chip, op, views):
        return None
    parts = []
    for at in range(heads):
        query, key, value = (_head(view, x.shape, at * x.shape[1] // heads) for view, x in zip(views, operands))
        parts.append(op.clone(query=query, key=key, value=value))
    return build.reshape(build.concat(parts, 3), joined.shape)


def split_long_attention(function: Function, context: PassContext) -> None:
    found = [op for op in function.block.walk() if isinstance(op, ttir.ConcatenateHeads)]
    replace_each(function.block, found, functools.partial(_by_head, context.chip), NORMAL_FORM)
