"""dot_general and convolution."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from jaxlib.mlir.dialects import stablehlo

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.legalize import transposed
from ttc.passes.legalize.reader import Source, handles

LEAST_BATCH = 8  # for kernels on images by pixel, where the batch is padded to a tile
Sides = tuple[Sequence[int], Sequence[int]]  # of a factor: its batch dimensions, and those that are contracted


def _factors(op: Source) -> tuple[Tensor, Tensor]:
    """The operands in the result's type. The matrix unit can widen bfloat16 itself."""
    lhs, rhs = op.operands
    if lhs.dtype == rhs.dtype == "bfloat16" and op.spec.dtype == "float32" and op.name != "stablehlo.convolution":
        return lhs, rhs
    return build.cast(lhs, op.spec.dtype), build.cast(rhs, op.spec.dtype)


def _precision(op: Source) -> str | None:
    """What the op asks for beyond the matrix unit's own precision, which serves bfloat16 and narrower results."""
    asked = " ".join(op.attribute("precision_config", ()))
    precision = "highest" if "HIGHEST" in asked else "high" if "HIGH" in asked else None
    if "algorithm" in op.handle.attributes:
        algorithm = stablehlo.DotAlgorithm(op.raw("algorithm"))
        types = {str(algorithm.lhs_precision_type), str(algorithm.rhs_precision_type)}
        if types & {"f32", "f64"} or algorithm.num_primitive_operations > 1:
            precision = "high" if types == {"bf16"} and algorithm.num_primitive_operations <= 3 else "highest"
    return {"float32": precision, "float16": precision and "high"}.get(op.spec.dtype)


@handles("dot")
def dot(op: Source) -> Tensor:
    return _contract(op, ([], [op.operands[0].rank - 1]), ([], [0]))


@handles("dot_general")
def dot_general(op: Source) -> Tensor:
    numbers = stablehlo.DotDimensionNumbers(op.raw("dot_dimension_numbers"))
    left = numbers.lhs_batching_dimensions, numbers.lhs_contracting_dimensions
    return _contract(op, left, (numbers.rhs_batching_dimensions, numbers.rhs_contracting_dimensions))


def _contract(op: Source, left: Sides, right: Sides) -> Tensor:
    return contract(*_factors(op), left, right, op.spec.shape, op.spec.dtype, _precision(op))


def contract(
    lhs: Tensor, rhs: Tensor, left: Sides, right: Sides, shape: Shape, dtype: str, precision: str | None = None
) -> Tensor:
    if lhs.size == 0:
        return build.full(0, shape, dtype)
    batch, inner = [lhs.shape[d] for d in left[0]], math.prod(lhs.shape[d] for d in left[1])
    rows, columns = (
        [d for d in range(x.rank) if d not in (*dims[0], *dims[1])] for x, dims in ((lhs, left), (rhs, right))
    )
    a, b = build.permute(lhs, [*left[0], *rows, *left[1]]), build.permute(rhs, [*right[0], *right[1], *columns])
    if math.prod(batch) > 1:
        a, b = build.reshape(a, (*batch, -1, inner)), build.reshape(b, (*batch, inner, -1))
    else:
        in_order = rows == list(range(len(rows))) and len(rows) <= 3  # then its rows keep their dimensions
        a = build.reshape(a, (*(lhs.shape[: len(rows)] if rows and in_order else [-1]), inner))
        b = build.reshape(b, (inner, -1))
    if inner == 1:
        return build.reshape(build.multiply(build.cast(a, dtype), build.cast(b, dtype)), shape)
    return build.reshape(ttir.Matmul(a, b, dtype, precision=precision), shape)


@dataclass(frozen=True)
class Geometry:
    strides: Shape
    padding: Sequence[tuple[int, int]]
    dilations: Shape
    groups: int
    precision: str | None


@handles("convolution")
def convolution(op: Source) -> Tensor:
    (lhs, rhs), numbers = _factors(op), stablehlo.ConvDimensionNumbers(op.raw("dimension_numbers"))
    if rhs.size == 0 or lhs.size == 0:
        return build.full(0, op.spec.shape, op.spec.dtype)
    image_order = [numbers.input_batch_dimension, *numbers.input_spatial_dimensions, numbers.input_feature_dimension]
    features = numbers.kernel_output_feature_dimension, numbers.kernel_input_feature_dimension
    image, kernel = build.permute(lhs, image_order), build.permute(rhs, [*features, *numbers.kernel_spatial_dimensions])
    rank = image.rank - 2
    strides, spacing, dilations = (
        op.attribute(name, (1,) * rank) for name in ("window_strides", "lhs_dilation", "rhs_dilation")
    )
    padding = op.attribute("padding", [(0, 0)] * rank)
    kernel = build.reverse(kernel, [2 + d for d, flag in enumerate(op.attribute("window_reversal", ())) if flag])
    order = [numbers.output_batch_dimension, *numbers.output_spatial_dimensions, numbers.output_feature_dimension]
    groups, batch_groups = op.attribute("feature_group_count"), op.attribute("batch_group_count")
    geometry = Geometry(strides, padding, dilations, groups, _precision(op))
    is_plain = rank == 2 and max(*strides, *dilations, groups, batch_groups) == 1 and min(map(min, padding)) >= 0
    if is_plain and max(spacing) > 1 and image.shape[0] >= LEAST_BATCH and op.spec.size:
        edges = (*padding[0], *padding[1])
        spaced = ttir.SpacedConv2d(
            image, kernel, strides, edges, dilations, 1, precision=geometry.precision, spacing=spacing
        )
        return build.unpermute(spaced, order)
    return with_spacing(image, kernel, geometry, spacing, batch_groups, order, op.spec.shape)


def spell_out_spacing(op: ttir.SpacedConv2d) -> Tensor:
    geometry = Geometry(op.stride, [op.padding[:2], op.padding[2:]], op.dilation, op.groups, op.precision)  # type: ignore[list-item]
    op.require(not op.bias and not op.activation, "takes no bias and no activation")
    return with_spacing(op.input, op.weight, geometry, op.spacing, 1, range(4), op.shape)


def with_spacing(
    image: Tensor,
    kernel: Tensor,
    geometry: Geometry,
    spacing: Shape,
    batch_groups: int,
    order: Sequence[int],
    shape: Shape,
) -> Tensor:
    """The result has `shape`, which `order` permutes to [batch, ..., out]."""
    (strides, padding, dilations, groups, _), rank = dataclasses.astuple(geometry), image.rank - 2
    is_transposed = max(spacing, default=1) > 1 == max(*strides, *dilations, batch_groups)
    if is_transposed and transposed.has_phases(image, kernel, spacing, padding):

        def convolve(part: Tensor, taps: Tensor, edges: transposed.Padding) -> Tensor:
            return _convolve(part, taps, dataclasses.replace(geometry, padding=edges))

        if groups == 1 and kernel.shape[0] % TILE == 0:
            return build.unpermute(transposed.by_phases(image, kernel, spacing, padding, convolve), order)
        larger = build.unpermute(transposed.by_shuffle(image, kernel, spacing, padding, convolve), order)
        starts = dict(zip(order[1:], transposed.first_pixels(kernel, spacing, padding)))
        begins = [starts.get(d, 0) for d in range(larger.rank)]
        return build.slice_(larger, begins, [begin + size for begin, size in zip(begins, shape)])
    if any(step > 1 for step in spacing) or any(edge < 0 for pair in padding for edge in pair):
        image = build.pad(image, 0, [(0, 0), *padding, (0, 0)], [0, *(step - 1 for step in spacing), 0])
        padding = [(0, 0)] * rank
    if batch_groups > 1:  # move the groups from the batch to the features
        split = build.reshape(image, (batch_groups, -1, *image.shape[1:]))
        moved = build.permute(split, [*range(1, rank + 2), 0, rank + 2])
        image, groups = build.reshape(moved, (*moved.shape[:-2], -1)), batch_groups
    return build.unpermute(
        _convolve(image, kernel, dataclasses.replace(geometry, padding=padding, groups=groups)), order
    )


def _convolve(image: Tensor, kernel: Tensor, geometry: Geometry) -> Tensor:
    """[batch, ..., in] with [out, in / groups, ...]. Other ranks than 2 are made from rank 2."""
    strides, padding, dilations, groups, precision = dataclasses.astuple(geometry)
    if len(strides) == 2:
        return ttir.Conv2d(image, kernel, strides, (*padding[0], *padding[1]), dilations, groups, precision=precision)
    if len(strides) < 2:
        image = build.reshape(image, (image.shape[0], 1, *image.shape[1:]))
        kernel = build.reshape(kernel, (*kernel.shape[:2], 1, *kernel.shape[2:]))
        lifted = Geometry((1, *strides), [(0, 0), *padding], (1, *dilations), groups, precision)
        result = _convolve(image, kernel, lifted)
        return build.reshape(result, (result.shape[0], *result.shape[2:]))
    image = build.pad(image, 0, [(0, 0), padding[0], *[(0, 0)] * (image.rank - 2)])
    taps, inner = kernel.shape[2], Geometry(strides[1:], padding[1:], dilations[1:], groups, precision)
    planes = []
    for tap in range(taps):
        end = image.shape[1] - (taps - 1 - tap) * dilations[0]
        stack = build.reshape(build.slice_along(image, 1, tap * dilations[0], end, strides[0]), (-1, *image.shape[2:]))
        weights = build.reshape(build.slice_along(kernel, 2, tap, tap + 1), kernel.shape[:2] + kernel.shape[3:])
        planes.append(_convolve(stack, weights, inner))
    total = functools.reduce(build.add, planes)
    return build.reshape(total, (image.shape[0], -1, *total.shape[1:]))
