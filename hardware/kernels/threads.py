"""Runs one core's threads in turn, each until it blocks. No branch depends on data, so this needs no values."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.ir import CircularBuffer, Instruction, Kernel, source_map, tile_counts, walk, work_bound
from ttc.hardware.kernels.ops import ARITHMETIC, LANEWISE, LOOP, THREADS

_DST_STEPS = ("tile_regs_acquire", "tile_regs_commit", "tile_regs_wait", "tile_regs_release")
_READER_LAST = ("compute", "writer", "reader")
_ACQUIRED, _PACKING = 1, 3  # how many of those steps have been taken


@dataclass
class Ring:
    """The state of a circular buffer."""

    buffer: CircularBuffer
    pushed: int = 0
    popped: int = 0
    reserved: int = 0  # tiles that the producer may write
    awaited: int = 0  # tiles that the consumer may read
    in_flight: str = ""  # "read" or "write", until that barrier

    @property
    def held(self) -> int:
        return self.pushed - self.popped

    def __str__(self) -> str:
        return f"'{self.buffer.name}'"


class Core:
    """Checks every step. A subclass that has values overrides `compute`."""

    def __init__(self, kernel: Kernel, index: int, most_trips: int | None = None) -> None:
        self.kernel, self.index, self._most_trips = kernel, index, most_trips
        self.rings = [Ring(buffer) for buffer in kernel.buffers]
        # By tensor and tile: the step of its last arrival, and of its first write.
        self.read: dict[tuple[int, int], int] = {}
        self.written: dict[tuple[int, int], int] = {}
        self._arriving: list[tuple[int, int]] = []
        self._steps = self._dst_step = 0
        self._filled: set[int] = set()

    def compute(self, instruction: Instruction, operands: Sequence[int]) -> int:
        """Does an op on tiles. Gives its integer result, if it has one."""
        return 0

    def run(self) -> None:
        """The reader goes on only when no other thread can, so each tile arrives as late as it might on a chip."""
        threads = {name: self._block(self.kernel.thread(name), {}, self._most_trips) for name in _READER_LAST}
        waits: dict[str, tuple[Instruction, int] | None] = {}
        before = -1
        while before != self._steps:
            before = self._steps
            for name, thread in threads.items():
                if name != "reader" or before == self._steps:
                    waits[name] = next(thread, None)
        if any(waits.values()):
            raise self._deadlock(waits)
        for ring in self.rings:
            if ring.held:
                raise DeviceError(
                    f"buffer {ring} is out of balance on core {self.index}: {ring.pushed} pushed, {ring.popped} popped",
                    location=ring.buffer.location,
                    remedy="Pop every tile that is pushed.",
                )
        if self._dst_step:
            raise DeviceError("the compute thread ends without tile_regs_release", location=self.kernel.location)

    def _deadlock(self, waits: dict[str, tuple[Instruction, int] | None]) -> DeviceError:
        lines, first = [], ""
        for name in THREADS:
            if not (wait := waits.get(name)):
                lines.append(f"{name} has finished")
                continue
            (instruction, count), ring = wait, self.rings[wait[0].operands[0]]
            wanted = f"{'room for ' * (instruction.name == 'cb_reserve_back')}{count} tile{'s' * (count > 1)}"
            first = first or instruction.location
            lines.append(
                f"{name} waits at {instruction.location or instruction.name} for {wanted} in {ring}, "
                f"which holds {ring.held} of {ring.buffer.tiles}"
            )
        cause = "\n  ".join([f"deadlock in kernel '{self.kernel.name}' on core {self.index}:", *lines])
        return DeviceError(cause, location=first, remedy="Push as many tiles as are popped, or enlarge a full buffer.")

    def _block(
        self, body: Sequence[Instruction], values: dict[str, int], most_trips: int | None
    ) -> Iterator[tuple[Instruction, int]]:
        """Yields while it waits. Only the outermost loops are cut short."""
        for instruction in body:
            operands = [values[each] if isinstance(each, str) else each for each in instruction.operands]
            if instruction.name == LOOP:
                _require(operands[2] > 0, instruction, f"a loop's step must be positive, but is {operands[2]}")
                for values[instruction.result] in range(*operands)[:most_trips]:
                    yield from self._block(instruction.body, values, None)
                continue
            if instruction.name == "cb_reserve_back":
                ring, count = self.rings[operands[0]], operands[1]
                while ring.buffer.tiles - ring.held < count:
                    yield instruction, count
                ring.reserved = count
            elif instruction.name == "cb_wait_front":
                ring, count = self.rings[operands[0]], operands[1]
                while ring.held < count:
                    yield instruction, count
                ring.awaited = max(ring.awaited, count)
            else:
                if instruction.name == "noc_async_read_barrier":  # the other threads go first
                    self._steps += 1
                    yield instruction, 0
                    self.read.update(dict.fromkeys(self._arriving, self._steps))
                    self._arriving.clear()
                values[instruction.result] = self._step(instruction, operands)
            self._steps += 1

    def _step(self, instruction: Instruction, operands: Sequence[int]) -> int:
        name = instruction.name
        if name in LANEWISE:
            self._check_registers(instruction)
            return self.compute(instruction, operands)
        if name in ARITHMETIC:
            is_defined = not name.endswith("ui") or (operands[0] >= 0 and operands[1] > 0)
            _require(is_defined, instruction, "a division needs a dividend from 0 up and a positive divisor")
            value = ARITHMETIC[name](*operands)
            _require(abs(value) < 1 << 31, instruction, f"{value} does not fit in 32 bits")
            return value
        match name:
            case "core_index":
                return self.index
            case "work_begin" | "work_end":
                _require(operands[0] >= 0, instruction, f"cannot share {operands[0]} pieces of work")
                return work_bound(self.index + (name == "work_end"), self.kernel.cores, operands[0])
            case "source_tile":
                return source_map(*instruction.attributes)(operands[0])
            case "tile_id":
                return self._tile_id(instruction, *operands)
            case "cb_push_back" | "cb_pop_front":
                self._advance(instruction, self.rings[operands[0]], operands[1])
            case "noc_async_read_barrier" | "noc_async_write_barrier":
                for ring in self.rings:
                    ring.in_flight = "" if ring.in_flight in name else ring.in_flight
            case _ if name in _DST_STEPS:
                _require(name == _DST_STEPS[self._dst_step], instruction, f"{_DST_STEPS[self._dst_step]} comes next")
                self._dst_step = (self._dst_step + 1) % len(_DST_STEPS)
                self._filled = self._filled if self._dst_step else set()
            case _:
                self._check_buffers(instruction, operands)
                self._check_registers(instruction)
                return self.compute(instruction, operands)
        return 0

    def _tile_id(self, instruction: Instruction, index: int, row: int, column: int) -> int:
        tensor = self.kernel.tensors[index]
        columns = tile_counts(tensor.shape)[-1]
        rows = tensor.tiles // columns
        if not (0 <= row < rows and 0 <= column < columns):
            raise self._out_of_range(instruction, f"({row}, {column})", index, f"{rows} x {columns}")
        return row * columns + column

    def _out_of_range(self, instruction: Instruction, tile: str, index: int, count: str) -> DeviceError:
        shape, dtype = self.kernel.tensors[index]
        cause = f"tile {tile} is out of range on core {self.index}: {dtype}{list(shape)} has {count} tiles"
        return DeviceError(cause, location=instruction.location, remedy="Indices count tiles of 32 x 32, from 0.")

    def _advance(self, instruction: Instruction, ring: Ring, count: int) -> None:
        is_push = instruction.name == "cb_push_back"
        allowed, position = (ring.reserved, ring.pushed) if is_push else (ring.awaited, ring.popped)
        needed = "reserved" if is_push else "waited for"
        _require(0 < count <= allowed, instruction, f"moves {count} tiles of {ring}, but has {needed} {allowed}")
        _require(ring.in_flight != ("read" if is_push else "write"), instruction, f"{ring} needs a NoC barrier first")
        _require_unwrapped(instruction, ring, position, count)
        if is_push:
            ring.pushed, ring.reserved = position + count, allowed - count
        else:
            ring.popped, ring.awaited = position + count, allowed - count

    def _check_buffers(self, instruction: Instruction, operands: Sequence[int]) -> None:
        back, fronts = None, []
        match instruction.name, *operands:
            case "noc_async_read_tile" | "noc_async_write_tile" as name, int(tile), int(tensor), int(buffer):
                if not 0 <= tile < (count := self.kernel.tensors[tensor].tiles):
                    raise self._out_of_range(instruction, str(tile), tensor, str(count))
                self.rings[buffer].in_flight = "read" if "read" in name else "write"
                if "read" in name:
                    back = buffer
                    self._arriving.append((tensor, tile))
                else:
                    fronts = [(buffer, 0)]
                    self.written.setdefault((tensor, tile), self._steps)
            case "pack_tile" | "spread_first_row" | "spread_first_column", *_:
                back = operands[-1]
            case "copy_tile", int(buffer), int(index), _:
                fronts = [(buffer, index)]
            case "read_tile_value", int(buffer), *_:
                fronts = [(buffer, 0)]
            case "matmul_tiles", *_:
                fronts = list(zip(operands[:2], operands[2:4]))
        if back is not None:
            _require(self.rings[back].reserved, instruction, f"writes to {self.rings[back]} without reserving room")
        for buffer, index in fronts:
            ring = self.rings[buffer]
            if not 0 <= index < ring.awaited:
                cause = f"tile {index} of {ring} is out of range: the thread has waited for {ring.awaited}"
                raise DeviceError(cause, location=instruction.location, remedy="Wait for a tile before reading it.")
            _require_unwrapped(instruction, ring, ring.popped, index + 1)

    def _check_registers(self, instruction: Instruction) -> None:
        read, written = instruction.of_kind("d"), instruction.of_kind("o")
        step = _PACKING if instruction.name == "pack_tile" else _ACQUIRED
        if self._dst_step != step and (read or written):
            raise DeviceError(f"{instruction.name} must follow {_DST_STEPS[step - 1]}", location=instruction.location)
        _require(self._filled.issuperset(read), instruction, "reads an empty DST register")
        self._filled.update(written)


@functools.lru_cache(maxsize=1024)
def run_cores(kernel: Kernel) -> list[set[int]]:
    """Runs every core. Gives for each output the inputs whose tiles only arrive where and before it writes them."""
    first = len(kernel.inputs)
    spared = [set(range(first)) for _ in kernel.outputs]
    written: set[tuple[int, int]] = set()
    for index in range(kernel.cores):
        core = Core(kernel, index)
        core.run()
        if twice := written.intersection(core.written):
            raise DeviceError(f"two cores write tile {min(twice)[1]} of an output", remedy="Give each core its share.")
        written.update(core.written)
        for output, inputs in enumerate(spared, first):
            inputs -= {given for (given, tile), step in core.read.items() if core.written.get((output, tile), 0) < step}
    for number, tensor in enumerate(kernel.outputs):
        for tile in range(tensor.tiles):
            if (first + number, tile) not in written:
                raise DeviceError(f"no core writes tile {tile} of output {number}")
    # The run holds back only the reader, so it misses a race between a writer that reads and a reader that writes.
    crossed = ("writer", "noc_async_read_tile"), ("reader", "noc_async_write_tile")
    may_race = all(any(each.name == name for each in walk(kernel.thread(thread))) for thread, name in crossed)
    return [set() if may_race else inputs for inputs in spared]


def _require(holds: object, instruction: Instruction, cause: str) -> None:
    if not holds:
        raise DeviceError(cause, location=instruction.location)


def _require_unwrapped(instruction: Instruction, ring: Ring, position: int, count: int) -> None:
    """The chip addresses a group of tiles from its first one, straight past the buffer's end."""
    if position % ring.buffer.tiles + count > ring.buffer.tiles:
        raise DeviceError(
            f"a group of {count} tiles wraps around the end of {ring}, which holds {ring.buffer.tiles}",
            location=instruction.location,
            remedy="Make the buffer a multiple of the group.",
        )
