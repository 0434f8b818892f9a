"""The L1 that collectives keep for themselves."""

import dataclasses

from ttc.dialects import ttnn
from ttc.dialects.kit import Function
from ttc.hardware.ops.collectives import semaphore_bytes
from ttc.hardware.targets import Chip


def beside_semaphores(chip: Chip, function: Function) -> Chip:
    """The chip as the function's other calls find it: with less L1."""
    kept = semaphore_bytes((op.record() for op in function.block.walk() if isinstance(op, ttnn.Collective)), chip)
    return dataclasses.replace(chip, l1_small_bytes=chip.l1_small_bytes + kept)
