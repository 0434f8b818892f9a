"""What lies in L1 at one point of a block, and at which addresses."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from ttc.hardware.allocator import Allocator
from ttc.hardware.footprint import INPUT, Scratch
from ttc.hardware.tensors import Memory

CALL_TEMPORARIES = 3  # at most so many of a call's temporaries lie between the holes that its result is offered


class Resident(NamedTuple):
    memory: Memory
    size: int
    address: int  # the lowest at which it may start


class Arrival(NamedTuple):
    name: Hashable
    memory: Memory
    size: int


class Occupancy:
    """Allocates as the device will. After a `launch` that fails it is of no more use, so try one on a `copy`."""

    __slots__ = ("_allocator", "_inexact", "_used", "residents")

    def __init__(self, allocator: Allocator) -> None:
        self._allocator, self._used = allocator, 0
        self.residents: dict[Hashable, Resident] = {}
        self._inexact: dict[Hashable, int] = {}  # those of which only a bound is known, and not to the allocator

    def copy(self) -> Occupancy:
        twin = Occupancy(self._allocator.copy())
        twin.residents, twin._inexact, twin._used = self.residents.copy(), self._inexact.copy(), self._used
        return twin

    @property
    def is_exact(self) -> bool:
        return not self._inexact

    @property
    def floor(self) -> int:
        """Circular buffers must end below this."""
        lowest = self._allocator.lowest_address
        return min(lowest, *self._inexact.values()) if self._inexact else lowest

    def launch(self, scratch: Scratch, results: Sequence[Arrival], first_input: Hashable = None) -> bool:
        """Whether the call fits, with these new results in L1."""
        if scratch.stages and self.is_exact:
            return self._launch_stages(scratch, results, first_input)
        stacked = self.floor  # at worst, results and temporaries all stack below the tensors that were there
        for result in results:
            self._allocate(result, scratch.l1_bytes)
            stacked -= result.size
        return scratch.circular_buffer_bytes + scratch.l1_bytes <= max(self.floor, stacked)

    def free(self, name: Hashable) -> None:
        if resident := self.residents.pop(name, None):
            self._used -= resident.size
            if self._inexact.pop(name, None) is None:
                self._allocator.free(resident.address)

    def rename(self, old: Hashable, new: Hashable) -> None:
        if old in self.residents:
            self.residents[new] = self.residents.pop(old)
        if old in self._inexact:
            self._inexact[new] = self._inexact.pop(old)

    def _allocate(self, arrival: Arrival, temporaries: int) -> None:
        name, memory, size = arrival
        address = None if temporaries or self._inexact else self._allocator.allocate(size)
        if address is None:
            # ttnn allocates a result among the call's temporaries, so only a bound on its address is known, and on
            # those of later tensors. It sinks below all others only if each hole above them is too small for it.
            holes = len(self.residents) + (CALL_TEMPORARIES if temporaries else 0)
            above = self._allocator.capacity - self._used - holes * size
            address = self._inexact[name] = max(self.floor, above) - temporaries - size
        self.residents[name] = Resident(memory, size, address)
        self._used += size

    def _launch_stages(self, scratch: Scratch, results: Sequence[Arrival], first_input: Hashable) -> bool:
        addresses = []
        for stage in scratch.stages:
            if stage.l1_bytes:
                if (address := self._allocator.allocate(stage.l1_bytes)) is None:
                    return False
                addresses.append(address)
            else:
                for result in results:
                    self._allocate(result, 0)
            if stage.circular_buffer_bytes > self.floor:
                return False
            for freed in stage.frees:
                if freed == INPUT:
                    self.free(first_input)
                else:
                    self._allocator.free(addresses[freed])
        return True
