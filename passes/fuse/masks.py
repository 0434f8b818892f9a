"""An attention's masks, as one tensor to add to its scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.passes.fuse.formulas import uncast
from ttc.passes.prepare.hoisting import evaluate

# Adding this much swallows any score, so that choosing it and adding it mean the same.
HIDING = -9e8
# ttnn divides the mask by the scale. A finite value must stay so, or a row that is hidden whole would give NaN.
LOWEST_FINITE = -(2.0**100)


@dataclass(frozen=True)
class Mask:
    """Adds `tensor`, or with a `fill` keeps the scores where `tensor` is `keep` and puts the fill elsewhere."""

    tensor: Tensor
    fill: float | None = None
    keep: bool = True


def _is_rounded(x: Tensor) -> bool:
    """Whether it is made in float32, and then cast to bfloat16 by the program itself."""
    return x.dtype == "bfloat16" and uncast(x).dtype == "float32"


def is_exact_in_bfloat16(x: Tensor) -> bool:
    if _is_rounded(x):
        return True
    x = uncast(x)
    if isinstance(x, ttir.Movement):
        return is_exact_in_bfloat16(x.input)
    if isinstance(x, ttir.Where):
        return is_exact_in_bfloat16(x.second) and is_exact_in_bfloat16(x.third)
    return x.dtype == "bfloat16" or (isinstance(x, ttir.Full) and (x.fill_value == 0 or x.fill_value <= HIDING))


def _narrowed(x: Tensor) -> Tensor:
    if _is_rounded(x) and not is_exact_in_bfloat16(uncast(x)):
        return build.cast(build.maximum(uncast(x), LOWEST_FINITE), "bfloat16")
    x = uncast(x)
    if isinstance(x, ttir.Full):
        value = x.fill_value if math.isinf(x.fill_value) else max(x.fill_value, LOWEST_FINITE)
        return build.full(value, x.shape, "bfloat16")
    if isinstance(x, ttir.Where):
        return build.where(x.first, _narrowed(x.second), _narrowed(x.third))
    return x.clone(input=_narrowed(x.input)) if isinstance(x, ttir.Movement) else x


def additive(masks: Sequence[Mask], rank: int) -> Tensor:
    total = build.full(0, (1,) * rank, "bfloat16")
    for mask in masks:
        if mask.fill is None:
            total = build.add(total, _narrowed(mask.tensor))
        else:
            choices = total, _narrowed(build.full(mask.fill, (1,) * rank, "float32"))
            total = build.where(mask.tensor, *choices[:: 1 if mask.keep else -1])
    return total


def is_causal(mask: Tensor, positions: int) -> bool:
    values = evaluate(mask) if mask.shape[-2:] == (positions, positions) else None
    if values is None:
        return False
    values, visible = values.astype(np.float32), np.tri(positions, dtype=bool)
    return bool(np.all(np.where(visible, values == 0, values <= HIDING)))
