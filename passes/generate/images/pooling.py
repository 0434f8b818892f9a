"""A max pool by pixel, and its gradient: one kernel finds each window's choice, and one sends the gradient there."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ttc.dialects import ttir
from ttc.dialects.kit import Tensor
from ttc.dialects.ttir import build
from ttc.dialects.ttkernel import KernelDefinition
from ttc.hardware.kernels.ir import Kernel, KernelTensor, strides, tile_counts
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import Shape, ceil_div
from ttc.passes.generate.images.windows import Line, place_in
from ttc.passes.kernels import with_threads
from ttc.passes.kernels.blocks import Array, BlockBuilder, Int, describing

MOST_TILES = 128  # that a block reads of one tensor
Lines = tuple[Line, ...]
# From the builder, the loaded blocks and the first result along each line, to the block of results.
Body = Callable[[BlockBuilder, Lines, Sequence[Array], Sequence[Int], Array], None]


def _lines(op: Any) -> Lines:
    results = op.gradient.shape if isinstance(op, ttir.MaxPoolGradient) else op.shape
    return tuple(map(Line, op.input.shape[1:3], results[1:3], op.kernel, op.stride, op.padding[::2]))


def max_pool(op: ttir.MaxPool2d, image: Tensor, chip: Chip) -> Tensor:
    return _call(_largest, _lines(op), [image], image.dtype, chip)


def max_pool_gradient(op: ttir.MaxPoolGradient, image: Tensor, gradient: Tensor, chip: Chip) -> Tensor:
    """The gradient's pixels lie a stride apart, as for a transposed convolution, and meet the taps in reverse."""
    lines = _lines(op)
    choices = _call(_choices, lines, [image], "int32", chip)
    back = tuple(Line(x.results, x.pixels, x.taps, 1, x.taps - 1 - x.low, 1, x.stride) for x in lines)
    return _call(_sent_back, back, [choices, gradient], image.dtype, chip)


def _call(body: Body, lines: Lines, inputs: Sequence[Tensor], dtype: str, chip: Chip) -> Tensor:
    kernel = _kernel(body, lines, tuple(KernelTensor(x.shape, x.dtype) for x in inputs), dtype, chip)
    return ttir.KernelCall(tuple(inputs), KernelDefinition.of(kernel)).results[0]


@functools.lru_cache(maxsize=256)
def _kernel(body: Body, lines: Lines, inputs: tuple[KernelTensor, ...], dtype: str, chip: Chip) -> Kernel:
    result = KernelTensor((*(line.results for line in lines), *inputs[0].shape[2:]), dtype)
    given, counts, taps = tile_counts(inputs[0].shape), tile_counts(result.shape), [line.taps for line in lines]

    def rank(sizes: Shape) -> tuple[bool, int]:
        span, pieces = math.prod(map(Line.span, lines, sizes, taps)), math.prod(map(ceil_div, counts, (*sizes, 1, 1)))
        return max(span, math.prod(sizes)) > MOST_TILES // len(inputs), ceil_div(pieces, chip.cores) * (
            span + 4 * math.prod(sizes)
        )

    sizes = min(itertools.product(*(line.block_sizes(line.results, 8) for line in lines)), key=rank)
    with describing(inputs, [result]) as builder:
        with builder.grid(list(map(ceil_div, counts, (*sizes, 1, 1)))) as indices:
            starts = [index * size for index, size in zip(indices, (*sizes, 1, 1))]
            firsts = [*map(Line.first_pixel, lines, starts, (0, 0)), *starts[2:]]
            shape, every = (*map(Line.span, lines, sizes, taps), TILE, TILE), tuple(line.step for line in lines)
            places = (
                place_in(n, given, tuple(strides(given)), firsts, (False, False, True, True), 0, every)
                for n in range(len(inputs))
            )
            blocks = [builder.load(place, shape) for place in places]
            results = builder.scratch((*sizes, TILE, TILE), dtype)
            body(builder, lines, blocks, firsts, results)
            exact = [count % size == 0 for count, size in zip(counts, results.counts)]
            builder.store(builder.read(results), place_in(0, counts, tuple(strides(counts)), starts, exact), dtype)
        return with_threads(builder.kernel("pool"), chip)


def _strided(array: Array, offsets: Sequence[int], sizes: Shape, every: Sequence[int]) -> Array:
    return dataclasses.replace(array, first=array.tile(offsets)).with_planes(
        sizes, tuple(n * step for n, step in zip(every, array.steps))
    )


def _taps(
    builder: BlockBuilder, lines: Lines, image: Array, firsts: Sequence[Int], sizes: Shape
) -> Iterator[tuple[Tensor, Tensor | None]]:
    """Each tap's pixels, and where they are no padding, if any may be."""
    for taps in itertools.product(*(range(line.taps) for line in lines)):
        tests = []
        for d, (line, tap) in enumerate(zip(lines, taps)):
            shape, steps = build.along(sizes[d], d, 4), tuple(line.stride * (d == other) for other in range(4))
            position = builder.ramp(firsts[d] + tap, steps, shape)
            tests += [build.greater(position, -1)] * (tap < line.low)
            tests += [build.less(position, line.pixels)] * (
                (line.results - 1) * line.stride + tap - line.low >= line.pixels
            )
        pixels = builder.read(_strided(image, taps, sizes, [line.stride // line.step for line in lines]))
        yield pixels, functools.reduce(build.and_, tests) if tests else None


def _largest(
    builder: BlockBuilder, lines: Lines, blocks: Sequence[Array], firsts: Sequence[Int], results: Array
) -> None:
    taps = _taps(builder, lines, blocks[0], firsts, results.shape[:2])
    values = (build.where(is_real, x, -math.inf) if is_real else x for x, is_real in taps)
    builder.assign({results: functools.reduce(build.maximum, values)})


def _choices(
    builder: BlockBuilder, lines: Lines, blocks: Sequence[Array], firsts: Sequence[Int], results: Array
) -> None:
    """The number of the first tap that no later one beats, from 1. So the zeros beyond the tensor choose none."""
    best = builder.scratch(results.shape, blocks[0].dtype)
    builder.assign({best: build.full(0, (), best.dtype), results: build.full(0, (), "int32")})
    is_begun = False
    for number, (x, is_real) in enumerate(_taps(builder, lines, blocks[0], firsts, results.shape[:2]), 1):
        wins = build.not_(build.greater_equal(builder.read(best), x))
        wins = wins if is_begun else build.or_(wins, build.equal(builder.read(results), 0))
        wins, is_begun = build.and_(wins, is_real) if is_real else wins, is_begun or not is_real
        builder.assign(
            {best: build.where(wins, x, builder.read(best)), results: build.where(wins, number, builder.read(results))}
        )


def _sent_back(
    builder: BlockBuilder, lines: Lines, blocks: Sequence[Array], firsts: Sequence[Int], results: Array
) -> None:
    rows, columns = lines
    sizes = tuple(size // line.spacing for size, line in zip(results.shape, lines))
    for phases in itertools.product(*(line.phases(line.taps) for line in lines)):
        terms = []
        for steps in itertools.product(*(range(each.taps) for each in phases)):
            row, column = (x.taps - 1 - each.tap - step * x.spacing for x, each, step in zip(lines, phases, steps))
            offsets = [each.pixel + step for each, step in zip(phases, steps)]
            choice, gradient = (builder.read(_strided(block, offsets, sizes, (1, 1))) for block in blocks)
            terms.append(build.where(build.equal(choice, row * columns.taps + column + 1), gradient, 0))
        into = _strided(results, [each.result for each in phases], sizes, (rows.spacing, columns.spacing))
        builder.assign({into: functools.reduce(build.add, terms) if terms else build.full(0, (), results.dtype)})
