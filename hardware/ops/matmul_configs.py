"""The four ways in which ttnn divides a matrix product among the cores. All sizes are in tiles.

A core works through its part of the result block by block, and keeps two blocks of each operand, so that it reads one
while it multiplies the other.
"""

from typing import NamedTuple

from ttc.hardware.attributes import Config
from ttc.hardware.ops.settings import Grid
from ttc.hardware.targets import BLACKHOLE, TILE, Chip
from ttc.hardware.tensors import Memory, ceil_div


class Product(NamedTuple):
    """`batch` products of [m, k] and [k, n]. Unless B is batched, one B serves them all."""

    batch: int
    m: int
    k: int
    n: int
    is_b_batched: bool

    @property
    def is_one_row(self) -> bool:
        return self.batch * self.m == 1

    def bank_columns(self, chip: Chip) -> int:
        return ceil_div(self.n, chip.dram_banks)

    def bank_shards(self, chip: Chip, rows: int = 0) -> Memory:
        """B with as many columns in each DRAM bank; or so many `rows` of a bias, likewise."""
        shard = (rows or self.k) * TILE, self.bank_columns(chip) * TILE
        return Memory("dram", "width", (chip.dram_banks, 1), chip.dram_banks, shard)

    def readers(self, chip: Chip) -> list[int]:
        """How many cores may share a bank. They take equal parts, of which none may be all padding."""
        columns = self.bank_columns(chip)
        padding = -self.n % columns
        counts = range(1, most_readers(chip) + 1)
        return [count for count in counts if columns % count == 0 and padding < columns // count]


def most_readers(chip: Chip) -> int:
    return 3 if chip.arch == BLACKHOLE.arch else 1


def width_shards(columns: int, per_core: int, chip: Chip) -> Memory:
    """One row of tiles, spread over the chip's first cores."""
    return Memory("l1", "width", chip.grid, ceil_div(columns, per_core), (TILE, per_core * TILE))


class MatmulConfig(Config):
    kinds = {}
    in0_block_w: int
    per_core_M: int
    per_core_N: int

    @property
    def block(self) -> tuple[int, int]:
        return self.per_core_M, self.per_core_N


class BankConfig(MatmulConfig, path="MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"):
    """Cores beside each bank that holds B. On Blackhole one alone cannot keep up with its bank."""

    num_workers_per_dram_bank: int = 1


class InSubblocks(MatmulConfig):
    compute_with_storage_grid_size: Grid
    out_subblock_h: int
    out_subblock_w: int
    out_block_h: int | None = None
    out_block_w: int | None = None

    @property
    def block(self) -> tuple[int, int]:
        return self.out_block_h or self.per_core_M, self.out_block_w or self.per_core_N


class BatchedConfig(InSubblocks, path="MatmulMultiCoreReuseProgramConfig"):
    """Each core takes rows of its own product, as one block."""


class Multicast(InSubblocks):
    fuse_batch: bool = True

    def used(self, product: Product) -> tuple[int, int]:
        """How many cores divide the columns of the result, and how many its rows."""
        rows = product.m * product.batch if self.fuse_batch else product.m
        return ceil_div(product.n, self.per_core_N), ceil_div(rows, self.per_core_M)

    def result_shards(self, product: Product) -> Memory:
        """The sharded memory in which each core keeps the part of the result that it computes."""
        columns, rows = self.used(product)
        sharding, grid = self._arrangement((columns, rows))
        return Memory("l1", sharding, grid, columns * rows, (self.per_core_M * TILE, self.per_core_N * TILE))

    def _arrangement(self, used: tuple[int, int]) -> tuple[str, tuple[int, int]]:
        return "block", used


class GridConfig(Multicast, path="MatmulMultiCoreReuseMultiCastProgramConfig"):
    """Rows of cores share A, and columns share B."""

    transpose_mcast: bool = False


class LineConfig(Multicast, path="MatmulMultiCoreReuseMultiCast1DProgramConfig"):
    """All cores share A (`mcast_in0`), or all share B."""

    mcast_in0: bool

    def _arrangement(self, used: tuple[int, int]) -> tuple[str, tuple[int, int]]:
        return "width" if self.mcast_in0 else "height", self.compute_with_storage_grid_size
