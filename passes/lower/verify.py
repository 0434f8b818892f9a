"""Holds TTNN ops to what the library accepts."""

from ttc.dialects import ttnn
from ttc.dialects.kit import Function
from ttc.hardware.errors import CompileError, DeviceError
from ttc.passes.context import PassContext


def verify_ttnn(function: Function, context: PassContext) -> None:
    checked = set()
    for op in function.block.walk():
        if isinstance(op, ttnn.DeviceOp):
            key = (op.name, op.properties, *(value.spec for value in (*op.operands, *op.results)))
            if key not in checked:
                checked.add(key)
                try:
                    op.record().scratch(context.chip)
                except DeviceError as error:
                    raise CompileError(error.cause, location=error.location or op.source, remedy=error.remedy) from None
