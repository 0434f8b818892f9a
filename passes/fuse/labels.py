"""Integer labels and tokens: what cross-entropy picks, and the gradients of that and of an embedding.

ttnn gathers and scatters an element at a time, and in row-major tensors. A comparison with the positions does the same
on whole tiles, and joins the kernel around it.
"""

import math

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.tensors import Shape
from ttc.passes.context import PassContext
from ttc.passes.fuse.formulas import nearby, uncast
from ttc.passes.statics import evaluate
from ttc.passes.views import unshaped

# A scatter keeps two copies of an int32 index and one of its values for each element: five times the bfloat16 values.
MAX_ONE_HOT_RATIO = 5


def _is_zero(x: Tensor) -> bool:
    x = unshaped(x)
    return x.value == 0 and _is_zero(x.input) if isinstance(x, ttir.Pad) else build.scalar_of(x) == 0


def _hits(labels: Tensor, shape: Shape) -> Tensor:
    positions = build.iota(shape[-1], len(shape) - 1, len(shape), labels.dtype)
    return build.equal(positions, build.reshape(labels, (*shape[:-1], 1)))


def _are_scores(x: Tensor) -> bool:
    """Whether its rows are read whole anyway: they are log-probabilities, or go into them."""
    has_maximum = any(isinstance(user, ttir.Max) and user.dim_arg == (x.rank - 1,) for user in x.users)
    return has_maximum or isinstance(uncast(x), ttir.LogSoftmax) or any(nearby(x, ttir.Log, 2))


def fuse_pick(op: ttir.Gather) -> Tensor | None:
    """scores[row, label[row]] -> sum(where(position == label, scores, 0))"""
    scores = unshaped(op.input)
    is_one_a_row = op.dim == op.rank - 1 and op.shape[-1] == 1 and op.index.shape == op.shape
    if op.dtype not in NATIVE_FLOATS or not is_one_a_row or scores.shape[-1:] != op.input.shape[-1:]:
        return None
    if not _are_scores(scores):
        return None
    picked = build.where(_hits(op.index, scores.shape), scores, 0)
    return build.reshape(ttir.Sum(picked, (scores.rank - 1,)), op.shape)


def _sum_into_zeros(op: ttir.Slice) -> ttir.Scatter | None:
    """The scatter whose result this is, less the spare row that takes what is out of range."""
    scatter = unshaped(op.input)
    if not isinstance(scatter, ttir.Scatter) or scatter.dtype not in NATIVE_FLOATS or not scatter.accumulate:
        return None
    if scatter.dim != 1 or op.rank != 3 or op.input.shape[:2] != scatter.shape[:2] or not _is_zero(scatter.input):
        return None
    tables, rows, width = op.input.shape
    return scatter if (op.begins, op.shape, op.step) == ((0, 0, 0), (tables, rows - 1, width), (1, 1, 1)) else None


def fuse_pick_gradient(op: ttir.Slice) -> Tensor | None:
    """zeros.at[row, label[row]].add(g[row]) -> where(position == label, g, 0)"""
    scatter, (tables, classes) = _sum_into_zeros(op), (*op.shape, 0, 0)[:2]
    if not scatter or not scatter.updates.size == scatter.index.size == tables or op.shape[2] != 1:
        return None
    wanted = [user.shape for user in op.users if isinstance(user, ttir.Reshape) and user.shape[-1:] == (classes,)]
    shape = wanted[0] if wanted else (tables, classes)
    values = build.reshape(scatter.updates, (*shape[:-1], 1))
    return build.reshape(build.where(_hits(scatter.index, shape), values, 0), op.shape)


def fuse_rows_in_order(op: ttir.Slice) -> Tensor | None:
    """zeros.at[arange(n)].add(g) -> pad(g), as for a table of positions"""
    scatter = _sum_into_zeros(op)
    if not scatter or op.shape[0] != 1 or (count := scatter.index.size) > op.shape[1]:
        return None
    rows = evaluate(scatter.index)
    if rows is None or not np.array_equal(rows.reshape(-1), np.arange(count)):
        return None
    return build.pad(build.reshape(scatter.updates, (1, count, -1)), 0, [(0, 0), (0, op.shape[1] - count), (0, 0)])


def fuse_embedding_gradient(tables: set[Shape], context: PassContext, op: ttir.Slice) -> Tensor | None:
    """zeros.at[tokens].add(g) -> one_hot(tokens)' @ g, for one of the program's embedding tables.

    The matrix unit is exact for bfloat16 alone.
    """
    scatter = _sum_into_zeros(op)
    if not scatter or op.dtype != "bfloat16" or op.shape[0] != 1 or op.shape[1:] not in tables:
        return None
    (_, rows, width), count = op.shape, scatter.index.size
    if rows > MAX_ONE_HOT_RATIO * width or scatter.updates.size != count * width:
        return None
    one_hot = build.cast(_hits(scatter.index, (count, rows)), op.dtype)
    gradients = build.reshape(scatter.updates, (count, width))

    def summed(x: Tensor) -> Tensor:
        return ttir.Matmul(one_hot, build.cast(x, op.dtype), op.dtype, True)

    if context.assumes_finite:
        return build.reshape(summed(gradients), op.shape)
    # 0 times an infinity would spoil every row, so the infinities of each sign are counted apart. A NaN is both.
    total = summed(build.where(ttir.IsFinite(gradients), gradients, 0))
    for infinity, is_short_of in (math.inf, build.less), (-math.inf, build.greater):
        is_hit = build.greater(summed(build.not_(is_short_of(gradients, infinity))), 0)
        total = build.where(is_hit, build.add(total, infinity), total)
    return build.reshape(total, op.shape)


PATTERNS = (fuse_pick, fuse_pick_gradient, fuse_rows_in_order)
