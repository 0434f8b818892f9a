"""`jax.image.resize` multiplies by a matrix along one dimension, with the others flattened in an order of its own.

Flattening would take the image's tiles apart. So this keeps those dimensions as they lie in memory.
"""

from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.blending import MAX_WEIGHTS
from ttc.passes.fuse.selections import LEAST_SIZE
from ttc.passes.statics import evaluate


def matrix_side(op: Any) -> str | None:
    """Which operand of a product is a known matrix, if the other is a moved tensor."""
    if type(op) is ttir.Matmul and op.b.rank == 2 and op.size >= LEAST_SIZE:
        for side, matrix, x in ("b", op.b, op.a), ("a", op.a, op.b):
            is_moved = isinstance(x, ttir.Reshape | ttir.Permute) and x.input.rank > 2
            is_layer = side == "b" and isinstance(x, ttir.Reshape) and x.input.rank == 3  # its matrix is a weight
            if (
                is_moved
                and not is_layer
                and matrix.rank == 2
                and matrix.size <= MAX_WEIGHTS
                and evaluate(matrix) is not None
            ):
                return side
    return None


def unflatten_product(op: ttir.Matmul) -> Tensor | None:
    if not (side := matrix_side(op)):
        return None
    if side == "a":
        flat, is_first, matrix = op.b, not op.transpose_b, op.a if op.transpose_a else build.swap_last(op.a)
    else:
        flat, is_first, matrix = op.a, op.transpose_a, build.swap_last(op.b) if op.transpose_b else op.b
    x = flat.input if isinstance(flat, ttir.Reshape) and flat.rank == 2 else flat
    long = [d for d, size in enumerate(x.shape) if size > 1]
    dimension = long[0 if is_first else -1]
    if x.rank < 3 or x.shape[dimension] != matrix.shape[0] or (x is flat and is_first):
        return None
    source, order = (x.input, x.permutation) if isinstance(x, ttir.Permute) else (x, tuple(range(x.rank)))
    moved = order[dimension]
    stored = sorted(range(x.rank), key=lambda d: d == moved)
    if x is flat and [order[d] for d in long] == [d for d in stored if source.shape[d] > 1]:
        return None
    product = op.clone(a=build.permute(source, stored), b=matrix, transpose_a=False, transpose_b=False)
    wanted = sorted(order, key=lambda d: (d == moved) != (side == "a"))
    return build.reshape(build.permute(product, [stored.index(d) for d in wanted]), op.shape)
