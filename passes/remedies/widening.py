"""An operand in float32, where a number stays a number."""

from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build


def widened(x: Tensor) -> Tensor:
    known = build.scalar_of(x)
    return build.cast(x, "float32") if known is None else build.full(known, x.shape, "float32")
