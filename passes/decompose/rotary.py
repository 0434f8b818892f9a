"""Rotary embeddings that the device's calls do not take."""

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.ops.rotary import InterleavedRotaryEmbedding
from ttc.hardware.targets import TILE
from ttc.hardware.values import formulas
from ttc.passes.context import PassContext


def _has_call(op: ttir.RotaryEmbedding) -> bool:
    _, heads, positions, size = op.shape
    if positions == 1 and heads > TILE:
        return False
    if op.interleaved:
        return size % TILE == 0 and size <= InterleavedRotaryEmbedding.most_size
    return not op.width and (size == TILE or size % (2 * TILE) == 0)


def needs_decomposing(op: Op) -> bool:
    return isinstance(op, ttir.RotaryEmbedding) and not (_has_call(op) and op.cos.dtype == op.dtype)


def _turned(op: ttir.RotaryEmbedding, x: Tensor) -> Tensor:
    """A product with a matrix of signs moves elements within tiles, and rounds none."""
    size, last = x.shape[-1], x.rank - 1
    if not op.interleaved and not op.width and size % (2 * TILE) == 0:
        first, second = build.slice_along(x, last, 0, size // 2), build.slice_along(x, last, size // 2)
        return build.concat([build.negate(second), first], last)
    signs = formulas.turned(np.eye(size, dtype=np.float32), op.interleaved, op.width)
    return ttir.Matmul(x, build.constant(signs.astype(dtypes.numpy_dtype(x.dtype))), x.dtype, precision="exact")


def decompose_rotary(context: PassContext, op: ttir.RotaryEmbedding) -> Tensor | None:
    """The calls take their angles in bfloat16."""
    if not needs_decomposing(op):
        return None
    if _has_call(op) and context.precision.rounds_angles:
        return op.clone(lambda x: build.cast(x, op.dtype))
    is_one_position = op.shape[2] == 1  # then a user's heads are the rows of a tile
    x, cos, sin = (build.reshape(x, (1, *x.shape[:2], -1)) if is_one_position else x for x in op.operands)
    straight, turned = (build.cast(each, cos.dtype) for each in (x, _turned(op, x)))
    total = build.add(build.multiply(straight, cos), build.multiply(turned, sin))
    return build.reshape(build.cast(total, op.dtype), op.shape)
