"""An attention's masks, as one tensor to add to its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttir.layers import HIDING, LOWEST_FINITE
from ttc.passes.fuse.diagonals import diagonals
from ttc.passes.fuse.formulas import uncast
from ttc.passes.statics import evaluate, in_order


@dataclass(frozen=True)
class Mask:
    """Adds `tensor`, or with a `fill` keeps the scores where `tensor` is `keep` and puts the fill elsewhere."""

    tensor: Tensor
    fill: float | None = None
    keep: bool = True


def _is_rounded(x: Tensor) -> bool:
    """Whether it is made in float32, and then cast to bfloat16 by the program itself."""
    return x.dtype == "bfloat16" and uncast(x).dtype == "float32"


def _choices(x: Tensor) -> list[Tensor]:
    """The tensors whose elements `x` moves or chooses among."""
    x = uncast(x)
    return [x.input] if isinstance(x, ttir.Movement) else [x.second, x.third] if isinstance(x, ttir.Where) else []


def is_exact_in_bfloat16(x: Tensor) -> bool:
    def is_exact(leaf: Tensor) -> bool:
        number = build.scalar_of(uncast(leaf))
        return leaf.dtype == "bfloat16" or uncast(leaf).dtype == "bfloat16" or number == 0 or (number or 0) <= HIDING

    def inputs(each: Tensor) -> list[Tensor]:
        return [] if _is_rounded(each) else _choices(each)

    return all(is_exact(each) for each in in_order(x, inputs) if not inputs(each))


def _narrowed(root: Tensor) -> Tensor:
    def is_inexact(x: Tensor) -> bool:
        return _is_rounded(x) and not is_exact_in_bfloat16(uncast(x))

    done: dict[Tensor, Tensor] = {}
    for given in in_order(root, lambda x: [] if is_inexact(x) else _choices(x)):
        x = uncast(given)
        if is_inexact(given):
            x = build.cast(build.maximum(x, LOWEST_FINITE), "bfloat16")
        elif isinstance(x, ttir.Full):
            value = x.fill_value if math.isinf(x.fill_value) else max(x.fill_value, LOWEST_FINITE)
            x = build.full(value, x.shape, "bfloat16")
        elif isinstance(x, ttir.Where):
            x = build.where(x.first, done[x.second], done[x.third])
        elif isinstance(x, ttir.Movement):
            x = x.clone(input=done[x.input])
        done[given] = x
    return done[root]


def additive(masks: Sequence[Mask], rank: int) -> Tensor:
    total = build.full(0, (1,) * rank, "bfloat16")
    for mask in masks:
        if mask.fill is None:
            total = build.add(total, _narrowed(mask.tensor))
        else:
            choices = total, _narrowed(build.full(mask.fill, (1,) * rank, "float32"))
            total = build.where(mask.tensor, *choices[:: 1 if mask.keep else -1])
    return total


def causal_window(mask: Tensor, positions: int) -> int | None:
    """How many keys each query sees, up to its own, where that is all that a constant mask does."""
    if mask.shape[-2:] != (positions, positions):
        return None
    if (values := diagonals(mask)) is not None:
        behind = np.arange(positions - 1, -positions, -1)
    elif (values := evaluate(mask)) is not None:
        behind = np.subtract.outer(np.arange(positions, dtype=np.int32), np.arange(positions, dtype=np.int32))
    else:
        return None
    values = values.astype(np.float32)
    window = int(np.where(values == 0, behind, -1).max()) + 1
    is_visible = (behind >= 0) & (behind < window)
    return window if window and np.all(np.where(is_visible, values == 0, values <= HIDING)) else None
