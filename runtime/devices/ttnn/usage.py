"""What the real ttnn used: L1, in bytes a core, and device programs."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ttc.hardware.program import Operation


class L1Use(NamedTuple):
    """Of one call. The two parts that it adds may peak at different moments, in a call of several programs."""

    peak_bytes: int  # all tensors and circular buffers
    live_bytes: int  # the tensors that were there before the call
    tensor_bytes: int  # its results and temporaries
    circular_buffer_bytes: int
    small_bytes: int  # in the pool of `Chip.l1_small_bytes`, which the other figures leave out


@dataclass
class L1Usage:
    ops: list[tuple[Operation, L1Use]] = field(default_factory=list)

    @property
    def peak_bytes(self) -> int:
        return max((use.peak_bytes for _, use in self.ops), default=0)


class Launch(NamedTuple):
    """One device program of a call."""

    factory: str  # ttnn's name for the code that built it
    cores: int  # those on which it has circular buffers; some of them may have no work
