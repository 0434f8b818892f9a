"""Matrix products: the four program configs, the shardings that each takes, and its circular buffers.

All sizes are in tiles. A core works through its part of the result block by block, and keeps two blocks of each
operand, so that it reads one while it multiplies the other.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from ttc.runtime.hardware.rules.registry import (
    TILE_FLOATS,
    Scratch,
    require,
    require_formats,
    require_interleaved,
    require_layout,
    rule,
    tensors_of,
)
from ttc.runtime.hardware.targets import DST_TILES, TILE, Chip
from ttc.runtime.hardware.tensors import TILE_BYTES, Memory, TensorSpec, bank_bytes, ceil_div
from ttc.runtime.program import Operation

GRID = "MatmulMultiCoreReuseMultiCastProgramConfig"  # rows of cores share A, and columns share B
LINE = "MatmulMultiCoreReuseMultiCast1DProgramConfig"  # all cores share A (`mcast_in0`), or all share B
BATCHED = "MatmulMultiCoreReuseProgramConfig"  # each core takes rows of its own product
DRAM_SHARDED = "MatmulMultiCoreReuseMultiCastDRAMShardedProgramConfig"  # one core beside each bank that holds B


SEMAPHORE_BYTES = 64

Config = Mapping[str, Any]


class Product(NamedTuple):
    """`batch` products of [m, k] and [k, n]. Unless B is batched, one B serves them all."""

    batch: int
    m: int
    k: int
    n: int
    is_b_batched: bool

    @classmethod
    def of(cls, op: Operation) -> Product:
        a, b = op.operand("input_tensor_a").shape, op.operand("input_tensor_b").shape
        *leading, m, n = op.result.shape
        k = a[-2 if op.attributes.get("transpose_a") else -1]
        return cls(math.prod(leading), ceil_div(m, TILE), ceil_div(k, TILE), ceil_div(n, TILE), math.prod(b[:-2]) > 1)

    def rows(self, config: Config) -> int:
        """How many rows the cores divide among them."""
        return self.m * self.batch if config.get("fuse_batch", True) else self.m


def subblock_tiles(op: Operation) -> int:
    """How many tiles of the result the accumulator holds at once."""
    return DST_TILES // 2 if _accumulates_in_float32(op) else DST_TILES


def _accumulates_in_float32(op: Operation) -> bool:
    return op.attributes.get("compute_kernel_config", {}).get("fp32_dest_acc_en", op.result.dtype == "float32")


def result_shards(product: Product, config: Config) -> Memory:
    """The sharded memory in which each core keeps the part of the result that it computes."""
    shard = config["per_core_M"] * TILE, config["per_core_N"] * TILE
    columns, rows = ceil_div(product.n, config["per_core_N"]), ceil_div(product.rows(config), config["per_core_M"])
    if config["kind"] == GRID:
        return Memory("l1", "block", (columns, rows), columns * rows, shard)
    sharding = "width" if config.get("mcast_in0") else "height"
    return Memory("l1", sharding, tuple(config["compute_with_storage_grid_size"]), columns * rows, shard)


@rule("ttnn.matmul", "ttnn.linear")
def matmul(op: Operation, chip: Chip) -> Scratch:
    require_formats(op, TILE_FLOATS, *tensors_of(op))
    require_layout(op, "tile", *tensors_of(op))
    require(op, all(len(value.spec.shape) >= 2 for value in op.inputs[:2]), "needs operands of rank 2 or more")
    config = op.attributes.get("program_config")
    if config is None:
        require_interleaved(op, *tensors_of(op))
        return Scratch(chip.l1_usable_bytes // 2)  # nominal: ttnn sizes its blocks to the L1 that it finds free
    product = Product.of(op)
    require(op, config["kind"] in _KINDS, f"has an unknown program config, {config['kind']}")
    sizes = [size for name, size in config.items() if name.startswith(("per_core", "out_", "in0_"))]
    require(op, min(sizes) > 0, "has a block of no tiles")
    require(op, product.k % config["in0_block_w"] == 0, f"needs an in0_block_w that divides {product.k} tiles")
    if "bias" in op.operands:
        if op.operand("bias").memory.is_sharded:  # each core then adds its own shard, and fetches nothing
            is_row = config.get("mcast_in0") and config["per_core_M"] == 1
            is_whole = config.get("out_block_w", config["per_core_N"]) == config["per_core_N"]
            is_local = is_row and is_whole and op.operand("bias").memory == result_shards(product, config)
            require(op, is_local, "takes a sharded bias only in the width shards of its one row of tiles")
        require(op, not product.is_b_batched, "takes no bias with a batched right operand")
    return Scratch(_KINDS[config["kind"]](op, product, config, chip) + SEMAPHORE_BYTES)


def _multicast(op: Operation, product: Product, config: Config, chip: Chip) -> int:
    a, rows = op.operand("input_tensor_a"), product.rows(config)
    height, width = config["per_core_M"], config["per_core_N"]
    block = config.get("out_block_h", height), config.get("out_block_w", width)
    require(op, height % block[0] == width % block[1] == 0, "needs blocks that divide a core's part")
    _require_subblock(op, config, block)
    require_interleaved(op, op.operand("input_tensor_b"))
    if config.get("fuse_batch", True):
        require(op, not product.is_b_batched, "cannot fuse the batch of a batched right operand")
        require(op, product.batch == 1 or not op.attributes.get("transpose_a"), "cannot fuse a transposed batch")
    grid, used = _grid(op, config, chip), (ceil_div(product.n, width), ceil_div(rows, height))
    if config["kind"] == GRID:
        require(op, not config["transpose_mcast"], "has transpose_mcast, which needs shards in column order")
        require(op, used[0] <= grid[0] and used[1] <= grid[1], f"needs {used[0]}x{used[1]} cores")
    else:
        require(op, used[config["mcast_in0"]] == 1, "needs the whole of the shared operand on each core")
        require(op, math.prod(used) <= math.prod(grid), f"needs {math.prod(used)} cores")
    shards = result_shards(product, config)
    if a.memory.is_sharded:
        _require_sharded_input(op, product, config, shards)
    if op.result.memory.is_sharded:
        require(op, rows == product.batch * product.m, "needs fuse_batch for a sharded result")
        require(op, op.result.memory == shards, f"leaves its result in {shards}")
        require(op, block[1] == width or block[0] == 1, "needs blocks of whole rows, or of one, for a sharded result")
        whole_rows = config["out_subblock_w"] == width or config["out_subblock_h"] == 1
        require(op, whole_rows, "needs subblocks of whole rows, or of one, for a sharded result")
    # A core that holds whole rows of A copies them, to put them in the order of their blocks.
    reordered = bank_bytes(a, chip) if a.memory.sharding == "height" else 0
    return buffer_bytes(op, block, config["in0_block_w"]) + reordered


def _require_sharded_input(op: Operation, product: Product, config: Config, shards: Memory) -> None:
    memory = op.operand("input_tensor_a").memory
    height, width = (size // TILE for size in memory.shard)
    require(op, (memory.buffer, memory.sharding) == ("l1", shards.sharding), f"needs {shards.sharding} shards in L1")
    require(op, config.get("fuse_batch", True), "needs fuse_batch for a sharded operand")
    require(op, not op.attributes.get("transpose_a"), "cannot transpose a sharded operand")
    require(op, height == config["per_core_M"], "needs shards of per_core_M rows")
    require(op, product.k % width == width % config["in0_block_w"] == 0, "needs shards of whole blocks")
    grid = tuple(config["compute_with_storage_grid_size"])
    if shards.sharding == "block":
        require(op, memory.grid == (product.k // width, shards.grid[1]), "needs a shard on each core of a row")
        require(op, memory.grid[0] <= grid[0], "needs a grid that holds its operand")
    else:
        cores = product.k // width if shards.sharding == "width" else shards.cores
        require(op, (memory.grid, memory.cores) == (grid, cores), "needs its operand on its own grid")


def _batched(op: Operation, product: Product, config: Config, chip: Chip) -> int:
    block = config["per_core_M"], config["per_core_N"]
    _grid(op, config, chip)
    _require_subblock(op, config, block)
    require_interleaved(op, *tensors_of(op))
    require(op, product.is_b_batched, "needs a batched right operand for this program config")
    require(op, "activation" not in op.attributes, "cannot fuse an activation into this program config")
    require(op, block[1] == product.n and product.m % block[0] == 0, "needs whole rows of one product on a core")
    return buffer_bytes(op, block, config["in0_block_w"])


def _dram_sharded(op: Operation, product: Product, config: Config, chip: Chip) -> int:
    a, b = op.operand("input_tensor_a").memory, op.operand("input_tensor_b").memory
    depth, width = config["in0_block_w"], config["per_core_N"]
    require(op, product.batch * product.m == config["per_core_M"] == 1, "takes one row of tiles")
    require(op, not op.attributes.get("transpose_a") and not op.attributes.get("transpose_b"), "cannot transpose")
    require(op, b == bank_shards(product, chip), "needs its right operand sharded by width over all DRAM banks")
    require(op, (a.buffer, a.sharding) == ("l1", "width"), "needs its left operand sharded by width in L1")
    require(op, max(a.cores, op.result.memory.cores) <= chip.cores, f"has only {chip.cores} cores")
    require(op, a.cores * a.shard[1] == product.k * TILE and a.shard[1] % (depth * TILE) == 0, "needs whole blocks")
    require(op, op.result.memory == width_shards(product.n, width, chip), "leaves per_core_N columns on each core")
    # A reader pads its columns to whole subblocks, and keeps three blocks of B.
    columns = ceil_div(product.n, chip.dram_banks) + subblock_tiles(op) - 1
    third_block = depth * columns * _tile(op.operand("input_tensor_b"))
    return buffer_bytes(op, (1, columns), depth) + third_block + columns * _tile(op.result)


def bank_shards(product: Product, chip: Chip) -> Memory:
    """B with as many columns in each DRAM bank."""
    shard = product.k * TILE, ceil_div(product.n, chip.dram_banks) * TILE
    return Memory("dram", "width", (chip.dram_banks, 1), chip.dram_banks, shard)


def width_shards(columns: int, per_core: int, chip: Chip) -> Memory:
    """One row of tiles, spread over the chip's first cores."""
    return Memory("l1", "width", chip.grid, ceil_div(columns, per_core), (TILE, per_core * TILE))


def _grid(op: Operation, config: Config, chip: Chip) -> tuple[int, int]:
    columns, rows = config["compute_with_storage_grid_size"]
    require(op, 0 < columns <= chip.grid[0] and 0 < rows <= chip.grid[1], f"has no {columns}x{rows} grid of cores")
    return columns, rows


def _require_subblock(op: Operation, config: Config, block: tuple[int, int]) -> None:
    height, width = config["out_subblock_h"], config["out_subblock_w"]
    require(op, block[0] % height == block[1] % width == 0, "needs subblocks that divide its blocks")
    require(op, height * width <= subblock_tiles(op), f"has room for subblocks of {subblock_tiles(op)} tiles")


def _tile(spec: TensorSpec) -> int:
    return TILE_BYTES[spec.dtype]


def buffer_bytes(op: Operation, block: tuple[int, int], depth: int) -> int:
    """Two blocks of each operand, one of the result and one of partial sums, and the bias."""
    height, width = block
    a = 2 * height * depth * _tile(op.operand("input_tensor_a")) * (2 if op.attributes.get("transpose_a") else 1)
    b = 2 * depth * width * _tile(op.operand("input_tensor_b"))
    sums = max(TILE_BYTES["float32" if _accumulates_in_float32(op) else "bfloat16"], _tile(op.result))
    result = 0 if op.result.memory.is_sharded else _tile(op.result)
    bias = width * _tile(op.operand("bias")) if "bias" in op.operands else 0
    return a + b + height * width * (sums + result) + bias


_KINDS = {GRID: _multicast, LINE: _multicast, BATCHED: _batched, DRAM_SHARDED: _dram_sharded}
