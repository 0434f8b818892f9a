"""The time of the matrix unit, and of bringing it its operands."""

import functools
import math
from typing import NamedTuple

from ttc.hardware.costs.constants import TILE_PRODUCT_CYCLES, UNPACK_BYTES_PER_CYCLE
from ttc.hardware.costs.kernel import Machine, in_shards
from ttc.hardware.targets import DST_TILES
from ttc.hardware.tensors import TILE_BYTES, TensorSpec


class Arithmetic(NamedTuple):
    """How the matrix unit is set up."""

    passes: int
    wide: bool  # sums are kept in 32 bits
    packer_adds: bool

    @property
    def room(self) -> int:
        return DST_TILES // 2 if self.wide else DST_TILES

    def subblock(self, height: int, width: int) -> tuple[int, int]:
        """The piece of a block that fills the accumulator best."""
        return _best_subblock(height, width, self.room)

    def product_cycles(self, machine: Machine, a: str, b: str, subblock: tuple[int, int]) -> float:
        """For one product of tiles. Each unpacked tile serves a row or a column of the subblock."""
        unpacked = TILE_BYTES[a] / subblock[1] + TILE_BYTES[b] / subblock[0]
        return TILE_PRODUCT_CYCLES * self.passes + machine.constants.unpack_stall * unpacked / UNPACK_BYTES_PER_CYCLE


@functools.cache
def _best_subblock(height: int, width: int, room: int) -> tuple[int, int]:
    fitting = ((h, w) for h in range(1, room + 1) for w in range(1, room // h + 1) if height % h == width % w == 0)
    return max(fitting, key=lambda sides: (math.prod(sides), -sum(sides)))


def send_cycles(machine: Machine, spec: TensorSpec, tiles: float, blocks: float, receivers: int) -> float:
    """One core fetches tiles block by block, unless it holds them, and multicasts each block to the others."""
    size, cycles = TILE_BYTES[spec.dtype], 0.0
    if not in_shards(spec):
        cycles += tiles * machine.request_cycles(size) + blocks * machine.read_latency(spec.memory)
    if receivers > 1:
        cycles += tiles * size / machine.links.noc_bytes_per_cycle
        cycles += blocks * receivers * machine.constants.handshake_cycles
    return cycles
