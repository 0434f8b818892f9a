"""Sees a quantised weight as what it is: small whole numbers, its levels, times a scale."""

import itertools
import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor, TensorOp
from ttc.dialects.ttir import build
from ttc.hardware import dtypes, shapes
from ttc.hardware.tensors import Shape
from ttc.passes.simplify.ranges import Range, Ranges
from ttc.passes.statics import in_order

_ANY = (-(1 << 128), 1 << 128)
_SAMPLE = 16  # values, which show at once that an ordinary weight is not whole


class Scaled(NamedTuple):
    levels: Tensor
    scale: Tensor | None  # float32, and broadcasts to the levels
    low: int
    high: int


class Levels(Ranges):
    """The ranges of static tensors, also of floats that hold only whole numbers."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: set[Tensor] = set()

    def is_whole(self, tensor: Tensor) -> bool:
        return tensor in self._known or super().is_whole(tensor)

    def split(self, weight: Tensor) -> Scaled | None:
        """Builds both parts at the cursor."""
        for x in in_order(weight, lambda x: x.producer.operands if x.producer and x not in self._seen else ()):
            if x not in self._seen and isinstance(x, TensorOp) and (found := self._derive(x)):
                self._keep(x, found)
            self._seen.add(x)
        return self._split(weight)

    def _keep(self, x: Tensor, found: Range) -> None:
        if dtypes.is_float(x.dtype):  # a rounded whole number is still whole
            limit = 2 << ml_dtypes.finfo(dtypes.numpy_dtype(x.dtype)).nmant
            low, high = min(found[0], limit), max(found[1], -limit)
            self._known[x] = low if low >= -limit else _ANY[0], high if high <= limit else _ANY[1]
        elif dtypes.is_integer(x.dtype):
            low, high = dtypes.integer_range(x.dtype)
            self._known[x] = found if low <= found[0] and found[1] <= high else (low, high)

    def _derive(self, op: TensorOp) -> Range | None:
        is_float = dtypes.is_float(op.dtype)
        match op:
            case ttir.Round(x) | ttir.Floor(x) | ttir.Ceil(x):
                return self.of(x) if self.is_whole(x) else _ANY
            case ttir.Sign():
                return -1, 1
            case ttir.RightShift(x, ttir.Full(count)) if not dtypes.is_unsigned(op.dtype) and count >= 0:
                return self.of(x)[0] >> int(count), self.of(x)[1] >> int(count)
            case ttir.MeshPartition(x) if self.is_whole(x):
                return self.of(x)
            case ttir.Where(_, x, y) | ttir.UpdateSlice(x, y) if self.is_whole(x) and self.is_whole(y):
                return min(self.of(x)[0], self.of(y)[0]), max(self.of(x)[1], self.of(y)[1])
            case ttir.Full(value) | ttir.Pad(_, _, value) if is_float and not float(value).is_integer():
                return None
            case ttir.Constant(literal) if is_float and not _are_whole(literal.array):
                return None
            case ttir.Div() if is_float:
                return None
        return None if dtypes.is_complex(op.dtype) else super()._derive(op)

    def _split(self, x: Tensor) -> Scaled | None:
        scaled = self._with_scale(x) if dtypes.is_float(x.dtype) else None
        return scaled or (Scaled(x, None, *self.of(x)) if self.is_whole(x) else None)

    def _with_scale(self, x: Tensor) -> Scaled | None:
        match x:
            case ttir.Multiply(a, b) | ttir.Div(a, b):
                whole, factor = (b, a) if isinstance(x, ttir.Multiply) and a.size < b.size else (a, b)
                if factor.size < whole.size == x.size and (inner := self._split(whole)):
                    factor = build.with_rank(build.cast(factor, "float32"), x.rank)
                    return inner._replace(scale=build.elementwise(type(x), inner.scale or 1.0, factor))
            case ttir.Concat():
                return self._joined(x)
            case ttir.Typecast(source) | ttir.Permute(source) | ttir.Reshape(source) | ttir.Slice(source):
                inner = self._split(source)
                if not inner or not inner.scale:
                    return None
                if isinstance(x, ttir.Typecast):  # a cast to a narrower float quantises once more
                    return inner if dtypes.bit_width(x.dtype) >= 16 else None
                if scale := _moved(inner.scale, x):
                    return inner._replace(levels=x.clone(input=inner.levels), scale=scale)
        return None

    def _joined(self, x: ttir.Concat) -> Scaled | None:
        parts = [part for each in x.inputs if (part := self._split(each))]
        if len(parts) < len(x.inputs) or not any(part.scale for part in parts):
            return None
        scales = [part.scale or build.full(1, (1,) * x.rank, "float32") for part in parts]
        shape = tuple(map(max, zip(*(scale.shape for scale in scales))))
        sides = [shapes.resized(shape, x.dim, each.shape[x.dim]) for each in x.inputs]
        return Scaled(
            build.concat([build.cast(part.levels, "float32") for part in parts], x.dim),
            build.concat(list(map(build.broadcast, scales, sides)), x.dim),
            min(part.low for part in parts),
            max(part.high for part in parts),
        )


def _are_whole(array: np.ndarray) -> bool:
    samples = (dtypes.cast(part, np.dtype(np.float32)) for part in (array.flat[:_SAMPLE], array))
    return all(np.isfinite(x).all() and (np.rint(x) == x).all() for x in samples)


def _moved(scale: Tensor, op: ttir.Permute | ttir.Reshape | ttir.Slice) -> Tensor | None:
    """The scale of `op`, from that of its operand."""
    if isinstance(op, ttir.Permute):
        return build.permute(scale, op.permutation)
    if isinstance(op, ttir.Slice):
        spans = [span if size > 1 else (0, 1, 1) for size, span in zip(scale.shape, zip(op.begins, op.ends, op.step))]
        return build.slice_(scale, *zip(*spans))
    shape = _reshaped(scale.shape, op.input.shape, op.shape)
    return None if shape is None else build.reshape(scale, shape)


def _reshaped(scale: Shape, old: Shape, new: Shape) -> Shape | None:
    """None where a new dimension would join one along which the scale varies with one along which it does not."""
    long = [(size, own > 1) for size, own in zip(old, scale) if size > 1]
    runs = [(math.prod(size for size, _ in run), varies) for varies, run in itertools.groupby(long, lambda x: x[1])]
    shape, (left, varies) = [], (1, False)
    for size in new:
        if left == 1 and size > 1:
            left, varies = runs.pop(0)
        if left % size:
            return None
        left //= size
        shape.append(size if varies else 1)
    return tuple(shape)
