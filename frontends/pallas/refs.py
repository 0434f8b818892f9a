"""A kernel's references, and the parts of them that it reads and writes."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.frontends.pallas.blocks import picked
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Shape
from ttc.passes.kernels.blocks import Array, BlockBuilder, Index, Int, Place, Side, Unsupported
from ttc.passes.kernels.blocks.arrays import usual_sides
from ttc.passes.kernels.blocks.indices import linear, operand
from ttc.passes.kernels.blocks.values import CUTS_TILES


class Part(NamedTuple):
    """Along one dimension."""

    start: Int
    size: int
    is_dropped: bool


def parts_of(shape: Shape, transforms: Sequence[Any]) -> list[Part]:
    """Pallas gives a reference's indexers one after another."""
    parts = [Part(0, size, False) for size in shape]
    for transform in transforms:
        if not hasattr(transform, "indices"):
            raise Unsupported(f"a kernel cannot view a reference through a {type(transform).__name__}")
        for d, index in zip([d for d, part in enumerate(parts) if not part.is_dropped], transform.indices):
            start, size = getattr(index, "start", index), index.size if hasattr(index, "start") else 1
            if not isinstance(start, Index | int) or type(size) is not int or getattr(index, "stride", 1) != 1:
                remedy = "Index with numbers, program ids, loop counters and pl.ds, in steps of 1."
                raise Unsupported("a kernel cannot index with data, with arrays or in strides", remedy=remedy)
            parts[d] = Part(parts[d].start + start, size, not hasattr(index, "start"))
    return parts


@dataclasses.dataclass
class Ref:
    """An input has a `place`. Until it is loaded, each read fetches what it takes."""

    builder: BlockBuilder
    shape: Shape
    dtype: str
    place: Place | None = None
    array: Array | None = None

    def in_scratch(self, name: str) -> Ref:
        return dataclasses.replace(self, array=self.builder.scratch(self.shape, self.dtype, name, is_rewritten=True))

    def loaded(self, name: str) -> Ref:
        return dataclasses.replace(self, array=self._window([0] * len(self.shape), self.shape, name))

    @property
    def whole(self) -> Array:
        return self._window([0] * len(self.shape), self.shape)

    def _window(self, indices: Sequence[Int], shape: Shape, name: str = "") -> Array:
        if self.array:
            return self.array.window(indices, shape)
        assert self.place
        bounds = {d: (0, high - indices[d]) for d, (_, high) in self.place.bounds.items()}
        place = dataclasses.replace(
            self.place, first=linear(self.place.first, indices, self.place.steps), bounds=bounds
        )
        return dataclasses.replace(self.builder.load(place, shape, name), dtype=self.dtype)

    def _tiles(self, parts: Sequence[Part], *, is_written: bool) -> tuple[Array, dict[int, Int]]:
        """Those that hold a part. And along which dimensions it is one row or column of them, and which."""
        thread, indices, shape, picks = self.builder.thread, [], [], {}
        for d, ((start, size, _), whole, side) in enumerate(zip(parts, self.shape, usual_sides(len(parts)))):
            if start != 0 or size > whole:
                thread.emit("require_within", operand(start), whole - size + 1)
            if side is Side.PLANES or size == whole:
                indices.append(start)
            elif size == 1 and not is_written:
                indices.append(start // TILE)
                picks[d], size = start % TILE, min(TILE, whole)
            elif is_written and size % TILE and not (isinstance(start, int) and start + size == whole and size > 1):
                raise Unsupported(f"a kernel cannot write {size} of {whole} rows or columns", remedy=CUTS_TILES)
            else:
                thread.emit("require_whole_tiles", operand(start))
                indices.append(start // TILE)
            shape.append(size)
        return self._window(indices, tuple(shape)), picks

    def read(self, parts: Sequence[Part]) -> Tensor:
        (array, picks), shape = (
            self._tiles(parts, is_written=False),
            [part.size for part in parts if not part.is_dropped],
        )
        if picks and all(part.size == 1 for part in parts):
            within = [0, 0, *(picks.get(d, 0) for d in range(len(parts)))][-2:]
            return build.reshape(self.builder.element(array, array.first, *within), shape)
        value = self.builder.read(array)
        for dimension, position in picks.items():
            value = picked(self.builder, value, dimension, position)
        return build.reshape(value, shape)

    def written(self, parts: Sequence[Part]) -> Array:
        if self.place:
            raise Unsupported("a kernel cannot write to an input", remedy="Write to an output, or to scratch.")
        return self._tiles(parts, is_written=True)[0]
