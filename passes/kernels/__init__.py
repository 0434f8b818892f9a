"""Passes over kernels. They run as a kernel is built, and `ttc opt` runs them on kernels in text."""

from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.dtypes import bit_width
from ttc.hardware.kernels.ir import Kernel
from ttc.hardware.targets import Chip
from ttc.passes.context import PassContext
from ttc.passes.kernels.registers import assign_registers, lower_thread
from ttc.passes.kernels.threads import price, streaming_ns, with_threads

__all__ = [
    "GAIN",
    "assign_kernel_registers",
    "is_beyond_l1",
    "lower_thread",
    "make_threads",
    "price",
    "streaming_ns",
    "with_threads",
]

L1_SHARE = 1 / 16
GAIN = 1.05  # for less, ttnn's own call is kept, since its times have been measured


def is_beyond_l1(x: Tensor, chip: Chip) -> bool:
    """Kernels are priced against calls through DRAM. That is unfair to a tensor that may lie in L1 between calls."""
    return x.size * bit_width(x.dtype) / 8 >= L1_SHARE * chip.cores * chip.l1_bytes


def assign_kernel_registers(function: Function, context: PassContext) -> None:
    for op in function.block.walk():
        if isinstance(definition := getattr(op, "kernel", None), KernelDefinition):
            op.update(kernel=definition.rewritten(assign_registers))


def make_threads(function: Function, context: PassContext) -> None:
    """For the kernels that are only described so far. Every index of theirs is checked first."""
    made: dict[str, Kernel] = {}
    for op in function.block.walk():
        if (
            isinstance(definition := getattr(op, "kernel", None), KernelDefinition)
            and not definition.kernel.has_threads
        ):
            if (key := definition.kernel.encoded) not in made:
                made[key] = with_threads(definition.kernel, context.chip, checks=True)
            op.update(kernel=KernelDefinition.of(made[key]))
