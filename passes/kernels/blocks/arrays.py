"""Blocks of tiles: where they lie in a core's L1, and in a tensor."""

from __future__ import annotations

import dataclasses
import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ttc.hardware.errors import CompileError
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.kernels.blocks.indices import Int, is_positive, least, linear

FORMATS = {"float32": "float32", "bfloat16": "bfloat16", **dict.fromkeys(("int32", "uint32", "bool"), "int32")}


class Unsupported(CompileError):
    """No block kernel does this. A generator then leaves the program as it is."""


class Side(enum.IntEnum):
    """How a dimension lies in the tiles. Where none lies along one of a tile's sides, the values repeat along it."""

    PLANES = 0  # each of its elements has tiles of its own
    ROWS = 1
    COLUMNS = 2


Sides = tuple[Side, ...]


def usual_sides(rank: int) -> Sides:
    return (*[Side.PLANES] * rank, Side.ROWS, Side.COLUMNS)[-rank:] if rank else ()


def counts_of(shape: Shape, sides: Sides) -> Shape:
    return tuple(size if side is Side.PLANES else ceil_div(size, TILE) for size, side in zip(shape, sides))


@dataclass(frozen=True, eq=False)
class Array:
    """Its tile at some indices is tile `first + indices . steps` of a buffer."""

    buffer: int
    shape: Shape
    dtype: str
    sides: Sides
    steps: Shape
    first: Int = 0

    @property
    def counts(self) -> Shape:
        return counts_of(self.shape, self.sides)

    def tile(self, indices: Sequence[Int]) -> Int:
        return linear(self.first, indices, self.steps)

    def window(self, indices: Sequence[Int], shape: Shape) -> Array:
        """The part of this shape that begins at a tile. A shorter shape drops leading dimensions."""
        kept = slice(len(self.shape) - len(shape), None)
        return Array(self.buffer, shape, self.dtype, self.sides[kept], self.steps[kept], self.tile(indices))

    def permuted(self, order: Sequence[int]) -> Array:
        shape, sides, steps = (tuple(each[d] for d in order) for each in (self.shape, self.sides, self.steps))
        return dataclasses.replace(self, shape=shape, sides=sides, steps=steps)  # type: ignore[arg-type]

    @property
    def transposed(self) -> Array:
        return self.permuted([*range(len(self.shape) - 2), -1, -2])

    def with_planes(self, sizes: Shape, steps: Shape) -> Array:
        """The same matrices under other leading dimensions, which may overlap or repeat."""
        shape, sides = (*sizes, *self.shape[-2:]), (*[Side.PLANES] * len(sizes), *self.sides[-2:])
        return dataclasses.replace(self, shape=shape, sides=sides, steps=(*steps, *self.steps[-2:]))


@dataclass(frozen=True)
class Place:
    """The same for a block of a tensor. Along a dimension with `bounds`, only those indices lie inside the tensor."""

    tensor: int
    first: Int
    steps: Shape
    bounds: Mapping[int, tuple[Int, Int]] = field(default_factory=dict)
    every: Shape = ()  # where a block skips tiles, how far each index goes towards those bounds

    def moved(self, tiles: Int) -> Place:
        return dataclasses.replace(self, first=self.first + tiles)

    def tile(self, indices: Sequence[Int]) -> Int:
        """-1 outside."""
        tile, room = linear(self.first, indices, self.steps), None
        for dimension, (low, high) in self.bounds.items():
            index = indices[dimension] * (self.every[dimension] if self.every else 1)
            own = high - index if isinstance(low, int) and low <= 0 else least(high - index, index - low + 1)
            room = own if room is None else least(room, own)
        return tile if room is None else (tile + 1) * is_positive(room) - 1
