"""What a call costs."""

from collections.abc import Iterable
from typing import NamedTuple

from ttc.hardware.costs.constants import PROGRAM_GAP_NS


class Cost(NamedTuple):
    kernel_ns: float = 0.0  # what a profiler reports: the time in device programs
    programs: int = 0
    dram_read_bytes: int = 0
    dram_written_bytes: int = 0
    flops: int = 0
    bound: str = "dispatch"  # or "compute", "dram", "noc", "link"
    peak_matmul_ns: float = 0.0  # its matrix products at the chip's peak rate for their fidelity
    cores: int = 0  # those that have work

    @property
    def ns(self) -> float:
        """With the gap before each of its programs, when the queue is full."""
        return self.kernel_ns + self.programs * PROGRAM_GAP_NS

    @property
    def dram_bytes(self) -> int:
        return self.dram_read_bytes + self.dram_written_bytes


FREE = Cost()


def in_sequence(costs: Iterable[Cost]) -> Cost:
    """One after another. The longest says what bounds them, and how many cores they use."""
    times, programs, read, written, flops, bounds, peaks, cores = zip(FREE, *costs)
    longest = times.index(max(times))
    totals = sum(times), sum(programs), sum(read), sum(written), sum(flops)
    return Cost(*totals, bounds[longest], sum(peaks), cores[longest])
