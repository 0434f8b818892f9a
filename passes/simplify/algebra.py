"""Elementwise ops and reductions: broadcasts come after them, numbers stand on the right, and no-ops go."""

import math

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttir.build import scalar_of
from ttc.hardware import dtypes
from ttc.runtime import host

FOLD_LIMIT = 64  # elements; larger constant work is left to the prepare functions
_MIRRORED: dict[type, type[ttir.Comparison]] = {
    ttir.Less: ttir.Greater,
    ttir.Greater: ttir.Less,
    ttir.LessEqual: ttir.GreaterEqual,
    ttir.GreaterEqual: ttir.LessEqual,
    ttir.Equal: ttir.Equal,
    ttir.NotEqual: ttir.NotEqual,
}
_NEUTRAL: dict[type, float] = {
    **dict.fromkeys((ttir.Add, ttir.Subtract, ttir.BitwiseOr, ttir.BitwiseXor, ttir.LogicalOr, ttir.LogicalXor), 0),
    **dict.fromkeys((ttir.LeftShift, ttir.RightShift, ttir.LogicalRightShift), 0),
    **dict.fromkeys((ttir.Multiply, ttir.Div, ttir.Pow, ttir.LogicalAnd), 1),
    ttir.Maximum: -math.inf,
    ttir.Minimum: math.inf,
}


def small_constant(tensor: Tensor) -> np.ndarray | None:
    if tensor.size > FOLD_LIMIT or not isinstance(tensor, ttir.Full | ttir.Constant | ttir.Arange):
        return None
    return host.run(tensor.record(), [])[0]


def fold_constants(op: ttir.Elementwise | ttir.Movement | ttir.Concat | ttir.Reduction) -> Tensor | None:
    if op.size > FOLD_LIMIT or not all(isinstance(x, ttir.Full | ttir.Constant | ttir.Arange) for x in op.operands):
        return None
    if isinstance(op, ttir.Broadcast | ttir.Retype) or not host.runs(op.name):
        return None
    if op.size > 1 and any(isinstance(x, ttir.Arange) for x in op.operands):
        return None  # a range says more than its values
    arrays = [array for x in op.operands if (array := small_constant(x)) is not None]
    return build.constant(host.run(op.record(), arrays)[0]) if len(arrays) == len(op.operands) else None


def postpone_broadcasts(op: ttir.Elementwise) -> Tensor | None:
    for x in op.operands:
        if isinstance(x, ttir.Broadcast) or x.rank != op.rank or (isinstance(x, ttir.Full) and x.size > 1):
            fields = {"dtype": op.dtype} if isinstance(op, ttir.Conversion) else {}
            return None if isinstance(op, ttir.Retype) else build.elementwise(type(op), *op.operands, **fields)
    return None


def numbers_to_the_right(op: ttir.Commutative | ttir.Comparison) -> Tensor | None:
    if isinstance(op.lhs, ttir.Full) and not isinstance(op.rhs, ttir.Full):
        return _MIRRORED.get(type(op), type(op))(op.rhs, op.lhs)
    return None


def simplify_with_number(op: ttir.Binary) -> Tensor | None:
    x, number, is_float = op.lhs, scalar_of(op.rhs), dtypes.is_float(op.dtype)
    if number is None:
        is_reciprocal = isinstance(op, ttir.Div) and is_float and scalar_of(x) == 1 and op.rhs.shape == op.shape
        return ttir.Reciprocal(op.rhs) if is_reciprocal else None
    if x.shape != op.shape:
        return None
    if number == _NEUTRAL.get(type(op)):
        return x
    match op:
        case ttir.Multiply() | ttir.BitwiseAnd() | ttir.LogicalAnd() if number == 0 and not is_float:
            return build.full(0, op.shape, op.dtype)
        case ttir.LogicalOr() if number:
            return build.full(True, op.shape, "bool")
        case ttir.Maximum() if number == 0 and is_float:
            return ttir.Relu(x)
        case ttir.Atan2() if number == 1 and is_float:
            return ttir.Atan(x)
        case ttir.Pow() if number == 2:
            return ttir.Multiply(x, x)
        case ttir.Add(ttir.Arange() as line) if op.dtype == "int32" and abs(line.start + number) < 1 << 30:
            return line.clone(start=line.start + number)
    return None


def simplify_where(op: ttir.Where) -> Tensor | None:
    if (known := scalar_of(op.first)) is not None or op.second is op.third:
        return build.broadcast(op.second if known else op.third, op.shape)
    if (scalar_of(op.second), scalar_of(op.third)) == (True, False) and op.dtype == "bool":
        return build.broadcast(op.first, op.shape)
    return build.where(op.first.input, op.third, op.second) if isinstance(op.first, ttir.LogicalNot) else None


def cancel_inverses(op: ttir.Neg | ttir.LogicalNot | ttir.BitwiseNot) -> Tensor | None:
    return op.input.input if isinstance(op.input, ttir.Unary) and type(op.input) is type(op) else None


def holds_exactly(wide: str, narrow: str) -> bool:
    """Whether every value of `narrow` is one of `wide`."""
    if dtypes.is_integer(wide) and (dtypes.is_integer(narrow) or narrow == "bool"):
        (low, high), (inner_low, inner_high) = dtypes.integer_range(wide), dtypes.integer_range(narrow)
        return low <= inner_low and inner_high <= high
    return (
        wide in ("float32", "float64") and dtypes.is_float(narrow) and dtypes.bit_width(narrow) < dtypes.bit_width(wide)
    )


def merge_conversions(op: ttir.Conversion) -> Tensor | None:
    x = op.input
    if x.dtype == op.dtype:
        return x
    match op:
        case ttir.Typecast(ttir.Typecast(source)) if holds_exactly(x.dtype, source.dtype):
            return build.cast(source, op.dtype)
        case ttir.Bitcast(ttir.Bitcast(source)):
            return build.bitcast(source, op.dtype)
        case ttir.Retype(ttir.Retype(source)) if source.dtype == op.dtype:
            return source
    return None


def normalize_reduction(op: ttir.Reduction) -> Tensor | None:
    """Dimensions are sorted, longer than 1, and kept."""
    long = tuple(sorted({d % op.input.rank for d in op.dim_arg if op.input.shape[d] != 1}))
    if not long:
        return build.full(0, op.shape, op.dtype) if isinstance(op, ttir.Argmax) else build.reshape(op.input, op.shape)
    return None if op.keep_dim and long == op.dim_arg else build.reshape(type(op)(op.input, long), op.shape)


def normalize_dimension(op: ttir.AlongDimension) -> Tensor | None:
    return op.clone(dimension=op.dimension + op.rank) if op.dimension < 0 else None


def normalize_matmul(op: ttir.Matmul) -> Tensor | None:
    """The matrix unit widens bfloat16 operands itself."""
    match op.a, op.b:
        case ttir.Typecast(a), ttir.Typecast(b) if (
            a.dtype == b.dtype == "bfloat16" and op.a.dtype == op.dtype == "float32"
        ):
            return op.clone(a=a, b=b)
    return None


PATTERNS = (
    fold_constants,
    postpone_broadcasts,
    numbers_to_the_right,
    simplify_with_number,
    simplify_where,
    cancel_inverses,
    merge_conversions,
    normalize_reduction,
    normalize_dimension,
    normalize_matmul,
)
