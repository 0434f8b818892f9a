"""Matrix products of integers and booleans, for which the matrix unit has no format."""

import functools

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.formats import BLOCK_FLOAT_MAGNITUDE_BITS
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
    if op.weight_format or (op.size * a.shape[-1] > MAX_PRODUCTS and min(rows, op.shape[-1]) > FEW_LINES):
        shape = op.size // (rows * op.shape[-1]), rows, op.shape[-1]
        return build.reshape(_by_digits(a, b, shape, op.weight_format), op.shape)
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


def _planes(levels: Tensor, holder: str) -> dict[int, tuple[Tensor, str | None]]:
    """A quantised weight in block formats, by place: whole, or else as its low bits and the two or three above."""
    if holder in dtypes.BLOCK_FLOATS:
        return {0: (build.cast(levels, "bfloat16"), holder)}
    bits = BLOCK_FLOAT_MAGNITUDE_BITS["bfloat8_b"]
    digits = _digits(levels, 2 * bits, bits)
    return {0: (digits[0], "bfloat8_b"), bits: (digits[bits], "bfloat4_b")}


def _by_digits(a: Tensor, b: Tensor, shape: tuple[int, int, int], holder: str | None) -> Tensor:
    """Long multiplication, with digits so small that the matrix unit is exact. Long sums are cut in runs.

    `holder` is the narrowest format that holds `b`, if that is a quantised weight. Then `a` takes the short digits.
    """
    (batch, rows, columns), inner, dtype, widths = shape, a.shape[-1], a.dtype, (_width(a), _width(b))
    a, b = build.reshape(integers.widen(a), (batch, rows, inner)), build.reshape(integers.widen(b), (batch, inner, -1))
    if (runs := ceil_div(inner, MAX_TERMS)) > 1:
        missing = -inner % MAX_TERMS
        a = build.reshape(build.pad(a, 0, [(0, 0), (0, 0), (0, missing)]), (batch, rows, runs, MAX_TERMS))
        a = build.permute(a, (0, 2, 1, 3))
        b = build.reshape(build.pad(b, 0, [(0, 0), (0, missing), (0, 0)]), (batch, runs, MAX_TERMS, columns))
    elif batch == 1:
        a, b = (build.reshape(x, x.shape[1:]) for x in (a, b))
    lefts = _digits(a, widths[0], LEFT_BITS if holder in (None, "bfloat4_b") else RIGHT_BITS)
    rights = _planes(b, holder) if holder else {j: (x, None) for j, x in _digits(b, widths[1], RIGHT_BITS).items()}
    products = (
        (ttir.Matmul(left, right, "float32", precision="exact", weight_format=held), i + j)
        for i, left in lefts.items()
        for j, (right, held) in rights.items()
        if i + j < dtypes.bit_width(dtype)
    )
    terms = (build.shift_left(build.cast(product, "int32"), place) for product, place in products)
    total = functools.reduce(build.add, terms)
    return integers.wrap(ttir.Sum(total, (1,)) if runs > 1 else total, dtype)
