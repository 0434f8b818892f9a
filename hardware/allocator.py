"""One bank's address space, managed as the device does: first fit, DRAM upwards and L1 downwards."""

import bisect

from ttc.hardware.targets import Chip
from ttc.hardware.tensors import round_up


class Allocator:
    def __init__(self, capacity: int, alignment: int, *, downwards: bool) -> None:
        self.capacity = capacity // alignment * alignment
        self.used = self.peak = 0
        self._alignment, self._downwards = alignment, downwards
        self._holes = [(0, self.capacity)]  # (start, end), by address
        self._sizes: dict[int, int] = {}

    @classmethod
    def l1(cls, chip: Chip) -> "Allocator":
        """Addresses count from the end of the reserved region, where circular buffers start."""
        return cls(chip.l1_usable_bytes, chip.dram_alignment, downwards=True)

    @classmethod
    def dram(cls, chip: Chip) -> "Allocator":
        return cls(chip.dram_usable_bytes, chip.dram_alignment, downwards=False)

    def copy(self) -> "Allocator":
        twin = object.__new__(Allocator)
        vars(twin).update(vars(self), _holes=self._holes.copy(), _sizes=self._sizes.copy())
        return twin

    def allocate(self, size: int) -> int | None:
        """The address of a new buffer, or None where no hole is large enough."""
        size = round_up(max(size, 1), self._alignment)
        order = range(len(self._holes))
        for index in reversed(order) if self._downwards else order:
            start, end = self._holes[index]
            if end - start >= size:
                address = end - size if self._downwards else start
                rest = (start, address) if self._downwards else (address + size, end)
                self._holes[index : index + 1] = [rest] if rest[0] < rest[1] else []
                self._sizes[address] = size
                self.used += size
                self.peak = max(self.peak, self.used)
                return address
        return None

    def free(self, address: int) -> None:
        start, end = address, address + self._sizes.pop(address)
        self.used -= end - start
        first = last = bisect.bisect(self._holes, (start, end))
        if last < len(self._holes) and self._holes[last][0] == end:
            end, last = self._holes[last][1], last + 1
        if first and self._holes[first - 1][1] == start:
            start, first = self._holes[first - 1][0], first - 1
        self._holes[first:last] = [(start, end)]

    @property
    def lowest_address(self) -> int:
        """Where the lowest buffer starts. An op's circular buffers must end below it."""
        return self._holes[0][1] if self._holes and self._holes[0][0] == 0 else 0

    @property
    def largest_hole(self) -> int:
        return max((end - start for start, end in self._holes), default=0)
