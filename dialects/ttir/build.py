"""Builds TTIR the way NumPy reads: numbers stand for tensors, and what would change nothing is not built."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Literal, Tensor
from ttc.hardware import dtypes, shapes
from ttc.hardware.tensors import Shape

Operand = Tensor | float


def number(value: Any, dtype: str) -> Any:
    """The Python number that an element of `dtype` holds after `value` is stored in it."""
    if dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        return (int(value) - low) % (high - low + 1) + low
    return bool(value) if dtype == "bool" else float(dtypes.cast(np.array(float(value)), dtypes.numpy_dtype(dtype)))


def full(value: Any, shape: Shape, dtype: str) -> Tensor:
    if dtypes.is_complex(dtype):
        return broadcast(ttir.Constant(Literal(np.full((1,) * len(shape), value, dtype))), shape)
    return ttir.Full(number(value, dtype), shape, dtype)


def constant(array: np.ndarray) -> Tensor:
    dtype = array.dtype.name
    if array.size == 0:
        return ttir.Full(0, array.shape, dtype)
    if array.size > 1 and any(array.strides):
        return ttir.Constant(Literal(array))
    first = array.reshape(-1)[:1] if array.size == 1 else array[(slice(0, 1),) * array.ndim]
    value = first.item()
    # A NaN keeps its bits only as a constant.
    if dtypes.is_complex(dtype) or (value != value and first.tobytes() != np.array(np.nan, array.dtype).tobytes()):
        return broadcast(ttir.Constant(Literal(first.reshape((1,) * array.ndim))), array.shape)
    return full(value, array.shape, dtype)


def scalar_of(tensor: Tensor | None) -> Any:
    """The number in every element, where the compiler knows it; else None."""
    return tensor.fill_value if isinstance(tensor, ttir.Full) else None


def along(size: int, dimension: int, rank: int) -> Shape:
    return shapes.resized((1,) * rank, dimension, size)


def iota(size: int, dimension: int, rank: int, dtype: str = "int32", start: int = 0, step: int = 1) -> Tensor:
    """Of size 1 in the other dimensions."""
    if size == 1:
        return full(start, (1,) * rank, dtype)
    return ttir.Arange(dimension, along(size, dimension, rank), dtype, start, step)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    shape = tuple(x.size // -math.prod(shape) if size == -1 else size for size in shape)
    while isinstance(x, ttir.Reshape) and x.shape != shape:
        x = x.input
    if x.shape == shape:
        return x
    return x.clone(shape=shape) if isinstance(x, ttir.Full) else ttir.Reshape(x, shape)


def with_rank(x: Tensor, rank: int) -> Tensor:
    return x if x.rank == rank else reshape(x, (1,) * (rank - x.rank) + x.shape)


def permute(x: Tensor, order: Sequence[int]) -> Tensor:
    moved = [dimension for dimension in order if x.shape[dimension] != 1]
    if moved == sorted(moved) or isinstance(x, ttir.Full):
        return reshape(x, [x.shape[dimension] for dimension in order])
    return ttir.Permute(x, tuple(order))


def unpermute(x: Tensor, order: Sequence[int]) -> Tensor:
    """Undo `permute(x, order)`."""
    return permute(x, sorted(range(len(order)), key=order.__getitem__))


def swap_last(x: Tensor) -> Tensor:
    return permute(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


def compact(x: Tensor) -> Tensor:
    """The smallest tensor that broadcasts to `x`."""
    while isinstance(x, ttir.Broadcast):
        x = x.input
    return x.clone(shape=(1,) * x.rank) if isinstance(x, ttir.Full) and x.size > 1 else x


def broadcast(x: Tensor, shape: Shape) -> Tensor:
    if x.shape == shape:
        return x
    if isinstance(x, ttir.Full):
        return x.clone(shape=shape)
    x = with_rank(compact(x), len(shape))
    if x.shape == shape:
        return x
    return ttir.Broadcast(x, tuple(new if old == 1 else 1 for old, new in zip(x.shape, shape)))


def slice_(x: Tensor, begins: Sequence[int], ends: Sequence[int], steps: Sequence[int] = ()) -> Tensor:
    spans = list(map(range, begins, ends, steps or [1] * x.rank))
    shape = tuple(map(len, spans))
    if shape == x.shape:
        return x
    if 0 in shape:
        return ttir.Full(0, shape, x.dtype)
    tight_ends, tight_steps = [span[-1] + 1 for span in spans], [span.step if len(span) > 1 else 1 for span in spans]
    return ttir.Slice(x, tuple(begins), tuple(tight_ends), tuple(tight_steps))


def slice_along(x: Tensor, dimension: int, begin: int, end: int | None = None, step: int = 1) -> Tensor:
    ends = x.shape if end is None else shapes.resized(x.shape, dimension, end)
    return slice_(x, shapes.resized((0,) * x.rank, dimension, begin), ends, along(step, dimension, x.rank))


def concat(parts: Sequence[Tensor], dimension: int) -> Tensor:
    filled = [part for part in parts if part.shape[dimension]] or [parts[0]]
    return filled[0] if len(filled) == 1 else ttir.Concat(tuple(filled), dimension)


def cast(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else elementwise(ttir.Typecast, x, dtype=dtype)


def bitcast(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else ttir.Bitcast(x, dtype)


def retype(x: Tensor, dtype: str) -> Tensor:
    return x if x.dtype == dtype else ttir.Retype(x, dtype)


def elementwise(kind: type[ttir.Elementwise], *operands: Operand, **fields: Any) -> Tensor:
    """The op on its operands before their broadcasts, which follow it instead."""
    tensors = [operand for operand in operands if isinstance(operand, Tensor)]
    rank, dtype = max(tensor.rank for tensor in tensors), tensors[-1].dtype
    small = [with_rank(compact(x), rank) if isinstance(x, Tensor) else full(x, (1,) * rank, dtype) for x in operands]
    result = kind(*small, **fields)
    return broadcast(result, shapes.broadcast(result, *(tensor.shape for tensor in tensors)))


def _builder(kind: type[ttir.Elementwise], for_bool: type[ttir.Elementwise] | None = None) -> Callable[..., Tensor]:
    def build(*operands: Operand) -> Tensor:
        boolean = for_bool and any(isinstance(x, Tensor) and x.dtype == "bool" for x in operands)
        return elementwise(for_bool if for_bool and boolean else kind, *operands)

    return build


add, subtract = _builder(ttir.Add, ttir.LogicalOr), _builder(ttir.Subtract, ttir.LogicalXor)
multiply, divide = _builder(ttir.Multiply, ttir.LogicalAnd), _builder(ttir.Div)
maximum, minimum = _builder(ttir.Maximum, ttir.LogicalOr), _builder(ttir.Minimum, ttir.LogicalAnd)
and_, or_ = _builder(ttir.BitwiseAnd, ttir.LogicalAnd), _builder(ttir.BitwiseOr, ttir.LogicalOr)
xor, not_ = _builder(ttir.BitwiseXor, ttir.LogicalXor), _builder(ttir.BitwiseNot, ttir.LogicalNot)
shift_left, shift_right = _builder(ttir.LeftShift), _builder(ttir.RightShift)
shift_right_logical = _builder(ttir.LogicalRightShift)
equal, not_equal = _builder(ttir.Equal), _builder(ttir.NotEqual)
less, less_equal = _builder(ttir.Less), _builder(ttir.LessEqual)
greater, greater_equal = _builder(ttir.Greater), _builder(ttir.GreaterEqual)
negate, absolute, where = _builder(ttir.Neg), _builder(ttir.Abs), _builder(ttir.Where)


def clamp(x: Tensor, low: Operand, high: Operand) -> Tensor:
    return minimum(maximum(x, low), high)


def take(x: Tensor, dimension: int, positions: Tensor) -> Tensor:
    """The slices of `x` at a vector of positions, which are in range."""
    return ttir.Gather(x, reshape(positions, along(positions.size, dimension, x.rank)), dimension)


def reverse(x: Tensor, dimensions: Sequence[int]) -> Tensor:
    for dimension in dimensions:
        if (size := x.shape[dimension]) > 1:
            x = take(x, dimension, iota(size, dimension, x.rank, start=size - 1, step=-1))
    return x


def pad(x: Tensor, value: Operand, edges: Sequence[Sequence[int]], interior: Sequence[int] = ()) -> Tensor:
    """`edges` holds low and high for each dimension; a negative one cuts."""
    known = scalar_of(value) if isinstance(value, Tensor) else value
    if known is None:
        assert isinstance(value, Tensor)
        inside = pad(full(True, x.shape, "bool"), False, edges, interior)
        return where(inside, pad(x, 0, edges, interior), reshape(value, ()))
    fill = 0.0 + known if dtypes.is_complex(x.dtype) else number(known, x.dtype)
    for dimension, gap in enumerate(interior):
        x = _spread(x, fill, dimension, gap)
    grow = tuple(max(edge, 0) for pair in edges for edge in pair)
    if x.size == 0:
        return full(fill, tuple(size + low + high for size, (low, high) in zip(x.shape, edges)), x.dtype)
    x = ttir.Pad(x, grow, fill) if any(grow) else x
    return slice_(x, [max(-low, 0) for low, _ in edges], [n + min(high, 0) for n, (_, high) in zip(x.shape, edges)])


def _spread(x: Tensor, fill: float, dimension: int, gap: int) -> Tensor:
    """Put `gap` slices of `fill` between neighbours."""
    size = x.shape[dimension]
    if not gap or size < 2:
        return x
    spread = size + (size - 1) * gap
    if x.size == 0:
        return full(fill, shapes.resized(x.shape, dimension, spread), x.dtype)
    inner = math.prod(x.shape[dimension + 1 :])
    rows = ttir.Pad(reshape(x, (-1, inner)), (0, 0, 0, inner * gap), fill)
    return slice_along(reshape(rows, shapes.resized(x.shape, dimension, spread + gap)), dimension, 0, spread)
