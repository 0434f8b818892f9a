"""Heads that are no whole tiles are padded with zeros for the device's attention. This pads the weights instead.

The projections then give and take padded heads, which are split and joined a tile at a time.
"""

import functools
from collections.abc import Callable
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Function, Tensor, rewrite
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import round_up
from ttc.passes.context import PassContext
from ttc.passes.fuse.attention import fuse_concatenate_heads
from ttc.passes.simplify import NORMAL_FORM
from ttc.passes.statics import Statics


def _spread(x: Tensor, dimension: int, size: int, padded: int) -> Tensor:
    """With zeros after each `size` elements along a dimension."""
    before, after = x.shape[:dimension], x.shape[dimension + 1 :]
    heads = build.reshape(x, (*before, -1, size, *after))
    edges = [(0, (padded - size) * (d == dimension + 1)) for d in range(heads.rank)]
    return build.reshape(build.pad(heads, 0, edges), (*before, -1, *after))


def _with_padded_heads(x: Any, size: int, padded: int, start: Callable[[Any], Tensor | None]) -> Tensor | None:
    """The moves that lead to `x`, once more, from what `start` makes of their source."""
    if x.shape[-1] % size or not (len(set(x.users)) == 1 or all(isinstance(user, ttir.Slice) for user in x.users)):
        return None
    if found := start(x):
        return found
    match x:
        case ttir.Reshape():
            changes: dict[str, Any] = {"shape": (*x.shape[:-1], x.shape[-1] // size * padded)}
        case ttir.Permute() if x.permutation[-1] == x.rank - 1:
            changes = {}
        case ttir.Slice() if x.step[-1] == 1 and x.begins[-1] % size == 0:
            changes = {
                name: (*getattr(x, name)[:-1], getattr(x, name)[-1] // size * padded) for name in ("begins", "ends")
            }
        case _:
            return None
    source = _with_padded_heads(x.input, size, padded, start)
    return source and x.clone(input=source, **changes)


def _is_projection(statics: Statics, op: Any) -> bool:
    is_plain = isinstance(op, ttir.Matmul) and op.b.rank == 2 and not (op.transpose_a or op.transpose_b)
    return is_plain and all(x in statics for x in op.operands[1:])


def _pad_columns(statics: Statics, cuts: set[Tensor], op: ttir.Attention) -> Tensor | None:
    size, padded = op.shape[-1], round_up(op.shape[-1], TILE)

    def projected(x: Any) -> Tensor | None:
        if not _is_projection(statics, x) or getattr(x, "activation", None):
            return None
        return x.clone(lambda weight: _spread(weight, weight.rank - 1, size, padded), a=x.a)

    if not _is_ragged(op):
        return None
    heads = {name: _with_padded_heads(getattr(op, name), size, padded, projected) for name in ("query", "key", "value")}
    if not all(heads.values()):
        return None
    cuts.add(cut := build.slice_along(op.clone(**heads), 3, 0, size))
    return cut


def _pad_rows(statics: Statics, cuts: set[Tensor], op: ttir.Matmul) -> Tensor | None:
    """The attention's result is zero where its values are, so those columns add nothing."""
    cut: Any = op.a
    while isinstance(cut, ttir.Reshape | ttir.Permute):
        cut = cut.input
    if cut not in cuts or not _is_projection(statics, op):
        return None
    size, padded = cut.shape[-1], cut.input.shape[-1]
    heads = _with_padded_heads(op.a, size, padded, lambda x: cut.input if x is cut else None)
    return heads and op.clone(a=heads, b=_spread(op.b, 0, size, padded))


def _is_ragged(op: Any) -> bool:
    return isinstance(op, ttir.Attention) and op.shape[2] > 1 and op.shape[3] % TILE > 0


def pad_heads(function: Function, context: PassContext) -> None:
    if any(map(_is_ragged, function.block.walk())):
        statics, cuts = Statics(function, context), set[Tensor]()
        rewrite(function.block, [functools.partial(pattern, statics, cuts) for pattern in (_pad_columns, _pad_rows)])
        rewrite(function.block, (*NORMAL_FORM, fuse_concatenate_heads))
