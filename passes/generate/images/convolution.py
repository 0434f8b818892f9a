"""A convolution by pixel: for each result, the sum over the taps of a pixel's [batch, in] times a tap's [in, out].

The gradient of the weight is the same sum, with many taps and few results. The cores then share the taps too.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.costs.constants import FITTED, INTERLEAVED_DRAM_EFFICIENCY
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.errors import CompileError
from ttc.hardware.kernels.cost import MATRIX_UNIT
from ttc.hardware.kernels.ir import Kernel, KernelTensor, strides, tile_counts
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, Shape, ceil_div
from ttc.passes.generate.images.windows import Line, place_in
from ttc.passes.generate.walks import Tiles, Walk, tiles_to_read
from ttc.passes.kernels import price, streaming_ns, with_threads
from ttc.passes.kernels.blocks import Array, BlockBuilder, Int, describing, least
from ttc.passes.statics import evaluate

MOST_PIXELS, MOST_TAPS = 14, 7  # along a side of a block
TRIED_BLOCKS = 3
_PARTS = 1, 2, 4, 8, 16, 28  # one kernel adds them up, with a buffer for each
L1_SHARE = 0.75


class _Convolution(NamedTuple):
    lines: tuple[Line, ...]
    sides: Shape  # of the matrices: batch, in and out
    tensors: tuple[KernelTensor, ...]
    tiles: tuple[Tiles, ...]

    @property
    def counts(self) -> Shape:
        return tuple(ceil_div(size, TILE) for size in self.sides)


class _Block(NamedTuple):
    results: Shape
    taps: Shape
    counts: Shape  # of tiles
    parts: int = 1  # among which the rows of taps are shared


def convolved(op: ttir.Conv2d, image: Tensor, weight: Tensor, chip: Chip) -> Tensor | None:
    """`weight` is [height, width, in, out]. None where no block fits in a core."""
    spacing = op.spacing if isinstance(op, ttir.SpacedConv2d) else (1, 1)
    sizes = image.shape[:2], op.shape[1:3], weight.shape[:2], op.stride, op.padding[::2], op.dilation, spacing
    found = [_tiles_of(image), _tiles_of(weight)]
    tensors = tuple(KernelTensor(x.shape, x.dtype) for x, _ in found)
    problem = _Convolution(
        tuple(map(Line, *sizes)), (*image.shape[2:], weight.shape[3]), tensors, tuple(x for _, x in found)
    )
    if not (kernel := _fastest(problem, op.dtype, chip)):
        return None
    (sums,) = ttir.KernelCall(tuple(x for x, _ in found), KernelDefinition.of(kernel)).results
    if sums.rank == 4:
        return sums
    total = functools.reduce(build.add, (build.slice_along(sums, 0, part, part + 1) for part in range(sums.shape[0])))
    return build.cast(build.reshape(total, sums.shape[1:]), op.dtype)


def _tiles_of(x: Tensor) -> tuple[Tensor, Tiles]:
    """A reversal of the taps, as in the gradient of the image, costs nothing."""
    source, walk, reversed_axes = x, Walk.over(x.shape), set[int]()
    best = source, walk, set(reversed_axes)
    while True:
        if isinstance(source, ttir.Permute) and (earlier := walk.before(source)):
            source, walk = source.input, earlier
        elif isinstance(source, ttir.Gather) and (axis := _reversed_axis(source, walk)) is not None:
            source, reversed_axes = source.input, reversed_axes ^ {axis}
            best = source, walk, reversed_axes
        else:
            break
    found = tiles_to_read(*best[:2])
    assert found
    tensor, (first, steps, is_transposed) = found
    first += sum((x.shape[axis] - 1) * steps[axis] for axis in best[2])
    return tensor, Tiles(
        first, tuple(-step if axis in best[2] else step for axis, step in enumerate(steps)), is_transposed
    )


def _reversed_axis(op: ttir.Gather, walk: Walk) -> int | None:
    size, found = op.input.shape[op.dim], walk.coordinates(op.shape)
    order = evaluate(op.index) if found and op.index.size == size else None
    if not found or order is None or order.reshape(-1).tolist() != list(reversed(range(size))):
        return None
    return next((axis for axis in range(2) if found[1][axis] == (op.dim, 1) and walk.counts[axis] == size), None)


@functools.lru_cache(maxsize=256)
def _fastest(problem: _Convolution, dtype: str, chip: Chip) -> Kernel | None:
    def time(kernel: Kernel) -> float:
        return (
            price(kernel, chip)
            + (len(kernel.outputs[0].shape) > 4) * streaming_ns(kernel.outputs, kernel.outputs[:1], chip) / 2
        )

    kernels, rated = [], ((_rough_cycles(problem, block, chip), block) for block in _blocks(problem))
    for _, block in sorted(each for each in rated if each[0] < math.inf)[:TRIED_BLOCKS]:
        with contextlib.suppress(CompileError):
            kernels.append(with_threads(_describe(problem, block, dtype), chip))
    return min(kernels, key=time, default=None)


def _blocks(problem: _Convolution) -> Iterator[_Block]:
    """Either the results or the taps are few, and a block then has all of them."""
    rows, columns = lines = problem.lines
    has_few_taps = max(line.spacing for line in lines) > 1 or rows.taps * columns.taps <= rows.results * columns.results
    divisors = ([n for n in (1, 2, 3, 4, 8) if count % n == 0] for count in problem.counts)
    for counts in itertools.product(*divisors):
        if has_few_taps:
            taps = tuple(
                line.taps if line.spacing > 1 else line.block_sizes(line.taps, MOST_TAPS)[-1] for line in lines
            )
            pixels = (line.block_sizes(line.results, MOST_PIXELS) for line in lines)
            yield from (_Block(results, taps, counts) for results in itertools.product(*pixels))
            continue
        across, heights = columns.block_sizes(columns.results, MOST_TAPS)[-1], rows.block_sizes(rows.results, MOST_TAPS)
        sizes = rows.block_sizes(rows.taps, MOST_TAPS)[::-2], columns.block_sizes(columns.taps, MOST_PIXELS)[::-2]
        for taps, down in itertools.product(itertools.product(*sizes), {heights[0], heights[-1]}):
            steps = ceil_div(rows.taps, taps[0])
            shares = {ceil_div(steps, ceil_div(steps, min(parts, steps))) for parts in _PARTS}
            yield from (_Block((down, across), taps, counts, parts) for parts in shares)


def _grid(problem: _Convolution, block: _Block) -> Shape:
    pixels = (ceil_div(line.results, size) for line, size in zip(problem.lines, block.results))
    return block.parts, *pixels, problem.counts[0] // block.counts[0], problem.counts[2] // block.counts[2]


def _steps(problem: _Convolution, block: _Block) -> Shape:
    (rows, columns), (height, width) = problem.lines, block.taps
    return (
        ceil_div(rows.taps, height * block.parts),
        ceil_div(columns.taps, width),
        problem.counts[1] // block.counts[1],
    )


def _rough_cycles(problem: _Convolution, block: _Block, chip: Chip) -> float:
    """Enough to choose the few blocks that are built and priced."""
    (batch, depth, out), grid, steps = block.counts, _grid(problem, block), math.prod(_steps(problem, block))
    tile, pieces = TILE_BYTES[problem.tensors[0].dtype], math.prod(grid)
    image = math.prod(map(Line.span, problem.lines, block.results, block.taps)) * batch * depth
    weight, results = math.prod(block.taps) * depth * out, math.prod(block.results) * batch * out
    sums = TILE_BYTES["float32"] * (steps > 1) + 2 * (TILE_BYTES["float32"] if block.parts > 1 else tile)
    if (
        image * (2 + problem.tiles[0].is_transposed) + 2 * weight
    ) * tile + results * sums > L1_SHARE * chip.l1_usable_bytes:
        return math.inf
    subblock = max((MATRIX_UNIT.subblock(count, out) for count in (*block.results, batch)), key=math.prod)
    product = _product_cycles(chip, problem.tensors[0].dtype, subblock) / math.prod(
        line.spacing for line in problem.lines
    )
    step = results * (math.prod(block.taps) * depth * product + FITTED.tile_pass_cycles / 2)
    step += image * FITTED.tile_pass_cycles * problem.tiles[0].is_transposed
    compute = steps * step + results * FITTED.vector_tile_cycles * (steps > 1) + FITTED.output_block_cycles
    reading = steps * (image + weight) * tile / Machine(chip, FITTED).links.noc_bytes_per_cycle
    across = min(grid[-1], chip.grid[0])
    traffic = pieces * (steps * tile * (image / across + weight / (chip.grid[1] if block.parts == 1 else grid[-2])))
    traffic += pieces * results * (3 * TILE_BYTES["float32"] if block.parts > 1 else tile)
    dram = traffic * chip.clock_ghz / (chip.dram_gb_per_s * INTERLEAVED_DRAM_EFFICIENCY)
    rounds = ceil_div(pieces, chip.cores)
    return max(rounds * compute, rounds * reading, dram) + dram / (rounds * steps) / 2


@functools.cache
def _product_cycles(chip: Chip, dtype: str, subblock: tuple[int, int]) -> float:
    return MATRIX_UNIT.product_cycles(Machine(chip, FITTED), dtype, dtype, subblock)


def _describe(problem: _Convolution, block: _Block, dtype: str) -> Kernel:
    lines, (batch, _, out), steps = problem.lines, block.counts, _steps(problem, block)
    shape = (*(line.results for line in lines), problem.sides[0], problem.sides[2])
    result = KernelTensor((block.parts, *shape), "float32") if block.parts > 1 else KernelTensor(shape, dtype)
    with describing(problem.tensors, [result]) as builder:
        for factor in range(2):
            builder.thread.emit("needs_zero_padding", factor)
        with builder.grid(_grid(problem, block)) as (part, *indices):
            starts = [index * size for index, size in zip(indices, (*block.results, batch, out))]
            sizes, is_one_step = (*block.results, batch * TILE, out * TILE), math.prod(steps) == 1
            is_direct = is_one_step and max(line.spacing for line in lines) == 1
            sums = builder.outgoing(sizes, result.dtype) if is_direct else builder.scratch(sizes, "float32", "sums")
            with builder.loops(steps) as (row, column, depth):
                taps = (part * steps[0] + row) * block.taps[0], column * block.taps[1]
                _add_products(builder, problem, block, sums, starts, taps, depth, least(row + column + depth, 1))
            counts = tile_counts(shape)
            exact = [count % size == 0 for count, size in zip(counts, sums.counts)]
            place = place_in(0, counts, tuple(strides(counts)), starts, exact).moved(part * math.prod(counts))
            builder.write(sums, place) if is_direct else builder.store(builder.read(sums), place, result.dtype)
        return builder.kernel("convolution")


def _add_products(
    builder: BlockBuilder,
    problem: _Convolution,
    block: _Block,
    sums: Array,
    starts: list[Int],
    taps: tuple[Int, Int],
    depth: Int,
    adds: Int,
) -> None:
    lines, (batch, inner, out) = problem.lines, block.counts
    spans, firsts = (
        list(map(Line.span, lines, block.results, block.taps)),
        list(map(Line.first_pixel, lines, starts, taps)),
    )
    pixels, every = [line.pixels for line in lines], tuple(line.step for line in lines)
    image = _load(
        builder, problem, 0, pixels, (*firsts, starts[2], depth * inner), (*spans, batch, inner), (False, False), every
    )
    covered = [
        count * size
        for count, size in zip((_steps(problem, block)[0] * block.parts, _steps(problem, block)[1]), block.taps)
    ]
    exact = tuple(line.taps == count for line, count in zip(lines, covered))
    weight = _load(
        builder,
        problem,
        1,
        [line.taps for line in lines],
        (*taps, depth * inner, starts[3]),
        (*block.taps, inner, out),
        exact,
    )
    image = builder.factor(builder.read(image))
    for phases in itertools.product(*map(Line.phases, lines, block.taps)):
        results, own = (
            tuple(size // line.spacing for size, line in zip(block.results, lines)),
            tuple(each.taps for each in phases),
        )

        def part(array: Array, offsets: list[int], sizes: Shape, moves: list[list[int]]) -> Array:
            """`moves` say how far each new leading dimension goes along the array's two."""
            steps = tuple(sum(n * step for n, step in zip(move, array.steps)) for move in moves)
            return dataclasses.replace(array, first=array.tile(offsets)).with_planes(sizes, steps)

        apart = _diagonal([line.spacing for line in lines])
        into = part(sums, [each.result for each in phases], results, apart)
        if not all(own):
            builder.assign({into: build.full(0, (), "float32")})
            continue
        moves = _diagonal([line.stride // line.step for line in lines]) + _diagonal(
            [line.dilation // line.step for line in lines]
        )
        left = part(image, [each.pixel for each in phases], (*results, *own), moves)
        builder.multiply(
            into, left, part(weight, [each.tap for each in phases], (*results, *own), [[0, 0]] * 2 + apart), adds
        )


def _diagonal(sizes: list[int]) -> list[list[int]]:
    return [[sizes[0], 0], [0, sizes[1]]]


def _load(
    builder: BlockBuilder,
    problem: _Convolution,
    tensor: int,
    planes: list[int],
    starts: tuple[Int, ...],
    counts: Shape,
    exact: tuple[bool, ...],
    every: Shape = (),
) -> Array:
    first, steps, is_transposed = problem.tiles[tensor]
    order = (0, 1, 3, 2) if is_transposed else (0, 1, 2, 3)
    starts, counts, steps = (tuple(each[d] for d in order) for each in (starts, counts, steps))  # type: ignore[assignment]
    place = place_in(tensor, (*planes, 0, 0), steps, starts, (*exact, True, True), first, every)
    array = builder.load(place, (*counts[:2], *(count * TILE for count in counts[2:])), by_columns=is_transposed)
    return array.permuted(order)
