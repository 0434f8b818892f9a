"""Device programs that move values: between memories, between tiles and rows, and between dimensions."""

import functools
import math
from collections.abc import Callable

from ttc.hardware.costs.constants import FACE_ROWS_PER_TILE
from ttc.hardware.costs.cost import FREE, Cost, in_sequence
from ttc.hardware.costs.kernel import (
    AT_ONCE,
    REMEMBERED_SPECS,
    Kernel,
    Machine,
    in_shards,
    page_extent,
    stream,
    tile_grid,
)
from ttc.hardware.footprint import WIDE_ROW_TILES, is_ragged, square_blocks
from ttc.hardware.shapes import swapped
from ttc.hardware.targets import FACE, TILE
from ttc.hardware.tensors import TILE_BYTES, Memory, TensorSpec, ceil_div, is_view, pages, stored_bytes

WORD_BYTES = 4

Rearrangement = Callable[[Machine, list[TensorSpec], TensorSpec], Cost]


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def copy(machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
    if not in_shards(source) and not in_shards(result):
        banks = max(source.memory.cores, result.memory.cores)  # a shard of DRAM is moved by one core
        return stream(machine, [source], [result], banks).finish()
    home = result if in_shards(result) else source
    extent = page_extent(home)
    kernel = Kernel(machine, extent[0], home)
    kernel.steps = 1  # a shard moves whole
    if in_shards(source) and in_shards(result):
        # Shards are contiguous, so they move in long bursts; the side with fewer cores sets the pace.
        fewest = min(source.memory.cores, result.memory.cores)
        kernel.reader = stored_bytes(result) / fewest / machine.links.noc_bytes_per_cycle
        if source.memory != result.memory:
            requests = max(extent[0], page_extent(source)[0]) if source.memory.shard[1] != result.memory.shard[1] else 0
            kernel.reader = max(kernel.reader, requests * kernel.share * machine.constants.issue_cycles)
            kernel.reader += machine.round_trip
    elif home is result:
        bounced = machine.links.bounces_dram_rows and source.layout != "tile" and source.memory.buffer == "dram"
        kernel.read(source, None if source.layout == "tile" else extent, 1 if bounced else AT_ONCE)
    else:
        kernel.write(result, None if result.layout == "tile" else extent, AT_ONCE)
    if source.dtype != result.dtype:
        kernel.compute = extent[0] * kernel.share * machine.constants.tile_pass_cycles
    return kernel.finish()


def untilize_cycles(machine: Machine, rows: float, columns: float) -> float:
    return rows * (machine.constants.untilize_row_cycles + columns * machine.constants.tile_pass_cycles)


def change_layout(machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
    """Each core takes whole rows of tiles, or parts of a few long ones. With padding, it waits for each row."""
    rows, columns = tile_grid(source)
    home = source if in_shards(source) else result
    across = home.memory.grid[0] if in_shards(home) and home.memory.sharding == "block" else 1
    across = home.memory.cores if in_shards(home) and home.memory.sharding == "width" else across
    in_rows = source if result.layout == "tile" else result
    count, size = page_extent(in_rows)
    cores = 0
    if columns > WIDE_ROW_TILES and not in_shards(home) and rows < machine.cores:
        side, blocks = square_blocks(ceil_div((1, *in_rows.shape)[-2], TILE), columns, max(2, machine.cores))
        if blocks > rows:
            cores, across = blocks, ceil_div(columns, side)
            count, size = count * across, ceil_div(size, across)
    kernel = Kernel(machine, rows * across, home, cores)
    in_flight = 1 if is_ragged(in_rows) else TILE
    if result.layout == "tile":
        kernel.read(source, (count, size), in_flight)
        padding = (rows * TILE - pages(source)[0]) * pages(source)[1]  # rows that the reader fills, word by word
        kernel.reader += padding / WORD_BYTES * kernel.share * machine.constants.fill_word_cycles
        kernel.compute = kernel.steps * columns / across * machine.constants.tile_pass_cycles
        kernel.write(result)
    else:
        kernel.read(source)
        kernel.compute = untilize_cycles(machine, kernel.steps, columns / across)
        kernel.write(result, (count, size), in_flight)
    return kernel.finish()


def fill_padding(machine: Machine, spec: TensorSpec) -> Cost:
    """Each tile on a ragged edge is read, masked and written back."""
    *leading, height, width = (1, 1, *spec.shape)
    edge = math.prod(tile_grid(spec)) - math.prod(leading) * (height // TILE) * (width // TILE)
    if spec.layout != "tile" or not edge:
        return FREE
    kernel, extent = Kernel(machine, edge, spec), (edge, TILE_BYTES[spec.dtype])
    kernel.serial = machine.constants.padding_mask_cycles
    kernel.read(spec, extent)
    kernel.compute = kernel.steps * machine.constants.vector_tile_cycles
    kernel.write(spec, extent)
    return kernel.finish()


def reshape(machine: Machine, source: TensorSpec, result: TensorSpec) -> Cost:
    """A tile is pieced together from runs of values, and each tile that holds some of them is fetched anew."""
    if is_view(source, result.shape):
        return FREE
    if result.layout != "tile" or not result.size:
        return stream(machine, [source], [result]).finish()
    (height, width), (old_height, old_width) = ((1, 1, *spec.shape)[-2:] for spec in (result, source))
    rows, across = height / ceil_div(height, TILE), min(width, TILE)
    runs, span = rows * ceil_div(across, min(old_width, FACE)), rows * width
    down = math.ceil(span / old_width / min(old_height, TILE))
    starts = min(old_width // math.gcd(width, old_width), math.ceil(min(span, old_width) / TILE))
    fetched = min(down * starts, rows * ceil_div(across, min(old_width, TILE) * min(old_height, TILE)))
    tiles, constants = pages(result)[0], machine.constants
    kernel = Kernel(machine, tiles, result)
    kernel.read(source, (math.ceil(tiles * fetched), TILE_BYTES[source.dtype]))
    kernel.reader += kernel.steps * (constants.reshape_tile_cycles + runs * constants.reshape_run_cycles)
    kernel.count_written(result.memory, stored_bytes(result))
    return kernel.finish()


def as_rows(spec: TensorSpec) -> TensorSpec:
    if spec.layout != "tile":
        return spec
    dtype = "bfloat16" if spec.dtype.endswith("_b") else spec.dtype
    return TensorSpec(spec.shape, dtype, "row_major", Memory(spec.memory.buffer))


def on_rows(machine: Machine, inputs: list[TensorSpec], result: TensorSpec, work: Rearrangement) -> Cost:
    costs = [change_layout(machine, spec, as_rows(spec)) for spec in inputs if spec.layout == "tile"]
    costs.append(work(machine, [as_rows(spec) for spec in inputs], as_rows(result)))
    if result.layout == "tile":
        costs.append(change_layout(machine, as_rows(result), result))
    return in_sequence(costs)


def permute(machine: Machine, source: TensorSpec, result: TensorSpec, dims: tuple[int, ...]) -> Cost:
    last = len(dims) - 1
    if source.layout == "tile" or not dims or dims[-1] == last:
        blocks = pages(result)[0]
        kernel = stream(machine, [source], [result], max(blocks, pages(source)[0]))
    else:  # rows are transposed in blocks of a tile's size
        width, height = source.shape[-1], source.shape[dims[-1]]
        blocks = source.size // max(1, width * height) * ceil_div(width, TILE) * ceil_div(height, TILE)
        kernel = Kernel(machine, blocks, result)
        kernel.read(source, in_flight=TILE)
        kernel.write(result, in_flight=TILE)
    tiles = blocks * kernel.share
    if dims and dims[-1] != last:
        kernel.compute = tiles * machine.constants.tile_pass_cycles
    keeps_tiles = source.layout == "tile" and min(dims[-2:], default=0) >= last - 1
    if not keeps_tiles and (source.layout == "tile" or kernel.compute):
        kernel.writer = max(kernel.writer, tiles * FACE_ROWS_PER_TILE * machine.constants.issue_cycles)
    return kernel.finish()


def swap(machine: Machine, source: TensorSpec, one: int, other: int) -> tuple[Cost, TensorSpec]:
    """Two dimensions change places. Gives the tensor that this makes, too."""
    rank = len(source.shape)
    one, other, result = one % rank, other % rank, source._replace(shape=swapped(source.shape, one, other))
    in_page = max(one, other) >= rank - 2 and source.layout == "tile"
    if one == other or (source.shape[one] == source.shape[other] == 1 and not in_page):
        return FREE, result
    return permute(machine, source, result, swapped(tuple(range(rank)), one, other)), result


def cut(machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
    """Copies as much of the input as the result holds."""
    extent = pages(result)
    kernel = Kernel(machine, extent[0], result)
    in_flight = 1 if result.layout == "tile" else AT_ONCE
    kernel.read(inputs[0], extent, in_flight)
    kernel.write(result, extent, in_flight)
    if result.layout != "tile":
        kernel.reader = max(kernel.reader, kernel.steps * machine.constants.slice_row_cycles)
    return kernel.finish()


def join(machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
    return stream(machine, inputs, [result]).finish()


def extend(machine: Machine, inputs: list[TensorSpec], result: TensorSpec) -> Cost:
    kernel = Kernel(machine, pages(result)[0], result)
    kernel.read(inputs[0])
    kernel.write(result, in_flight=AT_ONCE)
    return kernel.finish()
