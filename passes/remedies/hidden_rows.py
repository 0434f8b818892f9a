"""A row of attention that -inf hides whole is NaN on the CPU, but the matrix unit makes numbers of it.

Where the program could see that row, it is marked again after the product.
"""

import math
from collections.abc import Collection, Iterable

import ml_dtypes

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.remedies.masks import numbers_in
from ttc.passes.remedies.nan import watch

_LOWEST = float(ml_dtypes.finfo(ml_dtypes.bfloat16).min)  # only -inf is less


def _masked_weights(ops: Iterable[Op]) -> set[Tensor]:
    """The softmaxes of scores that a constant -inf may hide, and what is made of them elementwise."""
    hidden: set[Tensor] = set()
    weights: set[Tensor] = set()
    for op in ops:
        if isinstance(op, ttir.Full) and op.fill_value == -math.inf:
            hidden.add(op)
        elif isinstance(op, ttir.Softmax | ttir.Exp) and op.input in hidden:
            weights.add(op)
        elif isinstance(op, ttir.Elementwise | ttir.Movement) and op.dtype in NATIVE_FLOATS:
            for kind in hidden, weights:
                if not kind.isdisjoint(op.operands):
                    kind.add(op)
    return weights


def _has_nan(x: Tensor, along: int) -> Tensor:
    total = ttir.Sum(build.cast(x, "float32"), (x.rank + along,))
    return build.not_equal(total, total)


def _marked(op: ttir.Attention | ttir.Matmul, weights: Collection[Tensor]) -> Tensor | None:
    if isinstance(op, ttir.Attention):
        if not (mask := op.attention_mask) or -math.inf not in (numbers_in(mask) or [-math.inf]):
            return None
        return build.where(build.less(ttir.Max(mask, (3,)), _LOWEST), math.nan, op.clone())
    for x, along, is_turned in (op.a, -1, op.transpose_a), (op.b, -2, op.transpose_b):
        if x in weights:
            marks = build.swap_last(_has_nan(x, -3 - along)) if is_turned else _has_nan(x, along)
            return build.where(marks, math.nan, op.clone())
    return None


def mark_hidden_rows(function: Function, context: PassContext) -> None:
    ops = [] if context.assumes_finite else list(function.block.walk())
    weights = _masked_weights(ops)
    found = [
        op
        for op in ops
        if (isinstance(op, ttir.Attention) and op.attention_mask)
        or (isinstance(op, ttir.Matmul) and not weights.isdisjoint(op.operands))
    ]
    if found:
        seen = watch(function.block).seen
        replace_each(function.block, (op for op in found if op in seen), lambda op: _marked(op, weights))
