"""Calls of kernels that users wrote."""

from ttc.dialects import ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware.errors import CompileError, DeviceError
from ttc.hardware.kernels.verify import verify
from ttc.passes.lower.forms import Forms, lowers


@lowers(ttir.KernelCall)
def kernel_call(forms: Forms, op: ttir.KernelCall) -> tuple[Tensor, ...]:
    try:
        verify(op.kernel.kernel, forms.context.chip)
    except DeviceError as error:
        raise CompileError(error.cause, location=error.location or op.source, remedy=error.remedy) from None
    return ttnn.GenericOp(tuple(map(forms.tiled, op.inputs)), op.kernel).results
