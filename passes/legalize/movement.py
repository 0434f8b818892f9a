"""Ops that move elements by position."""

from collections.abc import Sequence

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.reader import Source, handles
from ttc.passes.legalize.updates import Write, slice_at


@handles("reshape")
def reshape(op: Source) -> Tensor:
    return build.reshape(op.operands[0], op.spec.shape)


@handles("transpose")
def transpose(op: Source) -> Tensor:
    return build.permute(op.operands[0], op.attribute("permutation"))


@handles("broadcast")
def broadcast(op: Source) -> Tensor:
    return build.broadcast(op.operands[0], op.spec.shape)


@handles("broadcast_in_dim")
def broadcast_in_dim(op: Source) -> Tensor:
    (x,), shape = op.operands, op.spec.shape
    if isinstance(x, ttir.Full):
        return build.broadcast(x, shape)
    x, dimensions = build.compact(x), op.attribute("broadcast_dimensions")
    sizes = dict(zip(dimensions, x.shape))
    x = build.permute(x, sorted(range(x.rank), key=dimensions.__getitem__))
    return build.broadcast(build.reshape(x, [sizes.get(dimension, 1) for dimension in range(len(shape))]), shape)


@handles("iota")
def iota(op: Source) -> Tensor:
    (shape, dtype, *_), dimension = op.spec, op.attribute("iota_dimension")
    return build.broadcast(build.iota(shape[dimension], dimension, len(shape), dtype), shape)


@handles("slice")
def slice_(op: Source) -> Tensor:
    return build.slice_(op.operands[0], *map(op.attribute, ("start_indices", "limit_indices", "strides")))


@handles("concatenate")
def concatenate(op: Source) -> Tensor:
    return build.concat(op.operands, op.attribute("dimension"))


@handles("reverse")
def reverse(op: Source) -> Tensor:
    return build.reverse(op.operands[0], op.attribute("dimensions"))


@handles("pad")
def pad(op: Source) -> Tensor:
    x, value = op.operands
    edges = list(zip(op.attribute("edge_padding_low"), op.attribute("edge_padding_high")))
    return build.pad(x, value, edges, op.attribute("interior_padding"))


@handles("get_dimension_size")
def get_dimension_size(op: Source) -> Tensor:
    return build.full(op.operands[0].shape[op.attribute("dimension")], (), "int32")


def clamp_index(index: Tensor, limit: int) -> Tensor:
    """Integers of any type, moved into 0 to `limit`, as int32."""
    low, high = dtypes.integer_range(index.dtype)
    if limit == 0:
        return build.full(0, index.shape, "int32")
    if (known := build.scalar_of(index)) is not None:
        return build.full(min(max(known, 0), limit), index.shape, "int32")
    if low < 0:
        index = build.maximum(index, 0)
    return build.cast(build.minimum(index, limit) if high > limit else index, "int32")


def _clamped(starts: Sequence[Tensor], whole: Shape, part: Shape) -> dict[int, Tensor]:
    return {d: clamp_index(start, whole[d] - part[d]) for d, start in enumerate(starts) if whole[d] != part[d]}


@handles("dynamic_slice")
def dynamic_slice(op: Source) -> Tensor:
    x, *starts = op.operands
    return slice_at(x, _clamped(starts, x.shape, op.spec.shape), op.spec.shape)


@handles("dynamic_update_slice")
def dynamic_update_slice(op: Source) -> Tensor:
    whole, patch, *starts = op.operands
    return Write.at(whole, patch, _clamped(starts, whole.shape, patch.shape)).build() if patch.size else whole
