"""Runs one core's threads in turn, each until it blocks. No branch depends on data, so this needs no values."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ttc.hardware.errors import DeviceError
from ttc.hardware.kernels.ir import CircularBuffer, Instruction, Kernel, source_map, tile_counts, work_bound
from ttc.hardware.kernels.ops import ARITHMETIC, LANEWISE, LOOP, READ_AT, THREADS, WRITE_AT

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
    settled: set[int] = field(default_factory=set)  # of scratch, the tiles that may be read
    packed: set[int] = field(default_factory=set)  # and those that may after the next fence

    @property
    def held(self) -> int:
        return self.pushed - self.popped

    def __str__(self) -> str:
        return f"'{self.buffer.name}'"


class Core:
    """Checks every step. A subclass that has values overrides `compute`."""

    def __init__(self, kernel: Kernel, index: int, most_trips: int | None = None, *, cuts_all: bool = False) -> None:
        """`most_trips` cuts the outermost loops short, or with `cuts_all`, every loop."""
        self.kernel, self.index, self._inner_trips = kernel, index, most_trips if cuts_all else None
        self.rings = [Ring(buffer) for buffer in kernel.buffers]
        # By tensor and tile: the step of its last arrival, and of its first write.
        self.read: dict[tuple[int, int], int] = {}
        self.written: dict[tuple[int, int], int] = {}
        self._arriving: list[tuple[int, int]] = []
        self.steps = self._dst_step = 0
        self._filled: set[int] = set()
        self.semaphores = Counter[int]()
        self.peers: Sequence[Core] = ()  # all the cores, where they talk to each other
        self._threads = {name: self._block(kernel.thread(name), {}, most_trips) for name in _READER_LAST}
        self.waits: dict[str, tuple[Instruction, int] | None] = {}

    def compute(self, instruction: Instruction, operands: Sequence[int]) -> int:
        """Does an op on tiles. Gives its integer result, if it has one."""
        return 0

    def receive(self, sender: Core, buffer: int, count: int) -> None:
        """Takes the tiles of a multicast."""

    def advance(self) -> None:
        """The reader goes on only when no other thread can, so each tile arrives as late as it might on a chip."""
        before = -1
        while before != self.steps:
            before = self.steps
            for name, thread in self._threads.items():
                if name != "reader" or before == self.steps:
                    self.waits[name] = next(thread, None)

    def check_end(self) -> None:
        for ring in self.rings:
            if ring.held:
                raise DeviceError(
                    f"buffer {ring} is out of balance on core {self.index}: {ring.pushed} pushed, {ring.popped} popped",
                    location=ring.buffer.location,
                    remedy="Pop every tile that is pushed.",
                )
        if self._dst_step:
            raise DeviceError("the compute thread ends without tile_regs_release", location=self.kernel.location)

    def describe_waits(self) -> list[str]:
        lines = []
        for name in THREADS:
            if not (wait := self.waits.get(name)):
                lines.append(f"{name} has finished")
                continue
            instruction, count = wait
            if instruction.name == "semaphore_wait":
                number = instruction.operands[0]
                wanted = f"semaphore {number} to reach {count}, which stands at {self.semaphores[number]}"
            else:
                ring, room = self.rings[instruction.operands[0]], "room for " * (instruction.name == "cb_reserve_back")
                wanted = (
                    f"{room}{count} tile{'s' * (count > 1)} in {ring}, which holds {ring.held} of {ring.buffer.tiles}"
                )
            lines.append(f"{name} waits at {instruction.location or instruction.name} for {wanted}")
        return lines

    def _block(
        self, body: Sequence[Instruction], values: dict[str, int], most_trips: int | None
    ) -> Iterator[tuple[Instruction, int]]:
        """Yields while it waits."""
        for instruction in body:
            operands = [values[each] if isinstance(each, str) else each for each in instruction.operands]
            if instruction.name == LOOP:
                _require(operands[2] > 0, instruction, f"a loop's step must be positive, but is {operands[2]}")
                for values[instruction.result] in range(*operands)[:most_trips]:
                    yield from self._block(instruction.body, values, self._inner_trips)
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
            elif instruction.name == "semaphore_wait":
                while self.semaphores[operands[0]] < operands[1]:
                    yield instruction, operands[1]
            else:
                if instruction.name == "noc_async_read_barrier":  # the other threads go first
                    self.steps += 1
                    yield instruction, 0
                    self.read.update(dict.fromkeys(self._arriving, self.steps))
                    self._arriving.clear()
                values[instruction.result] = self._step(instruction, operands)
            self.steps += 1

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
            case "semaphore_set":
                self.semaphores[operands[0]] = operands[1]
            case "semaphore_increment":
                self._peer(instruction, operands[1]).semaphores[operands[0]] += 1
            case "semaphore_multicast":
                for peer in self._receivers(instruction, *operands[1:]):
                    peer.semaphores[operands[0]] = self.semaphores[operands[0]]
            case "noc_async_multicast":
                self._multicast(instruction, *operands)
            case "pack_fence":
                for ring in self.rings:
                    ring.settled, ring.packed = ring.settled | ring.packed, set()
            case _ if name in _DST_STEPS:
                _require(name == _DST_STEPS[self._dst_step], instruction, f"{_DST_STEPS[self._dst_step]} comes next")
                self._dst_step = (self._dst_step + 1) % len(_DST_STEPS)
                self._filled = self._filled if self._dst_step else set()
            case _:
                self._check_buffers(instruction, operands)
                self._check_registers(instruction)
                return self.compute(instruction, operands)
        return 0

    def _peer(self, instruction: Instruction, core: int) -> Core:
        _require(0 <= core < len(self.peers), instruction, f"there is no core {core}: the kernel has {len(self.peers)}")
        return self.peers[core]

    def _receivers(self, instruction: Instruction, first: int, last: int) -> list[Core]:
        columns = self.kernel.columns
        (top, left), (bottom, right) = divmod(first, columns), divmod(last, columns)
        cause = f"core {self.index} cannot send to a rectangle from core {first} to core {last}"
        _require(first == self.index != last and top <= bottom and left <= right, instruction, cause)
        cores = [row * columns + column for row in range(top, bottom + 1) for column in range(left, right + 1)]
        return [self._peer(instruction, core) for core in cores[1:]]

    def _multicast(self, instruction: Instruction, buffer: int, count: int, first: int, last: int) -> None:
        """The tiles land at the sender's own address, so every receiver must have reserved just that."""
        own = self.rings[buffer]
        _require(0 < count <= own.reserved and not own.in_flight, instruction, f"sends tiles of {own} that it lacks")
        for peer in self._receivers(instruction, first, last):
            ring = peer.rings[buffer]
            is_ready = ring.reserved >= count and (ring.pushed - own.pushed) % own.buffer.tiles == 0
            _require(
                is_ready, instruction, f"core {peer.index} has not reserved the same tiles of {own} as core {first}"
            )
            peer.receive(self, buffer, count)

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
        backs: list[tuple[int, int]] = []
        fronts: list[tuple[int, int]] = []
        name = instruction.name
        if name.startswith("noc_async"):
            tile, tensor, buffer, index = (*operands, 0)[:4]
            if not -(name in (READ_AT, WRITE_AT)) <= tile < (count := self.kernel.tensors[tensor].tiles):
                raise self._out_of_range(instruction, str(tile), tensor, str(count))
            self.rings[buffer].in_flight = "read" if "read" in name else "write"
            (backs if "read" in name else fronts).append((buffer, index))
            if "read" in name:
                self._arriving.append((tensor, tile))
            elif tile >= 0:
                self.written.setdefault((tensor, tile), self.steps)
        elif name == "matmul_block":
            height, width, step, _ = instruction.attributes[0]
            fronts += [(operands[0], operands[2] + row * step) for row in range(height)]
            fronts += [(operands[1], operands[3] + column) for column in range(width)]
        elif name == "pack_block":
            backs = [(operands[0], operands[1] + offset) for offset in subblock_offsets(instruction)]
        elif name in ("pack_tile", "spread_first_row", "spread_first_column"):
            backs = [(operands[-1], 0)]
        elif name in ("pack_tile_at", "spread_first_row_at", "spread_first_column_at"):
            backs = [(operands[-2], operands[-1])]
        elif name == "matmul_tiles":
            fronts = list(zip(operands[:2], operands[2:4]))
        elif instruction.of_kind("b"):
            fronts = [(operands[0], 0 if name == "read_tile_value" else operands[1])]
        for buffer, index in backs:
            self._check_back(instruction, buffer, index)
        for buffer, index in fronts:
            self._check_front(instruction, buffer, index)

    def _check_back(self, instruction: Instruction, buffer: int, index: int) -> None:
        ring = self.rings[buffer]
        if buffer in self.kernel.scratch and instruction.name in ("pack_tile_at", "pack_block"):
            _require(0 <= index < ring.buffer.tiles, instruction, f"tile {index} of {ring} is out of range")
            ring.packed.add(index)
            ring.settled.discard(index)
        else:
            _require(0 <= index < ring.reserved, instruction, f"writes to {ring} without reserving room")

    def _check_front(self, instruction: Instruction, buffer: int, index: int) -> None:
        ring = self.rings[buffer]
        if index in ring.settled:
            return
        _require(index not in ring.packed, instruction, f"tile {index} of {ring} needs a pack_fence before it is read")
        if not 0 <= index < ring.awaited:
            cause = f"tile {index} of {ring} is out of range: the thread has waited for {ring.awaited}"
            raise DeviceError(cause, location=instruction.location, remedy="Wait for a tile before reading it.")
        _require_unwrapped(instruction, ring, ring.popped, index + 1)

    def _check_registers(self, instruction: Instruction) -> None:
        read, written = instruction.of_kind("d"), instruction.of_kind("o")
        if instruction.name.endswith("_block"):
            height, width, *_ = instruction.attributes[0]
            (written if instruction.name == "matmul_block" else read).extend(range(height * width))
        step = _PACKING if instruction.name.startswith("pack") else _ACQUIRED
        if self._dst_step != step and (read or written):
            raise DeviceError(f"{instruction.name} must follow {_DST_STEPS[step - 1]}", location=instruction.location)
        _require(self._filled.issuperset(read), instruction, "reads an empty DST register")
        self._filled.update(written)


def subblock_offsets(pack_block: Instruction) -> list[int]:
    """Where each register goes, from the first one's place."""
    height, width, step = pack_block.attributes[0]
    return [row * step + column for row in range(height) for column in range(width)]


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
