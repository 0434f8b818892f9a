"""Sums over all pixels and the batch, as in a batch norm and its gradient, with the work that leads to them.

ttnn would take each summand from DRAM, and give a core to each 32 channels. Here all cores share the pixels.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Block, Function, Op, Tensor, remove_dead, sort_by_use
from ttc.dialects.ttir import build
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.dtypes import NATIVE_FLOATS
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.ir import Kernel, KernelTensor, tile_counts
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import ceil_div
from ttc.passes.context import PassContext
from ttc.passes.generate.scores.reading import is_lanewise
from ttc.passes.kernels import with_threads
from ttc.passes.kernels.blocks import Place, describing
from ttc.passes.lifetimes import blocks_of
from ttc.passes.statics import in_order

MOST_SUMS, MOST_OPS = 4, 16  # in one kernel, and for each sum
PIXELS_AT_ONCE = 16


@dataclass
class _Group:
    sums: list[Any] = field(default_factory=list)
    ops: dict[Any, None] = field(default_factory=dict)
    leaves: dict[Tensor, None] = field(default_factory=dict)


def sum_channels(function: Function, context: PassContext) -> None:
    for block in list(blocks_of(function.block)):
        shapes = {x.shape for op in block if isinstance(op, ttir.KernelCall) for x in op.results if x.rank == 4}
        if not (sums := [op for op in block if _is_over_pixels(op) and op.input.shape in shapes]):  # type: ignore[attr-defined]
            continue
        results: dict[Tensor, Tensor] = {}
        for group in _groups(sums, block):
            with contextlib.suppress(CompileError), group.sums[-1].before():
                results |= zip(group.sums, _results(group, context.chip))
        for old, new in results.items():
            old.replace(new)
        sort_by_use(block)
        remove_dead(block)


def _is_over_pixels(op: Op) -> bool:
    return isinstance(op, ttir.Sum | ttir.Mean) and op.dtype in NATIVE_FLOATS and sorted(op.dim_arg) == [0, 1, 2]


def _formula(total: Any) -> tuple[list[Any], list[Tensor]]:
    """Its ops and their operands. It ends at the bfloat16 images that the summand is made from."""
    image = total.input

    def is_worked_out(x: Any) -> bool:
        is_cheap = x is image or x.dtype == "float32" or any(each.size < x.size for each in x.operands)
        if not is_cheap or x.shape != image.shape or x.block is not total.block:
            return False
        is_suited = (each.shape == x.shape or each.size in (1, *each.shape[-1:]) for each in x.operands)
        return is_lanewise(x) and all(is_suited) and all(each.dtype in NATIVE_FLOATS for each in (x, *x.operands))

    found = in_order(image, lambda x: x.operands if isinstance(x, ttir.Elementwise) and is_worked_out(x) else ())
    ops = [x for x in found if isinstance(x, ttir.Elementwise) and is_worked_out(x)]
    return (
        (ops, [x for x in found if x not in ops and not isinstance(x, ttir.Full)])
        if len(ops) <= MOST_OPS
        else ([], [image])
    )


def _groups(sums: Sequence[Any], block: Block) -> list[_Group]:
    positions, groups = {op: position for position, op in enumerate(block)}, list[_Group]()

    def waits_for(group: _Group, leaves: Sequence[Tensor]) -> bool:
        def later_operands(x: Tensor) -> Sequence[Tensor]:
            op = x.producer
            return op.operands if op and positions.get(op, -1) > positions[group.sums[0]] else ()

        return any(x in group.sums for leaf in leaves for x in in_order(leaf, later_operands))

    for total in sums:
        ops, leaves = _formula(total)
        images = {x for x in leaves if x.shape == total.input.shape}
        group = groups[-1] if groups else None
        if not group or len(group.sums) == MOST_SUMS or images.isdisjoint(group.leaves) or waits_for(group, leaves):
            groups.append(group := _Group())
        group.sums.append(total)
        group.ops |= dict.fromkeys(ops)
        group.leaves |= dict.fromkeys(leaves)
    return groups


def _results(group: _Group, chip: Chip) -> Iterator[Tensor]:
    kernel, channels = _kernel(group, chip), group.sums[0].shape[-1]
    (parts,) = ttir.KernelCall(tuple(group.leaves), KernelDefinition.of(kernel)).results
    totals, width = ttir.Sum(parts, (0,)), parts.shape[1] // len(group.sums)
    for number, op in enumerate(group.sums):
        total = build.slice_along(totals, 1, number * width, number * width + channels)
        total = build.divide(total, op.input.size // channels) if isinstance(op, ttir.Mean) else total
        yield build.reshape(build.cast(total, op.dtype), op.shape)


def _kernel(group: _Group, chip: Chip) -> Kernel:
    shape = group.sums[0].input.shape
    pixels, (rows, columns), count = math.prod(shape[:2]), tile_counts(shape)[2:], len(group.sums)
    parts = min(pixels, max(1, chip.cores // columns))
    steps = ceil_div(pixels, parts * PIXELS_AT_ONCE)
    size = ceil_div(pixels, parts * steps)
    parts = ceil_div(pixels, size * steps)
    inputs = [KernelTensor(x.shape, x.dtype) for x in group.leaves]
    with describing(inputs, [KernelTensor((parts * TILE, count * columns * TILE), "float32")]) as builder:
        with builder.grid([parts, columns]) as (part, column):
            values: dict[Tensor, Tensor] = {}
            for number, x in enumerate(group.leaves):
                if x.shape != shape:
                    values[x] = builder.read(
                        builder.load(Place(number, column * (x.size > 1), (0, 0)), (1, min(x.size, TILE)))
                    )
            totals = [builder.scratch((1, TILE, TILE), "float32", "sums") for _ in group.sums]
            builder.assign({total: build.full(0, (), "float32") for total in totals})
            with builder.loops([steps, rows]) as (step, row):
                first = (part * steps + step) * size
                for number, x in enumerate(group.leaves):
                    if x.shape == shape:
                        place = Place(
                            number,
                            (first * rows + row) * columns + column,
                            (rows * columns, 0, 0),
                            {0: (0, pixels - first)},
                        )
                        values[x] = builder.read(builder.load(place, (size, TILE, TILE)))
                for op in group.ops:
                    given = (values.get(x) or build.full(x.fill_value, (), x.dtype) for x in op.operands)
                    values[op] = build.elementwise(
                        type(op), *given, **({"dtype": op.dtype} if isinstance(op, ttir.Conversion) else {})
                    )
                summands = [build.cast(values[op.input], "float32") for op in group.sums]
                if pixels % (size * steps):
                    summands = [builder.masked(x, 0, pixels - first, 0) for x in summands]
                if shape[2] % TILE:
                    summands = [builder.masked(x, 1, shape[2] - row * TILE, 0) for x in summands]
                builder.accumulate(dict(zip(totals, summands)))
            for number, total in enumerate(totals):
                builder.store(
                    builder.read(total), Place(0, (part * count + number) * columns + column, (0, 0, 0)), "float32"
                )
        return with_threads(builder.kernel("channel_sums"), chip)
