"""The device programs around a sliding window: a call shards its input, gathers each shard's halo, and slides."""

import functools

from ttc.hardware.costs.cost import Cost
from ttc.hardware.costs.kernel import (
    AT_ONCE,
    REMEMBERED_SPECS,
    Kernel,
    Machine,
    in_shards,
    page_extent,
    size_in_bytes,
    tile_grid,
)
from ttc.hardware.costs.moves import as_rows, untilize_cycles
from ttc.hardware.targets import TILE
from ttc.hardware.tensors import Memory, TensorSpec, ceil_div


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def spread(shape: tuple[int, int], sharding: str, grid: tuple[int, int]) -> Memory:
    """Shards of whole tiles, on as much of the grid as they fill."""
    rows, columns = (max(1, ceil_div(side, TILE)) for side in shape)
    cores = grid[0] * grid[1]
    down, across = {"height": (cores, 1), "width": (1, cores), "block": grid[::-1]}[sharding]
    height, width = ceil_div(rows, down), ceil_div(columns, across)
    down, across = ceil_div(rows, height), ceil_div(columns, width)
    used = (across, down) if sharding == "block" else grid
    return Memory("l1", sharding, used, down * across, (height * TILE, width * TILE))


def shard_counts(memory: Memory) -> tuple[int, int]:
    """Into how many parts the shards cut the pixels, and the channels."""
    across = {"width": memory.cores, "block": memory.grid[0]}.get(memory.sharding, 1)
    return max(1, memory.cores // across), across


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def halo(machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
    kernel = Kernel(machine, 1, result)
    kernel.reader = size_in_bytes(result) / kernel.cores / machine.links.noc_bytes_per_cycle + machine.round_trip
    kernel.count_written(result.memory, max(0, size_in_bytes(result) - size_in_bytes(as_rows(source))))
    if source.layout == "tile":
        (rows, columns), (down, across) = tile_grid(source), shard_counts(result.memory)
        kernel.steps = ceil_div(rows, down)
        kernel.compute = untilize_cycles(machine, kernel.steps, ceil_div(columns, across))
    return kernel.finish()


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def move_slice(machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
    """Between a part of an image in DRAM and shards."""
    shards, whole = (result, source) if in_shards(result) else (source, result)
    extent = page_extent(shards._replace(layout=whole.layout, dtype=whole.dtype))
    kernel = Kernel(machine, extent[0], shards)
    (kernel.read if whole is source else kernel.write)(whole, extent, AT_ONCE)
    if whole.layout != "tile":
        kernel.reader = max(kernel.reader, kernel.steps * machine.constants.slice_row_cycles)
    elif shards.layout != "tile":
        (rows, columns), (down, across) = tile_grid(shards), shard_counts(shards.memory)
        kernel.compute = untilize_cycles(machine, ceil_div(rows, down), ceil_div(columns, across))
    return kernel.finish()
