"""Passes over a kernel's threads. They run as a kernel is built, and `ttc opt` runs them on kernels in text."""

from ttc.dialects.kit import Function
from ttc.dialects.ttkernel import KernelDefinition, ThreadBuilder, recorded
from ttc.hardware.kernels.ir import Instruction
from ttc.passes.context import PassContext
from ttc.passes.kernels.registers import assign_registers


def lower_thread(builder: ThreadBuilder) -> tuple[Instruction, ...]:
    thread = builder.finish()
    assign_registers(thread)
    return recorded(thread, {})


def assign_kernel_registers(function: Function, context: PassContext) -> None:
    for op in function.block.walk():
        if isinstance(definition := getattr(op, "kernel", None), KernelDefinition):
            op.update(kernel=definition.rewritten(assign_registers))
