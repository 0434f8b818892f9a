"""Gives each matmul, convolution, pool and attention call a config, with its tensors where they are."""

from __future__ import annotations

from typing import Any

from ttc.dialects import ttnn
from ttc.dialects.kit import Function
from ttc.hardware.errors import CompileError
from ttc.passes.context import PassContext
from ttc.passes.placement.semaphores import beside_semaphores
from ttc.passes.placement.tuner import Option, Tuner

L1_SHARE = 0.75  # the rest is for the tensors that the decode calls keep in L1


def configure_ops(function: Function, context: PassContext) -> None:
    """Choose the config that the cost model favours, among those that ttnn accepts and that fit."""
    tuner = Tuner(beside_semaphores(context.chip, function))
    roomy = context.chip.l1_usable_bytes * L1_SHARE
    for op in function.block.walk():
        if isinstance(op, ttnn.DeviceOp) and op.definition.tuned:
            options = tuner.options(op, {})
            if not options:
                op.record().scratch(context.chip)  # names the cause, where no config could mend it
                raise CompileError(
                    f"no config of {op.name} fits in L1 for {', '.join(str(each.spec) for each in op.operands)}",
                    location=op.source,
                    remedy="Split the operation into smaller ones.",
                )
            configure(op, next((option for option in options if option.l1_bytes <= roomy), options[-1]))


def configure(op: Any, option: Option) -> None:
    changes = {name: getattr(option.call, name) for name in (*option.call.tuned, *option.call.consumed_by)}
    if all(getattr(op, name) == value for name, value in changes.items()):
        return
    with op.before():
        configured = op.clone(**changes).place(op.spec.memory)
        # A sliced pool gives [batch, height, width, channels].
        op.replace(configured if configured.shape == op.shape else ttnn.Reshape(configured, op.shape))
    op.erase()
