"""Barriers hold only what takes memory: constants, broadcasts and reshapes pass around them."""

from collections.abc import Sequence

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Tensor

MAX_CONSTANT_DEPTH = 6  # enough for a mask that is made of positions


def _is_constant(x: Tensor, depth: int = 0) -> bool:
    if isinstance(x, ttir.Elementwise | ttir.Movement) and depth < MAX_CONSTANT_DEPTH:
        return all(_is_constant(operand, depth + 1) for operand in x.operands)
    return isinstance(x, ttir.Full | ttir.Constant | ttir.Arange)


def _held(x: Tensor) -> Tensor:
    return x.input if isinstance(x, ttir.Broadcast | ttir.Reshape) else x


def simplify_barrier(op: ttcore.Barrier) -> Sequence[Tensor] | None:
    held = list(dict.fromkeys(_held(x) for x in op.inputs if x.size and not _is_constant(x)))
    if held == list(op.inputs):
        return None
    passed = dict(zip(held, ttcore.Barrier(tuple(held)).results if held else ()))

    def result(x: Tensor) -> Tensor:
        if _held(x) not in passed:
            return x
        return x.clone(input=passed[x.input]) if isinstance(x, ttir.Broadcast | ttir.Reshape) else passed[x]

    return [result(x) for x in op.inputs]


PATTERNS = (simplify_barrier,)
