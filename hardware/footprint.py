"""The device programs of which many calls are made, and the L1 and DRAM that a run of them takes."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from ttc.hardware.shapes import swapped
from ttc.hardware.targets import FACE, L1_ALIGNMENT, TILE, Chip
from ttc.hardware.tensors import (
    DRAM,
    L1,
    TILE_BYTES,
    Shape,
    TensorSpec,
    bank_bytes,
    ceil_div,
    is_view,
    round_up,
)

WORD_TILE = TILE_BYTES["float32"]
HALF_TILE = TILE_BYTES["bfloat16"]
BOOKKEEPING_BYTES = 512  # the counters and alignment slack that readers keep beside their pages
WIDE_ROW_TILES = 32  # longer rows of tiles may be tilized in square blocks
HALF_UNTILIZE_ROW_BYTES = 800_000  # up to here, bfloat16 has an untilize of its own that buffers two rows
SEGMENT_BYTES = 16  # one entry of a tiled reshape's table
READ_BYTES = 64  # the widest alignment of any read
UNALIGNED_ROW_SLOTS = 8


def element_bytes(spec: TensorSpec) -> int:
    return TILE_BYTES[spec.dtype] // TILE**2


def width_of(spec: TensorSpec) -> int:
    return max(spec.shape[-1], 1) if spec.shape else 1


def row_bytes(spec: TensorSpec, chip: Chip) -> int:
    return round_up(width_of(spec) * element_bytes(spec), chip.dram_alignment)


def row_tiles(spec: TensorSpec) -> int:
    return ceil_div(width_of(spec), TILE)


def is_ragged(spec: TensorSpec) -> bool:
    height, width = (1, 1, *spec.shape)[-2:]
    return bool(height % TILE or width % TILE)


INPUT = -1  # among what a stage frees: the call's first input


class Stage(NamedTuple):
    """One device program of a call whose allocations are known to the byte, and in their order."""

    l1_bytes: int  # of the temporary that it makes; 0 for the last stage, which makes the results
    circular_buffer_bytes: int
    frees: tuple[int, ...] = ()  # afterwards: the temporaries of these stages, or INPUT


class Scratch(NamedTuple):
    """An upper bound on what a call takes while it runs, beside its operands and results."""

    circular_buffer_bytes: int = 0  # a core, from the bottom of L1
    l1_bytes: int = 0  # temporary tensors, a core
    dram_bytes: int = 0  # temporary tensors, a bank
    stages: tuple[Stage, ...] = ()  # where known; they take no more L1 than the figures above


class Footprint:
    """Each method stands for one device program, and gives the tensor that it makes.

    Circular buffers last for one program. A tensor that is passed to `keep` counts until the call returns.
    """

    def __init__(self, chip: Chip) -> None:
        self.chip = chip
        self._buffers = self._l1 = self._dram = 0

    def scratch(self) -> Scratch:
        return Scratch(self._buffers, self._l1, self._dram)

    def buffers(self, size: int) -> None:
        self._buffers = max(self._buffers, size)

    def elastic_buffers(self, size: int) -> None:
        """Of a program that makes do with less where less is free."""
        self.buffers(min(size, self.chip.l1_usable_bytes))

    def keep(self, spec: TensorSpec, *beside: TensorSpec) -> TensorSpec:
        """A temporary in its own memory, or perhaps in that of a tensor `beside` it."""
        buffers = {other.memory.buffer for other in (spec, *beside)}
        if "l1" in buffers:
            self._l1 += bank_bytes(spec._replace(memory=L1), self.chip)
        if "dram" in buffers:
            self._dram += bank_bytes(spec._replace(memory=DRAM), self.chip)
        return spec

    def keep_all(self, specs: Sequence[TensorSpec], *beside: TensorSpec) -> None:
        for spec in specs:
            self.keep(spec, *beside)

    def copy(self, spec: TensorSpec) -> TensorSpec:
        if spec.layout == "tile":
            self.buffers(2 * TILE_BYTES[spec.dtype])
        else:
            self.elastic_buffers(3 * row_bytes(spec, self.chip) + BOOKKEEPING_BYTES)
        return spec

    def fill_padding(self, spec: TensorSpec) -> None:
        """Reductions overwrite their operand's tile padding, in place."""
        if spec.layout == "tile" and is_ragged(spec):
            self.buffers(6 * TILE_BYTES[spec.dtype])

    def tilize(self, spec: TensorSpec) -> TensorSpec:
        if spec.layout != "tile":
            self.elastic_buffers(self._relayout_bytes(spec))
        return spec._replace(layout="tile")

    def untilize(self, spec: TensorSpec, *, unpads: bool = True) -> TensorSpec:
        """Without `unpads`, a ragged tensor goes through the kernel for whole tiles."""
        if spec.layout == "tile":
            self.elastic_buffers(self._relayout_bytes(spec))
            tile, across = TILE_BYTES[spec.dtype], row_tiles(spec)
            down = math.prod(spec.shape[:-2]) * ceil_div((1, 1, *spec.shape)[-2], TILE)
            is_whole = not (unpads and is_ragged(spec))
            is_shared = down == 1 and not is_ragged(spec)
            if is_whole and spec.dtype == "bfloat16" and (is_shared or 2 * across * tile <= HALF_UNTILIZE_ROW_BYTES):
                self.elastic_buffers(4 * (ceil_div(across, self.chip.cores) if is_shared else across) * tile)
            elif is_whole and down > self.chip.cores // 2 and 2 * across * tile < self.chip.l1_bytes:
                self.elastic_buffers(4 * across * tile)
        return spec._replace(layout="row_major")

    def _relayout_bytes(self, spec: TensorSpec) -> int:
        """A core takes whole rows of tiles, unless square blocks busy more cores or a row does not fit."""
        *leading, height, width = (1, 1, *spec.shape)
        down, across, tile = ceil_div(height, TILE), ceil_div(width, TILE), TILE_BYTES[spec.dtype]
        column = 2 * tile + tile // TILE  # a tile in, a tile out, and a row of staging
        in_rows = across * column + BOOKKEEPING_BYTES
        if across <= WIDE_ROW_TILES:
            return in_rows
        side, block_cores = square_blocks(down, across, self.chip.cores)
        rows = math.prod(leading) * down
        row_cores = ceil_div(rows, ceil_div(rows, self.chip.cores) or 1)
        in_blocks = (side + across % side) * column + BOOKKEEPING_BYTES
        if row_cores < block_cores or 2 * across * tile > self.chip.l1_bytes - self.chip.l1_reserved_bytes:
            return in_blocks
        return max(in_rows, in_blocks)

    def permute(self, spec: TensorSpec, shape: Shape, *, keeps_rows: bool = False) -> TensorSpec:
        tile = TILE_BYTES[spec.dtype]
        is_by_row = keeps_rows and spec.layout != "tile"
        self.buffers(2 * row_bytes(spec, self.chip) if is_by_row else 6 * tile + BOOKKEEPING_BYTES)
        return spec._replace(shape=shape)

    def to_last(self, spec: TensorSpec, dim: int) -> TensorSpec:
        """The temporary in which dimension `dim` has changed places with the last."""
        return spec if dim == len(spec.shape) - 1 else self.keep(self.permute(spec, swapped(spec.shape, dim, -1)))

    def reshape(self, spec: TensorSpec, shape: Shape) -> TensorSpec:
        result = spec._replace(shape=shape)
        if is_view(spec, shape):
            return result
        if spec.layout == "tile":
            self._reshape_tiles(spec, result)
        else:
            self._reshape_rows(spec, result)
        return result

    def _reshape_tiles(self, source: TensorSpec, result: TensorSpec) -> None:
        """A table in DRAM lists, for each tile of the result, the runs of elements to gather into it."""
        *leading, height, width = (1, 1, *result.shape)
        old_width = width_of(source)
        runs_a_face_row = 1 if old_width % FACE == width % FACE == 0 else min(FACE, width, 3 + FACE // old_width)
        runs = min(height, TILE) * ceil_div(min(width, TILE), FACE) * runs_a_face_row
        # Every tile that is read gets as many entries as the one that needs most.
        runs = runs * (3 if is_ragged(source) else 2) + FACE
        tiles = math.prod(leading) * ceil_div(height, TILE) * ceil_div(width, TILE)
        self.keep(TensorSpec((tiles, runs * SEGMENT_BYTES // 4), "uint32", "row_major", DRAM))
        self.buffers(runs * SEGMENT_BYTES + 2 * TILE_BYTES[source.dtype])

    def _reshape_rows(self, source: TensorSpec, result: TensorSpec) -> None:
        """Two old rows and a new one; more new ones and a second reader where they help and fit."""
        old, new = (width_of(spec) * element_bytes(spec) for spec in (source, result))
        read, written = 2 * (round_up(old, READ_BYTES) + READ_BYTES), round_up(new, READ_BYTES) + L1_ALIGNMENT
        readers = 2 if old % new == 0 or new % old == 0 else 1
        is_aligned = old % L1_ALIGNMENT == new % L1_ALIGNMENT == 0
        self.buffers(readers * (read + written) + BOOKKEEPING_BYTES)
        if not is_aligned:
            self.elastic_buffers(readers * (read + UNALIGNED_ROW_SLOTS * written) + BOOKKEEPING_BYTES)


@functools.lru_cache(maxsize=4096)
def square_blocks(down: int, across: int, cores: int) -> tuple[int, int]:
    """The side of the smallest squares that cover the tiles with a core to spare, and how many it takes."""
    side = max(1, math.isqrt(down * across // cores), max(down, across) // cores)
    while (count := ceil_div(down, side) * ceil_div(across, side)) >= cores:
        side += 1
    return side, count
