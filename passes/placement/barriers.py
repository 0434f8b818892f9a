"""Removes optimization barriers, once no later pass would merge or reorder ops across them."""

from ttc.dialects import ttcore
from ttc.dialects.kit import Function, remove_dead
from ttc.passes.context import PassContext


def drop_barriers(function: Function, context: PassContext) -> None:
    barriers = [op for op in function.block.walk() if isinstance(op, ttcore.Barrier)]
    for op in barriers:
        for result, operand in zip(op.results, op.inputs):
            result.replace(operand)
        op.erase()
    if barriers:
        remove_dead(function.block)
