"""Copies of ops with their regions."""

from collections.abc import Iterable, Sequence

from ttc.dialects.kit.graph import Block, Op, Tensor, located


def copy_ops(ops: Iterable[Op], copies: dict[Tensor, Tensor]) -> None:
    """Copy ops to the cursor. `copies` maps old tensors to new ones, and grows; what it lacks stays as it is."""
    for op in ops:
        regions = {name: copy_blocks(op, copies) for name, field in op.fields.items() if field.kind == "regions"}
        with located(op.location):
            copy = op.clone(lambda value: copies.get(value, value), **regions)
        for old, new in zip(op.results, copy.results):
            copies[old] = old.successor = new


def copy_blocks(op: Op, copies: dict[Tensor, Tensor]) -> tuple[Block, ...]:
    blocks = []
    for old in op.blocks:
        with Block.build([argument.spec for argument in old.arguments]) as new:
            copies.update(zip(old.arguments, new.arguments))
            copy_ops(old, copies)
        blocks.append(new)
    return tuple(blocks)


def inline(block: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Copy a block's ops to the cursor, and give its results."""
    copies: dict[Tensor, Tensor] = dict(zip(block.arguments, arguments))
    copy_ops(block.body, copies)
    return [copies.get(result, result) for result in block.results]
