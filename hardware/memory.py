"""One chip's DRAM and L1, and what a call takes of them. The compiler's plan and the simulator both allocate here."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ttc.hardware.allocator import Allocator
from ttc.hardware.errors import DeviceError
from ttc.hardware.footprint import INPUT, Scratch
from ttc.hardware.ops import DeviceOp
from ttc.hardware.program import Operation
from ttc.hardware.targets import Chip
from ttc.hardware.tensors import TensorSpec, bank_bytes

_REMEDIES = {
    "DRAM": "Delete arrays that are no longer needed, or use smaller shapes or a narrower type.",
    "L1": "Compile with optimization level 1, which keeps tensors in DRAM.",
}


class Request(NamedTuple):
    """Room for a tensor."""

    spec: TensorSpec
    size: int  # in each bank
    maker: Operation | None = None


Contents = dict[int, Request | str]  # by address: a tensor, or what else the room is for


class Demand(NamedTuple):
    """What a call takes. Each result has a place of its own, or lies in an input's."""

    op: Operation
    scratch: Scratch
    new: dict[int, Request]  # by the result's position
    reused: dict[int, int]  # likewise, with the input's position

    @classmethod
    def of(cls, op: DeviceOp, chip: Chip) -> Demand:
        """Refuses an op that the rules refuse."""
        scratch, reused = op.scratch(chip), op.reused_inputs
        new = {
            index: Request(spec, bank_bytes(spec, chip), op)
            for index, (_, spec) in enumerate(op.results)
            if spec.on_device and index not in reused
        }
        return cls(op, scratch, new, reused)


class Shortage(DeviceError):
    """No free block is large enough. The figures are one bank's, at that moment."""

    def __init__(self, banks: Banks, purpose: object, size: int, location: str) -> None:
        self.buffer, self.purpose, self.size = banks.name, purpose, size
        self.tensors = largest_tensors(banks.contents())
        allocator = banks.settled()
        self.used, self.capacity, self.largest_hole = allocator.used, allocator.capacity, allocator.largest_hole
        super().__init__(
            f"out of {banks.name}: {purpose} needs {size:,} bytes of each bank, but {self.used:,} of "
            f"{self.capacity:,} are in use and the largest free block has {self.largest_hole:,}",
            location=location,
            remedy=_REMEDIES[banks.name],
        )


class Allocation:
    """An address range in every bank, until the last reference to it goes."""

    __slots__ = ("_address", "_freed")

    def __init__(self, address: int, freed: deque[int]) -> None:
        self._address, self._freed = address, freed

    def release(self) -> None:
        # This runs on any thread and between any two statements, the allocator's included, so it only queues.
        if self._address >= 0:
            self._freed.append(self._address)
            self._address = -1

    __del__ = release


class Banks:
    def __init__(self, name: str, allocator: Allocator) -> None:
        self.name, self._allocator = name, allocator
        self._freed: deque[int] = deque()
        self._purposes: Contents = {}

    def settled(self) -> Allocator:
        """The allocator, with every queued free done."""
        while self._freed:
            address = self._freed.popleft()
            self._allocator.free(address)
            del self._purposes[address]
        return self._allocator

    def allocate(self, size: int, purpose: Request | str) -> Allocation:
        address = self.settled().allocate(size)
        if address is None:
            what, maker = (purpose.spec, purpose.maker) if isinstance(purpose, Request) else (purpose, None)
            raise Shortage(self, what, size, maker.location if maker else "")
        self._purposes[address] = purpose
        return Allocation(address, self._freed)

    def contents(self) -> Contents:
        """What lies here now."""
        self.settled()
        return dict(self._purposes)


def largest_tensors(contents: Contents) -> list[Request]:
    found = (purpose for _, purpose in sorted(contents.items()) if isinstance(purpose, Request))
    return sorted(found, key=lambda request: -request.size)


class ChipMemory:
    """Only one thread at a time may allocate; any may drop an allocation. `watch` is told whenever an op takes more."""

    def __init__(self, chip: Chip, watch: Callable[[Operation, Scratch], None] | None = None) -> None:
        self.dram, self.l1 = Banks("DRAM", Allocator.dram(chip)), Banks("L1", Allocator.l1(chip))
        self._watch = watch

    def allocate(self, request: Request) -> Allocation:
        allocation = (self.l1 if request.spec.memory.buffer == "l1" else self.dram).allocate(request.size, request)
        if self._watch and request.maker:
            self._watch(request.maker, Scratch())
        return allocation

    def launch(self, demand: Demand, first_input: Allocation | None = None) -> dict[int, Allocation]:
        """The places of a call's new results. What it needs only while it runs is taken too, and given back."""
        op, scratch = demand.op, demand.scratch
        if scratch.stages:
            return self._launch_stages(demand, first_input)
        results, temporaries = {}, []
        try:
            for index, request in demand.new.items():
                results[index] = self.allocate(request)
            if scratch.l1_bytes:
                temporaries.append(self.l1.allocate(scratch.l1_bytes, f"a temporary of {op.name}"))
            if scratch.dram_bytes:
                temporaries.append(self.dram.allocate(scratch.dram_bytes, f"a temporary of {op.name}"))
            self._check_circular_buffers(op.name, scratch.circular_buffer_bytes)
        except DeviceError:
            del results, temporaries  # a traceback must not keep device memory alive
            raise
        if self._watch:
            self._watch(op, scratch)
        return results

    def _launch_stages(self, demand: Demand, first_input: Allocation | None) -> dict[int, Allocation]:
        op, results, temporaries = demand.op, {}, []
        try:
            for stage in demand.scratch.stages:
                if stage.l1_bytes:
                    temporaries.append(self.l1.allocate(stage.l1_bytes, f"a temporary of {op.name}"))
                else:
                    results = {index: self.allocate(request) for index, request in demand.new.items()}
                self._check_circular_buffers(op.name, stage.circular_buffer_bytes)
                if self._watch:
                    self._watch(op, demand.scratch._replace(circular_buffer_bytes=stage.circular_buffer_bytes))
                for freed in stage.frees:
                    if place := first_input if freed == INPUT else temporaries[freed]:
                        place.release()
        except DeviceError:
            del results, temporaries
            raise
        return results

    def _check_circular_buffers(self, name: str, needed: int) -> None:
        l1 = self.l1.settled()
        if needed > l1.capacity:
            raise DeviceError(
                f"the circular buffers of {name} need {needed:,} bytes of each core's L1, which has {l1.capacity:,}",
                remedy="Use smaller shapes or a narrower type for this op.",
            )
        if needed > l1.lowest_address:
            raise DeviceError(
                f"the circular buffers of {name} clash with tensors in L1: "
                f"they need {needed:,} bytes of each core, but the lowest tensor leaves {l1.lowest_address:,}",
                remedy=_REMEDIES["L1"],
            )
