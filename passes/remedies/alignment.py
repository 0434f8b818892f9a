"""Copies to DRAM the operands in L1 that would make ttnn read another operand to a misaligned address."""

from ttc.dialects import ttnn
from ttc.dialects.kit import Function
from ttc.passes.context import PassContext


def align_reads(function: Function, context: PassContext) -> None:
    """Comes after placement, which decides where the operands lie."""
    calls = (op for op in function.block.walk() if isinstance(op, ttnn.DeviceOp))
    for op in [op for op in calls if any(x.spec.memory.buffer == "l1" for x in op.operands[:-1])]:
        while misaligning := op.record().misaligning_inputs:
            operand = op.operands[misaligning[0]]
            with op.before():
                op.swap_operand(operand, ttnn.ToMemoryConfig(operand))
