"""Gather and scatter. Every form becomes a choice of rows from tables: [tables, rows, width] at [tables, count]."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from jaxlib.mlir.dialects import stablehlo

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.ttir import build
from ttc.hardware.tensors import Shape
from ttc.passes.legalize.combining import Combiner
from ttc.passes.legalize.movement import clamp_index, slice_at, update_at
from ttc.passes.legalize.reader import Source, handles

# Up to this many elements, a scatter with duplicates compares every row with every index, and needs no loop.
ONE_HOT_LIMIT = 1 << 22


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


def _pick(tables: Tensor, rows: Tensor) -> Tensor:
    """[tables, rows, width] at [tables, count]."""
    count, size, width = tables.shape
    if width == 1:  # as a dimension of its own, it would be padded to a tile
        picked: Tensor = ttir.Gather(build.reshape(tables, (count, size)), rows, 1)
    elif count == 1:
        picked = ttir.Embedding(rows, build.reshape(tables, (size, width)))
    else:
        picked = ttir.Gather(tables, build.reshape(rows, (*rows.shape, 1)), 1)
    return build.reshape(picked, (*rows.shape, width))


def _put(tables: Tensor, rows: Tensor, values: Tensor, *, accumulate: bool = False) -> Tensor:
    if tables.shape[2] > 1:
        return ttir.Scatter(tables, build.reshape(rows, (*rows.shape, 1)), values, 1, accumulate)
    flat = ttir.Scatter(build.reshape(tables, tables.shape[:2]), rows, build.reshape(values, rows.shape), 1, accumulate)
    return build.reshape(flat, tables.shape)


@handles("gather")
def gather(op: Source) -> Tensor:
    (operand, indices), numbers = op.operands, stablehlo.GatherDimensionNumbers(op.raw("dimension_numbers"))
    if operand.size == 0:
        return build.full(0, op.spec.shape, operand.dtype)
    at = Addressing(
        operand.shape,
        tuple(max(size, 1) for size in op.attribute("slice_sizes")),
        indices,
        numbers.index_vector_dim,
        numbers.start_index_map,
        numbers.operand_batching_dims,
        numbers.start_indices_batching_dims,
        numbers.collapsed_slice_dims,
        numbers.offset_dims,
    )
    values = _pick(at.to_tables(operand), build.reshape(at.rows(), (at.tables_shape[0], -1)))
    return build.unpermute(build.reshape(values, [op.spec.shape[d] for d in at.values_order]), at.values_order)


@handles("scatter")
def scatter(op: Source) -> list[Tensor]:
    count = len(op.operands) // 2
    operands, indices, updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
    operands = [build.cast(operand, spec.dtype) for operand, spec in zip(operands, op.specs)]
    if updates[0].size == 0 or operands[0].size == 0:
        return operands
    numbers, shape = stablehlo.ScatterDimensionNumbers(op.raw("scatter_dimension_numbers")), operands[0].shape
    sizes = iter(updates[0].shape[d] for d in numbers.update_window_dims)
    absent = (*numbers.inserted_window_dims, *numbers.input_batching_dims)
    at = Addressing(
        shape,
        tuple(1 if d in absent else next(sizes) for d in range(len(shape))),
        indices,
        numbers.index_vector_dim,
        numbers.scattered_dims_to_operand_dims,
        numbers.input_batching_dims,
        numbers.scatter_indices_batching_dims,
        numbers.inserted_window_dims,
        numbers.update_window_dims,
    )
    combiner = Combiner.of(op)
    if combiner.kind == "second" and updates[0].size == math.prod(at.window):
        return [_set_one_window(at, x, build.cast(update, x.dtype)) for x, update in zip(operands, updates)]
    tables, spare_row, width = at.tables_shape
    # A window that overhangs is dropped whole: it goes to a spare row.
    rows = build.reshape(build.where(at.inside(), at.rows(), spare_row), (tables, -1))
    padded = [build.pad(at.to_tables(operand), 0, [(0, 0), (0, 1), (0, 0)]) for operand in operands]
    values = [
        build.cast(build.reshape(build.permute(update, at.values_order), (*rows.shape, width)), operand.dtype)
        for update, operand in zip(updates, operands)
    ]
    combined = _combine_rows(combiner, padded, rows, values, unique=op.attribute("unique_indices", False))
    corners = [at.from_tables(build.slice_along(table, 1, 0, spare_row)) for table in combined]
    return [_with_corner(operand, corner) for operand, corner in zip(operands, corners)]


def _set_one_window(at: Addressing, operand: Tensor, update: Tensor) -> Tensor:
    starts = {d: build.reshape(at.clamped_start(d), ()) for d in at.moving}
    old = slice_at(operand, starts, at.window)
    return update_at(
        operand, starts, build.where(build.reshape(at.inside(), ()), build.reshape(update, at.window), old)
    )


def _with_corner(operand: Tensor, corner: Tensor) -> Tensor:
    for dimension in range(operand.rank):
        if corner.shape[dimension] < operand.shape[dimension]:
            begins = [corner.shape[d] if d == dimension else 0 for d in range(operand.rank)]
            ends = [operand.shape[d] if d == dimension else corner.shape[d] for d in range(operand.rank)]
            corner = build.concat([corner, build.slice_(operand, begins, ends)], dimension)
    return corner


def _combine_rows(
    combiner: Combiner, tables: list[Tensor], rows: Tensor, values: list[Tensor], *, unique: bool
) -> list[Tensor]:
    if combiner.kind in ("second", "add"):
        return [_put(table, rows, new, accumulate=combiner.kind == "add") for table, new in zip(tables, values)]
    if unique or rows.shape[1] == 1:
        return _combine_distinct(combiner, tables, rows, values)
    count, size, width = tables[0].shape
    if combiner.identity is not None and values[0].size * size <= ONE_HOT_LIMIT:
        hits = build.equal(build.reshape(rows, (count, -1, 1, 1)), build.iota(size, 2, 4))
        spread = build.where(hits, build.reshape(values[0], (count, -1, 1, width)), combiner.identity)
        return combiner(tables, [build.reshape(combiner.reduce([spread], [1])[0], tables[0].shape)])
    return _combine_in_rounds(combiner, tables, rows, values)


def _combine_distinct(combiner: Combiner, tables: Sequence[Tensor], rows: Tensor, values: list[Tensor]) -> list[Tensor]:
    combined = combiner([_pick(table, rows) for table in tables], values)
    return [_put(table, rows, new) for table, new in zip(tables, combined)]


def _combine_in_rounds(combiner: Combiner, tables: list[Tensor], rows: Tensor, values: list[Tensor]) -> list[Tensor]:
    """In each round, every row takes the first of the values that still wait for it. Right for any body."""
    spare_row, specs = tables[0].shape[1] - 1, [rows.spec, *(table.spec for table in tables)]
    order = ttir.Argsort(rows, 1)  # each row's values become neighbours, and keep their order
    rows, values = ttir.Gather(rows, order, 1), [_pick(x, order) for x in values]
    with Block.build(specs) as condition:
        ttcore.Yield((build.reshape(build.less(ttir.Min(condition.arguments[0], (0, 1)), spare_row), ()),))
    with Block.build(specs) as body:
        waiting, *current = body.arguments
        won = build.not_equal(waiting, build.pad(waiting, -1, [(0, 0), (1, -1)]))
        updated = _combine_distinct(combiner, current, build.where(won, waiting, spare_row), values)
        ttcore.Yield((build.where(won, spare_row, waiting), *updated))
    return list(ttcore.While((rows, *tables), (condition, body)).results[1:])
