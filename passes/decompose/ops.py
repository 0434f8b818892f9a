"""Ops that become simpler ops, where the device's own does not cover them."""

import functools
import math
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Op, Tensor, rewrite
from ttc.dialects.ttir import build
from ttc.hardware import dtypes, shapes
from ttc.hardware.ops.movement import CONCAT_MOST_TENSORS
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import round_up
from ttc.passes.context import PassContext
from ttc.passes.decompose import user_groups
from ttc.passes.decompose.integer_products import decompose_integer_matmul
from ttc.passes.decompose.parts import is_split, split_matmul
from ttc.passes.decompose.rotary import decompose_rotary, needs_decomposing
from ttc.passes.decompose.sliding_windows import in_blocks
from ttc.passes.decompose.tables import is_long_lookup, look_up_bytes
from ttc.passes.legalize.updates import spell_out_write
from ttc.passes.native import convolution_format, runs_natively
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.sliding import slide
from ttc.passes.statics import Statics

MAX_TAPS = 128  # of a window that is summed tap by tap
MAX_PATCHES = 1 << 26  # elements that a precise convolution splits at once; each takes some 30 bytes


def decompose_update_slice(op: ttir.UpdateSlice) -> Tensor:
    size = op.patch.shape[op.dim]
    positions, start = build.iota(op.shape[op.dim], op.dim, op.rank), build.reshape(op.start, ())
    if size == 1:
        return build.where(build.equal(positions, start), op.patch, op.input)
    offsets = build.subtract(positions, start)
    clamped = build.clamp(offsets, 0, size - 1)
    return build.where(build.equal(offsets, clamped), ttir.Gather(op.patch, clamped, op.dim), op.input)


def decompose_concat(op: ttir.Concat) -> Tensor | None:
    """ttnn joins many tensors in batches too. Doing it here spares later passes a walk over all parts for each one."""
    if len(op.inputs) <= CONCAT_MOST_TENSORS:
        return None
    batches = [op.inputs[first : first + TILE] for first in range(0, len(op.inputs), TILE)]  # so each fills its tiles
    return build.concat([build.concat(batch, op.dim) for batch in batches], op.dim)


def _edges(padding: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(0, 0), padding[:2], padding[2:], (0, 0)]


def decompose_convolution(statics: Statics, context: PassContext, op: ttir.Conv2d) -> Tensor | None:
    """ttnn.conv2d rearranges its weights on the host, so computed ones go through patches and a matmul.

    So does a precise convolution, since ttnn.conv2d cuts its partial sums to 11 bits.
    """
    has_weights = all(x in statics for x in op.operands[1:])
    if is_split(context, op) and not (has_weights and context.precision.weights):
        if smaller := _channel_by_channel(op) or _in_halves(op):
            return smaller
    elif has_weights and runs_natively(op, context):
        return None
    (batch, *size, out), (_, channels, *window), groups = op.shape, op.weight.shape, op.groups
    image = build.pad(op.input, 0, _edges(op.padding))
    if groups > 1:
        image = build.permute(build.reshape(image, (*image.shape[:3], groups, channels)), (3, 0, 1, 2, 4))
        image = build.reshape(image, (groups * batch, *image.shape[2:]))
    if sum(window) <= math.prod(size):
        for d in (2, 1):
            taps = [
                _strided(image, d, tap * op.dilation[d - 1], size[d - 1], op.stride[d - 1])
                for tap in range(window[d - 1])
            ]
            image = build.concat(taps, 3)
    else:  # the gradient of a weight has a large window in few places
        for d in (2, 1):
            places = [
                _strided(image, d, i * op.stride[d - 1], window[d - 1], op.dilation[d - 1]) for i in range(size[d - 1])
            ]
            image = build.concat([_window_to_channels(place, d) for place in places], d)
    stacked = (groups,) if groups > 1 else ()
    patches = build.reshape(image, (*stacked, batch * math.prod(size), -1))
    weight = build.swap_last(build.reshape(build.permute(op.weight, (0, 2, 3, 1)), (*stacked, out // groups, -1)))
    narrow = (
        convolution_format(context, op) if has_weights and groups == 1 and op.dtype in dtypes.NATIVE_FLOATS else None
    )
    numerics: dict[str, Any] = {"weight_format": narrow} if narrow else {"precision": op.precision}
    if groups == 1 and (op.bias or op.activation):
        linear = ttir.Linear(patches, weight, op.dtype, bias=op.bias, activation=op.activation, **numerics)
        return build.reshape(linear, op.shape)
    result: Tensor = ttir.Matmul(patches, weight, op.dtype, **numerics)
    result = build.reshape(build.permute(result, (1, 0, 2)) if groups > 1 else result, op.shape)
    return _finish(op, result)


def _finish(op: ttir.Conv2d, result: Tensor) -> Tensor:
    result = build.add(result, op.bias) if op.bias else result
    return ttir.ACTIVATIONS[op.activation](result) if op.activation else result


def _channel_by_channel(op: ttir.Conv2d) -> Tensor | None:
    """A depthwise convolution on the vector unit, which keeps all of float32."""
    (_, *size, out), (_, channels, *window) = op.shape, op.weight.shape
    if channels > 1 or not 1 < op.groups == out or math.prod(window) > MAX_TAPS:
        return None
    image, weight = build.pad(build.cast(op.input, "float32"), 0, _edges(op.padding)), build.cast(op.weight, "float32")
    weight, terms = build.permute(weight, (2, 3, 1, 0)), []
    for column in range(window[1]):
        columns = _strided(image, 2, column * op.dilation[1], size[1], op.stride[1])
        for row in range(window[0]):
            tap = build.slice_(weight, (row, column, 0, 0), (row + 1, column + 1, 1, out))
            terms.append(build.multiply(_strided(columns, 1, row * op.dilation[0], size[0], op.stride[0]), tap))
    return _finish(op, build.cast(functools.reduce(build.add, terms), op.dtype))


def _in_halves(op: ttir.Conv2d) -> Tensor | None:
    """Half of the images, or of the rows, at a time, where the parts of all patches would crowd DRAM."""
    (batch, rows, columns, _), (_, channels, height, width) = op.shape, op.weight.shape
    if batch * rows * columns * op.groups * round_up(channels * height * width, TILE) <= MAX_PATCHES:
        return None
    if batch > 1:
        images = build.slice_along(op.input, 0, 0, batch // 2), build.slice_along(op.input, 0, batch // 2)
        return build.concat([op.clone(input=half) for half in images], 0)
    if rows == 1:
        return None
    image, reach = build.pad(op.input, 0, _edges(op.padding)), (height - 1) * op.dilation[0] + 1
    spans = (0, rows // 2 - 1), (rows // 2, rows - 1)
    bands = (build.slice_along(image, 1, first * op.stride[0], last * op.stride[0] + reach) for first, last in spans)
    return build.concat([op.clone(input=band, padding=(0, 0, 0, 0)) for band in bands], 1)


def _strided(x: Tensor, dimension: int, begin: int, count: int, step: int) -> Tensor:
    return build.slice_along(x, dimension, begin, begin + (count - 1) * step + 1, step)


def _window_to_channels(image: Tensor, dimension: int) -> Tensor:
    shape = (*shapes.resized(image.shape, dimension, 1)[:3], -1)
    return build.reshape(build.permute(image, (0, 2, 1, 3)) if dimension == 1 else image, shape)


def decompose_pool(context: PassContext, op: ttir.Pool2d) -> Tensor | None:
    if runs_natively(op, context):
        return None
    is_max = isinstance(op, ttir.MaxPool2d)
    combine = build.maximum if is_max else build.add
    values = [build.pad(op.input, -math.inf if is_max else 0, _edges(op.padding))]
    for d in (2, 1):
        values = slide(values, lambda a, b: [combine(a[0], b[0])], d, op.kernel[d - 1], op.stride[d - 1], 1)
    return build.divide(values[0], op.divisor) if isinstance(op, ttir.AvgPool2d) else values[0]


def _may_decompose(op: Op) -> bool:
    if needs_decomposing(op) or is_long_lookup(op) or (isinstance(op, ttir.Attention) and op.window):
        return True
    if isinstance(op, ttir.Matmul):
        return bool(op.precision) or not dtypes.is_float(op.dtype)
    return isinstance(
        op, ttir.UpdateSlice | ttir.UpdateWindow | ttir.Conv2d | ttir.Pool2d
    ) or user_groups.has_many_users(op)


def decompose_ops(function: Function, context: PassContext) -> None:
    block = function.block
    if any(map(_may_decompose, block.walk())):
        statics = Statics(function, context)
        convolution = functools.partial(decompose_convolution, statics, context)
        product, pool = (functools.partial(pattern, context) for pattern in (split_matmul, decompose_pool))
        writes = spell_out_write, decompose_update_slice
        heads = functools.partial(decompose_rotary, context), in_blocks, *user_groups.PATTERNS
        rewrite(
            block, (*NORMAL_FORM, *writes, *heads, decompose_integer_matmul, convolution, product, pool, look_up_bytes)
        )
    if any(isinstance(op, ttir.Concat) and len(op.inputs) > CONCAT_MOST_TENSORS for op in block.walk()):
        rewrite(block, (decompose_concat,))
