"""float16 and the 8-, 6- and 4-bit floats, which the device holds as float32."""

import math

import ml_dtypes
import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes

_MANTISSA_BITS, _BIAS = 23, 127
_EXPONENT, _SIGN = 0x7F800000, -(1 << 31)


def is_small_float(dtype: str) -> bool:
    return dtypes.is_float(dtype) and dtype not in ("float32", "bfloat16", *dtypes.HOST_ONLY)


def round_to(x: Tensor, dtype: str) -> Tensor:
    """float32 to the nearest even value of `dtype`. Adding a large power of two makes the adder do the rounding."""
    info = ml_dtypes.finfo(dtypes.numpy_dtype(dtype))
    bits, magnitude = build.bitcast(x, "int32"), build.absolute(x)
    power = build.clamp(build.bitcast(build.and_(bits, _EXPONENT), "float32"), float(info.tiny), 2.0**info.maxexp)
    magic = build.multiply(power, 2.0 ** (_MANTISSA_BITS - info.nmant))
    rounded = build.subtract(build.add(magnitude, magic), magic)
    rounded = build.where(build.greater(rounded, float(info.max)), build.number(math.inf, dtype), rounded)
    signed = build.bitcast(build.or_(build.bitcast(rounded, "int32"), build.and_(bits, _SIGN)), "float32")
    has_one_zero = dtype.endswith("uz")
    return build.retype(build.where(build.equal(rounded, 0), 0, signed) if has_one_zero else signed, dtype)


def to_bits(x: Tensor) -> Tensor:
    """The encoding of a small float, as a non-negative int32."""
    dtype = dtypes.numpy_dtype(x.dtype)
    info, wide = ml_dtypes.finfo(dtype), build.retype(x, "float32")
    magnitude = build.absolute(wide)
    rebased = build.subtract(build.bitcast(magnitude, "int32"), (_BIAS + info.minexp - 1) << _MANTISSA_BITS)
    subnormal = ttir.Typecast(
        build.divide(build.minimum(magnitude, float(info.tiny)), float(info.smallest_subnormal)), "int32"
    )
    bits = build.where(
        build.less(magnitude, float(info.tiny)),
        subnormal,
        build.shift_right_logical(rebased, _MANTISSA_BITS - info.nmant),
    )
    for special, test in (math.inf, build.equal(magnitude, math.inf)), (math.nan, build.not_equal(wide, wide)):
        bits = build.where(test, int(np.array(special, np.float32).astype(dtype).view(f"u{dtype.itemsize}")), bits)
    sign = build.shift_right_logical(build.and_(build.bitcast(wide, "int32"), _SIGN), 32 - info.bits)
    return build.or_(bits, sign)


def from_bits(bits: Tensor, dtype: str) -> Tensor:
    """The inverse of `to_bits`, by a table of every value."""
    element = dtypes.numpy_dtype(dtype)
    table = np.arange(1 << dtypes.bit_width(dtype), dtype=f"u{element.itemsize}").view(element)
    return build.reshape(ttir.Gather(build.constant(table[None]), build.reshape(bits, (1, -1)), 1), bits.shape)
