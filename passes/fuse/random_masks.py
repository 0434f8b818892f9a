"""Fewer steps to the same random masks, which take most of the time of dropout."""

import math

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.formats import FLOAT32_MANTISSA_BITS
from ttc.passes.fuse.formulas import either_order

_ONE = 0x3F800000  # the bits of 1.0
_HALF = 32  # bits


def compare_random_bits(op: ttir.Less) -> Tensor | None:
    """(as_float(bits >> 9 | 1.0) - 1) < p -> bits >> 9 < p * 2^23. Every step is exact, and so is the result."""
    uniform, probability = op.lhs, build.scalar_of(op.rhs)
    match uniform:
        case ttir.Relu(inner) | ttir.Maximum(inner, ttir.Full(0)):
            uniform = inner
    match uniform:
        case ttir.Subtract(ttir.Bitcast(ttir.BitwiseOr(fraction, ttir.Full(one))), ttir.Full(1)) if one == _ONE:
            is_fraction = isinstance(fraction, ttir.LogicalRightShift) and uniform.dtype == "float32"
            shift = build.scalar_of(fraction.producer.operands[1]) if is_fraction and fraction.producer else None
            if shift == 32 - FLOAT32_MANTISSA_BITS and 0 <= (probability or -1) <= 1:
                limit = math.ceil(probability * 2**FLOAT32_MANTISSA_BITS)
                return build.broadcast(build.less(build.bitcast(fraction, "int32"), limit), op.shape)
    return None


def add_scalars_first(op: ttir.Add) -> Tensor | None:
    """(x + scalar) + number -> x + (scalar + number), as in threefry's key schedule. Integers wrap alike."""
    if (
        dtypes.is_integer(op.dtype)
        and isinstance(op.lhs, ttir.Add)
        and op.rhs.size == 1 < op.size
        and len(op.lhs.users) == 1
    ):
        for x, scalar in either_order(op.lhs):
            if scalar.size == 1:
                return build.add(x, build.add(scalar, op.rhs))
    return None


def count_in_halves(op: ttir.Typecast) -> Tensor | None:
    """A half of the uint64 sum of two smaller tensors, which numbers more than 2^32 elements, from their own halves."""
    total, is_high = op.input, False
    if isinstance(total, ttir.LogicalRightShift) and build.scalar_of(total.rhs) == _HALF:
        total, is_high = total.lhs, True
    if not isinstance(total, ttir.Add) or (total.dtype, op.dtype) != ("uint64", "uint32") or total.shape != op.shape:
        return None
    if any(x.size == total.size for x in total.operands):
        return None
    lows = [build.cast(x, "uint32") for x in total.operands]
    low = build.add(*lows)
    if not is_high:
        return low
    highs = [build.cast(build.shift_right_logical(x, _HALF), "uint32") for x in total.operands]
    return build.add(build.add(*highs), build.cast(build.less(low, lows[0]), "uint32"))


PATTERNS = (compare_random_bits, add_scalars_first, count_in_halves)
