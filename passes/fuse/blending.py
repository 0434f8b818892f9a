"""Finds interpolation, however it is spelled, and makes it one matrix product for each dimension.

Bilinear and bicubic resizing arrive as weighted sums of an image's pixels at known positions. Each gather among them
would move the whole image.
"""

from typing import Any, NamedTuple

import numpy as np

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.kit.rewrite import erase_with_operands
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.passes.context import PassContext
from ttc.passes.fuse.selections import LEAST_SIZE, known_line, may_match, repeats
from ttc.passes.statics import evaluate
from ttc.passes.views import unshaped

MAX_WEIGHTS = 1 << 22  # elements of one dimension's matrix
MAX_DEPTH = 32

_SUMS = ttir.Add | ttir.Subtract
_LINEAR = _SUMS | ttir.Multiply | ttir.Slice | ttir.Concat | ttir.Gather


class _Blend(NamedTuple):
    """A tensor that is `source` times a matrix along each of some dimensions, and times a number."""

    source: Tensor
    matrices: dict[int, np.ndarray]
    gain: float = 1

    def matrix(self, dimension: int) -> np.ndarray:
        given = self.matrices.get(dimension)
        return np.eye(self.source.shape[dimension], dtype=np.float32) if given is None else given

    def but(self, dimension: int, matrix: np.ndarray) -> "_Blend":
        return self._replace(matrices=self.matrices | {dimension: matrix})

    def is_small(self, dimension: int, length: int) -> bool:
        size = self.source.shape[dimension]
        return size * max(size, length) <= MAX_WEIGHTS

    def picked(self, dimension: int, positions: Any, length: int) -> "_Blend | None":
        return self.but(dimension, self.matrix(dimension)[:, positions]) if self.is_small(dimension, length) else None

    def differences(self, other: "_Blend") -> set[int]:
        either = self.matrices.keys() | other.matrices.keys()
        return {d for d in either if not np.array_equal(self.matrix(d), other.matrix(d))}


class _Finder:
    def __init__(self) -> None:
        self._found: dict[Tensor, _Blend] = {}

    def blend(self, x: Any, depth: int = 0) -> _Blend:
        if x not in self._found:
            self._found[x] = (depth < MAX_DEPTH and self._of(x, depth + 1)) or _Blend(x, {})
        return self._found[x]

    def _of(self, op: Any, depth: int) -> _Blend | None:
        if picks := _picks(op):
            found: Any = self.blend(picks[0], depth)
            for dimension, positions in picks[1].items():
                found = found and found.picked(dimension, positions, op.shape[dimension])
            return found
        if isinstance(op, ttir.Multiply):
            x, factor = sorted(op.operands, key=lambda each: -each.size)
            return _scaled(self.blend(x, depth), factor) if x.shape == op.shape and factor.size < x.size else None
        if isinstance(op, ttir.Concat) or (isinstance(op, _SUMS) and op.lhs.shape == op.rhs.shape):
            return _combined(op, [self.blend(x, depth) for x in op.operands])
        return None


def _picks(op: Any) -> tuple[Tensor, dict[int, Any]] | None:
    """What a move takes its elements from, and at which positions along the dimensions that it changes."""
    if isinstance(op, ttir.Slice):
        spans = enumerate(map(slice, op.begins, op.ends, op.step))
        return op.input, {d: span for d, span in spans if op.shape[d] != op.input.shape[d]}
    if isinstance(op, ttir.Gather):
        return None if (line := known_line(op)) is None else (op.input, {op.dim: line})
    if isinstance(op, ttir.Reshape) and (found := repeats(op)):
        x = build.compact(op.input)
        x = unshaped(x)
        return (x, found[1]) if x.shape == found[0] else None
    return None


def _scaled(blend: _Blend, factor: Tensor) -> _Blend | None:
    long = [d for d, size in enumerate(factor.shape) if size > 1]
    if len(long) > 1 or (values := evaluate(factor)) is None:
        return None
    if not np.isfinite(weights := values.astype(np.float32).reshape(-1)).all():
        return None
    if not long:
        return blend._replace(gain=blend.gain * weights.item())
    return blend.but(long[0], blend.matrix(long[0]) * weights) if blend.is_small(long[0], weights.size) else None


def _combined(op: Any, parts: list[_Blend]) -> _Blend | None:
    """A sum or a concatenation is a blend where its parts differ along one dimension alone."""
    first = parts[0]
    if any(part.source is not first.source for part in parts):
        return None
    differing = set().union(*map(first.differences, parts[1:]), [op.dim] if isinstance(op, ttir.Concat) else [])
    if len(differing) != 1 or not first.is_small(dimension := differing.pop(), op.shape[dimension]):
        return None
    first, matrices = first._replace(gain=1), [part.matrix(dimension) * np.float32(part.gain) for part in parts]
    if isinstance(op, ttir.Concat):
        return first.but(dimension, np.concatenate(matrices, 1))
    return first.but(dimension, (np.add if isinstance(op, ttir.Add) else np.subtract)(*matrices))


def _in_bfloat16(matrix: np.ndarray) -> np.ndarray:
    """Each column's smallest weight makes up for the others' rounding, so that an even image stays as it is."""
    kind = dtypes.numpy_dtype("bfloat16")
    rounded = matrix.astype(kind).astype(np.float32)
    smallest = np.where(matrix == 0, np.inf, np.abs(matrix)).argmin(0)
    rounded[smallest, np.arange(matrix.shape[1])] += matrix.sum(0) - rounded.sum(0)
    return rounded.astype(kind)


def _multiplied(x: Tensor, matrices: dict[int, np.ndarray], precision: str = "exact") -> Tensor:
    """An image that grows is transposed while it is small, and one that shrinks, afterwards."""
    dimensions = sorted(matrices, reverse=sum(matrix.shape[1] - len(matrix) for matrix in matrices.values()) < 0)
    order = list(range(x.rank))
    for dimension in dimensions:
        wanted = sorted(order, key=lambda d: (d == dimension, d in matrices))
        x, order = build.permute(x, [order.index(d) for d in wanted]), wanted
        x = ttir.Matmul(x, build.constant(matrices[dimension]), x.dtype, precision=precision)
    return build.unpermute(x, order)


def _as_products(op: Tensor, blend: _Blend, context: PassContext) -> Tensor:
    x, matrices, _ = blend
    is_narrowed = all(isinstance(user, ttir.Typecast) and user.dtype == "bfloat16" for user in op.users)
    if is_narrowed and isinstance(x, ttir.Typecast) and x.input.dtype == "bfloat16":
        x = x.input
    if x.dtype == "bfloat16":
        return build.cast(_multiplied(x, {d: _in_bfloat16(matrix) for d, matrix in matrices.items()}), op.dtype)
    precision = "highest" if context.precision.follows_requests else "exact"
    if context.assumes_finite:
        return _multiplied(x, matrices, precision)
    is_finite = ttir.IsFinite(x)  # the matrix unit would take a NaN or an infinity for a huge number
    result = _multiplied(build.where(is_finite, x, 0), matrices, precision)
    reach = {d: (matrix != 0).astype(dtypes.numpy_dtype("bfloat16")) for d, matrix in matrices.items()}
    spoiled = _multiplied(build.cast(build.not_(is_finite), "bfloat16"), reach)
    return build.where(build.greater(spoiled, 0), build.full(np.nan, (), "float32"), result)


def _is_resizing(op: Any) -> bool:
    """Slices alone are left: they are how differences and pools are written."""
    is_large = isinstance(op, ttir.Gather | ttir.Reshape) and op.size >= LEAST_SIZE // 4 and op.dtype in NATIVE_FLOATS
    return is_large and op.rank > 1 and _picks(op) is not None


def _interpolates(matrix: np.ndarray) -> bool:
    """Other sums are left as they are, since they may hold infinities on purpose."""
    return np.allclose(matrix.sum(0), 1, atol=1e-2)


def fuse_blends(block: Block, context: PassContext) -> None:
    resized: dict[Any, bool] = {}  # false where it is only shifted, as for an image that keeps its size
    for op in block.walk():
        before = [resized[x] for x in op.operands if x in resized] if isinstance(op, _LINEAR) else []
        if (is_resizing := _is_resizing(op)) or before or (isinstance(op, ttir.Concat) and may_match(op)):
            resized[op] = is_resizing or any(before)
    finder = _Finder()
    for op in reversed(resized):
        if isinstance(op, _SUMS) and not op.erased and op.size >= LEAST_SIZE and (blend := finder.blend(op)).matrices:
            changing = {d: blend.matrices[d] for d in blend.differences(_Blend(blend.source, {}))}
            if not changing or (resized[op] and all(map(_interpolates, changing.values()))):
                with op.before():
                    op.replace(_as_products(op, _Blend(blend.source, changing), context) if changing else blend.source)
                erase_with_operands(op)
