"""Finds the elementwise work that turns arguments into results, as an optimiser does."""

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Tensor


def find_updates(block: Block) -> set[Op]:
    """It is best done in the shape of the arguments, however much tiles pad it: then only the gradient is reshaped."""
    final: dict[Op, Tensor] = {}
    for op in reversed(block.body):
        if isinstance(op, ttir.Elementwise) and all(user in final or user is block.terminator for user in op.users):
            final[op] = op
    updates: set[Op] = set()
    for op, result in reversed(final.items()):
        if any(x.shape == result.shape and (x.producer is None or x in updates) for x in op.operands):
            updates.add(op)
    for op, result in final.items():
        if any(user in updates and final[user].shape == result.shape for user in result.users):
            updates.add(op)
    return updates
