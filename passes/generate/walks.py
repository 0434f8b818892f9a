"""How a nest of loops steps through a tensor, and through what that is a view of."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware import dtypes
from ttc.hardware.kernels.ir import as_matrices, strides, tile_counts
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.views import View, merged


class Tiles(NamedTuple):
    """A walk in tiles, whose last two axes are the rows and the columns of matrices."""

    first: int
    steps: Shape
    is_transposed: bool  # in the tensor


class Walk(NamedTuple):
    """It meets the element `offset + indices . steps` of a tensor, counted row by row."""

    counts: Shape
    steps: Shape
    offset: int = 0

    @staticmethod
    def over(shape: Shape) -> Walk:
        return Walk(shape, tuple(step * (size > 1) for step, size in zip(strides(shape), shape)))

    def coordinates(self, shape: Shape) -> tuple[list[int], list[tuple[int, int]]] | None:
        """Where it starts, and for each axis the dimension that it moves along and by how much; if each has one."""
        units = strides(shape)
        starts = [self.offset // unit % size for unit, size in zip(units, shape)]
        ends, moves = list(starts), []
        for count, step in zip(self.counts, self.steps):
            dimension = next((d for d, unit in enumerate(units) if 0 < unit <= step and shape[d] > 1), 0)
            if step and step % units[dimension]:
                return None
            moves.append((dimension, step and step // units[dimension]))
            if step:
                ends[dimension] += (count - 1) * moves[-1][1]
        return (starts, moves) if all(end < size for end, size in zip(ends, shape)) else None

    def mapped(self, shape: Shape, units: Sequence[int], offset: int = 0) -> Walk | None:
        """In another tensor, where each of this one's dimensions has such a step."""
        if not (found := self.coordinates(shape)):
            return None
        steps = tuple(step and units[dimension] * step for dimension, step in found[1])
        return Walk(self.counts, steps, offset + sum(start * unit for start, unit in zip(found[0], units)))

    def of_operand(self, shape: Shape, operand: Shape) -> Walk | None:
        """In what broadcasts to `shape`."""
        if math.prod(operand) == math.prod(shape):
            return self
        if math.prod(operand) == 1:
            return Walk(self.counts, (0,) * len(self.counts))
        return self.mapped(shape, Walk.over((1,) * (len(shape) - len(operand)) + operand).steps)

    def before(self, op: ttir.Movement) -> Walk | None:
        units = strides(op.input.shape)
        if isinstance(op, ttir.Permute):
            return self.mapped(op.shape, [units[d] for d in op.permutation])
        if isinstance(op, ttir.Slice):
            offset = sum(begin * unit for begin, unit in zip(op.begins, units))
            return self.mapped(op.shape, [unit * step for unit, step in zip(units, op.step)], offset)
        return self.of_operand(op.shape, op.input.shape)

    def after(self, op: ttir.Reshape | ttir.Permute) -> Walk | None:
        if isinstance(op, ttir.Reshape):
            return self
        return self.mapped(op.input.shape, [strides(op.shape)[op.permutation.index(d)] for d in range(op.rank)])

    def but_last(self, count: int, step: int) -> Walk:
        return Walk((*self.counts[:-1], count), (*self.steps[:-1], step), self.offset)

    def pick(self, axes: Sequence[int]) -> Walk:
        return Walk(tuple(self.counts[a] for a in axes), tuple(self.steps[a] for a in axes), self.offset)

    @property
    def shape(self) -> Shape:
        """Of the distinct elements that it meets."""
        return tuple(count if step else 1 for count, step in zip(self.counts, self.steps))

    def tiles(self, shape: Shape) -> Tiles | None:
        """None where it would cut tiles apart. An axis of the matrices that stands still needs a dimension of 1."""
        *leading, height, width = as_matrices(shape)
        planes = math.prod(leading)
        seen = (planes, height, width) if height % TILE else (1, planes * height, width)
        if not (found := self.coordinates(seen)):
            return None
        (starts, moves), units = found, strides(tile_counts(seen))
        if any(at % TILE for d, at in (*enumerate(starts), *moves[:-2]) if d):
            return None
        for is_transposed, dimensions in (False, (1, 2)), (True, (2, 1)):
            sides = zip(dimensions, moves[-2:], self.shape[-2:])
            if all(
                seen[d] == size == 1 or (move == (d, 1) and (size == seen[d] or not size % TILE))
                for d, move, size in sides
            ):
                first, *steps = (
                    sum(units[d] * (at // TILE if d else at) for d, at in parts)
                    for parts in (enumerate(starts), *([move] for move in moves[:-2]))
                )
                return Tiles(first, (*steps, *(units[d] * (seen[d] > 1) for d in dimensions)), is_transposed)
        return None


def _views(x: Tensor, walk: Walk | None) -> Iterator[tuple[Tensor, Walk]]:
    while walk:
        yield x, walk
        is_widening = isinstance(x, ttir.Typecast) and (x.input.dtype, x.dtype) == ("bfloat16", "float32")
        if not is_widening and not isinstance(x, ttir.Movement):
            return
        x, walk = x.input, walk if is_widening else walk.before(x)  # type: ignore[attr-defined, arg-type]


def tiles_to_read(x: Tensor, walk: Walk) -> tuple[Tensor, Tiles] | None:
    """From the farthest tensor whose tiles serve as they are, or else from a copy in the walk's own order."""
    views = list(_views(x, walk))[::-1]
    for source, own in views:
        if tiles := own.tiles(source.shape):
            return source, tiles
    for source, own in views:
        view = View(source, 0, merged((count, step) for count, step in zip(own.counts, own.steps) if step))
        if view.is_permutation and (tiles := Walk(own.counts, Walk.over(own.shape).steps).tiles(own.shape)):
            return view.build(own.shape), tiles
    return None


class Destination(NamedTuple):
    """A kernel writes a tensor of `shape`, which then takes the place of `replaced`."""

    replaced: Tensor
    shape: Shape
    tiles: Tiles
    walk: Walk | None = None  # in `replaced`, where that has another order

    def fitted(self, result: Tensor) -> Tensor:
        if self.walk:
            result = build.permute(result, sorted(range(result.rank), key=lambda axis: -self.walk.steps[axis]))  # type: ignore[union-attr]
        return build.reshape(result, self.replaced.shape)


def tiles_to_write(x: Tensor, walk: Walk) -> Destination:
    """The last of the moves after `x` whose tiles can be written as they are, such as heads side by side."""
    own = Walk(walk.counts, Walk.over(walk.shape).steps).tiles(walk.shape)
    assert own
    best, moved = Destination(x, walk.shape, own, walk), walk
    while True:
        for seen in x, *(user for user in x.users if isinstance(user, ttir.Reshape)):
            if tiles := moved.tiles(seen.shape):
                best = Destination(x, seen.shape, tiles)
                break
        if len(x.users) != 1 or not isinstance(user := x.users[0], ttir.Reshape | ttir.Permute):
            return best
        if user.block is not x.owner or not (later := moved.after(user)):
            return best
        x, moved = user, later


def affine(x: Tensor, walk: Walk | None) -> tuple[int, Shape] | None:
    """The first value and the step along each axis, of integers that grow evenly."""
    if not walk or not dtypes.is_integer(x.dtype):
        return None
    match x:
        case ttir.Full(value):
            return int(value), (0,) * len(walk.counts)
        case ttir.Arange(dimension):
            units = [x.step * (d == dimension) for d in range(x.rank)]
            is_flat = x.size == x.shape[dimension]
            own = walk.mapped((x.size,), [x.step], x.start) if is_flat else walk.mapped(x.shape, units, x.start)
            return own and (own.offset, own.steps)
        case ttir.Movement(source):
            return affine(source, walk.before(x))
        case ttir.Conversion(source) if (
            min(map(dtypes.bit_width, (x.dtype, source.dtype))) >= 32 == dtypes.bit_width(x.dtype)
        ):
            return affine(source, walk)
        case ttir.Add() | ttir.Subtract() | ttir.Multiply():
            a = affine(x.lhs, walk.of_operand(x.shape, x.lhs.shape))
            b = a and affine(x.rhs, walk.of_operand(x.shape, x.rhs.shape))
            if a and b and not isinstance(x, ttir.Multiply):
                sign = 1 if isinstance(x, ttir.Add) else -1
                return a[0] + sign * b[0], tuple(own + sign * other for own, other in zip(a[1], b[1]))
            if a and b and not (any(a[1]) and any(b[1])):
                return a[0] * b[0], tuple(own * b[0] + other * a[0] for own, other in zip(a[1], b[1]))
    return None
