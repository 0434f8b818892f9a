"""A group norm reshapes its image so that tiles are mostly padding. This does the same work in the image's own shape.

Each channel is reduced over the pixels first, and only those few results are split into groups.
"""

import itertools
import math
from typing import Any, NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Op, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape

MAX_OPS = 48
LEAST_PIXELS = 16
_REDUCTIONS = ttir.Sum | ttir.Mean | ttir.Max | ttir.Min


class _Factor(NamedTuple):
    """A part of one dimension of the image, and of one of the groups."""

    size: int
    of_image: int
    of_groups: int


def _factors(image: Shape, groups: Shape) -> list[_Factor] | None:
    """None where the dimensions of the two shapes cut across each other."""
    ends = [list(itertools.accumulate(shape, lambda a, b: a * b)) for shape in (image, groups)]
    cuts = sorted({1, *ends[0], *ends[1]})
    if any(end % begin for begin, end in itertools.pairwise(cuts)):
        return None
    return [
        _Factor(end // begin, *(next(d for d, own in enumerate(each) if own >= end) for each in ends))
        for begin, end in itertools.pairwise(cuts)
    ]


class _Refolding:
    def __init__(self, start: ttir.Reshape, factors: list[_Factor]) -> None:
        self._start, self._image, self._factors = start, start.input, factors

    def _pixels(self, constant: set[int]) -> tuple[int, ...]:
        """The image's dimensions that lie wholly within these of the groups."""
        varying = {each.of_image for each in self._factors if each.of_groups not in constant}
        return tuple(d for d, size in enumerate(self._image.shape) if size > 1 and d not in varying)

    def _has_pixels(self, constant: set[int]) -> bool:
        return math.prod(self._image.shape[d] for d in self._pixels(constant)) >= LEAST_PIXELS

    def _can_take(self, x: Tensor) -> bool:
        """An operand from outside: another image in groups, as a gradient is, or what is the same for all pixels."""
        if x.shape == self._start.shape:
            return isinstance(x, ttir.Reshape) and x.input.shape == self._image.shape
        return x.rank == self._start.rank and self._has_pixels(_ones(x))

    def _normalises_pixels(self, op: Op) -> bool:
        """With all of a group in one row, its norm has been taken for a layer norm."""
        is_bare = isinstance(op, ttir.Norm) and len(op.operands) == 1 and op.shape[-1] > self._image.shape[-1]
        return is_bare and self._has_pixels({self._start.rank - 1})

    def region(self) -> list[Op] | None:
        """All that uses the groups up to the next reshapes and reductions, in order."""
        inside: set[Any] = {self._start}
        ops: list[Op] = []
        pending: list[Any] = list(self._start.users)
        while pending and len(ops) < MAX_OPS:
            op = next((op for op in pending if all(x in inside or self._can_take(x) for x in op.operands)), None)
            if op is None or op.block is not self._start.owner:
                return None
            pending = [each for each in pending if each is not op]
            is_reduction = isinstance(op, _REDUCTIONS) and op.keep_dim and self._has_pixels(set(op.dim_arg))
            if (isinstance(op, ttir.Elementwise) and op.shape == self._start.shape) or self._normalises_pixels(op):
                inside.add(op)
                pending += op.users
            elif not (is_reduction or isinstance(op, ttir.Reshape)):
                return None
            ops.append(op)
        return ops if not pending and any(isinstance(op, _REDUCTIONS | ttir.Norm) for op in ops) else None

    def _operand(self, x: Tensor) -> Tensor:
        if x.size == 1 or x.shape == self._start.shape:
            return build.reshape(x, self._image.shape if x.size > 1 else (1,) * self._image.rank)
        constant = _ones(x)
        pixels = self._pixels(constant)
        kept = [each for each in self._factors if each.of_image not in pixels]
        split = build.reshape(x, [1 if each.of_groups in constant else each.size for each in kept])
        spread = build.broadcast(split, tuple(each.size for each in kept))
        return build.reshape(spread, [1 if d in pixels else size for d, size in enumerate(self._image.shape)])

    def _reduced(self, kind: Any, x: Tensor, dimensions: Shape) -> Tensor:
        pixels = self._pixels(set(dimensions))
        kept = [each for each in self._factors if each.of_image not in pixels]
        members = tuple(d for d, each in enumerate(kept) if each.of_groups in dimensions)
        result = kind(x, pixels)
        if members:
            result = kind(build.reshape(result, [each.size for each in kept]), members)
        return build.reshape(result, [1 if d in dimensions else size for d, size in enumerate(self._start.shape)])

    def _normalised(self, op: ttir.Norm, image: Tensor) -> Tensor:
        x, row = build.cast(image, "float32"), (op.rank - 1,)
        if isinstance(op, ttir.LayerNorm):
            x = build.subtract(x, self._operand(self._reduced(ttir.Mean, x, row)))
        spread = build.add(self._reduced(ttir.Mean, build.multiply(x, x), row), op.epsilon)
        return build.cast(build.multiply(x, self._operand(ttir.Rsqrt(spread))), op.dtype)

    def rebuild(self, ops: list[Any]) -> None:
        moved: dict[Tensor, Tensor] = {self._start: self._image}
        for op in ops:
            with op.before():
                if isinstance(op, ttir.Elementwise):
                    moved[op] = op.clone(lambda x: moved.get(x) or self._operand(x))
                elif isinstance(op, ttir.Norm):
                    moved[op] = self._normalised(op, moved[op.input])
                elif isinstance(op, ttir.Reshape):
                    op.replace(build.reshape(moved[op.input], op.shape))
                else:
                    op.replace(self._reduced(type(op), moved[op.input], op.dim_arg))
        for old in (*reversed(ops), self._start):
            old.erase()


def _ones(x: Tensor) -> set[int]:
    return {d for d, size in enumerate(x.shape) if size == 1}


def refold_groups(block: Block) -> bool:
    """Says whether it changed anything."""
    is_changed = False
    for op in (op for op in block.walk() if isinstance(op, ttir.Reshape)):
        is_split = op.rank > 2 and op.input.rank > 2 and op.size
        if is_split and (factors := _factors(op.input.shape, op.shape)):
            refolding = _Refolding(op, factors)
            if ops := refolding.region():
                refolding.rebuild(ops)
                is_changed = True
    return is_changed
