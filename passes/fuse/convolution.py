"""A convolution takes in batch norm, bias and activation; means of windows become pools."""

from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.fuse.formulas import either_order, is_row
from ttc.passes.fuse.linear import ACTIVATION_NAMES
from ttc.passes.simplify.sinking import is_image
from ttc.passes.statics import Statics

MAX_STEPS = 6
POOLED_SIDE = 16
_CHANNEL_ARITHMETIC = ttir.Add | ttir.Subtract | ttir.Multiply | ttir.Div


def _is_open(x: Tensor, user: Tensor) -> bool:
    fits = isinstance(x, ttir.Conv2d) and not x.activation and x.dtype in NATIVE_FLOATS
    return fits and len(x.users) == 1 and x.owner is user.owner


def _channel_step(statics: Statics, op: Tensor) -> tuple[Tensor, Tensor] | None:
    """The image and the static vector that an op combines channel by channel."""
    if isinstance(op, _CHANNEL_ARITHMETIC):
        for image, row in either_order(op)[: 2 if isinstance(op, ttir.Commutative) else 1]:
            if (
                image.shape == op.shape
                and len(image.users) == 1
                and (is_row(row, op) or row.size == 1)
                and row in statics
            ):
                return image, row
    return None


def fold_channel_arithmetic(
    statics: Statics, op: ttir.Add | ttir.Subtract | ttir.Multiply | ttir.Div | ttir.Typecast
) -> Tensor | None:
    """conv(x, w, b) * s -> conv(x, w * s, b * s), and conv(x, w, b) + t -> conv(x, w, b + t)

    Flax does several such steps in float32, between two casts.
    """
    steps: list[tuple[Any, Tensor]] = []
    x = op.input if isinstance(op, ttir.Typecast) and len(op.input.users) == 1 else op
    while len(steps) < MAX_STEPS and (step := _channel_step(statics, x)):
        steps.insert(0, (type(x), step[1]))
        x = step[0]
    conv = x.input if isinstance(x, ttir.Typecast) and x.dtype == "float32" else x
    if not steps or not isinstance(conv, ttir.Conv2d) or conv.dtype != op.dtype or not _is_open(conv, op):
        return None
    if not all(operand in statics for operand in conv.operands[1:]):
        return None
    channels, weight, bias = (
        conv.shape[3],
        build.cast(conv.weight, "float32"),
        conv.bias and build.cast(conv.bias, "float32"),
    )
    for kind, row in steps:
        vector = build.broadcast(build.reshape(build.cast(row, "float32"), (-1,)), (channels,))
        if kind in (ttir.Add, ttir.Subtract):
            bias = build.elementwise(kind, bias or 0, vector)
        else:
            weight = build.elementwise(kind, weight, build.reshape(vector, (channels, 1, 1, 1)))
            bias = bias and build.elementwise(kind, bias, vector)
    is_scaled = any(kind in (ttir.Multiply, ttir.Div) for kind, _ in steps)
    return conv.clone(
        weight=build.cast(weight, op.dtype) if is_scaled else conv.weight, bias=bias and build.cast(bias, op.dtype)
    )


def fuse_convolution_activation(op: ttir.Relu | ttir.Silu | ttir.Sigmoid | ttir.Gelu | ttir.GeluTanh) -> Tensor | None:
    conv, name = op.input, ACTIVATION_NAMES[type(op)]
    return conv.clone(activation=name) if isinstance(conv, ttir.Conv2d) and _is_open(conv, op) else None


def fuse_average_pool(op: ttir.Div) -> Tensor | None:
    match op.lhs, op.rhs:
        case ttir.AvgPool2d(divisor=1) as pool, ttir.Full(count) if (
            1 <= count < 1 << 16 and count % 1 == 0 and len(pool.users) == 1
        ):
            return pool.clone(divisor=int(count))
    return None


def fuse_global_mean(op: ttir.Mean) -> Tensor | None:
    """A batch of small images lies as one column of pixels, and a mean would first pad each of their rows to a tile."""
    x = op.input
    is_small = x.rank == 4 and x.shape[0] > 1 and min(x.shape[1:3]) > 1 and max(x.shape[1:3]) <= POOLED_SIDE
    if not is_small or op.dim_arg != (1, 2) or not op.keep_dim or op.dtype != "bfloat16" or not is_image(x):
        return None
    return ttir.AvgPool2d(x, x.shape[1:3], (1, 1), (0, 0, 0, 0), x.shape[1] * x.shape[2])
