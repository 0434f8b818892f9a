"""Passes over kernels. They run as a kernel is built, and `ttc opt` runs them on kernels in text."""

from ttc.dialects.kit import Function
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.kernels.ir import Kernel
from ttc.passes.context import PassContext
from ttc.passes.kernels.registers import assign_registers, lower_thread
from ttc.passes.kernels.threads import price, with_threads

__all__ = ["assign_kernel_registers", "lower_thread", "make_threads", "price", "with_threads"]


def assign_kernel_registers(function: Function, context: PassContext) -> None:
    for op in function.block.walk():
        if isinstance(definition := getattr(op, "kernel", None), KernelDefinition):
            op.update(kernel=definition.rewritten(assign_registers))


def make_threads(function: Function, context: PassContext) -> None:
    """For the kernels that are only described so far. Every index of theirs is checked first."""
    made: dict[str, Kernel] = {}
    for op in function.block.walk():
        if isinstance(definition := getattr(op, "kernel", None), KernelDefinition) and not definition.kernel.has_threads:
            if (key := definition.kernel.encoded) not in made:
                made[key] = with_threads(definition.kernel, context.chip, checks=True)
            op.update(kernel=KernelDefinition.of(made[key]))
