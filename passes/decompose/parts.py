"""A float32 product as a sum of products of bfloat16 parts, for programs that ask for more than the matrix unit gives.

The unit loses bits twice. It reads 10 or 11 bits of each operand, and it rounds each product to 11 bits of the largest
among its 8 neighbours, which leaves an error of 3e-4 even for bfloat16. So halves of each mantissa, which mend the
first loss, serve "high". For "highest", the leading parts are small multiples of one unit for a whole row or column.
Their products lose nothing, and what is left for the halves is a hundredth of the result.
"""

import functools

import ml_dtypes

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.targets import TILE
from ttc.passes.context import PassContext
from ttc.passes.decompose.integers import EXACT_FLOAT_BITS

# The matrix unit adds products of whole numbers exactly, if the left and the right ones have at most so many bits.
LEFT_BITS, RIGHT_BITS = 8, 4
_LARGEST = float(ml_dtypes.finfo(ml_dtypes.bfloat16).max)
_LARGEST_ON_A_GRID = 2.0**80  # so that the number that does the rounding makes no sum overflow
_NEGLIGIBLE = 2.0**-28
_EXPONENT, _BFLOAT16, _MINUS_ONE = 0x7F800000, 0xFFFF0000, 0xBF800000  # as bits of a float32


def _narrow(x: Tensor) -> Tensor:
    return build.cast(x, "bfloat16")


def _masked(x: Tensor, bits: int) -> Tensor:
    return build.bitcast(build.and_(build.bitcast(x, "int32"), bits), "float32")


def _halves(x: Tensor, *, may_round_to_infinity: bool = False) -> tuple[Tensor, Tensor]:
    high = _narrow(build.clamp(x, -_LARGEST, _LARGEST) if may_round_to_infinity else x)
    return high, _narrow(build.subtract(x, build.cast(high, "float32")))


def _rounder(x: Tensor, inner: int, bits: int) -> Tensor:
    """A number so large that adding it rounds all of `x` along `inner` to one unit, and to so many bits."""
    largest = build.minimum(build.multiply(ttir.Max(build.absolute(x), (inner,)), 1 + 2.0**-bits), _LARGEST_ON_A_GRID)
    return build.multiply(_masked(largest, _EXPONENT), 1.5 * 2 ** (EXACT_FLOAT_BITS - bits))


def _cut(x: Tensor, rounder: Tensor) -> tuple[Tensor, Tensor]:
    """The part of `x` that is a multiple of the unit, and the rest."""
    part = _masked(build.subtract(build.add(x, rounder), rounder), _BFLOAT16)
    return part, build.subtract(x, part)


def _finite(x: Tensor) -> Tensor:
    """An infinity is left to one part, as it would give NaN with the others. 1 or -1 stands in for it there."""
    return build.where(ttir.IsFinite(x), x, _masked(x, _MINUS_ONE))


def _with_infinities(part: Tensor, x: Tensor) -> Tensor:
    return build.where(ttir.IsFinite(x), part, _narrow(x))


def _pairs(a: Tensor, b: Tensor, inner: tuple[int, int], precision: str) -> list[tuple[Tensor, Tensor]]:
    """The smallest product first. The part that holds the infinities meets one with the other operand's signs."""
    left, right = _finite(a), _finite(b)
    b_high, b_low = _halves(right, may_round_to_infinity=True)
    if precision == "high":
        a_high, a_low = _halves(left, may_round_to_infinity=True)
        return [(_with_infinities(a_low, a), b_high), (a_high, _with_infinities(b_low, b)), (a_high, b_high)]
    lead, rest = _cut(left, _rounder(a, inner[0], LEFT_BITS))
    lead = _narrow(build.add(lead, build.multiply(left, _NEGLIGIBLE)))  # where it is 0, it keeps the sign
    a_high, a_low = _halves(rest)
    rounder = _rounder(b, inner[1], RIGHT_BITS)
    first, rest = _cut(right, rounder)
    second, rest = _cut(rest, build.multiply(rounder, 2.0**-RIGHT_BITS))
    third, fourth = _halves(rest)
    return [
        *((_with_infinities(a_low, a), b_high), (a_high, b_low), (a_high, b_high)),
        *((lead, part) for part in (_with_infinities(fourth, b), third, _narrow(second), _narrow(first))),
    ]


def has_one_part(x: Tensor) -> bool:
    """Whether it is widened from a type that bfloat16 holds."""
    while isinstance(x, ttir.Movement) or (isinstance(x, ttir.Typecast) and x.dtype == "float32"):
        x = x.input
    return x.dtype == "bfloat16" or dtypes.bit_width(x.dtype) <= 8


def is_split(context: PassContext, op: Tensor) -> bool:
    """Whether it is a product that asks for more precision, and no option of the user's says otherwise."""
    if not isinstance(op, ttir.Matmul | ttir.Conv2d) or all(map(has_one_part, op.operands[:2])):
        return False
    asks = op.precision in ("high", "highest")
    is_overruled = not context.precision.follows_requests or context.math_fidelity != "auto"
    return asks and op.dtype in ("float32", "float16") and not is_overruled


def _whole_tiles(x: Tensor, dimension: int) -> Tensor:
    """So that no two parts share a group of neighbours. Padding is cheap only where it adds a tile."""
    missing = -x.shape[dimension] % TILE
    edges = [(0, missing + TILE if missing and d == dimension else 0) for d in range(x.rank)]
    return build.pad(build.cast(x, "float32"), 0, edges)


def _side_by_side(op: ttir.Matmul, precision: str) -> Tensor:
    """One product, with the parts along the inner dimension."""
    left, right = op.a.rank - 1 - op.transpose_a, op.b.rank - 2 + op.transpose_b
    pairs = _pairs(_whole_tiles(op.a, left), _whole_tiles(op.b, right), (left, right), precision)
    a, b = (build.concat(parts, dimension) for parts, dimension in zip(zip(*pairs), (left, right)))
    return ttir.Matmul(a, b, "float32", op.transpose_a, op.transpose_b, precision="exact")


def _by_levels(op: ttir.Matmul, precision: str) -> Tensor:
    """The weight holds small whole numbers, so only `a` is cut, and all its parts meet the one copy."""
    rest, leads = _finite(op.a), list[Tensor]()
    if precision == "highest":
        bits = LEFT_BITS if op.weight_format == "bfloat4_b" else RIGHT_BITS  # longer levels leave it fewer
        rounder = _rounder(op.a, op.a.rank - 1, bits)
        for place in range(0, LEFT_BITS, bits):
            lead, rest = _cut(rest, build.multiply(rounder, 2.0**-place))
            leads.insert(0, _narrow(lead))
    high, low = _halves(rest, may_round_to_infinity=precision == "high")
    parts = _with_infinities(low, op.a), high, *leads
    products: list[Tensor] = [
        ttir.Matmul(part, op.b, "float32", precision="exact", weight_format=op.weight_format) for part in parts
    ]
    return functools.reduce(build.add, products)


def split_matmul(context: PassContext, op: ttir.Matmul) -> Tensor | None:
    if not is_split(context, op):
        return None
    assert op.precision
    total = (_by_levels if op.weight_format else _side_by_side)(op, op.precision)
    if isinstance(op, ttir.Linear):  # a fused bias would pass the sum through the matrix unit, which cuts it
        total = build.add(total, build.cast(op.bias, "float32")) if op.bias else total
        total = ttir.ACTIVATIONS[op.activation](total) if op.activation else total
    return build.cast(total, op.dtype)
