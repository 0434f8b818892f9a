"""Keeps attention's masks finite: the decoding call fails on chunks of -inf, and the other takes -inf for padding."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.ops.attention import Attending
from ttc.passes.context import PassContext
from ttc.passes.decompose.types import replace_each
from ttc.passes.sources import float_sources

_CHOOSING = ttir.Where | ttir.Movement


def numbers_in(mask: Tensor) -> set[float] | None:
    """All that it can hold, where it only chooses among numbers."""
    sources = float_sources([mask], lambda op: isinstance(op, _CHOOSING))
    if all(isinstance(x, _CHOOSING | ttir.Full) for x in sources):
        return {x.fill_value for x in sources if isinstance(x, ttir.Full)}
    return None


def _at_least(mask: Tensor, lowest: float) -> Tensor:
    @functools.cache
    def bounded(x: Tensor) -> Tensor:
        if isinstance(x, ttir.Full):
            return build.full(max(x.fill_value, lowest), x.shape, x.dtype)
        if isinstance(x, ttir.Movement):
            return x.clone(input=bounded(x.input))
        if isinstance(x, ttir.Where) and chooses_numbers:
            return x.clone(second=bounded(x.second), third=bounded(x.third))
        return build.maximum(x, lowest)

    chooses_numbers = bool(numbers_in(mask))
    return bounded(mask)


def _bounded(op: ttir.Attention) -> Tensor | None:
    changes = {}
    if op.scale <= 0:  # the kernels subtract the greatest score before they scale
        changes = {"query": build.multiply(op.query, op.scale), "scale": 1.0}
    if mask := op.attention_mask:
        lowest, numbers = Attending.lowest_mask(op.scale if op.scale > 0 else 1), numbers_in(mask)
        if not numbers or min(numbers) < lowest:
            changes["attention_mask"] = _at_least(mask, lowest)
    return op.clone(**changes) if changes else None


def bound_masks(function: Function, context: PassContext) -> None:
    """Comes before weights are prepared, so that a constant mask is bounded once."""
    replace_each(function.block, (op for op in function.block.walk() if isinstance(op, ttir.Attention)), _bounded)
