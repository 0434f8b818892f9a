"""How a tensor lies in memory."""

import math
from typing import NamedTuple

from ttc.hardware.dtypes import BLOCK_FLOATS
from ttc.hardware.targets import L1_ALIGNMENT, TILE, Chip

Shape = tuple[int, ...]

UNDEFINED = math.nan  # as the value of tile padding, where it may hold anything
FINITE = math.pi  # likewise, where it holds various numbers of an ordinary size

TILE_BYTES = {
    "float32": 4096,
    "int32": 4096,
    "uint32": 4096,
    "bfloat16": 2048,
    "uint16": 2048,
    "bfloat8_b": 1088,
    "bfloat4_b": 576,
}


class Memory(NamedTuple):
    """Where a tensor is.

    `buffer` is "dram", "l1", "host" (a NumPy array or a caller's buffer) or "staged": a host tensor that the op which
    takes it rearranges on first use and then keeps in DRAM, as conv2d does with its weights.
    A sharded tensor has one shard on each of the first `cores` cores, row by row, of the rectangle `grid`, which
    starts at core (0, 0). In DRAM, the "cores" are banks.
    """

    buffer: str
    sharding: str = "interleaved"  # or "height", "width", "block"
    grid: tuple[int, int] = (0, 0)  # columns, rows
    cores: int = 0
    shard: tuple[int, int] = (0, 0)  # height and width, in elements

    @property
    def is_sharded(self) -> bool:
        return self.sharding != "interleaved"


HOST, STAGED, DRAM, L1 = Memory("host"), Memory("staged"), Memory("dram"), Memory("l1")


class TensorSpec(NamedTuple):
    """On the host `dtype` is any element type; elsewhere it is a device format, a key of TILE_BYTES."""

    shape: Shape
    dtype: str
    layout: str = "row_major"  # or "tile"
    memory: Memory = HOST

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def on_device(self) -> bool:
        return self.memory.buffer != "host"

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


def ceil_div(count: int, step: int) -> int:
    return -(-count // step)


def round_up(count: int, step: int) -> int:
    return ceil_div(count, step) * step


def matrix(spec: TensorSpec) -> tuple[int, int]:
    """Height and width as stored: padded to whole tiles if tiled, with the leading dimensions folded into height."""
    *leading, height, width = (1, 1, *spec.shape)
    if spec.layout == "tile":
        height, width = round_up(height, TILE), round_up(width, TILE)
    return math.prod(leading) * height, width


def has_padding(spec: TensorSpec, dim: int | None = None) -> bool:
    """Whether its tiles have padding; with `dim`, along that dimension."""
    if spec.layout != "tile":
        return False
    sides = (1, 1, *spec.shape)[-2:]
    if dim is None:
        return bool(sides[0] % TILE or sides[1] % TILE)
    from_end = dim % len(spec.shape) - len(spec.shape)
    return from_end >= -2 and bool(sides[from_end] % TILE)


def pages(spec: TensorSpec, extent: tuple[int, int] | None = None) -> tuple[int, int]:
    """How many pages (tiles, or rows) hold the tensor, or an `extent` of it, and the bytes of each."""
    height, width = extent or matrix(spec)
    if spec.layout == "tile":
        return height * width // TILE**2, TILE_BYTES[spec.dtype]
    return height, width * TILE_BYTES[spec.dtype] // TILE**2


def stored_bytes(spec: TensorSpec) -> int:
    return math.prod(pages(spec))


def bank_bytes(spec: TensorSpec, chip: Chip) -> int:
    """What the tensor takes of every bank: allocation is in lockstep, even in banks that hold none of it."""
    in_l1 = spec.memory.buffer == "l1"
    if spec.memory.is_sharded:
        count, page = pages(spec, spec.memory.shard)
    else:
        count, page = pages(spec)
        count = ceil_div(count, chip.cores if in_l1 else chip.dram_banks)
    return round_up(count * round_up(page, L1_ALIGNMENT if in_l1 else chip.dram_alignment), chip.dram_alignment)


def is_view(source: TensorSpec, shape: Shape) -> bool:
    """Whether ttnn.reshape shares its input's storage, and so its memory, instead of copying."""
    (old_height, old_width), (height, width) = (1, 1, *source.shape)[-2:], (1, 1, *shape)[-2:]
    whole_tiles = old_height % TILE == 0 and height % TILE == 0
    return old_width == width and (source.layout != "tile" or old_height == height or whole_tiles)


def storage_fault(spec: TensorSpec, chip: Chip) -> str:
    """Why the tensor cannot exist on the device, or nothing."""
    if spec.dtype not in TILE_BYTES:
        return "the device has no such format"
    if spec.layout != "tile" and spec.dtype in BLOCK_FLOATS:
        return "block floats exist only in tiles"
    return _sharding_fault(spec, chip) if spec.memory.is_sharded else ""


def _sharding_fault(spec: TensorSpec, chip: Chip) -> str:
    buffer, sharding, (columns, rows), cores, shard = spec.memory
    most_columns, most_rows = chip.grid if buffer == "l1" else (chip.dram_banks, 1)
    if columns > most_columns or rows > most_rows or not 0 < cores <= columns * rows:
        return f"{cores} cores of a {columns}x{rows} grid are not within the chip's {most_columns}x{most_rows}"
    step = TILE if spec.layout == "tile" else 1
    if min(shard) <= 0 or shard[0] % step or shard[1] % step:
        return f"its {shard[0]}x{shard[1]} shards are not whole pages"
    if spec.layout != "tile" and len(spec.shape) < 2 and shard[0] != 1:
        return "the shards of one row are one row high"
    height, width = matrix(spec)
    down, across = ceil_div(height, shard[0]), ceil_div(width, shard[1])
    covers = {
        "height": shard[1] == width and down <= cores,
        "width": shard[0] == height and across <= cores,
        "block": down <= rows and across <= columns and cores == columns * rows,
    }
    return "" if covers.get(sharding) else f"{cores} shards of {shard[0]}x{shard[1]} do not cover {height}x{width}"
