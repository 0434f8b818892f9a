"""Chooses the format in which the device keeps each weight."""

from ttc.dialects import ttir
from ttc.dialects.kit import Function
from ttc.hardware import dtypes
from ttc.passes.context import PassContext
from ttc.passes.statics import Statics
from ttc.passes.weights.gated import gated_products


def choose_weight_formats(function: Function, context: PassContext) -> None:
    precision = context.precision
    if precision.weights:
        statics, gated = Statics(function, context), gated_products(function.block)
        for op in list(function.block.walk()):
            if not isinstance(op, ttir.Matmul) or op.dtype in dtypes.HOST_ONLY or not dtypes.is_float(op.dtype):
                continue
            if op.b.rank == 2 and op.b in statics and op.precision != "exact":
                op.update(weight_format=precision.gated_weights if op in gated else precision.weights)
