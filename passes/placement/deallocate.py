"""Frees each tensor after its last use."""

from __future__ import annotations

from ttc.dialects import ttnn
from ttc.dialects.kit import Block, Function, Tensor
from ttc.passes.context import PassContext
from ttc.passes.lifetimes import blocks_of, is_freeable, uses


def deallocate_tensors(function: Function, context: PassContext) -> None:
    """Add a ttnn.deallocate after the last use of each tensor, in the block that defines it."""
    for block in list(blocks_of(function.block)):
        _deallocate_in(block)


def _deallocate_in(block: Block) -> None:
    *body, terminator = block
    seen = set(terminator.operands)
    for op in reversed(body):
        dying = [tensor for tensor in dict.fromkeys((*uses(op), *op.results)) if tensor not in seen]
        seen.update(dying)
        if dying and not isinstance(op, ttnn.Deallocate):
            with op.after():
                _free(dying, block)
    assert block.first
    with block.first.before():
        _free([argument for argument in block.arguments if argument not in seen], block)


def _free(tensors: list[Tensor], block: Block) -> None:
    for tensor in tensors:
        if tensor.owner is block and is_freeable(tensor):
            ttnn.Deallocate(tensor)
