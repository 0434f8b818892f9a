"""Where the windows of a gather or a scatter lie."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.movement import clamp_index


@dataclass(frozen=True)
class Addressing:
    """What gather and scatter have in common. The "values" are gather's result, or scatter's updates."""

    operand_shape: Shape
    window: Shape  # in each dimension of the operand
    indices: Tensor
    vector_dimension: int
    addressed: Sequence[int]  # the operand's dimension for each component of an index
    operand_batch: Sequence[int]
    indices_batch: Sequence[int]
    dropped: Sequence[int]  # operand dimensions, other than batch ones, that the values lack
    window_dimensions: Sequence[int]  # of the values

    @functools.cached_property
    def moving(self) -> list[int]:
        return sorted(d for d in self.addressed if self.window[d] < self.operand_shape[d])

    @functools.cached_property
    def operand_order(self) -> list[int]:
        leading = [*self.operand_batch, *self.moving]
        return leading + [d for d in range(len(self.window)) if d not in leading]

    @functools.cached_property
    def index_order(self) -> list[int]:
        free = [d for d in range(self.indices.rank) if d != self.vector_dimension and d not in self.indices_batch]
        return [*self.indices_batch, *free]

    @functools.cached_property
    def values_order(self) -> list[int]:
        """The dimensions of the values, in the order [tables, count, width]."""
        kept = [d for d in range(len(self.window)) if d not in (*self.dropped, *self.operand_batch)]
        windows = dict(zip(kept, self.window_dimensions))
        others = [d for d in range(len(self.index_order) + len(kept)) if d not in self.window_dimensions]
        positions = dict(zip(sorted(self.index_order), others))
        return [positions[d] for d in self.index_order] + [windows[d] for d in self.operand_order if d in windows]

    @functools.cached_property
    def reach(self) -> Shape:
        """The corner of the operand that a window can touch."""
        free = (*self.operand_batch, *self.moving)
        return tuple(size if d in free else self.window[d] for d, size in enumerate(self.operand_shape))

    @functools.cached_property
    def tables_shape(self) -> Shape:
        tables, rows = (math.prod(self.operand_shape[d] for d in group) for group in (self.operand_batch, self.moving))
        return tables, rows, math.prod(self.reach) // (tables * rows)

    def corner(self, operand: Tensor) -> Tensor:
        return build.slice_(operand, [0] * operand.rank, self.reach)

    def to_tables(self, operand: Tensor) -> Tensor:
        return build.reshape(build.permute(self.corner(operand), self.operand_order), self.tables_shape)

    def from_tables(self, tables: Tensor) -> Tensor:
        return build.unpermute(build.reshape(tables, [self.reach[d] for d in self.operand_order]), self.operand_order)

    def start(self, dimension: int) -> Tensor:
        """The windows' starts in one dimension of the operand, as given, with the shape [tables, windows]."""
        indices, order = self.indices, self.index_order
        if self.vector_dimension < indices.rank:
            component = list(self.addressed).index(dimension)
            indices = build.slice_along(indices, self.vector_dimension, component, component + 1)
            order = [*order, self.vector_dimension]
        return build.reshape(build.permute(indices, order), (self.tables_shape[0], -1))

    def clamped_start(self, dimension: int) -> Tensor:
        return clamp_index(self.start(dimension), self.operand_shape[dimension] - self.window[dimension])

    def rows(self) -> Tensor:
        """[tables, windows, rows of a window], after each window is moved inside the operand."""
        tables = self.tables_shape[0]
        first = build.full(0, (tables, math.prod(self.indices.shape[d] for d in self.index_order) // tables), "int32")
        offsets, stride = build.full(0, (1,) * len(self.moving), "int32"), 1
        for position, dimension in reversed(list(enumerate(self.moving))):
            first = build.add(first, build.multiply(self.clamped_start(dimension), stride))
            offsets = build.add(offsets, build.iota(self.window[dimension], position, offsets.rank, step=stride))
            stride *= self.operand_shape[dimension]
        return build.add(build.reshape(first, (*first.shape, 1)), build.reshape(offsets, (1, 1, -1)))

    def inside(self) -> Tensor:
        """[tables, windows, 1]: whether a window lies in the operand as given."""
        starts = [(self.start(d), self.clamped_start(d)) for d in self.addressed]
        unmoved = [build.equal(given, build.cast(clamped, given.dtype)) for given, clamped in starts]
        inside = functools.reduce(build.and_, unmoved, build.full(True, (1, 1), "bool"))
        return build.reshape(inside, (*inside.shape, 1))
