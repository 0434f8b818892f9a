"""`ragged_dot`, which JAX spells as one product in which each expert sees zeros for the others' rows."""

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.experts.routing import ROWS_FOR_A_READ, is_stack, routed
from ttc.passes.statics import evaluate
from ttc.passes.views import View


def _flat(x: Tensor) -> Tensor:
    while isinstance(x, ttir.Reshape):
        x = x.input
    return x


def _ends(mask: Tensor) -> Tensor | None:
    """Where each group ends, if `mask[group, row]` says that the row lies in the group."""
    match mask:
        case ttir.LogicalAnd(ttir.LessEqual(starts, row), ttir.Less(same, ends) | ttir.Greater(ends, same)):
            match _flat(starts):
                case ttir.Subtract(ttir.Cumsum(sizes) as sums, taken) if sums is _flat(ends) and taken is sizes:
                    is_groups = starts.shape == ends.shape == (sizes.size, 1, 1) and sizes.rank == 1
                    counts = same is row and np.array_equal(evaluate(row), np.arange(row.size).reshape(1, -1, 1))  # type: ignore[arg-type]
                    return sums if counts and is_groups and sums.dtype == "int32" else None
    return None


def fuse_ragged(op: ttir.Matmul) -> Tensor | None:
    if op.a.rank != 2:
        return None
    view = next(View.all_of(op.a))
    match view.source:
        case ttir.Where(mask, x, ttir.Full(0)) if view.source.rank == 3 and (ends := _ends(mask)):
            (count, total, depth), width = view.source.shape, op.shape[1]
        case _:
            return None
    # With few rows and no expert to spare, the one product is as fast.
    if x.shape != (1, total, depth) or ends.size != count or count <= total <= ROWS_FOR_A_READ:
        return None
    if mask.shape[1] != total or op.shape[0] != total or not is_stack(count, depth, width):
        return None
    if view.reads((total, depth), (depth, 1), (count, total * depth)):
        weights = build.permute(build.reshape(op.b, (depth, count, width)), (1, 0, 2))
    elif view.reads((total, depth), (count, total * depth), (depth, 1)):
        weights = build.reshape(op.b, (count, depth, width))
    else:
        return None
    is_past = build.less_equal(build.reshape(ends, (1, count)), build.iota(total, 0, 2))
    experts = ttir.Sum(build.cast(is_past, "int32"), (1,))
    chosen = build.reshape(build.minimum(experts, count - 1), (total,))
    result = routed(build.reshape(x, (total, 1, depth)), weights, chosen, op.dtype)
    return build.where(build.less(experts, count), build.reshape(result, op.shape), 0)
