"""Lookups in a long table of 32-bit elements. ttnn's embedding takes bfloat16 alone, and its gather reads every row."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.targets import TILE

LEAST_ROWS = 2048
_BYTE = 8  # bits, as many as bfloat16 holds of a whole number


def is_long_lookup(op: Op) -> bool:
    is_wide = isinstance(op, ttir.Embedding) and op.dtype in ("float32", "int32", "uint32")
    return is_wide and op.operands[1].shape[0] >= LEAST_ROWS and op.operands[1].shape[1] >= TILE


def look_up_bytes(op: ttir.Embedding) -> Tensor | None:
    """Each byte has a table of its own, so every bit arrives, those of a NaN too."""
    if not is_long_lookup(op):
        return None
    bits, found = build.bitcast(op.weight, "int32"), []
    for shift in range(0, 32, _BYTE):
        table = build.cast(build.and_(build.shift_right_logical(bits, shift), (1 << _BYTE) - 1), "bfloat16")
        found.append(build.shift_left(build.cast(ttir.Embedding(op.input, table), "int32"), shift))
    return build.bitcast(functools.reduce(build.or_, found), op.dtype)
