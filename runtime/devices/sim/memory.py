"""One chip's DRAM and L1: who holds which addresses, and the device's errors when they run out."""

from __future__ import annotations

import threading
from collections import deque

from ttc.runtime.devices.device import MemoryStats
from ttc.runtime.errors import DeviceError
from ttc.runtime.hardware.allocator import Allocator
from ttc.runtime.hardware.rules import Scratch
from ttc.runtime.hardware.targets import Chip, Target

_REMEDIES = {
    "DRAM": "Delete arrays that are no longer needed, or use smaller shapes or a narrower type.",
    "L1": "Compile with optimization level 1, which keeps tensors in DRAM.",
}


class Allocation:
    """An address range in every bank, until the last reference to it goes."""

    __slots__ = ("_address", "_freed")

    def __init__(self, address: int, freed: deque[int]) -> None:
        self._address, self._freed = address, freed

    def __del__(self) -> None:
        # This runs on any thread and between any two statements, the allocator's included, so it only queues.
        self._freed.append(self._address)


class _Banks:
    def __init__(self, name: str, allocator: Allocator) -> None:
        self._name, self._allocator = name, allocator
        self._freed: deque[int] = deque()

    def settled(self) -> Allocator:
        """The allocator, with every queued free done."""
        while self._freed:
            self._allocator.free(self._freed.popleft())
        return self._allocator

    def allocate(self, size: int, purpose: object) -> Allocation:
        allocator = self.settled()
        address = allocator.allocate(size)
        if address is None:
            raise DeviceError(
                f"out of {self._name}: {purpose} needs {size:,} bytes of each bank, but {allocator.used:,} of "
                f"{allocator.capacity:,} are in use and the largest free block has {allocator.largest_hole:,}",
                remedy=_REMEDIES[self._name],
            )
        return Allocation(address, self._freed)


class ChipMemory:
    """Its methods need the device's lock; dropping an allocation does not."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._dram, self._l1 = _Banks("DRAM", Allocator.dram(chip)), _Banks("L1", Allocator.l1(chip))

    def allocate(self, buffer: str, size: int, purpose: object) -> Allocation:
        return (self._l1 if buffer == "l1" else self._dram).allocate(size, purpose)

    def check_launch(self, name: str, scratch: Scratch) -> None:
        """Take what a call needs while it runs, and give it back."""
        wanted = (self._l1, scratch.l1_bytes), (self._dram, scratch.dram_bytes)
        temporaries = [banks.allocate(size, f"a temporary of {name}") for banks, size in wanted if size]
        needed, l1 = scratch.circular_buffer_bytes, self._l1.settled()
        capacity, room = l1.capacity, l1.lowest_address
        temporaries.clear()
        if needed > capacity:
            raise DeviceError(
                f"the circular buffers of {name} need {needed:,} bytes of each core's L1, which has {capacity:,}",
                remedy="Use smaller shapes or a narrower type for this op.",
            )
        if needed > room:
            raise DeviceError(
                f"the circular buffers of {name} clash with tensors in L1: "
                f"they need {needed:,} bytes of each core, but the lowest tensor leaves {room:,}",
                remedy=_REMEDIES["L1"],
            )

    def dram_stats(self) -> MemoryStats:
        dram, banks = self._dram.settled(), self._chip.dram_banks
        return MemoryStats(dram.used * banks, dram.peak * banks, dram.capacity * banks)


class SystemMemory:
    """The memory of each chip of a target, which every mesh that has the chip shares, under one lock."""

    def __init__(self, target: Target) -> None:
        self.chips = [ChipMemory(target.chip) for _ in range(target.chips)]
        self.lock = threading.RLock()
