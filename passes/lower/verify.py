"""Holds TTNN ops to what the library accepts."""

from ttc.dialects.kit import Function
from ttc.passes.context import PassContext
from ttc.runtime.errors import CompileError, DeviceError
from ttc.runtime.hardware import rules


def verify_ttnn(function: Function, context: PassContext) -> None:
    checked = set()
    for op in function.block.walk():
        if op.name.startswith("ttnn."):
            key = (op.name, op.properties, *(value.spec for value in (*op.operands, *op.results)))
            if key not in checked:
                checked.add(key)
                try:
                    rules.check(op.record(), context.chip)
                except DeviceError as error:
                    raise CompileError(error.cause, location=error.location or op.source, remedy=error.remedy) from None
