"""Brings a choice of known positions along one dimension, as in resizing an image, to one spelling: a gather."""

from typing import Any

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.statics import evaluate
from ttc.passes.views import unshaped

LEAST_SIZE = 1 << 15  # elements
MAX_MOVES = 24


def _is_known(index: Tensor) -> bool:
    return evaluate(index) is not None


def known_line(op: ttir.Gather) -> np.ndarray | None:
    """Its positions, if they are known and the same for all that it gathers from."""
    values = evaluate(op.index) if op.index.size == op.shape[op.dim] == op.index.shape[op.dim] else None
    return None if values is None else values.reshape(-1)


def _moved(op: Any) -> list[Tensor]:
    """The operands whose elements an op only moves, to places that are known."""
    match op:
        case ttir.Movement() | ttir.Concat():
            return op.operands
        case ttir.Gather(x, index) | ttir.Embedding(index, x) if _is_known(index):
            return [x]
    return []


def narrow_moves(op: ttir.Typecast) -> Tensor | None:
    """bfloat16(moves(float32(x))) -> moves(x). PyTorch widens an image even to repeat its pixels."""
    if op.dtype != "bfloat16" or op.input.dtype != "float32" or op.size < LEAST_SIZE or not _moved(op.input):
        return None
    narrowed: dict[Tensor, Tensor | None] = {}

    def narrow(x: Any) -> Tensor | None:
        if isinstance(x, ttir.Typecast) and x.input.dtype == "bfloat16":
            return x.input
        if x not in narrowed and len(narrowed) < MAX_MOVES:
            narrowed[x] = None
            parts = {part: narrow(part) for part in _moved(x)}
            if parts and all(parts.values()):
                narrowed[x] = x.clone(lambda operand: parts.get(operand) or operand)
        return narrowed.get(x)

    return narrow(op.input)


def narrow_gather(op: ttir.Gather | ttir.Slice) -> Tensor | None:
    """gather(float32(x)) -> float32(gather(x)), and the same for a slice with steps."""
    if isinstance(x := op.input, ttir.Typecast) and (x.input.dtype, x.dtype) == ("bfloat16", "float32"):
        return build.cast(op.clone(input=x.input), op.dtype) if may_match(op) else None
    return None


def repeats(op: ttir.Reshape) -> tuple[Shape, dict[int, np.ndarray]] | None:
    """[..., n] -> [..., n, 1] -> [..., n, k] -> [..., n * k]: the first shape, and the positions along each such n."""
    copies = op.input
    if not isinstance(copies, ttir.Broadcast) or not op.size:
        return None
    factors = iter([pair for pair in zip(copies.input.shape, copies.broadcast_dimensions) if pair != (1, 1)])
    shape, positions = [], {}
    for dimension, size in enumerate(op.shape):
        own = times = 1
        while own * times < size:
            more, count = next(factors)
            if times > 1 < more:
                return None
            own, times = own * more, times * count
        if own * times != size or own == 1 < times:
            return None
        shape.append(own)
        if times > 1:
            positions[dimension] = np.arange(own, dtype=np.int32).repeat(times)
    return tuple(shape), positions


def repeat_as_gather(op: ttir.Reshape) -> Tensor | None:
    """Whole tiles are repeated well enough, and float32 has `ttnn.upsample`."""
    found = op.dtype == "bfloat16" and op.size >= LEAST_SIZE and op.rank > 2 and repeats(op)
    if not found or max(found[1], default=0) < op.rank - 2:
        return None
    x = build.reshape(build.compact(op.input), found[0])
    for dimension, positions in found[1].items():
        x = build.take(x, dimension, build.constant(positions))
    return x


def gather_as_repeat(op: ttir.Gather) -> Tensor | None:
    """The other way round, for that call and for small images."""
    size, dimension = op.input.shape[op.dim], op.dim
    is_looked_up = op.dtype == "bfloat16" and op.size >= LEAST_SIZE
    if is_looked_up or op.rank != 4 or op.size <= op.input.size or (line := known_line(op)) is None:
        return None
    if not np.array_equal(line, np.arange(size).repeat(line.size // size)):
        return None
    before, after = op.input.shape[: dimension + 1], op.shape[dimension + 1 :]
    copies = build.broadcast(build.reshape(op.input, (*before, 1, *after)), (*before, line.size // size, *after))
    return build.reshape(copies, op.shape)


def embedding_as_gather(op: ttir.Embedding) -> Tensor | None:
    """`take` along an inner dimension arrives as a transpose, a table with very long rows, and a transpose back."""
    table, rows = op.weight, op.weight.shape[0]
    x = unshaped(table)
    dimension = next((d for d, size in enumerate(x.shape) if size > 1), 0)
    is_plain = x is table and not isinstance(x, ttir.Permute)
    if is_plain or op.size < LEAST_SIZE // 4 or x.shape[dimension] != rows or not _is_known(op.input):
        return None
    if not isinstance(x, ttir.Permute):
        return build.reshape(build.take(x, dimension, op.input), op.shape)
    taken = build.take(x.input, x.permutation[dimension], op.input)
    return build.reshape(build.permute(taken, x.permutation), op.shape)


def may_match(op: Any) -> bool:
    """Spares most programs a sweep."""
    match op:
        case ttir.Typecast(ttir.Movement() | ttir.Concat() | ttir.Gather()) | ttir.Reshape(ttir.Broadcast()):
            return op.size >= LEAST_SIZE
        case ttir.Slice(ttir.Typecast()):
            return op.size >= LEAST_SIZE and max(op.step) > 1
        case ttir.Concat((ttir.Slice(), *_)):
            return op.size >= LEAST_SIZE and op.dtype == "float32"
        case ttir.Gather() | ttir.Embedding():
            return op.size >= LEAST_SIZE // 4 and bool(_moved(op))
    return False


PATTERNS = narrow_moves, narrow_gather, repeat_as_gather, gather_as_repeat
