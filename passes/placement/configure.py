"""Gives each matmul, convolution, pool and attention call a config, with its tensors where they are."""

from __future__ import annotations

from ttc.dialects import ttnn
from ttc.dialects.kit import Function, Op
from ttc.passes.context import PassContext
from ttc.passes.placement.semaphores import beside_semaphores
from ttc.passes.placement.tuner import CONFIGURABLE, Option, Tuner
from ttc.runtime.errors import CompileError
from ttc.runtime.hardware import rules

L1_SHARE = 0.75  # the rest is for the tensors that the decode calls keep in L1


def configure_ops(function: Function, context: PassContext) -> None:
    """Choose the config that the cost model favours, among those that ttnn accepts and that fit."""
    tuner = Tuner(beside_semaphores(context.chip, function))
    roomy = context.chip.l1_usable_bytes * L1_SHARE
    for op in function.block.walk():
        if isinstance(op, CONFIGURABLE):
            options = tuner.options(op, {})
            if not options:
                rules.check(op.record(), context.chip)  # names the cause, where no config could mend it
                raise CompileError(
                    f"no config of {op.name} fits in L1 for {', '.join(str(each.spec) for each in op.operands)}",
                    location=op.source,
                    remedy="Split the operation into smaller ones.",
                )
            configure(op, next((option for option in options if option.l1_bytes <= roomy), options[-1]))


def configure(op: Op, option: Option) -> None:
    if all(getattr(op, name) == value for name, value in option.changes.items()):
        return
    if isinstance(op, ttnn.Pool2d) and "num_slices" in option.changes["dram_slice_config"]:
        with op.before():  # a sliced pool gives [batch, height, width, channels]
            op.replace(ttnn.Reshape(op.clone(**option.changes), op.shape))
        op.erase()
    else:
        op.update(**option.changes)
