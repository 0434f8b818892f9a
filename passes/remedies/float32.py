"""Softmax and norms of float32, as the reductions and elementwise ops that they are made of."""

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.remedies.widening import widened


def _softmax(op: ttir.Softmax | ttir.LogSoftmax) -> Tensor:
    x, along = op.input, (op.dimension % op.rank,)
    if isinstance(op, ttir.LogSoftmax) or op.numericStable:
        x = build.subtract(x, ttir.Max(x, along))
    weights = ttir.Exp(x)
    total = ttir.Sum(weights, along)
    if isinstance(op, ttir.LogSoftmax):
        return build.subtract(x, ttir.Log(total))
    return build.multiply(weights, build.divide(1, total)) if x is not op.input else build.divide(weights, total)


def _norm(op: ttir.Norm) -> Tensor:
    x, along = op.input, (op.rank - 1,)
    if isinstance(op, ttir.LayerNorm):
        x = build.subtract(x, ttir.Mean(x, along))
    x = build.multiply(x, ttir.Rsqrt(build.add(ttir.Mean(build.multiply(x, x), along), op.epsilon)))
    x = build.multiply(x, widened(op.weight)) if op.weight else x
    return build.add(x, widened(op.bias)) if op.bias else x


def _spelled_out(op: ttir.Softmax | ttir.LogSoftmax | ttir.Norm) -> Tensor | None:
    """The matrix unit, on which ttnn's softmax and norms subtract and multiply, keeps 10 bits of a float32."""
    if op.dtype != "float32":
        return None
    return _norm(op) if isinstance(op, ttir.Norm) else _softmax(op)


def spell_out_float32(function: Function, context: PassContext) -> None:
    if not context.precision.keeps_float32:
        return
    kinds = ttir.Softmax | ttir.LogSoftmax | ttir.Norm
    replace_each(function.block, (op for op in function.block.walk() if isinstance(op, kinds)), _spelled_out)
