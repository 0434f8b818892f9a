"""Drops the casts around an op that computes in float32 inside anyway."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS

_WIDE_INSIDE = ttir.Norm | ttir.Softmax | ttir.Sum | ttir.Mean | ttir.Gelu | ttir.GeluTanh | ttir.Silu


def fuse_casts(op: ttir.Typecast) -> Tensor | None:
    """bfloat16(f(float32(x))) -> f(x)"""
    x = op.input
    if isinstance(x, ttir.Reshape) and len(x.users) == 1:
        x = x.input
    if (op.dtype, x.dtype) != ("bfloat16", "float32") or len(x.users) != 1 or x.owner is not op.block:
        return None
    if isinstance(x, ttir.Matmul) and x.a.dtype == x.b.dtype == "bfloat16":
        return build.reshape(x.clone(dtype="bfloat16"), op.shape)
    if isinstance(x, _WIDE_INSIDE) and isinstance(x.input, ttir.Typecast) and x.input.input.dtype == "bfloat16":
        return build.reshape(x.clone(input=x.input.input), op.shape)
    return None


def fuse_mean(op: ttir.Div | ttir.Multiply) -> Tensor | None:
    """sum(x) / count -> mean(x). A channels-first model reshapes the sums of its pixels before it divides them."""
    match op.lhs, op.rhs:
        case ttir.Reshape(ttir.Sum(x, (1, 2)) as total) as sums, ttir.Full(number) if isinstance(op, ttir.Div):
            is_alone = len(total.users) == len(sums.users) == 1 and sums.shape == op.shape
            if is_alone and op.dtype in NATIVE_FLOATS and number == x.size // total.size:
                return build.reshape(ttir.Mean(x, (1, 2)), op.shape)
        case ttir.Sum(x, dimensions) as total, ttir.Full(number) if op.dtype in NATIVE_FLOATS and len(total.users) == 1:
            count = x.size // total.size
            if number == (count if isinstance(op, ttir.Div) else build.number(1 / count, op.dtype)):
                return ttir.Mean(x, dimensions)
    return None
