"""A matrix product in blocks, whose sums stay in L1 along the whole depth."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from ttc.hardware.costs.constants import FITTED, INTERLEAVED_DRAM_EFFICIENCY
from ttc.hardware.costs.kernel import Machine
from ttc.hardware.kernels.cost import MATRIX_UNIT
from ttc.hardware.kernels.ir import KernelTensor, tile_counts
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import TILE_BYTES, ceil_div
from ttc.passes.kernels.blocks.arrays import Array, Place
from ttc.passes.kernels.blocks.builder import BlockBuilder
from ttc.passes.kernels.blocks.indices import Int, least

MOST_SIDE, MOST_DEPTH = 16, 8  # of a block, in tiles
L1_SHARE = 0.7


class Blocking(NamedTuple):
    height: int
    width: int
    depth: int


class Span(NamedTuple):
    """A block along one side of a matrix, in tiles."""

    block: Int
    size: int
    whole: int


class Product(NamedTuple):
    """Of a kernel's first two inputs. All leading dimensions of the left one count among its rows."""

    left: KernelTensor
    right: KernelTensor
    transposes_left: bool = False
    transposes_right: bool = False

    @property
    def sides(self) -> Blocking:
        """In tiles."""
        columns = tile_counts(self.left.shape)[-1]
        height, depth = (self.left.tiles // columns, columns)[:: -1 if self.transposes_left else 1]
        return Blocking(height, self.right.tiles // depth, depth)

    def blockings(self, chip: Chip, bytes_beside: int, cycles_beside: float = 0) -> Iterator[Blocking]:
        """Roughly from the fastest. The rest of the kernel takes so much for each tile of the result."""
        (height, width, depth), machine = self.sides, Machine(chip, FITTED)
        left, right = TILE_BYTES[self.left.dtype], TILE_BYTES[self.right.dtype]
        step = max(n for n in range(1, MOST_DEPTH + 1) if depth % n == 0 or n == MOST_DEPTH < depth / MOST_DEPTH)

        def cycles(block: Blocking) -> float:
            down, across = ceil_div(height, block.height), ceil_div(width, block.width)
            rounds = min(
                ((ceil_div(down, a), ceil_div(across, b)) for a, b in (chip.grid, chip.grid[::-1])), key=math.prod
            )
            subblock = MATRIX_UNIT.subblock(block.height, block.width)
            tile = (
                depth * MATRIX_UNIT.product_cycles(machine, self.left.dtype, self.right.dtype, subblock) + cycles_beside
            )
            traffic = (
                depth * (height * left * rounds[1] + width * right * rounds[0]) + height * width * bytes_beside / 2
            )
            dram = traffic * chip.clock_ghz / (chip.dram_gb_per_s * INTERLEAVED_DRAM_EFFICIENCY)
            work = math.prod(rounds) * (block.height * block.width * tile + FITTED.output_block_cycles)
            return max(work, dram) + dram / math.prod(rounds) / 4

        def fits(block: Blocking) -> bool:
            factors = (3 if self.transposes_left else 2) * block.height * left + 2 * block.width * right
            results = block.height * block.width * (TILE_BYTES["float32"] + bytes_beside)
            return step * factors + results <= L1_SHARE * chip.l1_usable_bytes

        sizes = itertools.product(*(range(1, min(side, MOST_SIDE) + 1) for side in (height, width)))
        yield from sorted(filter(fits, [Blocking(high, wide, step) for high, wide in sizes]), key=cycles)

    def grid(self, block: Blocking) -> tuple[int, int]:
        return ceil_div(self.sides.height, block.height), ceil_div(self.sides.width, block.width)

    def sums(self, builder: BlockBuilder, block: Blocking, row: Int, column: Int) -> Array:
        """One block of the result. The factors' tile padding must hold zeros."""
        sides, steps = self.sides, ceil_div(self.sides.depth, block.depth)
        total = builder.scratch((block.height * TILE, block.width * TILE), "float32", "sums")
        with builder.loops([steps]) as (step,):
            along = Span(step, block.depth, sides.depth)
            left = _load(builder, 0, Span(row, block.height, sides.height), along, self.transposes_left)
            right = _load(builder, 1, along, Span(column, block.width, sides.width), self.transposes_right)
            builder.multiply(total, builder.factor(builder.read(left)), right, least(step, 1))
        return total


def place_of(tensor: int, rows: Span, columns: Span) -> Place:
    spans = enumerate((rows, columns))
    bounds = {d: (0, whole - index * size) for d, (index, size, whole) in spans if whole % size}
    return Place(tensor, rows[0] * (rows[1] * columns[2]) + columns[0] * columns[1], (columns[2], 1), bounds)


def _load(builder: BlockBuilder, tensor: int, rows: Span, columns: Span, is_transposed: bool) -> Array:
    stored = (columns, rows) if is_transposed else (rows, columns)
    array = builder.load(
        place_of(tensor, *stored), (stored[0][1] * TILE, stored[1][1] * TILE), by_columns=is_transposed
    )
    return array.transposed if is_transposed else array
