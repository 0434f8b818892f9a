"""The calls whose NaN a program could see. `ttir-keep-nan` has prepared the way from them."""

import math

from ttc.dialects import ttcore, ttnn
from ttc.dialects.kit import Block, Op
from ttc.passes.sources import float_sources


def _is_test(op: Op) -> bool:
    match op:
        case ttnn.Equal(x, y) | ttnn.NotEqual(x, y):
            return x is y or y in (math.inf, -math.inf)
    return isinstance(op, ttnn.IsFinite)


def _passes_nan_on(op: Op) -> bool:
    if isinstance(op, ttnn.Sum | ttnn.Mean | ttnn.Cumsum):
        return op.dtype == "float32"
    moving = ttnn.Reshape | ttnn.Permute | ttnn.Slice | ttnn.Concat | ttnn.Pad | ttnn.Repeat | ttnn.Copy | ttnn.AlongDim
    return isinstance(op, ttnn.Elementwise | ttnn.Max | moving)


def watched_for_nan(block: Block) -> set[Op]:
    """The tests for NaN and infinity, and the calls whose results reach one of them, the caller or the host."""
    ops = list(block.walk())
    tests = {op for op in ops if _is_test(op)}
    ends = (op.operands[0] for op in ops if op in tests or isinstance(op, ttcore.Store | ttnn.FromDevice))
    return tests | {x.producer for x in float_sources(ends, _passes_nan_on) if x.producer}
