"""One device program: on each core a reader, the compute units and a writer work as a pipeline."""

import functools
import math

from ttc.hardware.costs.constants import (
    INTERLEAVED_DRAM_EFFICIENCY,
    LINKS,
    SHARDED_DRAM_EFFICIENCY,
    TILE_PRODUCT_CYCLES,
    TILE_PRODUCT_FLOPS,
    VECTOR_ROWS_PER_TILE,
    Constants,
)
from ttc.hardware.costs.cost import Cost
from ttc.hardware.targets import TILE, Chip
from ttc.hardware.tensors import Memory, TensorSpec, ceil_div, matrix, pages, stored_bytes

REMEMBERED_SPECS = 4096  # placement prices the same tensors under many configs
AT_ONCE = 1 << 40  # as `in_flight`: every request is issued before any is waited for


class Machine:
    """A chip, with the constants of the model."""

    def __init__(self, chip: Chip, constants: Constants) -> None:
        self.chip, self.constants, self.links = chip, constants, LINKS[chip.arch]
        self.cores = chip.cores
        self.round_trip = self.links.noc_latency_cycles * constants.round_trip_factor

    def request_cycles(self, page_bytes: float) -> float:
        return max(self.constants.issue_cycles, page_bytes / self.links.noc_bytes_per_cycle)

    def read_latency(self, memory: Memory) -> float:
        return self.round_trip + (0 if memory.buffer == "l1" else self.constants.dram_latency_cycles)

    def vector_cycles(self, instructions: float) -> float:
        """For one tile that is already in the accumulator."""
        return instructions * VECTOR_ROWS_PER_TILE * self.constants.vector_instruction_cycles

    def peak_ns(self, flops: int, passes: int) -> float:
        return flops / TILE_PRODUCT_FLOPS * TILE_PRODUCT_CYCLES * passes / self.cores / self.chip.clock_ghz


def in_shards(spec: TensorSpec) -> bool:
    return spec.memory.buffer == "l1" and spec.memory.is_sharded


size_in_bytes = functools.lru_cache(maxsize=REMEMBERED_SPECS)(stored_bytes)


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def tile_grid(spec: TensorSpec) -> tuple[int, int]:
    """Rows and columns of tiles, once tiled."""
    height, width = matrix(spec._replace(layout="tile"))
    return height // TILE, width // TILE


@functools.lru_cache(maxsize=REMEMBERED_SPECS)
def page_extent(spec: TensorSpec) -> tuple[int, int]:
    """As `pages`, but a shard's edge also ends a row."""
    count, size = pages(spec)
    if spec.layout != "tile" and spec.memory.sharding in ("width", "block"):
        pieces = max(1, ceil_div(matrix(spec)[1], spec.memory.shard[1]))
        return count * pieces, ceil_div(size, pieces)
    return count, size


class Kernel:
    """Adds up the cycles of the busiest core, and the traffic of all.

    `units` pieces of work go to the cores that hold `home`'s shards, else to as many cores as there are pieces.
    """

    def __init__(self, machine: Machine, units: int, home: TensorSpec | None = None, cores: int = 0) -> None:
        units = max(units, 1)
        self.machine = machine
        self.home = home.memory if home is not None and in_shards(home) else None
        self.cores = max(1, self.home.cores if self.home else cores or min(machine.cores, units))
        self.steps = ceil_div(units, self.cores)
        self.share = self.steps / units  # the busiest core's part of the whole
        self.reader = self.compute = self.writer = 0.0
        self.serial = 0.0  # cycles that nothing overlaps
        self.dram_read_gain = 1.0  # over the usual rate
        self._dram_read = self._dram_written = 0
        self._noc_read = self._noc_written = 0.0
        self._dram_read_cycles = self._dram_write_cycles = 0.0

    def is_local(self, spec: TensorSpec) -> bool:
        return spec.memory == self.home

    def read(self, spec: TensorSpec, extent: tuple[int, int] | None = None, in_flight: int = 1) -> None:
        """Reads the tensor, or `extent` (pages, and bytes of each) of it, waiting after each `in_flight` pages."""
        if not self.is_local(spec):
            count, size = extent or page_extent(spec)
            self.reader += self._transfer(count, size, in_flight, self.machine.read_latency(spec.memory))
            self.count_read(spec.memory, count * size, burst=in_flight >= TILE)

    def write(self, spec: TensorSpec, extent: tuple[int, int] | None = None, in_flight: int = 1) -> None:
        if not self.is_local(spec):
            count, size = extent or page_extent(spec)
            self.writer += self._transfer(count, size, in_flight, self.machine.round_trip)
            self.count_written(spec.memory, count * size, burst=in_flight >= TILE)

    def _transfer(self, count: int, size: int, in_flight: int, latency: float) -> float:
        mine = count * self.share
        return mine * self.machine.request_cycles(size) + max(1, mine / in_flight) * latency

    def count_read(self, memory: Memory, size: int, *, burst: bool = False) -> None:
        if memory.buffer == "l1":
            self._noc_read += size if burst else size / self.machine.constants.paced_noc_gain
        else:
            self._dram_read += size
            self._dram_read_cycles += self._dram_cycles(memory, size, INTERLEAVED_DRAM_EFFICIENCY)

    def count_written(self, memory: Memory, size: int, *, burst: bool = False) -> None:
        if memory.buffer == "l1":
            self._noc_written += size if burst else size / self.machine.constants.paced_noc_gain
        else:
            self._dram_written += size
            self._dram_write_cycles += self._dram_cycles(memory, size, self.machine.constants.dram_write_efficiency)

    def _dram_cycles(self, memory: Memory, size: int, efficiency: float) -> float:
        chip = self.machine.chip
        if memory.is_sharded:
            efficiency = SHARDED_DRAM_EFFICIENCY * min(1, memory.cores / chip.dram_banks)
        return size * chip.clock_ghz / (chip.dram_gb_per_s * efficiency)

    def finish(self, flops: int = 0, peak_matmul_ns: float = 0.0, *, writes_last: float = 0.0) -> Cost:
        """`writes_last` is the part of the result that can leave only once all else is done."""
        machine, constants = self.machine, self.machine.constants
        # Traffic between all cores crosses the middle of the grid, whose width grows as the root of their number.
        bisection = machine.links.noc_bytes_per_cycle * math.sqrt(self.cores)
        reading = max(self.reader, self._noc_read / (bisection * constants.noc_read_links))
        writing = max(self.writer, self._noc_written / (bisection * constants.noc_write_links))
        # Writes are slower than reads on their way to the banks, not in them.
        early_writes = self._dram_write_cycles * (1 - writes_last)
        in_banks = early_writes * constants.dram_write_efficiency / INTERLEAVED_DRAM_EFFICIENCY
        dram = max(early_writes, self._dram_read_cycles / self.dram_read_gain + in_banks)
        tail = max(writing, self._dram_write_cycles) * writes_last
        writing *= 1 - writes_last
        slowest = max(reading, self.compute, writing)
        fill = (reading + self.compute + writing - slowest) / self.steps
        start = constants.launch_cycles + (constants.compute_start_cycles if self.compute else 0)
        cycles = start + self.serial + max(slowest + fill, dram) + tail
        waits_for_dram = self._dram_read if reading >= writing else self._dram_written
        _, bound = max(
            (start, "dispatch"),
            (self.compute, "compute"),
            (dram, "dram"),
            (max(reading, writing, tail, self.serial), "dram" if waits_for_dram else "noc"),
        )
        ns = cycles / machine.chip.clock_ghz
        return Cost(ns, 1, self._dram_read, self._dram_written, flops, bound, peak_matmul_ns, self.cores)


def stream(machine: Machine, inputs: list[TensorSpec], outputs: list[TensorSpec], units: int = 0) -> Kernel:
    """A program that reads and writes whole tensors a page at a time, on the cores of a sharded one if any."""
    home = next((spec for spec in (*outputs, *inputs) if in_shards(spec)), None)
    kernel = Kernel(machine, units or pages(outputs[0])[0], home)
    for spec in inputs:
        kernel.read(spec)
    for spec in outputs:
        kernel.write(spec)
    return kernel
