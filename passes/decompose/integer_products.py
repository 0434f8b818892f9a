"""Matrix products of integers and booleans, for which the matrix unit has no format."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.tensors import ceil_div
from ttc.passes.decompose import integers
from ttc.passes.decompose.parts import LEFT_BITS, RIGHT_BITS
from ttc.passes.simplify.algebra import holds_exactly

MAX_PRODUCTS = 1 << 22  # that the vector unit holds at once
FEW_LINES = 4  # rows or columns, for which those products are no larger than the digits of an operand
MAX_TERMS = 1 << (integers.EXACT_FLOAT_BITS - LEFT_BITS - RIGHT_BITS)  # whose sum float32 holds exactly


def decompose_integer_matmul(op: ttir.Matmul) -> Tensor | None:
    if dtypes.is_float(op.dtype) or op.dtype in dtypes.HOST_ONLY:
        return None
    if op.dtype == "bool":
        a, b = (build.cast(x, "bfloat16") for x in (op.a, op.b))
        return build.greater(ttir.Matmul(a, b, "bfloat16", op.transpose_a, op.transpose_b, "exact"), 0)
    a, b = (build.swap_last(x) if swap else x for x, swap in ((op.a, op.transpose_a), (op.b, op.transpose_b)))
    rows = op.shape[-2] if b.rank > 2 else op.size // op.shape[-1]
    if op.size * a.shape[-1] > MAX_PRODUCTS and min(rows, op.shape[-1]) > FEW_LINES:
        return build.reshape(_by_digits(a, b, (op.size // (rows * op.shape[-1]), rows, op.shape[-1])), op.shape)
    a, b = build.reshape(a, (*a.shape[:-1], 1, -1)), build.swap_last(b)
    b = build.reshape(b, (*b.shape[:-2], 1, *b.shape[-2:]))
    return build.reshape(ttir.Sum(build.multiply(a, b), (op.rank,)), op.shape)


def _width(x: Tensor) -> int:
    """How many bits its values need. A quantised model widens its operands before it multiplies them."""
    if isinstance(x, ttir.Movement) or (isinstance(x, ttir.Typecast) and holds_exactly(x.dtype, x.input.dtype)):
        return _width(x.input)
    return 1 if x.dtype == "bool" else dtypes.bit_width(x.dtype)


def _digits(x: Tensor, width: int, bits: int) -> dict[int, Tensor]:
    """By the place of each digit's lowest bit. The highest digit has the sign."""
    digits = {place: build.shift_right(x, place) for place in range(0, width, bits)}
    return {
        place: build.cast(digit if place + bits >= width else integers.zero_extend(digit, bits), "bfloat16")
        for place, digit in digits.items()
    }


def _by_digits(a: Tensor, b: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """Long multiplication, with digits so small that the matrix unit is exact. Long sums are cut in runs."""
    (batch, rows, columns), inner, dtype, widths = shape, a.shape[-1], a.dtype, (_width(a), _width(b))
    a, b = build.reshape(integers.widen(a), (batch, rows, inner)), build.reshape(integers.widen(b), (batch, inner, -1))
    if (runs := ceil_div(inner, MAX_TERMS)) > 1:
        missing = -inner % MAX_TERMS
        a = build.reshape(build.pad(a, 0, [(0, 0), (0, 0), (0, missing)]), (batch, rows, runs, MAX_TERMS))
        a = build.permute(a, (0, 2, 1, 3))
        b = build.reshape(build.pad(b, 0, [(0, 0), (0, missing), (0, 0)]), (batch, runs, MAX_TERMS, columns))
    elif batch == 1:
        a, b = (build.reshape(x, x.shape[1:]) for x in (a, b))
    lefts, rights = _digits(a, widths[0], LEFT_BITS), _digits(b, widths[1], RIGHT_BITS)
    terms = (
        build.shift_left(build.cast(ttir.Matmul(left, right, "float32", precision="exact"), "int32"), i + j)
        for i, left in lefts.items()
        for j, right in rights.items()
        if i + j < dtypes.bit_width(dtype)
    )
    total = functools.reduce(build.add, terms)
    return integers.wrap(ttir.Sum(total, (1,)) if runs > 1 else total, dtype)
