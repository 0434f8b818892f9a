"""Ops on the bits of elements."""

import ml_dtypes

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.passes.legalize.reader import Source, handles


def ordered_integers(x: Tensor) -> Tensor:
    """Integers in the total order of the floats `x`: -NaN < -inf < -0 < 0 < inf < NaN."""
    width = dtypes.bit_width(x.dtype)
    bits = build.bitcast(x, f"int{width}")
    return build.xor(bits, build.and_(build.shift_right(bits, width - 1), (1 << (width - 1)) - 1))


def _unsigned(x: Tensor) -> Tensor:
    return build.bitcast(x, f"uint{dtypes.bit_width(x.dtype)}")


def _count_ones(x: Tensor) -> Tensor:
    """Adds neighbouring groups of 1, 2, 4, ... bits."""
    width, group = dtypes.bit_width(x.dtype), 1
    while group < width:
        mask = ((1 << width) - 1) // ((1 << group) + 1)
        x = build.add(build.and_(x, mask), build.and_(build.shift_right_logical(x, group), mask))
        group *= 2
    return x


@handles("popcnt", lanewise=True)
def population_count(op: Source) -> Tensor:
    return _count_ones(op.operands[0])


@handles("count_leading_zeros", lanewise=True)
def count_leading_zeros(op: Source) -> Tensor:
    (x,) = op.operands
    for power in range(dtypes.bit_width(x.dtype).bit_length() - 1):
        x = build.or_(x, build.shift_right_logical(x, 1 << power))
    return _count_ones(build.not_(x))


@handles("bitcast_convert", lanewise=True)
def bitcast_convert(op: Source) -> Tensor:
    (x,), dtype = op.operands, op.spec.dtype
    old, new = dtypes.bit_width(x.dtype), dtypes.bit_width(dtype)
    if old == new:
        return build.bitcast(x, dtype)
    if "bool" in (x.dtype, dtype) or dtypes.is_complex(x.dtype) or dtypes.is_complex(dtype):
        raise op.refuse(f"from {x.dtype} to {dtype} is not supported", "Convert to an integer or float type first.")
    wide, narrow = f"uint{max(old, new)}", min(old, new)
    rank = x.rank + (old > new)
    offsets = build.iota(max(old, new) // narrow, rank - 1, rank, wide, step=narrow)  # little-endian
    if old > new:
        parts = build.shift_right_logical(build.reshape(_unsigned(x), (*x.shape, 1)), offsets)
        return build.bitcast(build.cast(parts, f"uint{new}"), dtype)
    joined = ttir.Sum(build.shift_left(build.cast(_unsigned(x), wide), offsets), (rank - 1,))
    return build.bitcast(build.reshape(joined, x.shape[:-1]), dtype)


@handles("reduce_precision", lanewise=True)
def reduce_precision(op: Source) -> Tensor:
    (x,), exponent_bits, mantissa_bits = op.operands, op.attribute("exponent_bits"), op.attribute("mantissa_bits")
    info, dtype = ml_dtypes.finfo(dtypes.numpy_dtype(x.dtype)), x.dtype
    if exponent_bits >= info.nexp and mantissa_bits >= info.nmant:
        return x
    bits = _unsigned(x)
    if (dropped := info.nmant - mantissa_bits) > 0:  # round to nearest even
        odd = build.and_(build.shift_right_logical(bits, dropped), 1)
        bits = build.and_(build.add(bits, build.add(odd, (1 << (dropped - 1)) - 1)), -(1 << dropped))
    if exponent_bits < info.nexp:
        exponent_mask, bias, new_bias = (
            ((1 << info.nexp) - 1) << info.nmant,
            info.maxexp - 1,
            2 ** (exponent_bits - 1) - 1,
        )
        exponent, zero = build.and_(bits, exponent_mask), build.and_(bits, 1 << (info.bits - 1))
        bits = build.where(
            build.greater(exponent, (bias + new_bias) << info.nmant), build.or_(zero, exponent_mask), bits
        )
        bits = build.where(build.less_equal(exponent, (bias - new_bias) << info.nmant), zero, bits)
    return build.where(build.not_equal(x, x), x, build.bitcast(bits, dtype))
