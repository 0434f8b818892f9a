"""Follows a cache back through its writes, and out of the loops that carry it."""

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Argument, Function, Result, Tensor


def _before(x: Tensor) -> Tensor | None:
    match x:
        case ttir.WriteCache(earlier) | ttir.UpdateWindow(earlier):
            return earlier
        case Result(ttcore.While() as loop, index):
            return loop.initial[index]
        case Argument() if isinstance(x.block.parent, ttcore.While):
            return x.block.parent.initial[x.index]
    return None


def unwritten(x: Tensor) -> Tensor:
    while earlier := _before(x):
        x = earlier
    return x


def is_donated(x: Tensor, function: Function) -> bool:
    while isinstance(x := unwritten(x), ttir.Reshape | ttir.Permute | ttir.Arranging):
        x = x.input
    return isinstance(x, Argument) and x.block is function.block and x.index in function.donated
