"""Data movement: neighbours merge, inverses cancel, and broadcasts come last."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.views import View


def long_dimensions(shape: Shape) -> list[int]:
    return [dimension for dimension, size in enumerate(shape) if size != 1]


def only_moves_ones(op: ttir.Reshape) -> bool:
    return [size for size in op.input.shape if size != 1] == [size for size in op.shape if size != 1]


def move_full(op: ttir.Movement) -> Tensor | None:
    if op.input.shape == op.shape and not isinstance(op, ttir.Permute):
        return op.input
    return op.input.clone(shape=op.shape) if isinstance(op.input, ttir.Full) else None


def simplify_reshape(op: ttir.Reshape) -> Tensor | None:
    x = op.input
    if isinstance(x, ttir.Reshape):
        return build.reshape(x, op.shape)
    if not isinstance(x, ttir.Broadcast | ttir.Arange) or not only_moves_ones(op):
        return None
    moved = dict(zip(long_dimensions(x.shape), long_dimensions(op.shape)))
    if isinstance(x, ttir.Arange):
        return (
            x.clone(arange_dimension=moved[x.arange_dimension], shape=op.shape) if x.arange_dimension in moved else None
        )
    sizes = {new: x.input.shape[old] for old, new in moved.items()}
    return build.broadcast(build.reshape(x.input, [sizes.get(d, 1) for d in range(op.rank)]), op.shape)


def simplify_permute(op: ttir.Permute) -> Tensor | None:
    x, order = op.input, op.permutation
    long = [d for d in order if x.shape[d] != 1]
    if long == sorted(long):
        return build.reshape(x, op.shape)
    match x:
        case ttir.Permute(source, inner):
            return build.permute(source, [inner[d] for d in order])
        case ttir.Broadcast(source):
            return build.broadcast(build.permute(source, order), op.shape)
        case ttir.Reshape(ttir.Permute() as source) if only_moves_ones(x):
            origin = dict(zip(long_dimensions(x.shape), long_dimensions(source.shape)))
            ones = [d for d in range(source.rank) if source.shape[d] == 1]
            return build.reshape(build.permute(source, ones + [origin[d] for d in long]), op.shape)
        case ttir.Reshape(ttir.Permute(source)):
            return next((v.build(op.shape) for v in View.all_of(op) if v.source is source), None)
    return None


def simplify_broadcast(op: ttir.Broadcast) -> Tensor | None:
    return build.broadcast(op.input, op.shape) if isinstance(op.input, ttir.Broadcast) else None


def simplify_slice(op: ttir.Slice) -> Tensor | None:
    spans = list(map(range, op.begins, op.ends, op.step))
    match op.input:
        case ttir.Slice(source, begins, ends, steps):
            spans = [range(*outer)[s.start : s.stop : s.step] for outer, s in zip(zip(begins, ends, steps), spans)]
            return _slice(source, spans)
        case ttir.Broadcast(source):
            small = _slice(source, [range(1) if size == 1 else span for size, span in zip(source.shape, spans)])
            return build.broadcast(small, op.shape)
        case ttir.Concat(parts, dim) if op.size:
            span, offset = spans[dim], 0
            for part in parts:
                if offset <= span[0] and span[-1] < offset + part.shape[dim]:
                    spans[dim] = range(span.start - offset, span[-1] + 1 - offset, span.step)
                    return _slice(part, spans)
                offset += part.shape[dim]
    return None


def _slice(x: Tensor, spans: list[range]) -> Tensor:
    return build.slice_(x, [s.start for s in spans], [s.stop for s in spans], [s.step for s in spans])


def simplify_concat(op: ttir.Concat) -> Tensor | None:
    """Neighbouring slices of one tensor join again."""
    if op.dim < 0 or len(op.inputs) == 1 or any(part.size == 0 for part in op.inputs):
        return build.concat(op.inputs, op.dim % op.rank)
    slices = [part for part in op.inputs if isinstance(part, ttir.Slice)]
    if len(slices) < len(op.inputs) or any(s.input is not slices[0].input or s.step[op.dim] != 1 for s in slices):
        return None
    in_order = all(a.ends[op.dim] == b.begins[op.dim] for a, b in zip(slices, slices[1:]))
    return slices[0].input if in_order and slices[0].input.shape == op.shape else None


def gather_known_positions(op: ttir.Gather) -> Tensor | None:
    x, index, dim = op.input, op.index, op.dim
    if isinstance(x, ttir.Full):
        return x.clone(shape=op.shape)
    if x.shape[dim] == 1:
        return build.broadcast(x, op.shape)
    if (position := build.scalar_of(index)) is not None:
        return build.broadcast(build.slice_along(x, dim, position, position + 1), op.shape)
    if isinstance(index, ttir.Arange) and index.arange_dimension == dim and index.step > 0:
        return build.slice_along(x, dim, index.start, index.start + (index.shape[dim] - 1) * index.step + 1, index.step)
    if isinstance(x, ttir.Broadcast) and isinstance(line := x.input, ttir.Arange) and index.shape == op.shape:
        is_position = (line.arange_dimension, line.start, line.step) == (dim, 0, 1)
        return build.cast(index, op.dtype) if is_position else None
    return None


def embed_known_positions(op: ttir.Embedding) -> Tensor | None:
    if isinstance(op.input, ttir.Full | ttir.Arange) and op.input.size == op.input.shape[-1]:
        return build.reshape(build.take(op.weight, 0, op.input), op.shape)
    return None


def update_known_position(op: ttir.UpdateSlice) -> Tensor | None:
    if (start := build.scalar_of(op.start)) is None:
        return None
    before = build.slice_along(op.input, op.dim, 0, start)
    return build.concat([before, op.patch, build.slice_along(op.input, op.dim, start + op.patch.shape[op.dim])], op.dim)


PATTERNS = (
    move_full,
    simplify_reshape,
    simplify_permute,
    simplify_broadcast,
    simplify_slice,
    simplify_concat,
    gather_known_positions,
    embed_known_positions,
    update_known_position,
)
