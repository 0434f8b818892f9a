"""Gather and scatter. Every form becomes a choice of rows from tables: [tables, rows, width] at [tables, count]."""

from __future__ import annotations

from collections.abc import Sequence

from jaxlib.mlir.dialects import stablehlo

from ttc.dialects import ttcore, ttir
from ttc.dialects.kit import Block, Tensor
from ttc.dialects.ttir import build
from ttc.passes.legalize.addressing import Addressing
from ttc.passes.legalize.combining import Combiner
from ttc.passes.legalize.reader import Source, handles
from ttc.passes.legalize.scattered_windows import as_write

# Up to this many elements, a scatter with duplicates compares every row with every index, and needs no loop.
ONE_HOT_LIMIT = 1 << 22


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
    if combiner.kind == "second":
        writes = [as_write(at, x, build.cast(update, x.dtype)) for x, update in zip(operands, updates)]
        if all(writes):
            return [write.build() for write in writes if write]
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
