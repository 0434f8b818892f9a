"""What ttnn's calls take. The stages before the lowering ask here, so that they leave only ops that it can lower."""

import math
from dataclasses import replace
from typing import Any

from ttc.dialects import ttcore, ttir, ttnn
from ttc.dialects.kit import Tensor
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.ops.convolution import ConvConfig
from ttc.hardware.ops.settings import ComputeConfig
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import DRAM, STAGED, Shape, TensorSpec
from ttc.passes.context import PassContext

MAX_HEAD_SIZE = 512
MAX_SUMMED_PIXELS = 1 << 14  # of a batch: one product goes through them in turn, with a row for each image
# A layer whose matrix has so few rows or columns has no spare ones over which rounding errors could cancel, and its
# weight is too small to wait for. In ResNet-50 such layers would cause most of the error of bfloat8_b.
FEW_CHANNELS = 64
_BLOCK_FIDELITIES = {"bfloat8_b": "HiFi2", "bfloat4_b": "LoFi"}  # the fewest passes that read all of a right operand


def is_decoding(heads: Shape) -> bool:
    """The decoding calls keep one user's heads in one row of tiles, on a core of its own."""
    users, count, positions, size = heads
    return positions == 1 and users <= TILE and count <= TILE and size % TILE == 0


def compute_config(context: PassContext, *factors: Tensor) -> ComputeConfig:
    """Products of `factors` are exact unless the user asks for less, and sums are kept in float32."""
    fidelity = context.math_fidelity if factors else "HiFi4"
    if fidelity == "auto":
        fidelity = _BLOCK_FIDELITIES.get(factors[-1].dtype, context.precision.math_fidelity)
    return ComputeConfig(math_fidelity=fidelity, math_approx_mode=False, fp32_dest_acc_en=True, packer_l1_acc=True)


def convolution_format(context: PassContext, op: ttir.Conv2d) -> str | None:
    """Of its weight on the device, where that is not the usual one."""
    sides = op.input.shape[3] * math.prod(op.weight.shape[2:]), op.shape[3]
    return (min(sides) > FEW_CHANNELS and context.precision.convolution_weights) or None


def window_call(op: ttir.Conv2d | ttir.Pool2d, context: PassContext, image: Tensor, *staged: Any) -> ttnn.SlidingWindow:
    batch, height, width, channels = op.input.shape
    if isinstance(op, ttir.Conv2d):
        weight, bias = staged[0], staged[1] if op.bias else None
        sizes = channels, op.shape[3], batch, height, width
        window = op.weight.shape[2:], op.stride, op.padding, op.dilation, op.groups
        config = compute_config(context, image, weight)
        compressed = ConvConfig(weights_dtype=narrow) if (narrow := convolution_format(context, op)) else None
        if narrow and context.math_fidelity == "auto":
            config = replace(config, math_fidelity=_BLOCK_FIDELITIES[narrow])
        return ttnn.Conv2d(
            image, weight, *sizes, *window, op.dtype, bias, op.activation, compressed, compute_config=config
        )
    fields = image, batch, height, width, channels, op.kernel, op.stride, op.padding
    return (
        ttnn.AvgPool2d(*fields, divisor_override=op.divisor, compute_kernel_config=compute_config(context))
        if isinstance(op, ttir.AvgPool2d)
        else ttnn.MaxPool2d(*fields)
    )


def window_operands(op: ttir.Conv2d | ttir.Pool2d) -> list[TensorSpec]:
    image = TensorSpec((1, 1, op.input.size // op.input.shape[3], op.input.shape[3]), op.dtype, "tile", DRAM)
    staged = [x.shape if x.rank == 4 else (1, 1, 1, x.size) for x in op.operands[1:]]
    return [image, *(TensorSpec(shape, op.dtype, "row_major", STAGED) for shape in staged)]


def is_mean_by_product(op: ttir.AvgPool2d) -> bool:
    """ttnn would pool whole images row by row. A product with zeros and ones adds their pixels where they lie."""
    batch, height, width, _ = op.input.shape
    is_global = op.kernel == (height, width) and not any(op.padding) and op.dtype == "bfloat16"
    return is_global and batch > 1 and batch * height * width <= MAX_SUMMED_PIXELS


def runs_natively(op: ttir.Conv2d | ttir.Pool2d, context: PassContext) -> bool:
    """Builds the call on trial, for a pattern to drop."""
    if op.dtype not in NATIVE_FLOATS:
        return False
    if isinstance(op, ttir.AvgPool2d) and is_mean_by_product(op):
        return True
    operands = [ttcore.Load(x, spec) for x, spec in zip(op.operands, window_operands(op))]
    return window_call(op, context, *operands).record().fits(context.chip)


def takes_decoding_attention(op: ttir.Attention) -> bool:
    users, _, queries, _ = op.shape
    return queries == 1 and users <= TILE and op.key.shape[2] % TILE == 0 and not op.is_causal
