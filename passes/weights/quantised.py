"""Keeps weights that arrive quantised about as small on the device."""

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.formats import MANTISSA_BITS
from ttc.hardware.targets import TILE
from ttc.passes.statics import is_narrow_matrix
from ttc.passes.weights.levels import Levels, Scaled
from ttc.passes.weights.names import sources

MOST_BITS = 10  # for each element of a quantised weight: eight, and its share of the scales
LEAST_ROUNDED = 1 << 16  # elements; to round a smaller weight would save too little
# The largest of the whole numbers that a format holds beside any smaller ones, narrowest format first.
LARGEST_LEVEL = {name: (2 << MANTISSA_BITS[name]) - 1 for name in ("bfloat4_b", "bfloat8_b", "bfloat16")}


def is_worth_rounding(weight: Tensor) -> bool:
    """Whether it is large, and arrives in about as few bits as bfloat8_b has."""
    if weight.size < LEAST_ROUNDED:
        return False
    given = sources(weight)
    bits = sum(x.size * dtypes.bit_width(x.dtype) for x in given)
    return any(map(is_narrow_matrix, given)) and weight.size <= bits <= MOST_BITS * weight.size


def levels_of(op: ttir.Matmul, levels: Levels) -> Scaled | None:
    """The weight's levels, where they are small and the scale can be applied outside the product."""
    if op.transpose_a or op.transpose_b or op.b.size < TILE * TILE:
        return None
    scaled = levels.split(op.b)
    is_outside = scaled and not (scaled.scale and min(scaled.scale.shape[-2:]) > 1)
    return scaled if scaled and is_outside and format_holding(scaled) else None


def format_holding(scaled: Scaled, but_for: int = 0) -> str:
    """The narrowest. A block float has a sign and a magnitude, and so lacks the lowest number of an integer type."""
    fitting = (name for name, most in LARGEST_LEVEL.items() if -most - but_for <= scaled.low and scaled.high <= most)
    return next(fitting, "")


def product_of_levels(op: ttir.Matmul, scaled: Scaled, weight_format: str, precision: str | None) -> Tensor:
    """x @ (levels * scale) -> (x @ levels) * scale"""
    a = op.a if op.a.dtype in dtypes.NATIVE_FLOATS else build.cast(op.a, "float32")
    dtype = op.dtype if op.dtype in dtypes.NATIVE_FLOATS else "float32"  # unscaled sums may be too large for float16
    b, scale = build.cast(scaled.levels, a.dtype), scaled.scale
    if scale and scale.shape[-2] > 1:
        a, scale = build.multiply(a, build.cast(build.swap_last(scale), a.dtype)), None
    if not scale:
        return build.cast(op.clone(a=a, b=b, dtype=dtype, precision=precision, weight_format=weight_format), op.dtype)
    result: Tensor = ttir.Matmul(a, b, dtype, precision=precision, weight_format=weight_format)
    result = build.multiply(result, build.cast(scale, dtype))
    if isinstance(op, ttir.Linear):
        result = build.add(result, build.cast(op.bias, dtype)) if op.bias else result
        result = ttir.ACTIVATIONS[op.activation](result) if op.activation else result
    return build.cast(result, op.dtype)
