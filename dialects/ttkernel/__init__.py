"""TTKernel: the threads of a kernel. Its table of ops and its verifier are in `hardware/kernels/`, for the runtime."""

from ttc.dialects.ttkernel.builder import Operand, ThreadBuilder, recorded
from ttc.dialects.ttkernel.kernel import KernelDefinition
from ttc.dialects.ttkernel.ops import OPS, End, For, ThreadOp

__all__ = ["OPS", "End", "For", "KernelDefinition", "Operand", "ThreadBuilder", "ThreadOp", "recorded"]
